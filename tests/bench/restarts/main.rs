//! What keeping games costs, and how long a restart pauses them. See docs/performance.md.
//!
//! `restarts [resume[=ROOMS] | load[=MEMBERS] | forwarding | joins | nodes[=ROOMS]]...` runs the
//! `lanternfish` that is beside it, on loopback, with its store under `TMPDIR`.

mod crowd;
mod nodes;
mod players;
mod server;
mod stored;

use std::time::{Duration, Instant};
use std::{env, thread};

use anyhow::{Result, bail};
use lanternfish_load::{Content, Load, Pace, Plan, RoomsPlayer, RoomsServer, Shape};
use lanternfish_mio::Address;
use tempfile::TempDir;

use crowd::Crowd;
use players::{Traffic, unix_micros};
use server::Server;

const RUNS: usize = 3;
const ROUNDS: usize = 7;
const ALL: &str = "resume=1250 load=2 load=8 forwarding joins nodes=250 nodes=1250";

fn main() -> Result<()> {
    rlimit::increase_nofile_limit(u64::MAX)?;
    let mut names = Vec::from_iter(env::args().skip(1));
    match &names[..] {
        [] => names.extend(ALL.split(' ').map(String::from)),
        [name, plan] if name == "players" => return players::play(serde_json::from_str(plan)?),
        _ => {}
    }
    names.iter().try_for_each(|name| {
        let (name, size) = name.split_once('=').unwrap_or((name, ""));
        let size_or = |usual| {
            if size.is_empty() {
                Ok(usual)
            } else {
                size.parse()
            }
        };
        match name {
            "resume" => resume(size_or(1250)?),
            "load" => load(size_or(2)?),
            "forwarding" => forwarding(),
            "joins" => joins(),
            "nodes" => nodes::run(size_or(1250)?),
            _ => bail!("there is no {name}: name some of {ALL}"),
        }
    })
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

fn resume(rooms: usize) -> Result<()> {
    let folder = TempDir::new()?;
    let mut server = Server::start(Some(folder.path()))?;
    let mut crowd = Crowd::seat(&server, rooms, Traffic::LIGHT)?;
    for signal in ["TERM", "KILL"].repeat(RUNS) {
        thread::sleep(Duration::from_secs(3));
        let (signalled, started) = (unix_micros(), Instant::now());
        server.stop(signal)?;
        let exit = started.elapsed();
        crowd.mark()?;
        server = server.start_again()?;
        let serving = started.elapsed();
        let (recovery, cpu) = (crowd.recovery(signalled)?, server.cpu()?);
        println!(
            "SIG{signal}: exit {exit:.0?}, serving {serving:.0?}; {recovery}; server CPU {cpu:.0?}"
        );
    }
    Ok(())
}

/// From the start of the process until it serves.
fn load(members: usize) -> Result<()> {
    let folder = TempDir::new()?;
    let bytes = stored::fill(folder.path(), 100_000, members)?;
    for _ in 0..RUNS {
        let started = Instant::now();
        let server = Server::start(Some(folder.path()))?;
        let (took, megabytes) = (started.elapsed(), bytes / 1_000_000);
        let games = &server.games;
        println!("load, {members} members each, {megabytes} MB: {took:.2?}; {games}");
    }
    Ok(())
}

/// Measures without the store and with it, in turn. Prints the medians, and that of the rounds' ratios.
fn compare(title: &str, measure: impl Fn(&Server) -> Result<f64>) -> Result<()> {
    let mut samples = [Vec::new(), Vec::new()];
    for run in 0..2 * ROUNDS {
        let folder = TempDir::new()?;
        let server = Server::start((run % 2 == 1).then(|| folder.path()))?;
        samples[run % 2].push(measure(&server)?);
    }
    let ratios = samples[0].iter().zip(&samples[1]);
    let ratios = Vec::from_iter(ratios.map(|(without, with)| with / without));
    let ([without, with], ratio) = (samples.map(median), median(ratios.clone()));
    println!(
        "{title}: {without:.1} without the store, {with:.1} with it: {ratio:.3} times; {ratios:.2?}"
    );
    Ok(())
}

fn forwarding() -> Result<()> {
    let traffic = Traffic {
        host_hz: 60,
        others_hz: 60,
        checkpoint_hz: 4,
    };
    compare("forwarding, ms of CPU a second", |server| {
        let _crowd = Crowd::seat(server, 25, traffic)?;
        thread::sleep(Duration::from_millis(500));
        let (before, started) = (server.cpu()?, Instant::now());
        thread::sleep(Duration::from_secs(2));
        Ok((server.cpu()? - before).div_duration_f64(started.elapsed()) * 1e3)
    })
}

fn joins() -> Result<()> {
    let plan = Plan {
        rooms: 1250,
        players: 8,
        spectators: 0,
        size: 16,
        shape: Shape::Broadcast,
        pace: Pace::Rate(1.0),
    };
    compare("joins a second", |server| {
        let rooms = RoomsServer {
            remote: server.http.parse::<Address>()?.resolve_rooms()?,
            app: "bench".into(),
            content: Content::Json,
        };
        let started = Instant::now();
        let _load = Load::<RoomsPlayer>::seat(plan, &rooms, |_| ())?;
        Ok(plan.members() as f64 / started.elapsed().as_secs_f64())
    })
}
