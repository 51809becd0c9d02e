//! How long games pause when their node is stopped, and when it dies.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, thread};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use crate::median;
use crate::players::{Crowd, Traffic, unix_micros};
use crate::server::Server;

/// Forty more rooms, whose reliable messages show the pause of a move.
const PROBE: &str = "bench --protocol rooms --rooms 40 --players 2 --rate 50 --seconds 6 --json";

struct Broker(Child);

impl Drop for Broker {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

fn get(node: &Server, path: &str) -> Result<String> {
    let (mut stream, mut reply) = (TcpStream::connect(&node.http)?, String::new());
    write!(
        stream,
        "GET {path} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n"
    )?;
    stream.read_to_string(&mut reply)?;
    Ok(reply)
}

fn wait_for(node: &Server, path: &str, text: &str) -> Result<Duration> {
    let started = Instant::now();
    while !get(node, path)?.contains(text) {
        ensure!(
            started.elapsed().as_secs() < 20,
            "{path} never showed {text}"
        );
        thread::sleep(Duration::from_millis(50));
    }
    Ok(started.elapsed())
}

/// Every player dials the first node, which goes on forwarding for them after its games have moved.
pub fn run() -> Result<()> {
    let (folder, port) = (
        TempDir::new()?,
        TcpListener::bind("127.0.0.1:0")?.local_addr()?.port(),
    );
    let mut nats = Command::new("nats-server");
    nats.args(format!("-a 127.0.0.1 -p {port} -js -sd .").split(' '));
    let _broker = Broker(
        nats.current_dir(&folder)
            .stderr(Stdio::null())
            .spawn()
            .context("nats-server")?,
    );
    let node = || {
        let node = Server::start_node(&format!("nats://127.0.0.1:{port}"))?;
        wait_for(&node, "/readyz", "HTTP/1.1 200").map(|_| node)
    };
    let (first, mut second) = (node()?, node()?);
    let traffic = Traffic {
        host_hz: 2,
        others_hz: 0,
        checkpoint_hz: 0,
    };
    let mut crowds = [
        Crowd::seat(&first, 625, traffic)?,
        Crowd::seat(&first, 625, traffic)?,
    ];

    let mut probe = Command::new(env::current_exe()?.with_file_name("lanternfish"));
    probe
        .args(PROBE.split(' '))
        .arg(format!("ws://{}", first.http));
    let probe = probe.stdout(Stdio::piped()).spawn()?;
    thread::sleep(Duration::from_secs(2));
    first.signal("TERM")?;
    let took = wait_for(&first, "/metrics", "\nlanternfish_cluster_names 0")?;
    let report: serde_json::Value = serde_json::from_slice(&probe.wait_with_output()?.stdout)?;
    println!("move: all games after {took:.2?}; meanwhile {report}");

    let _third = node()?;
    thread::sleep(Duration::from_secs(3));
    let killed = unix_micros();
    second.stop("KILL")?;
    let (mut times, mut noticed) = (Vec::new(), 0);
    for crowd in &mut crowds {
        let report = crowd.wait_until_resumed()?;
        times.extend(
            report
                .resumed_at
                .iter()
                .map(|at| at.saturating_sub(killed) as f64 / 1e3),
        );
        noticed += report.disturbances;
    }
    let (count, last) = (times.len(), times.iter().copied().fold(0.0, f64::max));
    println!(
        "death: {count} players back after {:.0} ms (median) and {last:.0} ms (last), {noticed} disturbances",
        median(times),
    );
    Ok(())
}
