//! Prints a descriptor as `.proto` source, in the layout of Confluent's registry.

use prost_reflect::{
    EnumDescriptor, ExtensionDescriptor, Kind, MessageDescriptor, ServiceDescriptor, Syntax,
};

use super::layout::Layout;
use super::load::{ImportKind, RootFile};
use super::names::Names;
use super::options::quote;

/// The limit on the canonical text, since a descriptor can be far shorter than its source. Printing stops soon after it
/// is reached.
pub(super) const MAX_CANONICAL_BYTES: usize = 4 << 20;
const MAX_FIELD_NUMBER: i32 = (1 << 29) - 1;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Style {
    Canonical,
    /// Types are named in full, and imports, options, fields, enum values and reservations are sorted.
    Normalized,
}

pub(super) struct Printer {
    pub style: Style,
    pub indent: usize,
    out: String,
    names: Names,
    pub syntax: Syntax,
}

pub(super) fn file(root: &RootFile, style: Style) -> String {
    let RootFile { file, imports } = root;
    let mut printer =
        Printer { style, indent: 0, out: String::new(), names: Names::new(file), syntax: file.syntax() };
    let package = file.package_name();
    printer.put(if file.syntax() == Syntax::Proto3 {
        "syntax = \"proto3\";\n"
    } else {
        "syntax = \"proto2\";\n"
    });
    if !package.is_empty() {
        printer.put(&format!("package {package};\n"));
    }
    let mut imports: Vec<_> = imports.iter().collect();
    imports.sort_by_key(|(name, kind)| (**kind, (style == Style::Normalized).then_some(*name)));
    printer.section(imports, |printer, (name, kind)| {
        let kind = match kind {
            ImportKind::Plain => "",
            ImportKind::Public => "public ",
            ImportKind::Weak => "weak ",
        };
        printer.put(&format!("import {kind}{};\n", quote(name)));
    });
    printer.option_statements(printer.option_elements(package, &file.options()));
    let layout = Layout::new(file.messages(), file.file_descriptor_proto().extension.iter());
    printer.declarations(package, layout, file.enums().collect(), file.extensions().collect());
    printer.section(file.services(), |printer, service| printer.service(&service));
    printer.out
}

impl Printer {
    /// Appends text, and indents it if it starts a line.
    pub fn put(&mut self, text: &str) {
        if self.style == Style::Canonical && self.out.len() > MAX_CANONICAL_BYTES {
            return;
        }
        if self.out.ends_with('\n') && text != "\n" {
            self.out.extend(std::iter::repeat_n("  ", self.indent));
        }
        self.out.push_str(text);
    }

    /// Prints a newline and then the items, or nothing if there are no items. The newline ends the line of an opening
    /// brace, or else leaves an empty line.
    pub fn section<T>(&mut self, items: impl IntoIterator<Item = T>, mut print: impl FnMut(&mut Self, T)) {
        for (at, item) in items.into_iter().enumerate() {
            if at == 0 {
                self.put("\n");
            }
            print(self, item);
        }
    }

    pub fn block(&mut self, head: &str, body: impl FnOnce(&mut Self)) {
        self.put(&format!("{head} {{"));
        self.indent += 1;
        body(self);
        self.indent -= 1;
        self.put("}\n");
    }

    pub fn name(&self, scope: &str, package: &str, full_name: &str) -> String {
        match self.style {
            Style::Canonical => self.names.source_name(scope, package, full_name),
            Style::Normalized => format!(".{full_name}"),
        }
    }

    pub fn type_name(&self, scope: &str, kind: &Kind) -> String {
        match kind {
            Kind::Message(message) => self.name(scope, message.package_name(), message.full_name()),
            Kind::Enum(values) => self.name(scope, values.package_name(), values.full_name()),
            scalar => format!("{scalar:?}"),
        }
    }

    /// Prints the messages that are not yet printed, the enums and the extensions.
    fn declarations(
        &mut self,
        scope: &str,
        mut layout: Layout,
        enums: Vec<EnumDescriptor>,
        extensions: Vec<ExtensionDescriptor>,
    ) {
        let has_groups = extensions.iter().any(ExtensionDescriptor::is_group);
        if has_groups {
            self.extensions(scope, &mut layout, &extensions);
        }
        let messages = layout.take_rest();
        if !messages.is_empty() || !enums.is_empty() {
            self.put("\n");
        }
        self.messages(messages);
        enums.iter().for_each(|enumeration| self.enumeration(enumeration));
        if !has_groups {
            self.extensions(scope, &mut layout, &extensions);
        }
    }

