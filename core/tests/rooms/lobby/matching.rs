use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::*;

fn any() -> Value {
    json!({"match": {}})
}

fn party(id: &str, size: u8) -> Value {
    json!({"match": {}, "party": {"id": id, "size": size}})
}

/// A public room of 8 with this many members. Returns its host.
fn room_of(world: &mut World, code: &str, members: usize) -> Player {
    let host = world.enter(by_code(code, json!({"public": true})));
    (1..members).for_each(|_| drop(world.enter(by_code(code, json!({})))));
    host
}

#[test]
fn a_thousand_who_ask_at_once_end_in_the_fewest_rooms() {
    let mut world = World::new(json!({}));
    let mut rooms = BTreeMap::<String, usize>::new();
    for n in 0..1000_u32 {
        world.remote = (0x0a00_0000 + n).to_be_bytes().into();
        let filter = json!({"mode": ["horde", "duel"], "skill": {"min": 1, "max": 4}});
        let player = world.enter(sized(
            8,
            json!({"match": filter, "identity": n.to_string()}),
        ));
        *rooms.entry(player.code().into()).or_default() += 1;
    }
    assert_eq!(rooms.into_values().collect::<Vec<_>>(), [8; 125]);
}

#[test]
fn the_fullest_room_that_fits_is_chosen() {
    let mut world = World::new(json!({}));
    for (code, members) in [("TWO", 2), ("SEVEN", 7), ("FULL", 8), ("FIVE", 5)] {
        room_of(&mut world, code, members);
    }
    assert_eq!(world.enter(create(any())).code(), "SEVEN");
    assert_eq!(world.enter(sized(8, any())).code(), "FIVE");
    assert_eq!(world.enter(sized(2, any())).snapshot["max_players"], 2);
}

#[test]
fn a_new_room_is_public_and_has_values_that_fit_the_match() {
    let mut world = World::new(json!({}));
    let filter = json!({"mode": "horde", "map": ["reef", "cave"], "skill": {"min": 10, "max": 20}, "age": {"min": 3}});
    let host = world.enter(create(
        json!({"match": filter, "properties": {"map": "cave", "mode": "x", "name": "Ann's"}}),
    ));
    let expected = json!({"mode": "horde", "map": "cave", "skill": 15, "age": 3, "name": "Ann's"});
    assert_eq!(world.latest(host.conn, "Lobby")["properties"], expected);
    assert_eq!(
        world.page(json!({})).unwrap()["rooms"][0]["properties"],
        expected
    );
    assert_ne!(
        world
            .enter(create(json!({"match": {"mode": "duel"}})))
            .code(),
        host.code()
    );
}

#[test]
fn rooms_that_would_not_do_are_passed_over() {
    let closers = [
        json!({"SetPassword": "p"}),
        json!({"Start": {"force": true}}),
        json!({"SetOptions": {"locked": true}}),
        json!({"SetOptions": {"public": false}}),
    ];
    let mut world = World::new(json!({}));
    for (code, request) in ["A", "B", "C", "D"].into_iter().zip(closers) {
        let host = room_of(&mut world, code, 3);
        world.request_of(&host, request).unwrap();
    }
    for _ in 0..3 {
        world.enter(by_code("E", json!({"public": true, "version": "2"})));
    }
    let late = room_of(&mut world, "LATE", 1);
    world
        .request_of(&late, json!({"SetOptions": {"late_joins": true}}))
        .unwrap();
    world
        .request_of(&late, json!({"Start": {"force": true}}))
        .unwrap();
    let player = world.enter(create(any()));
    assert_eq!(player.code(), "LATE");
    assert!(world.latest(player.conn, "Lobby")["info"]["started_at_us"].is_u64());
}

#[test]
fn a_room_that_banned_the_user_or_that_it_has_just_left_is_passed_over() {
    let mut world = World::new(json!({}));
    let first = room_of(&mut world, "FIRST", 3);
    let second = room_of(&mut world, "SECOND", 2);
    let third = room_of(&mut world, "THIRD", 1);
    let ann = create(json!({"match": {}, "identity": "ann"}));
    let seat = world.enter(ann.clone());
    world
        .request_of(&first, json!({"Ban": {"player_id": seat.id()}}))
        .unwrap();
    let seat = world.enter(ann.clone());
    assert_eq!(seat.code(), "SECOND");
    world.send(seat.conn, "LeaveRoom", Value::Null);
    assert_eq!(world.enter(ann.clone()).code(), "THIRD");
    world.play(31, &[&first, &second, &third]);
    assert_eq!(world.enter(ann).code(), "SECOND");
}

#[test]
fn a_party_gets_its_seats_together_though_strangers_come_between() {
    let mut world = World::new(json!({}));
    room_of(&mut world, "TIGHT", 6);
    room_of(&mut world, "ROOMY", 5);
    assert_eq!(world.enter(create(party("us", 3))).code(), "ROOMY");
    assert_refused(
        world.try_enter(by_code("ROOMY", json!({}))),
        "ROOM_FULL",
        "",
    );
    assert_eq!(world.enter(create(any())).code(), "TIGHT");
    assert_eq!(world.enter(create(party("us", 3))).code(), "ROOMY");
    let last = world.enter(by_code("ROOMY", json!({"party": {"id": "us", "size": 3}})));
    assert_eq!(
        last.snapshot["current_players"].as_array().unwrap().len(),
        8
    );
    assert_refused(
        world.try_enter(sized(2, party("them", 3))),
        "INVALID_INPUT",
        "party",
    );
}

#[test]
fn a_party_keeps_its_seats_through_a_start_or_a_lock_and_for_30_s() {
    let mut world = World::new(json!({}));
    let first = world.enter(sized(3, party("us", 3)));
    world
        .request_of(&first, json!({"Start": {"force": true}}))
        .unwrap();
    world
        .request_of(&first, json!({"SetOptions": {"locked": true}}))
        .unwrap();
    let second = world.enter(sized(3, party("us", 3)));
    assert_eq!(second.code(), first.code());
    world
        .request_of(
            &first,
            json!({"SetOptions": {"locked": false, "late_joins": true}}),
        )
        .unwrap();
    world.play(29, &[&first, &second]);
    assert!(world.codes(json!({})).is_empty());
    world.play(2, &[&first, &second]);
    assert_eq!(world.enter(create(any())).code(), first.code());
}

#[test]
fn a_repeated_request_leaves_no_twin() {
    let mut world = World::new(json!({}));
    let join = sized(
        1,
        json!({"match": {}, "key": "00000000-0000-4000-8000-00000000000a"}),
    );
    let first = world.enter(join.clone());
    world.wait(10);
    let again = world.enter(join);
    assert_eq!((again.code(), again.id()), (first.code(), first.id()));
    assert_eq!(world.server.counters().rooms.rooms, 1);
}

#[test]
fn a_match_takes_no_code_and_no_password() {
    let mut world = World::new(json!({}));
    for more in [json!({"room_code": "A"}), json!({"password": "p"})] {
        assert_refused(
            world.try_enter(with(create(any()), more)),
            "INVALID_INPUT",
            "quick match",
        );
    }
}

#[test]
fn a_spent_budget_for_new_rooms_does_not_stop_a_match_that_finds_one() {
    let mut world = World::new(json!({"rate_limit": {"max_room_creations_per_ip": 1}}));
    let host = world.enter(sized(2, any()));
    assert_eq!(world.enter(sized(2, any())).code(), host.code());
    assert_refused(
        world.try_enter(sized(2, any())),
        "RATE_LIMIT_EXCEEDED",
        "rooms",
    );
}
