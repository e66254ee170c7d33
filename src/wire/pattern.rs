//! The regular expressions that clients send. Kafka reads them with RE2, whose syntax is nearly the crate's.

use regex_lite::{Error, Regex, RegexBuilder, escape};

const MAX_COMPILED_BYTES: usize = 64 * 1024;

/// To match a whole name. It is compiled alone first, so that it cannot close the group that we put around it.
pub(crate) fn whole_match(pattern: &str) -> Result<Regex, Error> {
    let build = |pattern: &str| RegexBuilder::new(pattern).size_limit(MAX_COMPILED_BYTES).build();
    let pattern = unquote(pattern);
    build(&pattern).and_then(|_| build(&format!("^(?:{pattern})$")))
}

/// Spells out `\Q…\E`, which is what Java's `Pattern.quote` makes.
fn unquote(mut rest: &str) -> String {
    let mut plain = String::new();
    while let Some((before, escaped)) = rest.split_once('\\') {
        plain += before;
        if let Some(quoted) = escaped.strip_prefix('Q') {
            let (literal, after) = quoted.split_once(r"\E").unwrap_or((quoted, ""));
            (plain, rest) = (plain + &escape(literal), after);
        } else {
            let (letter, after) = escaped.split_at(escaped.chars().next().map_or(0, char::len_utf8));
            (plain, rest) = (plain + "\\" + letter, after);
        }
    }
    plain + rest
}

#[test]
fn a_pattern_matches_whole_names_and_may_quote_them() {
    let matches = |pattern: &str| {
        ["a.b", "a-b", "a.b.c", r"\Q"].map(|name| whole_match(pattern).unwrap().is_match(name))
    };
    assert_eq!(matches("a.b"), [true, true, false, false]);
    assert_eq!(matches(r"\Qa.b\E.*"), [true, false, true, false]);
    assert_eq!(matches(r"x|\Qa.b"), [true, false, false, false]);
    assert_eq!(matches(r"\\Q"), [false, false, false, true]);
    assert!(["a)|(b", "a\\", "(?=a)"].iter().all(|pattern| whole_match(pattern).is_err()));
}
