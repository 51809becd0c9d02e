//! How long games pause when their node is stopped, and when it dies.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use crate::crowd::{Crowd, spread};
use crate::players::{Traffic, unix_micros};
use crate::server::Server;

/// In these the host sends every 20 ms, which shows the pause of a move.
const WATCHED_ROOMS: usize = 16;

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
pub fn run(rooms: usize) -> Result<()> {
    ensure!(rooms > WATCHED_ROOMS, "too few rooms");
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
    let watched = Traffic {
        host_hz: 50,
        ..Traffic::LIGHT
    };
    let mut crowd = Crowd::seat(&first, rooms - WATCHED_ROOMS, Traffic::LIGHT)?;
    let mut watchers = Crowd::seat(&first, WATCHED_ROOMS, watched)?;
    thread::sleep(Duration::from_secs(2));
    watchers.mark()?;
    first.signal("TERM")?;
    let took = wait_for(&first, "/metrics", "\nlanternfish_cluster_names 0")?;
    thread::sleep(Duration::from_secs(1));
    let silences = watchers.reports()?.into_iter();
    let silences = spread(silences.map(|it| it.longest_silence as f64 / 1e3).collect());
    println!("move: {rooms} rooms in {took:.2?}; a player's longest silence was {silences}");
    drop(watchers);

    let _third = node()?;
    thread::sleep(Duration::from_secs(3));
    let killed = unix_micros();
    second.stop("KILL")?;
    crowd.mark()?;
    println!("death: {}", crowd.recovery(killed)?);
    Ok(())
}
