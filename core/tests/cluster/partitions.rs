//! A node without its lease goes on with its games only while no other node can take them.

use lanternfish_core::Server;
use serde_json::{Value, json};

use crate::neon::session;
use crate::peers::{game, udp};
use crate::players::credentials;
use crate::world::{World, node_address};

fn assert_one_owner_for(world: &mut World, secs: u64) {
    for _ in 0..secs * 20 {
        world.wait_millis(50);
        assert!(world.owners("ROOM01").len() <= 1);
    }
}

/// Cuts `owner` off from the broker, and has the player of `snapshot` return through a new node.
fn assert_new_node_takes_over(world: &mut World, owner: usize, snapshot: &Value) {
    world.nodes[owner].reaches_broker = false;
    let new = world.add_node();
    assert_one_owner_for(world, 17);
    let back = world.connect(new);
    world.send(back, "Reconnect", credentials(snapshot));
    assert_one_owner_for(world, 3);
    assert_eq!(world.owners("ROOM01"), [new]);
}

#[test]
fn a_node_that_alone_is_cut_off_stops_every_game_before_another_takes_it() {
    for (reaches_nodes, has_members) in [(true, true), (true, false), (false, true), (false, false)]
    {
        let mut world = World::new(json!({}));
        let [(near, _), (_, second)] = [0, 0].map(|at| match has_members {
            true => world.join_member(at, "ROOM01"),
            false => world.join(at, "ROOM01"),
        });
        world.wait(1);
        (world.nodes[0].reaches_broker, world.nodes[0].reaches_nodes) = (false, reaches_nodes);
        let (back, request) = match has_members {
            true => (world.connect_member(1), "Resume"),
            false => (world.connect(1), "Reconnect"),
        };
        world.send(back, request, credentials(&second));
        assert_one_owner_for(&mut world, 9);
        assert_eq!(world.owners("ROOM01"), [1]);
        assert_eq!(world.kinds(near).last().unwrap(), "close 1012");
    }
}

#[test]
fn a_node_that_is_cut_off_before_any_answer_stops_its_games_too() {
    let mut world = World::new(json!({}));
    let new = world.add_node();
    world.nodes[new].reaches_nodes = false;
    world.wait(1);
    let [_, (_, second)] = [new, new].map(|at| world.join(at, "ROOM01"));
    assert_eq!(world.owners("ROOM01"), [new]);
    world.nodes[new].reaches_broker = false;
    let back = world.connect(1);
    world.send(back, "Reconnect", credentials(&second));
    assert_one_owner_for(&mut world, 9);
    assert_eq!(world.owners("ROOM01"), [1]);
}

#[test]
fn a_node_that_was_left_alone_stops_its_games_in_case_another_has_come_back() {
    for reaches_nodes in [true, false] {
        let mut world = World::new(json!({}));
        let last = world.add_node();
        world.nodes[last].reaches_nodes = reaches_nodes;
        world.wait(1);
        for at in 0..last {
            world.call(at, Server::shut_down);
            world.nodes[at].is_alive = false;
        }
        world.wait(7);
        let [_, (_, second)] = [last, last].map(|at| world.join(at, "ROOM01"));
        assert_new_node_takes_over(&mut world, last, &second);
    }
}

#[test]
fn a_node_that_died_before_any_answer_is_not_taken_to_be_behind_a_firewall() {
    let mut world = World::new(json!({}));
    let last = world.add_node();
    world.nodes[last].reaches_nodes = false;
    world.wait(1);
    (0..last).for_each(|at| world.nodes[at].is_alive = false);
    let [_, (_, second)] = [last, last].map(|at| world.join(at, "ROOM01"));
    world.wait(4);
    assert_new_node_takes_over(&mut world, last, &second);
}

#[test]
fn games_outlast_the_broker_until_it_is_back_for_the_other_nodes_only() {
    let mut world = World::new(json!({}));
    let [(first, _), (second, snapshot)] = [0, 0].map(|at| world.join_member(at, "ROOM01"));
    world.set_broker(false);
    world.wait(300);
    world.all_hear_each_other(&[first, second]);

    world.nodes[1].reaches_broker = true;
    world.wait(2);
    let back = world.connect_member(1);
    world.send(back, "Resume", credentials(&snapshot));
    assert_one_owner_for(&mut world, 6);
    assert_eq!(world.owners("ROOM01"), [1]);
}

#[test]
fn a_stopped_game_that_nobody_took_goes_on_when_its_node_is_back() {
    let (mut world, [host, ..]) = session();
    let near = udp(0, 4);
    world.seat_client(host, near, 7, 4);
    world.nodes[0].reaches_broker = false;
    world.wait(6);
    assert!(world.nodes[0].server.session(7).is_none());
    world.nodes[0].reaches_broker = true;
    world.wait(3);
    world.datagrams.clear();
    world.emit(near, game(4, 1, b""));
    assert_eq!(world.heard(host), ["game 4"]);
}

#[test]
fn a_node_that_has_left_or_never_answered_is_not_waited_for() {
    let mut world = World::new(json!({}));
    world.call(2, Server::shut_down);
    world.nodes[2].is_alive = false;
    let misled = world.add_node();
    world.nodes[misled].server.set_node_address(node_address(0));
    world.wait(7);
    assert_eq!(
        (world.counters(0).neighbours, world.counters(0).witnesses),
        (2, 1)
    );
    let players = [0, 0].map(|at| world.join_member(at, "ROOM01").0);
    world.set_broker(false);
    world.wait(30);
    world.all_hear_each_other(&players);
}

#[test]
fn a_node_that_wakes_without_the_broker_trusts_no_promise() {
    let mut world = World::new(json!({}));
    let [_, (_, snapshot)] = [0, 0].map(|at| world.join(at, "ROOM01"));
    world.wait(1);
    world.freeze(0);
    world.wait(9);
    let back = world.connect(1);
    assert_eq!(
        world.ask(back, "Reconnect", credentials(&snapshot)),
        "Reconnected"
    );
    world.set_broker(false);
    world.wait(3);
    world.thaw(0);
    world.wait(3);
    assert_eq!(world.owners("ROOM01"), [1]);
}

#[test]
fn a_lease_that_was_revoked_comes_back_only_through_the_store() {
    let mut world = World::new(json!({}));
    world.wait(2);
    world.nodes[0].reaches_broker = false;
    world.wait(8);
    (world.nodes[0].reaches_broker, world.is_store_down) = (true, true);
    for _ in 0..40 {
        world.wait_millis(100);
        assert!(!world.counters(0).has_lease);
    }
    world.is_store_down = false;
    world.wait(2);
    assert!(world.counters(0).has_lease);
}
