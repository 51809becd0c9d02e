//! Faults that scenarios have found, each cut down to its cause.

use std::net::SocketAddr;
use std::time::Duration;

use lanternfish_core::crossplay::{self, Path, To};
use lanternfish_core::neon::wire::{Body, Packet};
use lanternfish_core::neon::{EVERYONE, Endpoint as _, Event, HOST, Transmit};
use lanternfish_core::rooms::{
    self,
    wire::{ConnectionInfo, DirectEndpoint, JoinRoom, Topology, Transport},
};
use lanternfish_core::sim::Simulation;
use lanternfish_core::{
    Action, Closure, Config, ConnId, Frame, Peer, Route, Server, Time, Upgrade,
};

use crate::{RELIABLE, SECOND, room, session};

const REGISTER: Body = Body::HostRegister {
    session: 1,
    token: 1,
};

fn server() -> (Server, Peer) {
    let server = Server::new(Config::default(), [0; 32], Time::ZERO, Duration::ZERO).unwrap();
    (server, SocketAddr::from(([192, 0, 2, 1], 1)).into())
}

fn neon_upgrade() -> Upgrade<'static> {
    Upgrade {
        route: Route::Neon,
        remote: [192, 0, 2, 2].into(),
        host: "relay.test",
        encrypted: true,
    }
}

fn join(session: i32) -> Vec<u8> {
    let body = Body::ConnectRequest {
        version: 1,
        name: "a",
        session,
        game: 0,
    };
    Packet::new(EVERYONE, HOST, body).to_vec()
}

#[test]
fn a_broadcast_shares_no_number_with_a_packet_to_a_client_not_yet_heard_from() {
    for destinations in [[3, EVERYONE], [EVERYONE, 3]] {
        let (mut sim, _, [ada, bob]) = session(["Ada", "Bob"]);
        let now = sim.now();
        for (payload, to) in [3].into_iter().chain(destinations).enumerate() {
            sim[ada].send(now, to, RELIABLE, &[payload as u8]).unwrap();
        }
        sim.run_for(SECOND).unwrap();
        let events = std::iter::from_fn(|| sim[bob].poll_event());
        assert_eq!(
            events
                .filter(|it| matches!(it, Event::Packet { .. }))
                .count(),
            3
        );
    }
}

#[test]
fn a_notice_that_a_reconnect_overtook_does_not_shut_the_client_out() {
    let (mut sim, host, [_]) = session(["Ada"]);
    let (now, stale) = (sim.now(), Packet::new(2, EVERYONE, Body::DisconnectNotice));
    sim[host].handle_packet(now, &stale.to_vec());
    assert_eq!(sim[host].clients().count(), 0);
    sim.run_for(3 * SECOND).unwrap();
    assert_eq!(sim[host].clients().collect::<Vec<_>>(), [(2, "Ada")]);
}

#[test]
fn an_applicant_whose_socket_has_closed_keeps_no_seat() {
    let ((mut server, host), now, conn) = (server(), Time::ZERO, ConnId(1));
    let from_host = |body| Packet::new(HOST, EVERYONE, body).to_vec();
    server.handle_datagram(now, host, &from_host(REGISTER), &mut |_| ());
    server.handle_open(now, conn, neon_upgrade(), &mut |_| ());
    server.handle_frame(now, conn, Frame::Binary(&join(1)), &mut |_| ());
    server.handle_close(now, conn, Closure::Clean, &mut |_| ());

    let accept = Body::ConnectAccept {
        client: 2,
        session: 1,
        token: 2,
        tag: None,
    };
    server.handle_datagram(now, host, &from_host(accept), &mut |_| ());
    let counters = server.counters().neon;
    assert_eq!((counters.peers, counters.departures.total()), (1, 1));
}

#[test]
fn a_request_from_an_unproved_seat_pays_for_one_answer_only() {
    let (mut server, host) = server();
    let packets = [
        Packet::new(HOST, EVERYONE, REGISTER).to_vec(),
        join(9),
        join(9),
    ];
    let mut answered = 0;
    let count = &mut |action: Action<'_>| {
        if let Action::Datagram { bytes, .. } = action {
            answered += bytes.len();
        }
    };
    for packet in &packets {
        server.handle_datagram(Time::ZERO, host, packet, count);
    }
    while let Some(at) = server.poll_timeout() {
        server.handle_timeout(at, count);
    }
    assert!(answered <= 3 * packets.concat().len(), "{answered} bytes");
}

