//! Reads JAAS's syntax. A value of `sasl.jaas.config` is one login module, `MODULE FLAG KEY="VALUE" ... ;`, and a
//! file is a series of sections, `NAME { MODULES };`. No error quotes any of the text, since it holds passwords.

use std::collections::BTreeMap;
use std::str::Chars;

const FLAGS: [&str; 4] = ["required", "requisite", "sufficient", "optional"];
const SHAPE: &str = "expected one login module, as in org.apache.kafka.common.security.plain.PlainLoginModule \
                     required user_NAME=\"PASSWORD\";";

pub(crate) struct LoginModule {
    pub class: String,
    pub options: Vec<(String, String)>,
}

/// The login modules of a file, by the name of their section.
pub(super) type Sections = BTreeMap<String, Vec<LoginModule>>;

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("expected {expected} in line {line}")]
pub(super) struct SyntaxError {
    line: usize,
    expected: &'static str,
}

#[derive(PartialEq)]
enum Token {
    Text(String),
    Symbol(char),
}

impl LoginModule {
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        let mut parser = Parser::new(text).or(Err(SHAPE))?;
        let module = parser.module().or(Err(SHAPE))?;
        // The final semicolon is optional, because OTTLA_SET uses semicolons to separate settings.
        parser.skip(';').or(Err(SHAPE))?;
        if parser.next.is_some() { Err(SHAPE) } else { Ok(module) }
    }
}

pub(super) fn parse_file(text: &str) -> Result<Sections, SyntaxError> {
    let (mut parser, mut sections) = (Parser::new(text)?, Sections::new());
    while let Some(next) = &parser.next {
        if matches!(next, Token::Text(name) if sections.contains_key(name)) {
            return Err(parser.error("a section name that has not been used"));
        }
        let name = parser.text("a section name, such as KafkaServer")?;
        parser.require('{', "{ after the section name")?;
        let mut modules = Vec::new();
        while !parser.skip('}')? {
            modules.push(parser.module()?);
            parser.require(';', "; after the last option")?;
        }
        parser.skip(';')?;
        sections.insert(name, modules);
    }
    Ok(sections)
}

/// Splits the text into tokens as Java's `StreamTokenizer` does, and looks one token ahead.
struct Parser<'a> {
    text: &'a str,
    chars: Chars<'a>,
    /// The next token, or `None` at the end of the text.
    next: Option<Token>,
    /// Where `next` begins in the text.
    position: usize,
}

impl<'a> Parser<'a> {
    fn new(text: &'a str) -> Result<Self, SyntaxError> {
        let mut parser = Self { text, chars: text.chars(), next: None, position: 0 };
        parser.advance()?;
        Ok(parser)
    }

    fn module(&mut self) -> Result<LoginModule, SyntaxError> {
        let class = self.text("the class of a login module")?;
        if !matches!(&self.next, Some(Token::Text(flag)) if FLAGS.contains(&flag.to_lowercase().as_str())) {
            return Err(self.error("`required` after the class of the login module"));
        }
        self.advance()?;
        let mut options = Vec::new();
        while let Some(Token::Text(_)) = self.next {
            let key = self.text("an option")?;
            self.require('=', "= after the name of an option")?;
            options.push((key, self.text("a value in quotes")?));
        }
        Ok(LoginModule { class, options })
    }

    fn text(&mut self, expected: &'static str) -> Result<String, SyntaxError> {
        let Some(Token::Text(text)) = self.next.take() else { return Err(self.error(expected)) };
        self.advance()?;
        Ok(text)
    }

    fn require(&mut self, symbol: char, expected: &'static str) -> Result<(), SyntaxError> {
        if self.skip(symbol)? { Ok(()) } else { Err(self.error(expected)) }
    }

    /// Moves past this symbol if it comes next, and returns whether it did.
    fn skip(&mut self, symbol: char) -> Result<bool, SyntaxError> {
        let is_next = self.next == Some(Token::Symbol(symbol));
        if is_next {
            self.advance()?;
        }
        Ok(is_next)
    }

    fn error(&self, expected: &'static str) -> SyntaxError {
        SyntaxError { line: 1 + self.text[..self.position].matches('\n').count(), expected }
    }

