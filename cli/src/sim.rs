//! `lanternfish sim`: runs scenarios, and explains the first that breaks a rule.

use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use indicatif::{ProgressBar, ProgressStyle};
use lanternfish_core::sim::{Report, Scenario};

/// How much of a failure's trace is shown unless `--trace` asks for all of it.
const LAST_LINES: usize = 60;

#[derive(clap::Args)]
pub struct Args {
    /// The seed to run, or the first of several
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// How many seeds to run
    #[arg(long, value_name = "COUNT", default_value_t = 1, value_parser = clap::value_parser!(u64).range(1..))]
    seeds: u64,
    /// Put this many players in one room, instead of letting each seed choose
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(2..=32))]
    players: Option<u8>,
    /// Run this many nodes, instead of letting each seed choose
    #[arg(long, value_name = "N", conflicts_with = "players", value_parser = clap::value_parser!(u8).range(1..=8))]
    nodes: Option<u8>,
    /// Print every packet, frame and fault: of one seed, or of the failure among many
    #[arg(long)]
    trace: bool,
    /// Threads to use [default: one for each core]
    #[arg(long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
}

/// The sum of some reports, in any order.
#[derive(Default)]
struct Totals {
    simulated: Duration,
    sent: u64,
    digest: u64,
}

impl Totals {
    fn add(&mut self, simulated: Duration, sent: u64, digest: u64) {
        self.simulated += simulated;
        self.sent += sent;
        self.digest ^= digest;
    }
}

impl Args {
    fn scenario(&self, seed: u64) -> Scenario {
        match (self.players, self.nodes) {
            (Some(players), _) => Scenario::with_room_of(seed, players.into()),
            (_, Some(nodes)) => Scenario::with_nodes(seed, nodes.into()),
            (None, None) => Scenario::from_seed(seed),
        }
    }
}

/// Standard output depends on the arguments alone. Timing goes to standard error.
pub fn run(args: &Args) -> Result<()> {
    let end = args
        .seed
        .checked_add(args.seeds)
        .context("the seeds must be below 2^64 - 1")?;
    let (started, out) = (Instant::now(), &mut io::stdout());
    let Totals {
        simulated,
        sent,
        digest,
    } = match search(args, end)? {
        Ok(totals) => totals,
        Err(seed) => return explain(args, seed),
    };
    let speed = simulated.div_duration_f64(started.elapsed());
    if args.seeds == 1 {
        let scenario = args.scenario(args.seed);
        writeln!(out, "{scenario}")?;
        if args.trace {
            writeln!(out, "{}", scenario.run_traced().trace)?;
        }
    }
    let seeds = match args.seeds {
        1 => format!("Seed {}", args.seed),
        _ => format!("Seeds {} to {}", args.seed, end - 1),
    };
    let seconds = simulated.as_secs();
    writeln!(
        out,
        "{seeds} passed: {seconds} s simulated, {sent} messages, digest {digest:016x}"
    )?;
    eprintln!("{speed:.0} simulated seconds for each real one");
    Ok(())
}

/// Returns the totals, or else the lowest seed that fails.
fn search(args: &Args, end: u64) -> Result<Result<Totals, u64>> {
    let style =
        ProgressStyle::with_template("{wide_bar} {human_pos}/{human_len} seeds, {eta} left")?;
    let bar = ProgressBar::new(args.seeds).with_style(style);
    let jobs = args
        .jobs
        .map_or_else(thread::available_parallelism, Ok)?
        .get();
    let stop_at = AtomicU64::new(end);
    let work = |job: usize| {
        let mut totals = Totals::default();
        let seeds = (args.seed..end).skip(job).step_by(jobs);
        for seed in seeds.take_while(|&seed| seed < stop_at.load(Relaxed)) {
            let report = args.scenario(seed).run();
            if report.violation.is_some() {
                stop_at.fetch_min(seed, Relaxed);
            }
            totals.add(report.simulated, report.sent, report.digest);
            bar.inc(1);
        }
        totals
    };
    let mut totals = Totals::default();
    thread::scope(|scope| {
        let threads: Vec<_> = (0..jobs)
            .map(|job| scope.spawn(move || work(job)))
            .collect();
        for share in threads
            .into_iter()
            .map(|thread| thread.join().expect("a run catches its panics"))
        {
            totals.add(share.simulated, share.sent, share.digest);
        }
    });
    bar.finish_and_clear();
    let stopped_at = stop_at.into_inner();
    Ok(if stopped_at == end {
        Ok(totals)
    } else {
        Err(stopped_at)
    })
}

fn explain(args: &Args, seed: u64) -> Result<()> {
    let out = &mut io::stdout();
    writeln!(
        out,
        "Seed {seed} fails. The smallest scenario that still does:\n"
    )?;
    // A run reports its panic as a violation, and shrinking repeats it many times.
    std::panic::set_hook(Box::new(|_| ()));
    let smallest = args.scenario(seed).shrink();
    let Report {
        violation, trace, ..
    } = smallest.run_traced();
    let lines: Vec<&str> = trace.lines().collect();
    let hidden = if args.trace {
        0
    } else {
        lines.len().saturating_sub(LAST_LINES)
    };
    writeln!(out, "{smallest}")?;
    if hidden > 0 {
        writeln!(out, "({hidden} earlier lines; --trace shows them)")?;
    }
    writeln!(out, "{}\n", lines[hidden..].join("\n"))?;
    bail!(
        "seed {seed}: {}",
        violation.context("the failure did not repeat")?
    )
}
