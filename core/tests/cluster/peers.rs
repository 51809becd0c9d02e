//! Neon peers.

use lanternfish_core::Peer;
use lanternfish_core::neon::wire::{Body, Packet};

use crate::world::World;

/// A UDP socket, and the node that it dials.
#[derive(Clone, Copy)]
pub struct Udp(pub usize, pub Peer);

pub fn udp(at: usize, host: u8) -> Udp {
    Udp(at, Peer::udp(([198, 51, 100, host], 5000).into()))
}

impl World {
    pub fn emit(&mut self, Udp(at, peer): Udp, packet: Packet<'_>) {
        let bytes = packet.to_vec();
        self.dialled.insert(peer.remote(), at);
        self.call(at, |it, now, out| {
            _ = it.handle_datagram(now, peer, &bytes, out)
        });
        self.answer_neon_pings();
    }

    pub fn answer_neon_pings(&mut self) {
        let ping = |bytes: &[u8]| match Packet::parse(bytes).unwrap() {
            Packet {
                body: Body::Ping(stamp),
                destination,
                ..
            } => Some((destination, stamp)),
            _ => None,
        };
        while let Some(index) = self.datagrams.iter().position(|it| ping(&it.2).is_some()) {
            let (_, peer, bytes) = self.datagrams.remove(index);
            let at = self.dialled[&peer.remote()];
            let (id, stamp) = ping(&bytes).unwrap();
            let pong = Packet::new(id, 0, Body::Pong(stamp)).to_vec();
            self.call(at, |it, now, out| {
                _ = it.handle_datagram(now, peer, &pong, out)
            });
        }
    }

    /// Takes what has reached a socket.
    pub fn received(&mut self, Udp(at, peer): Udp) -> Vec<Vec<u8>> {
        let mine = self
            .datagrams
            .extract_if(.., |it| (it.0, it.1) == (at, peer));
        mine.map(|it| it.2).collect()
    }

    /// The same, in words.
    pub fn heard(&mut self, socket: Udp) -> Vec<String> {
        self.received(socket)
            .iter()
            .map(|it| describe(it))
            .collect()
    }

    pub fn register(&mut self, host: Udp, session: i32, token: u64) -> Vec<String> {
        self.emit(
            host,
            Packet::new(1, 0, Body::HostRegister { session, token }),
        );
        self.heard(host)
    }

    /// Has the host accept the one request that it has been sent, as `client` with that as its token.
    pub fn accept(&mut self, host: Udp, session: i32, client: u8) {
        let packets = self.received(host);
        let request = Packet::parse(packets.last().unwrap()).unwrap();
        let (token, tag) = (client.into(), request.sequence.try_into().ok());
        let accept = Body::ConnectAccept {
            client,
            session,
            token,
            tag,
        };
        self.emit(host, Packet::new(1, 0, accept));
    }

    pub fn seat_client(&mut self, host: Udp, client: Udp, session: i32, id: u8) {
        self.emit(client, connect_request(session));
        self.accept(host, session, id);
        assert_eq!(self.heard(client), [format!("accept {id}")]);
    }
}

pub fn connect_request(session: i32) -> Packet<'static> {
    let (version, name, game) = (1, "ada", 0);
    Packet::new(
        0,
        1,
        Body::ConnectRequest {
            version,
            name,
            session,
            game,
        },
    )
}

pub fn reconnect_request(session: i32, client: u8, token: u64) -> Packet<'static> {
    Packet::new(
        client,
        1,
        Body::ReconnectRequest {
            token,
            session,
            client,
        },
    )
}

pub fn game(sender: u8, destination: u8, payload: &[u8]) -> Packet<'_> {
    let packet_type = 0x10;
    Packet::new(
        sender,
        destination,
        Body::Game {
            packet_type,
            payload,
        },
    )
}

pub fn describe(bytes: &[u8]) -> String {
    let packet = Packet::parse(bytes).unwrap();
    match packet.body {
        Body::ConnectAccept { client, .. } => format!("accept {client}"),
        Body::ConnectDeny { reason, .. } => reason.into(),
        Body::DisconnectNotice => format!("left {}", packet.sender),
        Body::Game { .. } => format!("game {}", packet.sender),
        Body::Ping(_) => "ping".into(),
        other => format!("{other:?}"),
    }
}
