//! The DTLS front. Random bytes never pass the cookie, so the input edits a real handshake.
//!
//! Each piece is a byte that picks a step, a position of two bytes, and bytes for that step.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::sync::LazyLock;
use std::time::Duration;

use lanternfish_core::{Peer, Time};
use lanternfish_runtime::secure::{
    DtlsClient, DtlsLimits, DtlsOutput, DtlsServer, Identity, Trust,
};

const NAME: &str = "relay.test";
const PACKET: &[u8] = b"the only packet that is ever sealed";

static IDENTITY: LazyLock<Identity> = LazyLock::new(|| Identity::generate().expect("a key"));

struct Link {
    server: DtlsServer,
    client: DtlsClient,
    now: Time,
    /// Each datagram on its way, and whether that is to the server.
    in_flight: VecDeque<(bool, Vec<u8>)>,
}

/// No edit may yield a forged packet, an amplified answer, or state that never expires.
pub fn run(input: &[u8]) {
    let mut link = Link {
        server: DtlsServer::new(IDENTITY.clone(), DtlsLimits::default()),
        client: dial(Time::ZERO),
        now: Time::ZERO,
        in_flight: VecDeque::new(),
    };
    for piece in crate::pieces(input).take(48) {
        match piece {
            [step, high, low, bytes @ ..] => {
                link.step(*step, u16::from_be_bytes([*high, *low]).into(), bytes);
            }
            _ => link.deliver(),
        }
    }
    while let Some(at) = link.server.poll_timeout() {
        link.server.handle_timeout(at);
    }
    let counters = link.server.counters();
    assert_eq!((counters.associations, counters.pending_handshakes), (0, 0));
}

fn dial(now: Time) -> DtlsClient {
    DtlsClient::new(now, &Trust::pin(IDENTITY.fingerprint()), NAME).expect("a valid name")
}

fn peer(port: u16) -> Peer {
    Peer::udp(SocketAddr::from(([192, 0, 2, 1], port)))
}

impl Link {
    fn step(&mut self, step: u8, position: usize, bytes: &[u8]) {
        self.collect();
        let Some((_, next)) = self.in_flight.front_mut() else {
            return self
                .in_flight
                .push_back((step.is_multiple_of(2), bytes.to_vec()));
        };
        let at = position % (next.len() + 1);
        match step % 8 {
            0 => (next[at..].iter_mut().zip(bytes)).for_each(|(byte, flip)| *byte ^= flip),
            1 => drop(next.splice(at..at, bytes.iter().copied())),
            2 => drop(next.splice(at.., bytes.iter().copied())),
            3 => self.in_flight.push_back(self.in_flight[0].clone()),
            4 => self.in_flight.rotate_left(1),
            5 => assert_not_amplified(&self.server, self.now, next),
            6 => self.client = dial(self.now),
            _ => {
                self.now = self.now + Duration::from_millis(position as u64);
                self.server.handle_timeout(self.now);
                // Giving up is a fair answer to a broken handshake.
                _ = self.client.handle_timeout(self.now);
            }
        }
    }

    fn collect(&mut self) {
        while let Some(datagram) = self.client.poll_transmit() {
            self.in_flight.push_back((true, datagram));
        }
        let mut sealed = Vec::new();
        if self.in_flight.is_empty() && self.client.seal(PACKET, &mut sealed) {
            self.in_flight.push_back((true, sealed));
        }
    }

    fn deliver(&mut self) {
        self.collect();
        match self.in_flight.pop_front() {
            Some((true, mut datagram)) => {
                let mut send = |datagram: &[u8]| self.in_flight.push_back((false, datagram.into()));
                (self.server).open(self.now, peer(1), &mut datagram, |output| match output {
                    DtlsOutput::Packet(sender, packet) => {
                        assert_eq!(packet, PACKET);
                        let mut echo = Vec::new();
                        assert!(self.server.seal(sender, PACKET, &mut echo));
                        send(&echo);
                    }
                    DtlsOutput::Reply(reply) => send(reply),
                    DtlsOutput::HandshakeQueued => {}
                });
                while self.server.advance_handshake(self.now, |_, it| send(it)) {}
            }
            Some((false, mut datagram)) => {
                _ = (self.client).open(self.now, &mut datagram, |it| assert_eq!(it, PACKET));
            }
            None => {}
        }
    }
}

/// Sends a datagram from an address that never gets its cookie.
fn assert_not_amplified(server: &DtlsServer, now: Time, datagram: &[u8]) {
    let mut answered = 0;
    server.open(
        now,
        peer(2),
        &mut datagram.to_vec(),
        |output| match output {
            DtlsOutput::Reply(reply) => answered += reply.len(),
            other => panic!("{other:?}"),
        },
    );
    assert!(answered <= datagram.len());
}
