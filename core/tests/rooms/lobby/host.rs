//! Versions, codes, the lock, rematches and the clock.

use serde_json::{Value, json};

use super::*;
use crate::world::{UNIX_START, v2, v3};

fn force() -> Value {
    json!({"Start": {"force": true}})
}

fn plain(name: &str) -> Value {
    json!({"game_name": "coop-1.2.0", "room_code": "ROOM01", "player_name": name})
}

#[test]
fn a_join_with_another_version_is_refused_with_both_named() {
    let mut world = World::new(json!({}));
    world.enter_as(v2(), plain("Old")).unwrap();
    let join = |version: Value| by_code("ROOM01", json!({ "version": version }));
    world.enter(join(json!("1.2.0")));
    for words in ["1.2.0", "1.3.0"] {
        assert_refused(
            world.try_enter(join(json!("1.3.0"))),
            "VERSION_MISMATCH",
            words,
        );
    }
    assert_refused(
        world.try_enter(join(Value::Null)),
        "VERSION_MISMATCH",
        "no version",
    );
    world.enter(join(json!("1.2.0")));
    world.enter_as(v3(), plain("Plain")).unwrap();
}

#[test]
fn a_chosen_code_is_the_same_in_any_case_and_with_any_dashes_or_spaces() {
    let mut world = World::new(json!({}));
    let rooms = ["friday-night", " Friday Night ", "FRIDAYNIGHT"]
        .map(|it| world.enter(by_code(it, json!({}))));
    assert!(rooms.iter().all(|it| it.code() == "FRIDAYNIGHT"));
    assert_eq!(world.server.counters().rooms.rooms, 1);
    for code in ["--", "a/b", &"x".repeat(65)] {
        assert_refused(
            world.try_enter(by_code(code, json!({}))),
            "INVALID_ROOM_CODE",
            "1 to 64",
        );
    }
}

#[test]
fn a_locked_room_refuses_newcomers_and_takes_its_own_back() {
    let mut world = World::new(json!({}));
    let [host, guest] = [(); 2].map(|()| world.enter(by_code("ROOM01", json!({}))));
    let lock = |locked| json!({"SetOptions": {"locked": locked}});
    assert_refused(
        world.request_of(&guest, lock(true)),
        "NOT_ROOM_AUTHORITY",
        "",
    );
    world.request_of(&host, lock(true)).unwrap();
    assert_eq!(world.latest(guest.conn, "RoomInfo")["locked"], true);
    assert_refused(
        world.try_enter(by_code("ROOM01", json!({}))),
        "ROOM_LOCKED",
        "locked",
    );
    assert_refused(world.enter_as(v2(), plain("Old")), "ROOM_FULL", "locked");
    world.reconnect(member(), &guest);
    world.request_of(&host, lock(false)).unwrap();
    world.enter(by_code("ROOM01", json!({})));
}

#[test]
fn the_lock_and_version_of_a_room_that_all_have_left_keep_nobody_out() {
    let mut world = World::new(json!({}));
    let join = |version| by_code("FRIDAY", json!({"version": version, "public": true}));
    let old = world.enter(join("1"));
    world
        .request_of(&old, json!({"SetOptions": {"locked": true}}))
        .unwrap();
    world.close(old.conn, lanternfish_core::Closure::Clean);
    world.enter(join("2"));
    assert_eq!(world.codes(json!({"version": "2"})), ["FRIDAY"]);
    assert_refused(world.try_enter(join("1")), "VERSION_MISMATCH", "");
    let conn = world.connect(member());
    assert_eq!(
        world.ask(conn, "Reconnect", old.credentials()),
        ["ReconnectionFailed RECONNECTION_FAILED"]
    );
}

