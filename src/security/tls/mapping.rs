//! `ssl.principal.mapping.rules`: from a certificate's subject to a user's name. Kafka's counterpart is
//! `SslPrincipalMapper`.

use regex_lite::{Captures, Regex};

/// Matches one rule and the comma after it.
const RULE: &str = r"^\s*(?:DEFAULT|RULE:((?:\\.|[^\\/])*)/((?:\\.|[^\\/])*)/([LU]?))\s*(?:,\s*|$)";

pub(super) struct PrincipalMapper(Vec<Rule>);

enum Rule {
    Default,
    Replace {
        whole: Regex,
        anywhere: Regex,
        replacement: Vec<ReplacementPart>,
        change_case: fn(&str) -> String,
    },
}

enum ReplacementPart {
    Literal(char),
    Group(usize),
}

impl PrincipalMapper {
    pub fn parse(text: &str) -> Result<Self, String> {
        // The usual value is recognised without compiling a regular expression, which would slow start-up down.
        if text == "DEFAULT" {
            return Ok(Self(vec![Rule::Default]));
        }
        let (syntax, mut rest, mut rules) = (Regex::new(RULE).expect("a valid pattern"), text, Vec::new());
        while !rest.is_empty() || rules.is_empty() {
            let found = syntax.captures(rest);
            let found =
                found.ok_or(format!("expected DEFAULT or RULE:pattern/replacement/[LU] at {rest:?}"))?;
            rules.push(if found.get(1).is_some() { Rule::parse(&found)? } else { Rule::Default });
            rest = &rest[found[0].len()..];
        }
        Ok(Self(rules))
    }

    /// Maps a subject by the first rule that matches all of it. Returns `None` if no rule does.
    pub fn apply(&self, subject: &str) -> Option<String> {
        self.0.iter().find_map(|rule| match rule {
            Rule::Default => Some(subject.into()),
            Rule::Replace { whole, anywhere, replacement, change_case } => {
                whole.is_match(subject).then(|| change_case(&replace_all(anywhere, subject, replacement)))
            }
        })
    }
}

impl Rule {
    fn parse(found: &Captures<'_>) -> Result<Self, String> {
        let pattern = &found[1];
        let compile = |text: &str| Regex::new(text).map_err(|error| format!("in {pattern:?}, {error}"));
        let anywhere = compile(pattern)?;
        Ok(Self::Replace {
            whole: compile(&format!("^(?:{pattern})$"))?,
            replacement: parse_replacement(&found[2], &anywhere)?,
            anywhere,
            change_case: match &found[3] {
                "L" => str::to_lowercase,
                "U" => str::to_uppercase,
                _ => str::to_owned,
            },
        })
    }
}

/// Parses a replacement in Java's syntax, in which `$12` is group 1 and a digit unless there are twelve groups. Kafka
/// keeps `$3` as it stands if there is no such group.
fn parse_replacement(replacement: &str, pattern: &Regex) -> Result<Vec<ReplacementPart>, String> {
    let (mut chars, mut parts) = (replacement.chars(), Vec::new());
    while let Some(character) = chars.next() {
        let rest = chars.as_str();
        parts.push(match character {
            '\\' => ReplacementPart::Literal(chars.next().unwrap_or(character)),
            '$' => {
                let digits = rest.bytes().take_while(u8::is_ascii_digit).count();
                let numbered = (1..=digits).rev().find_map(|size| {
                    let group = rest[..size].parse().ok().filter(|group| *group < pattern.captures_len())?;
                    Some((group, &rest[size..]))
                });
                let named =
                    rest.strip_prefix('{').and_then(|rest| rest.split_once('}')).and_then(|(name, after)| {
                        Some((pattern.capture_names().position(|known| known == Some(name))?, after))
                    });
                match numbered.or(named) {
                    Some((group, after)) => {
                        chars = after.chars();
                        ReplacementPart::Group(group)
                    }
                    None if digits > 0 => ReplacementPart::Literal(character),
                    None => return Err(format!("a $ in {replacement:?} names no group")),
                }
            }
            _ => ReplacementPart::Literal(character),
        });
    }
    Ok(parts)
}

/// Replaces every match as Java's `replaceAll` does, where an empty match may directly follow another match.
fn replace_all(pattern: &Regex, text: &str, replacement: &[ReplacementPart]) -> String {
    let (mut result, mut copied, mut next) = (String::new(), 0, Some(0));
    while let Some(found) = next.and_then(|start| pattern.captures_at(text, start)) {
        let range = found.get(0).map_or(0..0, |whole| whole.range());
        result.push_str(&text[copied..range.start]);
        for part in replacement {
            match part {
                ReplacementPart::Literal(character) => result.push(*character),
                ReplacementPart::Group(group) => {
                    result.push_str(found.get(*group).map_or("", |group| group.as_str()))
                }
            }
        }
        copied = range.end;
        let after_next_char = text[copied..].chars().next().map(|character| copied + character.len_utf8());
        next = if range.is_empty() { after_next_char } else { Some(copied) };
    }
    result + &text[copied..]
}