    fn advance(&mut self) -> Result<(), SyntaxError> {
        self.skip_blanks_and_comments()?;
        let is_in_word = |character: char| character.is_alphanumeric() || "._-$*".contains(character);
        let rest = self.chars.as_str();
        self.next = match self.chars.next() {
            None => None,
            Some(symbol @ ('=' | ';' | '{' | '}')) => Some(Token::Symbol(symbol)),
            Some(quote @ ('"' | '\'')) => {
                let text = quoted(&mut self.chars, quote);
                Some(Token::Text(text.ok_or_else(|| self.error("a closing quote"))?))
            }
            Some(character) if is_in_word(character) => {
                let (word, after) =
                    rest.split_at(rest.find(|character| !is_in_word(character)).unwrap_or(rest.len()));
                self.chars = after.chars();
                Some(Token::Text(word.into()))
            }
            Some('#') => return Err(self.error("// in place of #, or quotes around the value")),
            Some(_) => return Err(self.error("plain double quotes around a value")),
        };
        Ok(())
    }

    fn skip_blanks_and_comments(&mut self) -> Result<(), SyntaxError> {
        let mut rest = self.chars.as_str();
        loop {
            rest = rest.trim_start();
            self.position = self.text.len() - rest.len();
            if let Some(comment) = rest.strip_prefix("//") {
                rest = comment.split_once(['\r', '\n']).map_or("", |(_, after)| after);
            } else if let Some(comment) = rest.strip_prefix("/*") {
                (_, rest) = comment.split_once("*/").ok_or_else(|| self.error("an end to the comment"))?;
            } else {
                self.chars = rest.chars();
                return Ok(());
            }
        }
    }
}

/// Reads a string up to its closing quote. Returns `None` if the line or the text ends first.
fn quoted(chars: &mut Chars<'_>, quote: char) -> Option<String> {
    let mut text = String::new();
    loop {
        text.push(match chars.next()? {
            character if character == quote => return Some(text),
            '\r' | '\n' => return None,
            '\\' => escaped(chars)?,
            character => character,
        });
    }
}

/// Reads what follows a backslash: an octal code, a letter such as `n`, or a literal character.
fn escaped(chars: &mut Chars<'_>) -> Option<char> {
    let rest = chars.as_str();
    Some(match chars.next()? {
        first @ '0'..='7' => {
            let most = if first <= '3' { 3 } else { 2 };
            let (digits, after) =
                rest.split_at(rest.chars().take(most).take_while(|it| it.is_digit(8)).count());
            *chars = after.chars();
            u8::from_str_radix(digits, 8).ok()?.into()
        }
        character => {
            "abfnrtv".find(character).map_or(character, |index| b"\x07\x08\x0c\n\r\t\x0b"[index].into())
        }
    })
}

#[test]
fn options_may_be_quoted_escaped_and_commented() {
    let text = "a.B /* c=\"d\" */ Required\r\n user_x-1=\"p;\\\"q\\\\ \\101\\t\" // y=z\n \"user_a@b\" = 'it\"s' k=v ;";
    let module = LoginModule::parse(text).unwrap();
    let options = [("user_x-1", "p;\"q\\ A\t"), ("user_a@b", "it\"s"), ("k", "v")];
    assert_eq!(module.class, "a.B");
    assert_eq!(module.options, options.map(|(key, value)| (key.to_owned(), value.to_owned())));
}

#[test]
fn what_is_not_one_whole_module_is_refused() {
    for text in [
        "",
        "a.B;",
        "a.B maybe;",
        "a.B required k;",
        "a.B required k=\"v;",
        "a required; b required;",
        "a required k=v!w;",
    ] {
        assert!(LoginModule::parse(text).is_err(), "{text}");
    }
}

#[test]
fn a_fault_in_a_file_is_named_with_its_line() {
    for (text, line, expected) in [
        ("A {\n a.B required\n k=\"v\"\n};", 4, "; after the last option"),
        ("A {\n a.B required k=\"v;\n k=\"w\";\n};", 2, "a closing quote"),
        ("A {\n a.B k=\"v\";\n};", 2, "`required` after the class of the login module"),
        ("A {};\r\n\r\nA {};", 3, "a section name that has not been used"),
        ("A { a.B required;", 1, "the class of a login module"),
        ("\n# A\nA {};", 2, "// in place of #, or quotes around the value"),
        ("A {};\n/* B {};", 2, "an end to the comment"),
    ] {
        assert_eq!(parse_file(text).err(), Some(SyntaxError { line, expected }), "{text}");
    }
}
