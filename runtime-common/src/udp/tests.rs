use std::net::UdpSocket;
use std::time::Duration;

use super::*;

fn port(address: &str, portable: bool) -> UdpPort {
    let ports = UdpPort::bind(address.parse().unwrap(), 1, portable);
    ports.unwrap().remove(0)
}

fn recipient(address: &str) -> (UdpSocket, Peer) {
    let socket = UdpSocket::bind(address).unwrap();
    let timeout = Duration::from_secs(20);
    socket.set_read_timeout(Some(timeout)).unwrap();
    let peer = socket.local_addr().unwrap().into();
    (socket, peer)
}

fn receive(socket: &UdpSocket) -> Vec<u8> {
    let mut buffer = vec![0; LARGEST];
    let len = socket.recv(&mut buffer).unwrap();
    buffer[..len].to_vec()
}

#[test]
fn a_batch_keeps_its_boundaries_and_order_past_refused_datagrams() {
    let sizes = [
        [9, 9, 4, 9, 20, 0, 0, 1452, 1452, 1453, 1453, 5].to_vec(),
        vec![7; 70],
    ]
    .concat();
    for portable in [false, true] {
        let recipients = [(); 30].map(|()| recipient("127.0.0.1:0"));
        let nowhere = Peer::udp(([127, 0, 0, 1], 0).into());
        let peers = || recipients.iter().map(|(_, peer)| *peer);
        let mut batch = Datagrams::default();
        batch.push(peers().take(1), &[0; 65_508]);
        for (&size, fill) in sizes.iter().zip(0..) {
            batch.push(peers().chain([nowhere]), &vec![fill; size]);
        }
        let refused = port("127.0.0.1:0", portable).send(&mut batch);
        assert_eq!(refused, 1 + sizes.len());
        for (socket, _) in &recipients {
            for (&size, fill) in sizes.iter().zip(0..) {
                assert_eq!(receive(socket), vec![fill; size]);
            }
        }
    }
}

/// A receiver that asks for GRO gets a run whole, which shows that it travelled as one.
#[test]
#[cfg(target_os = "linux")]
fn interleaved_datagrams_leave_as_one_run_for_each_recipient() {
    let recipients = [(); 3].map(|()| recipient("127.0.0.1:0"));
    let mut batch = Datagrams::default();
    for bytes in ["one", "two", "3"] {
        batch.push(recipients.iter().map(|(_, peer)| *peer), bytes.as_bytes());
    }
    for (socket, _) in &recipients {
        linux::set_option(socket, libc::SOL_UDP, libc::UDP_GRO, 1).unwrap();
    }
    assert_eq!(port("127.0.0.1:0", false).send(&mut batch), 0);
    for (socket, _) in &recipients {
        assert_eq!(receive(socket), b"onetwo3");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_run_that_is_too_wide_for_the_path_is_sent_singly() {
    let (mut port, (socket, peer)) = (port("[::1]:0", false), recipient("[::1]:0"));
    linux::set_option(port.socket(), libc::IPPROTO_IPV6, libc::IPV6_MTU, 1280).unwrap();
    let mut batch = Datagrams::default();
    (0..3).for_each(|fill| batch.push([peer], &[fill; 1400]));
    assert_eq!(port.send(&mut batch), 0);
    (0..3).for_each(|fill| assert_eq!(receive(&socket), [fill; 1400]));
}
