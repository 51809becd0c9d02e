//! What keeping games costs, and how long a restart pauses them. See docs/performance.md.
//!
//! `restarts [resume | load | forwarding | joins | nodes]...` runs the `lanternfish` that is beside it, on
//! loopback, with its store under `TMPDIR`.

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

use players::{Crowd, Traffic, unix_micros};
use server::Server;

const RUNS: usize = 3;

fn main() -> Result<()> {
    rlimit::increase_nofile_limit(u64::MAX)?;
    let mut names = Vec::from_iter(env::args().skip(1));
    if names.is_empty() {
        names = ["resume", "load", "forwarding", "joins", "nodes"]
            .map(String::from)
            .into();
    }
    if let [name, plan] = &names[..]
        && name == "players"
    {
        return players::play(serde_json::from_str(plan)?);
    }
    names.iter().try_for_each(|name| match name.as_str() {
        "resume" => resume(),
        "load" => [2, 8].into_iter().try_for_each(load),
        "forwarding" => forwarding(),
        "joins" => joins(),
        "nodes" => nodes::run(),
        _ => bail!("there is no {name}: name resume, load, forwarding, joins or nodes"),
    })
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// From the signal until each player has its seat back and hears its host.
fn resume() -> Result<()> {
    let folder = TempDir::new()?;
    let mut server = Server::start(Some(folder.path()))?;
    let traffic = Traffic {
        host_hz: 2,
        others_hz: 0,
        checkpoint_hz: 0,
    };
    // Each player has two sockets, and a process may be allowed only 20,000.
    let mut crowds = [
        Crowd::seat(&server, 625, traffic)?,
        Crowd::seat(&server, 625, traffic)?,
    ];
    for signal in ["TERM", "KILL"].repeat(RUNS) {
        thread::sleep(Duration::from_secs(2));
        let (signalled, started) = (unix_micros(), Instant::now());
        server.stop(signal)?;
        let exit = started.elapsed();
        server = server.start_again()?;
        let serving = started.elapsed();
        let (mut times, mut noticed) = (Vec::new(), 0);
        for crowd in &mut crowds {
            let report = crowd.wait_until_resumed()?;
            times.extend(
                report
                    .resumed_at
                    .iter()
                    .map(|at| (at - signalled) as f64 / 1e3),
            );
            noticed += report.disturbances;
        }
        let (count, last) = (times.len(), times.iter().copied().fold(0.0, f64::max));
        println!(
            "resume, SIG{signal}: exit {exit:.0?}, serving {serving:.0?}, {count} players back after \
             {:.0} ms (median) and {last:.0} ms (last), {noticed} disturbances, server CPU {:.0?}",
            median(times),
            server.cpu()?,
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

/// Measures without the store and with it, in turn, and prints the medians.
fn compare(title: &str, measure: impl Fn(&Server) -> Result<f64>) -> Result<()> {
    let mut samples = [Vec::new(), Vec::new()];
    for run in 0..2 * RUNS {
        let folder = TempDir::new()?;
        let server = Server::start((run % 2 == 1).then(|| folder.path()))?;
        samples[run % 2].push(measure(&server)?);
    }
    let [without, with] = samples.clone().map(median);
    let ratio = with / without;
    println!(
        "{title}: {without:.1} without the store, {with:.1} with it: {ratio:.3} times; {samples:.1?}"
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
        thread::sleep(Duration::from_secs(3));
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
