//! A node that is stopped hands its games to the others first.

use lanternfish_core::{Closure, Route, Server};
use serde_json::json;

use crate::neon::session;
use crate::peers::{Udp, game, reconnect_request, udp};
use crate::players::seat;
use crate::world::{Errand, World};

#[test]
fn a_move_loses_no_message_and_shows_in_nothing_else() {
    let mut world = World::new(json!({}));
    let v2 = world.open(2, Route::RoomsV2);
    world.send(v2, "Authenticate", json!({"app_id": "app"}));
    let mut players = Vec::from([0, 1, 2].map(|at| world.join(at, "ROOM01").0));
    players.extend([0, 1].map(|at| world.join_member(at, "ROOM01").0));
    assert_eq!(world.ask(v2, "JoinRoom", seat(v2, "ROOM01")), "RoomJoined");
    players.push(v2);
    let watcher = world.connect(1);
    let watch = json!({"game_name": "demo", "room_code": "ROOM01", "spectator_name": "W"});
    world.send(watcher, "JoinAsSpectator", watch);
    let readers = [players.as_slice(), &[watcher]].concat();

    world.is_paused = true;
    world.call(0, Server::drain);
    readers.iter().for_each(|&it| _ = world.kinds(it));
    // Everyone goes on sending at every step of the move.
    for round in 0..60 {
        for (index, &player) in players.iter().enumerate() {
            world.send(player, "GameData", json!({"data": [index, round]}));
        }
        (0..3).for_each(|_| world.run_one());
    }
    world.resume();
    world.wait(1);

    assert!(matches!(world.owners("ROOM01")[..], [1] | [2]));
    for (at, &reader) in readers.iter().enumerate() {
        let last = world.latest(reader, "GameData");
        assert!(reader == v2 || last["seq"] == 60, "{last}");
        let heard = world.game_data(reader);
        for sender in (0..players.len()).filter(|&it| it != at) {
            let rounds = heard.iter().filter(|it| it[0] == sender).map(|it| &it[1]);
            assert!(rounds.map(|it| it.as_u64().unwrap()).eq(0..60));
        }
    }
    readers.into_iter().for_each(|it| world.close(it));
    assert!(world.nodes[0].server.is_finished());
    world.assert_forgets_all();
}

#[test]
fn whoever_joins_or_goes_during_a_move_is_seen_to() {
    for (steps, at) in (0..24).flat_map(|steps| [0, 1, 2].map(|at| (steps, at))) {
        let mut world = World::new(json!({}));
        let [first, stays, goes] = [0, 1, at].map(|at| world.join(at, "ROOM01").0);
        let late = world.connect(2);
        world.is_paused = true;
        world.call(0, Server::drain);
        (0..steps).for_each(|_| world.run_one());
        world.kinds(stays);
        world.call(at, |it, now, out| {
            it.handle_close(now, goes.1, Closure::Lost, out)
        });
        world.send(late, "JoinRoom", seat(late, "ROOM01"));
        world.resume();

        let mut news = world.kinds(stays);
        news.sort();
        assert_eq!(news, ["PlayerJoined", "PlayerLeft"], "after {steps} steps");
        world.all_hear_each_other(&[first, stays, late]);
        [first, stays, late]
            .into_iter()
            .for_each(|it| world.close(it));
        world.wait(1);
        assert!(world.nodes[0].server.is_finished());
    }
}

#[test]
fn members_keep_their_paths_through_a_move() {
    let mut world = World::new(json!({}));
    let members = [0, 1].map(|at| world.join_member(at, "ROOM01").0);
    let paths = [udp(0, 1), Udp(2, udp(2, 2).1.with_dtls(1))];
    for (member, path) in members.into_iter().zip(paths) {
        let ticket = world.latest(member, "RelayTicket");
        let [session, client] = ["session_id", "client_id"].map(|it| ticket[it].as_i64().unwrap());
        let token = ticket["token"].as_str().unwrap().parse().unwrap();
        world.emit(path, reconnect_request(session as i32, client as u8, token));
    }
    world.call(0, Server::drain);
    assert_ne!(world.owners("ROOM01"), [0]);
    world.datagrams.clear();
    world.emit(paths[0], game(2, 3, b""));
    world.emit(paths[1], game(3, 1, b""));
    assert_eq!(paths.map(|it| world.heard(it)), [["game 3"], ["game 2"]]);
}

