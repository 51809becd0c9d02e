//! A program on one machine, and the small drivers that put our endpoints there.

use std::any::Any;
use std::collections::VecDeque;

use super::check::{Checks, Violation};
use super::network::{Network, Segment};
use super::random::Rng;
use crate::crossplay::{self, Path};
use crate::neon;
use crate::rooms::wire::{GameData, Uuid};
use crate::{Closure, ConnId, Frame, Route, Time, Transport, rooms};

#[derive(Clone, Copy)]
pub(super) enum Input<'a> {
    Datagram(&'a [u8]),
    Opened(ConnId),
    Frame(ConnId, Frame<'a>),
    CloseFrame(ConnId, Option<u16>, &'static str),
    /// It ended without one.
    Closed(ConnId),
    Timeout,
    /// The game may have asked for something.
    Poke,
}

pub(super) trait Program: Any {
    /// Takes an input, and sends all that is then to be sent.
    fn handle(&mut self, cx: &mut Context<'_>, input: Input<'_>) -> Result<(), Violation>;
    fn poll_timeout(&self) -> Option<Time>;
    /// The room of which it would act as the host, if its game ran now.
    fn hosted_room(&self, _now: Time) -> Option<Uuid> {
        None
    }
}

/// A program's view of its machine.
pub(super) struct Context<'a> {
    pub now: Time,
    pub machine: usize,
    pub net: &'a mut Network,
    pub checks: &'a mut Checks,
}

impl Context<'_> {
    pub fn rng(&mut self) -> &mut Rng {
        &mut self.net.machines[self.machine].rng
    }

    pub fn note(&mut self, line: impl FnOnce() -> String) {
        let name = &self.net.machines[self.machine].name;
        self.net
            .trace
            .note(self.now, || format!("{name}: {}", line()));
    }

    pub fn send_frame(&mut self, conn: ConnId, frame: Frame<'_>) {
        self.net.segment_up(conn, Segment::new(frame));
    }

    /// Does to a WebSocket what a client asks.
    fn work_socket(
        &mut self,
        socket: &mut Option<ConnId>,
        route: Route,
        transmit: rooms::Transmit<'_>,
    ) {
        if let rooms::Transmit::Frame(frame) = transmit {
            return socket.iter().for_each(|&conn| self.send_frame(conn, frame));
        }
        if let Some(conn) = socket.take() {
            let is_clean = transmit == rooms::Transmit::Close;
            self.net.hang_up(
                conn,
                if is_clean {
                    Closure::Clean
                } else {
                    Closure::Lost
                },
            );
        }
        if transmit == rooms::Transmit::Dial {
            *socket = Some(self.net.dial(self.machine, route));
        }
    }
}

/// Carries Neon packets over one transport.
pub(super) struct NeonLink {
    transport: Transport,
    socket: Option<ConnId>,
}

impl NeonLink {
    pub fn new(transport: Transport) -> Self {
        Self {
            transport,
            socket: None,
        }
    }

    pub fn drive(&mut self, cx: &mut Context<'_>, end: &mut dyn neon::Endpoint, input: Input<'_>) {
        let mut received = None;
        match input {
            Input::Datagram(bytes) | Input::Frame(_, Frame::Binary(bytes)) => {
                end.handle_packet(cx.now, bytes);
                received = Some(bytes);
            }
            Input::Closed(_) | Input::CloseFrame(..) => {
                self.socket = None;
                end.handle_path_lost(cx.now);
            }
            Input::Timeout => end.handle_timeout(cx.now),
            _ => {}
        }
        while let Some(transmit) = end.poll_transmit() {
            match transmit {
                neon::Transmit::Packet(bytes) => {
                    if let Some(checks) = &mut cx.checks.neon {
                        checks.watch_host(received, bytes);
                    }
                    self.send(cx, bytes);
                }
                neon::Transmit::NewPath => {
                    cx.work_socket(&mut self.socket, Route::Neon, rooms::Transmit::Abort);
                    cx.net.new_udp_socket(cx.machine);
                }
            }
        }
        if end.is_closed() {
            cx.work_socket(&mut self.socket, Route::Neon, rooms::Transmit::Close);
        }
    }

    pub fn send(&mut self, cx: &mut Context<'_>, bytes: &[u8]) {
        if let Transport::Udp | Transport::Dtls = self.transport {
            return cx
                .net
                .datagram_up(cx.machine, self.transport == Transport::Dtls, bytes);
        }
        let conn = *self
            .socket
            .get_or_insert_with(|| cx.net.dial(cx.machine, Route::Neon));
        cx.send_frame(conn, Frame::Binary(bytes));
    }
}

/// A rooms client in a simulation.
pub struct RoomsPeer {
    /// The client.
    pub client: rooms::Client,
    /// The game data that has reached it, oldest first.
    pub inbox: VecDeque<GameData<'static>>,
    route: Route,
    socket: Option<ConnId>,
}

impl RoomsPeer {
    pub(super) fn new(config: rooms::ClientConfig, rng: &mut Rng) -> Self {
        Self {
            route: match config.protocol_version {
                ..=2 => Route::RoomsV2,
                _ => Route::RoomsV3,
            },
            client: rooms::Client::new(config, rng.seed()),
            inbox: VecDeque::new(),
            socket: None,
        }
    }
}

