use lanternfish_core::Closure;
use serde_json::{Value, json};

use super::*;
use crate::world::v3;

fn public(code: &str, properties: Value) -> Value {
    by_code(code, json!({"public": true, "properties": properties}))
}

#[test]
fn a_list_shows_only_public_rooms_and_their_listed_properties() {
    let mut world = World::new(json!({}));
    let private = world.enter(by_code("HIDDEN", json!({"properties": {"map": "reef"}})));
    let host = world.enter(public("OPEN", json!({"map": "reef", "mode": "horde"})));
    let write = json!({"SetProperties": {"changes": {"map": "trench", "seed": 5}}});
    world.request_of(&host, write).unwrap();
    let room = json!({
        "code": "OPEN", "players": 1, "max_players": 8, "properties": {"map": "trench", "mode": "horde"},
        "started": false, "locked": false, "has_password": false,
    });
    assert_eq!(
        world.page(json!({"all": true})).unwrap(),
        json!({"id": 7, "rooms": [room]})
    );
    assert!(world.codes(json!({"match": {"seed": 5}})).is_empty());

    world
        .request_of(&host, json!({"SetOptions": {"listed": ["seed"]}}))
        .unwrap();
    let page = world.page(json!({"match": {"seed": 5}})).unwrap();
    assert_eq!(page["rooms"][0]["properties"], json!({"seed": 5}));

    world
        .request_of(&host, json!({"SetOptions": {"public": false}}))
        .unwrap();
    world
        .request_of(&private, json!({"SetOptions": {"public": true}}))
        .unwrap();
    assert_eq!(world.codes(json!({})), ["HIDDEN"]);
}

#[test]
fn a_list_is_of_one_app_game_and_version() {
    let mut world = World::new(json!({}));
    world.enter(by_code("NEW", json!({"public": true, "version": "2"})));
    world.enter(with(
        public("OTHER", json!({})),
        json!({"game_name": "other"}),
    ));
    let rival = with(member(), json!({"app_id": "rival"}));
    world.enter_as(rival, public("RIVAL", json!({}))).unwrap();
    assert!(world.codes(json!({})).is_empty());
    assert_eq!(world.codes(json!({"version": "2"})), ["NEW"]);
}

#[test]
fn filters_take_values_sets_and_ranges() {
    let mut world = World::new(json!({}));
    for (code, mode, skill) in [
        ("A", "horde", json!(-5)),
        ("B", "duel", json!(10.0)),
        ("C", "race", json!("10")),
    ] {
        world.enter(public(code, json!({"mode": mode, "skill": skill})));
    }
    for (filter, codes) in [
        (json!({"mode": "horde"}), "A"),
        (json!({"skill": 10}), "B"),
        (json!({"mode": ["race", "horde", "race", "none"]}), "AC"),
        (json!({"skill": {"min": -5, "max": 10}}), "AB"),
        (json!({"skill": {"min": -4.5}}), "B"),
        (json!({"skill": {"max": 0}, "mode": "duel"}), ""),
        (json!({"unknown": true}), ""),
    ] {
        assert_eq!(
            world.codes(json!({ "match": filter })).concat(),
            codes,
            "{filter}"
        );
    }
}

#[test]
fn rooms_that_cannot_be_joined_are_listed_only_on_request() {
    let mut world = World::new(json!({}));
    world.enter(with(public("FULL", json!({})), json!({"max_players": 1})));
    world.enter(with(
        public("PASSWORD", json!({})),
        json!({"password": "p"}),
    ));
    for (code, late_joins, request) in [
        ("LOCKED", false, json!({"SetOptions": {"locked": true}})),
        ("STARTED", false, json!({"Start": {"force": true}})),
        ("LATE", true, json!({"Start": {"force": true}})),
    ] {
        let host = world.enter(by_code(
            code,
            json!({"public": true, "late_joins": late_joins}),
        ));
        world.request_of(&host, request).unwrap();
    }
    assert_eq!(world.codes(json!({})), ["PASSWORD", "LATE"]);
    assert_eq!(world.codes(json!({"all": true})).len(), 5);
}

