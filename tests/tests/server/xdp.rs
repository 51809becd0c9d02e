//! What is particular to AF_XDP. `tests/xdp/run` runs these, and the other UDP tests through it.

use std::net::{Ipv6Addr, SocketAddr, UdpSocket};
use std::thread;
use std::time::Duration;

use lanternfish_runtime::server::{Count, Settings};
use lanternfish_runtime::xdp::XdpMode;
use lanternfish_runtime::xdp::frame::{End, Headers};
use lanternfish_tests::network::{Link, isolate, shell};
use lanternfish_tests::{PATIENCE, Setup, TestServer, on_xdp, socket_towards, wait_until};

use crate::peers::{GAME, Neon, Player, packet};

fn dual_stack(setup: Setup) -> TestServer {
    setup.start_with(|settings| settings.udp.set_ip(Ipv6Addr::UNSPECIFIED.into()))
}

fn echo(peer: &mut Neon, payload: &[u8]) {
    peer.send(GAME, peer.id, payload);
    assert!(peer.receive() == payload, "{} bytes", payload.len());
}

/// How many UDP datagrams this network's stack has taken in and sent, and how many were damaged.
fn kernel_counts() -> [u64; 3] {
    ["InDatagrams", "OutDatagrams", "InCsumErrors"].map(|name| {
        let lines = shell(&format!("nstat -asz Udp{name} Udp6{name}"));
        let counts = lines.split_whitespace().flat_map(str::parse::<u64>);
        counts.sum()
    })
}

fn mac_of(interface: &str) -> [u8; 6] {
    let line = shell(&format!("ip -brief link show {interface}"));
    let digits = line.split_whitespace().nth(2).unwrap().split(':');
    let bytes = digits.map(|byte| u8::from_str_radix(byte, 16).unwrap());
    bytes.collect::<Vec<_>>().try_into().unwrap()
}

/// The frame in which `peer`'s `datagram` would reach the server through the neighbour `via`.
fn frame_from(server: &TestServer, peer: &Neon, via: [u8; 6], datagram: &[u8]) -> Vec<u8> {
    let end = |mac, address: std::io::Result<_>| End {
        mac,
        address: address.unwrap(),
    };
    let mac = server.link().inside(|| mac_of(Link::INTERFACE));
    let headers = Headers {
        from: end(via, peer.socket.local_addr()),
        to: end(mac, peer.socket.peer_addr()),
    };
    let mut frame = vec![0; headers.frame_len(datagram.len())];
    headers.write(1, datagram, &mut frame);
    frame
}

