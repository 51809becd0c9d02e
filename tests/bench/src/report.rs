//! Results: printed, kept in the build folder, and written into docs/performance.md.

use std::collections::BTreeMap;
use std::fmt::{self, Write};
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

pub fn print_builds(table: &Table, row: &Row, column: &str, [other, this]: &[Vec<Sample>; 2]) {
    for &metric in row.metrics {
        println!(
            "{}, {column}, {}: the other {}; this {}",
            table.path(row),
            metric.label().0,
            Figure::new(metric, other, None),
            Figure::new(metric, this, Some(other)),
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
    let transport = if table.name == "udp" {
        "UDP"
    } else {
        "WebSocket"
    };
    let bars = table
        .columns
        .iter()
        .zip(figures(table, samples, Metric::Cpu));
    chart::Group {
        title: format!("{transport}: {}", row.title.to_lowercase()),
        bars: bars
            .filter_map(|(&(title, _), it)| Some((title, it?)))
            .collect(),
    }
}

fn cells(table: &Table, samples: &Samples, metric: Metric) -> Vec<String> {
    let figures = figures(table, samples, metric).into_iter();
    figures
        .map(|it| it.map(|it| it.to_string()).unwrap_or_default())
        .collect()
}

/// The medians of one server's runs.
pub struct Figure {
    pub value: f64,
    unit: &'static str,
    /// To the first column, round by round, which cancels the machine's drift.
    ratio: Option<f64>,
    loss: f64,
}

impl Figure {
    fn new(metric: Metric, runs: &[Sample], first: Option<&Vec<Sample>>) -> Self {
        let ratio = |(run, first)| metric.of(run) / metric.of(first);
        Self {
            value: median(runs.iter().map(|it| metric.of(it))),
            unit: metric.label().1,
            ratio: first.map(|first| median(runs.iter().zip(first).map(ratio))),
            loss: median(runs.iter().map(|it| it.outcome.loss())),
        }
    }
}

fn figures(table: &Table, samples: &Samples, metric: Metric) -> Vec<Option<Figure>> {
    let mut first = None;
    let mut figure = |title: &str| {
        let runs = samples.get(title)?;
        let figure = Figure::new(metric, runs, first);
        first.get_or_insert(runs);
        Some(figure)
    };
    table
        .columns
        .iter()
        .map(|&(title, _)| figure(title))
        .collect()
}

impl fmt::Display for Figure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", three_digits(self.value), self.unit)?;
        if let Some(ratio) = self.ratio {
            write!(f, " ({}×)", three_digits(ratio))?;
        }
        if self.loss >= 0.001 {
            write!(f, ", {:.1}% lost", self.loss * 100.0)?;
        }
        Ok(())
    }
}

fn median(figures: impl Iterator<Item = f64>) -> f64 {
    let mut figures: Vec<_> = figures.collect();
    figures.sort_by(f64::total_cmp);
    figures[figures.len() / 2]
}

fn three_digits(value: f64) -> String {
    let decimals = [100.0, 10.0].iter().filter(|&&limit| value < limit).count();
    format!("{value:.decimals$}")
}