impl Program for RoomsPeer {
    fn handle(&mut self, cx: &mut Context<'_>, input: Input<'_>) -> Result<(), Violation> {
        let client = &mut self.client;
        match input {
            Input::Opened(_) => client.handle_open(cx.now),
            Input::Frame(_, frame) => {
                let data = client.handle_frame(cx.now, frame);
                self.inbox.extend(data.map(GameData::into_owned));
            }
            Input::Closed(_) => client.handle_close(cx.now),
            Input::CloseFrame(_, code, reason) => client.handle_close_frame(cx.now, code, reason),
            Input::Timeout => client.handle_timeout(cx.now),
            Input::Datagram(_) | Input::Poke => {}
        }
        while let Some(transmit) = client.poll_transmit() {
            cx.work_socket(&mut self.socket, self.route, transmit);
        }
        Ok(())
    }

    fn poll_timeout(&self) -> Option<Time> {
        self.client.poll_timeout()
    }
}

/// A cross-play client in a simulation.
pub struct Player {
    /// The client.
    pub client: crossplay::Client,
    room_socket: Option<ConnId>,
    path_socket: Option<ConnId>,
    datagrams: Option<Path>,
}

impl Player {
    pub(super) fn new(
        config: crossplay::ClientConfig,
        rng: &mut Rng,
        now: Time,
    ) -> Result<Self, rooms::ClientError> {
        Ok(Self {
            client: crossplay::Client::new(config, rng.seed(), now)?,
            room_socket: None,
            path_socket: None,
            datagrams: None,
        })
    }

    fn receive(&mut self, now: Time, input: Input<'_>) {
        let (client, is_room) = (&mut self.client, |conn| self.room_socket == Some(conn));
        match input {
            Input::Opened(conn) if is_room(conn) => client.handle_room_open(now),
            Input::Frame(conn, frame) if is_room(conn) => client.handle_room_frame(now, frame),
            Input::Closed(conn) if is_room(conn) => client.handle_room_close(now),
            Input::CloseFrame(conn, code, reason) if is_room(conn) => {
                client.handle_room_close_frame(now, code, reason)
            }
            Input::Opened(_) => client.handle_path_open(now, Path::WebSocket),
            Input::Frame(_, frame) => client.handle_packet(now, Path::WebSocket, frame.payload()),
            Input::Closed(_) | Input::CloseFrame(..) => {
                client.handle_path_lost(now, Path::WebSocket)
            }
            Input::Datagram(bytes) => self
                .datagrams
                .iter()
                .for_each(|&path| client.handle_packet(now, path, bytes)),
            Input::Timeout => client.handle_timeout(now),
            Input::Poke => {}
        }
    }
}

impl Program for Player {
    fn handle(&mut self, cx: &mut Context<'_>, input: Input<'_>) -> Result<(), Violation> {
        use crossplay::Transmit::{Abort, Dial, Packet};
        self.receive(cx.now, input);
        while let Some(transmit) = self.client.poll_transmit() {
            let mut on_websocket =
                |order| cx.work_socket(&mut self.path_socket, Route::Neon, order);
            match transmit {
                Dial(Path::WebSocket) => on_websocket(rooms::Transmit::Dial),
                Packet(Path::WebSocket, bytes) => {
                    on_websocket(rooms::Transmit::Frame(Frame::Binary(bytes)))
                }
                Abort(Path::WebSocket) => on_websocket(rooms::Transmit::Abort),
                Dial(path) => {
                    self.datagrams = Some(path);
                    cx.net.new_udp_socket(cx.machine);
                }
                Packet(path, bytes) if self.datagrams == Some(path) => {
                    cx.net.datagram_up(cx.machine, path == Path::Dtls, bytes);
                }
                Packet(..) => {}
                Abort(_) => self.datagrams = None,
            }
        }
        while let Some(transmit) = self.client.poll_room_transmit() {
            cx.work_socket(&mut self.room_socket, Route::RoomsV3, transmit);
        }
        if self.client.is_closed() {
            cx.work_socket(&mut self.path_socket, Route::Neon, rooms::Transmit::Abort);
        }
        Ok(())
    }

    fn poll_timeout(&self) -> Option<Time> {
        self.client.poll_timeout()
    }

    fn hosted_room(&self, now: Time) -> Option<Uuid> {
        Some(
            self.client
                .room()
                .filter(|_| self.client.is_host_at(now))?
                .id,
        )
    }
}

macro_rules! on_plain_udp {
    ($($endpoint:ty),+) => {$(
        impl Program for $endpoint {
            fn handle(&mut self, cx: &mut Context<'_>, input: Input<'_>) -> Result<(), Violation> {
                NeonLink::new(Transport::Udp).drive(cx, self, input);
                Ok(())
            }

            fn poll_timeout(&self) -> Option<Time> {
                neon::Endpoint::poll_timeout(self)
            }
        }
    )+};
}
on_plain_udp!(neon::Host, neon::Client);
