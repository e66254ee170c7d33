//! Prints fields, with the oneofs and `extend` blocks that hold them.

use prost_reflect::prost_types::FieldDescriptorProto;
use prost_reflect::prost_types::field_descriptor_proto::{Label, Type};
use prost_reflect::{
    DynamicMessage, ExtensionDescriptor, FieldDescriptor, Kind, MessageDescriptor, Syntax, Value,
};

use super::layout::{Layout, declared_oneof};
use super::options::OptionElement;
use super::print::{Printer, Style};

/// A message's field or an extension.
struct Field {
    proto: FieldDescriptorProto,
    kind: Kind,
    options: DynamicMessage,
    default: Option<Value>,
}

macro_rules! field_from {
    ($descriptor:ty) => {
        impl From<&$descriptor> for Field {
            fn from(field: &$descriptor) -> Self {
                let proto = field.field_descriptor_proto().clone();
                let default = proto.default_value.is_some().then(|| field.default_value());
                Self { proto, kind: field.kind(), options: field.options(), default }
            }
        }
    };
}
field_from!(FieldDescriptor);
field_from!(ExtensionDescriptor);

impl Printer {
    pub fn extensions(&mut self, scope: &str, layout: &mut Layout, extensions: &[ExtensionDescriptor]) {
        let blocks =
            extensions.chunk_by(|a, b| a.containing_message() == b.containing_message() && !b.is_group());
        self.section(blocks, |printer, block| {
            printer
                .messages(layout.due_before(block.iter().map(ExtensionDescriptor::field_descriptor_proto)));
            let extended = printer.type_name(scope, &Kind::Message(block[0].containing_message()));
            printer.block(&format!("extend {extended}"), |printer| {
                printer.section(block, |printer, field| printer.field(scope, layout, field.into()));
            });
        });
    }

    pub fn fields(&mut self, message: &MessageDescriptor, layout: &mut Layout) {
        let scope = message.full_name();
        let mut fields: Vec<_> = message.fields().collect();
        // A group is a message that a payload can name, so it must not change places with another, or with a map.
        let has_groups = fields.iter().any(FieldDescriptor::is_group);
        if has_groups || self.style == Style::Canonical {
            fields.sort_by_key(|field| field.path().last().copied());
        }
        if !has_groups {
            fields.sort_by_key(|field| declared_oneof(field).is_some());
        }
        let mut blocks = indexmap::IndexMap::<_, Vec<_>>::new();
        for field in &fields {
            let name = declared_oneof(field).map_or(field.name().to_owned(), |oneof| oneof.name().to_owned());
            blocks.entry(name).or_default().push(field);
        }
        let mut was_oneof = None;
        for block in blocks.values() {
            let oneof = declared_oneof(block[0]);
            if was_oneof != Some(oneof.is_some()) {
                self.put("\n");
            }
            was_oneof = Some(oneof.is_some());
            self.messages(layout.due_before(block.iter().map(|field| field.field_descriptor_proto())));
            match oneof {
                None => self.field(scope, layout, block[0].into()),
                Some(oneof) => self.block(&format!("oneof {}", oneof.name()), |printer| {
                    printer.option_statements(printer.option_elements(scope, &oneof.options()));
                    printer.section(block, |printer, field| printer.field(scope, layout, (*field).into()));
                }),
            }
        }
    }

    fn field(&mut self, scope: &str, layout: &mut Layout, field: Field) {
        let Field { proto, kind, options, default } = field;
        let label = match proto.label() {
            Label::Repeated => "repeated ",
            Label::Required => "required ",
            _ if proto.proto3_optional()
                || (self.syntax == Syntax::Proto2 && proto.oneof_index.is_none()) =>
            {
                "optional "
            }
            Label::Optional => "",
        };
        let declared = match kind.as_message() {
            Some(message) if layout.claim(&proto) => Some(message),
            _ => None,
        };
        let group = declared.filter(|_| proto.r#type() == Type::Group);
        let head = match declared {
            Some(group) if proto.r#type() == Type::Group => format!("{label}group {}", group.name()),
            Some(entry) => {
                let key = self.type_name(scope, &entry.map_entry_key_field().kind());
                let value = self.type_name(scope, &entry.map_entry_value_field().kind());
                format!("map<{key}, {value}> {}", proto.name())
            }
            None if proto.r#type() == Type::Group => format!("{label}group {}", self.type_name(scope, &kind)),
            None => format!("{label}{} {}", self.type_name(scope, &kind), proto.name()),
        };
        self.put(&format!("{head} = {}", proto.number()));
        let mut elements = self.option_elements(scope, &options);
        if let Some(value) = default {
            elements.push(OptionElement { name: "default".into(), kind: kind.clone(), value });
        }
        if proto.json_name() != default_json_name(proto.name()) {
            let value = Value::String(proto.json_name().into());
            elements.push(OptionElement { name: "json_name".into(), kind: Kind::String, value });
        }
        self.option_brackets(elements);
        match group {
            Some(group) => self.block("", |printer| printer.message_body(group)),
            None => self.put(";\n"),
        }
    }
}

fn default_json_name(name: &str) -> String {
    let mut words = name.split('_');
    let mut json_name = words.next().unwrap_or_default().to_owned();
    for (initial, rest) in words.filter_map(|word| word.split_at_checked(1)) {
        json_name += &initial.to_ascii_uppercase();
        json_name += rest;
    }
    json_name
}
