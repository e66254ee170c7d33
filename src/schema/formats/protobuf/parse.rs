//! Parses one file, given as `.proto` source or as a base64 descriptor, into a descriptor whose names are not yet
//! resolved.

use base64::prelude::{BASE64_STANDARD, Engine};
use prost_reflect::prost::Message;
use prost_reflect::prost_types::FileDescriptorProto;
use prost_reflect::prost_types::source_code_info::Location;

use super::shape::MAX_NAME_BYTES;

/// The deepest nesting of brackets of any kind, which bounds option values as well as messages.
const MAX_NESTING: usize = 32;
/// The parser copies the options of an `extensions` statement to each of its ranges.
const MAX_RANGES_SHARING_OPTIONS: usize = 16;
const NO_EDITIONS: &str = "Protobuf editions are not supported: use syntax \"proto2\" or \"proto3\"";

pub(super) struct ParsedFile {
    pub proto: FileDescriptorProto,
    /// The encoded descriptor, which also has the custom options that `proto` cannot hold.
    pub encoded: Vec<u8>,
    /// The source locations. They are withheld from the pool, which would search them all for every option and error.
    locations: Vec<Location>,
}

impl ParsedFile {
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
        let source = simplify(text);
        check_source(source.as_bytes())?;
        let file = protox::file::File::from_source("", &source).map_err(|error| describe(&error))?;
        Ok(Self::from(FileDescriptorProto::from(file)))
    }

    pub fn is_source(&self) -> bool {
        !self.locations.is_empty()
    }

    /// Prefixes an error about the element at `path` with its line number, if the file was given as source.
    pub fn locate(&self, path: &[i32], error: impl std::fmt::Display) -> String {
        let enclosing = self.locations.iter().filter(|at| !at.path.is_empty() && path.starts_with(&at.path));
        match enclosing.max_by_key(|at| at.path.len()).and_then(|at| at.span.first()) {
            Some(line) => format!("line {}: {error}", line + 1),
            None => error.to_string(),
        }
    }
}

impl From<FileDescriptorProto> for ParsedFile {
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

/// Rejects source that would make the parser recurse too deeply, or copy one long piece of text many times.
fn check_source(source: &[u8]) -> Result<(), String> {
    let (mut depth, mut name_bytes, mut previous) = (0_usize, 0, &b""[..]);
    let mut extension_ranges = None;
    let mut line = 1;
    for token in tokens(source) {
        line += usize::from(token == b"\n");
        if matches!(token, [b' ' | b'\t'..=b'\r' | b'#']) {
            continue;
        }
        let refuse = |why: &str| Err(format!("line {line}: {why}"));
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
        // The extra bytes allow for a leading dot, and for a keyword before that dot.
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

/// Drops comments and escapes non-ASCII characters in strings, keeping every token on its line. In a debug build, the
/// parser would use a stack frame for each such character.
fn simplify(source: &str) -> String {
    let mut simple = Vec::with_capacity(source.len());
    for token in tokens(source.as_bytes()) {
        match token {
            [b'/', b'/', ..] => {}
            // `#` starts a comment inside an option's value but is an error elsewhere, so the sign is kept.
            [b'#', ..] => simple.push(b'#'),
            [b'/', b'*', comment @ ..] if comment.ends_with(b"*/") => {
                simple.push(b' ');
                simple.extend(comment.iter().filter(|byte| **byte == b'\n'));
            }
            [b'/', b'*', ..] => simple.extend(b"/*"),
            [b'"' | b'\'', ..] => {
                let mut is_escaped = false;
                for &byte in token {
                    if byte.is_ascii() || is_escaped {
                        simple.push(byte);
                    } else {
                        simple.extend(byte.escape_ascii());
                    }
                    is_escaped = byte == b'\\' && !is_escaped;
                }
            }
            _ => simple.extend(token),
        }
    }
    // Any remaining non-ASCII byte is an error wherever it stands. So is `$`, which replaces it.
    simple.into_iter().map(|byte| if byte.is_ascii() { char::from(byte) } else { '$' }).collect()
}

/// Splits source into words, strings, comments and single other bytes.
fn tokens(mut rest: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let length = match rest {
            [] => return None,
            [b'/', b'/', ..] | [b'#', ..] => rest.iter().take_while(|byte| **byte != b'\n').count(),
            [b'/', b'*', comment @ ..] => {
                comment.windows(2).position(|pair| pair == b"*/").map_or(rest.len(), |at| at + 4)
            }
            [quote @ (b'"' | b'\''), ..] => {
                let mut at = 1;
                while let Some(byte) = rest.get(at).filter(|byte| *byte != quote && **byte != b'\n') {
                    at += if *byte == b'\\' { 2 } else { 1 };
                }
                rest.len().min(at + 1)
            }
            _ => rest.iter().take_while(|byte| is_word(**byte)).count().max(1),
        };
        rest.split_off(..length)
    })
}
