//! Messages that are cheap to send and dear to serve.

use std::thread;

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
use lanternfish_tests::Serving;
use serde_json::{Value, json};

use crate::harness::{
    LENGTH, Reader, connect, hello, lanternfish, measure, message, player, room, seat,
};

fn ready_room(server: &Serving, size: usize) -> Vec<Reader> {
    let players = room(server, "ROOM01", size);
    for player in &players {
        player.write(&message("PlayerReady", Value::Null));
        player.catch_up();
    }
    players
}

#[test]
fn toggling_readiness_in_a_lobby_of_100() {
    let server = Serving::start(&mut lanternfish());
    let players = ready_room(&server, 100);
    measure("`PlayerReady`", &[&server], &players[1..], || {
        players[0].flood(&message("PlayerReady", Value::Null));
        assert!(players[1].catch_up() > 0);
    });
}

#[test]
fn tiny_game_data_in_a_room_of_8() {
    let server = Serving::start(&mut lanternfish());
    let players = room(&server, "ROOM01", 8);
    measure("`GameData`", &[&server], &players[1..], || {
        players[0].flood(&message("GameData", json!({"data": 1})));
        assert!(players[1].catch_up() > 0);
    });
}

#[test]
fn wrongly_signed_tokens_on_50_sockets() {
    // The curve's base point serves as the key and in the signature, so the check runs in full.
    let mut point = [0x66; 32];
    point[0] = 0x58;
    let mut command = lanternfish();
    let key = "LANTERNFISH__SECURITY__CONNECT_TOKEN__PUBLIC_KEY";
    command.env(key, BASE64_STANDARD.encode(point));
    command.env("LANTERNFISH__SECURITY__CONNECT_TOKEN__REQUIRED", "false");
    let server = Serving::start(&mut command);
    let signature = BASE64_URL_SAFE_NO_PAD.encode([point, [7; 32]].concat());
    let token = format!("sfct_v1.e30.{signature}");
    let attempt = json!({"app_id": "app", "connect_token": token});
    let mut first = player(connect(&server));
    first.send("Authenticate", attempt.clone());
    assert!(
        first
            .expect("AuthenticationError")
            .to_string()
            .contains("signature")
    );
    let attempt = message("Authenticate", attempt);
    let sockets = Vec::from_iter((0..50).map(|_| Reader::new(connect(&server))));
    measure("Tokens", &[&server], &room(&server, "ROOM01", 8), || {
        thread::scope(|scope| {
            for socket in &sockets {
                scope.spawn(|| socket.flood(&attempt));
            }
        });
    });
}

#[test]
fn joining_and_leaving_a_started_mesh_of_100() {
    let server = Serving::start(&mut lanternfish());
    let players = ready_room(&server, 99);
    players[0].write(&message("StartGame", Value::Null));
    players[0].catch_up();
    let visit = [
        message("JoinRoom", seat("ROOM01", "visitor")),
        message("LeaveRoom", Value::Null),
    ];
    // One socket may join 20 times.
    let visits = [message("Authenticate", hello()), visit.concat().repeat(20)].concat();
    measure("Joins and leaves", &[&server], &players, || {
        let count = 98_000 / visits.len() as u32;
        let visitors = (0..count).map(|_| {
            let visitor = Reader::new(connect(&server));
            visitor.write(&visits);
            thread::sleep(LENGTH / count);
            visitor
        });
        drop(Vec::from_iter(visitors));
        assert!(players[1].catch_up() > 0);
    });
}
