//! Rooms whose members dial different nodes.

use lanternfish_core::neon::wire::{Body, Packet};
use lanternfish_core::{Frame, Server};
use serde_json::{Value, json};

use crate::peers::{game, reconnect_request, udp};
use crate::players::{credentials, seat};
use crate::world::{Socket, World};

fn room_counts(world: &World) -> Vec<usize> {
    let counts = world
        .nodes
        .iter()
        .map(|it| it.server.counters().rooms.rooms);
    counts.collect()
}

fn regenerate(world: &mut World, socket: Socket) -> String {
    let id = "00000000-0000-4000-8000-000000000001";
    let operation = json!({"operation_id": id, "operation": {"type": "RegenerateRoomCode"}});
    world.ask(socket, "RoomOperation", operation)
}

fn join_only(world: &mut World, at: usize, code: &str) -> String {
    let socket = world.connect(at);
    let mut request = seat(socket, code);
    request["join_only"] = true.into();
    world.ask(socket, "JoinRoom", request)
}

#[test]
fn players_and_spectators_of_every_node_share_a_room() {
    let mut world = World::new(json!({}));
    let players = [0, 1, 2, 1].map(|at| world.join(at, "ROOM01").0);
    let watcher = world.connect(2);
    let watch = json!({"game_name": "demo", "room_code": "room01", "spectator_name": "W"});
    assert_eq!(
        world.ask(watcher, "JoinAsSpectator", watch),
        "SpectatorJoined"
    );
    assert_eq!(room_counts(&world), [1, 0, 0]);
    world.all_hear_each_other(&players);
    assert_eq!(world.latest(watcher, "GameData")["seq"], 1);

    let before = world.forwarded();
    world.send(players[0], "GameData", json!({"data": 1}));
    assert_eq!(world.forwarded() - before, 2, "one for each node");

    assert_eq!(
        world.ask(watcher, "LeaveSpectator", Value::Null),
        "SpectatorLeft"
    );
    world.close(players[2]);
    world.latest(players[1], "PlayerLeft");
    for it in [watcher, players[0], players[1], players[3]] {
        world.close(it);
    }
    world.assert_forgets_all();
}

#[test]
fn nothing_is_forwarded_for_players_on_the_owner() {
    let mut world = World::new(json!({}));
    let (first, snapshot) = world.join(1, "ROOM01");
    let (second, _) = world.join(1, "ROOM01");
    let back = world.connect(1);
    assert_eq!(
        world.ask(back, "Reconnect", credentials(&snapshot)),
        "Reconnected"
    );
    world.all_hear_each_other(&[back, second]);
    world.close(first);
    assert_eq!(world.forwarded(), 0);
}

#[test]
fn one_name_created_at_once_makes_one_room() {
    let mut world = World::new(json!({}));
    let players = [0, 1, 2, 2, 1, 0].map(|at| world.connect(at));
    world.is_paused = true;
    for it in players {
        world.send(it, "JoinRoom", seat(it, "ROOM01"));
    }
    world.resume();
    assert_eq!(room_counts(&world).iter().sum::<usize>(), 1);
    world.all_hear_each_other(&players);
}

#[test]
fn generated_and_regenerated_codes_lead_to_the_room() {
    let mut world = World::new(json!({"server": {"create_on_unknown_code": false}}));
    let creator = world.connect(0);
    world.ask(
        creator,
        "JoinRoom",
        json!({"game_name": "demo", "player_name": "A"}),
    );
    let old = world.latest(creator, "RoomJoined")["room_code"].clone();
    let (heir, _) = world.join(1, old.as_str().unwrap());
    assert_eq!(
        regenerate(&mut world, heir),
        "OperationFailed NOT_ROOM_AUTHORITY"
    );
    world.close(creator);
    world.send(heir, "AuthorityRequest", json!({"become_authority": true}));
    assert_eq!(regenerate(&mut world, heir), "RoomCodeRegenerated");
    let new = world.latest(heir, "RoomCodeRegenerated")["room_code"].clone();
    for at in 0..3 {
        assert_eq!(
            join_only(&mut world, at, new.as_str().unwrap()),
            "RoomJoined"
        );
        let refusal = join_only(&mut world, at, old.as_str().unwrap());
        assert_eq!(refusal, "RoomJoinFailed ROOM_NOT_FOUND");
    }
}

