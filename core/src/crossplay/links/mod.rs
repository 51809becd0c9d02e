//! Direct links to the peers that the server's plan names. The driver makes the WebRTC connections.

mod link;
mod monitor;
mod types;

use std::collections::VecDeque;
use std::time::Duration;

pub use types::{Direct, LinkTransmit, Signal};

use self::link::{FIRST_RETRY, Link};
use self::monitor::{Monitor, RoundTrips};
use super::transport::Route;
use super::{Client, Event, PeerPath};
use crate::Time;
use crate::neon::wire::{Body, EVERYONE, HEADER_LEN, Packet};
use crate::rooms::wire::{IceServer, Json, LinkPlan, RelayRoster, Uuid};

/// A pong adds to this its sender's round trip to the relay: a `u32` of microseconds, if it has one.
const PING_LEN: usize = HEADER_LEN + 8;

#[derive(Default)]
pub(super) struct Links {
    all: Vec<Link>,
    ice_servers: Vec<IceServer>,
    /// The members' epochs in the latest roster.
    epochs: Vec<(Uuid, u32)>,
    pub relay_round_trips: RoundTrips,
    pub has_signalled: bool,
    transmits: VecDeque<LinkTransmit<'static>>,
    /// Pings and pongs to send, and the one that the driver has borrowed.
    packets: VecDeque<(Uuid, Vec<u8>)>,
    packet: Vec<u8>,
}

impl Links {
    fn find(&mut self, peer: Uuid) -> Option<&mut Link> {
        self.all.iter_mut().find(|link| link.peer == peer)
    }

    pub fn has(&self, peer: Uuid) -> bool {
        self.all.iter().any(|link| link.peer == peer)
    }

    pub fn path(&self, peer: Uuid) -> PeerPath {
        let link = self.all.iter().find(|link| link.peer == peer);
        link.map_or(PeerPath::Relay, |link| link.path)
    }

    /// An offer waits for the room's socket.
    pub fn poll_timeout(&self, can_signal: bool) -> Option<Time> {
        Time::earliest(self.all.iter().flat_map(|link| {
            let monitor = link.open.as_ref().map(|(_, it)| it.poll_timeout());
            [monitor, link.offer_at().filter(|_| can_signal)]
        }))
    }

    pub fn close(&mut self) {
        let aborts = self.all.drain(..).map(|it| LinkTransmit::Abort(it.peer));
        self.transmits = aborts.collect();
    }

    pub fn handle_signal(&mut self, now: Time, from: Uuid, signal: &Json) {
        if let (Some(link), Ok(signal)) = (self.find(from), serde_json::from_str(signal.as_str()))
            && link.takes(now, &signal)
        {
            self.transmits.push_back(LinkTransmit::Signal(from, signal));
        }
    }
}

impl Client {
    /// The STUN and TURN servers for links.
    pub fn ice_servers(&self) -> &[IceServer] {
        &self.links.ice_servers
    }

