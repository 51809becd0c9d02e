//! `lanternfish bench`. The load itself is the library in `load`.

use std::io::Write;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Result, ensure};
use clap::builder::RangedU64ValueParser;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use lanternfish_load::{
    Content, Load, NeonPlayer, NeonServer, Outcome, Pace, Plan, Player, RoomsPlayer, RoomsServer,
    Shape,
};
use lanternfish_mio::Address;
use serde::Serialize;

use crate::peer::TrustArgs;

/// The standard streams, the reactor and a few that the system's libraries open.
const SPARE_FILES: u64 = 16;

/// The server, and the load to put on it.
#[derive(clap::Args)]
pub struct Args {
    /// Your server: HOST[:PORT], or a udp://, dtls://, ws:// or wss:// address
    #[arg(default_value = "127.0.0.1")]
    server: Address,
    /// What to speak
    #[arg(long, default_value = "neon")]
    protocol: Protocol,
    /// Rooms, or Neon sessions
    #[arg(long, default_value_t = 16, value_parser = between(1, 1_000_000))]
    rooms: usize,
    /// Players in each, with the host
    #[arg(long, default_value_t = 8, value_parser = between(2, 254))]
    players: usize,
    /// Further members of each, who only receive
    #[arg(long, default_value_t = 0, value_parser = between(0, 1000))]
    spectators: usize,
    /// Messages a second from each player; the host of a star sends as many to each client
    #[arg(long, default_value_t = 30.0, value_parser = positive)]
    rate: f64,
    /// In place of a rate, keep N messages under way in each room, as fast as they are served
    #[arg(long, value_name = "N", conflicts_with = "rate", value_parser = clap::value_parser!(u32).range(1..=4096))]
    window: Option<u32>,
    /// Bytes in a payload
    #[arg(long, default_value_t = 100, value_parser = between(16, 65_000))]
    size: usize,
    /// Who sends to whom; in the rooms protocol a star is made of signals
    #[arg(long, default_value = "broadcast")]
    shape: Shape,
    /// For the rooms protocol: versions and encodings [default: json]
    #[arg(long)]
    encoding: Option<Content>,
    /// For the rooms protocol: the app id
    #[arg(long, default_value = "lanternfish-bench")]
    app: String,
    /// How long to send
    #[arg(long, default_value_t = 10.0, value_parser = positive)]
    seconds: f64,
    /// Then have every client take its seat back on a new socket, and time that
    #[arg(long)]
    reconnect: bool,
    /// Print JSON in place of the table
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    trust: TrustArgs,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Protocol {
    Neon,
    Rooms,
}

fn between(least: u64, most: u64) -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(least..=most)
}

fn positive(text: &str) -> Result<f64, &'static str> {
    let number = text
        .parse()
        .ok()
        .filter(|it| (0.001..=100_000.0).contains(it));
    number.ok_or("it must be a number from 0.001 to 100000")
}

#[derive(Serialize)]
struct Report {
    players: usize,
    joins_per_second: f64,
    #[serde(flatten)]
    outcome: Outcome,
    #[serde(skip_serializing_if = "Option::is_none")]
    reconnects_per_second: Option<f64>,
}

/// Seats the players, runs the load and prints what it measured.
pub fn run(args: &Args) -> Result<()> {
    let plan = args.plan()?;
    let address = args.trust.apply(args.server.clone())?;
    let report = match args.protocol {
        Protocol::Neon => {
            // Far from the small numbers that games choose, and from an earlier run's.
            let first_session =
                (1 << 30) + (SystemTime::UNIX_EPOCH.elapsed()?.subsec_nanos() as i32);
            let remote = address.resolve_neon()?;
            measure::<NeonPlayer>(
                args,
                plan,
                &NeonServer {
                    remote,
                    first_session,
                },
            )
        }
        Protocol::Rooms => {
            let server = RoomsServer {
                remote: address.resolve_rooms()?,
                app: args.app.clone(),
                content: args.encoding.unwrap_or(Content::Json),
            };
            measure::<RoomsPlayer>(args, plan, &server)
        }
    }?;
    let text = match args.json {
        true => serde_json::to_string_pretty(&report)?,
        false => report.table(),
    };
    Ok(writeln!(std::io::stdout(), "{text}")?)
}

