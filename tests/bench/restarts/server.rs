//! The server's process.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;
use std::{env, fs};

use anyhow::{Context, Result, ensure};

/// Every player has the same address. All other limits are at their defaults.
const LIMITS_BY_ADDRESS: [&str; 4] = [
    "SECURITY__MAX_CONNECTIONS_PER_IP",
    "NEON__MAX_PEERS_PER_IP",
    "RATE_LIMIT__MAX_ROOM_CREATIONS_PER_IP",
    "RATE_LIMIT__MAX_JOIN_ATTEMPTS_PER_IP",
];

/// A server with one worker, which is killed when dropped.
pub struct Server {
    child: Child,
    state: Option<PathBuf>,
    udp: String,
    pub http: String,
    /// What its banner says of its games.
    pub games: String,
}

impl Server {
    pub fn start(state: Option<&Path>) -> Result<Self> {
        Self::start_at(state, "127.0.0.1:0", "127.0.0.1:0", &[])
    }

    /// A node of a cluster, whose drain lasts as long as it has players.
    pub fn start_node(nats: &str) -> Result<Self> {
        let settings = [
            ("CLUSTER__NATS", nats),
            ("SERVER__DRAIN_GRACE_SECS", "3600"),
            ("SECURITY__REQUIRE_METRICS_AUTH", "false"),
        ];
        Self::start_at(None, "127.0.0.1:0", "127.0.0.1:0", &settings)
    }

    pub fn start_again(&self) -> Result<Self> {
        Self::start_at(self.state.as_deref(), &self.udp, &self.http, &[])
    }

    pub fn start_at(
        state: Option<&Path>,
        udp: &str,
        http: &str,
        settings: &[(&str, &str)],
    ) -> Result<Self> {
        let mut child = Command::new(env::current_exe()?.with_file_name("lanternfish"))
            .args(["--workers", "1", "--udp", udp, "--http", http])
            .envs(state.map(|folder| ("LANTERNFISH__STATE__DIR", folder)))
            .envs(LIMITS_BY_ADDRESS.map(|key| (format!("LANTERNFISH__{key}"), "100000")))
            .envs(
                settings
                    .iter()
                    .map(|(key, value)| (format!("LANTERNFISH__{key}"), value)),
            )
            .env("LANTERNFISH__LOGGING__LEVEL", "warn")
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .spawn()?;
        let mut banner = BufReader::new(child.stdout.take().context("no output")?).lines();
        let mut line = |name: &str| {
            let mut lines = banner.by_ref().map_while(Result::ok);
            let line = lines.find(|line| line.trim().starts_with(name));
            line.context("the server did not start")
        };
        let address = |line: String| line.split('/').nth(2).unwrap_or_default().to_owned();
        Ok(Self {
            udp: address(line("Neon")?),
            http: address(line("Rooms")?),
            games: line("Games")?.trim().into(),
            state: state.map(Path::to_owned),
            child,
        })
    }

    pub fn signal(&self, signal: &str) -> Result<()> {
        let kill = format!("kill -{signal} {}", self.child.id());
        ensure!(Command::new("sh").args(["-c", &kill]).status()?.success());
        Ok(())
    }

    /// Sends a signal, and waits for the exit.
    pub fn stop(&mut self, signal: &str) -> Result<()> {
        self.signal(signal)?;
        self.child.wait()?;
        Ok(())
    }

    /// The time that its living threads have run, in user space and in the kernel.
    pub fn cpu(&self) -> Result<Duration> {
        let mut nanos = 0;
        for task in fs::read_dir(format!("/proc/{}/task", self.child.id()))? {
            let line = fs::read_to_string(task?.path().join("schedstat")).unwrap_or_default();
            nanos += line
                .split(' ')
                .next()
                .and_then(|it| it.parse().ok())
                .unwrap_or(0);
        }
        Ok(Duration::from_nanos(nanos))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