#[test]
fn no_request_goes_to_a_host_that_is_restarting_on_its_old_port() {
    let ((mut server, host), applicant) = (server(), SocketAddr::from(([192, 0, 2, 2], 1)));
    for token in [1, 2] {
        let register = Packet::new(HOST, EVERYONE, Body::HostRegister { session: 1, token });
        server.handle_datagram(Time::ZERO, host, &register.to_vec(), &mut |_| ());
    }
    server.handle_datagram(Time::ZERO, applicant.into(), &join(1), &mut |action| {
        panic!("{action:?}")
    });
    assert_eq!(server.session(1).unwrap().waiting, 1);
}

#[test]
fn the_denial_of_a_doubled_request_waits_for_the_accept_that_it_overtook() {
    let ((mut server, host), applicant) = (server(), SocketAddr::from(([192, 0, 2, 2], 1)));
    let mut ping = 0;
    let register = Packet::new(HOST, EVERYONE, REGISTER).to_vec();
    server.handle_datagram(Time::ZERO, host, &register, &mut |action| {
        if let Action::Datagram { bytes, .. } = action
            && let Body::Ping(timestamp) = Packet::parse(bytes).unwrap().body
        {
            ping = timestamp;
        }
    });
    server.handle_datagram(Time::ZERO, applicant.into(), &join(1), &mut |_| ());

    let denial = Body::ConnectDeny {
        reason: "Name taken",
        tag: None,
    };
    let accept = Body::ConnectAccept {
        client: 2,
        session: 1,
        token: 2,
        tag: None,
    };
    for (sequence, body) in [
        (5, Body::Pong(ping)),
        (6, denial),
        (7, Body::Pong(ping)),
        (2, accept),
    ] {
        let packet = Packet {
            sequence,
            ..Packet::new(HOST, EVERYONE, body)
        };
        server.handle_datagram(Time::ZERO, host, &packet.to_vec(), &mut |_| ());
    }
    assert_eq!(server.session(1).unwrap().seats.len(), 2);
}

#[test]
fn a_straggler_from_the_old_path_does_not_spend_the_token_of_a_lost_accept() {
    let (mut sim, host, [ada]) = session(["Ada"]);
    let (token, now) = (sim[ada].credentials().unwrap().token, sim.now());
    let (session, client) = (1, 2);
    let request = Body::ReconnectRequest {
        token,
        session,
        client,
    };
    let mut is_accepted_after = |body| {
        for body in [body, request] {
            sim[host].handle_packet(now, &Packet::new(client, HOST, body).to_vec());
        }
        let mut accepted = false;
        while let Some(Transmit::Packet(bytes)) = sim[host].poll_transmit() {
            accepted |= matches!(
                Packet::parse(bytes).unwrap().body,
                Body::ConnectAccept { .. }
            );
        }
        accepted
    };
    let (earlier, later) = (now.as_nanos() - 1, now.as_nanos() + 1);
    let heard = [
        Body::Ping(1),
        Body::Ping(2),
        Body::Pong(earlier),
        Body::Pong(later),
    ];
    assert_eq!(heard.map(&mut is_accepted_after), [true, true, true, false]);
}

#[test]
fn a_client_that_missed_several_accepts_returns_with_its_first_token() {
    let (mut sim, host, [ada]) = session(["Ada"]);
    let (first, now) = (sim[ada].credentials().unwrap().token, sim.now());
    let mut accepted = |token| {
        let (session, client) = (1, 2);
        let request = Body::ReconnectRequest {
            token,
            session,
            client,
        };
        sim[host].handle_packet(now, &Packet::new(client, HOST, request).to_vec());
        let mut granted = None;
        while let Some(Transmit::Packet(bytes)) = sim[host].poll_transmit() {
            if let Body::ConnectAccept { token, .. } = Packet::parse(bytes).unwrap().body {
                granted = Some(token);
            }
        }
        granted
    };
    // The relay shows the host each newest token in the client's place, and then forgets them all.
    let newest = accepted(first)
        .and_then(&mut accepted)
        .and_then(&mut accepted);
    assert_eq!(accepted(first), Some(newest.unwrap()));
}

