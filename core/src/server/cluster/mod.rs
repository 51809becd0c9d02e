//! The server as one node of a [cluster](crate::cluster).
//!
//! | File | Decides |
//! |---|---|
//! | `lease`, `nodes` | whether this node and the others are alive |
//! | `witnesses`, `probe` | whether its games go on while it has no lease |
//! | `lookup`, `owned`, `ownership` | who owns a game, and what is stored of it |
//! | `entry`, `packets` | where a request to enter a game goes |
//! | `routes`, `dialled` | forwarding, on the node that a client dialled |
//! | `remote`, `owner` | forwarding, on the game's owner |
//! | `moves` | how a running game goes to another node |
//! | `calls`, `matching` | what one node asks of another; lists and quick matches |
//! | `backend`, `bans` | where a call of the game's backend goes; who is banned |
//! | `tokens` | whether a connect token has been used |
//! | `channel`, `store`, `wire` | what goes through the broker |
//!
//! The router gives each input to a [`Node`] in place of the games, and gives the games' output to
//! a [`Forwarder`] as well as to the edge. Neither the edge nor a game knows of other nodes.

mod backend;
mod bans;
mod calls;
mod channel;
mod dialled;
mod entry;
mod lease;
mod lookup;
mod matching;
mod moves;
mod nodes;
mod owned;
mod owner;
mod ownership;
mod packets;
mod probe;
mod remote;
mod routes;
mod store;
mod tokens;
mod wire;
mod witnesses;

use std::collections::{BTreeMap, VecDeque};
use std::net::SocketAddr;
use std::time::Duration;

use calls::Caller;
use lease::Lease;
use lookup::Lookups;
use nodes::{ChannelId, Nodes};
use owned::Owned;
use ownership::Waiter;
pub(crate) use remote::Forwarder;
use routes::Routes;
use store::{Purpose, StoreClient};
use wire::{Message, NodeState, Origin};
use witnesses::Witnesses;

use super::delivery::Edge;
use super::game::{GameContext, Games};
use super::messages::ConnKey;
use super::{Action, Context, Event};
use crate::GameId;
use crate::cluster::{ClusterCounters, ClusterEvent, DropReason, NodeId, StoreResponse};
use crate::collections::Table;
use crate::random::Random;
use crate::{Config, Time};

/// How often a node looks at its lease, its channels and whatever has to be tried again.
const TICK: Duration = Duration::from_millis(250);
/// The pieces of work that one call to `handle_timeout` may do.
const STEPS_PER_CALL: usize = 32;

/// All that a server keeps because it is a node.
pub(crate) struct Cluster {
    me: NodeId,
    random: Random,
    store: StoreClient,
    lease: Lease,
    /// The term of the lease as last reported, if it was valid.
    term: Option<u64>,
    term_began: Time,
    witnesses: Witnesses,
    /// Whether other nodes may have taken games that have not been confirmed since.
    may_have_lost_games: bool,
    lookups: Lookups<Waiter>,
    owned: Owned,
    /// Ids that were claimed for a new game, and when to see whether one was made.
    claims: VecDeque<(Time, GameId)>,
    /// While games are being confirmed in a new term: the last one that was.
    confirming: Option<Option<GameId>>,
    routes: Routes,
    pub forwarder: Forwarder,
    entries: Table<ConnKey, entry::PendingEntry>,
    /// Other nodes' connections that have left a room, which still has answers for them.
    leavers: Vec<(ConnKey, GameId)>,
    /// Why each connection's input is held, as a set of [`Hold`].
    holds: Table<ConnKey, u8>,
    /// Those that have no answer yet.
    calls: BTreeMap<(ChannelId, u64), Caller>,
    next_call: u64,
    backend: backend::PendingCalls,
    bans: bans::BanSync,
    pools: matching::Pools,
    moves: moves::Moves,
    budgets: packets::LookupBudgets,
    phase: Phase,
    next_tick: Time,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Serving,
    Draining,
    /// Its games go to the store, until the deadline at most.
    Leaving(Time),
    Resigning,
    Left,
}

#[derive(Clone, Copy)]
enum Hold {
    /// It has asked to enter or leave a room, and has no answer yet.
    Entry,
    /// The owner of its room has not yet handled what it sent.
    Credit,
    /// It has had its share of a busy channel.
    Share,
    Move,
}

/// The cluster, with the rest of the server, for one call.
pub(crate) struct Node<'n, 'a, 'b> {
    pub cx: &'n mut Context<'a, 'b>,
    pub cluster: &'n mut Cluster,
    pub games: &'n mut Games,
    pub edge: Edge<'n>,
}

