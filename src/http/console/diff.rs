//! A schema's text laid out in lines, and the lines that differ between two.

use std::time::Duration;

use similar::{ChangeTag, TextDiff};

use crate::registry::{Definition, Format};

const MAX_LINES: usize = 5000;
/// Then the diff is right, but longer than it need be.
const PATIENCE: Duration = Duration::from_millis(100);

pub(super) struct Line {
    pub tag: ChangeTag,
    pub text: String,
}

/// Also tells whether there are more.
pub(super) fn lines(old: &Definition, new: &Definition) -> (Vec<Line>, bool) {
    let (old, new) = (laid_out(old), laid_out(new));
    let diff = TextDiff::configure().timeout(PATIENCE).diff_lines(&old, &new);
    let mut lines = diff
        .iter_all_changes()
        .map(|change| Line { tag: change.tag(), text: change.value().trim_end().into() });
    (lines.by_ref().take(MAX_LINES).collect(), lines.next().is_some())
}

fn laid_out(definition: &Definition) -> String {
    let json = serde_json::from_str::<serde_json::Value>(&definition.text)
        .ok()
        .filter(|_| definition.format != Format::Protobuf);
    json.map_or_else(|| definition.text.clone(), |json| format!("{json:#}\n"))
}
