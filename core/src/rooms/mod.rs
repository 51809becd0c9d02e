//! The Signal Fish rooms protocol: its messages ([`wire`]), a [`Client`], and what a
//! [`Server`](crate::Server) reports of its rooms.

// The server has two sides that share no state. `connections` knows sockets: handshakes, budgets,
// versions, encodings and queues. `registry` knows rooms: seats, lobbies, plans and absences. They
// exchange the plain messages of `link`, and `abroad` carries those between the nodes of a cluster.

mod abroad;
mod client;
mod connections;
mod link;
mod observe;
mod registry;
mod status;
pub mod wire;

use std::hash::Hash;
use std::time::Duration;

use abroad::{Abroad, Guests};
pub use client::{
    Client, ClientCloseReason, ClientConfig, ClientError, ClientEvent, RoomView, Transmit,
};
use connections::{Connections, Outlet};
use link::{Courier, Request};
pub use observe::{Rung, ServerCloseReason, ServerCounters, ServerEvent};
use registry::Registry;
use sha2::{Digest, Sha256};
pub use status::{ConnectionStatus, PlayerStatus, RoomStatus};

use crate::cluster::Cluster;
use crate::collections::Table;
use crate::random::Random;
use crate::room_sessions::RoomSessions;
use crate::{Action, Actions, Closure, Config, ConnId, Event, Frame, Time, UdpEndpoint, Upgrade};

/// The timers that one call to `handle_timeout` may fire, plus the frames that they may send.
const TIMEOUT_WORK: u64 = 32;

/// What one call into the rooms server may use.
pub(crate) struct Context<'a, 'b> {
    pub now: Time,
    /// The wall clock, since the Unix epoch.
    pub unix_time: Duration,
    pub config: &'a Config,
    /// Absent if the server has no UDP port.
    pub udp: Option<&'a UdpEndpoint>,
    pub sessions: &'a mut dyn RoomSessions,
    pub cluster: Option<&'a mut Cluster>,
    pub actions: &'a mut Actions<'b>,
}

impl Context<'_, '_> {
    fn report(&mut self, event: ServerEvent) {
        (self.actions)(Action::Event(Event::Rooms(event)));
    }
}

/// Both sides.
pub(crate) struct Rooms {
    connections: Connections,
    outlet: Outlet,
    registry: Registry,
    abroad: Option<Box<Abroad>>,
}

impl Rooms {
    pub fn new(config: &Config, mut random: Random) -> Self {
        Self {
            connections: Connections::new(config, random.fork()),
            outlet: Outlet::default(),
            registry: Registry::new(config, random),
            abroad: None,
        }
    }

    pub fn handle_open(&mut self, cx: &mut Context<'_, '_>, conn: ConnId, upgrade: Upgrade<'_>) {
        // A driver that reuses a number has lost the socket that had it.
        self.handle_close(cx, conn, Closure::Lost);
        self.connections.handle_open(cx, conn, upgrade);
    }

    pub fn handle_frame(&mut self, cx: &mut Context<'_, '_>, conn: ConnId, frame: Frame<'_>) {
        if self.hold(cx, conn, frame).is_none()
            && let Some(request) = self.connections.handle_frame(cx, conn, frame)
        {
            self.route(cx, request);
        }
        self.route_departures(cx);
    }

    /// Reads what game data from these sockets will, a step at a time.
    pub fn prefetch(&self, senders: impl Iterator<Item = ConnId>) {
        let rooms = self.connections.prefetch_senders(senders);
        let touch = |link| self.connections.prefetch_recipient(link);
        self.registry.prefetch(&rooms, touch);
    }

    pub fn handle_close(&mut self, cx: &mut Context<'_, '_>, conn: ConnId, closure: Closure) {
        self.connections.handle_close(cx, conn, closure);
        self.route_departures(cx);
    }

    pub fn handle_blocked(&mut self, cx: &mut Context<'_, '_>, conn: ConnId) {
        self.connections.handle_blocked(cx, conn);
    }

    pub fn handle_writable(&mut self, cx: &mut Context<'_, '_>, conn: ConnId) {
        self.connections.handle_writable(cx, conn);
        self.route_departures(cx);
    }

