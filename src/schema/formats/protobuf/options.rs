//! Prints options and their values.

use std::fmt::Write;

use prost_reflect::{DynamicMessage, Kind, Value};

use super::print::{Printer, Style};

/// One option, printed as `name = value`.
pub(super) struct OptionElement {
    pub name: String,
    pub kind: Kind,
    pub value: Value,
}

impl Printer {
    /// Lists the options that are set: standard ones first and then custom ones, each in field number order. Custom
    /// options that no import declares are left out, since they have no name.
    pub fn option_elements(&self, scope: &str, options: &DynamicMessage) -> Vec<OptionElement> {
        let standard = options.fields().map(|(field, value)| (field.name().to_owned(), field.kind(), value));
        let custom = options.extensions().map(|(extension, value)| {
            let name = self.name(scope, extension.package_name(), extension.full_name());
            (format!("({name})"), extension.kind(), value)
        });
        let mut elements = Vec::new();
        for (name, kind, value) in standard.chain(custom) {
            for value in value.as_list().unwrap_or(std::slice::from_ref(value)) {
                elements.push(OptionElement { name: name.clone(), kind: kind.clone(), value: value.clone() });
            }
        }
        elements
    }

    fn sort(&self, elements: &mut [OptionElement]) {
        if self.style == Style::Normalized {
            elements.sort_by(|a, b| a.name.trim_matches(['(', '.']).cmp(b.name.trim_matches(['(', '.'])));
        }
    }

    pub fn option_statements(&mut self, mut elements: Vec<OptionElement>) {
        self.sort(&mut elements);
        self.section(elements, |printer, element| {
            printer.put("option ");
            printer.option_element(&element);
            printer.put(";\n");
        });
    }

    pub fn option_brackets(&mut self, mut elements: Vec<OptionElement>) {
        self.sort(&mut elements);
        match &elements[..] {
            [] => {}
            [only] => {
                self.put(" [");
                self.option_element(only);
                self.put("]");
            }
            several => self.list(" [", several, "]", Self::option_element),
        }
    }

    fn option_element(&mut self, element: &OptionElement) {
        self.put(&format!("{} = ", element.name));
        self.value(&element.kind, &element.value);
    }

    fn list<T>(
        &mut self,
        open: &str,
        items: impl IntoIterator<Item = T>,
        close: &str,
        print: impl Fn(&mut Self, T),
    ) {
        self.put(open);
        self.indent += 1;
        for (at, item) in items.into_iter().enumerate() {
            self.put(if at == 0 { "\n" } else { ",\n" });
            print(self, item);
        }
        self.indent -= 1;
        self.put("\n");
        self.put(close);
    }

    fn value(&mut self, kind: &Kind, value: &Value) {
        match value {
            Value::Bool(value) => self.put(&value.to_string()),
            Value::I32(value) => self.put(&value.to_string()),
            Value::I64(value) => self.put(&value.to_string()),
            Value::U32(value) => self.put(&value.to_string()),
            Value::U64(value) => self.put(&value.to_string()),
            Value::F32(value) => self.put(&format!("{value:?}").to_lowercase()),
            Value::F64(value) => self.put(&format!("{value:?}").to_lowercase()),
            Value::String(text) => self.put(&quote(text)),
            Value::Bytes(bytes) => self.put(&format!("\"{}\"", bytes.escape_ascii())),
            Value::EnumNumber(number) => match kind.as_enum().and_then(|values| values.get_value(*number)) {
                Some(value) => self.put(value.name()),
                None => self.put(&number.to_string()),
            },
            Value::List(items) => self.list("[", items, "]", |printer, item| printer.value(kind, item)),
            Value::Message(message) => self.message_value(message),
            Value::Map(map) => {
                let Some(entry) = kind.as_message() else { return };
                let kinds = (entry.map_entry_key_field().kind(), entry.map_entry_value_field().kind());
                let mut entries: Vec<_> = map.iter().collect();
                entries.sort_by_key(|(key, _)| *key);
                self.list("[", entries, "]", |printer, (key, value)| {
                    let key = Value::from(key.clone());
                    printer.members(vec![
                        ("key".into(), kinds.0.clone(), &key),
                        ("value".into(), kinds.1.clone(), value),
                    ]);
                });
            }
        }
    }

    fn message_value(&mut self, message: &DynamicMessage) {
        let fields = message.fields().map(|(field, value)| match field.kind() {
            Kind::Message(group) if field.is_group() => (group.name().to_owned(), field.kind(), value),
            kind => (field.name().to_owned(), kind, value),
        });
        let extensions = message
            .extensions()
            .map(|(field, value)| (format!("[{}]", field.full_name()), field.kind(), value));
        self.members(fields.chain(extensions).collect());
    }

    fn members(&mut self, mut members: Vec<(String, Kind, &Value)>) {
        if self.style == Style::Normalized {
            members.sort_by(|a, b| a.0.cmp(&b.0));
        }
        self.list("{", members, "}", |printer, (name, kind, value)| {
            printer.put(&format!("{name}: "));
            printer.value(&kind, value);
        });
    }
}

pub(super) fn quote(text: &str) -> String {
    let mut quoted = String::from('"');
    for character in text.chars() {
        match u8::try_from(character) {
            Ok(byte @ ..0x80) => write!(quoted, "{}", byte.escape_ascii()).expect("a string takes any text"),
            _ => quoted.push(character),
        }
    }
    quoted + "\""
}
