//! The manual's HAProxy configuration, on a real HAProxy.

use std::io::Write;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::process::Command;
use std::sync::Arc;

use lanternfish_runtime::http::{self, Client, StatusCode};
use lanternfish_tests::{Certificate, Driver, PATIENCE, Program, Reply, Setup, wait_until};
use serde_json::json;
use socket2::{Domain, Socket, Type};

use crate::peers::{upgrade, upgraded};

const LOG: &str = "log stdout format raw local0";
const FORGED: &str = "X-Forwarded-For: 192.0.2.66\r\nX-Forwarded-Proto: https\r\n";

/// Sends a request from another address than the balancer's.
fn send(balancer: SocketAddr, request: &str) -> TcpStream {
    let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
    let source = SocketAddr::from(([127, 0, 0, 7], 0));
    socket.bind(&source.into()).unwrap();
    socket.connect(&balancer.into()).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    (&socket).write_all(request.as_bytes()).unwrap();
    socket.into()
}

#[test]
fn haproxy_names_the_client_carries_a_game_and_notices_a_drain() {
    for version in ["send-proxy-v2", "send-proxy"] {
        let certificate = Certificate::generate();
        let server = Setup::new(Driver::Mio, 2).start_with(|settings| {
            certificate.install(settings);
            (settings.proxy_protocol, settings.allow_plaintext) = (true, true);
            settings.config.server.drain_grace_secs = 3600;
            settings.config.security.trusted_proxies =
                vec!["127.0.0.1".to_string().try_into().unwrap()];
            settings.routes = Some(Arc::new(|request, _| {
                let client = request.extensions().get::<Client>()?;
                let seen = format!("seen {} {}\n", client.address, client.encrypted);
                Some(http::text(StatusCode::OK, seen))
            }));
        });
        let free_port = TcpListener::bind("127.0.0.1:0").and_then(|it| it.local_addr());
        let balancer = free_port.unwrap();
        let manual = include_str!("../../../docs/deploy/haproxy.cfg")
            .replace("bind :443", &format!("bind {balancer}\n{LOG}"))
            .replace("10.0.0.1:3536", &server.http_addr().to_string())
            .replace("send-proxy-v2", version);
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, manual).unwrap();
        let haproxy = Program::start(Command::new("/usr/sbin/haproxy").arg("-f").arg(file.path()));
        wait_until("it listens", || TcpStream::connect(balancer).is_ok());

        let seen = Reply::read(&mut send(balancer, &upgrade("/who", FORGED))).body;
        assert_eq!(seen.trim(), "seen 127.0.0.7 false");
        let dial = format!("s_client -quiet -crlf -bind 127.0.0.8:0 -connect {balancer}");
        let tls = Program::start(Command::new("openssl").args(dial.split(' ')));
        tls.command("GET /who HTTP/1.1\nX-Forwarded-For: 192.0.2.66\n");
        assert_eq!(tls.expect("seen"), "127.0.0.8 true");
        let direct = server.get("/who");
        assert!(direct.status == 400 && direct.body.contains("PROXY header"));

        let [mut a, mut b] = ["a", "b"].map(|name| {
            let mut player = upgraded(send(balancer, &upgrade("/v3/ws", "")));
            let room = json!({"game_name": "g", "room_code": "ABCDEF", "player_name": name});
            player.send("JoinRoom", room);
            player.expect("RoomJoined");
            player
        });
        server.drain();
        let down = haproxy.expect("Server lanternfish/one is DOWN,");
        assert!(down.contains("503"), "{down}");
        a.play(json!("on"));
        assert_eq!(b.expect("GameData")["data"], "on");
    }
}
