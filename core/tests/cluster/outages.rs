//! Lost messages, an election at the broker, and a broker that is down.

use serde_json::json;

use crate::neon::session;
use crate::peers::{connect_request, game, udp};
use crate::players::{credentials, seat};
use crate::world::World;

pub const CUT_OFF: [&str; 2] = ["Error SERVICE_UNAVAILABLE", "close 1012"];

#[test]
fn a_lost_message_is_sent_again() {
    // In either direction, and whether or not anything follows the message that was lost.
    for (sender, follows) in [(0, true), (0, false), (1, true), (1, false)] {
        let mut world = World::new(json!({}));
        let players = [0, 1].map(|at| world.join(at, "ROOM01").0);
        let (sender, reader) = (players[sender], players[1 - sender]);
        world.kinds(reader);
        world.losing(|world| world.send(sender, "GameData", json!({"data": 1})));
        if !follows {
            world.wait_millis(250);
            assert_eq!(world.latest(reader, "GameData")["data"], 1);
        }
        world.send(sender, "GameData", json!({"data": 2}));
        assert_eq!(world.game_data(reader), [1, 2]);
        assert_eq!(world.counters(reader.0).gaps, 1);
        players.into_iter().for_each(|it| world.close(it));
        world.assert_forgets_all();
    }
}

#[test]
fn a_join_that_is_lost_anywhere_is_answered() {
    for errands in 0..4 {
        let mut world = World::new(json!({}));
        let (host, _) = world.join(0, "ROOM01");
        let late = world.connect(1);
        world.kinds(late);
        world.losing(|world| {
            world.send(late, "JoinRoom", seat(late, "ROOM01"));
            (0..errands).for_each(|_| world.run_one());
        });
        world.wait(2);
        if world.kinds(late) != ["RoomJoined"] {
            assert!(errands < 2, "only the store's requests are not repeated");
            assert_eq!(
                world.ask(late, "JoinRoom", seat(late, "ROOM01")),
                "RoomJoined"
            );
        }
        world.all_hear_each_other(&[host, late]);
    }
}

#[test]
fn an_election_of_nine_seconds_costs_no_lease_and_no_player() {
    let offsets = [0, 300, 600, 990];
    for (offset, redial) in offsets.into_iter().flat_map(|it| [(it, 500), (it, 3000)]) {
        let mut world = World::new(json!({}));
        let players = [0, 1, 2].map(|at| world.join_member(at, "ROOM01").0);
        world.wait_millis(offset);
        // The server that the nodes were connected to has gone, and they dial another.
        world.set_broker(false);
        world.wait_millis(redial);
        world.set_broker(true);
        world.is_store_down = true;
        for _ in 0..9 + u8::from(redial < 1000) * 2 {
            world.wait(1);
            assert!(world.nodes.iter().all(|it| it.server.is_ready()));
            world.all_hear_each_other(&players);
        }
        world.is_store_down = false;
        world.wait(20);
        let (late, _) = world.join_member(1, "ROOM01");
        world.all_hear_each_other(&[players[0], players[2], late]);
        assert_eq!(world.owners("ROOM01"), [0]);
    }
}

