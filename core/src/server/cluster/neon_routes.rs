//! Neon peers whose session is on another node, and those of other nodes whose session is here.
//!
//! The owner's relay decides everything, with the peer's true address and transport, as it does for
//! its own peers. A route only carries packets, and learns from them whether its peer has a seat.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::cluster::{DropReason, Header, NodeId, Postbox, Stranger};
use crate::collections::{Key, Slab, Table, Timers};
use crate::limits::{Bucket, Network, Rate, Traffic};
use crate::neon::RelayConfig;
use crate::neon::wire::{Body, CLIENT_IDS, EVERYONE, HOST, Packet};
use crate::random::Random;
use crate::server::Context;
use crate::server::game::Games;
use crate::{Action, CounterSet, Peer, Time};

/// How long a route waits for an accept. The owner gives up sooner.
const UNSEATED_TIMEOUT: Duration = Duration::from_secs(10);
/// Addresses share these at random, so that no number of them fills a table.
const LOOKUP_BUDGETS: usize = 4096;
const LOOKUP_PERIOD: Duration = Duration::from_secs(4);
const ROUTES_PER_CALL: usize = 128;

struct Route {
    peer: Peer,
    owner: NodeId,
    seat: Option<Seat>,
    used_at: Time,
    traffic: Traffic,
    timer: Option<Time>,
}

struct Seat {
    id: u8,
    in_room: bool,
    /// For a host: the clients that it has heard from, and not seen leave.
    clients: BTreeSet<u8>,
}

pub(crate) struct Routes {
    routes: Slab<Route>,
    keys: Table<(Peer, NodeId), Key>,
    seated: Table<Peer, Key>,
    by_owner: BTreeSet<(NodeId, Key)>,
    timers: Timers<Key>,
    /// Nothing is sent from then on.
    pub lease_ends: Time,
    pub postbox: Postbox,
    pub drops: CounterSet<DropReason>,
    allowances: [[Rate; 2]; 2],
    seated_timeout: Duration,
    capacity: usize,
    lookups: (Box<[Bucket]>, Rate, ahash::RandomState),
    peers: Vec<Peer>,
    addressees: Vec<Key>,
}

impl Routes {
    pub fn new(node: NodeId, config: &RelayConfig, relay: &Games, random: &mut Random) -> Self {
        let lookup_rate = Rate::new(u64::from(config.max_peers_per_ip) * 2, LOOKUP_PERIOD);
        let budgets = vec![Bucket::default(); LOOKUP_BUDGETS].into();
        Self {
            routes: Slab::default(),
            keys: Table::new(random),
            seated: Table::new(random),
            by_owner: BTreeSet::new(),
            timers: Timers::default(),
            lease_ends: Time::ZERO,
            postbox: Postbox::new(node),
            drops: CounterSet::default(),
            allowances: relay.greatest_allowances(),
            seated_timeout: UNSEATED_TIMEOUT + Duration::from_secs(config.peer_timeout_secs.into()),
            capacity: config.max_peers as usize,
            lookups: (budgets, lookup_rate, random.hasher()),
            peers: Vec::new(),
            addressees: Vec::new(),
        }
    }

    #[inline]
    pub fn seated(&self) -> usize {
        self.seated.len()
    }

    #[inline]
    pub fn is_seated(&self, peer: &Peer) -> bool {
        self.seated() > 0 && self.seated.get(peer).is_some()
    }

    pub fn entries(&self) -> usize {
        let indexes = self.keys.len() + self.seated.len() + self.by_owner.len();
        self.routes.len() + indexes + self.timers.len()
    }

    /// Whether the peer's address may cause one more question to the store.
    pub fn may_look_up(&mut self, now: Time, peer: &Peer) -> bool {
        let (budgets, rate, hasher) = &mut self.lookups;
        let hash = hasher.hash_one(Network::from(peer.remote().ip()));
        budgets[hash as usize % LOOKUP_BUDGETS].take(now, *rate, 1)
    }

