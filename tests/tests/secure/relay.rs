use std::io::ErrorKind;
use std::net::UdpSocket;
use std::sync::atomic::Ordering::SeqCst;

use lanternfish_core::neon::wire::{Body, Packet};
use lanternfish_core::neon::{Event, HOST};
use lanternfish_core::{Time, Transport};
use lanternfish_mio::{Address, Trust};
use lanternfish_runtime::secure::{DtlsClient, HandshakeStep};
use lanternfish_runtime::server::Settings;
use lanternfish_tests::{Certificate, TestServer, on_every_driver, wait_until};

use crate::support::{Client, EchoHost, Nat, address_at, address_of, named, server_for};

fn turned_away(server: &TestServer) -> u64 {
    let neon = server.counters().core.neon;
    neon.drops.total() + neon.refusals.total()
}

fn wait_for_drops(server: &TestServer, least: u64) {
    wait_until("they are turned away", || turned_away(server) >= least);
}

#[test]
fn n10_plaintext_is_refused_once_dtls_is_on() {
    on_every_driver(|setup| {
        let (server, session, token) = (server_for(setup, Transport::Dtls), 1, 7);
        let plain = server.udp_socket();
        let register = Packet::new(HOST, 0, Body::HostRegister { session, token });
        plain.send(&register.to_vec()).unwrap();
        wait_for_drops(&server, 1);
        // The session is still free, and the plain socket has been told nothing but no.
        let _host = EchoHost::start(setup.driver, &address_of(&server, Transport::Dtls));
        plain.set_nonblocking(true).unwrap();
        let mut answer = [0; 1200];
        while let Ok(length) = plain.recv(&mut answer) {
            let body = Packet::parse(&answer[..length]).unwrap().body;
            assert!(matches!(body, Body::ConnectDeny { .. }), "{body:?}");
        }
    });
}

#[test]
fn n10_allowed_plaintext_cannot_act_on_an_encrypted_peers_seat() {
    on_every_driver(|setup| {
        let server = setup.start_with(|settings| {
            settings.identity = Some(Certificate::generate().identity());
            settings.allow_plaintext = true;
        });
        let host = EchoHost::start(setup.driver, &address_of(&server, Transport::Wss));
        let nat = Nat::before(server.udp_addr());
        let encrypted = address_at(&server, Transport::Dtls, nat.inside);
        let mut ada = Client::seated(setup.driver, &encrypted, named("Ada"));
        ada.echo(b"before");

        // Through the NAT, these come from Ada's own address and port.
        let (client, session) = (2, 1);
        let token = ada.request(|ada| ada.credentials()).unwrap().token;
        let (packet_type, payload) = (0x10, &b"forged"[..]);
        let plain = UdpSocket::bind("127.0.0.1:0").unwrap();
        let dropped = turned_away(&server);
        for body in [
            Body::Game {
                packet_type,
                payload,
            },
            Body::DisconnectNotice,
            Body::ReconnectRequest {
                token,
                session,
                client,
            },
        ] {
            let packet = Packet::new(client, HOST, body).to_vec();
            plain.send_to(&packet, nat.inside).unwrap();
        }
        wait_for_drops(&server, dropped + 3);
        ada.echo(b"after");

        let open = address_of(&server, Transport::Udp);
        Client::seated(setup.driver, &open, named("Bob")).echo(b"in the clear");
        host.expect(&Event::Left { id: 3 });
    });
}

#[test]
fn clients_verify_the_server_on_both_ports() {
    on_every_driver(|setup| {
        let (ours, other) = (Certificate::generate(), Certificate::generate());
        let server = setup.start_with(|settings| ours.install(settings));
        let _host = EchoHost::start(setup.driver, &address_of(&server, Transport::Dtls));
        for (scheme, at) in [("dtls", server.udp_addr()), ("wss", server.http_addr())] {
            let at = at.to_string().replace("127.0.0.1", "localhost");
            let relay: Address = format!("{scheme}://{at}").parse().unwrap();
            let by_ca = |ca: &Certificate| {
                (relay.clone()).trusting(Trust::ca_file(ca.chain_path()).unwrap())
            };
            Client::seated(setup.driver, &by_ca(&ours), named(scheme)).echo(b"hello");
            let by_pin = (relay.clone()).trusting(Trust::pin(other.identity().fingerprint()));
            for refused in [&relay, &by_ca(&other), &by_pin] {
                let error = Client::connect(setup.driver, refused, named("Eve")).failure();
                assert_eq!(error.kind(), ErrorKind::PermissionDenied, "{error}");
            }
        }
    });
}

#[test]
fn a_reload_drops_nobody_and_a_bad_one_changes_nothing() {
    on_every_driver(|setup| {
        let (certificate, mut settings) = (Certificate::generate(), Settings::default());
        certificate.install(&mut settings);
        let server = setup.start_with(|settings| certificate.install(settings));
        let _host = EchoHost::start(setup.driver, &address_of(&server, Transport::Dtls));
        let join = |round: &str| {
            [Transport::Dtls, Transport::Wss].map(|transport| {
                let config = named(&format!("{round} {transport}"));
                Client::seated(setup.driver, &address_of(&server, transport), config)
            })
        };
        let early = join("early");

        certificate.renew();
        let renewed = Some(certificate.identity().fingerprint());
        server.reload(settings.config.clone()).unwrap();
        std::fs::write(certificate.key_path(), "half written").unwrap();
        let error = server.reload(settings.config).unwrap_err().to_string();
        assert!(error.contains("key.pem"), "{error}");
        assert_eq!(server.fingerprint(), renewed);
        for mut client in early.into_iter().chain(join("late")) {
            client.echo(b"hello");
        }
        let handshakes = server.counters().dtls.unwrap().handshakes;
        assert_eq!(handshakes.get(HandshakeStep::Completed), 3);
    });
}

#[test]
fn a_client_gets_in_at_20_percent_loss() {
    on_every_driver(|setup| {
        let server = server_for(setup, Transport::Dtls);
        let _host = EchoHost::start(setup.driver, &address_of(&server, Transport::Dtls));
        let nat = Nat::before(server.udp_addr());
        nat.state.lose_one_in.store(5, SeqCst);
        let relay = address_at(&server, Transport::Dtls, nat.inside);
        assert_eq!(
            Client::connect(setup.driver, &relay, named("a")).until_connected(),
            2
        );
    });
}

#[test]
fn unanswered_hellos_leave_no_state_and_keep_nobody_out() {
    on_every_driver(|setup| {
        let server = server_for(setup, Transport::Dtls);
        let relay = address_of(&server, Transport::Dtls);
        let _host = EchoHost::start(setup.driver, &relay);
        let trust = Trust::pin(server.fingerprint().unwrap());
        let mut caller = DtlsClient::new(Time::ZERO, &trust, "localhost").unwrap();
        let hello = caller.poll_transmit().unwrap();
        std::thread::scope(|scope| {
            scope.spawn(|| {
                for _ in 0..1000 {
                    let stranger = server.udp_socket();
                    stranger.send(&hello).unwrap();
                    assert!(stranger.recv(&mut [0; 1200]).unwrap() < hello.len());
                }
            });
            Client::seated(setup.driver, &relay, named("Ada")).echo(b"hello");
        });
        let dtls = server.counters().dtls.unwrap();
        assert_eq!(dtls.handshakes.get(HandshakeStep::Started), 2);
        assert_eq!(dtls.pending_handshakes, 0);
    });
}
