//! The server, the bystanders, and the room whose delay is measured.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, mpsc};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};
use std::{env, fs};

use lanternfish_tests::{PATIENCE, Reply, Serving, WebSocket};
use serde_json::{Value, json};
use tungstenite::protocol::Role;
use tungstenite::protocol::frame::Frame;
use tungstenite::protocol::frame::coding::{Data, OpCode};

use crate::peers::{Player, upgrade};

/// How long a load goes on.
pub const LENGTH: Duration = Duration::from_secs(2);
const PROBE_INTERVAL: Duration = Duration::from_millis(2);
const PEAK_LIMIT_MIB: u64 = 80;

/// The binary that `LOADS_BINARY` names, or the one built beside these tests, with its memory capped.
pub fn lanternfish() -> Command {
    let tests = env::current_exe().unwrap();
    let beside = tests.parent().unwrap().with_file_name("lanternfish");
    let mut command = Command::new("prlimit");
    command.arg(format!("--data={}", 1 << 30));
    command.arg(env::var_os("LOADS_BINARY").unwrap_or(beside.into()));
    command.arg("--workers=1");
    command
}

/// A client's frame.
pub fn message(kind: &str, data: Value) -> Vec<u8> {
    let text = match data {
        Value::Null => json!({"type": kind}),
        data => json!({"type": kind, "data": data}),
    };
    let mut frame = Frame::message(text.to_string(), OpCode::Data(Data::Text), true);
    frame.header_mut().mask = Some([0; 4]);
    let mut bytes = Vec::new();
    frame.format(&mut bytes).unwrap();
    bytes
}

pub fn hello() -> Value {
    json!({"app_id": "app", "supported_transports": ["webrtc"], "supported_topologies": ["mesh"]})
}

pub fn seat(code: &str, name: &str) -> Value {
    json!({"game_name": "g", "room_code": code, "player_name": name, "max_players": 100})
}

pub fn connect(server: &Serving) -> TcpStream {
    let mut stream = TcpStream::connect(&server.http).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream.set_nodelay(true).unwrap();
    stream.write_all(upgrade("/v3/ws", "").as_bytes()).unwrap();
    assert_eq!(Reply::read(&mut stream).status, 101);
    stream
}

pub fn player(stream: TcpStream) -> Player {
    Player(WebSocket::from_raw_socket(stream, Role::Client, None))
}

fn entrance(code: &str, name: &str) -> Vec<u8> {
    [
        message("Authenticate", hello()),
        message("JoinRoom", seat(code, name)),
    ]
    .concat()
}

pub fn join(server: &Serving, code: &str, name: &str) -> Reader {
    let reader = Reader::new(connect(server));
    reader.write(&entrance(code, name));
    assert!(reader.next_report().is_some(), "{name} did not get a seat");
    reader
}

fn join_probe(server: &Serving, name: &str) -> Player {
    let mut stream = connect(server);
    stream.write_all(&entrance("PROBE1", name)).unwrap();
    let mut player = player(stream);
    player.expect("RoomJoined");
    player
}

/// A client that reads all that it is sent.
pub struct Reader {
    stream: TcpStream,
    reports: Mutex<mpsc::Receiver<usize>>,
    thread: Option<JoinHandle<()>>,
}

impl Reader {
    pub fn new(stream: TcpStream) -> Self {
        stream.set_read_timeout(None).unwrap();
        let (report, reports) = mpsc::channel();
        let source = stream.try_clone().unwrap();
        let thread = Some(thread::spawn(move || _ = read_all(&source, &report)));
        Self {
            stream,
            reports: reports.into(),
            thread,
        }
    }

    pub fn write(&self, bytes: &[u8]) {
        (&self.stream).write_all(bytes).unwrap();
    }

    /// Panics if the connection is closed. Returns how many messages came since the last call.
    pub fn catch_up(&self) -> usize {
        self.write(&message("Ping", Value::Null));
        self.next_report().expect("a bystander was closed")
    }

    fn next_report(&self) -> Option<usize> {
        self.reports.lock().unwrap().recv_timeout(3 * PATIENCE).ok()
    }

