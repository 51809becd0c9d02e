//! How a running game leaves this node, and how it arrives at another.
//!
//! In a planned move no client loses its connection or a reliable message:
//!
//! 1. The owner has every connection's input held, and waits until all that was on its way has come.
//! 2. It takes the game out, tells the clients' nodes where their routes lead now, and waits until
//!    they have all that the game said.
//! 3. It writes the game to the store, with its clients and the next owner's name.
//! 4. The next owner loads it, seats the clients and lets their input go on.
//!
//! Games move a batch at a time, no faster than their next owners load them.

use std::collections::BTreeMap;
use std::time::Duration;

use super::calls::{Call, Caller};
use super::dialled::departure_of;
use super::lookup::{IfFree, Name};
use super::nodes::ChannelId;
use super::owner::remote_peer;
use super::ownership::Waiter;
use super::routes::{Client, RouteState};
use super::wire::{GameHeader, Message, MovedClient, Origin, SeatId};
use super::{Hold, Node, Phase};
use crate::cluster::{ClusterEvent, NodeId};
use crate::collections::Key;
use crate::server::game::{Attachment, Attachments};
use crate::server::messages::Refusal;
use crate::{Game, GameError, GameId, Peer};

/// How long a node that is stopping tries to leave its games in the store.
pub(super) const LEAVING_TIME: Duration = Duration::from_secs(5);
/// Games that are paused together.
const BATCH: usize = 16;

#[derive(Default)]
pub(super) struct Moves {
    /// The games of steps 1 and 2, each with its next owner.
    batch: BTreeMap<GameId, NodeId>,
    /// Those of step 2, as they will be stored.
    taken_out: Vec<(GameId, GameHeader, Vec<u8>)>,
    pub awaited_answers: usize,
    /// Whether step 1 waits for the store to confirm something to a client.
    pub awaits_saves: bool,
    /// The games of step 3.
    storing: BTreeMap<GameId, NodeId>,
    /// How many of step 4 have been handed over since the last tick. More games would only be paused
    /// while they wait behind those.
    unadopted: usize,
    /// While there may be games to move: the last one that was looked at.
    cursor: Option<Option<GameId>>,
    /// Lookups that start again once their game has left, or has been confirmed in a new term.
    pub waiters: Vec<(GameId, Name, IfFree, Waiter)>,
}

impl Moves {
    pub fn has(&self, game: GameId) -> bool {
        self.batch.contains_key(&game)
    }

    pub fn is_running(&self) -> bool {
        !self.batch.is_empty() || !self.storing.is_empty()
    }

    pub fn entries(&self) -> usize {
        self.batch.len() + self.storing.len() + self.waiters.len()
    }

    /// A next owner may have died, so none is waited for beyond a tick.
    pub fn tick(&mut self) {
        (self.awaits_saves, self.unadopted) = (false, 0);
    }

    pub fn handle_adopted(&mut self) {
        self.unadopted = self.unadopted.saturating_sub(1);
    }

    pub fn can_step(&self) -> bool {
        match self.batch.is_empty() {
            true => self.cursor.is_some() && self.storing.len() + self.unadopted < BATCH,
            false => self.awaited_answers == 0 && !self.awaits_saves,
        }
    }
}

/// Routes, by the channel to their node.
type RoutesByChannel = BTreeMap<ChannelId, Vec<Key>>;