#[test]
fn generated_codes_are_unique_across_nodes() {
    let settings = json!({"server": {"room_code_prefix": "ABCD"}});
    let mut world = World::new(settings);
    let codes = (0..200).map(|index| {
        let creator = world.connect(index % 3);
        world.ask(
            creator,
            "JoinRoom",
            json!({"game_name": "demo", "player_name": "A"}),
        );
        world.latest(creator, "RoomJoined")["room_code"].to_string()
    });
    assert_eq!(codes.collect::<std::collections::BTreeSet<_>>().len(), 200);
}

#[test]
fn a_room_id_leads_back_from_any_node() {
    let mut world = World::new(json!({}));
    let (other, _) = world.join(0, "ROOM01");
    let (mut socket, mut snapshot) = world.join(1, "ROOM01");
    for at in [2, 0, 1] {
        let back = world.connect(at);
        assert_eq!(
            world.ask(back, "Reconnect", credentials(&snapshot)),
            "Reconnected"
        );
        assert_eq!(world.kinds(socket).last().unwrap(), "close 1000");
        (socket, snapshot) = (back, world.latest(back, "Reconnected"));
        world.all_hear_each_other(&[other, back]);
    }
    snapshot["room_id"] = "00000000-0000-4000-8000-000000000001".into();
    let lost = world.connect(2);
    let refusal = world.ask(lost, "Reconnect", credentials(&snapshot));
    assert_eq!(refusal, "ReconnectionFailed RECONNECTION_FAILED");
    for it in [other, socket, lost] {
        world.close(it);
    }
    world.assert_forgets_all();
}

#[test]
fn one_socket_visits_three_owners_without_waiting_for_answers() {
    let mut world = World::new(json!({}));
    let hosts = [0, 1, 2].map(|at| world.join(at, &format!("ROOM0{at}")).0);
    let visitor = world.connect(1);
    world.kinds(visitor);
    world.is_paused = true;
    for at in 0..3 {
        world.send(visitor, "JoinRoom", seat(visitor, &format!("ROOM0{at}")));
        world.send(visitor, "GameData", json!({"data": at}));
        world.send(visitor, "LeaveRoom", Value::Null);
    }
    world.resume();
    let visit = ["RoomJoined", "RoomLeft"];
    assert_eq!(world.kinds(visitor), [visit; 3].concat());
    for (at, host) in hosts.into_iter().enumerate() {
        let data = world.latest(host, "GameData");
        assert_eq!(
            (&data["data"], &data["epoch"]),
            (&json!(at), &json!(at + 1))
        );
        world.close(host);
    }
    world.close(visitor);
    world.assert_forgets_all();
}

#[test]
fn a_socket_that_closes_on_the_way_in_leaves_no_ghost() {
    for errands in 0..8 {
        let mut world = World::new(json!({}));
        let (host, _) = world.join(0, "ROOM01");
        let hasty = world.connect(1);
        world.is_paused = true;
        world.send(hasty, "JoinRoom", seat(hasty, "ROOM01"));
        (0..errands).for_each(|_| world.run_one());
        world.close(hasty);
        world.resume();
        let room = world.nodes[0].server.room("demo", "ROOM01").unwrap();
        assert_eq!(room.players.len(), 1);
        world.close(host);
        world.assert_forgets_all();
    }
}

#[test]
fn what_is_held_for_a_waiting_socket_is_bounded() {
    let mut world = World::new(json!({}));
    let eager = world.connect(0);
    world.is_paused = true;
    world.send(eager, "JoinRoom", seat(eager, "ROOM01"));
    (0..20).for_each(|_| world.frame(eager, Frame::Binary(&[0; 60_000])));
    assert_eq!(world.kinds(eager).last().unwrap(), "close 4006");
    world.resume();
    world.assert_forgets_all();
}

