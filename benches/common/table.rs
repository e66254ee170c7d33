//! Collects samples, and prints their medians, spread and ratios as a Markdown table.

use std::fmt;

use indexmap::IndexMap;

/// What is asked of the table's subject. A ratio names the column that it is taken against.
#[derive(Clone, Copy)]
pub enum Target {
    AtMost(f64, &'static str),
    AtLeast(f64, &'static str),
    /// The other column takes at least this many times as long.
    Sooner(f64, &'static str),
    Under(f64),
    /// A ratio to report, with nothing asked of it.
    Beside(&'static str),
}

#[derive(Clone, Copy)]
pub struct Measure {
    pub name: &'static str,
    pub unit: &'static str,
    pub targets: &'static [Target],
}

pub const fn measure(name: &'static str, unit: &'static str, targets: &'static [Target]) -> Measure {
    Measure { name, unit, targets }
}

struct Row {
    measure: Measure,
    samples: IndexMap<&'static str, Vec<f64>>,
}

pub struct Table {
    title: String,
    columns: &'static [&'static str],
    subject: &'static str,
    rows: IndexMap<(&'static str, &'static str), Row>,
}

impl Table {
    pub fn new(title: impl Into<String>, columns: &'static [&'static str], subject: &'static str) -> Self {
        Self { title: title.into(), columns, subject, rows: IndexMap::new() }
    }

    pub fn add(&mut self, measure: Measure, column: &'static str, sample: f64) {
        assert!(sample.is_finite(), "{} of {column} came out as {sample}", measure.name);
        let row = self.rows.entry((measure.name, measure.unit));
        let row = row.or_insert_with(|| Row { measure, samples: IndexMap::new() });
        row.samples.entry(column).or_default().push(sample);
    }
}

/// How many times better than another column the subject is, and is asked to be.
pub struct Advantage {
    pub name: &'static str,
    pub found: f64,
    pub asked: f64,
}

impl Table {
    pub fn advantages_over(&self, rival: &str) -> Vec<Advantage> {
        let advantage = |row: &Row| {
            let ratio = row.median(self.subject)? / row.median(rival)?;
            let (found, asked) = row.measure.targets.iter().find_map(|target| match *target {
                Target::AtMost(bound, column) if column == rival => Some((ratio.recip(), bound.recip())),
                Target::AtLeast(bound, column) if column == rival => Some((ratio, bound)),
                Target::Sooner(bound, column) if column == rival => Some((ratio.recip(), bound)),
                _ => None,
            })?;
            Some(Advantage { name: row.measure.name, found, asked })
        };
        self.rows.values().filter_map(advantage).collect()
    }
}

impl Row {
    fn median(&self, column: &str) -> Option<f64> {
        self.samples.get(column).map(|samples| percentile(samples, 50.0))
    }

    /// The median, and half the range as a share of it.
    fn cell(&self, column: &str) -> String {
        let Some(samples) = self.samples.get(column) else { return String::new() };
        let [least, median, most] = [0.0, 50.0, 100.0].map(|rank| percentile(samples, rank));
        if samples.len() == 1 || median == 0.0 {
            return figure(median);
        }
        format!("{} ±{:.0}%", figure(median), 50.0 * (most - least) / median)
    }

    fn verdict(&self, subject: &str, target: Target) -> Option<String> {
        let ours = self.median(subject)?;
        let ratio = |column| Some(ours / self.median(column)?);
        let (found, asked, is_met) = match target {
            Target::Beside(column) => return Some(format!("{}x {column}", figure(ratio(column)?))),
            Target::Under(bound) => (figure(ours), format!("under {bound}"), ours < bound),
            Target::AtMost(bound, column) => {
                let ratio = ratio(column)?;
                (format!("{}x {column}", figure(ratio)), format!("at most {bound}x"), ratio <= bound)
            }
            Target::AtLeast(bound, column) => {
                let ratio = ratio(column)?;
                (format!("{}x {column}", figure(ratio)), format!("at least {bound}x"), ratio >= bound)
            }
            Target::Sooner(bound, column) => {
                let ratio = ratio(column)?.recip();
                (
                    format!("{}x sooner than {column}", figure(ratio)),
                    format!("at least {bound}x"),
                    ratio >= bound,
                )
            }
        };
        Some(format!("{found} ({asked}: {})", if is_met { "met" } else { "**missed**" }))
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.rows.is_empty() {
            return Ok(());
        }
        let is_used = |column: &&str| self.rows.values().any(|row| row.samples.contains_key(column));
        let columns: Vec<&str> = self.columns.iter().copied().filter(is_used).collect();
        writeln!(f, "\n### {}\n", self.title)?;
        writeln!(f, "| Measure | Unit | {} | Result (target) |", columns.join(" | "))?;
        writeln!(f, "|---|---|{}---|", "--:|".repeat(columns.len()))?;
        for row in self.rows.values() {
            let Measure { name, unit, targets } = row.measure;
            let cells: Vec<_> = columns.iter().map(|column| row.cell(column)).collect();
            let verdicts: Vec<_> =
                targets.iter().filter_map(|target| row.verdict(self.subject, *target)).collect();
            writeln!(f, "| {name} | {unit} | {} | {} |", cells.join(" | "), verdicts.join("<br>"))?;
        }
        Ok(())
    }
}

/// The sample at the nearest rank, from 0 to 100.
pub fn percentile(samples: &[f64], rank: f64) -> f64 {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[(rank / 100.0 * (sorted.len() - 1) as f64).round() as usize]
}

/// Three significant digits, or all those before the point.
pub fn figure(value: f64) -> String {
    let decimals = if value > 0.0 { (2.0 - value.log10().floor()).clamp(0.0, 4.0) as usize } else { 0 };
    format!("{value:.decimals$}")
}
