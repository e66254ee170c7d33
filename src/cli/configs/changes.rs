//! Reads what `--alter` is to add and delete. No error quotes a value, since that may be a password.

use std::collections::BTreeMap;
use std::path::Path;

use crate::cli::action::usage;
use crate::cli::target::properties_in;
use crate::client::ToolResult;

const MALFORMED: &str = "Invalid entity config: all configs to be added must be in the format \"key=val\" or \
    \"key=[val1,val2]\" to group values which contain commas.";

pub(super) struct Changes {
    pub added: BTreeMap<String, String>,
    pub deleted: Vec<String>,
}

impl Changes {
    pub fn read(list: Option<&str>, file: Option<&Path>, deleted: &[String]) -> ToolResult<Self> {
        let added = match list {
            Some(list) => parse_list(list)?,
            None => properties_in(file)?,
        };
        let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "$._-".contains(letter);
        if let Some(name) = added.keys().find(|name| !name.chars().all(is_plain)) {
            return Err(usage(format!("Invalid character found for config key: {name}")));
        }
        Ok(Self { added, deleted: deleted.iter().map(|name| name.trim().into()).collect() })
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.added.keys().chain(&self.deleted).map(String::as_str)
    }
}

/// Parses a list such as `a=1,b=[2,3]`. As in Kafka, every square bracket is dropped from a value.
fn parse_list(list: &str) -> ToolResult<BTreeMap<String, String>> {
    let entries = split_outside_brackets(list.trim_end_matches(','), ',').into_iter();
    let settings = entries.map(|entry| match split_outside_brackets(entry, '=')[..] {
        [name, value] => Ok((name.trim().into(), value.replace(['[', ']'], "").trim().into())),
        _ => Err(usage(MALFORMED)),
    });
    settings.collect()
}

/// A separator is inside brackets if the next bracket after it is a closing one.
fn split_outside_brackets(text: &str, separator: char) -> Vec<&str> {
    let mut is_inside = false;
    let mut parts = Vec::from_iter(text.rsplit(|letter| {
        if letter == '[' || letter == ']' {
            is_inside = letter == ']';
        }
        letter == separator && !is_inside
    }));
    parts.reverse();
    parts
}

#[test]
fn brackets_keep_commas_and_equals_signs_in_a_value() {
    let parsed = parse_list("a = 1,b=[2,3],c=[iterations=4096,password=p],d=,").unwrap();
    let expected = [("a", "1"), ("b", "2,3"), ("c", "iterations=4096,password=p"), ("d", "")];
    assert_eq!(parsed, expected.map(|(name, value)| (name.into(), value.into())).into());
    for malformed in ["", "a", "a=1,2", "a=b=c", "a=[1,2"] {
        assert!(parse_list(malformed).is_err(), "{malformed}");
    }
}
