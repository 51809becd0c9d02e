use std::net::{Ipv6Addr, SocketAddr, UdpSocket};

use lanternfish_runtime::server::Count;
use lanternfish_tests::{Certificate, PATIENCE, on_every_udp_path, socket_towards};

/// The magic cookie and a transaction id, which are also the key that hides an address.
const KEY: [u8; 16] = *b"\x21\x12\xa4\x42transaction!";

fn message(kind: [u8; 2], attributes: &[u8]) -> Vec<u8> {
    [&kind, &[0, attributes.len() as u8], &KEY[..], attributes].concat()
}

fn ask(socket: &UdpSocket, request: &[u8]) -> Vec<u8> {
    socket.send(request).unwrap();
    let mut answer = vec![0; 1500];
    let len = socket.recv(&mut answer).unwrap();
    answer.truncate(len);
    assert_eq!(answer[4..20], KEY);
    assert!(len <= 3 * request.len());
    answer
}

fn mapped_address(answer: &[u8]) -> SocketAddr {
    assert_eq!(
        (&answer[..2], &answer[20..22]),
        (&[1, 1][..], &[0, 0x20][..])
    );
    let reveal = |bytes: &[u8]| -> Vec<u8> { bytes.iter().zip(KEY).map(|(a, b)| a ^ b).collect() };
    let port = u16::from_be_bytes(reveal(&answer[26..28]).try_into().unwrap());
    match answer[25] {
        1 => (<[u8; 4]>::try_from(reveal(&answer[28..])).unwrap(), port).into(),
        _ => (<[u8; 16]>::try_from(reveal(&answer[28..])).unwrap(), port).into(),
    }
}

#[test]
fn a_binding_request_learns_its_address_in_its_own_family_even_with_dtls_on() {
    let certificate = Certificate::generate();
    on_every_udp_path(|setup| {
        let server = setup.start_with(|settings| {
            settings.udp.set_ip(Ipv6Addr::UNSPECIFIED.into());
            certificate.install(settings);
        });
        let ipv4 = socket_towards(server.udp_alias(1));
        ipv4.set_read_timeout(Some(PATIENCE)).unwrap();
        ipv4.connect(server.udp_alias(1)).unwrap();
        for socket in [ipv4, server.udp_socket()] {
            let answer = ask(&socket, &message([0, 1], &[]));
            assert_eq!(mapped_address(&answer), socket.local_addr().unwrap());
        }
    });
}

#[test]
fn only_requests_that_are_understood_succeed() {
    on_every_udp_path(|setup| {
        let server = setup.start();
        let socket = server.udp_socket();
        let (indication, response, allocate) = ([0, 0x11], [1, 1], [0, 3]);
        for kind in [indication, response, allocate] {
            socket.send(&message(kind, &[])).unwrap();
        }
        socket.send(&message([0, 1], &[0x80, 0x22, 0, 99])).unwrap();
        let required = message([0, 1], &[0, 3, 0, 4, 0, 0, 0, 6]);
        assert_eq!(ask(&socket, &required)[..2], [1, 0x11]);
        let optional = message([0, 1], b"\x80\x22\0\x04test");
        let address = mapped_address(&ask(&socket, &optional));
        assert_eq!(address, socket.local_addr().unwrap());
        assert_eq!(server.count(Count::StunDropped), 4);
    });
}