    /// Takes a request to its owner, unless the table is full. Any seat that the peer has stays as
    /// it is, since anyone can send a request in its name.
    pub fn apply(
        &mut self,
        cx: &mut Context<'_, '_>,
        peer: Peer,
        owner: NodeId,
        bytes: &[u8],
    ) -> bool {
        let known = self.keys.get(&(peer, owner)).copied();
        let key = known.or_else(|| self.open(cx.now, peer, owner));
        key.map(|key| self.send(cx, key, Header::From, bytes))
            .is_some()
    }

    /// Passes on a packet from a peer with a seat, and returns whether it gave that seat's id.
    pub fn forward(&mut self, cx: &mut Context<'_, '_>, peer: &Peer, bytes: &[u8]) -> Option<bool> {
        let key = *self.seated.get(peer)?;
        let route = self.routes.get_mut(key)?;
        let (seat, packet) = (route.seat.as_ref()?, Packet::parse(bytes).ok()?);
        // The owner has the exact limit. This one keeps a flood off the broker.
        let allowance = self.allowances[usize::from(seat.id == HOST || seat.in_room)];
        if !route.traffic.charge(cx.now, allowance, bytes.len()) {
            self.drops.add(DropReason::RateLimited, 1);
            return Some(false);
        }
        let is_genuine = packet.sender == seat.id;
        self.send(cx, key, Header::From, bytes);
        if is_genuine && packet.body == Body::DisconnectNotice {
            self.unseat(key);
        }
        Some(is_genuine)
    }

    /// Tells the owner that a peer has closed its socket, or has a seat elsewhere.
    pub fn withdraw(&mut self, cx: &mut Context<'_, '_>, peer: &Peer) {
        if let Some(&key) = self.seated.get(peer) {
            self.send(cx, key, Header::Gone, &[]);
            self.unseat(key);
        }
    }

    /// Sends a packet from an owner to some of its routes. Returns the peer that it seats, if any.
    pub fn deliver(
        &mut self,
        cx: &mut Context<'_, '_>,
        owner: NodeId,
        to: &[Key],
        bytes: &[u8],
    ) -> Option<Peer> {
        let (packet, mut accepted) = (Packet::parse(bytes).ok()?, None);
        self.peers.clear();
        for &key in to.iter().take(usize::from(u8::MAX)) {
            let Some(route) = self.routes.get_mut(key).filter(|it| it.owner == owner) else {
                continue;
            };
            route.used_at = cx.now;
            self.peers.push(route.peer);
            match (packet.body, &mut route.seat) {
                (
                    Body::ConnectAccept {
                        client, session, ..
                    },
                    _,
                ) => {
                    accepted = self.seat(cx, key, client, session < 0);
                }
                (Body::DisconnectNotice, _) if packet.sender <= HOST => self.unseat(key),
                (Body::DisconnectNotice, Some(seat)) => _ = seat.clients.remove(&packet.sender),
                (_, Some(seat)) if seat.id == HOST && CLIENT_IDS.contains(&packet.sender) => {
                    seat.clients.insert(packet.sender);
                }
                _ => {}
            }
        }
        if !self.peers.is_empty() {
            let to = &self.peers;
            (cx.actions)(Action::Datagram { to, bytes });
        }
        accepted
    }

    /// Sends one of the relay's packets once to each node that has a recipient, and returns the
    /// recipients that are here.
    pub fn export(&mut self, cx: &mut Context<'_, '_>, to: &[Peer], bytes: &[u8]) -> &[Peer] {
        self.peers.clear();
        self.peers.extend(to);
        while let Some((node, _)) = self.peers.iter().find_map(Peer::route) {
            self.addressees.clear();
            self.peers.retain(|peer| {
                let route = peer.route().filter(|route| route.0 == node);
                self.addressees.extend(route.map(|(_, key)| key));
                route.is_none()
            });
            if cx.now < self.lease_ends {
                let header = Header::To(self.addressees.as_slice().into());
                self.postbox.send(node, header, bytes, cx.actions);
            } else {
                self.drops.add(DropReason::NoLease, 1);
            }
        }
        &self.peers
    }