#[test]
fn a_room_is_listed_by_its_current_code_while_somebody_in_it_responds() {
    let mut world = World::new(json!({}));
    let [stays, leaves, dies] = ["A", "B", "C"].map(|code| world.enter(public(code, json!({}))));
    world.send(leaves.conn, "LeaveRoom", Value::Null);
    world.close(dies.conn, Closure::Lost);
    world.play(4, &[&stays]);
    world.request_of(&stays, json!("RegenerateCode")).unwrap();
    let code = world.latest(stays.conn, "RelayRoster")["room_code"].take();
    assert_eq!(json!(world.codes(json!({"all": true}))), json!([code]));
    let conn = world.connect(member());
    world.send(conn, "Resume", dies.credentials());
    assert!(world.codes(json!({})).contains(&"C".into()));
    for conn in [conn, stays.conn, leaves.conn] {
        world.close(conn, Closure::Clean);
    }
    world.wait(3600);
    assert_eq!(world.server.entries(), 0);
}

#[test]
fn pages_show_each_lasting_room_once_while_others_come_and_go() {
    let mut world = World::new(json!({}));
    let rooms: Vec<_> = (0..60)
        .map(|n| world.enter(public(&format!("R{n:02}"), json!({}))))
        .collect();
    assert_eq!(world.codes(json!({})).len(), 50);
    let (mut cursor, mut seen) = (Value::Null, Vec::new());
    for leaver in &rooms[..6] {
        let mut page = world.page(json!({"limit": 10, "cursor": cursor})).unwrap();
        seen.extend(
            page["rooms"]
                .as_array()
                .unwrap()
                .iter()
                .map(|it| it["code"].clone()),
        );
        cursor = page["next"].take();
        world.send(leaver.conn, "LeaveRoom", Value::Null);
    }
    assert_eq!(seen, rooms.iter().map(Player::code).collect::<Vec<_>>());
    assert_eq!(cursor, Value::Null);
}

#[test]
fn a_page_of_large_rooms_ends_early() {
    let mut world = World::new(json!({}));
    for code in ["A", "B", "C", "D"] {
        world.enter(public(code, json!({"art": "x".repeat(16_000)})));
    }
    let next = world.page(json!({})).unwrap()["next"].take();
    assert_eq!(world.codes(json!({ "cursor": next })), ["D"]);
}

#[test]
fn bad_requests_are_refused_by_name() {
    let mut world = World::new(json!({}));
    let wide: Value = (0..17).map(|key| (key.to_string(), 1)).collect();
    for (filter, words) in [
        (wide, "16 keys"),
        (json!({"a": vec![1; 65]}), "64 values"),
        (json!({"a": []}), "\"a\" has an empty set"),
        (json!({"a": [[1]]}), "\"a\" must be"),
        (json!({"a": null}), "\"a\" must be"),
        (json!({"a": {"from": 1, "max": 2}}), "\"a\" is a range"),
        (json!({"a": {"min": "1"}}), "\"a\" is a range"),
        (json!({"a": {"min": 2, "max": 1}}), "min above its max"),
    ] {
        assert_refused(
            world.page(json!({ "match": filter })),
            "INVALID_FILTER",
            words,
        );
        assert_refused(
            world.try_enter(create(json!({ "match": filter }))),
            "INVALID_FILTER",
            words,
        );
    }
    assert_refused(world.page(json!({"limit": 101})), "INVALID_INPUT", "limit");
    assert_refused(
        world.page(json!({"cursor": "x"})),
        "INVALID_INPUT",
        "cursor",
    );
    assert_refused(
        world.page(json!({"version": "x".repeat(65)})),
        "INVALID_INPUT",
        "version",
    );
    assert_refused(
        world.page(json!({"game_name": ""})),
        "INVALID_GAME_NAME",
        "",
    );
    let plain = world.connect(v3());
    assert_eq!(
        world.ask(plain, "ListRooms", json!({"game_name": "g"})),
        ["Error INVALID_INPUT"]
    );
}

#[test]
fn lists_that_come_too_often_from_one_address_are_refused_by_name() {
    let mut world = World::new(json!({"rate_limit": {"max_lists_per_ip": 3}}));
    (0..3).for_each(|_| drop(world.page(json!({})).unwrap()));
    assert_refused(
        world.page(json!({})),
        "RATE_LIMIT_EXCEEDED",
        "max_lists_per_ip",
    );
    world.enter(create(json!({})));
    world.remote = [192, 0, 2, 2].into();
    world.page(json!({})).unwrap();
}