    /// The next thing to do with a link. There is none unless [`Direct`] allows links.
    pub fn poll_link_transmit(&mut self) -> Option<LinkTransmit<'_>> {
        let links = &mut self.links;
        if let Some((peer, packet)) = self.transport.poll_direct() {
            if let Some((_, monitor)) = links.find(peer).and_then(|link| link.open.as_mut()) {
                monitor.is_busy = true;
            }
            return Some(LinkTransmit::Packet(peer, packet));
        }
        if let Some(transmit) = links.transmits.pop_front() {
            return Some(transmit);
        }
        let peer;
        (peer, links.packet) = links.packets.pop_front()?;
        Some(LinkTransmit::Packet(peer, &links.packet))
    }

    /// Sends a link's signal to its peer. One that an outage loses is made up for by a later offer.
    pub fn send_link_signal(&mut self, peer: Uuid, signal: &Signal) {
        let json = serde_json::to_string(signal).ok();
        if let Some(json) = json.and_then(|it| it.parse().ok()) {
            self.links.has_signalled |= self.rooms.signal(peer, json).is_ok();
        }
    }

    /// Takes word that the connection to a peer is open on this path, or has moved to it.
    pub fn handle_link_open(&mut self, now: Time, peer: Uuid, path: PeerPath) {
        if let Some(link) = self.links.find(peer) {
            let monitor = link.open.take().map_or_else(Monitor::default, |it| it.1);
            link.open = Some((path, monitor));
            self.update_links(now);
        }
    }

    /// Takes a packet from the connection to a peer.
    pub fn handle_link_packet(&mut self, now: Time, peer: Uuid, bytes: &[u8]) {
        let (head, tail) = bytes.split_at(bytes.len().min(PING_LEN));
        match Packet::parse(head).map(|packet| packet.body) {
            Ok(Body::Ping(sent)) => {
                let mut pong = Packet::new(EVERYONE, EVERYONE, Body::Pong(sent)).to_vec();
                let micros = self.relay_round_trip().map(|it| it.as_micros() as u32);
                pong.extend(micros.into_iter().flat_map(u32::to_le_bytes));
                self.links.packets.push_back((peer, pong));
            }
            Ok(Body::Pong(sent)) => {
                let theirs = tail.first_chunk().map(|it| u32::from_le_bytes(*it));
                let theirs = theirs.map(|micros| Duration::from_micros(micros.into()));
                self.handle_pong(now, peer, Time::from_nanos(sent), theirs);
            }
            _ => self.handle_game_packet(now, Route::Direct(peer), bytes),
        }
        self.update(now);
    }

    fn relay_round_trip(&self) -> Option<Duration> {
        self.path.and(self.links.relay_round_trips.least())
    }

    /// The way through the relay is measured with no packet of its own, as the sum of its two legs.
    fn handle_pong(&mut self, now: Time, peer: Uuid, sent: Time, their_leg: Option<Duration>) {
        let relay = self.relay_round_trip().zip(their_leg);
        let Some(link) = self.links.find(peer) else {
            return;
        };
        if !link.carries {
            link.relay_loss = 1.0 - (1.0 - self.transport.loss(peer)).powi(2);
        }
        let relay = relay.map(|(ours, theirs)| (ours + theirs, link.relay_loss));
        if (link.open.as_mut()).is_some_and(|(_, it)| it.handle_pong(now, sent, relay)) {
            (link.progress_at, link.retry_after) = (Some(now), FIRST_RETRY);
            self.update_links(now);
        }
    }

    pub(super) fn handle_link_plan(&mut self, now: Time, plan: LinkPlan) {
        self.keep_links(now, |id| plan.peers.iter().any(|it| it.player_id == id));
        self.links.ice_servers = plan.ice_servers;
        for peer in plan.peers {
            if !self.links.has(peer.player_id) {
                self.links.all.push(Link::new(peer.player_id));
            }
            if let Some(link) = self.links.find(peer.player_id) {
                // A plan follows each return to the room, when a link that failed may work.
                (link.initiates, link.retry_after) = (peer.initiate, FIRST_RETRY);
            }
        }
        self.update_links(now);
    }

    /// Drops the links that led to, or from, a process that is gone.
    pub(super) fn handle_roster_for_links(&mut self, now: Time, me: Uuid, roster: &RelayRoster) {
        let epochs = Vec::from_iter(roster.peers.iter().map(|it| (it.player_id, it.epoch)));
        let before = std::mem::replace(&mut self.links.epochs, epochs.clone());
        let is_same = |id| epochs.iter().any(|it| it.0 == id && before.contains(it));
        self.keep_links(now, |id| is_same(me) && is_same(id));
    }

    fn keep_links(&mut self, now: Time, is_kept: impl Fn(Uuid) -> bool) {
        for link in self.links.all.extract_if(.., |link| !is_kept(link.peer)) {
            let peer = link.peer;
            self.links.transmits.push_back(LinkTransmit::Abort(peer));
            if link.carries {
                self.transport.set_direct(now, peer, false);
            }
            let is_seated = self.links.epochs.iter().any(|it| it.0 == peer);
            if link.path != PeerPath::Relay && is_seated {
                let path = PeerPath::Relay;
                self.events.push(Event::PeerPathChanged { peer, path });
            }
        }
    }

    /// Sends the offers and pings that are due, and moves each pair to its best path.
    pub(super) fn update_links(&mut self, now: Time) {
        for link in &mut self.links.all {
            let peer = link.peer;
            if self.has_roster && link.offer_at().is_some_and(|at| at <= now) {
                link.on_offered(now);
                self.links.transmits.push_back(LinkTransmit::Dial(peer));
            }
            if (link.open.as_mut()).is_some_and(|(_, monitor)| monitor.handle_timeout(now)) {
                let ping = Packet::new(EVERYONE, EVERYONE, Body::Ping(now.as_nanos()));
                self.links.packets.push_back((peer, ping.to_vec()));
            }
            let (path, carries) = link.choice();
            if std::mem::replace(&mut link.carries, carries) != carries {
                self.transport.set_direct(now, peer, carries);
            }
            if std::mem::replace(&mut link.path, path) != path {
                self.events.push(Event::PeerPathChanged { peer, path });
            }
        }
    }
}
