use lanternfish_core::Event;
use lanternfish_core::rooms::wire::{ErrorCode, Uuid};
use lanternfish_core::rooms::{NewRoom, RoomCommand, RoomError, ServerEvent};
use serde_json::{Value, json};

use super::users::{sign_in, world_with_tokens};
use super::*;
use crate::world::v2;

fn create_room(world: &mut World, fill: impl FnOnce(&mut NewRoom)) -> Result<String, RoomError> {
    let (mut room, mut outcome) = (NewRoom::new("app", "coop"), None);
    fill(&mut room);
    world.call(|server, now, actions| outcome = Some(server.create_room(now, room, actions)));
    outcome.unwrap()
}

fn command(world: &mut World, code: &str, command: Value) -> Result<(), ErrorCode> {
    let (command, mut outcome): (RoomCommand, _) = (serde_json::from_value(command).unwrap(), None);
    world.call(|server, now, actions| {
        outcome = Some(server.command_room(now, "coop", code, command, actions))
    });
    outcome.unwrap().map_err(|error| error.code)
}

fn user(world: &mut World, user: &str, code: &str) -> Result<Player, Refused> {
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
    command(&mut world, code, json!({"SetOptions": {"locked": true}})).unwrap();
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
        json!({"SetOptions": {"locked": true}}),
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
        json!({"SetProperties": {"changes": {"round": 2}}}),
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
    let names = world.events.iter().filter_map(|event| match event {
        Event::Rooms(event) => Some(match event {
            ServerEvent::RoomCreated { .. } => "created",
            ServerEvent::PlayerJoined { player, user, .. }
                if (*player, user.as_deref()) == (id, Some("ann")) =>
            {
                "joined"
            }
            ServerEvent::GameStarted { .. } => "started",
            ServerEvent::GameEnded { .. } => "ended",
            ServerEvent::PlayerLeft { player, .. } if *player == id => "left",
            ServerEvent::RoomClosed { .. } => "closed",
            _ => return None,
        }),
        _ => None,
    });
    let expected = [
        "created", "joined", "started", "ended", "started", "ended", "left", "closed",
    ];
    assert_eq!(names.collect::<Vec<_>>(), expected);
}
