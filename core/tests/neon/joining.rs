use std::collections::BTreeMap;

use lanternfish_core::neon::wire::{Body, Packet};
use lanternfish_core::neon::{Event, PacketType, SessionConfig};

use crate::net::*;

/// Our host, answering as a stock one does: in order, and without saying to whom.
fn untagged_host() -> Net {
    let mut net = Net::playing(0);
    net.untagged = true;
    net
}

/// Who the host believes to be present, by id.
fn roster(net: &Net) -> BTreeMap<u8, String> {
    let mut roster = BTreeMap::new();
    for event in &net.nodes[0].events {
        match event {
            Event::Joined { id, name } | Event::Rejoined { id, name } => {
                roster.insert(*id, name.clone())
            }
            Event::Left { id } => roster.remove(id),
            _ => None,
        };
    }
    roster
}

/// Each asks once, from its own address, as stock clients do.
fn ask(net: &mut Net, names: &[String]) {
    for (n, name) in names.iter().enumerate() {
        net.post(at(100 + n as u32, 1), join(name));
    }
}

fn names(count: usize) -> Vec<String> {
    (0..count).map(|n| format!("player{n}")).collect()
}

/// Checks that whoever has a seat has its own, and returns how many have.
#[track_caller]
fn rightly_seated(net: &Net, names: &[String]) -> usize {
    let joined = |id, name: &String| {
        net.nodes[0].events.contains(&Event::Joined {
            id,
            name: name.clone(),
        })
    };
    let seated = |(n, name): &(usize, &String)| {
        let accepts = net.accepts(at(100 + *n as u32, 1));
        assert!(
            accepts.iter().all(|&(id, _)| joined(id, name)),
            "{name} has another's seat"
        );
        !accepts.is_empty()
    };
    names.iter().enumerate().filter(seated).count()
}

#[test]
fn a_client_gets_its_id_the_config_and_the_registry_even_if_they_are_first_lost() {
    for lost_type in [0, 1, 2, 4, 5] {
        let (mut net, mut config) = (Net::new(), host_config());
        config.registry = vec![PacketType {
            id: GAME,
            name: "move".into(),
            description: "x, y".into(),
        }];
        net.host(at(1, 1), config.clone());
        net.lose_first(move |hop| !hop.inbound && hop.bytes[3] == lost_type);
        let client = net.client("ada");
        net.run(secs(3));
        let events = &net.nodes[client].events;
        assert_eq!(
            (events.len(), &events[0]),
            (3, &Event::Connected { id: 2 }),
            "{events:?}"
        );
        assert!(
            events.contains(&Event::Config(SessionConfig::default()))
                && events.contains(&Event::Registry(config.registry))
        );
        assert_eq!(roster(&net).len(), 1);
    }
}

#[test]
fn n3_a_denial_goes_to_its_applicant_alone_and_clears_the_request() {
    let mut net = untagged_host();
    let names = ["ada", "ada", "bob"].map(String::from);
    ask(&mut net, &names);
    net.run(ms(230));
    assert_eq!(
        [100, 101, 102].map(|ip| net.denials(at(ip, 1))),
        [vec![], vec!["Name taken"], vec![]]
    );
    assert_eq!(
        (rightly_seated(&net, &names), net.accepts(at(101, 1))),
        (2, vec![])
    );
}

#[test]
fn n3_the_denial_of_a_doubled_request_is_not_taken_for_the_next_while_the_host_is_silent() {
    let (mut net, mut requests) = (untagged_host(), 0);
    net.weather(move |hop| {
        let to_host = !hop.inbound && hop.peer == at(1, 1);
        let is_request = to_host && matches!(hop.body(), Some(Body::ConnectRequest { .. }));
        requests += usize::from(is_request);
        match () {
            () if is_request && requests == 1 => vec![ms(1), ms(2)],
            // From the second request on, the host takes a second to see anything.
            () if to_host && requests > 1 => vec![secs(1)],
            () => vec![ms(1)],
        }
    });
    let names = names(3);
    ask(&mut net, &names);
    net.run(secs(4));
    assert_eq!(rightly_seated(&net, &names), 3);
}

