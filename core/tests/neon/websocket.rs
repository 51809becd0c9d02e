use lanternfish_core::neon::DropReason;
use lanternfish_core::neon::wire::{Body, Packet};
use lanternfish_core::{Action, Closure, ConnId, Frame, Route, Server, Time, Upgrade};

use crate::net::*;

const CONN: ConnId = ConnId(1);

/// What some calls sent on the WebSocket and over UDP.
#[derive(Default)]
struct Sent {
    frames: Vec<Vec<u8>>,
    datagrams: Vec<Vec<u8>>,
    closed: Option<u16>,
}

impl Sent {
    fn take(&mut self, action: Action<'_>) {
        match action {
            Action::Frame { frame, .. } => self.frames.push(frame.payload().into()),
            Action::Datagram { bytes, .. } => self.datagrams.push(bytes.into()),
            Action::Close { code, .. } => self.closed = code,
            _ => {}
        }
    }
}

fn open() -> Server {
    let mut server = server(Default::default());
    let upgrade = Upgrade {
        route: Route::Neon,
        remote: [10, 0, 0, 1].into(),
        host: "relay",
        encrypted: false,
    };
    server.handle_open(Time::ZERO, CONN, upgrade, &mut |_| ());
    server
}

/// The WebSocket hosts; client 2 is on UDP.
fn hosted() -> Server {
    let (mut server, now) = (open(), Time::ZERO);
    let accept = Packet::new(
        1,
        0,
        Body::ConnectAccept {
            client: 2,
            session: SESSION,
            token: 5,
            tag: None,
        },
    );
    server.handle_frame(
        now,
        CONN,
        Frame::Binary(&register(SESSION, 1).to_vec()),
        &mut |_| (),
    );
    server.handle_datagram(now, at(2, 2), &join("ada").to_vec(), &mut |_| ());
    server.handle_frame(now, CONN, Frame::Binary(&accept.to_vec()), &mut |_| ());
    server
}

#[test]
fn a_websocket_shares_a_session_with_udp_and_closing_it_is_a_goodbye() {
    let (mut server, mut sent, now) = (hosted(), Sent::default(), Time::ZERO);
    let (up, down) = (game(2, 0, b"up").to_vec(), game(1, 2, b"down").to_vec());
    server.handle_datagram(now, at(2, 2), &up, &mut |action| sent.take(action));
    server.handle_frame(now, CONN, Frame::Binary(&down), &mut |action| {
        sent.take(action)
    });
    server.handle_close(now, CONN, Closure::Lost, &mut |action| sent.take(action));
    assert_eq!(
        (sent.frames, sent.datagrams),
        (
            vec![up],
            vec![down, Packet::new(1, 0, Body::DisconnectNotice).to_vec()]
        )
    );
}

#[test]
fn a_blocked_socket_loses_its_oldest_game_packets_and_keeps_lifecycle_ones() {
    let (mut server, mut sent, now) = (hosted(), Sent::default(), Time::ZERO);
    server.handle_blocked(now, CONN, &mut |_| ());
    server.handle_datagram(now, at(3, 3), &join("bob").to_vec(), &mut |action| {
        sent.take(action)
    });
    for n in 0..=255 {
        server.handle_datagram(
            now,
            at(2, 2),
            &game(2, 1, &[n; 1000]).to_vec(),
            &mut |action| sent.take(action),
        );
    }
    assert!(sent.frames.is_empty());
    server.handle_writable(now, CONN, &mut |action| sent.take(action));
    let bodies: Vec<_> = sent
        .frames
        .iter()
        .map(|bytes| Packet::parse(bytes).unwrap().body)
        .collect();
    assert_eq!(
        (bodies[0], bodies.last()),
        (join("bob").body, Some(&game(2, 1, &[255; 1000]).body))
    );
    let dropped = server.counters().neon.drops.get(DropReason::SlowRecipient);
    assert_eq!(
        dropped as usize + bodies.len(),
        256 + 3,
        "a request travels between two pings"
    );
    assert!(dropped > 100);
}

#[test]
fn a_socket_that_sends_text_or_nothing_is_closed() {
    let (mut texter, mut sent) = (open(), Sent::default());
    texter.handle_frame(Time::ZERO, CONN, Frame::Text("hello"), &mut |action| {
        sent.take(action)
    });
    assert_eq!((sent.closed, texter.entries()), (Some(1003), 0));
    let mut idler = open();
    idler.handle_timeout(idler.poll_timeout().unwrap(), &mut |action| {
        sent.take(action)
    });
    assert_eq!((sent.closed, idler.entries()), (Some(4004), 0));
}
