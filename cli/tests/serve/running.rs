use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::{Command, Stdio};
use std::time::Duration;

use lanternfish_tests::{Certificate, PATIENCE, Reply, WebSocket, lines};
use serde_json::{Value, json};
use tungstenite::Message;

use crate::process::{BINARY, Serving, find, lanternfish};

const RUNTIMES: [&str; 2] = ["--runtime=mio", "--runtime=tokio"];

impl Serving {
    fn signal(&self, name: &str) {
        let kill = format!("kill -{name} {}", self.child.id());
        assert!(
            Command::new("sh")
                .args(["-c", &kill])
                .status()
                .unwrap()
                .success()
        );
    }

    fn connect(&self) -> TcpStream {
        let stream = TcpStream::connect(&self.http).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream
    }

    fn get(&self, path: &str, header: &str) -> u16 {
        let mut stream = self.connect();
        write!(stream, "GET {path} HTTP/1.1\r\n{header}\r\n").unwrap();
        Reply::read(&mut stream).status
    }

    fn join(&self) -> WebSocket {
        let url = format!("ws://{}/v3/ws", self.http);
        let (mut player, _) = tungstenite::client(url, self.connect()).unwrap();
        let join = json!({"type": "JoinRoom", "data": {"game_name": "g", "player_name": "p"}});
        player.send(Message::text(join.to_string())).unwrap();
        expect(&mut player, "RoomJoined");
        player
    }
}

fn expect(player: &mut WebSocket, text: &str) {
    while !format!("{:?}", player.read().unwrap()).contains(text) {}
}

#[test]
fn an_empty_server_stops_at_once() {
    for (runtime, signal) in RUNTIMES.into_iter().zip(["INT", "TERM"]) {
        let mut command = lanternfish(&[runtime]);
        let mut server =
            Serving::start(command.env("LANTERNFISH__SERVER__DRAIN_GRACE_SECS", "999"));
        server.signal(signal);
        assert!(server.succeeds());
    }
}

#[test]
fn one_signal_drains_and_a_second_stops() {
    for runtime in RUNTIMES {
        let mut server = Serving::start(&mut lanternfish(&[runtime, "--workers=2"]));
        let mut player = server.join();
        server.signal("TERM");
        expect(&mut player, "GoingAway");
        assert_eq!(server.get("/readyz", ""), 503);
        server.signal("INT");
        expect(&mut player, "server_shutdown");
        drop(player);
        assert!(server.succeeds());
    }
}

#[test]
fn sighup_reloads_the_certificate_or_says_why_not() {
    let certificate = Certificate::generate();
    let mut command = lanternfish(&["--cert"]);
    command.arg(certificate.chain_path());
    let server = Serving::start(command.arg("--key").arg(certificate.key_path()));
    let fingerprint = || certificate.identity().fingerprint().to_string();
    find(&server.banner, &fingerprint());
    fs::write(certificate.key_path(), "").unwrap();
    server.signal("HUP");
    assert!(find(&server.log, "cannot reload").contains("key.pem"));
    certificate.renew();
    server.signal("HUP");
    assert!(find(&server.log, "reloaded").contains(&fingerprint()));
}

#[test]
fn the_json_log_keeps_text_as_text_and_holds_back_repeats() {
    let mut server = Serving::start(lanternfish(&[]).env("LANTERNFISH__LOGGING__FORMAT", "json"));
    for _ in 0..25 {
        assert_eq!(server.get("/v3/ws", "Origin: \"}\u{202e}\r\n"), 403);
    }
    server.signal("TERM");
    assert!(server.succeeds());
    let parse = |line: String| serde_json::from_str(&line).unwrap();
    let log: Vec<Value> = server.log.iter().map(parse).collect();
    let origins: Vec<_> = log.iter().filter_map(|it| it["origin"].as_str()).collect();
    assert!(origins.len() == 10 && origins[0].is_ascii(), "{origins:?}");
    assert!(log.iter().any(|entry| entry["left_out"] == 15));
}

#[test]
fn running_out_of_descriptors_stops_no_game_and_passes() {
    for runtime in RUNTIMES {
        let mut command = Command::new("sh");
        command.args([
            "-c",
            r#"ulimit -n 48 && exec "$@""#,
            "sh",
            BINARY,
            runtime,
            "--workers=1",
        ]);
        let server = Serving::start(&mut command);
        let mut player = server.join();
        let crowd: Vec<_> = (0..60).map(|_| server.connect()).collect();
        find(&server.log, "ulimit -n");
        player.send(Message::text(r#"{"type":"Ping"}"#)).unwrap();
        expect(&mut player, "Pong");
        drop(crowd);
        assert_eq!(server.get("/health", ""), 200);
    }
}

#[test]
fn time_for_which_the_process_was_stopped_counts_against_nobody() {
    let server = Serving::start(lanternfish(&[]).env("LANTERNFISH__SERVER__PING_TIMEOUT", "5"));
    let mut player = server.join();
    server.signal("STOP");
    std::thread::sleep(Duration::from_secs(6));
    server.signal("CONT");
    assert_eq!(server.get("/health", ""), 200);
    player.send(Message::text(r#"{"type":"Ping"}"#)).unwrap();
    expect(&mut player, r#"\"Pong"#);
}

/// A server that has logged more than a pipe and its own queue hold, and that pipe.
fn with_unread_log() -> (Serving, impl Read + Send) {
    let mut command = lanternfish(&["--udp=0", "--http=0"]);
    command.env("LANTERNFISH__LOGGING__LEVEL", "debug");
    command.stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    let log = child.stderr.take().unwrap();
    let server = Serving::adopt(child, lines(std::io::empty()));
    for _ in 0..5000 {
        tungstenite::client(format!("ws://{}/v3/ws", server.http), server.connect()).unwrap();
    }
    (server, log)
}

#[test]
fn a_log_that_nobody_reads_does_not_keep_the_server_from_stopping() {
    let (mut server, _log) = with_unread_log();
    server.signal("TERM");
    assert!(server.succeeds());
}

#[test]
fn the_log_says_how_many_lines_it_dropped() {
    let (server, log) = with_unread_log();
    let log = lines(log);
    server.signal("TERM");
    assert!(find(&log, "fell behind").contains("dropped="));
}
