//! The headline loads as an SVG bar chart.

use std::fmt::{self, Write};

use crate::report::Figure;

const WIDTH: usize = 720;
const LABELS: usize = 160;
const LONGEST_BAR: f64 = 420.0;
const LINE: usize = 20;

/// One load, with each server's figure. Ours is first.
pub struct Group {
    pub title: String,
    pub bars: Vec<(&'static str, Figure)>,
}

/// Each group has its own scale.
pub fn draw(groups: &[Group]) -> Result<String, fmt::Error> {
    let (mut body, mut y) = (String::new(), LINE + 8);
    let heading = "Server CPU for each delivered message (shorter is better)";
    writeln!(
        body,
        r#"<text x="16" y="{y}" font-size="16" font-weight="bold">{heading}</text>"#
    )?;
    for Group { title, bars } in groups {
        y += LINE + 12;
        writeln!(
            body,
            r#"<text x="16" y="{y}" font-weight="bold">{title}</text>"#
        )?;
        let longest = bars.iter().map(|(_, it)| it.value).fold(0.0, f64::max);
        for (index, (name, figure)) in bars.iter().enumerate() {
            y += LINE;
            let (top, width) = (
                y - 12,
                (figure.value / longest * LONGEST_BAR).ceil() as usize,
            );
            let fill = if index == 0 { "#0b7a75" } else { "#aab4be" };
            let (before, after) = (LABELS - 8, LABELS + width + 8);
            writeln!(
                body,
                r#"<text x="{before}" y="{y}" text-anchor="end">{name}</text>"#
            )?;
            writeln!(
                body,
                r#"<rect x="{LABELS}" y="{top}" width="{width}" height="15" fill="{fill}"/>"#
            )?;
            writeln!(body, r#"<text x="{after}" y="{y}">{figure}</text>"#)?;
        }
    }
    let height = y + LINE;
    Ok(format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{WIDTH}\" height=\"{height}\" \
         font-family=\"sans-serif\" font-size=\"13\" fill=\"#1f2933\">\n\
         <rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n{body}</svg>\n"
    ))
}
