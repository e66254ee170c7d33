//! Draws how many times better than Kafka each measure is, as an SVG bar chart on a logarithmic scale.

use std::fmt::Write;

use crate::common::table::{Advantage, figure};

const WIDTH: f64 = 820.0;
const ROW: f64 = 22.0;
const TOP: f64 = 56.0;
/// Where a ratio of 1 lies.
const AXIS: f64 = 360.0;
const PER_DECADE: f64 = 140.0;
const STYLE: &str = "text{font:13px sans-serif;fill:#1f2328}line{stroke:#d0d7de}\
    .met{fill:#2a7ab0}.missed{fill:#d9822b}.target{stroke:#1f2328;stroke-width:2}";

pub fn draw(advantages: &[Advantage]) -> Result<String, std::fmt::Error> {
    let x = |ratio: f64| (AXIS + PER_DECADE * ratio.log10()).clamp(AXIS - 30.0, WIDTH - 50.0).round();
    let (mut svg, bottom) = (String::new(), TOP + ROW * advantages.len() as f64);
    writeln!(svg, r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {}">"#, bottom + 12.0)?;
    writeln!(svg, r#"<style>{STYLE}</style><rect width="100%" height="100%" fill="white"/>"#)?;
    let title = "Times better than Apache Kafka. A black tick is the target, and an orange bar misses it.";
    writeln!(svg, r#"<text x="12" y="22" font-weight="bold">{title}</text>"#)?;
    for ratio in [1.0, 10.0, 100.0] {
        writeln!(svg, r#"<line x1="{0}" x2="{0}" y1="{TOP}" y2="{bottom}"/>"#, x(ratio))?;
        writeln!(svg, r#"<text x="{}" y="{}" text-anchor="middle">{ratio}x</text>"#, x(ratio), TOP - 6.0)?;
    }
    for (row, Advantage { name, found, asked }) in advantages.iter().enumerate() {
        let (top, end) = (TOP + ROW * row as f64 + 3.0, x(*found));
        let (middle, class) = (top + 12.0, if found >= asked { "met" } else { "missed" });
        let (left, width, name) = (end.min(AXIS), (end - AXIS).abs(), name.replace('`', ""));
        writeln!(svg, r#"<text x="{}" y="{middle}" text-anchor="end">{name}</text>"#, AXIS - 36.0)?;
        writeln!(svg, r#"<rect class="{class}" x="{left}" y="{top}" width="{width}" height="16"/>"#)?;
        writeln!(
            svg,
            r#"<line class="target" x1="{0}" x2="{0}" y1="{top}" y2="{1}"/>"#,
            x(*asked),
            top + 16.0
        )?;
        writeln!(svg, r#"<text x="{}" y="{middle}">{}x</text>"#, end.max(x(*asked)) + 6.0, figure(*found))?;
    }
    Ok(svg + "</svg>\n")
}
