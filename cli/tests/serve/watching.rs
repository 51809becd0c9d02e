//! `/metrics` and the data behind `/status`.

use std::io::Write;
use std::net::{TcpStream, UdpSocket};

use lanternfish_tests::{Reply, wait_until};
use serde_json::{Value, json};

use crate::process::{Serving, find, lanternfish};

const GUARDED: [&str; 4] = ["/metrics", "/metrics/prom", "/status", "/status/data"];

fn serve(key: &str, value: &str) -> Serving {
    Serving::start(lanternfish(&[]).env(format!("LANTERNFISH__SECURITY__{key}"), value))
}

fn get(server: &Serving, path: &str, authorization: &str) -> Reply {
    let mut stream = TcpStream::connect(&server.http).unwrap();
    let request =
        format!("GET {path} HTTP/1.1\r\nHost: a\r\nAuthorization: {authorization}\r\n\r\n");
    stream.write_all(request.as_bytes()).unwrap();
    Reply::read(&mut stream)
}

#[test]
fn only_the_token_admits() {
    let server = serve("METRICS_AUTH_TOKEN", "hunter2\n");
    for path in GUARDED {
        for wrong in [
            "",
            "Bearer",
            "Bearer hunter",
            "Bearer hunter22",
            "Basic  hunter2",
            "hunter2",
        ] {
            let reply = get(&server, path, wrong);
            assert_eq!(
                (reply.status, reply.header("www-authenticate")),
                (401, Some("Bearer"))
            );
        }
        for right in ["Bearer hunter2", "bearer  hunter2"] {
            assert_eq!(get(&server, path, right).status, 200);
        }
    }
    assert!(!find(&server.banner, "Status").contains("hunter2"));
}

#[test]
fn a_generated_token_is_kept_out_of_pipes() {
    let server = Serving::start(&mut lanternfish(&[]));
    assert!(
        find(&server.banner, "Status")
            .ends_with("/status (locked until you set security.metrics_auth_token)")
    );
    assert_eq!(
        GUARDED.map(|path| get(&server, path, "Bearer ").status),
        [401; 4]
    );
}

#[test]
fn metrics_count_a_game_with_labels_that_never_grow() {
    let server = serve("REQUIRE_METRICS_AUTH", "false");
    let scrape = || {
        let body = get(&server, "/metrics", "").body;
        let samples = body.lines().filter(|line| !line.starts_with('#'));
        let samples = samples.map(|line| line.rsplit_once(' ').unwrap());
        Vec::from_iter(
            samples.map(|(name, value)| (name.to_owned(), value.parse::<f64>().unwrap())),
        )
    };
    let before = scrape();
    let check = lanternfish(&["check", &server.http, "--timeout", "20"]).output();
    assert!(check.unwrap().status.success());
    UdpSocket::bind("127.0.0.1:0")
        .unwrap()
        .send_to(b"x", &server.udp)
        .unwrap();
    for name in [
        r#"messages_total{direction="in",transport="udp"}"#,
        r#"messages_total{direction="out",transport="rooms"}"#,
        r#"bytes_total{direction="out",transport="ws"}"#,
        r#"drops_total{layer="neon",reason="malformed"}"#,
        r#"plans_total{rung="relay"}"#,
        r#"io_events_total{event="stun_answered"}"#,
        "loop_seconds_total",
        "rooms",
    ] {
        let is_counted =
            |(it, value): &(String, f64)| *it == format!("lanternfish_{name}") && *value > 0.0;
        wait_until(name, || scrape().iter().any(is_counted));
    }
    let names = |samples: Vec<(String, f64)>| Vec::from_iter(samples.into_iter().map(|it| it.0));
    assert_eq!(names(before), names(scrape()));
}

#[test]
fn the_status_lists_only_so_many_rooms_but_finds_any() {
    let server = serve("REQUIRE_METRICS_AUTH", "false");
    let _players = Vec::from_iter((0..120).map(|room| {
        let mut player = tungstenite::connect(format!("ws://{}/v2/ws", server.http)).unwrap().0;
        let data = json!({"game_name": "a game", "player_name": "Ann", "room_code": format!("R{room:05}")});
        player.send(json!({"type": "JoinRoom", "data": data}).to_string().into()).unwrap();
        assert!(player.read().unwrap().to_text().unwrap().contains("RoomJoined"));
        player
    }));
    let rooms =
        |path| serde_json::from_str::<Value>(&get(&server, path, "").body).unwrap()["rooms"].take();
    assert_eq!(rooms("/status/data").as_array().unwrap().len(), 20);
    let found = rooms("/status/data?find=a+game%2Fr00003");
    assert_eq!(
        (&found[0]["code"], &found[0]["players"][0]["name"]),
        (&json!("R00003"), &json!("Ann"))
    );
}
