//! Neon packets: the parser, and the relay, host and client behind it.
//!
//! Each piece of the input is a byte that picks a sender and a pause, then a packet.

use std::net::SocketAddr;
use std::time::Duration;

use lanternfish_core::neon::wire::Packet;
use lanternfish_core::neon::{Client, ClientConfig, Endpoint, Host, HostConfig, Transmit};
use lanternfish_core::{Action, Peer, Server, Time};

const SESSION: i32 = 1;
const RELIABLE: u8 = 0x20;

/// A host at port 0 and a client at port 1. Ports 2 and 3 are strangers.
struct Session {
    server: Server,
    ends: [Box<dyn Endpoint>; 2],
    now: Time,
}

/// Sends the packets through a live session, and straight to its two ends.
pub fn run(input: &[u8]) {
    let mut session = Session::new();
    for (&choice, bytes) in crate::pieces(input).filter_map(<[u8]>::split_first) {
        if let Ok(packet) = Packet::parse(bytes) {
            let written = packet.to_vec();
            assert!(bytes.starts_with(&written), "{packet:?} changed");
            assert_eq!(Packet::parse(&written), Ok(packet));
        }
        session.now = session.now + Duration::from_millis(u64::from(choice >> 3).pow(3));
        match usize::from(choice & 3) {
            port if choice & 4 == 0 => session.relay(Some((port, bytes))),
            end => session.ends[end % 2].handle_packet(session.now, bytes),
        }
        session.deliver_all();
    }
    crate::assert_forgets(&mut session.server, session.now);
}

impl Session {
    fn new() -> Self {
        let (mut host, mut client) = (HostConfig::new(SESSION), ClientConfig::new(SESSION, "a"));
        (host.reliable_types, client.reliable_types) = (vec![RELIABLE], vec![RELIABLE]);
        let host = Host::new(host, [1; 32], Time::ZERO).expect("valid settings");
        let client = Client::new(client, [2; 32], Time::ZERO).expect("valid settings");
        let mut session = Self {
            server: crate::server(),
            ends: [Box::new(host), Box::new(client)],
            now: Time::ZERO,
        };
        session.deliver_all();
        assert_eq!(session.ends[1].id(), Some(2));
        session
    }

    /// Gives the relay a packet from a port, or else the time.
    fn relay(&mut self, packet: Option<(usize, &[u8])>) {
        let deliver = &mut |action: Action<'_>| {
            let Action::Datagram { to, bytes } = action else {
                return;
            };
            Packet::parse(bytes).expect("the relay sends only packets");
            for peer in to {
                if let Some(end) = self.ends.get_mut(usize::from(peer.remote().port())) {
                    end.handle_packet(self.now, bytes);
                }
            }
        };
        match packet {
            Some((port, bytes)) => {
                let from = Peer::udp(SocketAddr::from(([192, 0, 2, 1], port as u16)));
                self.server.handle_datagram(self.now, from, bytes, deliver);
            }
            None => self.server.handle_timeout(self.now, deliver),
        }
    }

    fn deliver_all(&mut self) {
        self.relay(None);
        for end in &mut self.ends {
            end.handle_timeout(self.now);
        }
        while let Some((port, bytes)) = self.next_packet() {
            self.relay(Some((port, &bytes)));
        }
    }

    fn next_packet(&mut self) -> Option<(usize, Vec<u8>)> {
        self.ends.iter_mut().enumerate().find_map(|(port, end)| {
            loop {
                if let Transmit::Packet(bytes) = end.poll_transmit()? {
                    return Some((port, bytes.to_vec()));
                }
            }
        })
    }
}