    pub fn messages(&mut self, messages: Vec<MessageDescriptor>) {
        for message in messages {
            self.block(&format!("message {}", message.name()), |printer| printer.message_body(&message));
        }
    }

    pub fn message_body(&mut self, message: &MessageDescriptor) {
        let (scope, proto) = (message.full_name(), message.descriptor_proto());
        let reserved = proto.reserved_range.iter().map(|range| (range.start(), range.end() - 1));
        self.reserved(reserved.collect(), MAX_FIELD_NUMBER, &proto.reserved_name);
        self.option_statements(self.option_elements(scope, &message.options()));
        let mut layout = Layout::new(message.child_messages(), proto.field.iter().chain(&proto.extension));
        self.fields(message, &mut layout);
        self.extension_ranges(message);
        self.declarations(
            scope,
            layout,
            message.child_enums().collect(),
            message.child_extensions().collect(),
        );
    }

    fn extension_ranges(&mut self, message: &MessageDescriptor) {
        let mut ranges: Vec<_> = message.descriptor_proto().extension_range.iter().collect();
        if self.style == Style::Normalized {
            ranges.sort_by_key(|range| range.start());
        }
        self.section(ranges, |printer, range| {
            printer.put(&format!("extensions {};\n", span(range.start(), range.end() - 1, MAX_FIELD_NUMBER)));
        });
    }

    fn reserved(&mut self, mut ranges: Vec<(i32, i32)>, max: i32, names: &[String]) {
        let mut names: Vec<_> = names.iter().map(|name| quote(name)).collect();
        if self.style == Style::Normalized {
            names.sort();
            ranges.sort_unstable();
            ranges.dedup_by(|next, kept| {
                let adjoins = kept.1 + 1 == next.0;
                if adjoins {
                    kept.1 = next.1;
                }
                adjoins
            });
        }
        let items = ranges.into_iter().map(|(first, last)| span(first, last, max)).chain(names);
        self.section(items, |printer, item| printer.put(&format!("reserved {item};\n")));
    }

    fn enumeration(&mut self, enumeration: &EnumDescriptor) {
        let (scope, proto) = (enumeration.full_name(), enumeration.enum_descriptor_proto());
        let mut values: Vec<_> = enumeration.values().collect();
        values.sort_by_key(|value| value.path().last().copied());
        if self.style == Style::Normalized {
            // Proto3 requires the zero value first, even before negative numbers.
            let zero_first = self.syntax == Syntax::Proto3;
            values.sort_by_cached_key(|value| {
                (zero_first && value.number() != 0, value.number(), value.name().to_owned())
            });
        }
        self.block(&format!("enum {}", enumeration.name()), |printer| {
            let reserved = proto.reserved_range.iter().map(|range| (range.start(), range.end()));
            printer.reserved(reserved.collect(), i32::MAX, &proto.reserved_name);
            printer.option_statements(printer.option_elements(scope, &enumeration.options()));
            printer.section(values, |printer, value| {
                printer.put(&format!("{} = {}", value.name(), value.number()));
                printer.option_brackets(printer.option_elements(scope, &value.options()));
                printer.put(";\n");
            });
        });
    }

    fn service(&mut self, service: &ServiceDescriptor) {
        let scope = service.full_name();
        self.block(&format!("service {}", service.name()), |printer| {
            printer.option_statements(printer.option_elements(scope, &service.options()));
            printer.section(service.methods(), |printer, method| {
                let side = |is_stream, message| {
                    format!(
                        "{}{}",
                        if is_stream { "stream " } else { "" },
                        printer.type_name(scope, &Kind::Message(message))
                    )
                };
                let input = side(method.is_client_streaming(), method.input());
                let output = side(method.is_server_streaming(), method.output());
                let head = format!("rpc {} ({input}) returns ({output})", method.name());
                match printer.option_elements(scope, &method.options()) {
                    elements if elements.is_empty() => printer.put(&format!("{head};\n")),
                    elements => printer.block(&head, |printer| printer.option_statements(elements)),
                }
            });
        });
    }
}

fn span(first: i32, last: i32, max: i32) -> String {
    match last {
        _ if last == first => first.to_string(),
        _ if last >= max => format!("{first} to max"),
        _ => format!("{first} to {last}"),
    }
}
