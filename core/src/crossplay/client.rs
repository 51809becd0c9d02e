//! The client as its driver sees it. What the game asks of it is in `requests`.

use std::sync::Arc;

use super::host::Host;
use super::inbox::Inbox;
use super::leaving::{HeldRequest, Wait};
use super::links::Links;
use super::paths::{Outcome, Paths};
use super::transport::{Route, Transport};
use super::{Activity, ClientConfig, CloseReason, Event, Path, Transmit};
use crate::neon::wire::{Body, Packet};
use crate::random::Random;
use crate::rooms::wire::RelayTicket;
use crate::rooms::{self, ClientError, ClientEvent, RoomView};
use crate::{Frame, Seed, Time};

/// A cross-play client with no I/O.
///
/// It has up to three sockets. The room's WebSocket is driven as a [`rooms::Client`]'s is, through
/// the methods with `room` in their names, and the other two are its [`Path`]s. After any call, drain
/// [`poll_transmit`](Self::poll_transmit), [`poll_room_transmit`](Self::poll_room_transmit) and
/// [`poll_event`](Self::poll_event), in that order. Before the game blocks for more than a second,
/// call [`set_activity`](Self::set_activity). With [`Direct`](super::Direct) links, drain
/// [`poll_link_transmit`](Self::poll_link_transmit) too.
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
    pub(super) transport: Transport,
    pub(super) links: Links,
    pub(super) phase: Phase,
    pub(super) host: Host,
    pub(super) events: Inbox,
    /// The latest time that a call gave.
    pub(super) now: Time,
    /// Whether the roster has come on this socket.
    pub(super) has_roster: bool,
    /// The room as the events so far describe it. There is none before the first `Joined`.
    pub(super) reported: Option<Arc<RoomView>>,
    pub(super) held: Vec<HeldRequest>,
    pub(super) ticket: Option<RelayTicket>,
    pub(super) paths: Option<Paths>,
    /// As the game was last told.
    pub(super) path: Option<Path>,
    pub(super) udp: bool,
    pub(super) requires_encryption: bool,
    pub(super) random: Random,
    pub(super) close_reason: Option<CloseReason>,
    /// The path in use, and whether the relay had accepted it, when `transport` was last told.
    route: (Option<Path>, bool),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Phase {
    Open,
    Leaving(Wait),
    Closed,
}

impl Client {
    /// Starts to enter a room. It fails only if the request is too long, or has JSON that is wrong.
    pub fn new(mut config: ClientConfig, seed: Seed, now: Time) -> Result<Self, ClientError> {
        let mismatch = config.version_mismatch();
        config.mistake.map_or(Ok(()), Err)?;
        let mut random = Random::new(seed);
        config.rooms.crossplay = true;
        config.rooms.links = config.direct.consent();
        let mut rooms = rooms::Client::new(config.rooms, random.bytes());
        match config.credentials {
            Some(credentials) => rooms.resume(credentials)?,
            None => rooms.join(config.join)?,
        }
        let mut client = Self {
            rooms,
            transport: Transport::default(),
            links: Links::default(),
            phase: Phase::Open,
            host: Host::default(),
            events: Inbox::default(),
            now,
            has_roster: false,
            reported: None,
            held: Vec::new(),
            ticket: None,
            paths: None,
            path: None,
            udp: config.udp,
            requires_encryption: false,
            random,
            close_reason: None,
            route: (None, false),
        };
        if let Some(reason) = mismatch {
            client.stop(reason);
        }
        Ok(client)
    }

