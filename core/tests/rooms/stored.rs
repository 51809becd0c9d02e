//! Games as format 1 wrote them, with every field in use. Stores hold games like these, so never
//! edit a sample to make a test pass: give a new field a default, or add a format and a sample of it.

use lanternfish_core::Game;
use serde_json::{Value, json};

use crate::crossplay::{member, packet, peer};
use crate::members::resume;
use crate::world::{Player, World, seat, v3, with};

const SAMPLES: [&str; 2] = [
    include_str!("stored/room.json"),
    include_str!("stored/session.json"),
];

/// Whether all that `old` says is in `new`, which may have more fields.
fn keeps(new: &Value, old: &Value) -> bool {
    match (new, old) {
        (Value::Object(_), Value::Object(old)) => old.iter().all(|(key, it)| keeps(&new[key], it)),
        (Value::Array(new), Value::Array(old)) => {
            new.len() == old.len() && new.iter().zip(old).all(|(new, old)| keeps(new, old))
        }
        _ => new == old,
    }
}

#[test]
fn every_field_of_the_samples_is_read() {
    for sample in SAMPLES {
        let again = Game::from_bytes(sample.as_bytes()).unwrap().to_bytes();
        let again: Value = serde_json::from_slice(&again).unwrap();
        assert!(keeps(&again, &sample.parse().unwrap()), "{again:#}");
    }
}

#[test]
fn the_samples_tokens_password_bans_and_seats_still_work() {
    let mut world = World::new(json!({}));
    for sample in SAMPLES {
        let game = Game::from_bytes(sample.as_bytes()).unwrap();
        world.call(|server, now, actions| server.import_game(now, game, actions).unwrap());
    }
    assert_eq!(
        packet(&mut world, peer(12), [0x10, 2, 1], b"move"),
        [(0x10, peer(11))]
    );

    let conn = world.connect(v3());
    let player = |id: &str, token: &str| {
        let room = "9feb7a18-7ced-4d2c-a531-559124106616";
        let snapshot = json!({"player_id": id, "room_id": room, "reconnection_token": token});
        Player { conn, snapshot }
    };
    let ada = player(
        "8cc92636-7f96-4008-a961-4b12d6a8321a",
        "e12c3bcf-7666-43f1-b173-3ec4b7d7a20b",
    );
    let ada = resume(&mut world, &ada);
    assert_eq!(
        world.latest(ada.conn, "RoomState")["state"],
        json!({"level": 7})
    );
    assert_eq!(world.latest(ada.conn, "RelayRoster")["host"], 2);
    assert_eq!(
        world.latest(ada.conn, "Lobby")["properties"],
        json!({"map": "reef"})
    );
    let ed = player(
        "407b74e4-00a5-4732-a3da-f7213438acd4",
        "5a493f62-9aa1-49e9-988f-d21118f86603",
    );
    assert_eq!(world.reconnect(v3(), &ed).id(), ed.id());

    let mut join = |identity: &str, password: &str| {
        let conn = world.connect(member(v3()));
        let options = json!({"identity": identity, "version": "1.2"});
        let more = json!({"password": password, "member_options": options});
        world
            .ask(conn, "JoinRoom", with(seat("ROOM01", "Fay"), more))
            .remove(0)
    };
    assert_eq!(join("c", "open sesame"), "RoomJoinFailed BANNED");
    assert!(join("f", "open barley").starts_with("RoomJoinFailed"));
    assert_eq!(join("f", "open sesame"), "RoomJoined");
}
