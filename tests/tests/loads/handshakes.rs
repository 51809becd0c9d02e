//! 2,000 handshakes at once, which the clients abandon once the server has done its part.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream, UdpSocket};
use std::process::{Command, Stdio};
use std::thread;

use lanternfish_core::Time;
use lanternfish_runtime::secure::{DtlsClient, Trust};
use lanternfish_tests::{Certificate, PATIENCE, Program, Serving};

use crate::harness::{LENGTH, lanternfish, measure, room};

const HANDSHAKES: u16 = 2000;

fn serve(key: &str) -> Serving {
    rlimit::increase_nofile_limit(u64::MAX).unwrap();
    let certificate = Certificate::generate();
    let (chain_path, key_path) = (certificate.chain_path(), certificate.key_path());
    if key == "RSA" {
        let mut openssl = Command::new("openssl");
        openssl.args("req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost".split(' '));
        openssl
            .arg("-out")
            .arg(&chain_path)
            .arg("-keyout")
            .arg(&key_path);
        assert!(openssl.stderr(Stdio::null()).status().unwrap().success());
    }
    let mut command = lanternfish();
    command
        .arg("--cert")
        .arg(chain_path)
        .arg("--key")
        .arg(key_path);
    Serving::start(command.arg("--allow-plaintext"))
}

/// The first record that OpenSSL sends, with a key share in the first of these groups.
fn client_hello(groups: &str) -> Vec<u8> {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let dial = format!("s_client -quiet -groups {groups} -connect {address}");
    let _openssl = Program::start(
        Command::new("openssl")
            .args(dial.split(' '))
            .stderr(Stdio::null()),
    );
    let mut hello = vec![0; 4096];
    let len = listener.accept().unwrap().0.read(&mut hello).unwrap();
    hello[..len].into()
}

#[test]
fn tls() {
    for (key, groups) in [
        ("P-256", "X25519"),
        ("RSA", "X25519"),
        ("RSA", "P-384:P-256"),
    ] {
        let (server, hello) = (serve(key), client_hello(groups));
        let name = format!("TLS, {key} key, {groups}");
        measure(&name, &[&server], &room(&server, "ROOM01", 8), || {
            let dial = |_| TcpStream::connect(&server.http).unwrap();
            let streams = Vec::from_iter((0..HANDSHAKES).map(dial));
            // The server may turn some away.
            streams.iter().for_each(|mut it| _ = it.write_all(&hello));
            thread::sleep(LENGTH);
            let is_answered = |mut stream: &TcpStream| {
                stream.set_read_timeout(Some(PATIENCE)).unwrap();
                let mut kind = [0];
                stream.read(&mut kind).is_ok() && kind == hello[..1]
            };
            assert!(streams.iter().any(is_answered));
        });
    }
}

#[test]
fn dtls() {
    let trust = Trust::dangerously_accept_any_certificate();
    for key in ["P-256", "RSA"] {
        let server = serve(key);
        let with_cookie = |index: u16| {
            let socket = UdpSocket::bind((Ipv4Addr::new(127, 0, 1, index as u8 % 128), 0)).unwrap();
            socket.connect(&server.udp).unwrap();
            socket.set_read_timeout(Some(PATIENCE)).unwrap();
            let mut client = DtlsClient::new(Time::ZERO, &trust, "localhost").unwrap();
            socket.send(&client.poll_transmit().unwrap()).unwrap();
            let mut cookie = [0; 256];
            let len = socket.recv(&mut cookie).unwrap();
            client.open(Time::ZERO, &mut cookie[..len], |_| {}).unwrap();
            (socket, client.poll_transmit().unwrap())
        };
        let hellos = Vec::from_iter((0..HANDSHAKES).map(with_cookie));
        let name = format!("DTLS, {key} key");
        measure(&name, &[&server], &room(&server, "ROOM01", 8), || {
            for (socket, hello) in &hellos {
                socket.send(hello).unwrap();
            }
            thread::sleep(LENGTH);
            let flight = hellos[0].0.recv(&mut [0; 2048]).unwrap();
            assert!(flight > 100, "only {flight} bytes");
        });
    }
}
