//! The tools' output. Lines are printed with their control characters escaped, so that no name from a broker can
//! control the terminal.

use std::io::{self, ErrorKind, Write};
use std::process::ExitCode;

use crate::client::{ToolError, ToolResult};

/// Prints one line on stdout.
pub(super) fn say(line: impl AsRef<str>) {
    say_fields(&[line]);
}

/// Prints one line, with tabs between the fields.
pub(super) fn say_fields(fields: &[impl AsRef<str>]) {
    let fields = Vec::from_iter(fields.iter().map(|field| printable(field.as_ref())));
    write((fields.join("\t") + "\n").as_bytes());
}

/// Writes to stdout. A broken pipe, such as `head` leaves, is ignored, so that a tool does not stop halfway through a
/// change.
pub(super) fn write(bytes: &[u8]) {
    if let Err(error) = io::stdout().write_all(bytes)
        && error.kind() != ErrorKind::BrokenPipe
    {
        warn(format!("ottla: cannot write the output: {error}"));
        std::process::exit(1);
    }
}

/// Prints one line on stderr.
pub(super) fn warn(line: impl AsRef<str>) {
    // There is nowhere left to report a failure.
    let _ = writeln!(io::stderr(), "{}", printable(line.as_ref()));
}

/// Escapes control characters, and the Unicode characters that change the direction of text.
pub(super) fn printable(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for letter in text.chars() {
        if controls_terminal(letter) { safe.extend(letter.escape_default()) } else { safe.push(letter) }
    }
    safe
}

/// Like [`printable`], for JSON without whitespace between its tokens. It uses JSON's escapes, which keep the value.
pub(super) fn printable_json(json: &str) -> String {
    let mut safe = String::with_capacity(json.len());
    for letter in json.chars() {
        if controls_terminal(letter) {
            safe.push_str(&format!("\\u{:04x}", u32::from(letter)));
        } else {
            safe.push(letter);
        }
    }
    safe
}

fn controls_terminal(letter: char) -> bool {
    letter.is_control() || matches!(letter, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

#[derive(Clone, Copy)]
pub(super) enum Width {
    /// A longer cell pushes the rest of its row to the right.
    Fixed(usize),
    /// Grows to the longest cell.
    AtLeast(usize),
    Hidden,
}

impl Width {
    pub fn only_if(self, shown: bool) -> Self {
        if shown { self } else { Self::Hidden }
    }
}

/// Prints a table. The rows are generated twice, to measure and to print them, and are never collected, because each
/// may repeat a long name.
pub(super) fn table<const N: usize>(
    columns: [(&str, Width); N],
    rows: impl Iterator<Item = [String; N]> + Clone,
) {
    let length = |cell: &str| printable(cell).chars().count();
    let longest = rows
        .clone()
        .fold([0; N], |longest, row| std::array::from_fn(|index| length(&row[index]).max(longest[index])));
    let widths: [Option<usize>; N] = std::array::from_fn(|index| match columns[index].1 {
        Width::Fixed(width) => Some(width),
        Width::AtLeast(width) => Some(width.max(longest[index])),
        Width::Hidden => None,
    });
    // The padding does not use `format!`, which panics at a width above 65,535.
    let pad = |cell: &str, width: usize| cell.to_owned() + &" ".repeat(width.saturating_sub(length(cell)));
    for row in [columns.map(|(title, _)| title.to_owned())].into_iter().chain(rows) {
        let cells = row.iter().zip(widths).filter_map(|(cell, width)| Some(pad(cell, width?)));
        say(Vec::from_iter(cells).join(" "));
    }
}

/// Formats a cell, with a dash for a missing or empty value.
pub(super) fn or_dash(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).filter(|text| !text.is_empty()).unwrap_or_else(|| "-".into())
}

pub(super) fn joined(items: impl IntoIterator<Item = impl ToString>, separator: &str) -> String {
    Vec::from_iter(items.into_iter().map(|item| item.to_string())).join(separator)
}

pub(super) fn status_of(outcome: ToolResult) -> ExitCode {
    outcome.map_or_else(report, |()| ExitCode::SUCCESS)
}

/// Says why a tool has stopped, and gives its exit status.
pub(super) fn report(failure: ToolError) -> ExitCode {
    warn(format!("ottla: {failure}"));
    ExitCode::FAILURE
}

#[test]
fn json_for_a_terminal_keeps_its_value_and_has_no_control_character() {
    let value = serde_json::json!({"é\u{7f}": "\\\u{9b}2J\u{202e}\n"});

    let safe = printable_json(&value.to_string());

    assert_eq!(safe, r#"{"é\u007f":"\\\u009b2J\u202e\n"}"#);
    assert_eq!(serde_json::from_str::<serde_json::Value>(&safe).unwrap(), value);
}
