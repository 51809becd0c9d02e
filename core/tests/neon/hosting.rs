use lanternfish_core::neon::wire::{Body, Packet};
use lanternfish_core::neon::{CloseReason, DropReason, Event, SessionConfig};
use lanternfish_core::{Config, UdpEndpoint};

use crate::net::*;

/// A bare host with token 9 at `at(1, 1)`.
fn registered() -> Net {
    let mut net = Net::new();
    net.send(at(1, 1), register(SESSION, 9));
    net.prove(at(1, 1), 1);
    net
}

fn host_token(net: &Net) -> u64 {
    net.accepts(at(1, 1))[0].1
}

fn hosted_with_client() -> Net {
    let mut net = Net::new();
    net.host(at(1, 1), host_config());
    net.client("ada");
    net.run(ms(20));
    net
}

#[test]
fn registration_is_answered_with_the_hosts_own_token() {
    let accept = Body::ConnectAccept {
        client: 1,
        session: SESSION,
        token: 9,
        tag: None,
    };
    assert_eq!(
        registered().received(at(1, 1))[0],
        Packet::new(0, 1, accept)
    );
}

#[test]
fn n1_the_same_token_repeats_or_moves_the_host_and_keeps_the_clients() {
    let mut net = hosted_with_client();
    let token = host_token(&net);
    net.send(at(1, 1), register(SESSION, token));
    assert_eq!(net.accepts(at(1, 1)).len(), 2);
    net.send(at(9, 9), register(SESSION, token));
    assert_eq!(
        (net.seated_peer(1), net.seated_peer(2)),
        (Some(at(9, 9)), Some(net.nodes[1].peer))
    );
}

#[test]
fn n1_another_token_is_refused_while_the_host_lives() {
    let mut net = hosted_with_client();
    for rival in [at(9, 9), at(1, 2)] {
        net.send(rival, register(SESSION, 1234));
        net.run(secs(3));
        assert_eq!(
            (net.denials(rival), net.accepts(rival)),
            (vec!["Session id is in use"], vec![])
        );
    }
    assert_eq!(net.seated_peer(1), Some(at(1, 1)));
}

#[test]
fn n1_a_host_that_is_heard_again_is_asked_before_the_next_rival_is_believed() {
    let mut net = hosted_with_client();
    net.nodes[0].frozen = true;
    net.send(at(1, 2), register(SESSION, 1234));
    net.run(ms(2100));
    assert_eq!(net.accepts(at(1, 2)), [(1, 1234)]);
    net.nodes[0].frozen = false;
    net.send(at(1, 1), game(1, 0, b"back"));
    net.send(at(1, 3), register(SESSION, 5678));
    net.run(secs(3));
    assert_eq!(
        (net.denials(at(1, 3)), net.accepts(at(1, 3))),
        (vec!["Session id is in use"], vec![])
    );
}

#[test]
fn n1_a_restarted_host_takes_over_once_proved_on_a_new_port_or_the_old() {
    for restarted in [at(1, 2), at(1, 1)] {
        let mut net = hosted_with_client();
        net.nodes[0].frozen = true;
        net.send(restarted, register(SESSION, 1234));
        net.run(ms(1900));
        assert!(!net.accepts(restarted).contains(&(1, 1234)));
        net.run(ms(200));
        assert!(net.accepts(restarted).contains(&(1, 1234)));
        assert!(
            net.seated_peer(2).is_some(),
            "the session lasts until the proof"
        );
        net.prove(restarted, 1);
        assert_eq!(
            (net.seated_peer(1), net.seated_peer(2)),
            (Some(restarted), None)
        );
        assert_eq!(
            net.nodes[1].events.last(),
            Some(&Event::Closed(CloseReason::SessionEnded))
        );
    }
}

#[test]
fn n1_a_host_that_restarts_on_its_port_and_misses_pings_does_not_inherit_the_clients() {
    let (mut net, port) = (hosted_with_client(), at(1, 1));
    net.nodes[0].frozen = true;
    net.send(port, register(SESSION, 1234));
    for _ in 0..14 {
        net.run(secs(1));
        net.send(port, game(1, 0, b"from the new host"));
    }
    net.run(secs(1));
    net.prove(port, 1);
    assert_eq!((net.seated_peer(1), net.seated_peer(2)), (Some(port), None));
}

