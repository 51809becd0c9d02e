use std::net::Ipv6Addr;

use lanternfish_core::neon::DropReason;
use lanternfish_core::neon::wire::{Body, MAX_PACKET_LEN, Packet};
use lanternfish_core::{Action, Peer};

use crate::net::*;

#[test]
fn packets_go_to_one_to_all_others_or_back_to_their_sender() {
    let mut net = Net::playing(2);
    for (to, payload) in [(3, b"one"), (0, b"all"), (2, b"own"), (9, b"bad")] {
        net.say(1, to, GAME, payload);
    }
    net.run(ms(10));
    assert_eq!(net.heard(0), [(2, &b"all"[..])]);
    assert_eq!(net.heard(1), [(2, &b"own"[..])]);
    assert_eq!(net.heard(2), [(2, &b"one"[..]), (2, b"all")]);
    assert_eq!(net.drops(DropReason::UnknownDestination), 1);
}

#[test]
fn n4_a_sender_id_that_is_not_the_addresss_own_is_dropped() {
    let mut net = Net::playing(2);
    let second = net.nodes[2].peer;
    for sender in [0, 1, 2, 255] {
        net.send(second, game(sender, 0, b"forged"));
        net.send(second, Packet::new(sender, 0, Body::DisconnectNotice));
    }
    net.send(at(9, 9), game(2, 0, b"stranger"));
    assert_eq!(
        [DropReason::ForgedSender, DropReason::NotSeated].map(|reason| net.drops(reason)),
        [8, 1]
    );
    assert!(net.nodes.iter().all(|node| node.events.is_empty()));
}

#[test]
fn n9_ipv4_and_ipv6_share_a_session_and_answers_name_the_dialled_address() {
    let mut net = Net::playing(1);
    let local = Ipv6Addr::new(0xfd00, 0, 0, 0, 0, 0, 0, 1).into();
    let v6 = Peer::udp("[fd00::2]:9".parse().unwrap()).with_local(local);
    let (id, _) = net.seat(v6, "ada");
    net.say(1, id, GAME, b"hello");
    net.run(ms(10));
    assert!(
        net.received(v6)
            .iter()
            .any(|packet| packet.body == game(2, id, b"hello").body)
    );
    assert_eq!(net.seated_peer(id).unwrap().local(), Some(local));
    assert_eq!(Peer::udp("[::ffff:10.0.0.1]:1".parse().unwrap()), at(1, 1));
}

#[test]
fn n11_game_packets_of_every_size_arrive_byte_for_byte() {
    let mut net = Net::playing(1);
    let payloads = [0, 1, 1200, 1500, MAX_PACKET_LEN - 8]
        .map(|len| (0..len).map(|n| n as u8).collect::<Vec<_>>());
    payloads
        .iter()
        .for_each(|payload| net.say(1, 1, 0xFF, payload));
    net.run(ms(10));
    assert_eq!(
        net.heard(0),
        payloads.each_ref().map(|payload| (2, &payload[..]))
    );
}

#[test]
fn malformed_packets_are_counted_and_never_answered() {
    let mut net = Net::playing(1);
    let request = join("ada").to_vec();
    let reserved = [0x45, 0x4E, 1, 7, 0, 0, 2, 0];
    let cases: Vec<&[u8]> = (0..request.len())
        .map(|len| &request[..len])
        .chain([&reserved[..]])
        .collect();
    for bytes in &cases {
        net.server
            .handle_datagram(net.now, net.nodes[1].peer, bytes, &mut |action| {
                panic!("{action:?}")
            });
    }
    assert_eq!(net.drops(DropReason::Malformed), cases.len() as u64);
}

#[test]
fn an_embedder_sees_packets_and_may_drop_them() {
    let mut net = Net::playing(1);
    net.server.set_packet_filter(|seen| match seen.packet.body {
        Body::Game { payload, .. } => seen.session == Some(SESSION) && payload != b"cheat",
        Body::ConnectRequest { name, .. } => name != "banned",
        _ => true,
    });
    [b"cheat", b"legal"]
        .into_iter()
        .for_each(|payload| net.say(1, 1, GAME, payload));
    net.send(at(9, 9), join("banned"));
    assert_eq!(
        (net.heard(0), net.drops(DropReason::Filtered)),
        (vec![(2, &b"legal"[..])], 2)
    );
}

#[test]
fn forwarding_allocates_nothing() {
    let mut net = Net::playing(31);
    let packets = [
        game(2, 1, &[0; 100]),
        game(2, 0, &[0; 1100]),
        game(2, 200, &[]),
    ]
    .map(|packet| packet.to_vec());
    let (from, mut deliveries) = (net.nodes[1].peer, 0);
    let allocations = allocation_counter::measure(|| {
        for bytes in packets.iter().cycle().take(300) {
            net.server
                .handle_datagram(net.now, from, bytes, &mut |action| {
                    if let Action::Datagram { to, .. } = action {
                        deliveries += to.len();
                    }
                });
        }
    });
    assert_eq!((allocations.count_total, deliveries), (0, 100 * (1 + 31)));
}

#[test]
fn a_prefetch_of_other_packets_changes_no_outcome() {
    let mut net = Net::playing(2);
    let (first, second) = (net.nodes[1].peer, net.nodes[2].peer);
    let foretold = game(2, 1, b"never sent").to_vec();
    (net.server).prefetch_datagrams([(&first, &foretold[..]); 3].into_iter());
    for (from, sender) in [(at(9, 9), 2), (second, 2), (second, 3)] {
        net.send(from, game(sender, 1, b"sent"));
    }
    net.run(ms(10));
    assert_eq!(net.heard(0), [(3, &b"sent"[..])]);
    assert_eq!(
        [DropReason::NotSeated, DropReason::ForgedSender].map(|reason| net.drops(reason)),
        [1, 1]
    );
}
