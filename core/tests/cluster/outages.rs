//! Lost messages, dead nodes, and a broker that is down.

use serde_json::json;

use crate::neon::session;
use crate::world::{World, connect_request, credentials, game, seat, udp};

const CUT_OFF: [&str; 2] = ["Error SERVICE_UNAVAILABLE", "close 1012"];

#[test]
fn a_gap_closes_the_connection_which_then_resumes() {
    // In either direction, and whether or not anything follows the message that was lost.
    for (sender, follows) in [(0, true), (0, false), (1, true), (1, false)] {
        let mut world = World::new(json!({}));
        let [(host, _), (guest, snapshot)] = [0, 1].map(|at| world.join(at, "ROOM01"));
        let (bystander, _) = world.join(0, "ROOM02");
        let (elsewhere, _) = world.join(2, "ROOM02");
        for it in [host, guest] {
            world.kinds(it);
        }
        let sender = [host, guest][sender];
        world.losing(|world| world.send(sender, "GameData", json!({"data": "lost"})));
        match follows {
            true => world.send(sender, "GameData", json!({"data": "out of order"})),
            false => world.wait(1),
        }
        assert_eq!(world.kinds(guest), CUT_OFF);
        assert_eq!(world.kinds(host), ["PlayerLeft", "RelayRoster"]);
        let back = world.connect(1);
        assert_eq!(
            world.ask(back, "Reconnect", credentials(&snapshot)),
            "Reconnected"
        );
        world.all_hear_each_other(&[host, back]);
        world.all_hear_each_other(&[bystander, elsewhere]);
        for it in [host, back, bystander, elsewhere] {
            world.close(it);
        }
        world.assert_forgets_all();
    }
}

#[test]
fn a_join_that_is_lost_anywhere_is_refused_and_can_be_repeated() {
    for errands in 0..3 {
        let mut world = World::new(json!({}));
        let (host, _) = world.join(0, "ROOM01");
        let guest = world.connect(1);
        world.kinds(guest);
        world.losing(|world| {
            world.send(guest, "JoinRoom", seat(guest, "ROOM01"));
            (0..errands).for_each(|_| world.run_one());
        });
        world.wait(2);
        assert_eq!(world.kinds(guest), ["RoomJoinFailed SERVICE_UNAVAILABLE"]);
        assert_eq!(
            world.ask(guest, "JoinRoom", seat(guest, "ROOM01")),
            "RoomJoined"
        );
        world.all_hear_each_other(&[host, guest]);
    }
}