fn put_on_the_link(server: &TestServer, frame: &[u8]) {
    let interface = server.link().players_interface();
    shell(&format!(
        "python3 -c 'from socket import *
link = socket(AF_PACKET, SOCK_RAW)
link.bind((\"{interface}\", 0))
link.send(bytes({frame:?}))'"
    ));
}

#[test]
#[ignore = "needs root: tests/xdp/run"]
fn players_on_every_queue_and_both_ip_versions_never_touch_the_kernels_stack() {
    on_xdp(|setup| {
        let server = dual_stack(setup);
        let mut host = Neon::host(server.udp_addr());
        let relays = [server.udp_addr(), server.udp_alias(1), server.udp_alias(2)];
        let admit = |id| host.admit(relays[usize::from(id) % 3], id);
        let mut clients: Vec<_> = (2..30).map(admit).collect();
        let [_, sent_by_socket, _] = server.link().inside(kernel_counts);
        // More frames each way than the rings hold, of odd and even lengths.
        for size in 0..200 {
            let payload = vec![size as u8; size * 5];
            clients.iter_mut().for_each(|client| echo(client, &payload));
            host.send(GAME, 0, &payload);
            (clients.iter_mut()).for_each(|client| assert_eq!(client.receive(), payload));
        }
        assert_eq!(server.link().inside(kernel_counts), [0, sent_by_socket, 0]);
        assert_eq!(kernel_counts()[2], 0);
        server.wait_for(Count::XdpSent, 2 * 200 * 28);
        server.wait_for(Count::XdpReceived, 200 * 29);
    });
}

#[test]
#[ignore = "needs root: tests/xdp/run"]
fn ping_arp_other_ports_and_websockets_go_on_working() {
    on_xdp(|setup| {
        let server = dual_stack(setup);
        let (link, mut host) = (server.link(), Neon::host(server.udp_addr()));
        for relay in [server.udp_addr(), server.udp_alias(1)] {
            link.inside(|| shell("ip neighbour flush all"));
            shell(&format!(
                "ip neighbour flush all; ping -c1 -w20 {}",
                relay.ip()
            ));
            let other = link.inside(|| UdpSocket::bind((relay.ip(), 7)).unwrap());
            other.set_read_timeout(Some(PATIENCE)).unwrap();
            (socket_towards(relay).send_to(b"other", (relay.ip(), 7))).unwrap();
            assert_eq!(other.recv(&mut [0; 9]).unwrap(), 5);
        }
        Player::join(&server, "ada");
        echo(&mut host, b"still here");
    });
}

#[test]
#[ignore = "needs root: tests/xdp/run"]
fn the_same_port_on_another_address_is_left_to_its_owner() {
    on_xdp(|setup| {
        let server = setup.start();
        let address = server.udp_alias(2);
        let other = server.link().inside(|| UdpSocket::bind(address).unwrap());
        other.set_read_timeout(Some(PATIENCE)).unwrap();
        socket_towards(address).send_to(b"other", address).unwrap();
        assert_eq!(other.recv(&mut [0; 9]).unwrap(), 5);
    });
}

#[test]
#[ignore = "needs root: tests/xdp/run"]
fn damaged_frames_are_counted_and_unfinished_checksums_are_not_damage() {
    on_xdp(|setup| {
        let server = dual_stack(setup);
        let (interface, mut host) = (
            server.link().players_interface(),
            Neon::host(server.udp_addr()),
        );
        let client = host.admit(server.udp_alias(1), 2);
        let mut peers = [host, client];
        for peer in &mut peers {
            let datagram = packet(GAME, 0, peer.id, peer.id, b"whole");
            let whole = frame_from(&server, peer, mac_of(&interface), &datagram);
            let mut flipped = whole.clone();
            *flipped.last_mut().unwrap() ^= 1;
            for frame in [&flipped, &whole[..whole.len() - 1], &whole] {
                put_on_the_link(&server, frame);
            }
            assert_eq!(peer.receive(), b"whole");
        }
        server.wait_for(Count::XdpMalformed, 4);
        shell(&format!("ethtool -K {interface} tx on"));
        peers.iter_mut().for_each(|peer| echo(peer, b"offloaded"));
        assert_eq!(server.count(Count::XdpMalformed), 4);
    });
}

#[test]
#[ignore = "needs root: tests/xdp/run"]
fn answers_follow_only_the_packets_that_were_accepted() {
    on_xdp(|setup| {
        let server = setup.start();
        let mut host = Neon::host(server.udp_addr());
        let mut client = host.admit(server.udp_addr(), 2);
        let router = [2, 0, 0, 0, 0, 9];
        for refused in [b"junk".to_vec(), packet(GAME, 0, 7, 1, b"wrong sender")] {
            put_on_the_link(&server, &frame_from(&server, &client, router, &refused));
        }
        let drops = || server.counters().core.neon.drops.total();
        wait_until("both are dropped", || drops() == 2);
        host.send(GAME, 2, b"the old way");
        assert_eq!(client.receive(), b"the old way");

        // From here on the players' end takes only frames for its new address.
        let interface = server.link().players_interface();
        shell(&format!(
            "ip link set {interface} address 02:00:00:00:00:09"
        ));
        echo(&mut client, b"the new way");
    });
}

#[test]
#[ignore = "needs root: tests/xdp/run"]
fn a_recipient_gets_small_and_large_packets_in_order() {
    on_xdp(|setup| {
        // These arrive in single frames, but the larger may leave for IPv6 only through the socket.
        let payload = |index: u8| vec![index; if index % 5 == 2 { 1400 } else { 100 }];
        let server = dual_stack(setup);
        let mut host = Neon::host(server.udp_alias(1));
        let mut client = host.admit(server.udp_addr(), 2);
        (0..100).for_each(|index| host.send(GAME, 2, &payload(index)));
        (0..100).for_each(|index| assert!(client.receive() == payload(index), "{index}"));
    });
}

#[test]
#[ignore = "needs root: tests/xdp/run"]
fn it_sleeps_when_idle_and_outlasts_an_interface_that_goes_down() {
    on_xdp(|setup| {
        let server = setup.start();
        let mut host = Neon::host(server.udp_addr());
        let bounce = "ip link set server down; ip link set server up";
        server.link().inside(|| shell(bounce));
        shell(&format!("ping -c1 -w20 {}", server.udp_addr().ip()));
        echo(&mut host, b"again");
        wait_until("no worker turns", || {
            let before = server.count(Count::Turns);
            thread::sleep(Duration::from_millis(200));
            server.count(Count::Turns) == before
        });
    });
}

#[test]
#[ignore = "needs root: tests/xdp/run"]
fn jumbo_frames_fall_back_to_generic_mode_and_the_socket() {
    isolate();
    let link = Link::new(1);
    shell(&format!(
        "ip link set {} mtu 9000",
        link.players_interface()
    ));
    let mut settings = Settings::default();
    settings.udp = SocketAddr::from((link.ipv4(1), 0));
    settings.xdp = Some(Link::INTERFACE.into());
    let server = link.inside(|| {
        shell("ip link set server mtu 9000");
        lanternfish_mio::spawn(settings).unwrap()
    });
    assert_eq!(server.xdp_mode(), Some(XdpMode::Generic));
    let mut host = Neon::host(server.udp_addr());
    (1735..1750)
        .chain([8000])
        .for_each(|size| echo(&mut host, &vec![7; size]));
    server.shut_down();
    server.wait().unwrap();
    // A process that another test is starting holds a copy of the program's descriptor for a moment.
    wait_until("the program is detached", || {
        !link.inside(|| shell("ip link")).contains("xdp")
    });
}
