//! OpenSSL, Java, wolfSSL and Mbed TLS at the other end.

use std::io::{ErrorKind, Read, Write};
use std::net::SocketAddr;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::mpsc;

use lanternfish_core::Transport;
use lanternfish_core::neon::wire::{Body, Packet};
use lanternfish_core::neon::{CloseReason, Event, HOST};
use lanternfish_mio::{Address, Trust};
use lanternfish_runtime::secure::{DtlsDrop, HandshakeStep};
use lanternfish_tests::{Driver, PATIENCE, Setup, TestServer, on_every_driver, wait_until};

use crate::editing_proxy::editing_proxy;
use crate::openssl_files::{file, identity};
use crate::support::{Client, EchoHost, Nat, address_of, named};

/// An `openssl` process, which is killed when dropped.
struct OpenSsl {
    child: Child,
    output: mpsc::Receiver<u8>,
}

impl OpenSsl {
    fn run(arguments: &str) -> Self {
        let mut child = (Command::new("openssl").args(arguments.split_whitespace()))
            .current_dir(file(""))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let (sender, output) = mpsc::channel();
        let stdout = std::io::BufReader::new(child.stdout.take().unwrap());
        std::thread::spawn(move || {
            (stdout.bytes()).try_for_each(|byte| sender.send(byte.ok()?).ok())
        });
        Self { child, output }
    }

    fn client(at: SocketAddr, options: &str) -> Self {
        Self::run(&format!(
            "s_client -connect {at} -quiet -CAfile ca.pem -verify_return_error \
             -verify_hostname localhost {options}"
        ))
    }

    fn write(&mut self, bytes: &[u8]) {
        self.child.stdin.as_ref().unwrap().write_all(bytes).unwrap();
    }

    /// The output up to the next `wanted`.
    #[track_caller]
    fn read_until(&self, wanted: &[u8]) -> Vec<u8> {
        let mut read = Vec::new();
        while !read.ends_with(wanted) {
            read.push(self.output.recv_timeout(PATIENCE).unwrap());
        }
        read.truncate(read.len() - wanted.len());
        read
    }

    /// Sends a packet, and waits for the payload of `answer`, so that each write is one record.
    #[track_caller]
    fn ask(&mut self, (sender, to, body): (u8, u8, Body<'_>), answer: &[u8]) {
        self.write(&Packet::new(sender, to, body).to_vec());
        self.read_until(answer);
    }

    #[track_caller]
    fn register(&mut self) {
        self.ask((HOST, 0, register(1)), &TOKEN.to_le_bytes());
    }
}

impl Drop for OpenSsl {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

const TOKEN: u64 = 0x0123_4567_89AB_CDEF;

fn register(session: i32) -> Body<'static> {
    let token = TOKEN;
    Body::HostRegister { session, token }
}

fn game(payload: &[u8]) -> Body<'_> {
    let packet_type = 0x10;
    Body::Game {
        packet_type,
        payload,
    }
}

fn accept(client: u8) -> Body<'static> {
    Body::ConnectAccept {
        client,
        session: 1,
        token: TOKEN,
        tag: None,
    }
}

fn serve(setup: Setup, key: &str) -> TestServer {
    setup.start_with(|settings| settings.identity = Some(identity(key)))
}

#[test]
fn openssl_hosts_and_joins_a_session_with_both_key_types() {
    on_every_driver(|setup| {
        for key in ["ec", "rsa"] {
            let server = serve(setup, key);
            let mut host = OpenSsl::client(server.udp_addr(), "-dtls1_2");
            host.register();
            // At this MTU the hello comes in fragments.
            let mut guest = OpenSsl::client(server.udp_addr(), "-dtls1_2 -mtu 256");
            let request = Body::ConnectRequest {
                version: 1,
                name: "Ada",
                session: 1,
                game: 0,
            };
            guest.write(&Packet::new(0, HOST, request).to_vec());
            host.read_until(b"Ada");
            host.write(&Packet::new(HOST, 0, accept(2)).to_vec());
            guest.read_until(&TOKEN.to_le_bytes());

            guest.write(&Packet::new(2, HOST, game(b"to the host")).to_vec());
            host.read_until(b"to the host");
            host.write(&Packet::new(HOST, 2, game(b"to the guest")).to_vec());
            guest.read_until(b"to the guest");
        }
    });
}

