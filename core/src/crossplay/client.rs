//! The client as its driver sees it. What the game asks of it is in `requests`.

use std::collections::VecDeque;

use super::peers::Peers;
use super::seat::{Patience, Seat};
use super::{ClientConfig, CloseReason, Event, Path, Transmit};
use crate::neon::wire::{Body, Packet};
use crate::random::Random;
use crate::rooms::wire::{CROSSPLAY, RelayRoster, RelayTicket, ServerMessage, Uuid};
use crate::rooms::{self, ClientCloseReason, ClientError, ClientEvent};
use crate::{Frame, Seed, Time};

/// A cross-play client with no I/O.
///
/// It has up to three sockets. The room's WebSocket is driven as a [`rooms::Client`]'s is, through
/// the methods with `room` in their names, and the other two are its [`Path`]s. After any call, drain
/// [`poll_transmit`](Self::poll_transmit), [`poll_room_transmit`](Self::poll_room_transmit) and
/// [`poll_event`](Self::poll_event), in that order.
///
/// ```
/// use lanternfish_core::crossplay::{Client, ClientConfig};
/// use lanternfish_core::{Time, rooms};
///
/// let config = ClientConfig::join("chess", "K7M2QX", "Ada");
/// let mut client = Client::new(config, [7; 32], Time::ZERO)?;
/// assert_eq!(client.poll_room_transmit(), Some(rooms::Transmit::Dial));
/// # Ok::<(), rooms::ClientError>(())
/// ```
pub struct Client {
    pub(super) rooms: rooms::Client,
    pub(super) peers: Peers,
    pub(super) phase: Phase,
    pub(super) host: Option<Uuid>,
    /// As the game was last told.
    pub(super) path: Option<Path>,
    pub(super) events: VecDeque<Event>,
    seat: Option<Seat>,
    /// The seat's path, and whether it was confirmed, when `peers` was last told.
    route: (Option<Path>, bool),
    ticket: Option<RelayTicket>,
    udp: bool,
    random: Random,
    patience: Patience,
    /// When the room's socket was dialled, until it opens or fails.
    dialled_at: Option<Time>,
    interrupted_at: Option<Time>,
    abort_room: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Phase {
    /// Waiting for the roster that follows a join or a reconnection.
    Joining,
    Playing,
    Leaving {
        by: Time,
    },
    Closed,
}

impl Client {
    /// Starts to create or join a room. It fails only if the request is too long to send.
    pub fn new(mut config: ClientConfig, seed: Seed, now: Time) -> Result<Self, ClientError> {
        let mut random = Random::new(seed);
        config.rooms.crossplay = true;
        let mut rooms = rooms::Client::new(config.rooms, random.bytes());
        rooms.join(config.join)?;
        Ok(Self {
            rooms,
            peers: Peers::default(),
            phase: Phase::Joining,
            host: None,
            path: None,
            events: VecDeque::new(),
            seat: None,
            route: (None, false),
            ticket: None,
            udp: config.udp,
            random,
            patience: Patience::default(),
            dialled_at: Some(now),
            interrupted_at: None,
            abort_room: false,
        })
    }

    /// Where datagrams go, and whom to trust there. There is one before any [`Transmit::Dial`].
    pub fn ticket(&self) -> Option<&RelayTicket> {
        self.ticket.as_ref()
    }

    /// Whether the room's socket is open, with its handshake and any resumption complete.
    pub fn is_connected(&self) -> bool {
        self.rooms.is_connected()
    }

    /// Whether the client has stopped for good. Its paths may then be dropped.
    pub fn is_closed(&self) -> bool {
        self.phase == Phase::Closed
    }

    /// Takes word that the room's socket has opened.
    pub fn handle_room_open(&mut self, now: Time) {
        if let Some(dialled_at) = self.dialled_at.take() {
            if self.interrupted_at.is_none() {
                self.patience.usual = now.since(dialled_at);
            }
            self.rooms.handle_open(now);
            self.settle(now);
        }
    }

    /// Takes a frame from the room's socket.
    pub fn handle_room_frame(&mut self, now: Time, frame: Frame<'_>) {
        let data = self.rooms.handle_frame(now, frame);
        (self.events).extend(data.map(|data| Event::Data(data.into_owned())));
        self.settle(now);
    }

