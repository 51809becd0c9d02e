use lanternfish_core::neon::wire::Body;
use lanternfish_core::neon::{CloseReason, Event};

use crate::net::*;

#[test]
fn n5_a_peer_that_only_answers_pings_stays_and_its_pongs_go_nowhere() {
    let mut net = Net::playing(1);
    let host = at(9, 9);
    net.send(host, register(8, 1));
    for _ in 0..10 {
        net.prove(host, 1);
        net.run(secs(12));
    }
    assert!(net.server.session(8).is_some());
    assert!(
        net.received(host)
            .iter()
            .all(|packet| !matches!(packet.body, Body::Pong(_)))
    );
}

#[test]
fn n5_an_eviction_is_announced_until_the_host_must_have_heard() {
    let mut net = Net::playing(2);
    net.nodes[1].frozen = true;
    let mut notices = 0;
    net.lose(move |hop| {
        let to_host = hop.peer == at(1, 1) && hop.body() == Some(Body::DisconnectNotice);
        notices += usize::from(to_host);
        to_host && notices <= 4
    });
    net.run(secs(14));
    assert!(net.seated_peer(2).is_some());
    net.run(secs(5));
    assert_eq!(net.seated_peer(2), None);
    assert_eq!(
        [&net.nodes[0].events, &net.nodes[2].events],
        [&[Event::Left { id: 2 }]; 2]
    );
}

#[test]
fn n5_a_hosts_eviction_ends_the_session_and_tells_its_clients() {
    let mut net = Net::playing(2);
    net.nodes[0].frozen = true;
    net.run(secs(16));
    for client in &net.nodes[1..] {
        assert_eq!(client.events, [Event::Closed(CloseReason::SessionEnded)]);
    }
    assert_eq!(net.server.entries(), 0);
}

#[test]
fn when_everyone_has_gone_the_relay_holds_nothing_and_sleeps() {
    let mut net = Net::playing(3);
    net.send(at(9, 9), join("never proved"));
    net.close(1);
    net.nodes[0].frozen = true;
    net.send(at(8, 8), join("never answered"));
    net.send(at(1, 2), register(SESSION, 5));
    net.run(secs(120));
    assert_eq!((net.server.entries(), net.server.poll_timeout()), (0, None));
}
