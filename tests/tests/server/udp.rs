use std::net::Ipv6Addr;

use lanternfish_core::neon::DropReason;
use lanternfish_runtime::server::Count;
use lanternfish_tests::{on_every_driver, on_every_udp_path};
use tungstenite::Message;

use crate::peers::{GAME, Neon, packet};

#[test]
fn n9_ipv4_and_ipv6_share_a_session() {
    on_every_udp_path(|setup| {
        let server = setup.start_with(|settings| settings.udp.set_ip(Ipv6Addr::UNSPECIFIED.into()));
        let mut host = Neon::host(server.udp_addr());
        let mut client = host.admit(server.udp_alias(1), 2);
        client.send(GAME, 1, b"from four");
        assert_eq!(host.receive(), b"from four");
        host.send(GAME, 0, b"from six");
        assert_eq!(client.receive(), b"from six");
    });
}

/// The peers' sockets are connected, so they hear only the address that they dialled.
#[test]
#[cfg(target_os = "linux")]
fn n9_packets_leave_from_the_address_that_was_dialled() {
    on_every_driver(|setup| {
        for wildcard in ["0.0.0.0:0", "[::]:0"] {
            let server = setup.start_with(|settings| settings.udp = wildcard.parse().unwrap());
            let mut host = Neon::host(server.udp_alias(2));
            let mut client = host.admit(server.udp_alias(3), 2);
            (0..50).for_each(|index| host.send(GAME, 2, &[index]));
            (0..50).for_each(|index| assert_eq!(client.receive(), [index]));
        }
    });
}

#[test]
fn n9_a_peer_whose_port_has_closed_costs_the_others_nothing() {
    on_every_udp_path(|setup| {
        let server = setup.start();
        let mut host = Neon::host(server.udp_addr());
        // Connected to itself, it refuses the relay's packets, and keeps other tests from its port.
        let gone = host.admit(server.udp_addr(), 2).socket;
        gone.connect(gone.local_addr().unwrap()).unwrap();
        let mut client = host.admit(server.udp_addr(), 3);
        for index in 0..100 {
            host.send(GAME, 0, &[index]);
            assert_eq!(client.receive(), [index]);
        }
    });
}

#[test]
fn n11_packets_of_every_size_arrive_byte_for_byte() {
    on_every_udp_path(|setup| {
        let server = setup.start();
        let mut host = Neon::host(server.udp_addr());
        let mut client = host.admit(server.udp_addr(), 2);
        for size in [0, 1, 1192, 1444, 1445, 9000, 32_768, 65_499] {
            let payload: Vec<u8> = (0..size).map(|index| (index % 251) as u8).collect();
            (0..2).for_each(|_| host.send(GAME, 2, &payload));
            (0..2).for_each(|_| assert!(client.receive() == payload, "{size} bytes"));
        }
    });
}

#[test]
fn junk_is_counted_and_disturbs_nobody() {
    on_every_udp_path(|setup| {
        let server = setup.start();
        let mut host = Neon::host(server.udp_addr());
        let stranger = server.udp_socket();
        for junk in [&b""[..], b"E", &[0xff; 2000], &[0x16; 40]] {
            stranger.send(junk).unwrap();
        }
        // A server that trusts a proxy, as those on AF_XDP do here, has a DTLS key of its own.
        let bad_dtls = || match server.counters().dtls {
            Some(dtls) => dtls.drops.total(),
            None => server.count(Count::UnexpectedDtls),
        };
        lanternfish_tests::wait_until("the DTLS is dropped", || bad_dtls() == 1);
        let drops = || server.counters().core.neon.drops.get(DropReason::Malformed);
        lanternfish_tests::wait_until("the rest are dropped", || drops() == 3);
        host.send(GAME, 1, b"still here");
        assert_eq!(host.receive(), b"still here");
    });
}

#[test]
fn a_websocket_peer_plays_with_a_udp_host() {
    on_every_driver(|setup| {
        let server = setup.start();
        let mut host = Neon::host(server.udp_addr());
        let mut browser = server.websocket("/neon");
        let request = packet(0x01, 0, 0, 1, &[1, 1, 0, b'b', 7, 0, 0, 0, 0, 0, 0, 0]);
        browser.send(Message::binary(request)).unwrap();
        host.expect(0x01);
        host.send(0x02, 0, &[2, 7, 0, 0, 0, 1, 1, 1, 1, 1, 1, 1, 1]);
        assert_eq!(browser.read().unwrap().into_data()[3], 0x02);
        let hello = packet(GAME, 1, 2, 1, b"hello");
        browser.send(Message::binary(hello)).unwrap();
        assert_eq!(host.receive(), b"hello");
        drop(browser);
        assert_eq!(host.expect(0x0d)[6], 2);
    });
}

#[test]
fn the_application_can_drop_packets() {
    on_every_driver(|setup| {
        let server = setup.start();
        let mut host = Neon::host(server.udp_addr());
        server.set_packet_filter(|inspected| inspected.packet.body.packet_type() != GAME + 1);
        host.send(GAME + 1, 1, b"dropped");
        host.send(GAME, 1, b"kept");
        assert_eq!(host.receive(), b"kept");
        let drops = server.counters().core.neon.drops;
        assert_eq!(drops.get(DropReason::Filtered), 1);
    });
}