    /// Takes word that the room's socket ended, or that its dial failed.
    pub fn handle_room_close(&mut self, now: Time) {
        self.dialled_at = None;
        self.rooms.handle_close(now);
        self.settle(now);
    }

    /// Takes word that a path's dial succeeded. Only a WebSocket's matters.
    pub fn handle_path_open(&mut self, now: Time, path: Path) {
        if let Some(seat) = self.seat.as_mut().filter(|_| path == Path::WebSocket) {
            seat.handle_websocket_open(now);
            self.settle(now);
        }
    }

    /// Takes a packet that the relay sent on a path. Drop those from any other address.
    pub fn handle_packet(&mut self, now: Time, path: Path, bytes: &[u8]) {
        let (Some(seat), Ok(packet)) = (&mut self.seat, Packet::parse(bytes)) else {
            return;
        };
        let is_game = matches!(packet.body, Body::Game { .. });
        let needs_ticket = !is_game && seat.handle(now, path, packet, bytes);
        self.peers.handle(now, packet, &mut self.events);
        if needs_ticket && self.phase == Phase::Playing {
            self.redial_room(now);
        }
        self.settle(now);
    }

    /// Takes word that a path ended, or that its dial failed.
    pub fn handle_path_lost(&mut self, now: Time, path: Path) {
        if let Some(seat) = &mut self.seat {
            seat.handle_path_lost(now, path);
            self.settle(now);
        }
    }

    /// Does what is due.
    pub fn handle_timeout(&mut self, now: Time) {
        if self.dial_deadline().is_some_and(|at| at <= now) {
            self.redial_room(now);
        }
        let was_dialling = self.rooms.poll_timeout().is_none();
        self.rooms.handle_timeout(now);
        // Only a dial leaves the rooms client with no timer.
        if !was_dialling && self.rooms.poll_timeout().is_none() {
            self.dialled_at = Some(now);
        }
        if let Some(seat) = &mut self.seat {
            seat.handle_timeout(now);
        }
        self.peers.handle_timeout(now);
        self.settle(now);
    }

    /// When to call [`Client::handle_timeout`]. Any other call may change it.
    pub fn poll_timeout(&self) -> Option<Time> {
        let leave_by = match self.phase {
            Phase::Closed => return None,
            Phase::Leaving { by } => Some(by),
            Phase::Joining | Phase::Playing => None,
        };
        Time::earliest([
            self.rooms.poll_timeout(),
            self.dial_deadline(),
            self.seat.as_ref().and_then(Seat::poll_timeout),
            self.peers.poll_timeout(),
            leave_by,
        ])
    }

    /// The next thing to do with a path.
    pub fn poll_transmit(&mut self) -> Option<Transmit<'_>> {
        let own = self.seat.as_mut().and_then(Seat::poll_transmit);
        own.or_else(|| Some(Transmit::Packet(self.route.0?, self.peers.poll_transmit()?)))
    }

