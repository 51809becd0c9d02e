//! The server for the adapters' tests, behind a UDP proxy that loses packets.

use std::collections::HashMap;
use std::io::{BufRead, BufReader};
use std::net::UdpSocket;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, channel};
use std::thread;
use std::time::{Duration, Instant};

use lanternfish_mio::Player;
use lanternfish_mio::crossplay::ClientConfig;
use tempfile::TempDir;

const TIMEOUT: Duration = Duration::from_secs(300);

/// Calls `is_done` about every millisecond until it is true.
#[track_caller]
pub fn run_until(what: &str, mut is_done: impl FnMut() -> bool) {
    let start = Instant::now();
    while !is_done() {
        assert!(start.elapsed() < TIMEOUT, "timed out waiting until {what}");
        thread::sleep(Duration::from_millis(1));
    }
}

/// A process, which is killed when this is dropped.
pub struct Program(Child, Receiver<String>);

impl Program {
    /// Starts it, and reads its output.
    pub fn start(command: &mut Command) -> Self {
        let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
        let (output, (sender, lines)) = (BufReader::new(child.stdout.take().unwrap()), channel());
        thread::spawn(move || {
            (output.lines().map_while(Result::ok)).try_for_each(|it| sender.send(it))
        });
        Self(child, lines)
    }

    /// The word after `text`, in the next line that has it.
    #[track_caller]
    pub fn word_after(&self, text: &str) -> String {
        let start = Instant::now();
        loop {
            let line = self.1.recv_timeout(TIMEOUT.saturating_sub(start.elapsed()));
            if let Some((_, rest)) = line.expect(text).split_once(text) {
                return rest.split([' ', '/']).next().unwrap().to_owned();
            }
        }
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

/// The binary that `LANTERNFISH` names, on loopback.
pub struct Server {
    /// Its address for players.
    pub url: String,
    udp: String,
    command: Command,
    program: Option<Program>,
    _state: TempDir,
}

impl Server {
    /// Starts it with these settings, named as their environment variables are.
    pub fn with(settings: &[(&str, &str)]) -> Self {
        let binary = std::env::var("LANTERNFISH").expect("engines/run sets LANTERNFISH");
        let (mut command, state) = (Command::new(binary), TempDir::new().unwrap());
        command
            .arg("--state")
            .arg(state.path())
            .stderr(Stdio::null());
        for (key, value) in [("LISTEN__UDP", "0"), ("LISTEN__HTTP", "0")]
            .iter()
            .chain(settings)
        {
            command.env(format!("LANTERNFISH__{key}"), value);
        }
        let program = Program::start(&mut command);
        let (udp, url) = (program.word_after("://"), program.word_after("://"));
        command.args(["--udp", &udp, "--http", &url]);
        Self {
            url,
            udp,
            command,
            program: Some(program),
            _state: state,
        }
    }

    /// Kills it, and starts it again after longer than ggrs would wait by default.
    pub fn restart(&mut self, mut meanwhile: impl FnMut()) {
        self.program = None;
        let start = Instant::now();
        run_until("3 s have passed", || {
            meanwhile();
            start.elapsed().as_secs() >= 3
        });
        self.program = Some(Program::start(&mut self.command));
    }

    /// Starts it on default settings, behind a proxy that loses this percentage of the datagrams
    /// to it. The second value changes the percentage.
    pub fn losing(percent: u32) -> (Self, Arc<AtomicU32>) {
        let front = Arc::new(UdpSocket::bind("127.0.0.1:0").unwrap());
        let port = front.local_addr().unwrap().port();
        let server = Self::with(&[("LISTEN__PUBLIC_UDP_PORT", &port.to_string())]);
        let loss = Arc::new(AtomicU32::new(percent));
        let (udp, proxy_loss) = (server.udp.clone(), loss.clone());
        thread::spawn(move || proxy(&front, &udp, &proxy_loss));
        (server, loss)
    }

    /// Connects a player.
    pub fn player(&self, config: ClientConfig) -> Player {
        Player::connect(&self.url.parse().unwrap(), config).unwrap()
    }
}

fn proxy(front: &Arc<UdpSocket>, server: &str, loss: &AtomicU32) {
    let (mut backs, mut buffer, mut random) = (HashMap::new(), [0; 2048], 1_u32);
    while let Ok((length, player)) = front.recv_from(&mut buffer) {
        let back = backs.entry(player).or_insert_with(|| {
            let back = Arc::new(UdpSocket::bind("127.0.0.1:0").unwrap());
            back.connect(server).unwrap();
            let (front, reader, mut buffer) = (front.clone(), back.clone(), [0; 2048]);
            thread::spawn(move || {
                loop {
                    // It fails while the server is down.
                    if let Ok(length) = reader.recv(&mut buffer) {
                        _ = front.send_to(&buffer[..length], player);
                    }
                }
            });
            back
        });
        random = random.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        if (random >> 16) % 100 >= loss.load(Relaxed) {
            _ = back.send(&buffer[..length]);
        }
    }
}
