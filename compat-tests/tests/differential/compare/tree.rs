//! A response as a tree of named fields, read from its `Debug` text. That gives every message type
//! the same paths, and no field can be left out of a comparison by mistake.

use std::fmt::{self, Debug, Display};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Value {
    Null,
    /// A number, a boolean, a UUID or the name of a variant.
    Word(String),
    Text(String),
    Bytes(Vec<u8>),
    List(Vec<Value>),
    Fields(Vec<(String, Value)>),
}

impl Value {
    pub fn of(message: &impl Debug) -> Self {
        let text = format!("{message:?}");
        let mut parser = Parser { rest: &text };
        let value = parser.value();
        assert!(parser.rest.is_empty(), "unread Debug text: {}", parser.rest);
        value
    }

    pub fn word(word: impl Display) -> Self {
        Self::Word(word.to_string())
    }

    pub fn field(&self, name: &str) -> Option<&Self> {
        let Self::Fields(fields) = self else { return None };
        fields.iter().find(|(field, _)| field == name).map(|(_, value)| value)
    }

    pub fn as_str(&self) -> Option<&str> {
        match self {
            Self::Word(text) | Self::Text(text) => Some(text),
            _ => None,
        }
    }

    pub fn as_number(&self) -> Option<i64> {
        self.as_str()?.parse().ok()
    }

    /// The numbers in every field of this name, at any depth.
    pub fn numbers(&self, name: &str) -> Vec<i64> {
        match self {
            Self::List(items) => items.iter().flat_map(|item| item.numbers(name)).collect(),
            Self::Fields(fields) => fields
                .iter()
                .flat_map(|(field, value)| match value.as_number() {
                    Some(number) if field == name => vec![number],
                    _ => value.numbers(name),
                })
                .collect(),
            _ => Vec::new(),
        }
    }
}

impl Display for Value {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => write!(out, "null"),
            Self::Word(word) => write!(out, "{word}"),
            Self::Text(text) => write!(out, "{text:?}"),
            Self::Bytes(bytes) if bytes.len() > 48 => write!(out, "<{} bytes>", bytes.len()),
            Self::Bytes(bytes) => write!(out, "b\"{}\"", bytes.escape_ascii()),
            Self::List(items) => {
                write!(out, "[{}]", items.iter().map(Self::to_string).collect::<Vec<_>>().join(", "))
            }
            Self::Fields(fields) => {
                let shown = fields.iter().filter(|(_, value)| *value != Self::Fields(Vec::new()));
                let shown: Vec<String> = shown.map(|(name, value)| format!("{name}: {value}")).collect();
                write!(out, "{{{}}}", shown.join(", "))
            }
        }
    }
}

struct Parser<'a> {
    rest: &'a str,
}

impl<'a> Parser<'a> {
    fn value(&mut self) -> Value {
        if self.eat("[") {
            return Value::List(self.items("]", Self::value));
        }
        if self.eat("(") {
            return Value::List(self.items(")", Self::value));
        }
        if self.eat("{") {
            return Value::Fields(self.items("}", Self::field));
        }
        if self.eat("b\"") {
            return Value::Bytes(self.quoted());
        }
        if self.eat("\"") {
            return Value::Text(String::from_utf8(self.quoted()).expect("Debug text is UTF-8"));
        }
        let word = self.word();
        if self.eat(" { ") {
            Value::Fields(self.items(" }", Self::field))
        } else if self.eat("(") {
            self.items(")", Self::value).pop().expect("the value inside Some")
        } else if word == "None" {
            Value::Null
        } else {
            Value::Word(word.to_owned())
        }
    }

    fn field(&mut self) -> (String, Value) {
        let name = self.word().to_owned();
        assert!(self.eat(": "), "no value for {name}");
        (name, self.value())
    }

    fn items<T>(&mut self, end: &str, item: fn(&mut Self) -> T) -> Vec<T> {
        let mut items = Vec::new();
        while !self.eat(end) {
            items.push(item(self));
            self.eat(", ");
        }
        items
    }

    fn word(&mut self) -> &'a str {
        let bytes = self.rest.as_bytes();
        let mut length = 0;
        while let [b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'_' | b'-' | b'.', ..] = bytes[length..] {
            length += 1;
        }
        assert!(length > 0, "unexpected Debug text: {}", self.rest);
        self.take(length)
    }

    fn quoted(&mut self) -> Vec<u8> {
        let mut bytes = Vec::new();
        loop {
            let plain = self.rest.find(['"', '\\']).expect("a closing quote");
            bytes.extend(self.take(plain).as_bytes());
            if self.take(1) == "\"" {
                return bytes;
            }
            match self.take(1) {
                "n" => bytes.push(b'\n'),
                "r" => bytes.push(b'\r'),
                "t" => bytes.push(b'\t'),
                "0" => bytes.push(0),
                "x" => bytes.push(u8::from_str_radix(self.take(2), 16).expect("two hex digits")),
                "u" => {
                    let braced = self.take(self.rest.find('}').expect("a closing brace") + 1);
                    let code = u32::from_str_radix(braced.trim_matches(['{', '}']), 16).expect("hex digits");
                    bytes.extend(char::from_u32(code).expect("a character").to_string().as_bytes());
                }
                itself => bytes.extend(itself.as_bytes()),
            }
        }
    }

    fn take(&mut self, length: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at(length);
        self.rest = rest;
        taken
    }

    fn eat(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).inspect(|rest| self.rest = rest).is_some()
    }
}
