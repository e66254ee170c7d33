//! Reads a value of `sasl.jaas.config`: `MODULE FLAG KEY="VALUE" ... ;`. Its errors quote none of it.

use std::iter::Peekable;
use std::str::Chars;

const FLAGS: [&str; 4] = ["required", "requisite", "sufficient", "optional"];
const SHAPE: &str = "expected one login module, as in org.apache.kafka.common.security.plain.PlainLoginModule \
                     required user_NAME=\"PASSWORD\";";

pub(crate) struct LoginModule {
    pub class: String,
    pub options: Vec<(String, String)>,
}

enum Token {
    Text(String),
    Equals,
    End,
}

impl LoginModule {
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        let tokens = tokens(text).ok_or(SHAPE)?;
        // OTTLA_SET takes the semicolon for its own.
        let ([tokens @ .., Token::End] | tokens) = &tokens[..];
        let [Token::Text(class), Token::Text(flag), options @ ..] = tokens else { return Err(SHAPE) };
        if !FLAGS.contains(&flag.to_lowercase().as_str()) {
            return Err(SHAPE);
        }
        let options = options.chunks(3).map(|option| match option {
            [Token::Text(key), Token::Equals, Token::Text(value)] => Ok((key.clone(), value.clone())),
            _ => Err(SHAPE),
        });
        Ok(Self { class: class.clone(), options: options.collect::<Result<_, _>>()? })
    }
}

/// As Java's `StreamTokenizer` cuts them, which is what Kafka uses.
fn tokens(text: &str) -> Option<Vec<Token>> {
    let is_in_word = |letter: &char| letter.is_alphanumeric() || "._-$".contains(*letter);
    let (mut letters, mut tokens) = (text.chars().peekable(), Vec::new());
    while let Some(letter) = letters.next() {
        match letter {
            '=' => tokens.push(Token::Equals),
            ';' => tokens.push(Token::End),
            '"' | '\'' => tokens.push(Token::Text(quoted(&mut letters, letter)?)),
            '/' if letters.next_if_eq(&'*').is_some() => {
                while letters.next()? != '*' || letters.next_if_eq(&'/').is_none() {}
            }
            '/' if letters.peek() == Some(&'/') => {
                while letters.next_if(|letter| *letter != '\n').is_some() {}
            }
            _ if letter.is_whitespace() => {}
            _ if is_in_word(&letter) => {
                let rest = std::iter::from_fn(|| letters.next_if(is_in_word));
                tokens.push(Token::Text([letter].into_iter().chain(rest).collect()));
            }
            _ => return None,
        }
    }
    Some(tokens)
}

fn quoted(letters: &mut Peekable<Chars<'_>>, quote: char) -> Option<String> {
    let mut text = String::new();
    loop {
        text.push(match letters.next()? {
            letter if letter == quote => return Some(text),
            '\\' => escaped(letters)?,
            letter => letter,
        });
    }
}

fn escaped(letters: &mut Peekable<Chars<'_>>) -> Option<char> {
    Some(match letters.next()? {
        first @ '0'..='7' => {
            let more = std::iter::from_fn(|| letters.next_if(|digit| digit.is_digit(8)));
            let digits =
                String::from_iter([first].into_iter().chain(more.take(if first <= '3' { 2 } else { 1 })));
            u8::from_str_radix(&digits, 8).ok()?.into()
        }
        letter => "abfnrtv".find(letter).map_or(letter, |index| b"\x07\x08\x0c\n\r\t\x0b"[index].into()),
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
