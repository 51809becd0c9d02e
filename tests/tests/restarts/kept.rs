//! A server's process with a folder for its games.

use std::io::Write;
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, thread};

use lanternfish_tests::network::shell;
use lanternfish_tests::{Reply, Serving};
use tempfile::TempDir;

/// The binary that was built beside these tests.
pub fn lanternfish(folder: &Path) -> Command {
    let tests = env::current_exe().unwrap();
    let binary = tests.parent().unwrap().with_file_name("lanternfish");
    assert!(binary.exists(), "{binary:?} is missing: use tests/run");
    let mut command = Command::new(binary);
    command.args(["--workers", "2", "--state"]).arg(folder);
    command.env("LANTERNFISH__SECURITY__REQUIRE_METRICS_AUTH", "false");
    command
}

pub struct Kept {
    pub server: Serving,
    pub folder: PathBuf,
    flags: Vec<String>,
    _parent: TempDir,
}

impl Kept {
    pub fn start(flags: &[&str]) -> Self {
        let parent = TempDir::new().unwrap();
        let folder = parent.path().join("not/there/yet");
        Self {
            server: Serving::start(lanternfish(&folder).args(flags)),
            folder,
            flags: flags.iter().map(|&it| it.into()).collect(),
            _parent: parent,
        }
    }

    pub fn stop(&mut self, name: &str) {
        signal(&self.server, name);
        assert_eq!(self.server.succeeds(), name != "KILL");
    }

    pub fn start_again(&mut self) {
        let Serving { udp, http, .. } = &self.server;
        self.server = Serving::start_at(lanternfish(&self.folder).args(&self.flags), udp, http);
    }

    pub fn restart(&mut self, signal: &str) {
        self.stop(signal);
        self.start_again();
    }
}

pub fn signal(server: &Serving, name: &str) {
    shell(&format!("kill -{name} {}", server.child.id()));
}

pub fn metric(server: &Serving, name: &str) -> f64 {
    let mut stream = TcpStream::connect(&server.http).unwrap();
    (stream.write_all(b"GET /metrics HTTP/1.1\r\nHost: localhost\r\n\r\n")).unwrap();
    let (text, prefix) = (
        Reply::read(&mut stream).body,
        format!("lanternfish_{name} "),
    );
    let value = text.lines().find_map(|line| line.strip_prefix(&prefix));
    value.expect(name).parse().unwrap()
}

/// Runs `test` with the flag for each driver.
pub fn on_both_drivers(test: impl Fn(&str) + Sync) {
    thread::scope(|scope| {
        for flag in ["--runtime=mio", "--runtime=tokio"] {
            let (thread, test) = (thread::Builder::new().name(flag.into()), &test);
            thread.spawn_scoped(scope, move || test(flag)).unwrap();
        }
    });
}
