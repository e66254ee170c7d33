//! Compiles the regular expressions that clients send. Kafka reads them with RE2, whose syntax is nearly that of the
//! `regex_lite` crate.

use std::sync::LazyLock;

use regex_lite::{Regex, RegexBuilder, escape};
use regex_syntax::hir::{Class, HirKind};

/// This leaves room for one repetition with the largest count that is allowed.
const MAX_COMPILED_BYTES: usize = 128 * 1024;
/// A Unicode class takes a few thousand bytes when it is spelled out.
const MAX_TRANSLATED_BYTES: usize = 128 * 1024;
/// RE2's limit for a count in braces.
const MAX_COUNT: u32 = 1000;

#[derive(Debug, thiserror::Error)]
pub(crate) enum PatternError {
    #[error("{0}")]
    Refused(&'static str),
    #[error(transparent)]
    Syntax(#[from] regex_lite::Error),
}

/// Compiles a pattern that must match a whole name. The pattern is first compiled alone, so that it cannot close the
/// group that we put around it.
pub(crate) fn whole_match(pattern: &str) -> Result<Regex, PatternError> {
    let build = |pattern: &str| RegexBuilder::new(pattern).size_limit(MAX_COMPILED_BYTES).build();
    let pattern = translate(pattern).map_err(PatternError::Refused)?;
    build(&pattern)?;
    Ok(build(&format!("^(?:{pattern})$"))?)
}

/// Rewrites the syntax that only RE2 accepts, and refuses the syntax that only `regex_lite` accepts.
fn translate(mut rest: &str) -> Result<String, &'static str> {
    // The first expression finds a token outside square brackets, and the second finds one inside them.
    static TOKENS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
        let escapes = r"\\[pP](?:\{[^}]*\}|.)|\\x\{[[:xdigit:]]*\}|\\.";
        [r"\\Q.*?(?:\\E|$)|(?:[*+?]|\{\d+(?:,\d*)?\})\??|\(\?[a-zA-Z-]*|\[\^?\]?", r"\[:\^?[a-z]+:\]"]
            .map(|own| Regex::new(&format!("(?s)^(?:{own}|{escapes}|.)")).expect("a valid expression"))
    });
    let (mut plain, mut in_class, mut follows_repetition) = (String::new(), false, false);
    while let Some(token) = TOKENS[usize::from(in_class)].find(rest).map(|found| found.as_str()) {
        let is_repetition = !in_class && token != "{" && token.starts_with(['*', '+', '?', '{']);
        match token.as_bytes() {
            _ if is_repetition && follows_repetition => return Err("a repetition is repeated"),
            _ if is_repetition && exceeds_max_count(token) => return Err("a count is above 1000"),
            [b'(', b'?', flags @ ..] if !flags.iter().all(|flag| b"imsUP-".contains(flag)) => {
                return Err("the only flags are i, m, s and U");
            }
            [b'\\', b'Q', ..] if !in_class => {
                plain += &escape(token[2..].strip_suffix(r"\E").unwrap_or(&token[2..]));
            }
            [b'\\', b'p' | b'P', ..] => {
                let ranges = unicode_ranges(token).ok_or("there is no such Unicode class")?;
                plain += &if in_class { ranges } else { format!("[{ranges}]") };
            }
            [b'\\', b'<' | b'>'] => plain += &token[1..],
            b"{" | b"&" | b"~" => plain += &escape(token),
            b"[" if in_class => plain += r"\[",
            _ => plain += token,
        }
        if plain.len() > MAX_TRANSLATED_BYTES {
            return Err("it is too long");
        }
        in_class = if in_class { token != "]" } else { token.starts_with('[') };
        (rest, follows_repetition) = (&rest[token.len()..], is_repetition);
    }
    Ok(plain)
}

fn exceeds_max_count(repetition: &str) -> bool {
    let mut counts = repetition.split(|it: char| !it.is_ascii_digit()).filter(|digits| !digits.is_empty());
    counts.any(|digits| !digits.parse().is_ok_and(|count: u32| count <= MAX_COUNT))
}

/// Expands a class such as `\pL` into ranges that can go between square brackets.
fn unicode_ranges(class: &str) -> Option<String> {
    let parsed = regex_syntax::parse(class).ok()?;
    let HirKind::Class(Class::Unicode(class)) = parsed.kind() else { return None };
    let spell = |end: char| format!(r"\x{{{:x}}}", u32::from(end));
    Some(class.iter().map(|range| format!("{}-{}", spell(range.start()), spell(range.end()))).collect())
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

#[test]
fn the_syntax_is_that_of_re2() {
    for (pattern, name) in [
        (r"\pL+\PL", "aé1"),
        (r"[\p{Lu}\d]{2}", "A1"),
        (r"a{|\x{62}{2}?", "a{"),
        (r"[]*+[&&]+", "]*[&"),
        (r"(?i:A)(?P<name>\<)", "a<"),
    ] {
        assert!(whole_match(pattern).unwrap().is_match(name), "{pattern}");
    }
    for pattern in
        ["a**", "a{2}+", "a{1001}", "a{1,99999999999}", "(?x)a", r"\p{Nonsense}", r"\p", r"[\Qa\E]"]
    {
        assert!(whole_match(pattern).is_err(), "{pattern}");
    }
    assert!(whole_match(&r"\pL".repeat(100_000)).is_err());
}
