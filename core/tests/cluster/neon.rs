//! Sessions whose peers dial different nodes, with the relay's guarantees intact.

use lanternfish_core::cluster::DropReason;
use lanternfish_core::neon::wire::{Body, MAX_PACKET_LEN, Packet};
use lanternfish_core::{Frame, Peer, Route, UdpEndpoint};
use serde_json::json;

use crate::peers::{Udp, connect_request, describe, game, reconnect_request, udp};
use crate::world::World;

/// Session 7, on node 0: its host, and clients 2 and 3 on the other nodes.
pub fn session() -> (World, [Udp; 3]) {
    let mut world = World::new(json!({}));
    let [host, ada, bob] = [udp(0, 1), udp(1, 2), udp(2, 3)];
    assert_eq!(world.register(host, 7, 1), ["accept 1"]);
    world.seat_client(host, ada, 7, 2);
    world.seat_client(host, bob, 7, 3);
    (world, [host, ada, bob])
}

#[test]
fn packets_of_any_size_cross_byte_for_byte() {
    let (mut world, [host, ada, bob]) = session();
    for payload in [vec![], vec![7; MAX_PACKET_LEN - 8]] {
        world.emit(ada, game(2, 0, &payload));
        for other in [host, bob] {
            assert_eq!(world.received(other), [game(2, 0, &payload).to_vec()]);
        }
    }
    world.wait(100);
    world.emit(bob, game(3, 2, b"still here"));
    assert_eq!(world.heard(ada), ["game 3"]);
    world.emit(host, Packet::new(1, 0, Body::DisconnectNotice));
    assert_eq!(world.heard(bob), ["left 1"]);
    world.assert_forgets_all();
}

#[test]
fn nothing_is_forwarded_for_peers_on_the_owner() {
    let (mut world, [host, ..]) = session();
    let (near, before) = (udp(0, 4), world.forwarded());
    world.seat_client(host, near, 7, 4);
    world.emit(near, game(4, 1, b""));
    assert_eq!(world.heard(host), ["game 4"]);
    assert_eq!(world.forwarded(), before);
}

#[test]
fn of_three_hosts_at_once_one_gets_the_session() {
    let mut world = World::new(json!({}));
    let hosts = [udp(0, 1), udp(1, 2), udp(2, 3)];
    world.is_paused = true;
    for at in [0, 1, 2] {
        world.register(hosts[at], 7, at as u64);
    }
    world.resume();
    let mut answers = hosts.map(|host| world.heard(host).remove(0));
    answers.sort();
    assert_eq!(
        answers,
        ["Session id is in use", "Session id is in use", "accept 1"]
    );
}

#[test]
fn a_host_moves_to_another_node_with_its_token_alone() {
    let (mut world, [_, ada, _]) = session();
    let moved = udp(2, 9);
    assert_eq!(world.register(moved, 7, 2), ["Session id is in use"]);
    assert_eq!(world.register(moved, 7, 1), ["accept 1"]);
    world.emit(ada, game(2, 1, b""));
    assert_eq!(world.heard(moved), ["game 2"]);
}

#[test]
fn a_client_cannot_speak_for_another_or_for_the_host() {
    let (mut world, [host, ada, bob]) = session();
    world.emit(ada, game(3, 0, b""));
    world.emit(ada, Packet::new(1, 0, Body::DisconnectNotice));
    // Its address alone, at another node, has no seat.
    world.emit(Udp(2, ada.1), game(2, 0, b""));
    world.emit(ada, game(2, 0, b""));
    assert_eq!([world.heard(host), world.heard(bob)], [["game 2"]; 2]);
}

#[test]
fn a_client_reconnects_through_another_node() {
    let (mut world, [host, ada, _]) = session();
    let moved = udp(2, 9);
    world.emit(moved, reconnect_request(7, 2, 2));
    world.wait(1);
    world.accept(host, 7, 2);
    assert_eq!(world.heard(moved), ["accept 2"]);
    world.emit(host, game(1, 2, b""));
    assert_eq!(
        (world.heard(moved), world.heard(ada)),
        (vec!["game 1".into()], vec![])
    );
}

#[test]
fn a_seat_is_given_up_only_for_one_that_is_granted() {
    let (mut world, [host, ada, _]) = session();
    for (session, second_host) in [(8, udp(2, 8)), (9, udp(1, 9))] {
        world.register(second_host, session, 1);
    }
    world.emit(ada, connect_request(8));
    world.emit(ada, game(2, 1, b""));
    assert_eq!(world.heard(host), ["game 2"]);
    world.accept(udp(2, 8), 8, 5);
    assert_eq!(
        (world.heard(ada), world.heard(host)),
        (vec!["accept 5".into()], vec!["left 2".into()])
    );
    world.seat_client(udp(1, 9), ada, 9, 6);
    assert_eq!(world.heard(udp(2, 8)), ["left 5"]);
    world.emit(ada, game(6, 1, b""));
    assert_eq!(world.heard(udp(1, 9)), ["game 6"]);
}

#[test]
fn a_flood_stays_off_the_broker_and_throttles_its_source_alone() {
    let (mut world, [host, ada, bob]) = session();
    let before = (world.forwarded(), world.requests);
    (0..3000).for_each(|_| world.emit(ada, game(2, 3, b"")));
    assert!(world.forwarded() - before.0 <= 2010);
    assert!(world.counters(1).drops.get(DropReason::RateLimited) >= 2000);
    world.datagrams.clear();
    for session in 100..6100 {
        world.emit(udp(1, 66), connect_request(session));
        world.datagrams.clear();
    }
    assert!(world.requests - before.1 <= 4096);
    world.emit(bob, game(3, 1, b""));
    assert_eq!(world.heard(host), ["game 3"]);
    world.seat_client(host, udp(1, 4), 7, 4);
}

#[test]
fn plaintext_cannot_take_an_encrypted_seat_through_another_node() {
    let mut world = World::new(json!({"neon": {"allow_plaintext": true}}));
    for node in &mut world.nodes {
        let endpoint = UdpEndpoint {
            dtls: true,
            ..UdpEndpoint::default()
        };
        node.server.set_udp_endpoint(endpoint);
    }
    let secure = |Udp(at, peer): Udp| Udp(at, Peer::with_dtls(peer, 1));
    assert_eq!(world.register(secure(udp(0, 1)), 7, 1), ["accept 1"]);
    assert_eq!(
        world.register(udp(1, 2), 7, 1),
        ["Encryption is required: use DTLS"]
    );
    assert_eq!(world.register(secure(udp(1, 2)), 7, 1), ["accept 1"]);
}

#[test]
fn a_websocket_shares_a_session_and_its_close_is_a_goodbye() {
    let (mut world, [host, ada, _]) = session();
    let socket = world.open(2, Route::Neon);
    world.frame(socket, Frame::Binary(&connect_request(7).to_vec()));
    world.accept(host, 7, 4);
    world.emit(ada, game(2, 4, b""));
    let heard: Vec<_> = world
        .packets_on_sockets
        .iter()
        .map(|it| describe(&it.1))
        .collect();
    assert_eq!(heard, ["accept 4", "ping", "game 2"]);
    world.frame(socket, Frame::Binary(&game(4, 2, b"").to_vec()));
    world.close(socket);
    assert_eq!(world.heard(ada), ["game 4", "left 4"]);
}
