//! Renders keys, values and headers as text, JSON or hex. Bytes that name a schema are decoded with it.

use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::http::console::links;
use crate::http::console::pretty::pretty_json;
use crate::http::console::show::Size;
use crate::http::records::{MAX_DECODED_BYTES, VisibleSchemas};
use crate::record_json::{Header, Part, SchemaId, SchemaSource, UnderSchema, named_schema};
use crate::schema::LookupFilter;

#[derive(Clone, Copy, Default, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub(super) enum Style {
    #[default]
    Auto,
    Text,
    Json,
    Hex,
}

impl Style {
    pub const ALL: [Self; 4] = [Self::Auto, Self::Text, Self::Json, Self::Hex];

    pub fn name(self) -> &'static str {
        ["auto", "text", "json", "hex"][self as usize]
    }
}

/// A key, a value or a part of a header, ready for a page.
pub(super) struct Rendered {
    pub text: String,
    pub is_cut: bool,
    pub size: Size,
    pub is_hex: bool,
    /// The id of the schema that decoded the bytes, and a link to that schema.
    pub schema: Option<(i32, String)>,
    /// Why the bytes could not be shown under the schema that they name, or in the requested style.
    pub problem: Option<String>,
}

impl VisibleSchemas<'_> {
    /// Renders at most `max_chars` characters. JSON is pretty-printed on a record's own page, or if `style` is JSON.
    /// `place` says which part of a record the bytes are, and has its headers. Without it, no schema is used.
    pub(super) fn show(
        &self,
        bytes: &[u8],
        place: Option<(Part, &[Header])>,
        style: Style,
        max_chars: usize,
        is_full_page: bool,
    ) -> Rendered {
        let decodes = matches!(style, Style::Auto | Style::Json);
        let lays_out = decodes && is_full_page || style == Style::Json;
        let (mut schema, mut problem, mut json) = (None, None, None);
        match place.filter(|_| decodes).and_then(|(part, headers)| self.decode(bytes, headers, part)) {
            Some(UnderSchema { id, decoded: Ok(decoded) }) => {
                (schema, json) = (self.link_to(id), Some(decoded.json.to_string()))
            }
            Some(UnderSchema { id, decoded: Err(reason) }) => {
                problem = Some(format!("It does not decode under schema {id}: {:.300}", reason.0))
            }
            None if lays_out && bytes.len() <= MAX_DECODED_BYTES => {
                json = str::from_utf8(bytes)
                    .ok()
                    .filter(|text| serde_json::from_str::<IgnoredAny>(text).is_ok())
                    .map(String::from)
            }
            None => {}
        }
        if json.is_none() && problem.is_none() && decodes {
            let id = place.and_then(|(part, headers)| named_schema(bytes, headers, part));
            problem = id.map(|id| self.explain_undecoded(id, bytes.len()));
        }
        if style == Style::Json && json.is_none() {
            problem.get_or_insert("It is not JSON.".into());
        }
        // No character is longer than four bytes.
        let start = &bytes[..bytes.len().min(4 * max_chars + 4)];
        let is_hex = json.is_none()
            && (style == Style::Hex || style != Style::Text && !is_printable(start, bytes.len()));
        let whole = match json {
            Some(json) if lays_out => pretty_json(&json).take(max_chars + 1).collect(),
            Some(json) => json,
            None if is_hex => {
                Vec::from_iter(start.iter().take(max_chars).map(|byte| format!("{byte:02x}"))).join(" ")
            }
            None => String::from_utf8_lossy(start).into(),
        };
        let text: String = whole.chars().take(max_chars).collect();
        Rendered {
            is_cut: text.len() < whole.len(),
            text,
            size: Size(bytes.len() as u64),
            is_hex,
            schema,
            problem,
        }
    }

    /// Renders a header's value. One that holds a schema's id is shown as that id.
    pub(super) fn show_header(&self, name: &[u8], value: &[u8], style: Style, max_chars: usize) -> Rendered {
        let is_for_id = Part::BOTH.iter().any(|part| name == part.header_name().as_bytes());
        let Some((id, _)) = SchemaId::split(value).filter(|_| is_for_id && style == Style::Auto) else {
            // Any other header may hold a value in the wire format.
            return self.show(value, (!is_for_id).then_some((Part::Value, &[][..])), style, max_chars, false);
        };
        let known_id = match id {
            SchemaId::Id(_) => Some(id),
            SchemaId::Guid(guid) => {
                (&mut &*self).by_guid(guid).ok().flatten().and_then(|it| it.id).map(SchemaId::Id)
            }
        };
        let (text, schema) = (id.to_string(), known_id.and_then(|id| self.link_to(id)));
        Rendered { text, is_cut: false, size: Size(value.len() as u64), is_hex: false, schema, problem: None }
    }

    fn explain_undecoded(&self, id: SchemaId, size: usize) -> String {
        if size > MAX_DECODED_BYTES {
            return format!("It seems to name schema {id}, and is too large to be decoded here.");
        }
        let hidden = if self.cx.is_limited() { " that you may see" } else { "" };
        format!(
            "It seems to name schema {id}, but this registry has no such schema{hidden}. \
             Its producer may use another registry, or it may be plain binary data."
        )
    }

    fn link_to(&self, id: SchemaId) -> Option<(i32, String)> {
        let SchemaId::Id(id) = id else { return None };
        let entry = self
            .snapshot
            .uses_of(&self.stored(id)?.key(), LookupFilter::All)
            .find(|entry| self.cx.can_describe_subject(entry.subject))?;
        Some((id, links::schema(entry.subject, entry.version)))
    }
}

/// Whether `start` is UTF-8 with no control characters but white space. It may end in the middle of a character if it
/// is only the start of a longer value.
fn is_printable(start: &[u8], whole_size: usize) -> bool {
    let is_text = str::from_utf8(start)
        .err()
        .is_none_or(|error| error.error_len().is_none() && start.len() < whole_size);
    is_text && !start.iter().any(|byte| byte.is_ascii_control() && !byte.is_ascii_whitespace())
}