    /// Repeats `frames` as fast as the server takes them, until it closes the connection or
    /// [`LENGTH`] has passed.
    pub fn flood(&self, frames: &[u8]) {
        let (bytes, end) = (
            frames.repeat(8192 / frames.len() + 1),
            Instant::now() + LENGTH,
        );
        self.stream.set_write_timeout(Some(LENGTH / 10)).unwrap();
        let mut written = 0;
        while Instant::now() < end {
            match (&self.stream).write(&bytes[written % bytes.len()..]) {
                Ok(len) => written += len,
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                Err(_) => return,
            }
        }
    }
}

/// Reports at each `Pong` or `RoomJoined` how many messages came before it. It parses as little as it can, so that it
/// keeps up with a release server in a debug build.
fn read_all(mut stream: &TcpStream, report: &mpsc::Sender<usize>) -> io::Result<()> {
    let (mut buffer, mut filled, mut count) = (vec![0; 256 << 10], 0, 0);
    while let len @ 1.. = stream.read(&mut buffer[filled..])? {
        filled += len;
        let mut rest = &buffer[..filled];
        loop {
            let (start, len) = match *rest {
                [_, len @ 0..=125, ..] => (2, len as usize),
                [_, 126, high, low, ..] => (4, (high as usize) << 8 | low as usize),
                [_, 127, ..] => panic!("no load makes a message of over 64 KiB"),
                _ => break,
            };
            if rest.len() < start + len {
                break;
            }
            let payload = &rest[start..start + len];
            match rest[0] {
                0x88 => eprintln!("closed with {}", payload.escape_ascii()),
                0x89 => {
                    stream.write_all(&[&[0x8a, 0x80 | len as u8, 0, 0, 0, 0], payload].concat())?
                }
                _ if payload.starts_with(br#"{"type":"Pong""#)
                    || payload.starts_with(br#"{"type":"RoomJoined""#) =>
                {
                    _ = report.send(std::mem::take(&mut count))
                }
                _ => count += 1,
            }
            rest = &rest[start + len..];
        }
        let used = filled - rest.len();
        buffer.copy_within(used..filled, 0);
        filled -= used;
    }
    Ok(())
}

impl Drop for Reader {
    fn drop(&mut self) {
        let _ = self.stream.shutdown(Shutdown::Both);
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

pub fn room(server: &Serving, code: &str, size: usize) -> Vec<Reader> {
    let join = |index| join(server, code, &format!("P{index}"));
    (0..size).map(join).collect()
}

/// Runs `load` beside an unrelated room, whose sender is on the first of `servers` and whose reader
/// is on the last. Then checks the bystanders and the memory.
pub fn measure(name: &str, servers: &[&Serving], bystanders: &[Reader], load: impl FnOnce()) {
    let mut sender = join_probe(servers[0], "sender");
    let mut reader = join_probe(servers[servers.len() - 1], "reader");
    bystanders.iter().for_each(|it| _ = it.catch_up());
    let (start, is_over) = (Instant::now(), AtomicBool::new(false));
    let micros = || start.elapsed().as_micros() as u64;
    let mut delays = Vec::new();
    thread::scope(|scope| {
        scope.spawn(|| {
            while !is_over.load(Relaxed) {
                sender.play(micros().into());
                thread::sleep(PROBE_INTERVAL);
            }
            sender.play("end".into());
        });
        scope.spawn(|| {
            while let Some(sent) = reader.expect("GameData")["data"].as_u64() {
                delays.push(micros() - sent);
            }
        });
        let outcome = catch_unwind(AssertUnwindSafe(load));
        is_over.store(true, Relaxed);
        outcome.unwrap();
    });
    bystanders.iter().for_each(|it| _ = it.catch_up());
    let peak = servers.iter().map(|it| peak_mib(it)).max().unwrap();
    delays.sort_unstable();
    let [p99, longest] = [99, 100].map(|it| delays[(delays.len() - 1) * it / 100] as f64 / 1e3);
    println!("| {name} | {p99:.1} | {longest:.1} | {peak} |");
    assert!(peak < PEAK_LIMIT_MIB, "{name}: {peak} MiB");
}

pub fn peak_mib(server: &Serving) -> u64 {
    let status = fs::read_to_string(format!("/proc/{}/status", server.child.id())).unwrap();
    let line = status.lines().find(|it| it.starts_with("VmHWM")).unwrap();
    let kib: u64 = line.split_whitespace().nth(1).unwrap().parse().unwrap();
    kib >> 10
}
