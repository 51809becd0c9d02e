//! Routes, upgrade requests, and clients that never finish one.

use std::io::{Read, Write};
use std::sync::Arc;

use lanternfish_runtime::http::{self, StatusCode};
use lanternfish_runtime::server::Count;
use lanternfish_tests::{Certificate, Driver, Setup, on_every_driver};

use crate::peers::{Player, opened_with, upgrade};

#[test]
fn each_route_answers() {
    let size = r#"{"max_outbound_message_size":8388608}"#;
    on_every_driver(|setup| {
        let server = setup.start();
        for (paths, body) in [
            (["/health", "/v2/health?probe=1"], "OK"),
            (["/readyz", "/v2/readyz"], ""),
            (["/v2/client-config", "/v3/client-config"], size),
        ] {
            for reply in paths.map(|path| server.get(path)) {
                assert_eq!((reply.status, &*reply.body), (200, body));
                assert_eq!(reply.header("cache-control"), Some("no-store"));
            }
        }
        assert_eq!(server.get("/elsewhere").status, 404);
        let head = server.request("HEAD /health HTTP/1.0\r\n\r\n");
        assert_eq!(
            (head.header("content-length"), &*head.body),
            (Some("2"), "")
        );
    });
}

#[test]
fn the_application_adds_routes_that_read_the_server() {
    on_every_driver(|setup| {
        let server = setup.start_with(|settings| {
            settings.routes = Some(Arc::new(|request, server| {
                let rooms = server.counters().core.rooms.rooms.to_string();
                let page = || http::text(StatusCode::OK, rooms.repeat(1 << 20));
                (request.uri().path() == "/rooms").then(page)
            }));
        });
        let _player = Player::join(&server, "p");
        assert!(server.get("/rooms").body == "1".repeat(1 << 20));
        assert_eq!(server.get("/other").status, 404);
    });
}

#[test]
fn upgrades_work_as_browsers_and_proxies_send_them() {
    let plain = upgrade("/v3/ws", "");
    let cookie = format!("Cookie: {}\u{e9}\r\n", "c".repeat(20_000));
    let requests = [
        plain.replace("Connection: Upgrade", "Connection: keep-alive, Upgrade"),
        plain.replace(
            "Connection: Upgrade",
            "connection: keep-alive\r\nCONNECTION:upgrade",
        ),
        plain.replace("Upgrade: websocket", "upgrade:  WebSocket "),
        plain.replace("Sec-WebSocket", "Sec-Websocket"),
        plain.replace("\r\n", "\n"),
        upgrade("/v2/ws?token=a%20b&x=|", ""),
        upgrade("/v3/ws/", ""),
        upgrade("http://game.example/neon", ""),
        upgrade("/v3/ws", "Sec-WebSocket-Extensions: permessage-deflate\r\n"),
        upgrade("/v3/ws", &cookie),
    ];
    on_every_driver(|setup| {
        let server = setup.start();
        for request in &requests {
            opened_with(&server, request);
        }
    });
}

#[test]
fn neon_selects_a_subprotocol_that_is_offered() {
    let server = Setup::new(Driver::Mio, 1).start();
    for (path, offered, selected) in [
        ("/neon", "base64, binary", Some("binary")),
        ("/neon", "My.Game, other", Some("My.Game")),
        ("/neon", "no token", None),
        ("/v3/ws", "signalfish.tokenbinding.v2", None),
    ] {
        let header = format!("Sec-WebSocket-Protocol: {offered}\r\n");
        let reply = server.request(&upgrade(path, &header));
        let answer = (reply.status, reply.header("sec-websocket-protocol"));
        assert_eq!(answer, (101, selected));
    }
}

