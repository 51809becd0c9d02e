use lanternfish_core::Closure;
use serde_json::{Value, json};

use super::*;

fn set(changes: Value) -> Value {
    json!({"SetProperties": {"changes": changes}})
}

fn set_own(changes: Value) -> Value {
    json!({"SetPlayerProperties": {"changes": changes}})
}

fn keys(count: usize) -> Value {
    (0..count).map(|key| (key.to_string(), 1)).collect()
}

fn pair(properties: Value) -> (World, Player, Player) {
    let mut world = World::new(json!({}));
    let host = world.enter(create(json!({ "properties": properties })));
    let guest = world.enter(by_code(host.code(), json!({})));
    world.clear();
    (world, host, guest)
}

/// What a newcomer finds.
fn lobby(world: &mut World, host: &Player) -> Value {
    let late = world.enter(by_code(host.code(), json!({})));
    world.latest(late.conn, "Lobby")
}

#[test]
fn all_see_the_same_writes_in_the_same_order_and_null_removes() {
    let (mut world, host, guest) = pair(json!({"map": "reef", "fog": true}));
    let room = json!({"map": {"name": "trench", "depth": 0.1 + 0.2}, "fog": null});
    world.request_of(&host, set(room.clone())).unwrap();
    world
        .request_of(&guest, set_own(json!({"team": "red"})))
        .unwrap();
    let expected = [
        json!({ "changes": room }),
        json!({"player_id": guest.id(), "changes": {"team": "red"}}),
    ];
    assert_eq!(world.all(host.conn, "PropertiesChanged"), expected);
    assert_eq!(world.all(guest.conn, "PropertiesChanged"), expected);
    assert_order(
        &mut world,
        &guest,
        &["PropertiesChanged", "PropertiesChanged", "Response"],
    );
    let lobby = lobby(&mut world, &host);
    assert_eq!(lobby["properties"], json!({"map": room["map"]}));
    assert_eq!(lobby["members"][1]["properties"], json!({"team": "red"}));
}

#[test]
fn properties_come_before_the_roster_on_both_sides_of_a_join() {
    let (mut world, host, _) = pair(json!({}));
    let late = world.enter(by_code(
        host.code(),
        json!({"player_properties": {"skin": 3}}),
    ));
    let info = world.latest(host.conn, "MemberInfo");
    assert_eq!(
        (&info["player_id"], &info["properties"]),
        (late.id(), &json!({"skin": 3}))
    );
    assert_order(&mut world, &host, &["MemberInfo", "RelayRoster"]);
    assert_order(&mut world, &late, &["RoomJoined", "Lobby", "RelayRoster"]);
}

#[test]
fn a_member_that_comes_back_has_its_own_properties_and_what_it_missed() {
    for way in ["Resume", "Reconnect"] {
        let (mut world, host, guest) = pair(json!({}));
        world
            .request_of(&guest, set_own(json!({"score": 9})))
            .unwrap();
        world.close(guest.conn, Closure::Lost);
        world.play(5, &[&host]);
        world
            .request_of(&host, set(json!({"map": "trench"})))
            .unwrap();
        let conn = world.connect(member());
        world.send(conn, way, guest.credentials());
        let lobby = world.latest(conn, "Lobby");
        assert_eq!(lobby["properties"], json!({"map": "trench"}));
        assert_eq!(lobby["members"][1]["properties"], json!({"score": 9}));
    }
}

#[test]
fn only_the_host_writes_the_rooms() {
    let (mut world, _, guest) = pair(json!({}));
    assert_refused(
        world.request_of(&guest, set(json!({"a": 1}))),
        "NOT_ROOM_AUTHORITY",
        "",
    );
}

#[test]
fn a_conditional_write_needs_the_old_values() {
    let (mut world, host, guest) = pair(json!({"turn": 1.0, "at": {"x": 1, "y": 2}}));
    let write = |expected| json!({"SetProperties": {"changes": {"turn": 2}, "expected": expected}});
    for stale in [
        json!({"turn": 0}),
        json!({"turn": "1"}),
        json!({"turn": null}),
        json!({"at": {"x": 1}}),
    ] {
        assert_refused(
            world.request_of(&host, write(stale)),
            "PROPERTY_CONFLICT",
            "the property \"",
        );
    }
    assert!(world.all(guest.conn, "PropertiesChanged").is_empty());
    let fresh = write(json!({"turn": 1, "absent": null, "at": {"y": 2, "x": 1.0}}));
    world.request_of(&host, fresh.clone()).unwrap();
    assert_refused(world.request_of(&host, fresh), "PROPERTY_CONFLICT", "turn");
}

#[test]
fn a_write_over_a_limit_is_refused_by_name_and_changes_nothing() {
    let (mut world, host, guest) = pair(json!({"k": 1}));
    let deep = (0..33).fold(json!(1), |inner, _| json!([inner]));
    for (request, words) in [
        (set(keys(64)), "max_room_properties"),
        (
            set(json!({"k": 2, "big": "x".repeat(16 << 10)})),
            "max_room_property_bytes",
        ),
        (set_own(keys(17)), "max_player_properties"),
        (
            set_own(json!({"big": "x".repeat(2 << 10)})),
            "max_player_property_bytes",
        ),
        (set(json!({ "k": deep })), "32 deep"),
        (set(json!({"": 1})), "key is 1 to 128 bytes"),
    ] {
        assert_refused(
            world.request_of(&host, request),
            "INVALID_PROPERTIES",
            words,
        );
    }
    assert!(world.all(guest.conn, "PropertiesChanged").is_empty());
    assert_eq!(lobby(&mut world, &host)["properties"], json!({"k": 1}));
    world
        .request_of(&host, set(with(keys(64), json!({"k": null}))))
        .unwrap();
    world
        .request_of(&host, set_own(json!({"k": "x".repeat(2045)})))
        .unwrap();
}

#[test]
fn a_join_with_too_many_properties_creates_nothing() {
    let mut world = World::new(json!({}));
    for options in [
        json!({"properties": keys(65)}),
        json!({"player_properties": keys(17)}),
    ] {
        assert_refused(
            world.try_enter(create(options)),
            "INVALID_PROPERTIES",
            "at most",
        );
    }
    assert_eq!(world.server.counters().rooms.rooms, 0);
}

#[test]
fn writes_that_come_too_often_are_refused_by_name() {
    let (mut world, host, guest) = pair(json!({}));
    let mut outcomes = (0..5000).map(|n| {
        world.clear();
        world.request_of(&guest, set_own(json!({ "n": n })))
    });
    let refusal = outcomes.find(Result::is_err).unwrap();
    assert_refused(refusal, "RATE_LIMIT_EXCEEDED", "max_property_writes");
    world.request_of(&host, set(json!({"n": 1}))).unwrap();
    world.play(1, &[&host, &guest]);
    world.request_of(&guest, set_own(json!({"n": 1}))).unwrap();
}