#[test]
fn an_ended_match_returns_everyone_to_the_same_lobby() {
    let mut world = World::new(json!({}));
    let join = by_code(
        "ROOM01",
        json!({"public": true, "properties": {"map": "reef"}}),
    );
    let [host, guest] = [(); 2].map(|()| world.enter(join.clone()));
    assert_refused(
        world.request_of(&host, json!("End")),
        "INVALID_ROOM_STATE",
        "",
    );
    for round in 1..=2 {
        world.request_of(&host, json!({"SetReady": true})).unwrap();
        assert_refused(
            world.request_of(&host, json!({"Start": {}})),
            "GAME_START_NOT_READY",
            "",
        );
        world.play(1, &[&host, &guest]);
        world.clear();
        world.request_of(&host, force()).unwrap();
        let info = world.latest(guest.conn, "RoomInfo");
        assert_eq!(info["matches"], round);
        assert_eq!(info["started_at_us"], (UNIX_START + round) * 1_000_000);
        assert_order(&mut world, &guest, &["RoomInfo", "GameStarting"]);
        assert!(world.codes(json!({})).is_empty());

        assert_refused(
            world.request_of(&guest, json!("End")),
            "NOT_ROOM_AUTHORITY",
            "",
        );
        world.request_of(&host, json!("End")).unwrap();
        assert_eq!(
            world.latest(guest.conn, "RoomInfo").get("started_at_us"),
            None
        );
        assert_eq!(
            world.latest(guest.conn, "LobbyStateChanged")["ready_players"],
            json!([])
        );
        assert_order(&mut world, &guest, &["RoomInfo", "LobbyStateChanged"]);
        assert_eq!(world.codes(json!({"match": {"map": "reef"}})), ["ROOM01"]);
    }
    let late = world.enter(join);
    assert_eq!(late.snapshot["lobby_state"], "lobby");
    assert_eq!(
        late.snapshot["current_players"].as_array().unwrap().len(),
        3
    );
}

#[test]
fn the_clock_is_the_same_for_all_and_goes_on_under_a_new_host() {
    let mut world = World::new(json!({}));
    let [host, guest] = [(); 2].map(|()| world.enter(by_code("ROOM01", json!({}))));
    let time = |world: &World, player: &Player| {
        world.latest(player.conn, "HeartbeatAck")["time_us"]
            .as_u64()
            .unwrap()
    };
    world.play(1, &[&host, &guest]);
    let before = time(&world, &host);
    assert_eq!(time(&world, &guest), before);
    world.send(host.conn, "LeaveRoom", Value::Null);
    world.play(2, &[&guest]);
    assert_eq!(time(&world, &guest), before + 2_000_000);
}

#[test]
fn clients_without_crossplay_share_the_room_and_see_nothing_new() {
    let mut world = World::new(json!({}));
    let options =
        json!({"public": true, "version": "1", "identity": "i", "properties": {"hidden": 1}});
    let host = world.enter(by_code("ROOM01", options.clone()));
    let others = [(v2(), "Old"), (v3(), "New")]
        .map(|(hello, name)| world.enter_as(hello, plain(name)).unwrap());
    let guest = world.enter(by_code(
        "ROOM01",
        with(options, json!({"player_properties": {"hidden": 2}})),
    ));
    for request in [
        json!({"SetProperties": {"changes": {"hidden": 3}}}),
        json!({"SetPlayerProperties": {"changes": {"hidden": 4}}}),
        json!({"SetOptions": {"locked": true}}),
        force(),
        json!("End"),
    ] {
        world.request_of(&host, request).unwrap();
    }
    for other in &others {
        world.send(other.conn, "PlayerReady", Value::Null);
    }
    for player in [&host, &guest] {
        world.request_of(player, json!({"SetReady": true})).unwrap();
    }
    world.request_of(&host, json!({"Start": {}})).unwrap();
    let known = [
        "RoomJoined",
        "PlayerJoined",
        "LobbyStateChanged",
        "GameStarting",
        "SessionPlan",
    ];
    for other in &others {
        assert_eq!(world.all(other.conn, "GameStarting").len(), 2);
        for sent in world.take(other.conn) {
            let text = sent.json().to_string();
            assert!(known.contains(&sent.kind().as_str()), "{text}");
            assert!(!text.contains("hidden") && !text.contains("user"), "{text}");
        }
    }
}
