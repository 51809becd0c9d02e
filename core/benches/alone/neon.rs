use std::collections::VecDeque;
use std::num::NonZeroU16;

use lanternfish_core::neon::wire::{Body, Packet};
use lanternfish_core::neon::{EVERYONE, FIRST_GAME_TYPE, HOST};
use lanternfish_core::{Action, Config, Peer};

use crate::{BATCH, Figures, ROOM, Rig, address};

pub fn run(peers: usize) -> Figures {
    let mut config = Config::default();
    (config.neon.max_sessions, config.neon.max_peers) = (u32::MAX, u32::MAX);
    let (mut rig, peers) = (Rig::new(config), peers.next_multiple_of(ROOM));
    let [join, bytes, longest_join] = rig.seat(peers, seat);
    assert_eq!(rig.server.counters().neon.peers, peers);
    let to_partner = |id| if id == HOST { HOST + 1 } else { HOST };
    let mut relay =
        |batch, copies, destination| relay(&mut rig, (peers, batch, copies), destination);
    vec![
        ("Neon unicast, ns", relay(BATCH, 1, to_partner)),
        ("Neon unicast, one at a time, ns", relay(1, 1, to_partner)),
        (
            "Neon broadcast to 7, ns",
            relay(BATCH, ROOM - 1, |_| EVERYONE),
        ),
        ("Neon join, ns", join),
        ("Neon seated peer, bytes", bytes),
        ("Neon longest call while joining, µs", longest_join),
        ("Neon longest call while all time out, µs", rig.time_out()),
    ]
}

fn peer(index: usize) -> Peer {
    Peer::udp((address(index), 7777).into())
}

fn id(index: usize) -> u8 {
    HOST + (index % ROOM) as u8
}

fn write(index: usize, destination: u8, body: Body<'_>) -> Vec<u8> {
    let (mut bytes, sender) = (Vec::new(), id(index));
    Packet {
        sequence: 1,
        sender,
        destination,
        body,
    }
    .write(&mut bytes);
    bytes
}

/// Plays out a registration or a join, with the pings that prove the addresses.
fn seat(rig: &mut Rig, index: usize) {
    let (session, token) = (1 + (index / ROOM) as i32, index as u64);
    let request = match id(index) {
        HOST => Body::HostRegister { session, token },
        id => Body::ConnectRequest {
            version: 1,
            name: &"player-name"[..id.into()],
            session,
            game: 0,
        },
    };
    let mut packets = VecDeque::from([(index, write(index, HOST, request))]);
    while let Some((from, bytes)) = packets.pop_front() {
        let mut answer = |action: Action<'_>| {
            let Action::Datagram { to, bytes } = action else {
                return;
            };
            let to = if to[0] == peer(index) {
                index
            } else {
                index - index % ROOM
            };
            let packet = Packet::parse(bytes).unwrap();
            let body = match packet.body {
                Body::Ping(timestamp) => Body::Pong(timestamp),
                Body::ConnectRequest { .. } => Body::ConnectAccept {
                    client: id(index),
                    session,
                    token,
                    tag: NonZeroU16::new(packet.sequence),
                },
                _ => return,
            };
            packets.push_back((to, write(to, EVERYONE, body)));
        };
        rig.timed(|server, now| _ = server.handle_datagram(now, peer(from), &bytes, &mut answer));
    }
}

fn relay(rig: &mut Rig, load: (usize, usize, usize), destination: fn(u8) -> u8) -> f64 {
    let game = Body::Game {
        packet_type: FIRST_GAME_TYPE,
        payload: &[0; 100],
    };
    let packets: [_; ROOM] =
        std::array::from_fn(|index| write(index, destination(id(index)), game));
    let datagram = |index| (peer(index), &packets[index % ROOM][..]);
    rig.relay(load, datagram, |server, now, datagrams, actions| {
        if datagrams.len() > 1 {
            server.prefetch_datagrams(datagrams.iter().map(|(from, bytes)| (from, *bytes)));
        }
        for &(from, bytes) in datagrams {
            server.handle_datagram(now, from, bytes, actions);
        }
    })
}
