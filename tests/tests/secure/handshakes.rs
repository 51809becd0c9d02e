use std::collections::HashSet;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::{Arc, Mutex};

use lanternfish_core::Transport;
use lanternfish_mio::Trust;
use lanternfish_runtime::secure::{Identity, Tls};
use lanternfish_tests::{PATIENCE, on_every_driver};

use crate::editing_proxy::editing_proxy;
use crate::support::{Client, EchoHost, address_at, address_of, named, server_for};

#[test]
fn a_burst_of_tls_handshakes_all_complete_beside_a_game() {
    on_every_driver(|setup| {
        let server = setup.start_with(|settings| {
            settings.identity = Some(Identity::generate().unwrap());
            settings.config.websocket.http_header_read_timeout_secs = PATIENCE.as_secs();
        });
        let relay = address_of(&server, Transport::Wss);
        let _host = EchoHost::start(setup.driver, &relay);
        let trust = Trust::pin(server.fingerprint().unwrap());
        let dial = |index| {
            let (mut tls, mut hello) = (Tls::client(&trust, "localhost").unwrap(), Vec::new());
            let request = b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n";
            tls.send(request, &mut hello).unwrap();
            let mut socket = TcpStream::connect(server.http_addr()).unwrap();
            socket.set_read_timeout(Some(PATIENCE)).unwrap();
            // The rest of a hello may arrive while a handshake thread has its start.
            (hello.chunks(100)).for_each(|piece| socket.write_all(piece).unwrap());
            (index % 4 != 0).then_some((tls, socket))
        };
        let staying: Vec<_> = (0..60).filter_map(dial).collect();
        Client::seated(setup.driver, &relay, named("Ada")).echo(b"meanwhile");
        for (mut tls, mut socket) in staying {
            let (mut buffer, mut response) = ([0; 4096], Vec::new());
            while !response.ends_with(b"\r\n\r\nOK") {
                let (length, mut reply) = (socket.read(&mut buffer).unwrap(), Vec::new());
                assert_ne!(length, 0);
                (tls.receive(&mut buffer[..length], &mut response, &mut reply)).unwrap();
                socket.write_all(&reply).unwrap();
            }
        }
    });
}

#[test]
fn a_failed_dtls_handshake_is_tried_again_on_a_new_socket() {
    const FATAL_ALERT: [u8; 15] = [21, 0xFE, 0xFD, 0, 0, 0, 0, 0, 0, 0, 9, 0, 2, 2, 40];
    on_every_driver(|setup| {
        let server = server_for(setup, Transport::Dtls);
        let _host = EchoHost::start(setup.driver, &address_of(&server, Transport::Dtls));
        let dial = |failing_sockets: usize| {
            let sockets = Arc::new(Mutex::new(HashSet::new()));
            let seen = sockets.clone();
            let proxy = editing_proxy(server.udp_addr(), move |client, datagram| {
                let mut seen = seen.lock().unwrap();
                seen.insert(client);
                if seen.len() <= failing_sockets {
                    *datagram = FATAL_ALERT.into();
                }
            });
            let count = move || sockets.lock().unwrap().len();
            (address_at(&server, Transport::Dtls, proxy), count)
        };
        let (relay, sockets) = dial(1);
        Client::seated(setup.driver, &relay, named("Ada")).echo(b"hello");
        assert!(sockets() >= 2);

        let (relay, _) = dial(usize::MAX);
        let error = Client::connect(setup.driver, &relay, named("Bob")).failure();
        assert!(error.to_string().contains("HandshakeFailure"), "{error}");

        let (relay, sockets) = dial(0);
        let relay = relay.trusting(Trust::pin(Identity::generate().unwrap().fingerprint()));
        Client::connect(setup.driver, &relay, named("Eve")).failure();
        assert_eq!(sockets(), 1, "a refused certificate is not tried again");
    });
}
