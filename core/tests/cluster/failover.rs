//! A node dies, freezes or is cut off, and another takes its games.

use lanternfish_core::Server;
use lanternfish_core::cluster::Bucket;
use serde_json::json;

use crate::neon::session;
use crate::outages::CUT_OFF;
use crate::peers::{Udp, connect_request, game, udp};
use crate::players::{credentials, seat};
use crate::world::World;

#[test]
fn a_dead_owners_room_goes_on_within_seven_seconds() {
    for (owner, offset) in (0..3).flat_map(|at| [(at, 0), (at, 400), (at, 900)]) {
        let mut world = World::new(json!({}));
        let [next, last] = [1, 2].map(|step| (owner + step) % 3);
        let [(_, host), (remote, second)] = [owner, next].map(|at| world.join_member(at, "ROOM01"));
        world.wait_millis(1000 + offset);
        let roster = world.latest(remote, "RelayRoster");
        world.kinds(remote);
        world.nodes[owner].is_alive = false;
        // The host's socket has ended, so it asks at once, and is answered when that is safe.
        let early = world.connect_member(last);
        world.send(early, "Resume", credentials(&host));
        world.wait(4);
        assert_eq!(world.owners("ROOM01"), [0; 0]);
        world.wait(3);
        assert_eq!(world.kinds(remote), CUT_OFF);
        assert_eq!(world.latest(early, "Reconnected")["room_code"], "ROOM01");

        let back = world.come_back(next, &second);
        world.wait(10);
        world.all_hear_each_other(&[early, back]);
        assert_eq!(world.latest(back, "RelayRoster"), roster);
        assert_eq!(world.owners("ROOM01"), [last]);
        [early, back].into_iter().for_each(|it| world.close(it));
        world.assert_forgets_all();
    }
}

#[test]
fn plain_players_reconnect_to_a_dead_owners_room_or_join_it_again() {
    let mut world = World::new(json!({}));
    let [(_, first), (_, second)] = [0, 1].map(|at| world.join(at, "ROOM01"));
    world.wait(1);
    world.nodes[0].is_alive = false;
    world.wait(8);
    let (newcomer, snapshot) = world.join(2, "ROOM01");
    assert_eq!(snapshot["room_id"], first["room_id"]);
    let back = [(1, first), (2, second)].map(|(at, snapshot)| {
        let socket = world.connect(at);
        assert_eq!(
            world.ask(socket, "Reconnect", credentials(&snapshot)),
            "Reconnected"
        );
        socket
    });
    world.all_hear_each_other(&[newcomer, back[0], back[1]]);
}

#[test]
fn requests_for_a_silent_owners_game_read_the_store_once() {
    let (mut world, _) = session();
    world.nodes[0].is_alive = false;
    world.wait(2);
    let before = world.requests;
    (4..20).for_each(|host| world.emit(udp(1, host), connect_request(7)));
    assert_eq!(world.requests - before, 1);
}

#[test]
fn stock_peers_play_on_when_their_owner_dies() {
    let (mut world, [host, ada, bob]) = session();
    world.wait(1);
    world.nodes[0].is_alive = false;
    world.wait(8);
    world.emit(ada, game(2, 3, b""));
    assert_eq!(world.heard(bob), ["game 2"]);
    // The host dialled the dead node, whose address a new one has now.
    let host = Udp(world.add_node(), host.1);
    world.emit(host, game(1, 0, b"lost while its seat is looked for"));
    world.emit(host, game(1, 0, b""));
    world.emit(bob, game(3, 1, b""));
    assert_eq!(
        [world.heard(ada), world.heard(host)],
        [["game 1"], ["game 3"]]
    );
    world.wait(60);
    world.seat_client(host, udp(1, 4), 7, 4);
}

#[test]
fn players_who_only_dialled_a_dead_node_resume_through_another() {
    for wait in [0, 9] {
        let mut world = World::new(json!({}));
        let [(host, _), (_, snapshot)] = [0, 1].map(|at| world.join(at, "ROOM01"));
        world.nodes[1].is_alive = false;
        world.wait(wait);
        assert_eq!(world.kinds(host).contains(&"PlayerLeft".into()), wait > 0);
        let back = world.connect(2);
        assert_eq!(
            world.ask(back, "Reconnect", credentials(&snapshot)),
            "Reconnected"
        );
        world.wait(20);
        world.all_hear_each_other(&[host, back]);
    }
}