#[test]
fn a_player_ignores_packets_for_the_seat_that_its_port_had_before() {
    let (mut sim, [ada, bob, cy]) = room(["Ada", "Bob", "Cy"]);
    let (now, to) = (sim.now(), To::Player(sim[bob].client.room().unwrap().me));
    sim[ada].client.send_reliable(now, to, b"for Bob").unwrap();
    sim[ada].client.handle_timeout(now + SECOND / 100);
    let mut sent = Vec::new();
    while let Some(transmit) = sim[ada].client.poll_transmit() {
        if let crossplay::Transmit::Packet(_, bytes) = transmit {
            sent.push(bytes.to_vec());
        }
    }
    let is_received = [cy, bob].map(|player| {
        let client = &mut sim[player].client;
        sent.iter()
            .for_each(|bytes| client.handle_packet(now, Path::Udp, bytes));
        std::iter::from_fn(|| client.poll_event()).any(|event| {
            matches!(
                event,
                crossplay::Event::Message { .. } | crossplay::Event::Gap { .. }
            )
        })
    });
    assert_eq!(is_received, [false, true]);
}

#[test]
fn a_new_server_gives_nobody_the_answer_to_a_request_of_the_old_one() {
    let ((mut old, host), (mut new, _)) = (server(), server());
    let (ada, bob) = [1, 2]
        .map(|port| SocketAddr::from(([192, 0, 2, 2], port)).into())
        .into();
    let (from_host, now) = (
        |body| Packet::new(HOST, EVERYONE, body).to_vec(),
        Time::ZERO,
    );
    old.handle_datagram(now, host, &from_host(REGISTER), &mut |_| ());
    old.handle_datagram(now, ada, &join(1), &mut |_| ());
    let game = old
        .export_game(now, old.game_ids().next().unwrap())
        .unwrap();
    new.import_game(now, game, &mut |_| ()).unwrap();

    new.handle_datagram(now, bob, &join(1), &mut |_| ());
    let for_ada = Body::ConnectAccept {
        client: 2,
        session: 1,
        token: 2,
        tag: None,
    };
    new.handle_datagram(now, host, &from_host(for_ada), &mut |_| ());
    let session = new.session(1).unwrap();
    assert_eq!((session.seats.len(), session.waiting), (1, 1));
}

#[test]
fn a_direct_plan_does_not_name_a_host_that_came_back_without_its_endpoint() {
    let (mut sim, mut config) = (Simulation::new(1), rooms::ClientConfig::new("app"));
    (config.topologies, config.transports) = (vec![Topology::Host], vec![Transport::Direct]);
    let ada = sim.add_rooms_client(config);
    sim[ada]
        .client
        .join(JoinRoom::create("game", "Ada"))
        .unwrap();
    sim.run_for(SECOND).unwrap();
    let (client, host) = (&mut sim[ada].client, "game.test".into());
    client
        .provide_connection_info(ConnectionInfo::Direct(DirectEndpoint { host, port: 1 }))
        .unwrap();
    client.set_ready(true).unwrap();
    client.start_game().unwrap();
    let transport_after = |sim: &mut Simulation| {
        sim.run_for(5 * SECOND).unwrap();
        sim[ada]
            .client
            .room()
            .unwrap()
            .plan
            .as_ref()
            .unwrap()
            .transport
    };
    assert_eq!(transport_after(&mut sim), Transport::Direct);
    sim.move_games().unwrap();
    assert_eq!(transport_after(&mut sim), Transport::Relay);
}

#[test]
fn a_server_that_is_stopping_sleeps_until_its_store_has_answered() {
    let ((mut server, _), now, conn) = (server(), Time::from(SECOND), ConnId(1));
    server.keep_games();
    server.handle_open(now, conn, neon_upgrade(), &mut |_| ());
    let register = Packet::new(HOST, EVERYONE, REGISTER).to_vec();
    server.handle_frame(now, conn, Frame::Binary(&register), &mut |_| ());
    server.shut_down(now, &mut |_| ());
    (0..10).for_each(|_| server.handle_timeout(now, &mut |_| ()));
    assert!(!server.is_finished() && server.poll_timeout() > Some(now));
}

#[test]
fn a_new_session_gives_nobody_the_answer_to_a_request_of_the_one_before() {
    let ((mut server, host), now) = (server(), Time::ZERO);
    let player = |port| SocketAddr::from(([192, 0, 2, 2], port)).into();
    let from_host = |body| Packet::new(HOST, EVERYONE, body).to_vec();
    let for_the_first = Body::ConnectAccept {
        client: 2,
        session: 1,
        token: 2,
        tag: None,
    };
    for (from, packet) in [
        (host, from_host(REGISTER)),
        (player(1), join(1)),
        (host, from_host(Body::DisconnectNotice)),
        (host, from_host(REGISTER)),
        (player(2), join(1)),
        (host, from_host(for_the_first)),
    ] {
        server.handle_datagram(now, from, &packet, &mut |_| ());
    }
    let session = server.session(1).unwrap();
    assert_eq!((session.seats.len(), session.waiting), (1, 1));
}
