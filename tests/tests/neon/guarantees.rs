//! The relay's guarantees to stock peers, on default settings. `docs/neon.md` defines them.

use std::collections::BTreeSet;
use std::net::UdpSocket;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use lanternfish_core::neon::DropReason;
use lanternfish_core::neon::wire::{Body, Packet, SessionConfig};
use lanternfish_tests::{TestServer, on_every_driver, wait_until};

use lanternfish_tests::Program;

use crate::peer::Make::{Ours, Stock};
use crate::peer::{self, SESSION};
use crate::wire_tap::Tap;

/// A stock host, and a stock client with id 2.
fn stock_game(server: &TestServer) -> (Program, Program) {
    let host = peer::host(Stock, server.udp_addr());
    let ada = peer::client(Stock, server.udp_addr(), "ada");
    ada.expect("connected 2");
    ada.expect("config");
    (host, ada)
}

fn send(socket: &UdpSocket, sender: u8, destination: u8, body: Body<'_>) {
    socket
        .send(&Packet::new(sender, destination, body).to_vec())
        .unwrap();
}

/// The id and token of the next accept.
fn accept(socket: &UdpSocket) -> (u8, u64) {
    let mut buffer = [0; 2048];
    loop {
        let len = socket.recv(&mut buffer).unwrap();
        if let Body::ConnectAccept { client, token, .. } =
            Packet::parse(&buffer[..len]).unwrap().body
        {
            return (client, token);
        }
    }
}

/// A bare socket with a seat.
fn seated(server: &TestServer) -> (UdpSocket, u8, u64) {
    let socket = server.udp_socket();
    send(
        &socket,
        0,
        1,
        Body::ConnectRequest {
            version: 1,
            name: "bare",
            session: SESSION,
            game: 0,
        },
    );
    let (id, token) = accept(&socket);
    (socket, id, token)
}

fn drops(server: &TestServer, reason: DropReason) -> u64 {
    server.counters().core.neon.drops.get(reason)
}

fn still_playing(host: &Program, client: &Program) {
    host.command("send 2 16 0f");
    client.expect("packet 1 16 0f");
}

#[test]
fn n1_a_live_host_keeps_its_session_and_a_restarted_one_gets_it_back() {
    on_every_driver(|setup| {
        let server = setup.start();
        let (host, ada) = stock_game(&server);
        Program::stock(&format!("host {} {SESSION}", server.udp_addr())).expect("failed");
        still_playing(&host, &ada);
        drop(host);
        let _restarted = peer::host(Stock, server.udp_addr());
        ada.expect("left 1");
        peer::client(Stock, server.udp_addr(), "ada").expect("connected 2");
    });
}

#[test]
fn n2_and_n4_a_stock_client_never_sees_a_forged_config_or_sender() {
    on_every_driver(|setup| {
        let server = setup.start();
        let (host, ada) = stock_game(&server);
        let (socket, id, _) = seated(&server);
        let config = Body::SessionConfig(SessionConfig {
            tick_rate: 1,
            ..SessionConfig::default()
        });
        for (sender, body) in [
            (id, config),
            (1, config),
            (1, Body::DisconnectNotice),
            (
                id,
                Body::Game {
                    packet_type: 16,
                    payload: &[1],
                },
            ),
        ] {
            send(&socket, sender, 2, body);
        }
        ada.expect("packet 3 16 01");
        ada.expect_no("config 1 ");
        assert_eq!(
            [DropReason::HostOnly, DropReason::ForgedSender].map(|reason| drops(&server, reason)),
            [1, 2]
        );
        still_playing(&host, &ada);
    });
}

#[test]
fn n3_32_stock_clients_each_get_their_own_seat_from_a_distant_host_despite_losses() {
    on_every_driver(|setup| {
        let server = setup.start();
        let (requests, accepts) = (AtomicUsize::new(0), AtomicUsize::new(0));
        let tap = Tap::new(
            server.udp_addr(),
            Duration::from_millis(100),
            move |body, _| match body {
                Body::ConnectRequest { .. } => requests.fetch_add(1, Ordering::Relaxed) == 2,
                Body::ConnectAccept { .. } => accepts.fetch_add(1, Ordering::Relaxed) == 9,
                _ => false,
            },
        );
        let host = peer::host(Stock, tap.address);
        let crowd = Program::stock(&format!("crowd {} {SESSION} 32", server.udp_addr()));
        let seats: BTreeSet<_> = (0..32).map(|_| crowd.expect("seated")).collect();
        for seat in &seats {
            host.expect(&format!("joined {seat}"));
        }
        let lost_seat = host.expect("joined");
        host.expect(&format!("left {}", lost_seat.split(' ').next().unwrap()));
    });
}

#[test]
fn n3_a_stock_hosts_denial_reaches_only_its_applicant() {
    on_every_driver(|setup| {
        let server = setup.start();
        let (host, ada) = stock_game(&server);
        peer::client(Stock, server.udp_addr(), "ada").expect("failed");
        peer::client(Stock, server.udp_addr(), "bob").expect("connected 3");
        still_playing(&host, &ada);
        ada.expect_no("packet");
    });
}

