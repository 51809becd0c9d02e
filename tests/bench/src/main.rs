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
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Parser;

use contender::Fixtures;
use report::Samples;
use tables::{Row, Table};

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
    let is_wanted =
        |title: &str| args.only.is_empty() || args.only.iter().any(|it| title.contains(it));
    // In a short run, one pause of the machine's own is the 99th percentile.
    let length = Duration::from_millis(args.millis) * if row.is_saturated() { 1 } else { 4 };
    let mut samples = Samples::new();
    for _ in 0..args.runs {
        for &(title, contender) in &table.columns {
            if is_wanted(title) && contender.can_serve(row) {
                let sample = contender
                    .measure(row, length, fixtures)
                    .with_context(|| format!("{}, {title}", table.path(row)))?;
                if args.verbose {
                    eprintln!("{title}: {sample:.2?}");
                }
                samples.entry(title.into()).or_default().push(sample);
            }
        }
    }
    Ok(samples)
}