    /// The next thing to do with the room's socket. A driver whose socket is behind may wait to
    /// ask, but only while [`Client::is_connected`].
    pub fn poll_room_transmit(&mut self) -> Option<rooms::Transmit<'_>> {
        match std::mem::take(&mut self.abort_room) {
            true => Some(rooms::Transmit::Abort),
            false => self.rooms.poll_transmit(),
        }
    }

    /// The next thing that happened.
    pub fn poll_event(&mut self) -> Option<Event> {
        self.events.pop_front()
    }

    /// The first dial has only the driver's limit.
    fn dial_deadline(&self) -> Option<Time> {
        let dialled_at = self.dialled_at?;
        Some(dialled_at + self.patience.after(dialled_at.since(self.interrupted_at?)))
    }

    fn redial_room(&mut self, now: Time) {
        self.abort_room = true;
        self.handle_room_close(now);
    }

    /// Lets the parts act on each other's news.
    pub(super) fn settle(&mut self, now: Time) {
        while self.phase != Phase::Closed
            && let Some(event) = self.rooms.poll_event()
        {
            self.handle_room_event(now, event);
        }
        if let Phase::Leaving { by } = self.phase
            && (by <= now || self.peers().all(|peer| peer.unacknowledged == 0))
        {
            self.stop(CloseReason::Connection(ClientCloseReason::Local));
        }
        let Some(seat) = &self.seat else { return };
        let route = (seat.path(), seat.is_held());
        if std::mem::replace(&mut self.route, route) != route {
            self.peers.set_connected(now, route.0.is_some());
            // A move is told once it has succeeded.
            if (route.1 || route.0.is_none()) && self.path != route.0 {
                self.path = route.0;
                self.events.push_back(Event::PathChanged(self.path));
            }
        }
    }

    fn handle_room_event(&mut self, now: Time, event: ClientEvent) {
        match event {
            ClientEvent::Message(message) => self.handle_message(now, message),
            ClientEvent::Connected => {
                let mut granted = self
                    .rooms
                    .protocol()
                    .into_iter()
                    .flat_map(|it| &it.capabilities);
                if !granted.any(|name| name == CROSSPLAY) {
                    self.stop(CloseReason::Unsupported);
                }
            }
            ClientEvent::Reconnecting if self.ticket.is_some() && self.room().is_none() => {
                self.stop(CloseReason::SeatLost);
            }
            ClientEvent::Reconnecting => {
                self.interrupted_at = Some(now);
                if self.phase == Phase::Playing {
                    self.phase = Phase::Joining;
                    self.events.push_back(Event::Interrupted);
                }
            }
            ClientEvent::ConnectTokenNeeded => self.events.push_back(Event::ConnectTokenNeeded),
            ClientEvent::Closed(cause) => self.stop(CloseReason::Connection(cause)),
            ClientEvent::Undecodable(_) => {}
        }
    }

    fn handle_message(&mut self, now: Time, message: ServerMessage) {
        use ServerMessage::*;
        match message {
            RelayTicket(ticket) => self.handle_ticket(now, ticket),
            RelayRoster(roster) => self.handle_roster(now, &roster),
            RoomState { state } => self.events.push_back(Event::Checkpoint(state)),
            RoomJoinFailed { reason, error_code } | ReconnectionFailed { reason, error_code } => {
                let code = error_code;
                self.stop(CloseReason::NoSeat { code, reason });
            }
            RoomLeft => self.stop(CloseReason::SeatLost),
            RoomJoined(_) | Reconnected(_) => {}
            // The room already shows it to a game that has yet to hear of joining.
            other if self.host.is_none() && other.error_code().is_none() => {}
            other => self.events.push_back(Event::Room(other)),
        }
    }

    fn handle_ticket(&mut self, now: Time, ticket: RelayTicket) {
        let epoch = self.room().and_then(|room| room.player(room.me)?.epoch);
        (self.peers).identify(now, ticket.client_id, epoch.unwrap_or(0), &mut self.events);
        // After a reconnection, another node may serve the session.
        let same_way = |old: &RelayTicket| {
            (&old.udp_host, old.udp_port, old.dtls)
                == (&ticket.udp_host, ticket.udp_port, ticket.dtls)
        };
        match &mut self.seat {
            Some(seat) if self.ticket.as_ref().is_some_and(same_way) => seat.renew(now, &ticket),
            seat => {
                let random = self.random.fork();
                *seat = Some(Seat::new(now, &ticket, self.udp, self.patience, random));
            }
        }
        self.ticket = Some(ticket);
    }

    fn handle_roster(&mut self, now: Time, roster: &RelayRoster) {
        if let Some(room) = self.rooms.room().filter(|_| self.phase == Phase::Joining) {
            let (me, code) = (room.me, room.code.clone());
            self.phase = Phase::Playing;
            self.events.push_back(Event::Joined { me, code });
        }
        self.peers.set_roster(now, &roster.peers, &mut self.events);
        let mut peers = roster.peers.iter();
        if let Some(host) = peers.find(|peer| peer.client_id == roster.host)
            && self.host.replace(host.player_id) != self.host
        {
            self.events.push_back(Event::HostChanged(host.player_id));
        }
    }

    /// What is already queued for the path still goes, ahead of the goodbye.
    fn stop(&mut self, reason: CloseReason) {
        if self.phase != Phase::Closed {
            // It fails only outside a room.
            let _ = self.rooms.leave();
            self.rooms.close();
            (self.phase, self.seat, self.host, self.path) = (Phase::Closed, None, None, None);
            self.events.push_back(Event::Closed(reason));
        }
    }
}
