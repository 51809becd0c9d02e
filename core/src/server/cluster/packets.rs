//! Where a Neon packet goes: to the relay here, along its sender's route, or to wait for a name.

use std::time::Duration;

use super::lookup::{Found, IfFree, Name};
use super::ownership::Waiter;
use super::probe::Probe;
use super::routes::Client;
use super::wire::Message;
use super::{Cluster, Node, Phase};
use crate::GameId;
use crate::limits::{Bucket, Network, Rate};
use crate::neon::wire::{Body, Packet};
use crate::neon::{Refusal, RelayConfig};
use crate::random::Random;
use crate::{Peer, Time, Transport};

/// No request needs more, and what follows one is ignored.
const MAX_REQUEST_LEN: usize = 128;
/// Addresses share these at random, so that no number of them fills a table.
const BUDGETS: usize = 4096;
const BUDGET_PERIOD: Duration = Duration::from_secs(4);
/// How long after a node has come or gone its peers may still turn up here.
const STRAY_TIME: Duration = Duration::from_secs(60);

/// Limits the store's work for packets, whose source anyone can forge.
pub(super) struct LookupBudgets {
    buckets: Box<[Bucket]>,
    hasher: ahash::RandomState,
    requests: Rate,
    /// For one address and port whose packets are not requests.
    strays: Rate,
    /// The latest count of changes among the nodes, and when it was first seen.
    changes: (u64, Time),
}

impl LookupBudgets {
    pub fn new(config: &RelayConfig, random: &mut Random) -> Self {
        Self {
            buckets: vec![Bucket::default(); 2 * BUDGETS].into(),
            hasher: random.hasher(),
            requests: Rate::new(u64::from(config.max_peers_per_ip) * 2, BUDGET_PERIOD),
            strays: Rate::new(4, Duration::from_secs(1)),
            changes: (u64::MAX, Time::ZERO),
        }
    }

    pub fn note_changes(&mut self, now: Time, changes: u64) {
        if self.changes.0 != changes {
            self.changes = (changes, now);
        }
    }

    fn take_request(&mut self, now: Time, peer: &Peer) -> bool {
        let hash = self.hasher.hash_one(Network::from(peer.remote().ip()));
        self.buckets[hash as usize % BUDGETS].take(now, self.requests, 1)
    }

    fn take_stray(&mut self, now: Time, peer: &Peer) -> bool {
        let hash = self.hasher.hash_one(peer.remote());
        now < self.changes.1 + STRAY_TIME
            && self.buckets[BUDGETS + hash as usize % BUDGETS].take(now, self.strays, 1)
            && self.take_request(now, peer)
    }
}

impl Cluster {
    pub fn forwards_for(&self, peer: &Peer) -> bool {
        self.routes.of(&Client::Peer(*peer)).is_some()
    }
}

