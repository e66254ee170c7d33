//! Turns one text, source or base64, into a descriptor whose names are not yet resolved.

use base64::prelude::{BASE64_STANDARD, Engine};
use prost_reflect::prost::Message;
use prost_reflect::prost_types::{FileDescriptorProto, source_code_info::Location};

use super::shape::MAX_NAME_BYTES;

/// Of brackets of every kind, so it bounds option values as well as messages.
const MAX_NESTING: usize = 32;
/// The parser copies the options of an `extensions` statement to each of its ranges.
const MAX_RANGES_SHARING_OPTIONS: usize = 16;
const NO_EDITIONS: &str = "Protobuf editions are not supported: use syntax \"proto2\" or \"proto3\"";

pub(super) struct Parsed {
    pub proto: FileDescriptorProto,
    /// The same, with the custom options that `proto` has no room for.
    pub encoded: Vec<u8>,
    /// Kept from the pool, which would search them all for every option and every error.
    locations: Vec<Location>,
}

impl Parsed {
    pub fn new(text: &str) -> Result<Self, String> {
        let text = text.trim_start_matches('\u{feff}');
        let is_base64 = |byte: u8| byte.is_ascii_alphanumeric() || b"+/=\r\n".contains(&byte);
        let trimmed = text.trim();
        if trimmed.starts_with(|first: char| first.is_ascii_alphanumeric()) && trimmed.bytes().all(is_base64)
        {
            let unreadable = "it is neither .proto source nor a file descriptor in base64";
            let encoded =
                BASE64_STANDARD.decode(trimmed.replace(['\r', '\n'], "")).map_err(|_| unreadable)?;
            let proto = FileDescriptorProto::decode(&*encoded).map_err(|_| unreadable)?;
            return match proto.syntax() {
                "" | "proto2" | "proto3" => Ok(Self { proto, encoded, locations: Vec::new() }),
                "editions" => Err(NO_EDITIONS.into()),
                other => Err(format!("unknown syntax {other:?}")),
            };
        }
        check_source(text.as_bytes())?;
        let file = protox::file::File::from_source("", text).map_err(|error| describe(&error))?;
        Ok(Self::from(FileDescriptorProto::from(file)))
    }

    pub fn is_source(&self) -> bool {
        !self.locations.is_empty()
    }

    /// Puts the line in front of an error about the element at `path`, where the text has lines.
    pub fn locate(&self, path: &[i32], error: impl std::fmt::Display) -> String {
        let enclosing = self.locations.iter().filter(|at| !at.path.is_empty() && path.starts_with(&at.path));
        match enclosing.max_by_key(|at| at.path.len()).and_then(|at| at.span.first()) {
            Some(line) => format!("line {}: {error}", line + 1),
            None => error.to_string(),
        }
    }
}

impl From<FileDescriptorProto> for Parsed {
    fn from(mut proto: FileDescriptorProto) -> Self {
        let locations = proto.source_code_info.take().unwrap_or_default().location;
        Self { encoded: proto.encode_to_vec(), proto, locations }
    }
}

fn describe(error: &protox::Error) -> String {
    // Only the debug form has the position: `FILE:LINE:COLUMN: MESSAGE`.
    let debug = format!("{error:?}");
    match debug.split(':').nth(1).and_then(|line| line.parse::<u32>().ok()) {
        Some(line) => format!("line {line}: {error}"),
        None => error.to_string(),
    }
}

/// Refuses source that would take the parser too deep, or have it copy one long piece many times.
fn check_source(source: &[u8]) -> Result<(), String> {
    let (mut depth, mut name_bytes, mut previous) = (0_usize, 0, &b""[..]);
    let mut extension_ranges = None;
    let mut rest = source;
    while let Some(token) = next_token(&mut rest) {
        let refuse = |why: &str| {
            let lines = source[..source.len() - rest.len()].split(|byte| *byte == b'\n').count();
            Err(format!("line {lines}: {why}"))
        };
        let continues_name = token == b"." || (previous == b"." && is_word(token[0]));
        name_bytes = if continues_name { name_bytes } else { 0 } + token.len();
        match token {
            b"edition" if previous.is_empty() => return refuse(NO_EDITIONS),
            b"extensions" => extension_ranges = Some(1),
            b"," => extension_ranges = extension_ranges.map(|ranges| ranges + 1),
            b"[" if extension_ranges > Some(MAX_RANGES_SHARING_OPTIONS) => {
                return refuse(&format!("more than {MAX_RANGES_SHARING_OPTIONS} ranges share their options"));
            }
            b";" | b"=" | b":" | b"[" => extension_ranges = None,
            _ => {}
        }
        match token {
            b"{" | b"[" | b"<" => depth += 1,
            b"}" | b"]" | b">" => depth = depth.saturating_sub(1),
            _ => {}
        }
        if depth > MAX_NESTING {
            return refuse(&format!("brackets nest more than {MAX_NESTING} deep"));
        }
        // With room for a leading dot, and for a keyword before that.
        if name_bytes > MAX_NAME_BYTES + 16 && (continues_name || is_word(token[0])) {
            return refuse(&format!("a name is longer than {MAX_NAME_BYTES} bytes"));
        }
        previous = token;
    }
    Ok(())
}

fn is_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}

/// The next word, string or sign, past blanks and comments.
fn next_token<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    loop {
        let text = *rest;
        let (length, is_token) = match text {
            [] => return None,
            [b' ' | b'\t'..=b'\r', ..] => (1, false),
            [b'/', b'/', ..] | [b'#', ..] => (text.iter().take_while(|byte| **byte != b'\n').count(), false),
            [b'/', b'*', comment @ ..] => {
                (comment.windows(2).position(|pair| pair == b"*/").map_or(text.len(), |at| at + 4), false)
            }
            [quote @ (b'"' | b'\''), ..] => {
                let mut at = 1;
                while let Some(byte) = text.get(at).filter(|byte| *byte != quote && **byte != b'\n') {
                    at += if *byte == b'\\' { 2 } else { 1 };
                }
                (text.len().min(at + 1), true)
            }
            _ => (text.iter().take_while(|byte| is_word(**byte)).count().max(1), true),
        };
        *rest = &text[length..];
        if is_token {
            return Some(&text[..length]);
        }
    }
}