#[test]
fn when_an_owner_dies_its_players_are_told_and_its_names_are_free() {
    let (mut world, [_, ada, bob]) = session();
    let moved_host = udp(1, 9);
    world.register(moved_host, 7, 1);
    world.emit(bob, game(3, 1, b""));
    let [_, (guest, snapshot)] = [0, 1].map(|at| world.join(at, "ROOM01"));
    world.kinds(guest);
    world.nodes[0].is_alive = false;
    world.wait(9);
    assert_eq!(world.kinds(guest), CUT_OFF);
    assert_eq!([world.heard(ada), world.heard(bob)], [["left 1"]; 2]);
    assert_eq!(world.heard(moved_host), ["game 3", "left 3", "left 0"]);

    let back = world.connect(2);
    let refusal = world.ask(back, "Reconnect", credentials(&snapshot));
    assert_eq!(refusal, "ReconnectionFailed RECONNECTION_FAILED");
    assert_eq!(world.join(2, "ROOM01").1["is_authority"], true);
    assert_eq!(world.register(udp(2, 10), 7, 5), ["accept 1"]);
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
fn without_the_broker_a_node_serves_its_own_and_refuses_the_rest() {
    let (mut world, [host, ada, _]) = session();
    let near = udp(0, 4);
    world.seat_client(host, near, 7, 4);
    let [(first, _), (_, snapshot), (guest, away)] = [0, 0, 1].map(|at| world.join(at, "ROOM01"));
    world.kinds(guest);
    world.set_broker(false);
    let refused = "RoomJoinFailed SERVICE_UNAVAILABLE";
    let newcomer = world.connect(0);
    assert_eq!(
        world.ask(newcomer, "JoinRoom", seat(newcomer, "ROOM02")),
        refused
    );
    world.wait(20);

    assert!(!world.nodes[0].server.is_ready());
    assert_eq!(world.kinds(guest), CUT_OFF);
    assert_eq!(world.heard(ada), ["left 1"]);
    assert_eq!(
        world.ask(newcomer, "JoinRoom", seat(newcomer, "ROOM01")),
        refused
    );
    world.emit(udp(0, 5), connect_request(7));
    assert_eq!(
        world.heard(udp(0, 5)),
        ["Cluster is unavailable: try again"]
    );
    let second = world.connect(0);
    assert_eq!(
        world.ask(second, "Reconnect", credentials(&snapshot)),
        "Reconnected"
    );
    world.all_hear_each_other(&[first, second]);
    world.datagrams.clear();
    world.emit(near, game(4, 1, b""));
    assert_eq!(world.heard(host), ["game 4"]);

    world.set_broker(true);
    world.wait(1);
    let back = world.connect(2);
    assert_eq!(
        world.ask(back, "Reconnect", credentials(&away)),
        "Reconnected"
    );
    let (late, _) = world.join(1, "ROOM01");
    world.all_hear_each_other(&[first, second, back, late]);
    world.seat_client(host, udp(2, 5), 7, 5);
}

#[test]
fn a_short_outage_is_only_packet_loss() {
    let (mut world, [host, ada, _]) = session();
    world.set_broker(false);
    world.wait(6);
    world.set_broker(true);
    world.wait(20);
    world.emit(ada, game(2, 1, b""));
    assert_eq!(
        (world.heard(host), world.heard(ada)),
        (vec!["game 2".into()], vec![])
    );
}

#[test]
fn the_first_join_after_an_outage_succeeds_however_long_each_node_was_away() {
    for (outage, late) in (5..18).flat_map(|secs| [(secs, 0), (secs, 1)]) {
        let mut world = World::new(json!({}));
        let [host, _] = [0, 1].map(|at| world.join(at, "ROOM01").0);
        world.set_broker(false);
        world.wait(outage);
        world.nodes[1 - late].reaches_broker = true;
        world.wait(4);
        world.set_broker(true);
        world.wait(1);
        let (guest, _) = world.join(1, "ROOM01");
        world.wait(10);
        world.all_hear_each_other(&[host, guest]);
    }
}

#[test]
fn the_first_node_back_does_not_take_the_names_of_the_others() {
    let mut world = World::new(json!({}));
    let (host, _) = world.join(0, "ROOM01");
    world.set_broker(false);
    world.wait(10);
    world.nodes[1].reaches_broker = true;
    world.wait(1);
    let guest = world.connect(1);
    world.send(guest, "JoinRoom", seat(guest, "ROOM01"));
    world.set_broker(true);
    world.wait(2);
    world.all_hear_each_other(&[host, guest]);
}

#[test]
fn names_outlast_their_keys_and_a_store_that_is_wiped() {
    let mut world = World::new(json!({}));
    let (host, _) = world.join(0, "ROOM01");
    world.wait(4000);
    let (guest, _) = world.join(1, "ROOM01");
    world.store.clear();
    world.wait(3);
    let (late, _) = world.join(2, "ROOM01");
    world.all_hear_each_other(&[host, guest, late]);
}

#[test]
fn a_game_whose_name_was_taken_finishes_without_it() {
    let (mut world, [host, ..]) = session();
    let near = udp(0, 4);
    world.seat_client(host, near, 7, 4);
    let old = [0, 0].map(|at| world.join(at, "ROOM01").0);
    world.nodes[0].reaches_broker = false;
    world.wait(20);
    let (usurper, _) = world.join(1, "ROOM01");
    assert_eq!(world.register(udp(1, 9), 7, 9), ["accept 1"]);
    world.nodes[0].reaches_broker = true;
    world.wait(1);

    let (newcomer, _) = world.join(0, "ROOM01");
    world.all_hear_each_other(&[usurper, newcomer]);
    world.all_hear_each_other(&old);
    world.seat_client(udp(1, 9), udp(0, 10), 7, 2);
    world.datagrams.clear();
    world.emit(near, game(4, 1, b""));
    assert_eq!(world.heard(host), ["game 4"]);

    world.nodes[1].is_alive = false;
    world.wait(9);
    assert_eq!(world.join(0, "ROOM01").1["is_authority"], true);
    world.all_hear_each_other(&old);
}