impl Args {
    fn plan(&self) -> Result<Plan> {
        ensure!(
            self.protocol == Protocol::Rooms || self.encoding.is_none(),
            "--encoding needs --protocol rooms"
        );
        ensure!(
            self.encoding != Some(Content::Mixed) || self.shape != Shape::Star && !self.reconnect,
            "--encoding mixed has v2 players, which can neither signal nor reconnect"
        );
        let plan = Plan {
            rooms: self.rooms,
            players: self.players,
            spectators: self.spectators,
            size: self.size,
            shape: self.shape,
            pace: self.window.map_or(Pace::Rate(self.rate), Pace::Window),
        };
        let needed = plan.members() as u64 + SPARE_FILES;
        let limit = rlimit::increase_nofile_limit(needed)?;
        ensure!(
            limit >= needed,
            "this load needs {needed} open files, and the limit is {limit} (ulimit -n)"
        );
        Ok(plan)
    }
}

fn measure<P: Player>(args: &Args, plan: Plan, server: &P::Server) -> Result<Report> {
    let style = ProgressStyle::with_template("{prefix:12} {wide_bar} {percent:>3}%")?;
    let bar = ProgressBar::no_length().with_style(style);
    let bar = bar.with_finish(ProgressFinish::AndClear);
    let stage = |name: &'static str, steps: usize| {
        bar.set_prefix(name);
        bar.set_length(steps as u64);
        Instant::now()
    };
    let progress = |steps: usize| bar.set_position(steps as u64);
    let per_second = |count: usize, since: Instant| count as f64 / since.elapsed().as_secs_f64();

    let started = stage("Joining", plan.members());
    let mut load = Load::<P>::seat(plan, server, progress)?;
    let joins_per_second = per_second(plan.members(), started);
    load.wait_until_quiet()?;

    let length = Duration::from_secs_f64(args.seconds);
    stage("Sending", length.as_millis() as usize);
    let outcome = load.run(length, |so_far| progress(so_far.as_millis() as usize))?;

    let reconnects_per_second = args.reconnect.then(|| {
        let started = stage("Reconnecting", plan.rooms * (plan.players - 1));
        load.reconnect(progress)
            .map(|count| per_second(count, started))
    });
    Ok(Report {
        players: plan.members(),
        joins_per_second,
        outcome,
        reconnects_per_second: reconnects_per_second.transpose()?,
    })
}

impl Report {
    fn table(&self) -> String {
        let (outcome, delay) = (&self.outcome, self.outcome.delay_us);
        let whole = |number: f64| format!("{number:.0}");
        let millis = |micros: f64| format!("{:.3} ms", micros / 1e3);
        let rows = [
            ("Players", self.players.to_string()),
            ("Joins a second", whole(self.joins_per_second)),
            ("Messages sent", outcome.sent.to_string()),
            ("Deliveries", outcome.delivered.to_string()),
            ("Deliveries a second", whole(outcome.deliveries_per_second)),
            ("Lost", format!("{:.3} %", outcome.loss() * 100.0)),
            ("Delay, median", millis(delay.p50)),
            ("Delay, p90", millis(delay.p90)),
            ("Delay, p99", millis(delay.p99)),
            ("Delay, p99.9", millis(delay.p999)),
            ("Delay, longest", millis(delay.max)),
        ];
        let reconnects = self.reconnects_per_second;
        let rows = rows
            .into_iter()
            .chain(reconnects.map(|it| ("Reconnects a second", whole(it))));
        let lines = rows.map(|(name, value)| format!("{name:20}{value:>14}"));
        lines.collect::<Vec<_>>().join("\n")
    }
}
