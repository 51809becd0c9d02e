//! Results: printed, kept in the build folder, and written into docs/performance.md.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use crate::chart;
use crate::measure::{Metric, Sample};
use crate::tables::{Row, Table};

const PAGE: &str = "docs/performance.md";
const CHART: &str = "docs/performance.svg";
const CHARTED: [&str; 5] = [
    "udp/star-8",
    "udp/rooms-8",
    "udp/rooms-32",
    "rooms/rooms-8",
    "rooms/rooms-32",
];

/// A row's runs, by column.
pub type Samples = BTreeMap<String, Vec<Sample>>;

fn file(table: &Table, row: &Row) -> Result<PathBuf> {
    let folder = std::env::current_exe()?.with_file_name("comparison");
    fs::create_dir_all(&folder)?;
    Ok(folder.join(format!("{}.{}.json", table.name, row.name)))
}

pub fn save(table: &Table, row: &Row, samples: &Samples) -> Result<()> {
    Ok(fs::write(file(table, row)?, serde_json::to_vec(samples)?)?)
}

pub fn print(table: &Table, row: &Row, samples: &Samples) {
    for &metric in row.metrics {
        let cells = table.columns.iter().zip(cells(table, samples, metric));
        let cells = cells.filter(|(_, cell)| !cell.is_empty());
        let cells: Vec<_> = cells
            .map(|((title, _), cell)| format!("{title} {cell}"))
            .collect();
        println!(
            "{}, {}: {}",
            table.path(row),
            metric.label().0,
            cells.join("; ")
        );
    }
}

/// Replaces what stands between `<!-- NAME -->` and `<!-- end -->` for each table that has been
/// measured in full, and redraws the chart once all of its rows have been.
pub fn publish(tables: &[Table]) -> Result<()> {
    let (mut page, mut groups) = (fs::read_to_string(PAGE)?, Vec::new());
    for table in tables {
        let results = table.rows.iter().map(|row| Ok((row, load(table, row)?)));
        let results = match results.collect::<Result<Vec<_>>>() {
            Ok(results) => results,
            Err(error) => {
                eprintln!("{} is left as it is: {error}", table.name);
                continue;
            }
        };
        let marker = format!("<!-- {} -->\n", table.name);
        let start = page
            .find(&marker)
            .with_context(|| format!("{PAGE} lacks {marker}"))?
            + marker.len();
        let len = page[start..]
            .find("<!-- end -->")
            .context("a table has no end")?;
        page.replace_range(start..start + len, &markdown(table, &results)?);
        let charted = results
            .iter()
            .filter(|(row, _)| CHARTED.contains(&table.path(row).as_str()));
        groups.extend(charted.map(|(row, samples)| group(table, row, samples)));
    }
    if groups.len() == CHARTED.len() {
        fs::write(CHART, chart::draw(&groups)?)?;
    }
    Ok(fs::write(PAGE, page)?)
}

fn load(table: &Table, row: &Row) -> Result<Samples> {
    let name = table.path(row);
    let bytes = fs::read(file(table, row)?).with_context(|| format!("{name} has not been run"))?;
    let samples: Samples = serde_json::from_slice(&bytes)?;
    ensure!(
        samples.values().all(|runs| runs.len() >= 5),
        "{name} has fewer than five runs"
    );
    Ok(samples)
}

fn markdown(table: &Table, results: &[(&Row, Samples)]) -> Result<String> {
    let titles: Vec<_> = table.columns.iter().map(|&(title, _)| title).collect();
    let rule = "---:|".repeat(titles.len());
    let mut text = format!(
        "| Load | Figure | {} |\n|---|---|{rule}\n",
        titles.join(" | ")
    );
    for (row, samples) in results {
        let titles = std::iter::once(row.title).chain(std::iter::repeat(""));
        for (title, &metric) in titles.zip(row.metrics) {
            let cells = cells(table, samples, metric).join(" | ");
            writeln!(text, "| {title} | {} | {cells} |", metric.label().0)?;
        }
    }
    Ok(text)
}

fn group(table: &Table, row: &Row, samples: &Samples) -> chart::Group {
    let bar = |&(title, _): &(&'static str, _)| {
        Some((title, median(samples.get(title)?, |it| Metric::Cpu.of(it))))
    };
    let transport = if table.name == "udp" {
        "UDP"
    } else {
        "WebSocket"
    };
    chart::Group {
        title: format!("{transport}: {}", row.title.to_lowercase()),
        bars: table.columns.iter().filter_map(bar).collect(),
    }
}

/// Each column's median, its ratio to the first column's, and its loss if there was any to speak of.
fn cells(table: &Table, samples: &Samples, metric: Metric) -> Vec<String> {
    let mut first = None;
    let mut cell = |runs: &Vec<Sample>| {
        let (value, loss) = (
            median(runs, |it| metric.of(it)),
            median(runs, |it| it.outcome.loss()),
        );
        let mut text = format!("{} {}", three_digits(value), metric.label().1);
        if let Some(first) = first {
            text += &format!(" ({}×)", three_digits(value / first));
        }
        if loss >= 0.001 {
            text += &format!(", {:.1}% lost", loss * 100.0);
        }
        first.get_or_insert(value);
        text
    };
    let columns = table.columns.iter();
    columns
        .map(|&(title, _)| samples.get(title).map(&mut cell).unwrap_or_default())
        .collect()
}

fn median(runs: &[Sample], figure: impl Fn(&Sample) -> f64) -> f64 {
    let mut figures: Vec<_> = runs.iter().map(figure).collect();
    figures.sort_by(f64::total_cmp);
    figures[figures.len() / 2]
}

pub fn three_digits(value: f64) -> String {
    let decimals = [100.0, 10.0].iter().filter(|&&limit| value < limit).count();
    format!("{value:.decimals$}")
}
