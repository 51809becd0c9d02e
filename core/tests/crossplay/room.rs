//! Entering a room.

use lanternfish_core::crossplay::{ClientConfig, CloseReason, Event, SendError, To};
use lanternfish_core::rooms::wire::{Delivery, ErrorCode};

use crate::world::{Faults, World, secs};

#[test]
fn joining_is_the_first_event() {
    let world = World::room_of(2);
    for player in &world.players {
        assert!(matches!(player.events[0], Event::Joined { .. }));
    }
}

#[test]
fn a_mistyped_code_is_an_error() {
    let mut world = World::new();
    world.add(
        ClientConfig::join("game", "AAAAAA", "Ada"),
        Faults::default(),
    );
    assert_eq!(
        world.client(0).send_unreliable(To::Everyone, b""),
        Err(SendError::NotInRoom)
    );
    assert!(matches!(
        world.ending(0),
        CloseReason::NoSeat {
            code: ErrorCode::RoomNotFound,
            ..
        }
    ));
}

#[test]
fn a_server_without_crossplay_is_named_as_the_cause() {
    let mut world = World::new();
    let mut config = ClientConfig::create("game", "Ada");
    config.rooms.protocol_version = 2;
    world.add(config, Faults::default());
    assert_eq!(world.ending(0), CloseReason::Unsupported);
}

#[test]
fn names_are_taken_as_people_write_them() {
    let mut world = World::room_of(1);
    let code = world.code();
    let join = |name| ClientConfig::join("game", &code, name);
    for name in [
        "O'Brien",
        "Ada#1234",
        "Александр Иванович",
        "山田　太郎",
        "👩‍🚀",
        "player 0",
    ] {
        let player = world.seat_with(join(name), Faults::default());
        let id = world.id(player);
        assert_eq!(
            world.client(0).room().unwrap().player(id).unwrap().name,
            name
        );
    }
    for name in ["a\nb", "\u{202e}abc", &"x".repeat(33)] {
        assert_eq!(world.refusal_of(join(name)).0, ErrorCode::InvalidPlayerName);
    }
}

#[test]
fn a_join_that_is_over_the_servers_limit_ends_with_a_reason() {
    let config =
        serde_json::json!({"security": {"max_message_size": 16_384, "max_signal_bytes": 1024}});
    for len in [20_000, 50_000] {
        let mut world = World::with(serde_json::from_value(config.clone()).unwrap(), false, 1);
        let properties = serde_json::json!({"map": "x".repeat(len)});
        let (code, _) =
            world.refusal_of(ClientConfig::create("game", "Ada").properties(properties));
        assert_eq!(code, ErrorCode::MessageTooLarge);
    }
}

#[test]
fn a_refused_handshake_comes_with_the_servers_words() {
    let config = serde_json::json!({"security": {"allowed_apps": [{"app_id": "ours"}]}});
    let mut world = World::with(serde_json::from_value(config).unwrap(), false, 1);
    let (code, reason) = world.refusal_of(ClientConfig::create("game", "Ada"));
    assert!(
        code == ErrorCode::InvalidAppId && reason.contains("app"),
        "{reason}"
    );
}

#[test]
fn game_data_goes_through_the_room() {
    let mut world = World::room_of(2);
    world
        .client(0)
        .send_data("[1]", Delivery::Reliable)
        .unwrap();
    world.run(secs(0.1));
    let last = world.players[1].events.last();
    assert!(matches!(last, Some(Event::Data(data)) if data.payload.as_bytes() == b"[1]"));
}
