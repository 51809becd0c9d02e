//! The broker, the nodes, and the games that the tests play on them.

use std::io::Write;
use std::net::TcpStream;
use std::path::Path;
use std::process::{Child, Command, Stdio};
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

    pub fn url(&self) -> String {
        format!("nats://127.0.0.1:{}", self.port)
    }
}

impl Drop for Nats {
    fn drop(&mut self) {
        self.kill();
    }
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
    command
}

pub fn is_ready(node: &Serving) -> bool {
    let mut stream = TcpStream::connect(&node.http).unwrap();
    let request = b"GET /readyz HTTP/1.1\r\nHost: localhost\r\n\r\n";
    stream.write_all(request).unwrap();
    Reply::read(&mut stream).status == 200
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

/// One player on each node joins the room, which the first creates.
pub fn room<const N: usize>(nodes: [&Serving; N]) -> [Player; N] {
    let mut names = ["A", "B", "C", "D"].into_iter();
    let mut players = nodes.map(|node| Player::join(node, v3(), names.next().unwrap()));
    all_hear_each_other(&mut players.each_mut());
    players
}
