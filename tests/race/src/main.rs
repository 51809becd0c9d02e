//! Races Lanternfish's transport against KCP, ENet, renet and quinn on the same simulated links.
//!
//! The clock is virtual, so the figures do not depend on the machine. An argument picks the rows
//! whose names contain it, and `--alone` after it leaves the other libraries out.

mod libraries;
mod link;
mod loads;
mod quic;
mod run;

use libraries::Library;
use loads::{Figure, Load};
use run::Outcome;

/// Each figure is over this many runs, with different losses.
const SEEDS: u64 = 5;

fn cell(figure: Figure, load: &Load, runs: &[Outcome]) -> String {
    let mean = |of: fn(&Outcome) -> f64| runs.iter().map(of).sum::<f64>() / runs.len() as f64;
    let seconds = |value: f64| match value.is_finite() {
        true => format!("{value:.2}"),
        false => format!("over {}", load.seconds),
    };
    match figure {
        Figure::Late => {
            let mut late = Vec::from_iter(runs.iter().flat_map(|run| &run.late_ms));
            late.sort();
            (late.get(late.len() * 99 / 100)).map_or("none came".into(), ToString::to_string)
        }
        Figure::Kilobytes => format!("{:.0}", mean(|run| run.bytes as f64) / 1000.0),
        Figure::Datagrams => format!("{:.0}", mean(|run| run.datagrams as f64)),
        Figure::Arrived => format!("{:.0}", 100.0 * mean(|run| run.arrived)),
        Figure::FirstDone => seconds(mean(|run| run.done_seconds[0])),
        Figure::LastDone => seconds(mean(|run| run.done_seconds[run.done_seconds.len() - 1])),
    }
}

fn main() {
    let filter = std::env::args().nth(1).unwrap_or_default();
    let is_alone = std::env::args().any(|argument| argument == "--alone");
    let libraries = &Library::ALL[..if is_alone { 1 } else { Library::ALL.len() }];
    let names = Vec::from_iter(libraries.iter().map(|library| library.name()));
    println!("| Load | Figure | {} |", names.join(" | "));
    println!("|---|---|{}", "---:|".repeat(names.len()));
    for load in loads::all().iter().filter(|it| it.name.contains(&filter)) {
        let runs = |&library| Vec::from_iter((0..SEEDS).map(|seed| run::run(library, load, seed)));
        let outcomes = Vec::from_iter(libraries.iter().map(runs));
        for (index, &figure) in load.figures.iter().enumerate() {
            let name = if index == 0 { load.name } else { "" };
            let cells = Vec::from_iter(outcomes.iter().map(|runs| cell(figure, load, runs)));
            println!("| {name} | {} | {} |", figure.label(), cells.join(" | "));
        }
    }
}