#[test]
fn n3_32_clients_get_in_at_a_200_ms_round_trip_though_one_request_is_lost() {
    let mut net = untagged_host();
    let mut requests = 0;
    net.weather(move |hop| {
        let forwarded = !hop.inbound && matches!(hop.body(), Some(Body::ConnectRequest { .. }));
        requests += usize::from(forwarded);
        match () {
            () if forwarded && requests == 3 => vec![],
            () if hop.peer == at(1, 1) => vec![ms(100)],
            () => vec![ms(1)],
        }
    });
    let names = names(32);
    ask(&mut net, &names);
    net.run(secs(5));
    assert_eq!((rightly_seated(&net, &names), roster(&net).len()), (32, 32));
}

#[test]
fn n3_a_repeated_request_is_forwarded_once_and_answered_again() {
    let mut net = untagged_host();
    let repeat = |sequence| Packet {
        sequence,
        ..join("ada")
    };
    [0, 0, 1]
        .into_iter()
        .for_each(|n| net.post(at(9, 9), repeat(n)));
    net.run(ms(10));
    net.send(at(9, 9), repeat(2));
    let forwarded = net
        .received(at(1, 1))
        .iter()
        .filter(|packet| matches!(packet.body, Body::ConnectRequest { .. }))
        .count();
    let accepts = net.accepts(at(9, 9));
    assert_eq!((forwarded, accepts.len(), accepts[0]), (1, 2, accepts[1]));
}

#[test]
fn n3_a_seat_whose_accept_was_lost_is_announced_as_left_and_asked_for_again() {
    let mut net = untagged_host();
    net.lose_first(|hop| hop.inbound && matches!(hop.body(), Some(Body::ConnectAccept { .. })));
    let names = names(2);
    ask(&mut net, &names);
    net.run(secs(1));
    assert_eq!(rightly_seated(&net, &names), 2);
    assert_eq!(roster(&net).into_keys().collect::<Vec<_>>(), [3, 4]);
}

#[test]
fn n3_nobody_gets_anothers_seat_under_loss_duplication_and_reordering() {
    let (names, mut seated) = (names(8), 0);
    for seed in 0..300 {
        let mut net = untagged_host();
        let mut storm = storm(seed, 10, [0, 20, 90][seed as usize % 3]);
        net.weather(move |hop| {
            if hop.peer == at(1, 1) {
                storm(hop)
            } else {
                vec![ms(1)]
            }
        });
        ask(&mut net, &names);
        net.run(secs(5));
        seated += rightly_seated(&net, &names);
        net.lose(|_| false);
        net.run(secs(4));
        assert!(
            roster(&net).keys().all(|&id| net.seated_peer(id).is_some()),
            "seed {seed} leaves a ghost"
        );
    }
    assert!(seated >= 300 * 8 * 97 / 100, "{seated}");
}

#[test]
fn n3_our_host_survives_any_reordering() {
    let names = names(8);
    for seed in 0..100 {
        let mut net = Net::playing(0);
        net.weather(storm(seed, 0, 400));
        ask(&mut net, &names);
        net.run(secs(5));
        assert_eq!(rightly_seated(&net, &names), 8, "seed {seed}");
    }
}

#[test]
fn n3_a_reconnect_for_the_next_id_does_not_catch_a_joiners_accept() {
    let mut net = untagged_host();
    net.lose(|hop| !hop.inbound && matches!(hop.body(), Some(Body::ReconnectRequest { .. })));
    net.send(at(9, 9), reconnect(2, 1234));
    ask(&mut net, &names(1));
    net.run(secs(5));
    assert_eq!(
        (net.accepts(at(9, 9)), net.seated_peer(2)),
        (vec![], Some(at(100, 1)))
    );
}

#[test]
fn the_relay_refuses_when_there_is_no_session_or_no_seat() {
    let mut net = Net::new();
    net.send(at(99, 9), join("ada"));
    assert_eq!(net.denials(at(99, 9)), ["Session not found"]);
    let mut net = Net::playing(32);
    net.send(at(99, 9), join("ada"));
    assert_eq!(net.denials(at(99, 9)), ["Session is full"]);
}

#[test]
fn a_client_that_restarts_on_its_old_port_gets_its_name_back() {
    for (before, after) in [
        (at(9, 9), at(9, 9)),
        (at(9, 9).with_dtls(1), at(9, 9).with_dtls(2)),
    ] {
        let mut net = untagged_host();
        net.seat(before, "ada");
        net.run(secs(6));
        net.post(after, join("ada"));
        net.run(secs(1));
        assert_eq!(
            (roster(&net), net.seated_peer(3)),
            ([(3, "ada".into())].into(), Some(after))
        );
    }
}