#[test]
fn n1_a_client_that_asks_during_the_restart_joins_the_new_host() {
    let mut net = hosted_with_client();
    net.nodes[0].frozen = true;
    let host = net.host(at(1, 2), host_config());
    net.post(at(5, 5), join("early"));
    net.run(secs(3));
    assert_eq!(net.accepts(at(5, 5)).len(), 1);
    assert!(net.nodes[host].events.contains(&Event::Joined {
        id: 2,
        name: "early".into()
    }));
}

#[test]
fn n2_only_the_host_speaks_for_the_session() {
    let mut net = Net::playing(1);
    let (id, _) = net.seat(at(9, 9), "mallory");
    net.nodes[0].frozen = true;
    net.send(at(8, 8), join("waiting"));
    let registry = [0x45, 0x4E, 1, 5, 0, 0, id, 0, 0, 0];
    for body in [
        Body::ConnectAccept {
            client: 9,
            session: SESSION,
            token: 1,
            tag: None,
        },
        Body::ConnectDeny {
            reason: "no",
            tag: None,
        },
        Body::SessionConfig(SessionConfig::default()),
        Packet::parse(&registry).unwrap().body,
    ] {
        net.send(at(9, 9), Packet::new(id, 0, body));
    }
    assert_eq!(net.drops(DropReason::HostOnly), 4);
    assert_eq!(net.received(at(8, 8)), []);
    assert!(
        net.received(net.nodes[1].peer)
            .iter()
            .all(|packet| packet.sender != id)
    );
}

#[test]
fn n10_plaintext_is_refused_or_cannot_touch_an_encrypted_seat() {
    for allowed in [false, true] {
        let mut config = Config::default();
        config.neon.allow_plaintext = allowed;
        let mut net = Net::with(config);
        net.server.set_udp_endpoint(UdpEndpoint {
            dtls: true,
            ..UdpEndpoint::default()
        });
        net.host(at(1, 1).with_dtls(1), host_config());
        let (id, token) = net.seat(at(2, 2).with_dtls(2), "ada");
        net.send(
            at(1, 1),
            register(SESSION, net.accepts(at(1, 1).with_dtls(1))[0].1),
        );
        net.send(at(2, 2), reconnect(id, token));
        net.send(at(2, 2), Packet::new(id, 0, Body::DisconnectNotice));
        net.send(at(3, 3), join("plain"));
        net.run(secs(1));
        assert_eq!(
            (net.seated_peer(1), net.seated_peer(id)),
            (Some(at(1, 1).with_dtls(1)), Some(at(2, 2).with_dtls(2)))
        );
        assert_eq!(net.denials(at(2, 2)), ["Encryption is required: use DTLS"]);
        assert_eq!(net.accepts(at(3, 3)).len(), usize::from(allowed));
    }
}

#[test]
fn a_closed_relay_and_a_bad_id_are_refused_with_the_reason() {
    let mut config = Config::default();
    config.neon.open = Some(false);
    let mut closed = Net::with(config);
    let host = closed.host(at(1, 1), host_config());
    assert_eq!(
        closed.nodes[host].events,
        [Event::Closed(CloseReason::Denied(
            "This relay serves only rooms".into()
        ))]
    );
    let mut net = Net::new();
    [0, -5]
        .into_iter()
        .for_each(|session| net.send(at(1, 1), register(session, 1)));
    assert_eq!(net.denials(at(1, 1)).len(), 2);
    assert_eq!(net.server.entries(), 0);
}

#[test]
fn a_drain_lets_games_go_on_and_then_tells_everyone() {
    let mut net = Net::playing(1);
    net.server.drain(net.now, &mut |_| ());
    net.send(at(9, 9), register(8, 1));
    assert_eq!(net.denials(at(9, 9)), ["Relay is shutting down"]);
    net.run(secs(29));
    assert_eq!(
        (net.nodes[1].events.len(), net.server.is_finished()),
        (0, false)
    );
    net.run(secs(2));
    assert_eq!(
        net.nodes[0].events,
        [Event::Left { id: 2 }, Event::Interrupted]
    );
    assert_eq!(
        net.nodes[1].events,
        [Event::Closed(CloseReason::SessionEnded)]
    );
    assert!(net.server.is_finished());
}
