//! Strangers on different nodes meet, and a list covers every node.

use lanternfish_core::Server;
use serde_json::{Value, json};

use crate::world::{Socket, World};

fn world() -> World {
    let limits = json!({"max_room_creations_per_ip": 10_000, "max_join_attempts_per_ip": 100_000});
    let settings = json!({"rate_limit": limits, "security": {"max_connections_per_ip": 10_000}});
    World::new(settings)
}

fn request(max_players: u8, options: Value) -> Value {
    json!({"game_name": "demo", "player_name": "P", "max_players": max_players, "member_options": options})
}

fn enter(world: &mut World, at: usize, request: Value) -> (Socket, Value) {
    let socket = world.connect_member(at);
    assert_eq!(world.ask(socket, "JoinRoom", request), "RoomJoined");
    (
        socket,
        world.latest(socket, "RoomJoined")["room_code"].clone(),
    )
}

/// The code and the taken seats of each listed room.
fn list(world: &mut World, at: usize) -> Vec<(String, u64)> {
    let socket = world.connect_member(at);
    assert_eq!(
        world.ask(socket, "ListRooms", json!({"id": 1, "game_name": "demo"})),
        "RoomList"
    );
    let rooms = world.latest(socket, "RoomList")["rooms"].clone();
    world.close(socket);
    let entry = |it: &Value| {
        (
            it["code"].as_str().unwrap().into(),
            it["players"].as_u64().unwrap(),
        )
    };
    let mut rooms = Vec::from_iter(rooms.as_array().unwrap().iter().map(entry));
    rooms.sort();
    rooms
}

#[test]
fn a_thousand_matches_at_once_end_in_the_fewest_rooms_on_all_the_nodes() {
    let mut world = world();
    let sockets = Vec::from_iter((0..1000).map(|index| world.connect_member(index % 3)));
    world.is_paused = true;
    for (index, &socket) in sockets.iter().enumerate() {
        let mode = ["duel", "horde"][index % 2];
        world.send(
            socket,
            "JoinRoom",
            request(7, json!({"match": {"mode": mode}})),
        );
    }
    world.resume();
    world.wait_millis(100);
    sockets
        .iter()
        .for_each(|&it| _ = world.latest(it, "RoomJoined"));
    let rooms = world
        .nodes
        .iter()
        .map(|it| it.server.counters().rooms.rooms);
    let rooms = Vec::from_iter(rooms);
    assert_eq!(rooms.iter().sum::<usize>(), 2 * 500_usize.div_ceil(7));
    assert!(rooms.iter().all(|&it| it > 0), "{rooms:?}");
    sockets.into_iter().for_each(|it| world.close(it));
    world.assert_forgets_all();
}

#[test]
fn lists_and_matches_cover_every_node_as_nodes_come_and_go() {
    let mut world = world();
    let mut codes =
        [0, 1, 2].map(|at| enter(&mut world, at, request(4, json!({"public": true}))).1);
    enter(&mut world, 1, request(4, json!({})));
    codes.sort_by_key(Value::to_string);
    let expected = Vec::from_iter(codes.iter().map(|it| (it.as_str().unwrap().to_owned(), 1)));
    for at in 0..3 {
        assert_eq!(list(&mut world, at), expected);
    }
    for old in 0..3 {
        let at = world.add_node();
        world.call(old, Server::drain);
        assert_eq!(list(&mut world, at), expected);
    }
    let (_, code) = enter(&mut world, 4, request(4, json!({"match": {}})));
    assert!(codes.contains(&code));
}

#[test]
fn a_dead_nodes_rooms_leave_the_list_and_matching_goes_on() {
    for dead in 0..3 {
        let mut world = world();
        let rooms =
            [0, 1, 2].map(|at| enter(&mut world, at, request(4, json!({"public": true}))).1);
        world.nodes[dead].is_alive = false;
        let early = world.connect_member((dead + 1) % 3);
        world.send(early, "JoinRoom", request(4, json!({"match": {}})));
        world.wait(8);
        let joined = world.latest(early, "RoomJoined")["room_code"].clone();
        let listed = Vec::from_iter(
            list(&mut world, (dead + 2) % 3)
                .into_iter()
                .map(|it| Value::from(it.0)),
        );
        for (at, code) in rooms.iter().enumerate() {
            assert_eq!(listed.contains(code), at != dead || *code == joined);
        }
        assert!(listed.contains(&joined));
    }
}

#[test]
fn a_node_that_was_given_up_forgets_the_rooms_that_closed_meanwhile() {
    for (owner, cut_off) in [(0, 1), (0, 2), (1, 0)] {
        let mut world = world();
        let (socket, _) = enter(&mut world, owner, request(4, json!({"match": {}})));
        world.wait(1);
        world.nodes[cut_off].reaches_broker = false;
        world.send(socket, "LeaveRoom", Value::Null);
        world.close(socket);
        world.wait(12);
        world.nodes[cut_off].reaches_broker = true;
        world.wait(3);
        assert_eq!(list(&mut world, cut_off), []);
        world.assert_forgets_all();
    }
}

#[test]
fn a_match_that_is_repeated_on_any_node_gets_the_same_seat() {
    let mut world = world();
    let options = json!({"match": {}, "key": "6f1c2a84-57de-4c0b-9a53-0d8e7b1f42c9"});
    let seats = [0, 1, 2].map(|at| {
        let (socket, code) = enter(&mut world, at, request(2, options.clone()));
        enter(&mut world, at, request(2, json!({"match": {}})));
        (
            code,
            world.latest(socket, "RoomJoined")["player_id"].clone(),
        )
    });
    assert!(seats.iter().all(|it| *it == seats[0]));
}

#[test]
fn a_match_passes_over_a_room_that_refuses_the_player() {
    for at in 0..3 {
        let mut world = world();
        let (_, first) = enter(&mut world, 0, request(4, json!({"match": {}})));
        let again = request(
            4,
            json!({"match": {}, "identity": "a secret of this player's"}),
        );
        let (socket, code) = enter(&mut world, at, again.clone());
        assert_eq!(code, first);
        world.send(socket, "LeaveRoom", Value::Null);
        assert_ne!(enter(&mut world, at, again).1, first);
        assert!(list(&mut world, 1).iter().all(|room| room.1 == 1));
    }
}

#[test]
fn a_party_on_three_nodes_stays_together_among_strangers() {
    let mut world = world();
    let sockets = [0, 1, 2, 0, 1, 2, 0].map(|at| world.connect_member(at));
    world.is_paused = true;
    for (index, socket) in sockets.into_iter().enumerate() {
        let party = [2, 4, 6]
            .contains(&index)
            .then(|| json!({"id": "friends' secret", "size": 3}));
        world.send(
            socket,
            "JoinRoom",
            request(4, json!({"match": {}, "party": party})),
        );
    }
    world.resume();
    let codes = sockets.map(|it| world.latest(it, "RoomJoined")["room_code"].to_string());
    assert!(codes[2] == codes[4] && codes[4] == codes[6]);
    assert_eq!(std::collections::BTreeSet::from(codes).len(), 2);
}
