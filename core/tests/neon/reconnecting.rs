use lanternfish_core::neon::Event;
use lanternfish_core::neon::wire::{Body, Packet};

use crate::net::*;

const OLD: (u32, u16) = (9, 1);

/// A bare socket holds id 3, beside our client.
fn seated(untagged: bool) -> (Net, u64) {
    let mut net = Net::playing(1);
    net.untagged = untagged;
    let (_, token) = net.seat(at(OLD.0, OLD.1), "ada");
    (net, token)
}

#[test]
fn n6_the_id_moves_only_on_the_hosts_accept_behind_a_notice_to_the_host_alone() {
    let (mut net, token) = seated(true);
    net.lose(|hop| hop.inbound && matches!(hop.body(), Some(Body::ConnectAccept { .. })));
    net.post(at(9, 2), reconnect(3, token));
    net.run(ms(150));
    assert_eq!(net.seated_peer(3), Some(at(OLD.0, OLD.1)));
    let to_host = net
        .received(at(1, 1))
        .into_iter()
        .filter(|packet| packet.sender == 3)
        .map(|packet| packet.body);
    assert_eq!(
        to_host.collect::<Vec<_>>(),
        [Body::DisconnectNotice, reconnect(3, token).body]
    );
    net.lose(|_| false);
    net.run(secs(1));
    assert_eq!(net.seated_peer(3), Some(at(9, 2)));
    assert_ne!(net.accepts(at(9, 2))[0].1, token);
    assert_eq!(net.nodes[1].events, []);
}

#[test]
fn n6_a_repeat_gets_the_same_accept_until_the_client_is_heard_from() {
    let (mut net, token) = seated(true);
    for port in [2, 2, 3] {
        net.post(at(9, port), reconnect(3, token));
        net.run(ms(200));
    }
    let accept = net.accepts(at(9, 3))[0];
    assert_eq!(net.accepts(at(9, 2)), [accept; 2]);
    net.send(at(9, 3), game(3, 1, b"here"));
    net.send(at(9, 4), reconnect(3, token));
    // A late copy of the request that won the seat is not a second use.
    net.send(at(9, 3), reconnect(3, token));
    net.run(ms(100));
    assert!(net.denials(at(9, 3)).is_empty());
    assert_eq!(
        (net.denials(at(9, 4)), net.seated_peer(3)),
        (vec!["Reconnect token is already used"], Some(at(9, 3)))
    );
}

#[test]
fn n6_a_wrong_token_disturbs_nothing_and_displaces_nobody() {
    for untagged in [false, true] {
        let (mut net, token) = seated(untagged);
        net.nodes[0].events.clear();
        net.send(at(6, 6), reconnect(3, token ^ 1));
        net.run(ms(100));
        assert_eq!(
            (net.denials(at(6, 6)).len(), net.nodes[0].events.len()),
            (1, 0)
        );
        net.post(at(9, 2), reconnect(3, token));
        (0..200).for_each(|n| net.post(at(6, n), reconnect(3, n.into())));
        net.run(secs(2));
        assert_eq!(net.seated_peer(3), Some(at(9, 2)));
        assert!((0..200).all(|n| net.accepts(at(6, n)).is_empty()));
    }
}

#[test]
fn a_client_that_left_may_return_inside_the_window_though_its_name_is_taken() {
    for (absence, welcome) in [(299, true), (301, false)] {
        let (mut net, token) = seated(false);
        net.send(at(OLD.0, OLD.1), Packet::new(3, 0, Body::DisconnectNotice));
        net.client("ada");
        net.run(secs(absence));
        net.send(at(9, 2), reconnect(3, token));
        assert_eq!(
            net.nodes[0].events.contains(&Event::Rejoined {
                id: 3,
                name: "ada".into()
            }),
            welcome
        );
        assert_eq!(net.denials(at(9, 2)).is_empty(), welcome);
    }
}

#[test]
fn host_and_client_each_notice_a_dead_path_and_get_a_new_one() {
    for node in [0, 1] {
        let mut net = Net::playing(1);
        let dead = net.nodes[node].peer;
        net.lose(move |hop| hop.inbound && hop.peer == dead);
        net.run(secs(6));
        assert_eq!(
            net.nodes[node].events,
            [Event::Interrupted, Event::Connected { id: node as u8 + 1 }]
        );
        net.say(1, 1, GAME, b"back");
        net.run(ms(10));
        assert_eq!(net.heard(0), [(2, &b"back"[..])]);
    }
}

#[test]
fn a_busy_host_is_not_mistaken_for_a_dead_path() {
    let mut net = Net::playing(1);
    net.nodes[0].frozen = true;
    net.run(secs(10));
    assert_eq!(net.nodes[1].events, []);
}

#[test]
fn a_session_outlives_a_restart_of_the_relay() {
    let mut net = Net::playing(3);
    net.nodes[3].frozen = true;
    net.server = server(Default::default());
    net.run(secs(40));
    net.say(1, 0, GAME, b"again");
    net.run(ms(10));
    assert_eq!([net.heard(0), net.heard(2)], [[(2, &b"again"[..])]; 2]);
    assert!(
        net.nodes[0].events.contains(&Event::Left { id: 4 }),
        "the client that never came back"
    );
}