    pub fn handle_timeout(&mut self, cx: &mut Context<'_, '_>) {
        let sent_before = self.connections.counters.messages_out;
        for fired in 0.. {
            let sent = self.connections.counters.messages_out - sent_before;
            if fired + sent >= TIMEOUT_WORK {
                // glibc tidies small freed blocks only at the next large request. This is one, or
                // a mass expiry would leave them all to a single call.
                drop(std::hint::black_box(Vec::<u8>::with_capacity(4096)));
                break;
            }
            let stepped = self.connections.step(cx) | self.warn_next_guest(cx).is_some();
            self.route_departures(cx);
            let expired = self.with_courier(|registry, courier| registry.step(cx, courier));
            self.route_departures(cx);
            if !stepped && !expired {
                break;
            }
        }
    }

    pub fn poll_timeout(&self) -> Option<Time> {
        Time::earliest([
            self.connections.poll_timeout(),
            self.registry.poll_timeout(),
            (self.abroad.as_ref()).and_then(|abroad| abroad.warned.and(Some(Time::ZERO))),
        ])
    }

    /// Refuses new rooms and warns v3 clients. The caller shuts down at `deadline`.
    pub fn drain(&mut self, cx: &mut Context<'_, '_>, deadline: Time) {
        self.connections.drain(cx, deadline);
        if let Some(abroad) = &mut self.abroad {
            abroad.warned = Some(None);
        }
    }

    pub fn shut_down(&mut self, cx: &mut Context<'_, '_>) {
        self.connections.shut_down(cx);
    }

    pub fn connections(&self) -> usize {
        self.connections.len()
    }

    /// Other nodes' connections in rooms here.
    pub fn guests(&self) -> usize {
        self.abroad.as_ref().map_or(0, |abroad| abroad.guests.len())
    }

    pub fn entries(&self) -> usize {
        let abroad = self.abroad.as_deref().map_or(0, Abroad::entries);
        self.connections.entries() + self.registry.entries() + abroad
    }

    pub fn counters(&self) -> ServerCounters {
        ServerCounters {
            connections: self.connections(),
            rooms: self.registry.len(),
            plans: self.registry.plans().clone(),
            ..self.connections.counters.clone()
        }
    }

    /// Takes a request to the room's owner, and its notices to the connections.
    #[inline]
    fn route(&mut self, cx: &mut Context<'_, '_>, request: Request<'_>) {
        match self.abroad {
            None => self.route_here(cx, request),
            Some(_) => self.dispatch(cx, request),
        }
    }

    #[inline]
    fn route_here(&mut self, cx: &mut Context<'_, '_>, request: Request<'_>) {
        self.with_courier(|registry, courier| registry.handle(cx, courier, request));
    }

    #[inline]
    fn with_courier<T>(&mut self, call: impl FnOnce(&mut Registry, &mut dyn Courier) -> T) -> T {
        let guests = self.abroad.as_mut().map(|abroad| &mut abroad.guests);
        let here = self.outlet.to(&mut self.connections);
        call(&mut self.registry, &mut Guests::and(guests, here))
    }

    /// A connection that closes while its room is sending departs once the room has finished.
    #[inline]
    fn route_departures(&mut self, cx: &mut Context<'_, '_>) {
        while let Some(request) = self.connections.poll_departure() {
            self.route(cx, request);
        }
        if let Some(abroad) = &mut self.abroad {
            abroad.sweep();
        }
    }
}

/// A version 4 UUID.
fn random_id(random: &mut Random) -> wire::Uuid {
    uuid::Builder::from_random_bytes(random.bytes()).into_uuid()
}

fn sha256(bytes: &[u8]) -> [u8; 32] {
    Sha256::digest(bytes).into()
}

/// Lowers a count, and forgets it at zero.
fn count_down<K: Hash + Eq>(counts: &mut Table<K, usize>, key: &K) {
    match counts.get_mut(key) {
        Some(count) if *count > 1 => *count -= 1,
        _ => _ = counts.remove(key),
    }
}