#[test]
fn each_bad_request_is_refused_with_its_cause() {
    let plain = upgrade("/v3/ws", "");
    let cases = [
        (plain.replace("Upgrade: websocket\r\n", ""), 400, "proxy"),
        (
            plain.replace("Connection: Upgrade", "Connection: close"),
            400,
            "proxy",
        ),
        (plain.replace("HTTP/1.1", "HTTP/1.0"), 400, "HTTP/1.1"),
        (plain.replace("Version: 13", "Version: 8"), 426, "13"),
        (plain.replace("ZQ==", ""), 400, "Key"),
        (plain.replace("game.example", "a b\""), 400, "Host"),
        (plain.replace("GET", "POST"), 405, "GET"),
        ("\x16\x03\x01 a TLS hello".into(), 400, "not an HTTP"),
        (format!("PROXY UNKNOWN\r\n{plain}"), 400, "proxy_protocol"),
        (upgrade("/v3/ws", &"A: b\r\n".repeat(200)), 431, "headers"),
        (format!("GET /{}", "a".repeat(100_000)), 431, "bytes"),
    ];
    on_every_driver(|setup| {
        let server = setup.start();
        for (request, status, cause) in &cases {
            let reply = server.request(request);
            assert!(
                reply.status == *status && reply.body.contains(cause),
                "{reply:?}"
            );
        }
        assert_eq!(server.count(Count::RequestsRefused), cases.len() as u64);
    });
}

#[test]
fn origins_decide_upgrades_and_cors() {
    let listed = Some("https://Play.example/, http://b.example:8080");
    let cases = [
        (None, "https://game.example", true),
        (None, "http://localhost:5173", true),
        (None, "http://127.0.0.1:1", true),
        (None, "https://localhost.evil.example", false),
        (None, "null", false),
        (None, "http://localhost\r\nOrigin: http://localhost", false),
        (listed, "https://play.example", true),
        (listed, "http://b.example:8080", true),
        (listed, "https://game.example", true),
        (listed, "ws://game.example:80", true),
        (listed, "https://game.example.evil.example", false),
        (listed, "http://play.example", false),
        (listed, "http://localhost:5173", false),
        (Some("*"), "null", true),
    ];
    on_every_driver(|setup| {
        for (setting, origin, allowed) in cases {
            let setting = setting.map(String::from);
            let server = setup.start_with(|it| it.config.security.cors_origins = setting);
            let header = format!("Origin: {origin}\r\n");
            let status = server.request(&upgrade("/v3/ws", &header)).status;
            assert_eq!(status, if allowed { 101 } else { 403 }, "{origin}");
            let request = upgrade("/v3/client-config", &header);
            for path in ["/health", "/readyz"] {
                let probe = server.request(&upgrade(path, &header));
                assert_eq!(probe.header("access-control-allow-origin"), Some("*"));
            }
            for request in [request.replace("GET", "OPTIONS"), request] {
                let reply = server.request(&request);
                let granted = reply.header("access-control-allow-origin");
                assert_eq!(granted, allowed.then_some(origin));
            }
        }
    });
}

#[test]
fn half_sent_requests_time_out_and_websockets_do_not() {
    on_every_driver(|setup| {
        let server = setup.start_with(|it| it.config.websocket.http_header_read_timeout_secs = 1);
        let mut player = Player::join(&server, "p");
        let [silent, mut halfway] = [server.tcp_stream(), server.tcp_stream()];
        halfway.write_all(b"GET /v3/ws HTTP/1.1\r\nHo").unwrap();
        for mut stream in [silent, halfway] {
            assert_eq!(stream.read(&mut [0]).unwrap(), 0);
        }
        server.wait_for(Count::RequestTimeouts, 2);
        player.send("Ping", serde_json::Value::Null);
        player.expect("Pong");
    });
}

#[test]
fn one_address_cannot_hold_many_unfinished_requests() {
    for driver in [Driver::Mio, Driver::Tokio] {
        let setup = Setup::new(driver, 1);
        let server = setup.start_with(|it| it.config.security.max_connections_per_ip = 64);
        let idle: Vec<_> = (0..70).map(|_| server.tcp_stream()).collect();
        server.wait_for(Count::Shed, 6);
        drop(idle);
        server.wait_for(Count::Closed, 70);
        assert_eq!(server.count(Count::Shed), 6);
        assert_eq!(server.get("/health").status, 200);
    }
}

#[test]
fn an_encrypted_port_takes_plaintext_only_for_health_checks_unless_allowed() {
    let certificate = Certificate::generate();
    on_every_driver(|setup| {
        for allowed in [false, true] {
            let server = setup.start_with(|settings| {
                certificate.install(settings);
                settings.allow_plaintext = allowed;
            });
            assert_eq!(server.get("/readyz").status, 200);
            let reply = server.request(&upgrade("/v3/ws", ""));
            assert_eq!(reply.status, if allowed { 101 } else { 403 });
            assert_eq!(reply.body.contains("wss://"), !allowed);
        }
    });
}
