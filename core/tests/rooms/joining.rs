use lanternfish_core::{Closure, Route};
use serde_json::{Value, json};

use crate::world::{World, seat, v2, v3, with};

fn try_join(world: &mut World, request: Value) -> String {
    let conn = world.connect(v3());
    world.ask(conn, "JoinRoom", request).remove(0)
}

#[test]
fn an_unknown_code_need_not_create_a_room() {
    let mut world =
        World::new(json!({"server": {"create_on_unknown_code": false, "room_code_prefix": "eu"}}));
    assert_eq!(
        try_join(&mut world, seat("ROOM01", "A")),
        "RoomJoinFailed ROOM_NOT_FOUND"
    );
    let conn = world.connect(v3());
    world.send(
        conn,
        "JoinRoom",
        json!({"game_name": "demo", "player_name": "A"}),
    );
    let code = world.latest(conn, "RoomJoined")["room_code"]
        .as_str()
        .unwrap()
        .to_owned();
    assert!(code.starts_with("EU") && code.len() == 6, "{code}");
    assert_eq!(
        try_join(&mut world, seat(&code.to_lowercase(), "B")),
        "RoomJoined"
    );
}

#[test]
fn names_are_the_same_however_they_are_typed() {
    let mut world = World::new(json!({}));
    for name in ["Zoe\u{308}", "Straße", "नमस्ते"] {
        assert_eq!(try_join(&mut world, seat("ROOM01", name)), "RoomJoined");
    }
    for name in ["ZOË", "STRASSE"] {
        assert_eq!(
            try_join(&mut world, seat("ROOM01", name)),
            "RoomJoinFailed ROOM_CREATION_FAILED"
        );
    }
    for name in ["<b>", "a\nb", "\u{308}a", " "] {
        assert_eq!(
            try_join(&mut world, seat("ROOM01", name)),
            "RoomJoinFailed INVALID_PLAYER_NAME"
        );
    }
}

#[test]
fn a_whole_lan_party_creates_rooms_at_once_and_no_more_connect() {
    let mut world = World::new(json!({}));
    for _ in 0..2048 {
        assert_eq!(
            try_join(&mut world, json!({"game_name": "demo", "player_name": "A"})),
            "RoomJoined"
        );
    }
    let extra = world.open(Route::RoomsV3);
    assert_eq!(
        world.kinds(extra),
        ["Error TOO_MANY_CONNECTIONS", "close 1005"]
    );
}

#[test]
fn a_new_socket_does_not_renew_an_addresss_budgets() {
    let mut world = World::new(
        json!({"rate_limit": {"max_room_creations_per_ip": 1, "max_join_attempts_per_ip": 3}}),
    );
    let mut from = |address: &str, code| {
        world.remote = address.parse().unwrap();
        try_join(&mut world, seat(code, &address.replace(':', "")))
    };
    assert_eq!(from("2001:db8::1", "ROOM01"), "RoomJoined");
    assert_eq!(
        from("2001:db8::2", "ROOM02"),
        "RoomJoinFailed RATE_LIMIT_EXCEEDED"
    );
    assert_eq!(from("2001:db8::3", "ROOM01"), "RoomJoined");
    assert_eq!(
        from("2001:db8::4", "ROOM01"),
        "RoomJoinFailed RATE_LIMIT_EXCEEDED"
    );
    assert_eq!(from("2001:db8:0:1::1", "ROOM02"), "RoomJoined");
    world.wait(60);
    world.remote = "2001:db8::5".parse().unwrap();
    assert_eq!(try_join(&mut world, seat("ROOM03", "A")), "RoomJoined");
}

#[test]
fn connections_and_rooms_are_capped() {
    let mut world = World::new(
        json!({"server": {"max_rooms": 2, "max_rooms_per_game": 1}, "security": {"max_connections": 4}}),
    );
    let answers = ["a", "a", "b", "c"]
        .map(|game| try_join(&mut world, json!({"game_name": game, "player_name": "A"})));
    let over = "RoomJoinFailed MAX_ROOMS_PER_GAME_EXCEEDED";
    assert_eq!(answers, ["RoomJoined", over, "RoomJoined", over]);
    world.remote = [192, 0, 2, 2].into();
    let extra = world.open(Route::RoomsV3);
    assert_eq!(
        world.kinds(extra),
        ["Error TOO_MANY_CONNECTIONS", "close 1005"]
    );
}

#[test]
fn an_empty_room_lasts_five_minutes_and_its_spectators_stay_connected() {
    let mut world = World::new(json!({}));
    let [a] = world.room([v2()]);
    let watcher = world.connect(v3());
    world.send(
        watcher,
        "JoinAsSpectator",
        json!({"game_name": "demo", "room_code": "ROOM01", "spectator_name": "S"}),
    );
    world.close(a.conn, Closure::Clean);
    world.clear();
    world.wait(299);
    assert_eq!(world.take(watcher), []);
    world.wait(1);
    let left = world.latest(watcher, "SpectatorLeft");
    assert_eq!(
        (&left["reason"], left.get("room_code")),
        (&json!("room_closed"), None)
    );
    let answer = world.ask(
        watcher,
        "JoinRoom",
        with(seat("ROOM01", "S"), json!({"join_only": true})),
    );
    assert_eq!(answer, ["RoomJoinFailed ROOM_NOT_FOUND"]);
}

#[test]
fn a_spectator_is_not_told_a_code_that_has_changed() {
    let mut world = World::new(json!({}));
    let [a] = world.room([v3()]);
    let watcher = world.connect(v3());
    world.send(
        watcher,
        "JoinAsSpectator",
        json!({"game_name": "demo", "room_code": a.code(), "spectator_name": "S"}),
    );
    world.operate(a.conn, "RegenerateRoomCode", Value::Null);
    world.send(watcher, "LeaveSpectator", Value::Null);
    assert_eq!(
        world.latest(watcher, "SpectatorLeft").get("room_code"),
        None
    );
}