#[test]
fn openssl_joins_our_host() {
    on_every_driver(|setup| {
        let server = serve(setup, "ec");
        let host = EchoHost::start(setup.driver, &address_of(&server, Transport::Dtls));
        let mut guest = OpenSsl::client(server.udp_addr(), "-dtls1_2");
        let request = Body::ConnectRequest {
            version: 1,
            name: "Ada",
            session: 1,
            game: 0,
        };
        guest.ask((0, HOST, request), &[2, 1, 0, 0, 0]);
        host.expect(&Event::Joined {
            id: 2,
            name: "Ada".into(),
        });
        guest.ask((2, HOST, game(b"echo")), b"echo");
    });
}

#[test]
fn openssl_completes_at_20_percent_loss_in_datagrams_of_1200_bytes() {
    on_every_driver(|setup| {
        let server = serve(setup, "rsa");
        let nat = Nat::before(server.udp_addr());
        nat.state.lose_one_in.store(5, SeqCst);
        let _client = OpenSsl::client(nat.inside, "-dtls1_2 -mtu 1400");
        let handshakes = || server.counters().dtls.unwrap().handshakes;
        wait_until("it completes", || {
            handshakes().get(HandshakeStep::Completed) == 1
        });
        assert_eq!(nat.state.longest.load(SeqCst), 1200);
    });
}

#[test]
fn openssl_is_refused_cbc_and_dtls_1_0() {
    let server = serve(Setup::new(Driver::Mio, 1), "rsa");
    let _cbc = OpenSsl::client(server.udp_addr(), "-dtls1_2 -cipher ECDHE-RSA-AES256-SHA");
    let _old = OpenSsl::client(server.udp_addr(), "-dtls1 -cipher ALL:@SECLEVEL=0");
    let handshakes = || server.counters().dtls.unwrap().handshakes;
    wait_until("both fail", || handshakes().get(HandshakeStep::Failed) >= 2);
    assert_eq!(handshakes().get(HandshakeStep::Completed), 0);
}