#[test]
fn stock_peers_play_through_a_rolling_restart() {
    let (mut world, mut peers) = session();
    for old in 0..3 {
        world.call(old, Server::drain);
        world.wait(29);
        world.emit(peers[0], game(1, 0, b""));
        assert_eq!(
            [peers[1], peers[2]].map(|it| world.heard(it)),
            [["game 1"]; 2]
        );
        world.wait(2);
        assert!(world.nodes[old].server.is_finished());
        world.nodes[old].is_alive = false;
        assert_eq!(peers.map(|it| world.heard(it).len()), [0; 3]);

        peers[old].0 = world.add_node();
        let (id, other) = (old as u8 + 1, (old + 1) % 3);
        world.emit(
            peers[old],
            game(id, 0, b"lost while its seat is looked for"),
        );
        world.emit(peers[other], game(other as u8 + 1, id, b""));
        assert_eq!(world.heard(peers[old]), [format!("game {}", other + 1)]);
    }
}

#[test]
fn members_play_through_a_rolling_restart_with_the_same_roster() {
    let mut world = World::new(json!({}));
    let seats = [0, 1, 2].map(|at| world.join_member(at, "ROOM01"));
    let mut sockets = seats.each_ref().map(|it| it.0);
    let roster = world.latest(sockets[0], "RelayRoster");
    sockets.into_iter().for_each(|it| _ = world.kinds(it));
    for old in 0..3 {
        world.call(old, Server::drain);
        world.wait(30);
        assert!(world.nodes[old].server.is_finished());
        assert_eq!(world.kinds(sockets[old]).last().unwrap(), "close 1012");
        world.nodes[old].is_alive = false;
        let at = world.add_node();
        sockets[old] = world.come_back(at, &seats[old].1);
        world.all_hear_each_other(&sockets);
    }
    let messages = sockets.iter().flat_map(|it| &world.inboxes[&it.1]);
    assert!(
        messages
            .filter(|it| it["type"] == "RelayRoster")
            .all(|it| it["data"] == roster)
    );
}

#[test]
fn a_game_survives_a_next_owner_that_dies_or_drains() {
    for (steps, dies) in (0..16).flat_map(|steps| [(steps, true), (steps, false)]) {
        let mut world = World::new(json!({}));
        world.call(2, Server::drain);
        let [(_, first), (_, second)] = [0, 1].map(|at| world.join_member(at, "ROOM01"));
        world.is_paused = true;
        world.call(0, Server::drain);
        (0..steps).for_each(|_| world.run_one());
        match dies {
            true => world.nodes[1].is_alive = false,
            false => world.call(1, Server::drain),
        }
        world.resume();
        let at = world.add_node();
        world.wait(20);
        let players = [first, second].map(|it| world.come_back(at, &it));
        world.all_hear_each_other(&players);
        assert_eq!(world.owners("ROOM01"), [at], "after {steps} steps");
    }
}

#[test]
fn many_games_move_and_spread_over_the_rest() {
    let mut world = World::new(json!({"rate_limit": {"max_room_creations_per_ip": 1000}}));
    let codes = Vec::from_iter((0..100).map(|index| format!("ROO{index:03}")));
    let rooms = codes
        .iter()
        .map(|code| [0, 1].map(|at| world.join(at, code).0));
    let rooms = Vec::from_iter(rooms);
    world.call(0, Server::drain);
    let counts = [0, 1, 2].map(|at| world.counters(at).names);
    assert!(
        counts[0] == 0 && counts[1].min(counts[2]) > 30,
        "{counts:?}"
    );
    assert_eq!(world.counters(0).games_moved, 100);
    rooms.iter().for_each(|it| world.all_hear_each_other(it));
}

#[test]
fn games_are_paused_no_faster_than_their_next_owner_loads_them() {
    let mut world = World::new(json!({"rate_limit": {"max_room_creations_per_ip": 1000}}));
    world.call(2, Server::drain);
    (0..200).for_each(|index| _ = world.join(0, &format!("ROO{index:03}")));
    world.is_paused = true;
    world.call(0, Server::drain);
    let (mut most_paused, mut slow) = (0, Vec::new());
    // The next owner's store answers only when nothing else is left to do.
    while !world.errands.is_empty() || !slow.is_empty() {
        match world.errands.front() {
            Some(Errand::Request(1, _)) => slow.extend(world.errands.pop_front()),
            _ => world.run_one(),
        }
        if world.errands.is_empty() && !slow.is_empty() {
            world.errands.push_back(slow.remove(0));
            world.run_one();
        }
        let running = [0, 1].map(|at| world.counters(at).names);
        most_paused = most_paused.max(200 - running[0] - running[1]);
    }
    assert!(most_paused <= 64, "{most_paused} games were paused at once");
    assert_eq!(world.counters(1).names, 200);
}
