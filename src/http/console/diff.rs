//! Compares two schemas line by line. Avro and JSON schemas are pretty-printed first.

use std::time::Duration;

use serde_json::json;
use similar::{ChangeTag, TextDiff};

use super::pretty::pretty_json;
use crate::schema::{Definition, Format};

const MAX_LINES: usize = 5000;
const MAX_CHARS: usize = 4 << 20;
/// After this long the comparison settles for a diff that is correct, but longer than it need be.
const DIFF_TIMEOUT: Duration = Duration::from_millis(100);

pub(super) struct Line {
    pub tag: ChangeTag,
    pub text: String,
}

/// Returns the first `MAX_LINES` lines of the diff, and whether there are more.
pub(super) fn lines(old: &Definition, new: &Definition) -> (Vec<Line>, bool) {
    let (old, new) = (in_lines(old), in_lines(new));
    let diff = TextDiff::configure().timeout(DIFF_TIMEOUT).diff_lines(&old, &new);
    let mut lines = diff
        .iter_all_changes()
        .map(|change| Line { tag: change.tag(), text: change.value().trim_end().into() });
    (lines.by_ref().take(MAX_LINES).collect(), lines.next().is_some())
}

/// Returns a schema's text as people lay it out.
pub(super) fn laid_out(definition: &Definition) -> String {
    match definition.format {
        Format::Protobuf => definition.text.clone(),
        Format::Avro | Format::Json => pretty_json(&definition.text).take(MAX_CHARS).chain(['\n']).collect(),
    }
}

fn in_lines(definition: &Definition) -> String {
    let mut text = laid_out(definition);
    // Two versions may differ only in these.
    for (name, part) in [("metadata", json!(definition.metadata)), ("ruleSet", json!(definition.rule_set))] {
        if !part.is_null() {
            text.extend(["\n", name, ": "]);
            text.extend(pretty_json(&part.to_string()).take(MAX_CHARS).chain(['\n']));
        }
    }
    text
}
