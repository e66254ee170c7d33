//! A schema's text laid out in lines, and the lines that differ between two.

use std::time::Duration;

use similar::{ChangeTag, TextDiff};

use super::layout::laid_out;
use crate::schema::{Definition, Format};

const MAX_LINES: usize = 5000;
const MAX_CHARS: usize = 4 << 20;
/// Then the diff is right, but longer than it need be.
const PATIENCE: Duration = Duration::from_millis(100);

pub(super) struct Line {
    pub tag: ChangeTag,
    pub text: String,
}

/// Also tells whether there are more.
pub(super) fn lines(old: &Definition, new: &Definition) -> (Vec<Line>, bool) {
    let (old, new) = (in_lines(old), in_lines(new));
    let diff = TextDiff::configure().timeout(PATIENCE).diff_lines(&old, &new);
    let mut lines = diff
        .iter_all_changes()
        .map(|change| Line { tag: change.tag(), text: change.value().trim_end().into() });
    (lines.by_ref().take(MAX_LINES).collect(), lines.next().is_some())
}

fn in_lines(definition: &Definition) -> String {
    match definition.format {
        Format::Protobuf => definition.text.clone(),
        Format::Avro | Format::Json => laid_out(&definition.text).take(MAX_CHARS).chain(['\n']).collect(),
    }
}
