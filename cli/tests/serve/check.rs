//! `lanternfish check`, against servers that are broken in each way that it knows.

use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream, UdpSocket};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread;

use lanternfish_runtime::server::Settings;
use lanternfish_tests::{Certificate, Driver, PATIENCE, Setup, TestServer, on_every_driver};
use serde_json::{Value, json};

use crate::process::lanternfish;

fn start(change: impl FnOnce(&mut Settings)) -> TestServer {
    Setup::new(Driver::Mio, 1).start_with(change)
}

fn configured(config: Value) -> TestServer {
    start(|it| it.config = serde_json::from_value(config).unwrap())
}

fn check(url: &str, flags: &[&str]) -> (bool, String) {
    let output = lanternfish(&["check", url]).args(flags).output().unwrap();
    let report = String::from_utf8(output.stdout).unwrap();
    (output.status.success(), report)
}

#[track_caller]
fn passes(url: &str, flags: &[&str], last_step: &str) {
    let (passed, report) = check(url, &[flags, &["--timeout", "20"]].concat());
    let steps = report.lines().filter_map(|line| line.strip_prefix("ok"));
    let steps = Vec::from_iter(steps.filter_map(|line| line.split_whitespace().next()));
    assert_eq!(
        steps,
        ["WebSocket", "Origin", "Rooms", "/neon", "STUN", last_step],
        "{report}"
    );
    assert!(passed);
}

/// The first failure is at `step`, and its cause has these words.
#[track_caller]
fn blames(url: &str, flags: &[&str], step: &str, cause: &str) {
    let (passed, report) = check(url, flags);
    let mut lines = report.lines().skip_while(|line| !line.starts_with("FAIL"));
    let failed = lines.next().and_then(|line| line.split_whitespace().nth(1));
    assert_eq!(failed, Some(step), "{report}");
    assert!(lines.next().unwrap().contains(cause), "{report}");
    assert!(!passed);
}

/// Serves each connection with `serve`, which is given the request's head. Returns the URL.
fn listen(serve: impl Fn(String, TcpStream) + Send + Copy + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten().take(20) {
            let mut head = [0; 4096];
            let len = stream.read(&mut head).unwrap();
            thread::spawn(move || serve(String::from_utf8_lossy(&head[..len]).into(), stream));
        }
    });
    url
}

fn proxy(server: SocketAddr, rewrite: fn(String) -> String) -> String {
    listen(move |head, client| forward(&rewrite(head), &client, server))
}

fn forward(head: &str, client: &TcpStream, server: SocketAddr) {
    let upstream = TcpStream::connect(server).unwrap();
    (&upstream).write_all(head.as_bytes()).unwrap();
    let pipe = |mut from: &TcpStream, mut to: &TcpStream| {
        let _ = io::copy(&mut from, &mut to);
        let _ = to.shutdown(Shutdown::Write);
    };
    thread::scope(|scope| {
        scope.spawn(|| pipe(client, &upstream));
        pipe(&upstream, client);
    });
}

#[test]
fn a_sound_server_passes_with_and_without_encryption() {
    let certificate = Certificate::generate();
    let ca = certificate.chain_path();
    on_every_driver(|setup| {
        passes(&setup.start().http_addr().to_string(), &[], "UDP");
        let server = setup.start_with(|it| certificate.install(it));
        passes(&server.url("/"), &["--ca", ca.to_str().unwrap()], "DTLS");
    });
}

#[test]
fn certificates_and_schemes() {
    let certificate = Certificate::generate();
    let (secure, plain) = (start(|it| certificate.install(it)), start(|_| {}));
    let pin = Certificate::generate().identity().fingerprint().to_string();
    blames(&secure.url(""), &[], "WebSocket", "certificate");
    blames(
        &secure.url(""),
        &["--pin", &pin],
        "WebSocket",
        "certificate",
    );
    blames(
        &secure.http_addr().to_string(),
        &[],
        "WebSocket",
        "use https://",
    );
    blames(
        &format!("https://{}", plain.http_addr()),
        &[],
        "WebSocket",
        "use http://",
    );
    blames(
        &format!("udp://{}", plain.udp_addr()),
        &[],
        "WebSocket",
        "http://",
    );
}

#[test]
fn a_port_that_is_closed_silent_or_someone_elses() {
    let closed = socket2::Socket::new(socket2::Domain::IPV4, socket2::Type::STREAM, None).unwrap();
    closed
        .bind(&SocketAddr::from(([127, 0, 0, 1], 0)).into())
        .unwrap();
    let closed = closed.local_addr().unwrap().as_socket().unwrap();
    blames(&closed.to_string(), &[], "WebSocket", "not running");
    let silent = listen(|_, _stream| thread::sleep(PATIENCE));
    blames(&silent, &["--timeout", "1"], "WebSocket", "firewall");
    for (answer, cause) in [
        (
            "HTTP/1.1 502 Bad Gateway\r\n\r\n",
            "cannot reach the server",
        ),
        ("HTTP/1.1 301 Moved\r\n\r\n", "redirect"),
        ("HTTP/1.1 200 OK\r\n\r\nWelcome", "other than Lanternfish"),
        (
            "HTTP/1.1 403 Forbidden\r\n\r\nonly the server's trusted proxies",
            "lacks this address",
        ),
        ("SSH-2.0-OpenSSH\r\n", "something else"),
    ] {
        let url = listen(move |_, mut stream| stream.write_all(answer.as_bytes()).unwrap());
        blames(&url, &[], "WebSocket", cause);
    }
}