#[test]
fn openssl_reaches_the_http_routes_over_tls() {
    on_every_driver(|setup| {
        for (key, version) in [("ec", "-tls1_2"), ("rsa", "-tls1_3")] {
            let server = serve(setup, key);
            let mut client = OpenSsl::client(server.http_addr(), version);
            client.write(b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n");
            client.read_until(b"\r\n\r\nOK");
        }
    });
}

/// `s_server`, which takes one client, and its port.
fn openssl_server(key: &str) -> (OpenSsl, u16) {
    let server = OpenSsl::run(&format!(
        "s_server -dtls1_2 -accept 127.0.0.1:0 -cert {key}.pem -cert_chain middle.pem -key {key}.key"
    ));
    server.read_until(b"ACCEPT 127.0.0.1:");
    let port = String::from_utf8(server.read_until(b"\n")).unwrap();
    (server, port.trim().parse().unwrap())
}

fn dial(driver: Driver, host: &str, port: u16, trust: Trust) -> Client {
    let address: Address = format!("dtls://{host}:{port}").parse().unwrap();
    Client::connect(driver, &address.trusting(trust), named("Lovelace"))
}

#[test]
fn our_client_completes_against_openssl() {
    for (driver, key) in [
        (Driver::Mio, "ec"),
        (Driver::Tokio, "rsa"),
        (Driver::Mio, "p384"),
    ] {
        let (mut server, port) = openssl_server(key);
        let trust = Trust::ca_file(file("ca.pem")).unwrap();
        let mut client = dial(driver, "localhost", port, trust);
        let relay = std::thread::spawn(move || {
            server.read_until(b"Lovelace");
            let (reason, tag) = ("from OpenSSL", None);
            server.write(&Packet::new(0, 0, Body::ConnectDeny { reason, tag }).to_vec());
            server
        });
        let denied = Event::Closed(CloseReason::Denied("from OpenSSL".into()));
        assert_eq!(client.next(PATIENCE).unwrap(), Some(denied));
        relay.join().unwrap();
    }
}

#[test]
fn our_client_refuses_openssl_under_a_wrong_name_ca_or_pin() {
    let ca = |name| Trust::ca_file(file(name)).unwrap();
    for driver in [Driver::Mio, Driver::Tokio] {
        for (host, trust, cause) in [
            ("127.0.0.1", ca("ca.pem"), "not valid for name"),
            ("localhost", ca("self.pem"), "no trusted CA"),
            (
                "localhost",
                Trust::pin(identity("rsa").fingerprint()),
                "pinned",
            ),
        ] {
            let (_server, port) = openssl_server("ec");
            let error = dial(driver, host, port, trust).failure();
            assert_eq!(error.kind(), ErrorKind::PermissionDenied);
            assert!(error.to_string().contains(cause), "{error}");
        }
    }
}

#[test]
fn java_connects_again_with_a_session_id() {
    let hex = |body| {
        let bytes = Packet::new(HOST, 0, body).to_vec();
        bytes
            .iter()
            .map(|byte| format!("{byte:02x}"))
            .collect::<String>()
    };
    for (driver, key) in [(Driver::Mio, "ec"), (Driver::Tokio, "rsa")] {
        let server = serve(Setup::new(driver, 1), key);
        let output = Command::new("java")
            .arg(concat!(
                env!("CARGO_MANIFEST_DIR"),
                "/tests/secure/DtlsHost.java"
            ))
            .arg(server.udp_addr().port().to_string())
            .arg(file("ca.pem"))
            .args([hex(register(1)), hex(register(2))])
            .output()
            .unwrap();
        let printed = String::from_utf8_lossy(&output.stdout);
        let accepts = (printed.lines()).filter_map(|line| line.split_once(" 454e0102"));
        let session_id_lengths: Vec<_> = accepts.map(|(length, _)| length).collect();
        assert_eq!(session_id_lengths, ["0", "32"], "{output:?}");
    }
}

/// A way to the server on which the first cookie is spoiled, as a restart or a long pause would.
fn with_stale_cookie(server: &TestServer) -> SocketAddr {
    let mut flip = 1;
    editing_proxy(server.udp_addr(), move |_, datagram| {
        *datagram.last_mut().unwrap() ^= std::mem::take(&mut flip);
    })
}

fn stale_cookies(server: &TestServer) -> u64 {
    (server.counters().dtls.unwrap().drops).get(DtlsDrop::BadCookie)
}

#[test]
fn openssl_completes_after_a_stale_cookie() {
    let server = serve(Setup::new(Driver::Mio, 1), "ec");
    OpenSsl::client(with_stale_cookie(&server), "-dtls1_2").register();
    assert_ne!(stale_cookies(&server), 0);
}

/// Builds `dtls_host.c`, and returns a check that it can host a session at an address.
fn c_host(name: &str, flags: &str) -> impl Fn(SocketAddr, i32) + use<> {
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/secure/dtls_host.c");
    let (program, mut cc) = (file(name), Command::new("cc"));
    let built = cc
        .arg(source)
        .arg("-o")
        .arg(&program)
        .args(flags.split(' '));
    assert!(built.status().unwrap().success());
    move |at, session| {
        let mut child = (Command::new(&program)
            .arg(at.port().to_string())
            .arg(file("ca.pem")))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
        let packet = Packet::new(HOST, 0, register(session)).to_vec();
        child.stdin.take().unwrap().write_all(&packet).unwrap();
        let output = child.wait_with_output().unwrap();
        assert!(output.status.success(), "{output:?}");
        let answer = Packet::parse(&output.stdout).unwrap().body;
        assert!(matches!(answer, Body::ConnectAccept { .. }), "{answer:?}");
    }
}

fn server_for_each_key() -> impl Iterator<Item = TestServer> {
    let kinds = [
        (Driver::Mio, "ec"),
        (Driver::Tokio, "rsa"),
        (Driver::Mio, "p384"),
    ];
    (kinds.into_iter()).map(|(driver, key)| serve(Setup::new(driver, 1), key))
}

/// wolfSSL 5.5 takes no second cookie: it fails with `DUPLICATE_MSG_E`.
#[test]
fn wolfssl_hosts_a_session() {
    let host = c_host("wolfssl", "-DWITH_WOLFSSL -lwolfssl");
    server_for_each_key().for_each(|server| host(server.udp_addr(), 1));
}

#[test]
fn mbed_tls_hosts_a_session_even_after_a_stale_cookie() {
    let host = c_host("mbedtls", "-lmbedtls -lmbedx509 -lmbedcrypto");
    for server in server_for_each_key() {
        host(server.udp_addr(), 1);
        host(with_stale_cookie(&server), 2);
        assert_ne!(stale_cookies(&server), 0);
    }
}
