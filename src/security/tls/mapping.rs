//! `ssl.principal.mapping.rules`: from a certificate's subject to a user's name.

use regex_lite::{Captures, Regex};

/// One rule and the comma after it.
const RULE: &str = r"^\s*(?:DEFAULT|RULE:((?:\\.|[^\\/])*)/((?:\\.|[^\\/])*)/([LU]?))\s*(?:,\s*|$)";

pub(super) struct Rules(Vec<Rule>);

enum Rule {
    Default,
    Replace { whole: Regex, anywhere: Regex, replacement: Vec<Piece>, change_case: fn(&str) -> String },
}

enum Piece {
    Letter(char),
    Group(usize),
}

impl Rules {
    pub fn parse(text: &str) -> Result<Self, String> {
        // The usual value should not cost start-up a pattern.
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

    /// By the first rule that matches all of the subject.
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
            replacement: pieces(&found[2], &anywhere)?,
            anywhere,
            change_case: match &found[3] {
                "L" => str::to_lowercase,
                "U" => str::to_uppercase,
                _ => str::to_owned,
            },
        })
    }
}

/// Java's syntax, in which `$12` is group 1 and a digit unless there are twelve. Kafka keeps `$3` as it stands
/// if there is no such group.
fn pieces(replacement: &str, pattern: &Regex) -> Result<Vec<Piece>, String> {
    let (mut letters, mut pieces) = (replacement.chars(), Vec::new());
    while let Some(letter) = letters.next() {
        let rest = letters.as_str();
        pieces.push(match letter {
            '\\' => Piece::Letter(letters.next().unwrap_or(letter)),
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
                        letters = after.chars();
                        Piece::Group(group)
                    }
                    None if digits > 0 => Piece::Letter(letter),
                    None => return Err(format!("a $ in {replacement:?} names no group")),
                }
            }
            _ => Piece::Letter(letter),
        });
    }
    Ok(pieces)
}

/// As Java does it, where an empty match may directly follow another match.
fn replace_all(pattern: &Regex, text: &str, replacement: &[Piece]) -> String {
    let (mut result, mut copied, mut next) = (String::new(), 0, Some(0));
    while let Some(found) = next.and_then(|start| pattern.captures_at(text, start)) {
        let range = found.get(0).map_or(0..0, |whole| whole.range());
        result.push_str(&text[copied..range.start]);
        for piece in replacement {
            match piece {
                Piece::Letter(letter) => result.push(*letter),
                Piece::Group(group) => result.push_str(found.get(*group).map_or("", |group| group.as_str())),
            }
        }
        copied = range.end;
        let after_a_letter = text[copied..].chars().next().map(|letter| copied + letter.len_utf8());
        next = if range.is_empty() { after_a_letter } else { Some(copied) };
    }
    result + &text[copied..]
}