#[test]
fn an_owner_that_is_cut_off_stops_a_shared_game_before_another_takes_it() {
    let mut world = World::new(json!({}));
    let [(near, host), (_, second)] = [0, 1].map(|at| world.join_member(at, "ROOM01"));
    world.wait(1);
    world.nodes[0].reaches_broker = false;
    let back = world.connect_member(1);
    world.send(back, "Resume", credentials(&second));
    for _ in 0..80 {
        world.wait_millis(100);
        assert!(world.owners("ROOM01").len() <= 1);
    }
    assert_eq!(world.owners("ROOM01"), [1]);
    assert_eq!(world.kinds(near).last().unwrap(), "close 1012");

    world.nodes[0].reaches_broker = true;
    world.wait(2);
    let near = world.come_back(0, &host);
    world.all_hear_each_other(&[near, back]);
    assert_eq!(world.owners("ROOM01"), [1]);
}

#[test]
fn an_owner_that_was_frozen_gives_no_host_a_lease_until_it_knows_the_game_is_its_own() {
    for is_taken in [false, true] {
        let mut world = World::new(json!({}));
        let [(old, host), (_, second)] = [0, 0].map(|at| world.join_member(at, "ROOM01"));
        world.wait(1);
        world.freeze(0);
        world.wait(9);
        let mut players = Vec::from_iter(is_taken.then(|| world.come_back(1, &second)));
        world.thaw(0);
        assert_eq!(world.ask(old, "Heartbeat", json!({"id": 1})), CUT_OFF[0]);
        world.wait(2);
        players.push(world.come_back(0, &host));
        world.all_hear_each_other(&players);
        assert_eq!(world.owners("ROOM01"), [usize::from(is_taken)]);
    }
}

#[test]
fn an_owner_that_comes_back_hands_its_clients_to_the_node_that_took_their_game() {
    let (mut world, [host, ada, _]) = session();
    let [(near, _), (_, away)] = [0, 1].map(|at| world.join(at, "ROOM01"));
    world.wait(1);
    world.nodes[0].reaches_broker = false;
    world.wait(9);
    let back = world.connect(1);
    assert_eq!(
        world.ask(back, "Reconnect", credentials(&away)),
        "Reconnected"
    );
    let newcomer = world.connect(0);
    let refusal = world.ask(newcomer, "JoinRoom", seat(newcomer, "ROOM01"));
    assert_eq!(refusal, "RoomJoinFailed SERVICE_UNAVAILABLE");
    world.nodes[0].reaches_broker = true;
    world.wait(2);

    assert_eq!(world.owners("ROOM01"), [1]);
    assert_eq!(world.kinds(near).last().unwrap(), "close 1012");
    assert!(world.nodes[0].server.session(7).is_none());
    world.datagrams.clear();
    world.emit(host, game(1, 2, b""));
    assert_eq!(world.heard(ada), ["game 1"]);
}

#[test]
fn games_outlive_every_node() {
    for is_orderly in [true, false] {
        let mut world = World::new(json!({}));
        let [(_, first), (_, second)] = [0, 1].map(|at| world.join_member(at, "ROOM01"));
        world.wait(1);
        for at in 0..3 {
            if is_orderly {
                world.call(at, Server::shut_down);
                assert!(world.nodes[at].server.is_finished());
            }
            world.nodes[at].is_alive = false;
        }
        let at = world.add_node();
        world.wait(if is_orderly { 0 } else { 17 });
        let players = [first, second].map(|it| world.come_back(at, &it));
        world.all_hear_each_other(&players);
    }
}

#[test]
fn games_that_nobody_returns_to_leave_the_store() {
    let mut world = World::new(json!({}));
    world.join_member(0, "ROOM01");
    (world.nodes.iter_mut()).for_each(|node| node.is_alive = false);
    assert_eq!(world.store.values(world.now, Bucket::Games).count(), 1);
    world.wait(3600);
    assert!(
        Bucket::ALL
            .iter()
            .all(|&it| world.store.values(world.now, it).count() == 0)
    );
}