    /// Ends some of a dead owner's routes, as its relay would have on stopping. Returns whether any
    /// may be left.
    pub fn mourn(&mut self, cx: &mut Context<'_, '_>, owner: NodeId) -> bool {
        for _ in 0..ROUTES_PER_CALL {
            let next = self.by_owner.range((owner, Key::MIN)..).next();
            let Some(&(_, key)) = next.filter(|entry| entry.0 == owner) else {
                return false;
            };
            let Some((peer, Some(seat))) = self.close(key) else {
                continue;
            };
            let is_client = seat.id != HOST && !seat.in_room;
            let last = if is_client { HOST } else { EVERYONE };
            for gone in seat.clients.into_iter().chain([last]) {
                let bytes = &Packet::new(gone, EVERYONE, Body::DisconnectNotice).to_vec();
                (cx.actions)(Action::Datagram { to: &[peer], bytes });
            }
        }
        true
    }

    pub fn poll_timeout(&self) -> Option<Time> {
        self.timers.next()
    }

    pub fn handle_timeout(&mut self, now: Time) {
        for _ in 0..ROUTES_PER_CALL {
            let Some(key) = self.timers.pop_due(now) else {
                return;
            };
            let Some(route) = self.routes.get_mut(key) else {
                continue;
            };
            let timeout = (route.seat.as_ref()).map_or(UNSEATED_TIMEOUT, |_| self.seated_timeout);
            match route.used_at + timeout {
                at if at <= now => _ = self.close(key),
                at => self.timers.set(key, &mut route.timer, Some(at)),
            }
        }
    }

    fn send(
        &mut self,
        cx: &mut Context<'_, '_>,
        key: Key,
        header: fn(Stranger) -> Header<'static>,
        bytes: &[u8],
    ) {
        let Some(route) = self.routes.get_mut(key) else {
            return;
        };
        route.used_at = cx.now;
        if self.lease_ends <= cx.now {
            return self.drops.add(DropReason::NoLease, 1);
        }
        let stranger = Stranger {
            route: key,
            remote: route.peer.remote(),
            transport: route.peer.transport(),
        };
        (self.postbox).send(route.owner, header(stranger), bytes, cx.actions);
    }

    fn open(&mut self, now: Time, peer: Peer, owner: NodeId) -> Option<Key> {
        (self.routes.len() < self.capacity).then_some(())?;
        let key = self.routes.insert(Route {
            peer,
            owner,
            seat: None,
            used_at: now,
            traffic: Traffic::default(),
            timer: None,
        });
        self.keys.insert((peer, owner), key);
        self.by_owner.insert((owner, key));
        let timer = &mut self.routes.get_mut(key)?.timer;
        self.timers.set(key, timer, Some(now + UNSEATED_TIMEOUT));
        Some(key)
    }

    fn seat(&mut self, cx: &mut Context<'_, '_>, key: Key, id: u8, in_room: bool) -> Option<Peer> {
        let peer = self.routes.get(key)?.peer;
        if self.seated.get(&peer) != Some(&key) {
            self.withdraw(cx, &peer);
            self.seated.insert(peer, key);
        }
        let seat = &mut self.routes.get_mut(key)?.seat;
        let clients = seat.take().map(|old| old.clients).filter(|_| id == HOST);
        *seat = Some(Seat {
            id,
            in_room,
            clients: clients.unwrap_or_default(),
        });
        Some(peer)
    }

    fn unseat(&mut self, key: Key) {
        if let Some(route) = self.routes.get_mut(key)
            && route.seat.take().is_some()
        {
            self.seated.remove(&route.peer);
        }
    }

    fn close(&mut self, key: Key) -> Option<(Peer, Option<Seat>)> {
        let mut route = self.routes.remove(key)?;
        self.keys.remove(&(route.peer, route.owner));
        self.by_owner.remove(&(route.owner, key));
        self.timers.set(key, &mut route.timer, None);
        if route.seat.is_some() {
            self.seated.remove(&route.peer);
        }
        Some((route.peer, route.seat))
    }
}
