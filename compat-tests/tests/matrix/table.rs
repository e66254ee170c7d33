//! The tables of clients in `docs/compatibility-tables.md`. Each test owns a row, so that it can run alone.

use std::fs::{self, File};

use compat_tests::Client;
use testkit::repository_root;

use crate::Scenario;

const DOCUMENT: &str = "docs/compatibility-tables.md";

pub struct Table {
    /// Its name in the comments around it.
    pub marker: &'static str,
    pub clients: &'static [Client],
    pub scenarios: &'static [(&'static str, Scenario)],
}

#[derive(Clone, PartialEq)]
pub enum Cell {
    Pass,
    Fail,
    Lacks(String),
}

pub struct Row {
    pub client: Client,
    pub version: String,
    pub cells: Vec<Cell>,
}

/// With `OTTLA_UPDATE_DOCS=1`, writes the row. Otherwise tells how the document is stale, if it is.
pub fn check_or_update(layout: &Table, row: &Row) -> Result<(), String> {
    let path = repository_root().join(DOCUMENT);
    let lock = File::open(&path).unwrap_or_else(|error| panic!("cannot open {DOCUMENT}: {error}"));
    lock.lock().unwrap();
    let document = fs::read_to_string(&path).unwrap();
    let (begin, end) =
        (format!("<!-- {}:begin -->\n", layout.marker), format!("<!-- {}:end -->", layout.marker));
    let (before, rest) = document.split_once(&begin).expect("the marker before the table");
    let (table, after) = rest.split_once(&end).expect("the marker after the table");

    let current = with_row(layout, table, row);
    if current == table {
        Ok(())
    } else if std::env::var_os("OTTLA_UPDATE_DOCS").is_some_and(|value| value == "1") {
        fs::write(&path, [before, &begin, &current, &end, after].concat()).unwrap();
        Ok(())
    } else {
        Err(format!(
            "{DOCUMENT} is stale; OTTLA_UPDATE_DOCS=1 rewrites it. It has\n{table}\nand needs\n{current}"
        ))
    }
}

/// A new heading, this row, and the other clients' rows as they are in `table`.
fn with_row(layout: &Table, table: &str, row: &Row) -> String {
    let columns = ["Client", "Version"].into_iter().chain(layout.scenarios.iter().map(|(column, _)| *column));
    let mut lines = vec![line(columns.clone()), line(columns.map(|_| "---"))];
    for client in layout.clients {
        if *client == row.client {
            lines.push(render(row));
        } else {
            let start = line([client.name()]);
            lines.extend(table.lines().find(|line| line.starts_with(&start)).map(String::from));
        }
    }
    lines.join("\n") + "\n"
}

fn render(row: &Row) -> String {
    let cells = row.cells.iter().map(|cell| match cell {
        Cell::Pass => "pass".into(),
        Cell::Fail => "**fail**".into(),
        Cell::Lacks(reason) => format!("<abbr title=\"{reason}\">lacks</abbr>"),
    });
    line([row.client.name().into(), row.version.clone()].into_iter().chain(cells))
}

fn line(cells: impl IntoIterator<Item = impl Into<String>>) -> String {
    format!("| {} |", cells.into_iter().map(Into::into).collect::<Vec<_>>().join(" | "))
}
