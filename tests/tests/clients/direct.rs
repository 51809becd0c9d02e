//! Direct links between native players. Those across NATs and to browsers are in `tests/browser`.

use std::net::UdpSocket;
use std::time::Duration;

use lanternfish_core::Transport;
use lanternfish_core::crossplay::{ClientConfig, Direct, Event, PeerPath, Signal, To};
use lanternfish_tests::{PATIENCE, Setup, TestServer, on_every_driver};
use serde_json::json;

use crate::players::{Player, is_message, on};
use crate::support::{GLANCE, address_of, server_for};

fn linked_pair(setup: Setup) -> (TestServer, [Player; 2]) {
    let server = server_for(setup, Transport::Wss);
    let address = address_of(&server, Transport::Wss);
    let config = ClientConfig::create("game", "Host").direct(Direct::InPrivateRooms);
    let host = Player::seated(setup.driver, &address, config);
    let config = host.invitation().direct(Direct::InPrivateRooms);
    let mut pair = [host, Player::seated(setup.driver, &address, config)];
    play_until(&mut pair, |pair, _| paths_are(pair, PeerPath::Direct));
    (server, pair)
}

fn paths_are(pair: &[Player; 2], path: PeerPath) -> bool {
    (pair.iter()).all(|player| on!(player, it => it.peers().any(|peer| peer.path == path)))
}

#[track_caller]
fn play_until(pair: &mut [Player; 2], mut is_done: impl FnMut(&[Player; 2], &[Event]) -> bool) {
    let (deadline, mut events) = (std::time::Instant::now() + PATIENCE, Vec::new());
    while !is_done(pair, &events) {
        assert!(std::time::Instant::now() < deadline);
        events.extend(pair.iter_mut().filter_map(|it| it.next(GLANCE).unwrap()));
    }
}

#[test]
fn a_link_carries_a_large_message_while_the_relay_passes_nothing() {
    on_every_driver(|setup| {
        let (server, mut pair) = linked_pair(setup);
        server.set_packet_filter(|_| false);
        let message = Vec::from_iter((0..300_000).map(|it: u32| it as u8));
        on!(&mut pair[0], it => it.send_reliable(To::Everyone, &message)).unwrap();
        play_until(&mut pair, |_, events| {
            events.iter().any(|it| is_message(it, &message))
        });
    });
}

#[test]
fn an_address_that_a_peer_names_and_that_stays_silent_gets_a_few_probes() {
    on_every_driver(|setup| {
        let (_server, mut pair) = linked_pair(setup);
        let (silent, host) = (UdpSocket::bind("127.0.0.1:0").unwrap(), pair[0].id());
        silent.set_nonblocking(true).unwrap();
        let (port, began) = (
            silent.local_addr().unwrap().port(),
            std::time::Instant::now(),
        );
        for number in 0..40 {
            let line = format!(
                "candidate:{number} 1 udp {} 127.0.0.1 {port} typ host",
                number + 1
            );
            for text in [json!({"candidate": line}).to_string(), line] {
                let signal = Signal::IceCandidate(text);
                on!(&mut pair[1], it => it.request(|it| it.send_link_signal(host, &signal)));
            }
        }
        let mut probes = 0;
        play_until(&mut pair, |pair, _| {
            probes += std::iter::from_fn(|| silent.recv(&mut [0; 2048]).ok()).count() as u64;
            probes > 0
                && began.elapsed() > Duration::from_secs(3)
                && paths_are(pair, PeerPath::Direct)
        });
        assert!(probes <= 8 + began.elapsed().as_secs() / 5, "{probes}");
    });
}