impl Cluster {
    pub fn new(config: &Config, now: Time, mut random: Random) -> Self {
        let me = NodeId::draw(&mut random);
        Self {
            me,
            store: StoreClient::default(),
            lease: Lease::new(me),
            term: None,
            term_began: now,
            witnesses: Witnesses::new(random.u64()),
            may_have_lost_games: false,
            lookups: Lookups::new(&mut random),
            owned: Owned::new(me),
            claims: VecDeque::new(),
            confirming: None,
            routes: Routes::new(&config.neon, &mut random),
            forwarder: Forwarder::new(Nodes::new(me, config), &mut random),
            entries: Table::new(&mut random),
            leavers: Vec::new(),
            holds: Table::new(&mut random),
            calls: BTreeMap::new(),
            next_call: 0,
            backend: Default::default(),
            bans: Default::default(),
            pools: matching::Pools::new(&mut random),
            moves: moves::Moves::default(),
            budgets: packets::LookupBudgets::new(&config.neon, &mut random),
            phase: Phase::Serving,
            next_tick: now,
            random,
        }
    }

    pub fn id(&self) -> NodeId {
        self.me
    }

    pub fn set_address(&mut self, address: SocketAddr) {
        self.witnesses.address = Some(address);
        self.forwarder.nodes.hasten_heartbeat();
    }

    pub fn has_lease(&self) -> bool {
        self.term.is_some()
    }

    /// Takes word that the process did not run for a time that the server's clock skips.
    pub fn add_absence(&mut self, now: Time, absence: Duration) {
        self.lease.add_absence(now, absence);
        if self.has_lease() && !self.lease.is_valid(now) {
            self.next_tick = now;
        }
    }

    /// Whether any client is here for a game elsewhere, or the reverse.
    pub fn is_forwarding(&self) -> bool {
        self.routes.seated() + self.forwarder.len() > 0 || self.moves.is_running()
    }

    pub fn has_left(&self) -> bool {
        self.phase == Phase::Left && self.poll_timeout().is_none()
    }

    /// The other nodes stay for good, so they do not count.
    pub fn entries(&self) -> usize {
        let ownership = self.lookups.len() + self.owned.len() + self.claims.len();
        let waits = self.entries.len() + self.leavers.len() + self.holds.len() + self.calls.len();
        ownership
            + waits
            + self.backend.len()
            + self.pools.entries()
            + self.routes.entries()
            + self.forwarder.entries()
            + self.moves.entries()
    }

    pub fn counters(&self) -> ClusterCounters {
        let nodes = &self.forwarder.nodes;
        ClusterCounters {
            has_lease: self.has_lease(),
            names: self.owned.len(),
            neighbours: nodes.living().count(),
            witnesses: self.witnesses.alive(),
            queued_bytes: nodes.queued_bytes(),
            ..nodes.counters.clone()
        }
    }

    #[inline]
    pub fn poll_timeout(&self) -> Option<Time> {
        let nodes = &self.forwarder.nodes;
        let has_work = nodes.has_output()
            || !nodes.closed.is_empty()
            || self.owned.can_write()
            || self.confirming.is_some()
            || !self.forwarder.saves.is_empty()
            || self.moves.can_step();
        match self.phase {
            Phase::Left => (nodes.next_heartbeat() == Time::ZERO).then_some(Time::ZERO),
            _ if has_work => Some(Time::ZERO),
            _ => Time::earliest([
                Some(self.next_tick.min(nodes.next_heartbeat())),
                self.store.oldest().map(|(_, at)| at),
                self.routes.poll_timeout(),
                self.owned.poll_timeout(),
                self.pools.poll_timeout(),
                self.claims.front().map(|&(at, _)| at),
            ]),
        }
    }

    fn state(&self) -> NodeState {
        match self.phase {
            Phase::Serving if self.has_lease() => NodeState::Ready,
            Phase::Left => NodeState::Gone,
            _ => NodeState::NotReady,
        }
    }
}