#[test]
fn without_the_broker_a_node_serves_its_own_and_refuses_the_rest() {
    let (mut world, [host, ada, _]) = session();
    let near = udp(0, 4);
    world.seat_client(host, near, 7, 4);
    let [(first, _), (_, snapshot), (remote, away)] = [0, 0, 1].map(|at| world.join(at, "ROOM01"));
    let members = [0, 0].map(|at| world.join_member(at, "ROOM03").0);
    world.kinds(remote);
    world.set_broker(false);
    let refused = "RoomJoinFailed SERVICE_UNAVAILABLE";
    let newcomer = world.connect(0);
    assert_eq!(
        world.ask(newcomer, "JoinRoom", seat(newcomer, "ROOM02")),
        refused
    );
    world.wait(32);

    assert!(!world.nodes[0].server.is_ready());
    assert_eq!(world.kinds(remote), CUT_OFF);
    assert_eq!(world.heard(ada), ["left 1"]);
    assert_eq!(
        world.ask(newcomer, "JoinRoom", seat(newcomer, "ROOM01")),
        refused
    );
    let list = json!({"id": 1, "game_name": "demo"});
    assert_eq!(
        world.ask(members[1], "ListRooms", list),
        "RoomListFailed SERVICE_UNAVAILABLE"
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
    world.all_hear_each_other(&members);
    assert_eq!(
        world.ask(members[0], "Heartbeat", json!({"id": 1})),
        "HeartbeatAck"
    );
    world.datagrams.clear();
    world.emit(near, game(4, 1, b""));
    assert_eq!(world.heard(host), ["game 4"]);

    world.set_broker(true);
    world.wait(2);
    assert!(world.nodes[0].server.counters().store.unwrap().is_healthy);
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
fn a_short_outage_loses_packets_and_no_reliable_message() {
    let (mut world, [host, ada, _]) = session();
    let [sender, reader] = [0, 1].map(|at| world.join(at, "ROOM01").0);
    world.kinds(reader);
    world.set_broker(false);
    for second in 0..6 {
        world.send(sender, "GameData", json!({"data": second}));
        world.wait(1);
    }
    world.set_broker(true);
    world.wait(20);
    assert_eq!(world.game_data(reader), [0, 1, 2, 3, 4, 5]);
    world.emit(ada, game(2, 1, b""));
    assert_eq!(
        (world.heard(host), world.heard(ada)),
        (vec!["game 2".into()], vec![])
    );
}

#[test]
fn the_first_join_after_an_outage_succeeds_however_long_each_node_was_away() {
    for (outage, late) in (5..20).flat_map(|secs| [(secs, 0), (secs, 1)]) {
        let mut world = World::new(json!({}));
        let [host, _] = [0, 1].map(|at| world.join(at, "ROOM01").0);
        world.set_broker(false);
        world.wait(outage);
        world.nodes[1 - late].reaches_broker = true;
        world.wait(2);
        world.set_broker(true);
        world.wait(2);
        let (newcomer, _) = world.join(1, "ROOM01");
        world.wait(10);
        world.all_hear_each_other(&[host, newcomer]);
    }
}

#[test]
fn a_join_succeeds_as_soon_as_the_nodes_are_ready_again() {
    for (outage, at) in (56..80).flat_map(|it| [(it * 250, 0), (it * 250, 1)]) {
        let mut world = World::new(json!({}));
        let [host, _] = [0, 0].map(|at| world.join(at, "ROOM01").0);
        world.set_broker(false);
        // A change that cannot be stored makes the owner wait between its attempts.
        world.send(host, "PlayerReady", json!(null));
        world.wait_millis(outage);
        world.set_broker(true);
        while !world.nodes.iter().all(|it| it.server.is_ready()) {
            world.wait_millis(10);
        }
        let late = world.connect(at);
        world.kinds(late);
        world.send(late, "JoinRoom", seat(late, "ROOM01"));
        world.wait(1);
        assert_eq!(world.kinds(late)[0], "RoomJoined", "after {outage} ms");
    }
}

#[test]
fn the_first_node_back_does_not_take_the_games_of_the_others() {
    let mut world = World::new(json!({}));
    let (host, _) = world.join(0, "ROOM01");
    world.set_broker(false);
    world.wait(20);
    world.nodes[1].reaches_broker = true;
    world.wait(1);
    let newcomer = world.connect(1);
    world.send(newcomer, "JoinRoom", seat(newcomer, "ROOM01"));
    world.set_broker(true);
    world.wait(2);
    world.all_hear_each_other(&[host, newcomer]);
}

#[test]
fn games_outlast_their_keys_and_a_store_that_is_wiped() {
    let mut world = World::new(json!({}));
    let (host, _) = world.join(0, "ROOM01");
    world.wait(4000);
    let (second, _) = world.join(1, "ROOM01");
    world.store.clear();
    world.wait(3);
    let (late, _) = world.join(2, "ROOM01");
    world.all_hear_each_other(&[host, second, late]);
}

#[test]
fn a_room_whose_code_was_taken_finishes_without_it() {
    let mut world = World::new(json!({}));
    let old = [0, 0].map(|at| world.join(at, "ROOM01").0);
    world.nodes[0].reaches_broker = false;
    world.store.clear();
    world.wait(3);
    let (usurper, _) = world.join(1, "ROOM01");
    world.nodes[0].reaches_broker = true;
    world.wait(2);

    let (newcomer, _) = world.join(0, "ROOM01");
    world.all_hear_each_other(&[usurper, newcomer]);
    world.all_hear_each_other(&old);
}

#[test]
fn a_node_that_is_stopped_with_no_broker_finishes_whatever_its_games_do_meanwhile() {
    let mut world = World::new(json!({"server": {"empty_room_timeout": 1}}));
    let (player, _) = world.join(0, "ROOM01");
    world.send(player, "LeaveRoom", json!(null));
    world.set_broker(false);
    world.call(0, |server, now, actions| server.shut_down(now, actions));
    world.wait(10);
    assert!(world.nodes[0].server.is_finished());
}
