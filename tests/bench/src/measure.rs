//! One run of one server, and the figures that it yields.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use lanternfish_load::{Load, Outcome, Player};
use serde::{Deserialize, Serialize};

use crate::process::Process;
use crate::tables::Row;
use crate::veth::Witness;

/// The rest after a run is a second for each so many bytes that the server held.
const BYTES_A_SECOND: f64 = 200e6;

/// A figure of a run. Less is better in each.
#[derive(Clone, Copy, PartialEq)]
pub enum Metric {
    Cpu,
    MedianDelay,
    TailDelay,
    Memory,
    TotalMemory,
    Join,
    Reconnect,
    BusiestThread,
}

#[derive(Debug, Deserialize, Serialize)]
pub struct Sample {
    cpu_us: f64,
    /// The share of the run that the server spent running.
    busy: f64,
    busiest_thread: f64,
    join_cpu_us: f64,
    reconnect_cpu_us: f64,
    bytes_per_member: f64,
    total_bytes: f64,
    pub outcome: Outcome,
}

impl Metric {
    /// Its title and unit.
    pub fn label(self) -> (&'static str, &'static str) {
        match self {
            Self::Cpu => ("CPU a delivery", "µs"),
            Self::MedianDelay => ("median delay", "µs"),
            Self::TailDelay => ("p99 delay", "µs"),
            Self::Memory => ("memory a player", "KiB"),
            Self::TotalMemory => ("all memory", "MiB"),
            Self::Join => ("CPU a join", "µs"),
            Self::Reconnect => ("CPU a reconnect", "µs"),
            Self::BusiestThread => ("busiest thread's share", "%"),
        }
    }

    pub fn of(self, sample: &Sample) -> f64 {
        match self {
            Self::Cpu => sample.cpu_us,
            Self::MedianDelay => sample.outcome.delay_us.p50,
            Self::TailDelay => sample.outcome.delay_us.p99,
            Self::Memory => sample.bytes_per_member / 1024.0,
            Self::TotalMemory => sample.total_bytes / (1024.0 * 1024.0),
            Self::Join => sample.join_cpu_us,
            Self::Reconnect => sample.reconnect_cpu_us,
            Self::BusiestThread => sample.busiest_thread * 100.0,
        }
    }
}

/// Puts `row`'s load on a server that has just started, and ends the server.
pub fn measure<P: Player>(
    process: Process,
    server: &P::Server,
    row: &Row,
    length: Duration,
) -> Result<Sample> {
    let members = row.plan.members() as f64;
    let (empty, started) = (process.memory()?, process.cpu()?);
    let mut load = Load::<P>::seat(row.plan, server, |_| ())?;
    load.wait_until_quiet()?;
    let (join_cpu, _) = process.cpu()?.since(&started);

    let rival = (row.is_saturated() && row.veth.is_none())
        .then(Process::busy_loop)
        .transpose()?;
    load.run(length / 5, |_| ())?;
    let witness = (row.is_saturated() && row.veth.is_some()).then(Witness::start);
    let witness = witness.transpose()?;
    let (before, began) = (process.cpu()?, Instant::now());
    let outcome = load.run(length, |_| ())?;
    drop(rival);
    let ((cpu, busiest), took) = (process.cpu()?.since(&before), began.elapsed());
    let cpu = witness.map_or(cpu, Witness::finish);
    ensure!(outcome.delivered > 0, "nothing was delivered");
    let total_bytes = process.memory()?;

    let mut reconnect_cpu_us = 0.0;
    if row.metrics.contains(&Metric::Reconnect) {
        let before = process.cpu()?;
        let count = load.reconnect(|_| ())?;
        load.wait_until_quiet()?;
        reconnect_cpu_us = process.cpu()?.since(&before).0 / count as f64;
    }
    // Ended first, the server spends no time on goodbyes.
    drop(process);
    // After much memory is freed the machine pauses for a while, which would fall on the next server.
    std::thread::sleep(Duration::from_secs_f64(total_bytes / BYTES_A_SECOND));
    Ok(Sample {
        cpu_us: cpu / outcome.delivered as f64,
        busy: cpu / took.as_micros() as f64,
        busiest_thread: busiest / cpu,
        join_cpu_us: join_cpu / members,
        reconnect_cpu_us,
        bytes_per_member: (total_bytes - empty) / members,
        total_bytes,
        outcome,
    })
}
