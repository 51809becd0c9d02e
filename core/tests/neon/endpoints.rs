use lanternfish_core::Time;
use lanternfish_core::neon::wire::{Body, Packet};
use lanternfish_core::neon::{
    Client, ClientConfig, CloseReason, Event, Host, HostConfig, SendError,
};

use crate::net::*;

#[test]
fn the_game_may_refuse_an_applicant_with_a_reason_of_any_length() {
    let mut net = Net::new();
    let mut host = Host::new(host_config(), net.seed(), net.now).unwrap();
    host.set_gate(|applicant| Err(applicant.name.repeat(200)));
    net.add(at(1, 1), host);
    net.run(ms(10));
    let client = net.client("€");
    net.run(ms(10));
    assert_eq!(
        net.nodes[client].events,
        [Event::Closed(CloseReason::Denied("€".repeat(85)))]
    );
}

#[test]
fn ids_come_from_the_counter_and_are_used_again_only_past_their_window() {
    let mut net = Net::playing(0);
    for expected in 2..=254 {
        let peer = at(9, expected.into());
        assert_eq!(net.seat(peer, "ada").0, expected);
        net.send(peer, Packet::new(expected, 0, Body::DisconnectNotice));
    }
    net.send(at(9, 1000), join("ada"));
    assert_eq!(net.denials(at(9, 1000)), ["No client id is free"]);
    net.run(secs(300));
    assert_eq!(net.seat(at(9, 1001), "ada").0, 2);
}

#[test]
fn requests_are_repeated_each_second_and_then_given_up() {
    let mut net = Net::new();
    net.lose_first(|_| true);
    let host = net.host(at(1, 1), host_config());
    net.run(secs(1));
    assert_eq!(net.nodes[host].events, [Event::Connected { id: 1 }]);
    net.lose(|hop| hop.peer != at(1, 1));
    let client = net.client("ada");
    net.run(secs(11));
    assert_eq!(
        net.nodes[client].events,
        [Event::Closed(CloseReason::TimedOut)]
    );
}

#[test]
fn an_idle_host_registers_once() {
    let mut net = Net::playing(0);
    net.run(secs(600));
    assert_eq!(
        (net.accepts(at(1, 1)), net.seated_peer(1)),
        (vec![], Some(at(1, 1)))
    );
}

#[test]
fn leaving_tells_the_rest_and_the_hosts_leaving_ends_the_session() {
    let mut net = Net::playing(2);
    net.close(1);
    net.close(0);
    assert_eq!(
        net.nodes[0].events,
        [Event::Left { id: 2 }, Event::Closed(CloseReason::Local)]
    );
    assert_eq!(
        net.nodes[2].events,
        [
            Event::Left { id: 2 },
            Event::Closed(CloseReason::SessionEnded)
        ]
    );
}

#[test]
fn misuse_is_an_error_that_names_the_cause() {
    let key = |name: &str, session| {
        Client::new(ClientConfig::new(session, name), [0; 32], Time::ZERO)
            .err()
            .unwrap()
            .key
    };
    assert_eq!(
        [key("", 1), key(&"x".repeat(65), 1), key("ada", 0)],
        ["name", "name", "session"]
    );
    assert!(Host::new(HostConfig::new(-1), [0; 32], Time::ZERO).is_err());
    let mut net = Net::playing(1);
    let joining = net.client("bob");
    let mut send = |node: usize, packet_type, len| {
        net.nodes[node]
            .endpoint
            .send(net.now, 1, packet_type, &vec![0; len])
    };
    let errors = [
        send(joining, GAME, 1),
        send(1, 0x0D, 0),
        send(1, GAME, 65_500),
    ];
    assert_eq!(
        errors,
        [
            SendError::NotConnected,
            SendError::ReservedType,
            SendError::TooLarge
        ]
        .map(Err)
    );
}
