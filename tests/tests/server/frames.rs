//! WebSocket framing, good and bad.

use std::io::Write;

use lanternfish_runtime::server::Count;
use lanternfish_tests::{on_every_driver, wait_until};
use serde_json::json;
use tungstenite::Message;
use tungstenite::protocol::CloseFrame;

use crate::peers::{Player, frame, opened_with, upgrade, upgraded};

const PING: &[u8] = br#"{"type":"Ping"}"#;

#[test]
fn the_first_frame_may_share_the_requests_segment() {
    on_every_driver(|setup| {
        let server = setup.start();
        let bytes = [upgrade("/v2/ws", "").into_bytes(), frame(0x81, PING)].concat();
        assert_eq!(opened_with(&server, bytes).next()["type"], "Pong");
    });
}

#[test]
fn a_request_and_fragments_may_be_split_at_every_byte() {
    on_every_driver(|setup| {
        let server = setup.start();
        let bytes = [
            upgrade("/v3/ws", "").into_bytes(),
            frame(0x01, &PING[..4]),
            frame(0x89, b"between"),
            frame(0x00, b""),
            frame(0x80, &PING[4..]),
        ];
        let mut stream = server.tcp_stream();
        for byte in bytes.concat() {
            let turns = server.count(Count::Turns);
            stream.write_all(&[byte]).unwrap();
            server.wait_for(Count::Turns, turns + 1);
        }
        let mut player = upgraded(stream);
        assert_eq!(player.0.read().unwrap(), Message::Pong("between".into()));
        assert_eq!(player.next()["type"], "Pong");
    });
}

#[test]
fn each_bad_frame_is_closed_with_its_code() {
    let huge = [&[0x81, 0xff][..], &(1_u64 << 40).to_be_bytes()].concat();
    // On this route the limit allows for a member's checkpoint.
    let endless = [frame(0x01, b""), frame(0x00, &[b' '; 125]).repeat(4300)].concat();
    let cases = [
        ("unmasked", vec![0x81, 0], 1002),
        ("reserved bit", frame(0xc1, b""), 1002),
        ("unknown opcode", frame(0x83, b""), 1002),
        ("stray continuation", frame(0x80, b""), 1002),
        (
            "interleaved",
            [frame(0x01, b"a"), frame(0x81, b"b")].concat(),
            1002,
        ),
        ("fragmented ping", frame(0x09, b""), 1002),
        ("long ping", vec![0x89, 0xfe, 0, 126], 1002),
        ("bad close code", frame(0x88, &1005_u16.to_be_bytes()), 1002),
        ("not UTF-8", frame(0x81, b"\xff"), 1007),
        ("a header that promises too much", huge, 1009),
        ("fragments that add up to too much", endless, 1009),
    ];
    on_every_driver(|setup| {
        let server = setup.start();
        for (name, bytes, code) in &cases {
            let mut player = Player(server.websocket("/v3/ws"));
            player.0.get_mut().write_all(bytes).unwrap();
            assert_eq!(player.close_code(), Some(*code), "{name}");
        }
        assert_eq!(server.count(Count::BadFrames), cases.len() as u64);
        assert_eq!(server.counters().core.rooms.connections, 0);
    });
}

#[test]
fn the_close_frame_arrives_although_the_client_was_still_sending() {
    on_every_driver(|setup| {
        let server = setup.start();
        let mut player = Player(server.websocket("/v3/ws"));
        player.0.send(Message::binary(vec![0; 400_000])).unwrap();
        assert_eq!(player.close_code(), Some(1009));
    });
}

#[test]
fn large_deep_and_malformed_messages_are_refused_on_a_socket_that_stays_open() {
    on_every_driver(|setup| {
        let server = setup.start();
        let mut player = Player::join(&server, "p");
        player.play(json!("x".repeat(100_000)));
        assert_eq!(player.expect("Error")["error_code"], "MESSAGE_TOO_LARGE");
        let nest = ["[".repeat(20_000), "]".repeat(20_000)].concat();
        let deep = format!(r#"{{"type":"GameData","data":{{"data":{nest}}}}}"#);
        for text in [&deep, "{", ""] {
            player.0.send(Message::text(text)).unwrap();
            assert_eq!(player.expect("Error")["error_code"], "INVALID_INPUT");
        }
    });
}

#[test]
fn a_close_is_echoed_and_a_client_that_stays_is_dropped() {
    on_every_driver(|setup| {
        let server = setup.start();
        let mut player = Player::join(&server, "p");
        let (code, reason) = (4321.into(), "bye".into());
        player.0.close(Some(CloseFrame { code, reason })).unwrap();
        assert_eq!(player.close_code(), Some(4321));
        server.wait_for(Count::Closed, 1);
    });
}

#[test]
fn a_connection_that_ends_with_its_last_bytes_is_noticed() {
    on_every_driver(|setup| {
        let server = setup.start();
        for _ in 0..30 {
            let mut socket = server.websocket("/v3/ws");
            socket.get_mut().write_all(&frame(0x8a, b"")).unwrap();
        }
        server.wait_for(Count::Closed, 30);
        let connections = || server.counters().core.rooms.connections;
        wait_until("the core has heard", || connections() == 0);
    });
}