impl Node<'_, '_, '_> {
    pub(super) fn look_for_games_to_move(&mut self) {
        let cluster = &mut *self.cluster;
        let can_move = cluster.has_lease()
            && cluster.lease.reaches_store()
            && cluster.forwarder.nodes.choose(&[], false).is_some();
        if cluster.phase == Phase::Draining && can_move {
            cluster.moves.cursor.get_or_insert(None);
        }
    }

    /// Takes the next step of a move, if one can be taken.
    pub(super) fn step_moves(&mut self) -> bool {
        let moves = &self.cluster.moves;
        match (moves.batch.is_empty(), moves.taken_out.is_empty()) {
            _ if !moves.can_step() => return false,
            (true, _) => self.pause_batch(),
            (false, true) => self.take_batch_out(),
            (false, false) => self.store_batch(),
        }
        true
    }

    fn pause_batch(&mut self) {
        let mut routes = RoutesByChannel::new();
        for _ in 0..BATCH {
            let cluster = &mut *self.cluster;
            let next = cluster
                .moves
                .cursor
                .and_then(|cursor| cluster.owned.after(cursor));
            cluster.moves.cursor = next.filter(|_| cluster.phase == Phase::Draining).map(Some);
            let Some(Some(game)) = cluster.moves.cursor else {
                break;
            };
            let to = cluster.forwarder.nodes.choose(&game.0.to_be_bytes(), false);
            let Some(to) = to.filter(|_| self.games.has(game)) else {
                continue;
            };
            cluster.moves.batch.insert(game, to);
            for attachment in self.games.attachments(game) {
                match attachment {
                    Attachment::Conn(_, conn)
                        if let Some(remote) = self.cluster.forwarder.get(conn) =>
                    {
                        routes.entry(remote.channel).or_default().push(remote.route);
                    }
                    Attachment::Conn(_, conn) => self.hold(conn, Hold::Move),
                    Attachment::Peer(..) => {}
                }
            }
        }
        for (channel, routes) in routes {
            self.send_and_await(channel, &Message::Pause(routes));
        }
    }

    fn take_batch_out(&mut self) {
        let moves = &mut self.cluster.moves;
        moves.awaits_saves = moves
            .batch
            .keys()
            .any(|&game| self.games.awaits_save(game, None));
        if moves.awaits_saves {
            return;
        }
        let mut routes = BTreeMap::<(ChannelId, NodeId), Vec<Key>>::new();
        for (game, to) in self.cluster.moves.batch.clone() {
            let Some((record, attachments)) = self.take_out(game) else {
                self.cluster.moves.batch.remove(&game);
                self.finish_move(game);
                continue;
            };
            let mut header = GameHeader {
                owner: Some(to),
                ..GameHeader::default()
            };
            for attachment in attachments {
                let Some((client, channel)) = self.detach(game, attachment) else {
                    continue;
                };
                match channel {
                    Some(channel) => routes
                        .entry((channel, to))
                        .or_default()
                        .push(client.origin.route()),
                    None => {
                        let owner = self.cluster.forwarder.nodes.channel_to(self.cx.now, to);
                        self.await_move(client.origin.route(), owner);
                    }
                }
                header.clients.push(client);
            }
            self.cluster.moves.taken_out.push((game, header, record));
        }
        for ((channel, to), routes) in routes {
            self.send_and_await(channel, &Message::Moved { routes, to });
        }
    }

    fn store_batch(&mut self) {
        let cluster = &mut *self.cluster;
        for (game, header, record) in cluster.moves.taken_out.drain(..) {
            cluster.owned.hand_over(game, header, &record);
        }
        let batch = std::mem::take(&mut cluster.moves.batch);
        cluster.moves.storing.extend(
            batch
                .into_iter()
                .filter(|&(game, _)| cluster.owned.has(game)),
        );
    }

    /// Takes word that a game is no longer this node's.
    pub(super) fn finish_move(&mut self, game: GameId) {
        let cluster = &mut *self.cluster;
        if let Some(to) = cluster.moves.storing.remove(&game)
            && let Some(channel) = cluster.forwarder.nodes.channel_to(self.cx.now, to)
        {
            cluster.forwarder.nodes.counters.games_moved += 1;
            cluster.moves.unadopted += 1;
            self.send(channel, &Message::Adopt(game));
        }
        self.repeat_waiters(|it| it == game);
    }

    pub(super) fn repeat_waiters(&mut self, is_for: impl Fn(GameId) -> bool) {
        let waiters = self.cluster.moves.waiters.extract_if(.., |it| is_for(it.0));
        for (_, name, if_free, waiter) in waiters.collect::<Vec<_>>() {
            self.find(name, if_free, waiter);
        }
    }

    fn send_and_await(&mut self, channel: ChannelId, message: &Message<'_>) {
        self.send(channel, message);
        self.cluster.moves.awaited_answers += 1;
        self.call(Some(channel), Call::Ping, Caller::Move);
    }

    /// Removes a game without a word to anyone, and returns its record and its clients.
    fn take_out(&mut self, game: GameId) -> Option<(Vec<u8>, Vec<Attachment>)> {
        for attachment in self.games.attachments(game) {
            // A new code that is still being claimed would come too late.
            if let Attachment::Conn(_, conn) = attachment {
                self.refuse_entry(conn, Refusal::unavailable());
            }
        }
        let attachments = self.games.attachments(game);
        Some((
            self.with_games(|games, cx| games.take_out(cx, game))?
                .to_bytes(),
            attachments,
        ))
    }

    /// Says how any node can name a client of a game that has been taken out. One of this node gets
    /// a route for that. For one of another node, this returns the channel there.
    fn detach(
        &mut self,
        game: GameId,
        attachment: Attachment,
    ) -> Option<(MovedClient, Option<ChannelId>)> {
        let (now, cluster) = (self.cx.now, &mut *self.cluster);
        let (seat, channel, origin) = match attachment {
            Attachment::Conn(player, conn) => match cluster.forwarder.remove(conn) {
                Some(remote) => (
                    SeatId::Player(player),
                    Some(remote.channel),
                    Origin::Conn(remote.route),
                ),
                None => {
                    let route = cluster.routes.open(now, Client::Conn(conn), game, None);
                    (SeatId::Player(player), None, Origin::Conn(route))
                }
            },
            Attachment::Peer(id, peer) => match peer.proxy() {
                Some((node, route)) => {
                    let channel = cluster.forwarder.nodes.living_channel(NodeId(node))?;
                    (
                        SeatId::Neon(id),
                        Some(channel),
                        Origin::of_peer(route, &peer),
                    )
                }
                None => {
                    let route = cluster.routes.open(now, Client::Peer(peer), game, None);
                    self.seat_route(route, peer, id);
                    (SeatId::Neon(id), None, Origin::of_peer(route, &peer))
                }
            },
        };
        let node = channel.map_or(self.cluster.me, |it| it.node);
        Some((MovedClient { seat, node, origin }, channel))
    }

    /// Takes a game out at once. Its connections are closed, and its peers look for its next owner.
    pub(super) fn evict(&mut self, game: GameId) -> Option<Vec<u8>> {
        let (record, attachments) = self.take_out(game)?;
        for attachment in attachments {
            match self.detach(game, attachment) {
                Some((client, Some(channel))) => {
                    let route = client.origin.route();
                    self.send(
                        channel,
                        &Message::NoSeat {
                            route,
                            has_game: false,
                        },
                    );
                }
                Some((client, None)) => self.lose_owner(client.origin.route()),
                None => {}
            }
        }
        Some(record)
    }

    /// Stops a game here, and leaves it in the store for whichever node its players come back to.
    fn put_away(&mut self, game: GameId) {
        if let Some(record) = self.evict(game) {
            self.cluster
                .owned
                .hand_over(game, GameHeader::default(), &record);
        }
    }

    /// Without the lease, another node takes a game as soon as one of its players asks there, so it
    /// must not go on here as well. One with members does not wait to be sure of that if some of them
    /// are on other nodes, or if this process has been absent.
    pub(super) fn review_suspension(&mut self, game: GameId) {
        let cluster = &mut *self.cluster;
        let term = Some(cluster.lease.term).filter(|_| cluster.lease.is_valid(self.cx.now));
        if term.is_some_and(|term| cluster.owned.is_confirmed(game, term)) {
            return;
        }
        let is_remote = |attachment: &Attachment| match *attachment {
            Attachment::Conn(_, conn) => cluster.forwarder.has(conn),
            Attachment::Peer(_, peer) => peer.proxy().is_some(),
        };
        let is_in_doubt = || {
            cluster.lease.ran_out_in_absence() || self.games.attachments(game).iter().any(is_remote)
        };
        if cluster.may_have_lost_games || self.games.has_members(game) && is_in_doubt() {
            self.put_away(game);
        }
    }

    /// Loads a game, and seats the clients that wait for it. Returns whether its record could be read.
    pub(super) fn arrive(&mut self, game: GameId, record: &[u8], clients: &[MovedClient]) -> bool {
        let mut routes = RoutesByChannel::new();
        let (mut attachments, mut own_routes) = (Vec::new(), Vec::new());
        for client in clients {
            let (cluster, route) = (&mut *self.cluster, client.origin.route());
            let channel = cluster.forwarder.nodes.living_channel(client.node);
            let own = cluster
                .routes
                .get(route)
                .filter(|it| client.node == cluster.me && it.game == game);
            attachments.push(match (client.seat, own.map(|it| it.client), channel) {
                (SeatId::Player(player), Some(Client::Conn(conn)), _) => {
                    Attachment::Conn(player, conn)
                }
                (SeatId::Neon(id), Some(Client::Peer(peer)), _) => Attachment::Peer(id, peer),
                (SeatId::Player(player), None, Some(channel)) => {
                    Attachment::Conn(player, cluster.forwarder.find_or_add(channel, route))
                }
                (SeatId::Neon(id), None, Some(_))
                    if let Some(peer) = remote_peer(client.node, client.origin) =>
                {
                    Attachment::Peer(id, peer)
                }
                _ => continue,
            });
            match channel {
                Some(channel) => routes.entry(channel).or_default().push(route),
                None => own_routes.push(route),
            }
        }
        let conn = |id| {
            attachments.iter().find_map(|it| match *it {
                Attachment::Conn(player, conn) if player == id => Some(conn),
                _ => None,
            })
        };
        // After a death, the peers that dialled this address before can go on at once.
        let peer = |id, udp: Option<Peer>| {
            attachments
                .iter()
                .find_map(|it| match *it {
                    Attachment::Peer(seat, peer) if seat == id => Some(peer),
                    _ => None,
                })
                .or(udp)
        };
        let outcome = Game::from_bytes(record).and_then(|stored| match stored.id() == game {
            true => self.with_games(|games, cx| {
                games.import(
                    cx,
                    stored,
                    &Attachments {
                        conn: &conn,
                        peer: &peer,
                    },
                )
            }),
            false => Err(GameError::InUse),
        });
        for attachment in &attachments {
            if let Attachment::Conn(_, conn) = *attachment {
                self.cluster.forwarder.unseated.push(conn);
            }
        }
        let room = self.games.room_ref(game);
        if let Err(error) = outcome {
            self.report(ClusterEvent::GameUnreadable);
            if let GameError::Newer(_) = error {
                self.cluster
                    .owned
                    .hand_over(game, GameHeader::default(), record);
            }
            own_routes
                .into_iter()
                .for_each(|route| self.lose_owner(route));
            for (channel, route) in routes
                .iter()
                .flat_map(|(&channel, all)| all.iter().map(move |&it| (channel, it)))
            {
                self.send(channel, &Message::Resume(vec![route]));
                self.send(
                    channel,
                    &Message::NoSeat {
                        route,
                        has_game: false,
                    },
                );
            }
            return false;
        }
        self.cluster.forwarder.nodes.counters.games_taken += 1;
        for (channel, routes) in routes {
            self.send(channel, &Message::Resume(routes));
        }
        for key in own_routes {
            let route = self.cluster.routes.get(key).map(|it| (it.client, it.state));
            self.close_route(key);
            if let (Some((Client::Conn(conn), RouteState::Moving(Some(how)))), Some(room)) =
                (route, room)
            {
                self.play(departure_of(conn, room, how));
            }
        }
        true
    }

    /// Once the games are stored, or cannot be, ends the lease and says goodbye.
    pub(super) fn finish_leaving(&mut self) {
        let (now, cluster) = (self.cx.now, &mut *self.cluster);
        let is_stored =
            || self.games.is_at_rest() && cluster.owned.leaving + cluster.moves.batch.len() == 0;
        if let Phase::Leaving(deadline) = cluster.phase
            && (is_stored() || deadline <= now || !cluster.lease.reaches_store())
        {
            cluster.lease.resign(now, &mut cluster.store);
            cluster.phase = Phase::Resigning;
            self.games.give_up_saves();
        }
        if cluster.phase == Phase::Resigning && cluster.lease.has_ended() {
            self.enter_phase(Phase::Left);
        }
    }
}
