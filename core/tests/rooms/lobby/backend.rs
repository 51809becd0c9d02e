use lanternfish_core::Event;
use lanternfish_core::backend::{Answer, CallError, NewRoom, Outcome, RoomChange};
use lanternfish_core::rooms::wire::{ErrorCode, Uuid};
use serde_json::{Value, json};

use super::users::{sign_in, world_with_tokens};
use super::*;
use crate::world::v2;

pub fn start_call(world: &mut World, call: Value) {
    let call = serde_json::from_value(call).unwrap();
    world.call(|server, now, actions| server.call(now, 7, call, actions));
}

pub fn call(world: &mut World, call: Value) -> Outcome {
    start_call(world, call);
    world.advance(std::time::Duration::from_millis(1));
    let (id, outcome) = world.answers.pop().expect("an answer");
    assert_eq!((id, world.answers.len()), (7, 0));
    outcome
}

pub fn create_room(
    world: &mut World,
    fill: impl FnOnce(&mut NewRoom),
) -> Result<String, CallError> {
    let mut room = NewRoom::new("coop");
    room.app = Some("app".into());
    fill(&mut room);
    match call(world, json!({"CreateRoom": room}))? {
        Answer::Room(room) => Ok(room.code),
        other => panic!("{other:?}"),
    }
}

fn command(world: &mut World, code: &str, command: Value) -> Result<(), ErrorCode> {
    let room = json!({"game": "coop", "code": code, "command": command});
    call(world, json!({"Room": room}))
        .map(drop)
        .map_err(|error| error.code)
}

pub fn user(world: &mut World, user: &str, code: &str) -> Result<Player, Refused> {
    sign_in(world, member(), json!({ "sub": user }), code)
}

#[test]
fn an_empty_room_keeps_seats_for_its_users() {
    let mut world = world_with_tokens();
    let code = &create_room(&mut world, |room| {
        (room.max_players, room.users) = (Some(3), vec!["ann".into(), "bob".into()]);
        room.properties.insert("round".into(), 1.into());
    })
    .unwrap();
    let first = user(&mut world, "eve", code).unwrap();
    assert_eq!(first.snapshot["is_authority"], true);
    assert_eq!(
        world.latest(first.conn, "Lobby")["properties"],
        json!({"round": 1})
    );
    assert_refused(user(&mut world, "joe", code), "ROOM_FULL", "");
    let ann = user(&mut world, "ann", code).unwrap();
    world.send(ann.conn, "LeaveRoom", Value::Null);
    assert_refused(user(&mut world, "joe", code), "ROOM_FULL", "");
    command(
        &mut world,
        code,
        json!({"Update": {"options": {"locked": true}}}),
    )
    .unwrap();
    user(&mut world, "ann", code).unwrap();
    sign_in(&mut world, v2(), json!({"sub": "bob"}), code).unwrap();
}

#[test]
fn the_backends_lock_holds_for_an_empty_room() {
    let mut world = world_with_tokens();
    let ann = user(&mut world, "ann", "ROOM01").unwrap();
    command(
        &mut world,
        "ROOM01",
        json!({"Update": {"options": {"locked": true}}}),
    )
    .unwrap();
    world.send(ann.conn, "LeaveRoom", Value::Null);
    assert_refused(user(&mut world, "ann", "ROOM01"), "ROOM_LOCKED", "");
}

#[test]
fn a_bad_room_is_refused() {
    let mut world = World::new(json!({}));
    assert_eq!(
        create_room(&mut world, |it| it.code = Some("final-1".into())).unwrap(),
        "FINAL1"
    );
    let cases: [(fn(&mut NewRoom), _); 5] = [
        (
            |it| it.code = Some("Final 1".into()),
            ErrorCode::RoomCreationFailed,
        ),
        (|it| it.game = "a/b".into(), ErrorCode::InvalidGameName),
        (|it| it.max_players = Some(0), ErrorCode::InvalidMaxPlayers),
        (
            |it| it.users = (0..300).map(|n| n.to_string()).collect(),
            ErrorCode::InvalidMaxPlayers,
        ),
        (|it| it.users = vec![String::new()], ErrorCode::InvalidInput),
    ];
    for (fill, code) in cases {
        assert_eq!(create_room(&mut world, fill).unwrap_err().code, code);
    }
    world.wait(301);
    assert_eq!(world.server.entries(), 0);
}

#[test]
fn an_empty_public_room_is_listed_until_it_is_closed() {
    let mut world = World::new(json!({}));
    let code = create_room(&mut world, |it| it.public = true).unwrap();
    assert_eq!(world.codes(json!({"game_name": "coop"})), [code.as_str()]);
    command(&mut world, &code, json!({"Close": {}})).unwrap();
    assert!(
        world
            .codes(json!({"game_name": "coop", "all": true}))
            .is_empty()
    );
}