impl Node<'_, '_, '_> {
    /// Takes a message that another node published.
    pub fn handle_message(&mut self, bytes: &[u8]) {
        let Cluster {
            forwarder, lease, ..
        } = &mut *self.cluster;
        match forwarder.nodes.receive(self.cx.now, lease, bytes) {
            Ok(Some((from, received))) => {
                for messages in [&*received.reliable, received.unreliable] {
                    channel::messages(messages).for_each(|it| self.take_message(from, it));
                }
            }
            Ok(None) => {}
            Err(reason) => self.count_drop(reason),
        }
    }

    pub fn handle_store_response(&mut self, id: u64, response: StoreResponse) {
        let (now, cluster) = (self.cx.now, &mut *self.cluster);
        match cluster.store.take(id) {
            Some(Purpose::Lease) => {
                // The sooner the others know of a renewal, the sooner they can tell that it was the last.
                if matches!(response, StoreResponse::Written { .. }) {
                    cluster.forwarder.nodes.hasten_heartbeat();
                }
                (cluster.lease).handle_response(now, &mut cluster.store, response);
            }
            Some(Purpose::Watch(node)) => {
                let own = (&mut cluster.store, &cluster.lease);
                cluster
                    .forwarder
                    .nodes
                    .handle_response(now, own, node, response);
            }
            Some(Purpose::Lookup(key)) => {
                self.with_lookups(|it, cx| it.handle_response(cx, key, response))
            }
            Some(Purpose::Bans) => self.handle_bans_response(response),
            Some(Purpose::Save(game)) => self.handle_saved(game, response),
            Some(Purpose::Token(conn)) => self.handle_token_response(ConnKey(conn), response),
            None => {}
        }
        self.check_lease();
        self.sync_bans();
        self.finish_leaving();
    }

    pub fn handle_timeout(&mut self) {
        let now = self.cx.now;
        if self.cluster.phase == Phase::Left {
            return self.transmit();
        } else if self.cluster.next_tick <= now {
            self.tick();
        }
        for _ in 0..STEPS_PER_CALL {
            if let Some((id, _)) = self.cluster.store.oldest().filter(|&(_, at)| at <= now) {
                self.handle_store_response(id, StoreResponse::Failed);
            } else if !(self.clear_closed_channel()
                | self.step_routes()
                | self.step_ownership()
                | self.step_moves()
                | self.step_pools())
            {
                break;
            }
        }
        self.finish_leaving();
        self.finish_call();
        self.transmit();
    }

    /// Admits no more games, and moves those that are here.
    pub fn drain(&mut self) {
        if self.cluster.phase == Phase::Serving {
            self.enter_phase(Phase::Draining);
        }
    }

    /// Gives up the lease, once the store has every game as it stands.
    pub fn leave(&mut self) {
        self.enter_phase(Phase::Leaving(self.cx.now + moves::LEAVING_TIME));
    }

    /// Acts on what the call has learned, and hands the driver what it has caused.
    #[inline]
    pub fn finish_call(&mut self) {
        self.take_saves();
        while let Some(progress) = self.cluster.lookups.progress.pop_front() {
            self.take_progress(progress);
        }
        self.forget_unseated();
        self.send_listings();
        self.check_pools();
        while let Some(request) = self.cluster.store.unsent.pop_front() {
            (self.cx.actions)(Action::Ask(&request));
        }
        while let Some(event) = self.cluster.forwarder.nodes.events.pop() {
            self.report(event);
        }
    }

    fn tick(&mut self) {
        let (now, cluster) = (self.cx.now, &mut *self.cluster);
        cluster.next_tick = now + TICK;
        let nodes = &mut cluster.forwarder.nodes;
        let watcher = nodes.watcher(now, cluster.lease.watcher());
        cluster.lease.tick(now, &mut cluster.store, watcher);
        nodes.tick(now, &mut cluster.store);
        cluster.budgets.note_changes(now, nodes.changes);
        cluster.owned.tick();
        cluster.moves.tick();
        self.with_lookups(Lookups::tick);
        self.check_lease();
        self.probe_witnesses();
        self.check_promises();
        self.repeat_waiters(|_| true);
        self.sync_bans();
        self.look_for_games_to_move();
    }

    fn transmit(&mut self) {
        let (now, state, cluster) = (self.cx.now, self.cluster.state(), &mut *self.cluster);
        let (nodes, actions) = (&mut cluster.forwarder.nodes, &mut *self.cx.actions);
        nodes.transmit(|to, message| actions(Action::Publish { to, message }));
        if nodes.next_heartbeat() <= now {
            let message = nodes.heartbeat(now, &cluster.lease, state, cluster.witnesses.address);
            actions(Action::Publish {
                to: NodeId::ALL,
                message,
            });
        }
    }

    fn check_lease(&mut self) {
        let cluster = &mut *self.cluster;
        let term = cluster
            .lease
            .is_valid(self.cx.now)
            .then_some(cluster.lease.term);
        let old = std::mem::replace(&mut cluster.term, term);
        if old == term || matches!(cluster.phase, Phase::Resigning | Phase::Left) {
            return;
        }
        cluster.forwarder.nodes.hasten_heartbeat();
        (cluster.confirming, cluster.term_began) = (Some(None), self.cx.now);
        let node = cluster.me;
        self.report(
            term.map_or(ClusterEvent::LeaseLost, |_| ClusterEvent::LeaseGained {
                node,
            }),
        );
    }

    fn enter_phase(&mut self, phase: Phase) {
        self.cluster.phase = phase;
        self.cluster.forwarder.nodes.hasten_heartbeat();
        self.look_for_games_to_move();
    }

    #[inline]
    fn take_message(&mut self, from: ChannelId, bytes: &[u8]) {
        let Some((message, body)) = Message::read(bytes) else {
            return self.count_drop(DropReason::Malformed);
        };
        match message {
            // Its games stay as they were stored. The sender learns that from the last heartbeat.
            Message::Input(..) | Message::Gone(_) | Message::Rebind(..)
                if self.games.are_handed_on() => {}
            Message::Input(_, Origin::Conn(route)) => self.take_request(from, route, body),
            Message::Input(game, origin) => self.take_packet(from, game, origin, body),
            Message::Gone(origin) => self.take_gone(from, origin),
            Message::Rebind(game, origin) => self.take_rebind(from, game, origin),
            Message::Adopt(game) => self.adopt(game, Some(from)),
            Message::Adopted => self.cluster.moves.handle_adopted(),
            Message::Output(routes, sender) => self.deliver(from, &routes, sender, body),
            Message::Behind { sender, bytes } => self.charge_for_slow_reader(sender, bytes),
            Message::NoSeat { route, has_game } => self.take_no_seat(from, route, has_game),
            Message::Done {
                route,
                has_game,
                cost,
            } => self.take_done(from, route, has_game, cost),
            Message::Credit {
                route,
                weight,
                cost,
            } => self.take_credit(from, route, weight, cost),
            Message::Pause(routes) => self.pause_routes(from, &routes),
            Message::Moved { routes, to } => self.redirect_routes(from, &routes, to),
            Message::Resume(routes) => self.resume_routes(from, &routes),
            Message::Call(id) => self.take_call(from, id, body),
            Message::Answer(id) => self.take_answer(from, id, body),
            Message::Listing => self.take_listing(from, body),
        }
    }

    /// Clears up one of the things that an ended channel carried, if there is one.
    fn clear_closed_channel(&mut self) -> bool {
        let cluster = &mut *self.cluster;
        let Some(&channel) = cluster.forwarder.nodes.closed.front() else {
            return false;
        };
        if let Some((&(_, id), _)) = cluster
            .calls
            .range((channel, 0)..=(channel, u64::MAX))
            .next()
        {
            self.take_answer(channel, id, &[]);
        } else if let Some(route) = cluster.routes.first_on(channel) {
            self.lose_owner(route);
        } else if let Some(route) = cluster.forwarder.first_on(channel) {
            self.take_gone(channel, Origin::Conn(route));
        } else {
            cluster.forwarder.nodes.closed.pop_front();
        }
        true
    }

    fn hold(&mut self, conn: ConnKey, reason: Hold) {
        let reasons = self.cluster.holds.get_or_insert_with(conn, || 0);
        if std::mem::replace(reasons, *reasons | 1 << reason as u8) == 0 {
            self.edge.connections.hold_input(conn);
        }
    }

    fn release(&mut self, conn: ConnKey, reason: Hold) {
        if let Some(reasons) = self.cluster.holds.get_mut(&conn) {
            *reasons &= !(1 << reason as u8);
            if *reasons == 0 {
                self.cluster.holds.remove(&conn);
                self.edge.connections.release_input(self.cx, conn);
            }
        }
    }

    #[inline]
    fn with_games<T>(&mut self, call: impl FnOnce(&mut Games, &mut GameContext<'_>) -> T) -> T {
        let remote = Some(&mut self.cluster.forwarder);
        self.edge
            .with_games(self.cx, remote, |cx| call(self.games, cx))
    }

    fn send(&mut self, to: ChannelId, message: &Message<'_>) {
        self.cluster.forwarder.nodes.send(to, message);
    }

    fn count_drop(&mut self, reason: DropReason) {
        self.cluster.forwarder.nodes.counters.drops.add(reason, 1);
    }

    fn report(&mut self, event: ClusterEvent) {
        (self.cx.actions)(Action::Event(Event::Cluster(event)));
    }
}
