//! The broker, the nodes, and the games that the tests play on them.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicBool, AtomicU8, Ordering::Relaxed};
use std::time::Duration;
use std::{env, fs, thread};

use lanternfish_tests::official::{Player, all_hear_each_other, v3};
use lanternfish_tests::{Program, Reply, Serving, find, lines, wait_until};
use tempfile::TempDir;

pub struct Nats {
    process: Option<Child>,
    folder: TempDir,
    pub port: u16,
}

impl Nats {
    /// `settings` are lines of its configuration file.
    pub fn start(settings: &str) -> Self {
        let folder = TempDir::new().unwrap();
        fs::write(folder.path().join("nats.conf"), settings).unwrap();
        let mut nats = Self {
            process: None,
            folder,
            port: 0,
        };
        nats.restart();
        nats
    }

    pub fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            let _ = process.kill();
            let _ = process.wait();
        }
    }

    pub fn wipe(&self) {
        fs::remove_dir_all(self.folder.path().join("jetstream")).unwrap();
    }

    pub fn restart(&mut self) {
        let port = if self.port == 0 { -1 } else { self.port.into() };
        let mut process = Command::new("nats-server")
            .env("PATH", env::var("PATH").unwrap() + ":/usr/sbin")
            .args(format!("-c nats.conf -a 127.0.0.1 -p {port} -js -sd .").split(' '))
            .current_dir(&self.folder)
            .stderr(Stdio::piped())
            .spawn()
            .expect("nats-server is missing: use tests/run");
        let log = lines(process.stderr.take().unwrap());
        self.process = Some(process);
        let listening = find(&log, "Listening for client connections");
        self.port = listening.rsplit(':').next().unwrap().parse().unwrap();
        // It would die of a closed pipe.
        thread::spawn(move || log.iter().count());
    }

    /// How many streams have a leader and two more copies that are up to date, as this server sees it.
    pub fn replicated_streams(&self) -> usize {
        let mut socket = TcpStream::connect(("127.0.0.1", self.port)).unwrap();
        socket
            .set_read_timeout(Some(Duration::from_secs(1)))
            .unwrap();
        let request = b"CONNECT {}\r\nSUB list 1\r\nPUB $JS.API.STREAM.LIST list 0\r\n\r\n";
        socket.write_all(request).unwrap();
        let mut lines = BufReader::new(socket).lines().map_while(Result::ok);
        let answer = lines.find_map(|line| serde_json::from_str::<serde_json::Value>(&line).ok());
        let streams = answer.as_ref().and_then(|it| it["streams"].as_array());
        let is_replicated = |stream: &&serde_json::Value| {
            let copies = stream["cluster"]["replicas"]
                .as_array()
                .into_iter()
                .flatten();
            let current = copies.filter(|it| it["current"] == true && it["offline"] != true);
            stream["cluster"]["leader"].is_string() && current.count() == 2
        };
        streams.into_iter().flatten().filter(is_replicated).count()
    }

    pub fn url(&self) -> String {
        format!("nats://127.0.0.1:{}", self.port)
    }
}

impl Drop for Nats {
    fn drop(&mut self) {
        self.kill();
    }
}

pub fn free_address() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.local_addr().unwrap().to_string()
}

/// The binary that was built beside these tests.
pub fn lanternfish(nats: &str) -> Command {
    let tests = env::current_exe().unwrap();
    let binary = tests
        .parent()
        .map(Path::to_owned)
        .unwrap()
        .with_file_name("lanternfish");
    assert!(binary.exists(), "{binary:?} is missing: use tests/run");
    let mut command = Command::new(binary);
    command.args(["--nats", nats, "--workers", "2"]);
    command.env("LANTERNFISH__SECURITY__REQUIRE_METRICS_AUTH", "false");
    command
}

fn get(node: &Serving, path: &str) -> Reply {
    let mut stream = TcpStream::connect(&node.http).unwrap();
    let request = format!("GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n");
    stream.write_all(request.as_bytes()).unwrap();
    Reply::read(&mut stream)
}

pub fn is_ready(node: &Serving) -> bool {
    get(node, "/readyz").status == 200
}

pub fn metric(node: &Serving, name: &str) -> u64 {
    let (body, name) = (
        get(node, "/metrics/prom").body,
        format!("lanternfish_{name} "),
    );
    let value = body.lines().find_map(|line| line.strip_prefix(&name));
    value.expect(&name).parse::<f64>().unwrap() as u64
}

pub fn signal(process: &Child, name: &str) {
    let arguments = ["-s", name, &process.id().to_string()];
    assert!(
        Command::new("kill")
            .args(arguments)
            .status()
            .unwrap()
            .success()
    );
}

pub fn terminate(node: &Serving) {
    signal(&node.child, "TERM");
}

pub fn wait_until_ready(nodes: &[Serving]) {
    wait_until("the nodes are ready", || nodes.iter().all(is_ready));
}

/// Runs `test` with each driver as the first node's, and both among the rest.
pub fn on_both_drivers(test: impl Fn(Nats, [Serving; 3]) + Sync) {
    thread::scope(|scope| {
        for runtimes in [["mio", "tokio", "mio"], ["tokio", "mio", "tokio"]] {
            let (thread, test) = (thread::Builder::new().name(runtimes.join(" ")), &test);
            let run = move || {
                let nats = Nats::start("");
                let start = |it| Serving::start(lanternfish(&nats.url()).args(["--runtime", it]));
                let nodes = runtimes.map(start);
                wait_until_ready(&nodes);
                test(nats, nodes);
            };
            thread.spawn_scoped(scope, run).unwrap();
        }
    });
}

pub fn host(node: &Serving, session: i32) -> Program {
    let host = Program::stock(&format!("host {} {session}", node.udp));
    host.expect("connected 1");
    host
}

/// A stock client, and its id.
pub fn client(node: &Serving, session: i32, name: &str) -> (Program, String) {
    let client = Program::stock(&format!("client {} {session} {name}", node.udp));
    let id = client.expect("connected");
    client.expect("config 60 1200");
    (client, id)
}

/// A packet goes from the client to the host and back.
pub fn exchange(host: &Program, (client, id): &(Program, String)) {
    client.command("send 1 16 a1");
    host.expect(&format!("packet {id} 16 a1"));
    host.command(&format!("send {id} 17 b2"));
    client.expect("packet 1 17 b2");
}

/// The same after a failure, in which packets are lost until each peer's seat is found again.
pub fn exchange_again(host: &Program, (client, id): &(Program, String)) {
    static ROUND: AtomicU8 = AtomicU8::new(0);
    let (is_done, round) = (AtomicBool::new(false), ROUND.fetch_add(1, Relaxed));
    thread::scope(|scope| {
        let (to_host, to_client) = (host.commands(), client.commands());
        let is_done = &is_done;
        scope.spawn(move || {
            for _ in (0..400).take_while(|_| !is_done.load(Relaxed)) {
                to_client.send(format!("send 1 18 {round:02x}")).unwrap();
                to_host.send(format!("send {id} 19 {round:02x}")).unwrap();
                thread::sleep(Duration::from_millis(50));
            }
        });
        host.expect(&format!("packet {id} 18 {round:02x}"));
        client.expect(&format!("packet 1 19 {round:02x}"));
        is_done.store(true, Relaxed);
    });
}

/// One player on each node joins the room, which the first creates.
pub fn room<const N: usize>(nodes: [&Serving; N]) -> [Player; N] {
    let mut names = ["A", "B", "C", "D"].into_iter();
    let mut players = nodes.map(|node| Player::join(node, v3(), names.next().unwrap()));
    all_hear_each_other(&mut players.each_mut());
    players
}
