//! A server's process, and the two cores.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};

pub const SERVER_CORE: &str = "0";
pub const LOAD_CORE: &str = "1";
pub const BOTH_CORES: &str = "0,1";

/// A child that is killed when dropped, and others whose CPU time counts as its own.
pub struct Process(Child, Vec<Process>);

/// Pins the calling thread, which runs the load.
pub fn pin_load() -> Result<()> {
    let pid = std::process::id().to_string();
    let taskset = Command::new("taskset")
        .args(["-pc", LOAD_CORE, &pid])
        .output()?;
    ensure!(
        taskset.status.success(),
        "the comparison needs cores {BOTH_CORES}"
    );
    Ok(())
}

impl Process {
    /// Starts `command` in `folder` on `cores`, and waits until it has bound `port`. A `patient`
    /// server does not interrupt the busy loop when input comes, but waits for its next turn.
    pub fn serve(
        command: &[String],
        folder: &Path,
        cores: &str,
        patient: bool,
        port: u16,
    ) -> Result<Self> {
        let log = folder.join("log");
        let output = File::create(&log)?;
        let policy = if patient { "--batch" } else { "--other" };
        let child = Command::new("taskset")
            .args(["-c", cores, "chrt", policy, "0"])
            .args(command)
            .current_dir(folder)
            .stdin(Stdio::null())
            .stdout(output.try_clone()?)
            .stderr(output)
            .spawn()?;
        let (mut process, started) = (Self(child, Vec::new()), Instant::now());
        while !is_bound(port) {
            if process.0.try_wait()?.is_some() || started.elapsed() > Duration::from_secs(10) {
                bail!("it did not start: {}", fs::read_to_string(log)?);
            }
            std::thread::sleep(Duration::from_millis(5));
        }
        // Some finish starting after they bind.
        std::thread::sleep(Duration::from_millis(50));
        Ok(process)
    }

    /// A loop that competes for the server's core.
    pub fn busy_loop() -> Result<Self> {
        let spin = ["-c", SERVER_CORE, "sh", "-c", "while :; do :; done"];
        Ok(Self(
            Command::new("taskset").args(spin).spawn()?,
            Vec::new(),
        ))
    }

    pub fn with(mut self, others: impl IntoIterator<Item = Self>) -> Self {
        self.1.extend(others);
        self
    }

    /// The time that each thread has spent running, in user space and in the kernel.
    pub fn cpu(&self) -> Result<Cpu> {
        let mut threads = BTreeMap::new();
        for task in fs::read_dir(format!("/proc/{}/task", self.0.id()))? {
            let path = task?.path().join("schedstat");
            // A thread may end at any moment.
            if let Some((nanos, _)) = fs::read_to_string(&path)
                .unwrap_or_default()
                .split_once(' ')
            {
                threads.insert(path, nanos.parse()?);
            }
        }
        for other in &self.1 {
            threads.extend(other.cpu()?.0);
        }
        Ok(Cpu(threads))
    }

    /// Resident bytes, apart from mapped files.
    pub fn memory(&self) -> Result<f64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.0.id()))?;
        let mut words = status
            .split_whitespace()
            .skip_while(|&word| word != "RssAnon:");
        Ok(words
            .nth(1)
            .context("the server has died")?
            .parse::<f64>()?
            * 1024.0)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Nanoseconds, by thread.
pub struct Cpu(BTreeMap<std::path::PathBuf, u64>);

impl Cpu {
    /// Microseconds since `earlier`: of all threads, and of the busiest.
    pub fn since(&self, earlier: &Self) -> (f64, f64) {
        let spent = self
            .0
            .iter()
            .map(|(thread, nanos)| nanos - earlier.0.get(thread).unwrap_or(&0));
        let micros = spent.map(|nanos| nanos as f64 / 1e3);
        micros.fold((0.0, 0.0), |(all, most), one| (all + one, one.max(most)))
    }
}

fn is_bound(port: u16) -> bool {
    let tables = ["udp", "tcp", "tcp6"]
        .map(|name| fs::read_to_string(format!("/proc/thread-self/net/{name}")));
    let local = format!(":{port:04X} 0000");
    tables
        .into_iter()
        .flatten()
        .any(|table| table.contains(&local))
}
