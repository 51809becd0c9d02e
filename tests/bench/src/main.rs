//! Runs Lanternfish and other servers in turn under the same loads.
//!
//! To measure something new, add a row in `tables`, and if need be a `Contender`.

mod bare;
mod chart;
mod cluster;
mod contender;
mod measure;
#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../../src/network.rs"]
mod network;
mod players;
mod process;
mod report;
mod tables;
mod veth;

use std::fs;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Parser;

use contender::{BINARY, Contender, Fixtures};
use measure::Sample;
use report::Samples;
use tables::{Column, Row, Table};

/// Runs Lanternfish and other servers in turn under the same loads.
#[derive(Parser)]
#[command(name = "tests/bench/run")]
struct Args {
    /// Tables (`udp`) or rows (`udp/star-8`) to measure [default: all]
    names: Vec<String>,
    /// Runs of each server under each load
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u8).range(1..))]
    runs: u8,
    /// The length of a run; one at a set rate is four times as long
    #[arg(long, default_value_t = 500)]
    millis: u64,
    /// Only the columns whose titles contain one of these; the results are not kept
    #[arg(long, value_delimiter = ',')]
    only: Vec<String>,
    /// Run Lanternfish's columns in turns with this other build, and print the ratios to it
    #[arg(long, value_name = "BINARY")]
    against: Option<PathBuf>,
    /// Print each run's figures
    #[arg(long, short)]
    verbose: bool,
    /// Print the names of the rows
    #[arg(long)]
    list: bool,
    /// Measure nothing, and write the latest results of each row into docs/performance.md
    #[arg(long)]
    publish: bool,
    #[command(subcommand)]
    internal: Option<Internal>,
}

#[derive(clap::Subcommand)]
enum Internal {
    #[command(hide = true)]
    Bare {
        address: SocketAddr,
        members: usize,
        #[arg(long)]
        segment: bool,
    },
}

fn main() -> Result<()> {
    let (args, tables) = (Args::parse(), tables::all());
    if let Some(Internal::Bare {
        address,
        members,
        segment,
    }) = args.internal
    {
        return Ok(bare::serve(address, members, segment)?);
    } else if args.publish {
        return report::publish(&tables);
    }
    let rows = || {
        tables
            .iter()
            .flat_map(|table| table.rows.iter().map(move |row| (table, row)))
    };
    let is_called =
        |name: &str, (table, row): (&Table, &Row)| name == table.name || name == table.path(row);
    for name in &args.names {
        ensure!(
            rows().any(|row| is_called(name, row)),
            "there is no {name}: see --list"
        );
    }
    let is_wanted =
        |row| args.names.is_empty() || args.names.iter().any(|name| is_called(name, row));
    if args.list {
        rows().for_each(|(table, row)| println!("{}", table.path(row)));
        return Ok(());
    }

    let routes = fs::read_to_string("/proc/net/route")?;
    ensure!(
        routes.lines().count() <= 1,
        "this network has more than loopback: use tests/bench/run"
    );
    rlimit::increase_nofile_limit(u64::MAX)?;
    let mut fixtures = Fixtures::new()?;
    for (table, row) in rows().filter(|&row| is_wanted(row)) {
        if row.veth.is_some() && !veth::is_permitted() {
            eprintln!("{} is NOT RUN: it needs root", table.path(row));
            continue;
        }
        if let Some(other) = &args.against {
            compare_builds(&args, table, row, other, &mut fixtures)?;
            continue;
        }
        let samples = compare(&args, table, row, &mut fixtures)?;
        report::print(table, row, &samples);
        if args.only.is_empty() {
            report::save(table, row, &samples)?;
        }
    }
    Ok(())
}

/// The servers take turns, so that a slow spell of the machine falls on all of them.
fn compare(args: &Args, table: &Table, row: &Row, fixtures: &mut Fixtures) -> Result<Samples> {
    let mut samples = Samples::new();
    for _ in 0..args.runs {
        for column in args.columns(table, row) {
            let sample = args.measure(table, row, column, fixtures)?;
            samples.entry(column.0.into()).or_default().push(sample);
        }
    }
    Ok(samples)
}

fn compare_builds(
    args: &Args,
    table: &Table,
    row: &Row,
    other: &Path,
    fixtures: &mut Fixtures,
) -> Result<()> {
    let binaries = [other.canonicalize()?.display().to_string(), BINARY.into()];
    let is_ours = |it: &Column| matches!(it.1, Contender::Lanternfish(_) | Contender::Cluster(_));
    for column in args.columns(table, row).filter(is_ours) {
        let mut samples = [Vec::new(), Vec::new()];
        // Each goes first in every other round.
        for build in [0, 1, 1, 0]
            .into_iter()
            .cycle()
            .take(2 * usize::from(args.runs))
        {
            fixtures.binary.clone_from(&binaries[build]);
            samples[build].push(args.measure(table, row, column, fixtures)?);
        }
        report::print_builds(table, row, column.0, &samples);
    }
    Ok(())
}

impl Args {
    fn columns(&self, table: &Table, row: &Row) -> impl Iterator<Item = Column> {
        let is_wanted =
            |title: &str| self.only.is_empty() || self.only.iter().any(|it| title.contains(it));
        (table.columns.iter().copied()).filter(move |it| is_wanted(it.0) && it.1.can_serve(row))
    }

    fn measure(
        &self,
        table: &Table,
        row: &Row,
        (title, contender): Column,
        fixtures: &mut Fixtures,
    ) -> Result<Sample> {
        // In a short run, one pause of the machine's own is the 99th percentile.
        let length = Duration::from_millis(self.millis) * if row.is_saturated() { 1 } else { 4 };
        let sample = contender
            .measure(row, length, fixtures)
            .with_context(|| format!("{}, {title}", table.path(row)))?;
        if self.verbose {
            eprintln!("{title}: {sample:.2?}");
        }
        Ok(sample)
    }
}
