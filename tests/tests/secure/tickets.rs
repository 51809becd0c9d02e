//! Where a player's ticket leads, behind a TLS proxy and across a renewal.

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};
use std::thread;

use lanternfish_core::Transport;
use lanternfish_core::crossplay::{ClientConfig, Event};
use lanternfish_mio::{Address, Trust};
use lanternfish_runtime::secure::{Identity, Tls};
use lanternfish_tests::{Certificate, Driver, TestServer, on_every_driver, wait_until};

use crate::players::Player;
use crate::support::{GLANCE, Nat, address_of};

/// Ends TLS in front of `server`, and adds `headers` to each request.
fn tls_proxy(server: SocketAddr, headers: &'static str) -> Address {
    let identity = Identity::generate().unwrap();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("wss://{}", listener.local_addr().unwrap());
    let trust = Trust::pin(identity.fingerprint());
    thread::spawn(move || {
        for client in listener.incoming().take(8) {
            let tls = Tls::server(&identity).unwrap();
            let ends = (client.unwrap(), TcpStream::connect(server).unwrap());
            thread::spawn(move || forward(ends, tls, headers));
        }
    });
    address.parse::<Address>().unwrap().trusting(trust)
}

fn forward((client, server): (TcpStream, TcpStream), tls: Tls, headers: &str) {
    let (tls, mut headers) = (Arc::new(Mutex::new(tls)), Some(headers));
    let (mut client, mut server) = (&client, &server);
    thread::scope(|scope| {
        let down = tls.clone();
        scope.spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(length @ 1..) = server.read(&mut buffer) {
                let (mut tls, mut wire) = (down.lock().unwrap(), Vec::new());
                _ = tls
                    .send(&buffer[..length], &mut wire)
                    .and(client.write_all(&wire));
            }
        });
        let mut buffer = [0; 4096];
        while let Ok(length @ 1..) = client.read(&mut buffer) {
            let (mut tls, mut plain, mut reply) = (tls.lock().unwrap(), Vec::new(), Vec::new());
            _ = tls.receive(&mut buffer[..length], &mut plain, &mut reply);
            if let Some(end) = plain.iter().position(|&byte| byte == b'\n') {
                plain.splice(end + 1..end + 1, headers.take().unwrap_or("").bytes());
            }
            _ = client.write_all(&reply).and(server.write_all(&plain));
        }
        _ = server.shutdown(Shutdown::Both);
    });
}

fn create(driver: Driver, address: &Address) -> Player {
    Player::connect(driver, address, ClientConfig::create("game", "Ada"))
}

fn packets(server: &TestServer, transport: Transport) -> u64 {
    server.counters().core.neon.packets_in.get(transport)
}

fn serve_until_on_dtls(player: &mut Player, server: &TestServer) {
    wait_until("it uses DTLS", || {
        player.next(GLANCE).unwrap();
        packets(server, Transport::Dtls) > 1
    });
}

#[test]
fn behind_a_tls_proxy_datagrams_are_encrypted_whatever_the_proxy_says() {
    on_every_driver(|setup| {
        for headers in ["X-Forwarded-Proto: https\r\n", ""] {
            let server = setup.start_with(|settings| {
                settings.config.security.trusted_proxies =
                    serde_json::from_str(r#"["127.0.0.1"]"#).unwrap();
            });
            assert_eq!(server.fingerprint(), None);
            let mut player = create(setup.driver, &tls_proxy(server.http_addr(), headers));
            serve_until_on_dtls(&mut player, &server);
            assert_eq!(packets(&server, Transport::Udp), 0);
        }
    });
}

#[test]
fn a_player_who_dialled_wss_ignores_a_ticket_to_plain_udp() {
    on_every_driver(|setup| {
        let server = setup.start();
        let mut player = create(setup.driver, &tls_proxy(server.http_addr(), ""));
        player.until(|event| matches!(event, Event::PathChanged(Some(_))));
        assert_ne!(packets(&server, Transport::Ws), 0);
        assert_eq!(packets(&server, Transport::Udp), 0);
    });
}

#[test]
fn a_ticket_from_before_a_renewal_still_opens_dtls() {
    on_every_driver(|setup| {
        let (nat, certificate) = (Nat::unconnected(), Certificate::generate());
        let server = setup.start_with(|settings| {
            settings.identity = Some(certificate.identity());
            settings.public_udp_port = Some(nat.inside.port());
        });
        nat.state.lose_one_in.store(1, SeqCst);
        nat.state.server.set(server.udp_addr()).unwrap();
        let mut player = create(setup.driver, &address_of(&server, Transport::Wss));
        player.until(|event| matches!(event, Event::PathChanged(Some(_))));

        server.set_identity(Identity::generate().unwrap()).unwrap();
        nat.state.lose_one_in.store(0, SeqCst);
        serve_until_on_dtls(&mut player, &server);
    });
}
