//! Processes full of players, and what they report.

use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, thread};

use anyhow::{Context, Result};

use crate::median;
use crate::players::{Order, Report, Traffic, unix_micros};
use crate::server::Server;

/// A player has up to three sockets, and a process may be allowed only 20,000.
const ROOMS_IN_A_PROCESS: usize = 625;
const LONGEST_RECOVERY: Duration = Duration::from_secs(30);

/// It is killed when dropped.
struct Process(Child, ChildStdin, Lines<BufReader<ChildStdout>>);

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub struct Crowd(Vec<Process>);

impl Crowd {
    pub fn seat(server: &Server, rooms: usize, traffic: Traffic) -> Result<Self> {
        let start = |first: usize| {
            let plan = (&server.http, ROOMS_IN_A_PROCESS.min(rooms - first), traffic);
            let mut child = Command::new(env::current_exe()?)
                .args(["players", &serde_json::to_string(&plan)?])
                .stdin(Stdio::piped())
                .stdout(Stdio::piped())
                .spawn()?;
            let pipes = child.stdin.take().zip(child.stdout.take());
            let (input, output) = pipes.context("no pipes")?;
            let mut process = Process(child, input, BufReader::new(output).lines());
            process.2.next().context("the players were not seated")??;
            Ok(process)
        };
        let processes = (0..rooms).step_by(ROOMS_IN_A_PROCESS).map(start);
        processes.collect::<Result<_>>().map(Self)
    }

    /// Makes reports count from now.
    pub fn mark(&mut self) -> Result<()> {
        self.order(&Order::Mark(unix_micros()))
    }

    /// One for each player.
    pub fn reports(&mut self) -> Result<Vec<Report>> {
        self.order(&Order::Report)?;
        let mut reports = Vec::new();
        for Process(_, _, output) in &mut self.0 {
            let line = output.next().context("the players have stopped")??;
            reports.extend(serde_json::from_str::<Vec<Report>>(&line)?);
        }
        Ok(reports)
    }

    /// Waits until all hear each other and have their seats again, and says how long after `since`.
    pub fn recovery(&mut self, since: u64) -> Result<String> {
        let started = Instant::now();
        let reports = loop {
            thread::sleep(Duration::from_secs(1));
            let reports = self.reports()?;
            let is_back = |it: &Report| it.heard_at.and(it.seated_at).is_some();
            if reports.iter().all(is_back) || started.elapsed() > LONGEST_RECOVERY {
                break reports;
            }
        };
        let describe = |time: fn(&Report) -> Option<u64>| {
            let millis = |it| time(it).map_or(f64::INFINITY, |at| (at - since) as f64 / 1e3);
            spread(reports.iter().map(millis).collect())
        };
        Ok(format!(
            "{} players hear each other after {}, have their seats after {}, and saw {} disturbances",
            reports.len(),
            describe(|it| it.heard_at),
            describe(|it| it.seated_at),
            reports.iter().map(|it| it.disturbances).sum::<usize>(),
        ))
    }

    fn order(&mut self, order: &Order) -> Result<()> {
        let line = serde_json::to_string(order)?;
        Ok((self.0.iter_mut()).try_for_each(|it| writeln!(it.1, "{line}"))?)
    }
}

pub fn spread(millis: Vec<f64>) -> String {
    let most = millis.iter().copied().fold(0.0, f64::max);
    format!("{:.0} ms (median) to {most:.0} ms", median(millis))
}