#[test]
fn the_backend_writes_bans_and_closes_with_no_seat() {
    let mut world = world_with_tokens();
    let [host, guest] = ["ann", "bob"].map(|it| user(&mut world, it, "ROOM01").unwrap());
    let old = sign_in(&mut world, v2(), json!({}), "ROOM01").unwrap();
    command(
        &mut world,
        "room01",
        json!({"Update": {"properties": {"changes": {"round": 2}}}}),
    )
    .unwrap();
    assert_eq!(
        world.latest(guest.conn, "PropertiesChanged"),
        json!({"changes": {"round": 2}})
    );
    let ban = json!({"Ban": {"player_id": host.id(), "reason": "Cheating", "address": false}});
    command(&mut world, "ROOM01", ban).unwrap();
    assert_refused(user(&mut world, "ann", "ROOM01"), "BANNED", "Cheating");
    world.play(3, &[&guest]);
    world
        .request_of(&guest, json!({"Start": {"force": true}}))
        .unwrap();
    command(
        &mut world,
        "ROOM01",
        json!({"Close": {"reason": "Time is up"}}),
    )
    .unwrap();
    assert_eq!(
        world.latest(guest.conn, "Error ROOM_CLOSED")["message"],
        "Time is up"
    );
    assert_eq!(
        world.latest(old.conn, "Error ROOM_NOT_FOUND")["message"],
        "Time is up"
    );
    assert_eq!(
        command(&mut world, "ROOM01", json!({"Close": {}})),
        Err(ErrorCode::RoomNotFound)
    );
    for conn in 0..world.sockets.len() as u64 {
        world.close(ConnId(conn), lanternfish_core::Closure::Clean);
    }
    world.wait(400);
    assert_eq!(world.server.entries(), 0);
}

#[test]
fn joins_leaves_and_matches_are_reported_in_order() {
    let mut world = world_with_tokens();
    let host = user(&mut world, "ann", "ROOM01").unwrap();
    let start = json!({"Start": {"force": true}});
    for request in [start.clone(), json!("End"), start] {
        world.request_of(&host, request).unwrap();
    }
    command(&mut world, "ROOM01", json!({"Close": {}})).unwrap();
    let id: Uuid = serde_json::from_value(host.id().clone()).unwrap();
    let events = world.events.iter().filter_map(|event| match event {
        Event::Room(event) => Some(event),
        _ => None,
    });
    let names = events.zip(1..).map(|(event, sequence)| {
        assert_eq!((&*event.code, event.sequence), ("ROOM01", sequence));
        assert!(!format!("{event:?}").contains("ROOM01"));
        match &event.change {
            RoomChange::Created => "created",
            RoomChange::Joined { player, user, .. } if *player == id && user == "ann" => "joined",
            RoomChange::MatchStarted => "started",
            RoomChange::MatchEnded => "ended",
            RoomChange::Left { player, .. } if *player == id => "left",
            RoomChange::Closed => "closed",
            other => panic!("{other:?}"),
        }
    });
    let expected = [
        "created", "joined", "started", "ended", "started", "ended", "left", "closed",
    ];
    assert_eq!(names.collect::<Vec<_>>(), expected);
}

#[test]
fn an_update_is_whole_or_nothing() {
    let mut world = world_with_tokens();
    let ann = user(&mut world, "ann", "ROOM01").unwrap();
    world.clear();
    let write = |expected: Value| json!({"changes": {"round": 2}, "expected": expected});
    for (update, code) in [
        (
            json!({"properties": write(json!({"round": 1})), "options": {"locked": true}}),
            ErrorCode::PropertyConflict,
        ),
        (
            json!({"properties": write(json!({})), "options": {"listed": [""]}}),
            ErrorCode::InvalidProperties,
        ),
    ] {
        assert_eq!(
            command(&mut world, "ROOM01", json!({"Update": update})),
            Err(code)
        );
    }
    assert!(world.kinds(ann.conn).is_empty());
}

#[test]
fn a_room_waits_for_as_long_as_the_backend_says() {
    let mut world = World::new(json!({}));
    let code = create_room(&mut world, |it| it.empty_timeout = Some(3600)).unwrap();
    world.wait(3599);
    assert!(world.server.room("coop", &code).is_some());
    world.wait(2);
    assert_eq!(world.server.entries(), 0);
}

#[test]
fn a_new_room_has_the_only_app() {
    let apps = |ids: &[&str]| Value::from_iter(ids.iter().map(|id| json!({"app_id": id})));
    for (ids, expected) in [
        (&[][..], Ok("default")),
        (&["a"], Ok("a")),
        (&["a", "b"], Err("app")),
    ] {
        let mut world = World::new(json!({"security": {"allowed_apps": apps(ids)}}));
        let app = create_room(&mut world, |it| it.app = None)
            .map(|code| world.server.room("coop", &code).unwrap().app.unwrap())
            .map_err(|error| error.field.unwrap());
        assert_eq!(app, expected.map(String::from).map_err(String::from));
    }
}

#[test]
fn a_change_is_answered_once_it_is_stored() {
    let mut world = World::new(json!({}));
    world.server.keep_games();
    world.store_is_slow = true;
    start_call(&mut world, json!({"CreateRoom": NewRoom::new("coop")}));
    world.advance(std::time::Duration::from_millis(900));
    assert!(world.answers.is_empty());
    world.store_is_slow = false;
    world.advance(std::time::Duration::from_millis(1));
    assert!(matches!(world.answers[..], [(_, Ok(Answer::Room(_)))]));
    assert_eq!(world.store.len(), 1);
}