#[test]
fn n5_a_silent_stock_host_stays_while_dead_peers_are_announced() {
    on_every_driver(|setup| {
        let server = setup.start();
        let lonely = Program::stock(&format!("host {} 8", server.udp_addr()));
        lonely.expect("connected 1");
        let doomed = Program::stock(&format!("host {} 9", server.udp_addr()));
        doomed.expect("connected 1");
        let orphan = Program::stock(&format!("client {} 9 bob", server.udp_addr()));
        orphan.expect("connected 2");
        let (host, ada) = stock_game(&server);
        drop((doomed, ada));
        host.expect("left 2");
        orphan.expect("left 1");
        Program::stock(&format!("client {} 8 late", server.udp_addr())).expect("connected 2");
    });
}

#[test]
fn n6_a_stock_host_takes_back_a_client_that_it_never_saw_leave() {
    on_every_driver(|setup| {
        let server = setup.start();
        let (host, ada) = stock_game(&server);
        let (_old, client, token) = seated(&server);
        let (thief, moved) = (server.udp_socket(), server.udp_socket());
        for (socket, token) in [(&moved, token), (&thief, !token)] {
            send(
                socket,
                client,
                1,
                Body::ReconnectRequest {
                    token,
                    session: SESSION,
                    client,
                },
            );
        }
        let granted = accept(&moved);
        send(
            &moved,
            client,
            1,
            Body::ReconnectRequest {
                token,
                session: SESSION,
                client,
            },
        );
        assert_eq!(accept(&moved), granted);
        send(
            &moved,
            client,
            0,
            Body::Game {
                packet_type: 16,
                payload: &[7],
            },
        );
        for peer in [&host, &ada] {
            peer.expect("packet 3 16 07");
        }
        ada.expect_no("left");
    });
}

#[test]
fn n6_a_stock_client_whose_goodbye_was_lost_gets_back_to_a_stock_host() {
    on_every_driver(|setup| {
        let server = setup.start();
        let host = peer::host(Stock, server.udp_addr());
        let tap = Tap::new(server.udp_addr(), Duration::ZERO, |body, _| {
            body == Body::DisconnectNotice
        });
        let ada = peer::client(Stock, tap.address, "ada");
        ada.expect("connected 2");
        ada.command("leave");
        ada.command("reconnect");
        ada.expect("connected 2");
        still_playing(&host, &ada);
    });
}

#[test]
fn n7_a_stock_host_sends_a_second_of_60_hz_to_8_clients_at_once_without_loss() {
    on_every_driver(|setup| {
        let server = setup.start();
        let host = peer::host(Stock, server.udp_addr());
        let crowd = Program::stock(&format!("crowd {} {SESSION} 8", server.udp_addr()));
        (0..8).for_each(|_| drop(crowd.expect("seated")));
        let last = peer::client(Ours, server.udp_addr(), "last");
        last.expect("connected 10");
        (0..480).for_each(|n| host.command(&format!("send {} 16 00", 2 + n % 8)));
        host.command("send 10 16 ff");
        last.expect("packet 1 16 ff");
        // Another test's relay may still be pinging a dead peer that had this port.
        let drops = server.counters().core.neon.drops;
        assert_eq!(drops.total(), drops.get(DropReason::NotSeated));
    });
}

#[test]
fn n11_stock_peers_exchange_the_largest_packet() {
    on_every_driver(|setup| {
        let server = setup.start();
        let (host, ada) = stock_game(&server);
        let payload: String = (0..65_499).map(|n| format!("{:02x}", n % 251)).collect();
        ada.command(&format!("send 1 16 {payload}"));
        assert!(host.expect("packet 2 16") == payload);
    });
}

#[test]
fn a_stock_host_stops_repeating_its_config_once_our_client_acknowledges_it() {
    on_every_driver(|setup| {
        let server = setup.start();
        let (configs, acknowledged) = (
            Arc::new(AtomicUsize::new(0)),
            Arc::new(AtomicBool::new(false)),
        );
        let (counted, seen) = (configs.clone(), acknowledged.clone());
        let tap = Tap::new(server.udp_addr(), Duration::ZERO, move |body, _| {
            counted.fetch_add(
                usize::from(matches!(body, Body::SessionConfig(_))),
                Ordering::Relaxed,
            );
            seen.fetch_or(matches!(body, Body::Ack(_)), Ordering::Relaxed);
            false
        });
        let _host = peer::host(Stock, tap.address);
        let _ada = peer::client(Ours, server.udp_addr(), "ada");
        wait_until("the config is acknowledged", || {
            acknowledged.load(Ordering::Relaxed)
        });
        let before = configs.load(Ordering::Relaxed);
        // Two of a stock client's pings take longer than the host waits to repeat itself.
        let bob = peer::client(Stock, server.udp_addr(), "bob");
        (0..2).for_each(|_| drop(bob.expect("pong")));
        assert_eq!(configs.load(Ordering::Relaxed), before + 1);
    });
}
