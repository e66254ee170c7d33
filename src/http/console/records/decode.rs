//! Keys, values and headers as text, JSON or hex, and through the registry if they name a schema.

use std::sync::Arc;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use crate::http::Visitor;
use crate::http::console::layout::laid_out;
use crate::http::console::links;
use crate::http::console::show::Size;
use crate::schema::{Schemas, Visible, split_schema_id};

/// Longer ones are shown as they are.
const MAX_DECODED_BYTES: usize = 1 << 20;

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

pub(super) struct Shown {
    pub text: String,
    pub is_cut: bool,
    pub size: Size,
    pub is_hex: bool,
    /// The id that it was decoded with, and a link to that.
    pub schema: Option<(i32, String)>,
    /// Why it is not shown as it claims, or was asked, to be.
    pub problem: Option<String>,
}

pub(super) struct Decoder<'a> {
    visitor: &'a Visitor,
    schemas: Arc<Schemas>,
}

impl<'a> Decoder<'a> {
    pub fn new(visitor: &'a Visitor) -> Self {
        Self { visitor, schemas: visitor.state.services.registry.snapshot() }
    }

    pub fn holds(&self, bytes: &[u8], text: &str) -> bool {
        let whole = match self.through_registry(bytes) {
            Some((_, Ok(json))) => json.into(),
            _ => String::from_utf8_lossy(bytes),
        };
        // Python's JSON, for one, spells all but ASCII with escapes.
        let may_hide_it = || whole.len() <= MAX_DECODED_BYTES && whole.contains("\\u");
        let unescaped = || serde_json::from_str::<Value>(&whole).map(|json| json.to_string());
        whole.contains(text) || may_hide_it() && unescaped().is_ok_and(|json| json.contains(text))
    }

    /// At most `max_chars` of it. JSON takes many lines if it `is_roomy`, or if that style is asked for.
    pub fn show(&self, bytes: &[u8], style: Style, max_chars: usize, is_roomy: bool) -> Shown {
        let decodes = matches!(style, Style::Auto | Style::Json);
        let lays_out = decodes && is_roomy || style == Style::Json;
        let (mut schema, mut problem, mut json) = (None, None, None);
        match decodes.then(|| self.through_registry(bytes)).flatten() {
            Some((id, Ok(decoded))) => {
                (schema, json) = (self.link_to(id).map(|link| (id, link)), Some(decoded))
            }
            Some((id, Err(reason))) => {
                problem = Some(format!("It does not decode under schema {id}: {reason:.300}"))
            }
            None if lays_out && bytes.len() <= MAX_DECODED_BYTES => {
                json = str::from_utf8(bytes)
                    .ok()
                    .filter(|text| serde_json::from_str::<IgnoredAny>(text).is_ok())
                    .map(String::from)
            }
            None => {}
        }
        if style == Style::Json && json.is_none() {
            problem.get_or_insert("It is not JSON.".into());
        }
        // No character is longer than four bytes.
        let start = &bytes[..bytes.len().min(4 * max_chars + 4)];
        let is_hex = json.is_none()
            && (style == Style::Hex || style != Style::Text && !is_printable(start, bytes.len()));
        let whole = match json {
            Some(json) if lays_out => laid_out(&json).take(max_chars + 1).collect(),
            Some(json) => json,
            None if is_hex => {
                Vec::from_iter(start.iter().take(max_chars).map(|byte| format!("{byte:02x}"))).join(" ")
            }
            None => String::from_utf8_lossy(start).into(),
        };
        let text: String = whole.chars().take(max_chars).collect();
        Shown {
            is_cut: text.len() < whole.len(),
            text,
            size: Size(bytes.len() as u64),
            is_hex,
            schema,
            problem,
        }
    }

    /// `None` unless it names a schema that the visitor can see.
    fn through_registry(&self, bytes: &[u8]) -> Option<(i32, Result<String, String>)> {
        let (id, payload) = split_schema_id(bytes).filter(|_| bytes.len() <= MAX_DECODED_BYTES)?;
        let schema = self.schemas.compiled(self.visitor.schema(&self.schemas, id).ok()?);
        let decoded = schema.map_err(|error| error.to_string());
        Some((id, decoded.and_then(|schema| schema.to_json(payload).map_err(|error| error.0))))
    }

    fn link_to(&self, id: i32) -> Option<String> {
        let entry =
            self.schemas.uses_of(id, Visible::All).find(|entry| self.visitor.sees_subject(entry.subject))?;
        Some(links::schema(entry.subject, entry.version))
    }
}

/// `start` may end in the middle of a character, if the whole is longer.
fn is_printable(start: &[u8], whole_size: usize) -> bool {
    let is_text = str::from_utf8(start)
        .err()
        .is_none_or(|error| error.error_len().is_none() && start.len() < whole_size);
    is_text && !start.iter().any(|byte| byte.is_ascii_control() && !byte.is_ascii_whitespace())
}
