//! Confluent reads patterns with Java, and the `jsonschema` crate by the strictest rules of ECMAScript. This
//! respells what people write for the first, so that the second takes it.

use std::sync::LazyLock;

use regex_lite::Regex;

/// An escape, a setting of flags, a count, or one character.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?s)\\[pPu]\{[\w=]*\}|\\.|\(\?[ims]*(?:-[ims]+)?[:)]|\{\d+(?:,\d*)?\}|.")
        .expect("a constant")
});

const POSIX_CLASSES: [(&str, &str); 13] = [
    (r"\p{Lower}", "a-z"),
    (r"\p{Upper}", "A-Z"),
    (r"\p{Alpha}", "a-zA-Z"),
    (r"\p{Digit}", "0-9"),
    (r"\p{Alnum}", "a-zA-Z0-9"),
    (r"\p{XDigit}", "0-9a-fA-F"),
    (r"\p{Punct}", r"\x21-\x2F\x3A-\x40\x5B-\x60\x7B-\x7E"),
    (r"\p{Graph}", r"\x21-\x7E"),
    (r"\p{Print}", r"\x20-\x7E"),
    (r"\p{Blank}", r"\x20\t"),
    (r"\p{Space}", r"\x20\t-\r"),
    (r"\p{Cntrl}", r"\x00-\x1F\x7F"),
    (r"\p{ASCII}", r"\x00-\x7F"),
];

#[derive(Clone, Copy, Default)]
struct Flags {
    ignores_case: bool,
    is_multiline: bool,
    dot_takes_all: bool,
}

impl Flags {
    /// After a token such as `(?i-s:`.
    fn after(mut self, token: &str) -> Self {
        let (on, off) = token.split_once('-').unwrap_or((token, ""));
        for (letter, flag) in
            [('i', &mut self.ignores_case), ('m', &mut self.is_multiline), ('s', &mut self.dot_takes_all)]
        {
            *flag = (*flag || on.contains(letter)) && !off.contains(letter);
        }
        self
    }

    /// Without `s`, which the crate loses: each dot is respelled instead.
    fn opening(self) -> &'static str {
        match (self.ignores_case, self.is_multiline) {
            (true, true) => "(?im:",
            (true, false) => "(?i-m:",
            (false, true) => "(?m-i:",
            (false, false) => "(?-im:",
        }
    }
}

#[derive(Clone, Copy, Default)]
struct Group {
    flags: Flags,
    /// A setting such as `(?i)` holds to its group's end. It becomes a group in each alternative that is left.
    has_setting: bool,
}

impl Group {
    fn end_of_setting(self) -> &'static str {
        if self.has_setting { ")" } else { "" }
    }
}

pub(super) fn respell(pattern: &str) -> String {
    let (mut group, mut outer_groups) = (Group::default(), Vec::new());
    let (mut spelled, mut in_class, mut previous) = (String::new(), false, "");
    // Java reads on in `[a[b]]` and `[]a]`. Left as it is, the last bracket has such a pattern refused.
    let mut class_may_go_on = false;
    for token in TOKEN.find_iter(pattern).map(|found| found.as_str()) {
        let posix = POSIX_CLASSES.iter().find(|(name, _)| *name == token).map(|(_, ranges)| *ranges);
        match (token, posix) {
            (_, Some(ranges)) if in_class => spelled += ranges,
            (_, Some(ranges)) => spelled.extend(["[", ranges, "]"]),
            _ if is_needless_escape(token, in_class) => spelled += &format!(r"\x{:02X}", token.as_bytes()[1]),
            ("-", _) if in_class && is_class(previous) => spelled += r"\-",
            _ if in_class || token == "[" => {
                class_may_go_on |= in_class && matches!((previous, token), (_, "[") | ("[" | "^", "]"));
                spelled += token;
                in_class = token != "]";
            }
            ("]", _) if class_may_go_on => spelled += token,
            ("]" | "{" | "}", _) => spelled.extend([r"\", token]),
            (".", _) if group.flags.dot_takes_all => spelled += r"(?-i:[\s\S])",
            ("|", _) if group.has_setting => spelled.extend([")|", group.flags.opening()]),
            (")", _) => {
                spelled.extend([group.end_of_setting(), ")"]);
                group = outer_groups.pop().unwrap_or_default();
            }
            _ if token.starts_with('(') && token.ends_with(')') => {
                spelled += group.end_of_setting();
                group = Group { flags: group.flags.after(token), has_setting: true };
                spelled += group.flags.opening();
            }
            _ if token.starts_with('(') => {
                outer_groups.push(group);
                group = Group { flags: group.flags.after(token), has_setting: false };
                spelled += if matches!(token, "(" | "(?:") { token } else { group.flags.opening() };
            }
            _ => spelled += token,
        }
        previous = token;
    }
    spelled + group.end_of_setting()
}

/// Such as `\@`.
fn is_needless_escape(token: &str, in_class: bool) -> bool {
    matches!(token.as_bytes(), [b'\\', char] if b" !\"#%&',:;<=>@_`~".contains(char) || *char == b'-' && !in_class)
}

/// A hyphen after one, as in `[\w-.]`, is no range.
fn is_class(token: &str) -> bool {
    matches!(token.as_bytes(), [b'\\', char, ..] if b"wWdDsSpP".contains(char))
}