impl Node<'_, '_, '_> {
    /// Takes a packet from one of this node's peers. Returns whether it was accepted as a seated
    /// peer's.
    #[inline]
    pub fn handle_packet(&mut self, from: Peer, bytes: &[u8]) -> bool {
        if let Some(probe) = Probe::parse(bytes) {
            self.take_probe(from, probe);
            return false;
        } else if self.handle_request_packet(from, bytes) {
            return false;
        }
        if let Some(route) = self.cluster.routes.of(&Client::Peer(from)) {
            // A seat on another node ends one here, so of the two, the one here is the newer.
            if !self.games.is_seated(&from) {
                return self.forward_packet(route, bytes);
            }
            self.withdraw(route);
        }
        let is_accepted = self.play_packet(from, bytes);
        if !is_accepted {
            self.look_for_seat(from, bytes);
        }
        is_accepted
    }

    /// Returns whether the packet was a request whose answer depends on who owns its session.
    #[inline]
    pub(super) fn handle_request_packet(&mut self, from: Peer, bytes: &[u8]) -> bool {
        let Some((request, game)) =
            request(bytes).filter(|it| self.games.depends_on_session(&from, it.0))
        else {
            return false;
        };
        if self.cluster.owned.has(game) || self.cluster.budgets.take_request(self.cx.now, &from) {
            let registers = matches!(request, Body::HostRegister { .. })
                && self.cluster.phase == Phase::Serving;
            let waiter = Waiter::Packet(from, bytes[..bytes.len().min(MAX_REQUEST_LEN)].into());
            self.find(
                Name::Game(game),
                if registers {
                    IfFree::Claim
                } else {
                    IfFree::Leave
                },
                waiter,
            );
        } else {
            self.refuse_packet(from, game, Refusal::TooManyJoins);
        }
        true
    }

    /// A stock peer whose node has stopped or died goes on sending, and only its address says whose
    /// packets those are.
    #[inline(never)]
    fn look_for_seat(&mut self, from: Peer, bytes: &[u8]) {
        let may_be_seated = from.transport() == Transport::Udp
            && self.games.relay.is_open()
            && !self.games.relay.forbids_plaintext(&from)
            && !self.games.knows_peer(&from);
        if let Ok(packet) = Packet::parse(bytes)
            && may_be_seated
            && packet.body.requested_session().is_none()
            && self.cluster.budgets.take_stray(self.cx.now, &from)
        {
            self.find(
                Name::Address(from.remote()),
                IfFree::Leave,
                Waiter::Stray(from, packet.sender),
            );
        }
    }

    pub(super) fn take_stray(&mut self, peer: Peer, id: u8, found: Found) {
        if self.games.is_seated(&peer) || self.cluster.forwards_for(&peer) {
            return;
        }
        match found {
            Found::Here(game) => _ = self.rebind(game, peer),
            Found::Elsewhere(game, _) if let Some(key) = self.open_peer_route(peer, found) => {
                self.seat_route(key, peer, id);
                if let Some(route) = self.cluster.routes.get(key)
                    && let Some(owner) = route.owner()
                {
                    let rebind = Message::Rebind(game, route.origin(key));
                    self.send(owner, &rebind);
                }
            }
            _ => {}
        }
    }

    /// Takes the owner of the session that a request named.
    pub(super) fn take_found_packet(&mut self, from: Peer, bytes: &[u8], found: Found) {
        let Some((request, game)) = request(bytes) else {
            return;
        };
        match found {
            // Its WebSocket has closed meanwhile.
            _ if from
                .conn()
                .is_some_and(|conn| !self.edge.neon_sockets.has(conn)) => {}
            // Any seat that the peer has stays as it is, since anyone can send a request in its name.
            Found::Elsewhere(..) if from.proxy().is_none() => {
                match self.open_peer_route(from, found) {
                    Some(route) => self.send_packet(route, bytes),
                    None => self.refuse_packet(from, game, Refusal::ServerFull),
                }
            }
            // The game has just moved. The peer repeats its request, and that is led there.
            Found::Elsewhere(..) => {}
            Found::Unavailable if !self.games.is_return(request) => {
                self.refuse_packet(from, game, Refusal::Unavailable);
            }
            _ => _ = self.play_packet(from, bytes),
        }
    }

    fn open_peer_route(&mut self, peer: Peer, found: Found) -> Option<crate::collections::Key> {
        let (now, cluster) = (self.cx.now, &mut *self.cluster);
        let Found::Elsewhere(game, node) = found else {
            return None;
        };
        let owner = cluster.forwarder.nodes.channel_to(now, node)?;
        let has_room = cluster.routes.len()
            < self.cx.config.neon.max_peers as usize + self.edge.connections.len();
        has_room.then(|| {
            cluster
                .routes
                .open(now, Client::Peer(peer), game, Some(owner))
        })
    }

    fn refuse_packet(&mut self, peer: Peer, game: GameId, cause: Refusal) {
        self.with_games(|games, cx| games.relay.out.refuse(cx, peer, game.0, cause));
    }
}

/// If a packet is one of the three requests: that, and the game that it names.
#[inline]
fn request(bytes: &[u8]) -> Option<(Body<'_>, GameId)> {
    let body = Packet::parse(bytes).ok()?.body;
    Some((body, GameId(body.requested_session()?)))
}
