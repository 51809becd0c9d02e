//! The backend's calls, made on any node.

use std::collections::BTreeSet;

use lanternfish_core::Server;
use lanternfish_core::backend::{Answer, NewRoom, Outcome, Query};
use lanternfish_core::rooms::wire::ErrorCode;
use serde_json::{Value, json};

use crate::players::seat;
use crate::world::World;

fn start(world: &mut World, at: usize, id: u64, call: Value) {
    let call = serde_json::from_value(call).unwrap();
    world.call(at, |server, now, actions| {
        server.call(now, id, call, actions)
    });
}

fn call(world: &mut World, at: usize, call: Value) -> Outcome {
    start(world, at, 0, call);
    world.wait_millis(1);
    world.answers.remove(&0).expect("an answer")
}

fn new_room(code: Option<&str>) -> Value {
    let mut room = NewRoom::new("demo");
    (room.app, room.code) = (Some("app".into()), code.map(String::from));
    json!({"CreateRoom": room})
}

fn command(command: Value) -> Value {
    json!({"Room": {"game": "demo", "code": "ROOM01", "command": command}})
}

fn bans(world: &mut World, at: usize) -> usize {
    match call(world, at, json!("Bans")) {
        Ok(Answer::Bans(bans)) => bans.len(),
        other => panic!("{other:?}"),
    }
}

fn ban(user: &str) -> Value {
    json!({"Ban": {"target": {"User": user}}})
}

#[test]
fn of_calls_that_race_for_a_code_one_gets_it() {
    let mut world = World::new(json!({}));
    world.is_paused = true;
    for (id, at) in (1..).zip([0, 0, 1, 2]) {
        start(&mut world, at, id, new_room(Some("ROOM01")));
    }
    world.resume();
    world.wait(1);
    let errors = world.answers.values().filter_map(|it| it.as_ref().err());
    assert_eq!(
        Vec::from_iter(errors.map(|it| it.code)),
        [ErrorCode::RoomCreationFailed; 3]
    );
    assert_eq!((world.answers.len(), world.owners("ROOM01").len()), (4, 1));
    assert_eq!(
        call(&mut world, 1, command(json!({"Close": {}}))),
        Ok(Answer::Done)
    );
    let gone = call(&mut world, 2, command(Value::Null));
    assert_eq!(gone.unwrap_err().code, ErrorCode::RoomNotFound);
    world.assert_forgets_all();
}

#[test]
fn an_answered_change_outlives_a_move_or_the_owner() {
    for (steps, dies) in (0..30).flat_map(|steps| [(steps, false), (steps, true)]) {
        let mut world = World::new(json!({}));
        world.join(0, "ROOM01");
        world.is_paused = true;
        let lock = command(json!({"Update": {"options": {"locked": true}}}));
        if dies {
            start(&mut world, 1, 1, lock);
            (0..steps).for_each(|_| world.run_one());
            world.nodes[0].is_alive = false;
        } else {
            world.call(0, Server::drain);
            (0..steps).for_each(|_| world.run_one());
            start(&mut world, 1, 1, lock);
        }
        world.resume();
        world.wait(30);
        let outcome = world.answers.remove(&1).expect("an answer");
        let Ok(Answer::Room(room)) = call(&mut world, 2, command(Value::Null)) else {
            panic!("the room is lost after {steps} steps");
        };
        match outcome {
            Ok(_) => assert!(room.info.locked, "{steps}"),
            Err(error) => assert!(
                dies && error.code == ErrorCode::ServiceUnavailable,
                "{steps}"
            ),
        }
    }
}

#[test]
fn a_list_goes_through_every_node() {
    let mut world = World::new(json!({}));
    for at in (0..3).cycle().take(20) {
        call(&mut world, at, new_room(None)).unwrap();
    }
    for (at, this_node, expected) in [(0, false, 20), (2, false, 20), (2, true, 6)] {
        let (mut query, mut codes) = (Query::default(), BTreeSet::new());
        (query.limit, query.this_node) = (Some(3), this_node);
        while let Ok(Answer::Page(page)) = call(&mut world, at, json!({"List": query})) {
            assert!(page.rooms.into_iter().all(|it| codes.insert(it.code)));
            let Some(next) = page.next else { break };
            query.cursor = Some(next);
        }
        assert_eq!(codes.len(), expected);
    }
}

#[test]
fn bans_reach_every_node_and_outlast_the_loss_of_the_store() {
    let mut world = World::new(json!({}));
    world.is_paused = true;
    for at in 0..3 {
        start(&mut world, at, at as u64 + 1, ban(&format!("user{at}")));
    }
    world.resume();
    assert_eq!(
        Vec::from_iter(world.answers.values()),
        [&Ok(Answer::Done); 3]
    );
    assert_eq!([0, 1, 2].map(|at| bans(&mut world, at)), [3; 3]);

    world.store = Default::default();
    world.wait(30);
    world.freeze(2);
    start(&mut world, 0, 4, ban("missed"));
    world.wait(30);
    assert_eq!(world.answers[&4], Ok(Answer::Done));
    world.thaw(2);
    let new = world.add_node();
    world.wait(15);
    assert_eq!([2, new].map(|at| bans(&mut world, at)), [4; 2]);
}

#[test]
fn a_ban_on_one_node_empties_a_room_on_another() {
    let mut world = World::new(json!({}));
    world.join_member(1, "ROOM01");
    let room = world.nodes[1].server.room("demo", "ROOM01").unwrap();
    let ban = json!({"Ban": {"target": {"Address": room.players[0].address}}});
    assert_eq!(call(&mut world, 0, ban), Ok(Answer::Done));
    assert!(
        world.nodes[1]
            .server
            .room("demo", "ROOM01")
            .unwrap()
            .players
            .is_empty()
    );
    let again = world.connect(1);
    assert!(
        world
            .ask(again, "JoinRoom", seat(again, "ROOM02"))
            .contains("BANNED")
    );
}