#[test]
fn a_snapshot_longer_than_any_message_arrives_whole() {
    let mut world = World::new(json!({
        "server": {"default_max_players": 100},
        "rate_limit": {"max_work_bytes_per_second": u64::MAX},
    }));
    let info = json!({"type": "custom", "data": "x".repeat(8000)});
    let players = [0; 40].map(|at| world.join(at, "ROOM01").0);
    let (far, _) = world.join(1, "ROOM01");
    for player in players.into_iter().chain([far]) {
        world.send(
            player,
            "ProvideConnectionInfo",
            json!({"connection_info": info}),
        );
        world.send(player, "PlayerReady", Value::Null);
    }
    world.send(players[0], "StartGame", Value::Null);
    let peers = &world.latest(far, "GameStarting")["peer_connections"];
    assert!((0..41).all(|index| peers[index]["connection_info"] == info));
}

#[test]
fn a_ticket_is_redeemed_at_any_node() {
    let mut world = World::new(json!({}));
    let holders = [0, 1].map(|at| world.join_member(at, "ROOM01").0);
    let paths = [udp(2, 1), udp(0, 2)];
    for (holder, path) in holders.into_iter().zip(paths) {
        let ticket = world.latest(holder, "RelayTicket");
        let session = ticket["session_id"].as_i64().unwrap() as i32;
        let client = ticket["client_id"].as_u64().unwrap() as u8;
        let token: u64 = ticket["token"].as_str().unwrap().parse().unwrap();
        world.emit(path, reconnect_request(session, client, !token));
        world.emit(path, reconnect_request(session, client, token));
        assert_eq!(
            world.heard(path),
            ["Ticket is not valid", &format!("accept {client}")]
        );
    }
    world.emit(paths[1], game(3, 1, b"to the acting host"));
    assert_eq!(
        world.received(paths[0]),
        [game(3, 2, b"to the acting host").to_vec()]
    );
    world.close(holders[1]);
    let notice = Packet::new(3, 0, Body::DisconnectNotice);
    assert_eq!(world.received(paths[0]), [notice.to_vec()]);
    world.close(holders[0]);
    world.assert_forgets_all();
}

#[test]
fn a_creation_that_is_repeated_on_any_node_gets_the_same_room_and_seat() {
    let mut world = World::new(json!({}));
    let options = json!({"key": "6f1c2a84-57de-4c0b-9a53-0d8e7b1f42c9"});
    let create = json!({"game_name": "demo", "player_name": "A", "member_options": options});
    let seats = [0, 1, 0, 2].map(|at| {
        let socket = world.connect_member(at);
        assert_eq!(world.ask(socket, "JoinRoom", create.clone()), "RoomJoined");
        let snapshot = world.latest(socket, "RoomJoined");
        [&snapshot["room_id"], &snapshot["player_id"]].map(Value::to_string)
    });
    assert!(seats.iter().all(|it| *it == seats[0]));
    assert_eq!(room_counts(&world), [1, 0, 0]);
}

#[test]
fn players_of_a_node_that_stops_keep_their_seats() {
    let mut world = World::new(json!({}));
    let (host, _) = world.join(0, "ROOM01");
    let (_, snapshot) = world.join(1, "ROOM01");
    world.call(1, Server::shut_down);
    world.latest(host, "PlayerLeft");
    let back = world.connect(2);
    assert_eq!(
        world.ask(back, "Reconnect", credentials(&snapshot)),
        "Reconnected"
    );
}

#[test]
fn a_player_that_leaves_and_closes_at_once_is_forgotten_by_the_node_that_it_dialled() {
    let mut world = World::new(json!({}));
    let [owner, remote] = [0, 1].map(|at| world.join(at, "ROOM01").0);
    world.send(remote, "Ping", Value::Null);
    world.call(remote.0, |server, now, out| {
        server.handle_frame(now, remote.1, Frame::Text(r#"{"type":"LeaveRoom"}"#), out);
        server.handle_close(now, remote.1, lanternfish_core::Closure::Clean, out);
    });
    world.close(owner);
    world.assert_forgets_all();
}

#[test]
fn a_refusal_that_waits_for_the_store_reaches_a_player_on_another_node() {
    let mut world = World::new(json!({}));
    let (_, first) = world.join(0, "ROOM01");
    let second = world.come_back(0, &first);
    world.send(second, "PlayerReady", Value::Null);
    let late = world.connect(1);
    assert_eq!(
        world.ask(late, "Reconnect", credentials(&first)),
        "ReconnectionFailed RECONNECTION_TOKEN_INVALID"
    );
}
