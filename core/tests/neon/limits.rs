use lanternfish_core::Config;
use lanternfish_core::neon::wire::{Body, Packet};
use lanternfish_core::neon::{DropReason, Refusal};

use crate::net::*;

#[test]
fn n7_a_flood_throttles_its_source_alone_and_a_host_has_a_share_for_each_client() {
    let mut net = Net::playing(8);
    net.run(secs(1));
    (0..5000).for_each(|_| net.say(1, 1, GAME, b"flood"));
    (0..990).for_each(|_| net.say(2, 1, GAME, b"burst"));
    (0..7900).for_each(|_| net.say(0, 4, GAME, b"state"));
    net.run(ms(10));
    let from = |id| {
        net.heard(0)
            .iter()
            .filter(|&&(sender, _)| sender == id)
            .count()
    };
    assert_eq!((from(2), from(3), net.heard(3).len()), (1000, 990, 7900));
    assert_eq!(net.drops(DropReason::RateLimited), 4000);
}

#[test]
fn n7_a_hosts_broadcasts_do_not_grow_with_the_square_of_its_clients() {
    for (len, sent, passed) in [(8, 9000, 8000), (32_760, 300, 256)] {
        let mut net = Net::playing(9);
        net.run(secs(2));
        (0..sent).for_each(|_| net.post(net.seated_peer(1).unwrap(), game(1, 0, &vec![0; len])));
        net.run(ms(10));
        let dropped = net.drops(DropReason::RateLimited);
        assert!(dropped.abs_diff(sent - passed) <= 10, "{len}: {dropped}");
    }
}

#[test]
fn n7_one_address_holds_256_sessions_and_2048_peers_that_all_join_at_once() {
    let mut net = Net::new();
    for session in 1..=256 {
        let mut config = host_config();
        config.session = session;
        net.host(at(1, session as u16), config);
    }
    let request = |session, name| {
        Packet::new(
            0,
            1,
            Body::ConnectRequest {
                version: 1,
                name,
                session,
                game: 0,
            },
        )
    };
    // An association is proved from the start, so these do not give way.
    let client = |port| at(1, port).with_dtls(1);
    for n in 0..256 * 7 {
        net.post(
            client(1000 + n),
            request(
                i32::from(n % 256) + 1,
                &"abcdefg"[..usize::from(n / 256) + 1],
            ),
        );
    }
    net.run(ms(100));
    assert_eq!(net.server.counters().neon.peers, 2048);
    net.send(client(9000), request(1, "one more"));
    net.send(client(9001), register(257, 1));
    assert_eq!(
        net.server
            .counters()
            .neon
            .refusals
            .get(Refusal::AddressFull),
        2
    );
    net.send(at(2, 1), register(257, 1));
    assert_eq!(net.accepts(at(2, 1)), [(1, 1)]);
}

#[test]
fn n7_a_flood_of_joins_spends_its_own_addresss_budget() {
    let mut net = Net::playing(1);
    (0..1000).for_each(|port| net.post(at(6, port), join("player1")));
    net.post(at(9, 9), join("ada"));
    net.run(secs(1));
    assert_eq!(net.accepts(at(9, 9)).len(), 1);
    assert_eq!(
        net.server
            .counters()
            .neon
            .refusals
            .get(Refusal::TooManyJoins),
        1000 - 64
    );
}

#[test]
fn n7_requests_that_a_stock_host_denies_do_not_keep_others_waiting() {
    let mut net = Net::playing(1);
    net.untagged = true;
    (0..64).for_each(|port| net.post(at(6, port), join("player1")));
    (0..1000).for_each(|token| net.post(at(9, 1), reconnect(2, token)));
    net.post(at(9, 2), join("ada"));
    net.run(secs(1));
    assert_eq!(net.accepts(at(9, 2)).len(), 1);
}

#[test]
fn n8_the_relays_own_packets_to_a_silent_address_are_at_most_three_times_its_own() {
    let mut net = Net::playing(1);
    let no_session = Packet::new(
        0,
        1,
        Body::ConnectRequest {
            version: 1,
            name: "x",
            session: 99,
            game: 0,
        },
    );
    let requests = [
        register(8, 1),
        register(SESSION, 1),
        join("x"),
        no_session,
        reconnect(2, 1),
    ];
    (0..)
        .zip(requests)
        .for_each(|(port, request)| net.post(at(6, port), request));
    net.run(secs(60));
    for (port, request) in (0..).zip(requests) {
        let own = net.received(at(6, port)).into_iter().filter(|packet| {
            packet.sender == 0 || matches!(packet.body, Body::ConnectAccept { .. })
        });
        let bytes: usize = own.map(|packet| packet.to_vec().len()).sum();
        assert!(
            bytes <= 3 * request.to_vec().len(),
            "{bytes} bytes for {request:?}"
        );
    }
}

#[test]
fn n8_others_packets_to_an_unproved_address_draw_on_a_budget_that_proof_refunds() {
    let mut net = Net::playing(0);
    let large = |net: &Net, peer| {
        net.received(peer)
            .iter()
            .filter(|packet| matches!(packet.body, Body::Game { .. }))
            .count()
    };
    for (port, id) in [(1, 2), (2, 3)] {
        net.send(at(6, port), join(&port.to_string()));
        (0..100).for_each(|_| net.say(0, id, GAME, &[0; 1016]));
        net.run(ms(10));
        assert_eq!(large(&net, at(6, port)), 63);
        net.prove(at(6, port), id);
        (0..100).for_each(|_| net.say(0, id, GAME, &[0; 1016]));
        net.run(ms(10));
        assert_eq!(large(&net, at(6, port)), 163);
    }
}

#[test]
fn n8_unproved_seats_give_way_in_a_full_session_and_a_full_server() {
    let mut net = Net::playing(31);
    net.send(at(66, 6), join("spoofed"));
    net.post(at(99, 9), join("ada"));
    net.run(secs(3));
    assert_eq!(
        (net.seated_peer(33), net.seated_peer(34)),
        (None, Some(at(99, 9)))
    );

    let mut config = Config::default();
    config.neon.max_sessions = 10;
    let mut net = Net::with(config);
    net.host(at(1, 1), host_config());
    (100..1000).for_each(|session| net.post(at(session, 1), register(session as i32, 1)));
    net.run(ms(10));
    assert_eq!(net.server.counters().neon.sessions, 10);
    assert!(net.server.session(SESSION).is_some() && net.server.session(999).is_some());
}