#[test]
fn proxies_that_mangle_requests() {
    let server = start(|_| {});
    let stripping = proxy(server.http_addr(), |head| {
        head.replace("Upgrade: websocket\r\n", "")
    });
    blames(&stripping, &[], "WebSocket", "strips the upgrade");
    blames(&server.url("/play"), &[], "WebSocket", "path prefix");
    let partial = proxy(server.http_addr(), |head| head.replace("/neon", "/other"));
    blames(&partial, &[], "/neon", "not for /neon");

    let certificate = Certificate::generate();
    let secure = start(|it| {
        it.config = serde_json::from_value(json!({"security": {"trusted_proxies": ["127.0.0.1"]}}))
            .unwrap();
        certificate.install(it);
    });
    blames(
        &proxy(secure.http_addr(), |head| head),
        &[],
        "/neon",
        "X-Forwarded-Proto",
    );
}

#[test]
fn a_proxy_that_cuts_websockets_off_or_spreads_them_over_two_servers() {
    let cutting = listen(|_, mut stream| stream.write_all(b"HTTP/1.1 101 OK\r\n\r\n").unwrap());
    blames(&cutting, &[], "Rooms", "cuts off");

    static TURN: AtomicUsize = AtomicUsize::new(0);
    let servers = [start(|_| {}), start(|_| {})];
    let addresses = servers.each_ref().map(TestServer::http_addr);
    let balancer = listen(move |head, client| {
        forward(&head, &client, addresses[TURN.fetch_add(1, SeqCst) % 2])
    });
    blames(&balancer, &[], "Rooms", "not one cluster");
}

#[test]
fn origins() {
    let server = configured(json!({"security": {"cors_origins": "https://game.example"}}));
    let url = server.url("");
    blames(
        &url,
        &["--origin", "https://other.example"],
        "Origin",
        "cors_origins",
    );
    passes(
        &url,
        &["--origin", "https://game.example/play/index.html"],
        "UDP",
    );
    passes(&url, &[], "UDP");
}

#[test]
fn udp_that_is_blocked_filtered_or_sent_elsewhere() {
    let firewall = UdpSocket::bind("127.0.0.1:0").unwrap();
    let behind = |port| start(|it| it.public_udp_port = Some(port));
    let server = behind(firewall.local_addr().unwrap().port());
    blames(&server.url(""), &["--timeout", "2"], "STUN", "is blocked");

    firewall.set_read_timeout(Some(PATIENCE)).unwrap();
    thread::spawn(move || {
        let mut datagram = [0; 2048];
        while let Ok((len, from)) = firewall.recv_from(&mut datagram) {
            if let Some(answer) = lanternfish_runtime::stun::answer(&datagram[..len], from) {
                let _ = firewall.send_to(&answer, from);
            }
        }
    });
    blames(
        &server.url(""),
        &["--timeout", "2"],
        "UDP",
        "all that are not STUN",
    );
    let misled = behind(server.udp_addr().port());
    blames(&misled.url(""), &[], "UDP", "another server");
}

#[test]
fn refusals() {
    let apps = json!([{"app_id": "ours", "app_name": "Ours"}]);
    let server = configured(json!({"security": {"allowed_apps": apps}}));
    blames(&server.url(""), &[], "Rooms", "--app");
    passes(&server.url(""), &["--app", "ours"], "UDP");
    let tokens = ["--app", "ours", "--connect-tokens", "stale", "stale"];
    blames(&server.url(""), &tokens, "Rooms", "fresh --connect-tokens");

    let server = configured(json!({"protocol": {"max_protocol_version": 2}}));
    blames(&server.url(""), &[], "Rooms", "protocol 2");
    let server = configured(json!({"security": {"max_connections_per_ip": 1}}));
    blames(&server.url(""), &[], "Rooms", "trusted_proxies");

    let server = configured(json!({"protocol": {"max_game_name_length": 4}}));
    blames(
        &server.url(""),
        &[],
        "Rooms",
        "a rule in the server's settings",
    );

    let server = start(|_| {});
    let _keeps_it_up = server.websocket("/v3/ws");
    lanternfish_tests::wait_until("it is in", || server.counters().core.rooms.connections == 1);
    server.drain();
    blames(&server.url(""), &[], "WebSocket", "draining");
}
