//! Writes the CSV of `--export` and reads that of `--from-file`. A line is `topic,partition,offset`, with the group in
//! front if there are several groups.

use std::collections::BTreeMap;
use std::path::Path;

use crate::cli::print::say;
use crate::client::{Offsets, ToolError, ToolResult, TopicPartition};
use crate::protocol::{Offset, own};

/// The new offsets of each group.
pub(super) type Plan = BTreeMap<String, Offsets>;

pub(super) fn print(plan: &Plan, names_groups: bool) {
    for (group, offsets) in plan {
        let group = if names_groups { quoted(group) + "," } else { String::new() };
        for (partition, offset) in offsets {
            say(format!("{group}{},{},{offset}", quoted(&partition.topic), partition.index));
        }
    }
    say("");
}

/// Quotes a field when Kafka's CSV writer does: if it is long, or has a character that sorts before the dash.
fn quoted(field: &str) -> String {
    if field.chars().count() > 24 || field.contains(|letter| letter < '-') {
        format!("\"{}\"", field.replace('"', "\"\""))
    } else {
        field.into()
    }
}

pub(super) fn read(path: &Path, only_group: Option<&str>) -> ToolResult<Plan> {
    let invalid = |why: String| ToolError::Usage(format!("--from-file {}: {why}", path.display()));
    let text = std::fs::read_to_string(path).map_err(|error| invalid(error.to_string()))?;
    let mut plan = Plan::new();
    let lines = text.trim_start_matches('\u{feff}').lines().zip(1..);
    for (line, number) in lines.filter(|(line, _)| !line.trim().is_empty()) {
        let form = if only_group.is_some() { "[GROUP,]" } else { "GROUP," };
        let (group, partition, offset) = parse_line(line, only_group)
            .ok_or_else(|| invalid(format!("line {number} is not {form}TOPIC,PARTITION,OFFSET")))?;
        plan.entry(group).or_default().insert(partition, offset);
    }
    Ok(plan)
}

/// Splits a line from the right, because only the group's name, which comes first, can hold a comma.
fn parse_line(line: &str, only_group: Option<&str>) -> Option<(String, TopicPartition, Offset)> {
    let mut fields = line.rsplitn(4, ',').map(unquoted);
    let offset = Offset(fields.next()?.trim().parse().ok()?);
    let index = fields.next()?.trim().parse().ok()?;
    let partition = TopicPartition::new(&own(fields.next()?.trim()).into(), index);
    Some((fields.next().or(only_group.map(str::to_owned))?, partition, offset))
}

fn unquoted(field: &str) -> String {
    let inner = field.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
    inner.map_or_else(|| field.into(), |inner| inner.replace("\"\"", "\""))
}
