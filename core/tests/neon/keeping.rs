//! Sessions that move to another server through their stored form.

use std::cell::RefCell;
use std::time::Duration;

use lanternfish_core::neon::wire::{Body, Packet};
use lanternfish_core::{Action, Config, Game, GameId, Peer, Time};

use crate::net::*;

fn move_game(net: &mut Net) {
    let game = net.server.export_game(net.now, GameId(SESSION)).unwrap();
    let game = Game::from_bytes(&game.to_bytes()).unwrap();
    net.server = server(Config::default());
    (net.server
        .import_game(net.now, game, &mut |action| panic!("{action:?}")))
    .unwrap();
}

#[test]
fn peers_on_udp_notice_nothing_and_their_tokens_work_once() {
    let mut net = Net::playing(2);
    let (id, token) = net.seat(at(9, 1), "ada");
    net.nodes.iter_mut().for_each(|node| node.events.clear());
    move_game(&mut net);
    net.send(at(9, 1), game(id, 1, b"hello"));
    net.run(secs(5));
    let events: Vec<_> = net.nodes.iter().map(|node| node.events.len()).collect();
    assert_eq!(events, [1, 0, 0]);

    net.post(at(9, 2), reconnect(id, token));
    net.run(secs(1));
    net.prove(at(9, 2), id);
    move_game(&mut net);
    net.send(at(9, 3), reconnect(id, token));
    assert_eq!(net.denials(at(9, 3)), ["Reconnect token is already used"]);
    assert_eq!(net.seated_peer(id), Some(at(9, 2)));
}

#[test]
fn a_host_that_was_on_dtls_is_sent_nothing_until_it_returns_with_its_token() {
    let mut net = Net::new();
    net.send(at(1, 1).with_dtls(1), register(SESSION, 77));
    move_game(&mut net);
    net.post(at(9, 1), join("ada"));
    net.run(secs(1));
    net.send(at(2, 2).with_dtls(2), register(SESSION, 78));
    assert_eq!(net.denials(at(2, 2).with_dtls(2)), ["Session id is in use"]);
    let back = at(1, 2).with_dtls(3);
    net.send(back, register(SESSION, 77));
    assert_eq!(net.accepts(back), [(1, 77)]);
}

#[test]
fn an_accept_waits_for_the_store() {
    let (mut server, now) = (server(Config::default()), Default::default());
    server.keep_games();
    let mut sent = Vec::new();
    let mut note = |action: Action<'_>| match action {
        Action::Save { .. } => sent.push("save"),
        Action::Datagram { bytes, .. } => {
            let body = Packet::parse(bytes).unwrap().body;
            sent.extend(matches!(body, Body::ConnectAccept { .. }).then_some("accept"));
        }
        _ => {}
    };
    let host: Peer = at(1, 1);
    server.handle_datagram(now, host, &register(SESSION, 1).to_vec(), &mut note);
    server.handle_timeout(now, &mut note);
    server.handle_saved(now, GameId(SESSION), true, &mut note);
    assert_eq!(sent, ["save", "accept"]);
}

#[test]
fn a_host_that_has_restarted_on_its_port_is_not_taken_for_the_old_one_by_the_next_server() {
    let (mut net, host) = (Net::new(), at(1, 1));
    net.send(host, register(SESSION, 77));
    net.prove(host, 1);
    net.send(host, register(SESSION, 78));
    net.run(secs(3));
    assert_eq!(net.accepts(host).last(), Some(&(1, 78)));
    move_game(&mut net);
    net.run(secs(2));
    net.prove(host, 1);
    net.send(at(1, 2), register(SESSION, 78));
    assert_eq!(net.accepts(at(1, 2)), [(1, 78)]);
}

#[test]
fn forged_registrations_cause_few_writes_and_a_real_host_is_still_kept() {
    let (mut server, mut now) = (server(Config::default()), Time::ZERO);
    server.keep_games();
    let (mut saved, mut ping) = (Vec::new(), None);
    // Returns the latest ping, after the time has passed.
    let mut send = |from: Peer, packet: Packet<'_>, time: Duration| {
        let writes = RefCell::new(Vec::new());
        let mut note = |action: Action<'_>| match action {
            Action::Save { id, .. } => writes.borrow_mut().push(id),
            Action::Datagram { to, bytes } if to == [from] => {
                if let Body::Ping(timestamp) = Packet::parse(bytes).unwrap().body {
                    ping = Some(timestamp);
                }
            }
            _ => {}
        };
        server.handle_datagram(now, from, &packet.to_vec(), &mut note);
        let end = now + time;
        while let Some(due) = server.poll_timeout().filter(|&due| due <= end) {
            now = now.max(due);
            server.handle_timeout(now, &mut note);
            for id in writes.take() {
                server.handle_saved(now, id, true, &mut note);
                saved.push(id);
            }
        }
        now = end;
        ping
    };
    // Each registers, moves to another address, plays and leaves.
    let moment = Duration::from_micros(100);
    for session in 100..1100 {
        let [first, second] = [1, 2].map(|host| at(host, session as u16));
        send(first, register(session, 1), moment);
        send(second, register(session, 1), moment);
        send(second, game(1, 0, b""), moment);
        send(second, Packet::new(1, 0, Body::DisconnectNotice), moment);
    }
    let ping = send(at(3, 1), register(SESSION, 1), moment).unwrap();
    send(at(3, 1), Packet::new(1, 0, Body::Pong(ping)), secs(1));
    assert!(saved.len() < 300, "{} writes", saved.len());
    assert!(saved.contains(&GameId(SESSION)));
}

#[test]
fn such_a_host_that_registers_again_with_the_next_server_is_accepted_at_once() {
    let (mut net, host) = (Net::new(), at(1, 1));
    net.send(host, register(SESSION, 77));
    net.prove(host, 1);
    net.send(host, register(SESSION, 78));
    net.run(secs(3));
    move_game(&mut net);
    let before = net.accepts(host).len();
    net.send(host, register(SESSION, 78));
    assert_eq!(net.accepts(host)[before..], [(1, 78)]);
}