    /// Makes datagrams use DTLS whatever a ticket says. Call it first if the room's socket is `wss`.
    pub fn require_encryption(&mut self) {
        self.requires_encryption = true;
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

    /// Says that the game is about to block or be suspended, or that it is running again.
    ///
    /// Send what this queues before blocking. The others then see the player as away, and it keeps
    /// its seat for 120 s with no further call. Unreliable messages are dropped meanwhile.
    pub fn set_activity(&mut self, now: Time, activity: Activity) {
        if activity == Activity::Active && self.rooms.activity() != activity {
            self.host.wait_for_lease(now);
            (self.paths.iter_mut()).for_each(|paths| paths.check_after_pause(now));
        }
        self.transport.flush(now);
        self.rooms.set_activity(now, activity);
        self.update(now);
    }

    /// What [`Client::set_activity`] last said.
    pub fn activity(&self) -> Activity {
        self.rooms.activity()
    }

    /// Takes word that the system has slept, for a time that `now` does not count.
    pub fn handle_system_wake(&mut self, now: Time) {
        self.rooms.handle_system_wake();
        self.handle_timeout(now);
    }

    /// Takes word that the room's socket has opened.
    pub fn handle_room_open(&mut self, now: Time) {
        self.rooms.handle_open(now);
        self.update(now);
    }

    /// Takes a frame from the room's socket.
    pub fn handle_room_frame(&mut self, now: Time, frame: Frame<'_>) {
        if let (Frame::Text(_), true, Some(paths)) =
            (frame, self.rooms.is_connected(), &mut self.paths)
        {
            paths.handle_room_heard(now);
        }
        let data = self.rooms.handle_frame(now, frame);
        (self.events).extend(data.map(|data| Event::Data(data.into_owned())));
        self.update(now);
    }

    /// Takes the server's close frame, which ends the room's socket.
    pub fn handle_room_close_frame(&mut self, now: Time, code: Option<u16>, reason: &str) {
        self.rooms.handle_close_frame(now, code, reason);
        self.update(now);
    }

    /// Takes word that the room's socket ended with no close frame, or that its dial failed.
    pub fn handle_room_close(&mut self, now: Time) {
        self.rooms.handle_close(now);
        self.update(now);
    }

    /// Takes word that a path's dial succeeded. Only a WebSocket's matters.
    pub fn handle_path_open(&mut self, now: Time, path: Path) {
        if let Some(paths) = self.paths.as_mut().filter(|_| path == Path::WebSocket) {
            paths.handle_websocket_open(now);
            self.update(now);
        }
    }

    /// Takes a packet that the relay sent on a path. Drop those from any other address.
    pub fn handle_packet(&mut self, now: Time, path: Path, bytes: &[u8]) {
        let (Some(paths), Ok(packet)) = (&mut self.paths, Packet::parse(bytes)) else {
            return;
        };
        if matches!(packet.body, Body::Game { .. }) {
            self.handle_game_packet(now, Route::Relay, bytes);
        } else {
            match paths.handle(now, path, packet, bytes) {
                Outcome::PingAnswered(sent) => {
                    self.links.relay_round_trips.add(now, sent);
                    self.rooms.handle_ping_answered(now, sent);
                }
                Outcome::NeedsTicket if self.has_roster => self.rooms.redial(now),
                Outcome::NeedsTicket | Outcome::Handled => {}
            }
        }
        self.update(now);
    }

    /// Takes word that a path ended, or that its dial failed.
    pub fn handle_path_lost(&mut self, now: Time, path: Path) {
        if let Some(paths) = &mut self.paths {
            paths.handle_path_lost(now, path);
            self.update(now);
        }
    }

    /// Does what is due.
    pub fn handle_timeout(&mut self, now: Time) {
        self.rooms.handle_timeout(now);
        if let Some(paths) = &mut self.paths {
            paths.handle_timeout(now);
        }
        self.update_links(now);
        self.transport.handle_timeout(now);
        self.update(now);
    }

    /// When to call [`Client::handle_timeout`]. Any other call may change it.
    pub fn poll_timeout(&self) -> Option<Time> {
        let leave_by = match self.phase {
            Phase::Closed => return None,
            Phase::Leaving(wait) => Some(wait.deadline),
            Phase::Open => None,
        };
        Time::earliest([
            self.rooms.poll_timeout(),
            self.paths.as_ref().and_then(Paths::poll_timeout),
            self.transport.poll_timeout(),
            self.links.poll_timeout(self.has_roster),
            self.is_host().then(|| self.rooms.lease_end()),
            self.host.waits_until(self.now),
            self.held.iter().map(|held| held.wait.deadline).min(),
            leave_by,
        ])
    }

    /// The next thing to do with a path.
    pub fn poll_transmit(&mut self) -> Option<Transmit<'_>> {
        let own = self.paths.as_mut().and_then(Paths::poll_transmit);
        own.or_else(|| {
            Some(Transmit::Packet(
                self.route.0?,
                self.transport.poll_relayed()?,
            ))
        })
    }

    /// The next thing to do with the room's socket. A driver whose socket is behind may wait to
    /// ask, but only while [`Client::is_connected`].
    pub fn poll_room_transmit(&mut self) -> Option<rooms::Transmit<'_>> {
        self.rooms.poll_transmit()
    }

    /// The next thing that happened.
    pub fn poll_event(&mut self) -> Option<Event> {
        loop {
            let has_lease = self.now < self.rooms.lease_end();
            if let Some(event) = self.host.poll_event(self.now, has_lease) {
                return Some(event);
            } else if self.host.waits_until(self.now).is_some() {
                return None;
            }
            match self.events.pop()? {
                Event::HostChanged(_) => self.host.reach_change(),
                event => return Some(event),
            }
        }
    }

    /// Lets the parts act on each other's news.
    pub(super) fn update(&mut self, now: Time) {
        self.now = now;
        self.take_messages();
        self.handle_room_events(now);
        self.update_waits(now);
        if self.events.has_overflowed() {
            self.stop(CloseReason::NotPolled);
        }
        let Some(paths) = &self.paths else { return };
        let route = (paths.path(), paths.is_accepted());
        if std::mem::replace(&mut self.route, route) != route {
            self.transport.set_relay(now, route.0.is_some());
            // A move is told once it has succeeded.
            if (route.1 || route.0.is_none()) && self.path != route.0 {
                self.path = route.0;
                self.events.push(Event::PathChanged(self.path));
            }
        }
    }

    /// What is already queued for the path still goes, ahead of the goodbye.
    pub(super) fn stop(&mut self, reason: CloseReason) {
        if self.phase == Phase::Closed {
            return;
        }
        // It fails only outside a room.
        let _ = self.rooms.leave();
        self.rooms.close();
        while let Some(event) = self.rooms.poll_event() {
            if let ClientEvent::Response { request, result } = event {
                self.events.push(Event::Response { request, result });
            }
        }
        self.host.on_closed();
        self.links.close();
        (self.phase, self.paths, self.path) = (Phase::Closed, None, None);
        self.close_reason = Some(reason.clone());
        self.events.push(Event::Closed(reason));
    }
}
