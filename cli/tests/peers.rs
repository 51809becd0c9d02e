//! `lanternfish host` and `lanternfish join`, as a shell would run them.

use std::fs::{self, File};
use std::io::{Seek, Write};
use std::process::{Child, Command};

use lanternfish_tests::{Certificate, Driver, Setup, wait_until};
use tempfile::NamedTempFile;

/// A peer with its three streams in files, which is killed when dropped.
struct Peer {
    child: Child,
    streams: [NamedTempFile; 2],
}

impl Peer {
    fn run(arguments: &[&str], input: &[u8]) -> Self {
        let mut stdin: File = tempfile::tempfile().unwrap();
        stdin.write_all(input).unwrap();
        stdin.rewind().unwrap();
        let streams = [(); 2].map(|()| NamedTempFile::new().unwrap());
        let child = (Command::new(env!("CARGO_BIN_EXE_lanternfish")).args(arguments))
            .stdin(stdin)
            .stdout(streams[0].reopen().unwrap())
            .stderr(streams[1].reopen().unwrap())
            .spawn()
            .unwrap();
        Self { child, streams }
    }

    fn host(arguments: &[&str], input: &[u8]) -> Self {
        let host = Self::run(&[&["host"], arguments].concat(), input);
        wait_until("it hosts", || host.notices().contains("Hosting"));
        host
    }

    fn output(&self) -> Vec<u8> {
        fs::read(&self.streams[0]).unwrap()
    }

    fn notices(&self) -> String {
        fs::read_to_string(&self.streams[1]).unwrap()
    }

    fn succeeds(&mut self) -> bool {
        wait_until("it ends", || self.child.try_wait().unwrap().is_some());
        self.child.wait().unwrap().success()
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn pattern(length: u32) -> Vec<u8> {
    (0..length / 4).flat_map(u32::to_le_bytes).collect()
}

#[test]
fn piped_input_arrives_whole_in_both_directions() {
    let server = Setup::new(Driver::Mio, 1).start();
    let (relay, down, up) = (
        server.udp_addr().to_string(),
        pattern(5000),
        pattern(300_000),
    );
    let mut host = Peer::host(&[&relay], &down);
    let mut guest = Peer::run(&["join", &relay], &up);
    assert!(guest.succeeds() && host.succeeds(), "{}", guest.notices());
    assert!(host.output() == up && guest.output() == down);
}

#[test]
fn a_peer_with_no_input_listens_and_a_ca_or_pin_turns_on_encryption() {
    let certificate = Certificate::generate();
    let server = Setup::new(Driver::Mio, 1).start_with(|settings| certificate.install(settings));
    let (relay, pin) = (server.udp_addr().to_string(), server.fingerprint().unwrap());
    let mut host = Peer::host(&[&relay, "--pin", &pin.to_string()], b"no newline");
    let (url, ca) = (server.url(""), certificate.chain_path());
    let mut guest = Peer::run(&["join", &url, "--ca", ca.to_str().unwrap()], b"");
    assert!(guest.succeeds() && host.succeeds(), "{}", guest.notices());
    assert_eq!(guest.output(), b"no newline");
}

#[test]
fn a_failure_is_one_line_that_names_its_cause() {
    let server = Setup::new(Driver::Mio, 1).start();
    let relay = server.udp_addr().to_string();
    for (arguments, cause) in [
        (
            &["join", &relay, "--session", "9"][..],
            "session 9: refused",
        ),
        (&["join", &relay, "--pin", "abc"], "64 hex digits"),
        (&["host", &relay, "--ca", "none.pem"], "none.pem"),
        (&["host", "tcp://localhost"], "the scheme"),
    ] {
        let mut peer = Peer::run(arguments, b"");
        assert!(!peer.succeeds());
        let notices = peer.notices();
        assert!(notices.contains(cause), "{notices}");
        assert_eq!(notices.lines().count(), 1);
    }
}
