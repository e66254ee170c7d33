//! Draws values over time as an SVG line chart.

use askama::Template;

use super::show::Span;
use crate::clock::Timestamp;

/// The stylesheet has this many colours for lines.
pub(super) const MAX_LINES: usize = 6;
/// The time axis spans at least this long. A shorter history fills only its right-hand part.
const LEAST_SPAN_MS: i64 = 60_000;

/// A line's name and its samples.
pub(super) type Line = (String, Vec<(Timestamp, f64)>);

#[derive(Template)]
#[template(path = "chart.html")]
pub(super) struct Chart {
    title: &'static str,
    /// Each line's name, its points in a square of 1000 by 1000, and its latest value.
    lines: Vec<(String, String, String)>,
    top: String,
    span: Span,
}

impl askama::filters::HtmlSafe for Chart {}

impl Chart {
    pub fn new(title: &'static str, mut lines: Vec<Line>, show: fn(f64) -> String) -> Self {
        lines.retain(|(_, points)| !points.is_empty());
        lines.truncate(MAX_LINES);
        let points = || lines.iter().flat_map(|(_, points)| points);
        let end = points().map(|(time, _)| *time).max().unwrap_or(Timestamp::NONE);
        let span_ms = points().map(|(time, _)| end - *time).fold(LEAST_SPAN_MS, i64::max);
        let top = round_up(points().map(|(_, value)| *value).fold(1.0, f64::max));
        let place = |(time, value): &(Timestamp, f64)| {
            format!(
                "{:.1},{:.1}",
                1000.0 - (end - *time) as f64 * 1000.0 / span_ms as f64,
                1000.0 - value * 1000.0 / top
            )
        };
        let drawn = lines.iter().map(|(name, points)| {
            let latest = points.last().map_or(0.0, |(_, value)| *value);
            (name.clone(), Vec::from_iter(points.iter().map(place)).join(" "), show(latest))
        });
        Self { title, lines: drawn.collect(), top: show(top), span: Span(span_ms) }
    }

    /// The lines that are drawn, in the order of the stylesheet's colours.
    pub fn line_names(&self) -> impl Iterator<Item = &str> {
        self.lines.iter().map(|(name, _, _)| name.as_str())
    }
}

/// Rounds up to one, two or five times a power of ten.
fn round_up(value: f64) -> f64 {
    let power = 10_f64.powf(value.log10().floor());
    [1.0, 2.0, 5.0]
        .into_iter()
        .map(|factor| factor * power)
        .find(|round| *round >= value)
        .unwrap_or(10.0 * power)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_without_samples_takes_no_colour() {
        let lines = vec![("unmeasured".into(), Vec::new()), ("orders".into(), vec![(Timestamp(0), 1.0)])];
        let chart = Chart::new("Lag", lines, |value| value.to_string());

        assert_eq!(Vec::from_iter(chart.line_names()), ["orders"]);
        assert!(chart.to_string().contains(r#"<span class="series-0">orders "#));
    }
}
