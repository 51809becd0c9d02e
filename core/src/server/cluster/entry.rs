//! Requests that a connection's later ones must wait for: to enter a room, to leave it, or to give
//! it a new code.

use super::calls::{Call, Caller};
use super::lookup::{Found, IfFree, Name};
use super::matching::{Assignment, MatchRequest};
use super::nodes::ChannelId;
use super::ownership::Waiter;
use super::routes::Client;
use super::wire::Message;
use super::{Hold, Node, Phase};
use crate::GameId;
use crate::collections::Key;
use crate::random::Random;
use crate::rooms::wire::{self, JoinRoom, Moderation, ServerMessage};
use crate::server::directory::JoinKey;
use crate::server::directory::public::{MAX_MATCH_ATTEMPTS, Match, Pool};
use crate::server::edge::Cost;
use crate::server::game::first_listing;
use crate::server::messages::{
    Body, Checked, Command, ConnKey, Departure, Entry, Joiner, Notice, Refusal, ReplyKind, Request,
    ensure, may_create,
};
use crate::server::sha256;

/// How often a code may turn out to be taken, a game to have moved, or a match not to fit.
const MAX_ATTEMPTS: u8 = MAX_MATCH_ATTEMPTS as u8 + 8;

pub(super) struct PendingEntry {
    request: Request<'static>,
    /// The new code that is being claimed, if the request needs one.
    drawn: Option<Box<str>>,
    attempts: u8,
    is_forwarded: bool,
    /// For a quick match of this node's connection: what it looks for, and the room that it is trying.
    quick_match: Option<(Match, Option<wire::Uuid>)>,
}

pub(super) fn is_awaited(body: &Body<'_>) -> bool {
    needs_name(body) || matches!(body, Body::Command(_, Command::Depart(Departure::Leave)))
}

#[inline]
pub(super) fn needs_name(body: &Body<'_>) -> bool {
    match body {
        Body::Enter(_) | Body::Command(_, Command::Moderate(Moderation::RegenerateRoomCode)) => {
            true
        }
        Body::Command(_, Command::Request(_, request)) => {
            **request == wire::Request::RegenerateCode
        }
        _ => false,
    }
}

fn join_of<'b>(body: &'b Body<'_>) -> Option<(&'b Joiner, &'b JoinRoom, &'b Checked)> {
    match body {
        Body::Enter(entry) if let Entry::Join(join, creation) = &entry.1 => {
            Some((&entry.0, join, creation))
        }
        _ => None,
    }
}

/// The secret that a join with no code is repeated with.
fn join_key(body: &Body<'_>) -> Option<wire::Uuid> {
    let (_, join, _) = join_of(body).filter(|(_, join, _)| join.room_code.is_none())?;
    join.member_options.as_ref()?.key
}

impl Node<'_, '_, '_> {
    pub(super) fn start_entry(&mut self, request: Request<'_>) {
        let conn = request.from;
        self.keep_entry(request, false);
        self.look_up_entry(conn);
        if self.cluster.entries.get(&conn).is_some() {
            self.hold(conn, Hold::Entry);
        }
    }

    /// Holds a connection until the owner of its room has dealt with a request.
    pub(super) fn await_owner(&mut self, request: Request<'_>) {
        self.hold(request.from, Hold::Entry);
        self.keep_entry(request, true);
    }

    fn keep_entry(&mut self, request: Request<'_>, is_forwarded: bool) {
        let body = match request.body {
            Body::Enter(entry) => Body::Enter(entry),
            Body::Command(room, command) => Body::Command(room, command),
            Body::List(list) => Body::List(list),
            Body::Data { .. } => return,
        };
        let quick_match = join_of(&body).and_then(|(joiner, join, _)| Match::of(joiner, join));
        let (from, operation) = (request.from, request.operation);
        let entry = PendingEntry {
            request: Request {
                from,
                operation,
                body,
            },
            drawn: None,
            attempts: 0,
            is_forwarded,
            quick_match: quick_match.map(|wanted| (wanted, None)),
        };
        self.cluster.entries.insert(from, entry);
    }

    /// Starts again with a request that was sent to a node which did not carry it out.
    pub(super) fn repeat_entry(&mut self, conn: ConnKey) {
        if let Some(entry) = self
            .cluster
            .entries
            .get_mut(&conn)
            .filter(|it| it.is_forwarded)
        {
            entry.is_forwarded = false;
            self.look_up_entry(conn);
        }
    }

    pub(super) fn awaits_owner(&self, conn: ConnKey) -> bool {
        self.cluster
            .entries
            .get(&conn)
            .is_some_and(|it| it.is_forwarded)
    }

    fn look_up_entry(&mut self, conn: ConnKey) {
        if !self.is_open(conn) {
            return self.finish_entry(conn, true);
        }
        let is_cut_off = !self.cluster.has_lease();
        let Some(entry) = self.cluster.entries.get_mut(&conn) else {
            return;
        };
        (entry.attempts, entry.drawn) = (entry.attempts + 1, None);
        let needs_pool = entry.quick_match.is_some() || matches!(entry.request.body, Body::List(_));
        if entry.attempts > MAX_ATTEMPTS || needs_pool && is_cut_off {
            return self.refuse_entry(conn, Refusal::unavailable());
        } else if let Body::List(list) = &entry.request.body {
            let (pool, request) = (**list).clone();
            return self.call(
                self.pool_node(&pool),
                Call::List(pool, request),
                Caller::List(conn),
            );
        } else if let Some((wanted, tried)) = &mut entry.quick_match
            && let Some((joiner, join, creation)) = join_of(&entry.request.body)
        {
            wanted.skip.extend(tried.take());
            let request = MatchRequest {
                wanted: wanted.clone(),
                player: joiner.player,
                key: join
                    .member_options
                    .as_ref()
                    .and_then(|it| it.key)
                    .map(JoinKey::new),
                new_room: creation
                    .clone()
                    .and_then(|()| first_listing(self.cx.config, joiner, join)),
            };
            return self.call(
                self.pool_node(&request.wanted.pool),
                Call::Match(request),
                Caller::Match(conn),
            );
        }
        self.find_name(conn);
    }

    pub(super) fn take_list(&mut self, conn: ConnKey, answer: Option<ServerMessage>) {
        match answer {
            Some(message) => self.answer_entry(conn, message),
            None => self.look_up_entry(conn),
        }
    }

    /// Makes a quick match a join by the code that its pool's node has chosen.
    pub(super) fn take_assignment(&mut self, conn: ConnKey, answer: Option<Checked<Assignment>>) {
        match (answer, self.cluster.entries.get_mut(&conn)) {
            (Some(Ok(room)), Some(entry)) => {
                entry
                    .quick_match
                    .iter_mut()
                    .for_each(|it| it.1 = Some(room.id));
                if let Body::Enter(entry) = &mut entry.request.body
                    && let Entry::Join(join, _) = &mut entry.1
                {
                    (join.room_code, join.join_only) = (Some(room.code), Some(!room.is_new));
                }
                self.find_name(conn);
            }
            (Some(Err(refusal)), _) => self.refuse_entry(conn, refusal),
            _ => self.look_up_entry(conn),
        }
    }

    fn find_name(&mut self, conn: ConnKey) {
        match self.name_for(conn) {
            Ok((name, if_free)) => self.find(name, if_free, Waiter::Entry(conn)),
            Err(refusal) => self.refuse_entry(conn, refusal),
        }
    }

    /// The name that a request leads to, and what it does with that name if it is free.
    fn name_for(&mut self, conn: ConnKey) -> Checked<(Name, IfFree)> {
        let (config, cluster) = (self.cx.config, &mut *self.cluster);
        let is_remote = cluster.forwarder.get(conn).is_some();
        let entry = cluster
            .entries
            .get_mut(&conn)
            .ok_or_else(Refusal::unavailable)?;
        ensure!(
            !is_remote || cluster.forwarder.len() <= config.security.max_connections,
            TooManyConnections,
            "the room's server has too many players"
        );
        let key = join_key(&entry.request.body);
        if let Some(game) = key.and_then(|key| self.games.joined_with(JoinKey::new(key))) {
            return Ok((Name::Game(game), IfFree::Leave));
        }
        let (game, if_free) = match &mut entry.request.body {
            Body::Enter(entry) => match &mut entry.1 {
                Entry::Reconnect { request, .. } => {
                    return Ok((Name::Game(GameId::of(request.room_id)), IfFree::Leave));
                }
                Entry::Spectate(it) => {
                    return Ok((Name::code(&it.game_name, &it.room_code), IfFree::Leave));
                }
                Entry::Join(join, creation) => {
                    if cluster.phase != Phase::Serving {
                        *creation = self.edge.connections.check_not_draining();
                    }
                    match &join.room_code {
                        Some(code) => {
                            return Ok((
                                Name::code(&join.game_name, code),
                                creates(config, join, creation),
                            ));
                        }
                        // Another node sends such a join only in case it is a repeat.
                        None if is_remote => return Ok((Name::Game(GameId(0)), IfFree::Leave)),
                        None => creation
                            .clone()
                            .map(|()| (join.game_name.as_str(), IfFree::Claim))?,
                    }
                }
            },
            Body::Command(room, _) | Body::Data { room, .. } => {
                let id = GameId::of(room.id);
                (
                    self.games.code_of(id).ok_or_else(Refusal::unavailable)?.0,
                    IfFree::Point(id),
                )
            }
            Body::List(_) => return Err(Refusal::unavailable()),
        };
        // A repeat draws the same codes on any node, and so finds the room that was made for it.
        let mut random = match key {
            Some(key) => Random::new(sha256(
                &[key.as_bytes().as_slice(), &[entry.attempts]].concat(),
            )),
            None => cluster.random.fork(),
        };
        let code = self
            .games
            .directory
            .unused_code(config, &mut random, game)?;
        let name = Name::code(game, &code);
        entry.drawn = Some(code.into());
        Ok((name, if_free))
    }

    /// Takes what a request's name leads to.
    pub(super) fn take_found_entry(&mut self, conn: ConnKey, found: Found) {
        let is_open = self.is_open(conn);
        let is_remote = self.cluster.forwarder.get(conn).is_some();
        let Some(entry) = self.cluster.entries.get(&conn).filter(|_| is_open) else {
            return self.finish_entry(conn, true);
        };
        let body = &entry.request.body;
        let (is_drawn, key) = (entry.drawn.is_some(), join_key(body));
        let (own_game, returns) = match body {
            Body::Enter(entry) => match &entry.1 {
                Entry::Reconnect { request, .. } => {
                    (None, self.games.has(GameId::of(request.room_id)))
                }
                _ => (None, false),
            },
            Body::Command(room, _) | Body::Data { room, .. } => (Some(GameId::of(room.id)), false),
            Body::List(_) => (None, false),
        };
        match found {
            // A return admits nobody new.
            Found::Unavailable if !returns => self.refuse_entry(conn, Refusal::unavailable()),
            Found::Here(game) if own_game == Some(game) => self.carry_out(conn, None),
            Found::Claimed(game) if own_game.is_none() && !self.games.has(game) => {
                self.carry_out(conn, Some(game))
            }
            Found::Elsewhere(game, node) if !is_remote && (!is_drawn || key.is_some()) => {
                match self.cluster.forwarder.nodes.channel_to(self.cx.now, node) {
                    Some(owner) => self.forward_entry(conn, game, owner),
                    None => self.refuse_entry(conn, Refusal::unavailable()),
                }
            }
            _ if is_drawn => self.look_up_entry(conn),
            Found::Elsewhere(..) => self.finish_entry(conn, false),
            Found::Nobody if key.is_some() => self.finish_entry(conn, false),
            // It joined a lookup that had already settled for leaving the name free.
            Found::Nobody if self.would_create(conn) => self.find_name(conn),
            _ => self.carry_out(conn, None),
        }
    }

    fn would_create(&self, conn: ConnKey) -> bool {
        let join = self
            .cluster
            .entries
            .get(&conn)
            .and_then(|it| join_of(&it.request.body));
        join.is_some_and(|(_, join, creation)| {
            creates(self.cx.config, join, creation) == IfFree::Claim
        })
    }

    fn forward_entry(&mut self, conn: ConnKey, game: GameId, owner: ChannelId) {
        if let Some(mut entry) = self.cluster.entries.remove(&conn) {
            let route =
                (self.cluster.routes).open(self.cx.now, Client::Conn(conn), game, Some(owner));
            self.send_request(route, &entry.request);
            entry.is_forwarded = true;
            self.cluster.entries.insert(conn, entry);
        }
    }

    /// Gives the request to the games here, with the id and the code that were claimed for it.
    fn carry_out(&mut self, conn: ConnKey, id: Option<GameId>) {
        let Some(entry) = self.cluster.entries.remove(&conn) else {
            return;
        };
        let matched = join_of(&entry.request.body).filter(|(_, join, _)| join.is_quick_match());
        let hold = matched.map(|(joiner, join, _)| (Pool::of(joiner, join), joiner.player));
        let fits = matched.is_none_or(|(joiner, join, _)| {
            id.is_some() || self.with_games(|games, cx| games.would_take(cx, joiner, join))
        });
        if fits {
            let directory = &mut self.games.directory;
            (directory.reserved_id, directory.reserved) = (id, entry.drawn);
            self.charging(conn, |node| node.play(entry.request));
            let directory = &mut self.games.directory;
            (directory.reserved_id, directory.reserved) = (None, None);
        } else {
            self.cluster.entries.insert(conn, entry);
        }
        if let Some((pool, player)) = hold {
            self.settle_match(&pool, player);
        }
        match fits || self.cluster.forwarder.get(conn).is_some() {
            true => self.finish_entry(conn, fits),
            false => self.look_up_entry(conn),
        }
    }

    /// Charges a connection for what is done for it, which may be long after its input.
    fn charging(&mut self, conn: ConnKey, work: impl FnOnce(&mut Self)) {
        let interrupted = std::mem::take(&mut self.edge.connections.cost);
        work(self);
        let cost = std::mem::replace(&mut self.edge.connections.cost, interrupted);
        match self.cluster.forwarder.get(conn) {
            Some(remote) => remote.cost += cost,
            None => self.edge.connections.charge_entry(self.cx.now, conn, cost),
        }
    }

    pub(super) fn refuse_entry(&mut self, conn: ConnKey, refusal: Refusal) {
        let Some(PendingEntry { request, .. }) = self.cluster.entries.get(&conn) else {
            return;
        };
        let message = match &request.body {
            Body::Enter(entry) => refusal.into_reply(match entry.1 {
                Entry::Join(..) => ReplyKind::Join,
                Entry::Spectate(_) => ReplyKind::Spectate,
                Entry::Reconnect { .. } => ReplyKind::Reconnect,
            }),
            Body::Command(_, Command::Request(id, _)) => Refusal::response(*id, Err(refusal)),
            Body::List(list) => refusal.into_reply(ReplyKind::List(list.1.id)),
            _ => refusal.into_reply(ReplyKind::Operation),
        };
        self.answer_entry(conn, message);
    }

    fn answer_entry(&mut self, conn: ConnKey, message: ServerMessage) {
        if let Some(operation) = self
            .cluster
            .entries
            .get(&conn)
            .map(|it| it.request.operation)
        {
            let reply = Notice::Reply { operation, message };
            self.charging(conn, |node| {
                node.with_games(|_, cx| cx.out.notify(&[conn], reply))
            });
            self.finish_entry(conn, true);
        }
    }

    /// Lets the connection go on, here or on its node.
    pub(super) fn finish_entry(&mut self, conn: ConnKey, has_game: bool) {
        self.cluster.entries.remove(&conn);
        self.release(conn, Hold::Entry);
        if let Some(remote) = self.cluster.forwarder.get(conn) {
            let (channel, route, cost) = (
                remote.channel,
                remote.route,
                std::mem::take(&mut remote.cost),
            );
            self.cluster.forwarder.unseated.push(conn);
            self.send(
                channel,
                &Message::Done {
                    route,
                    has_game,
                    cost,
                },
            );
        }
    }

    pub(super) fn take_done(&mut self, owner: ChannelId, key: Key, has_game: bool, cost: Cost) {
        let Some(Client::Conn(conn)) = self.cluster.routes.led_by(owner, key).map(|it| it.client)
        else {
            return;
        };
        self.edge.connections.charge_entry(self.cx.now, conn, cost);
        match self.edge.connections.room_of(conn) {
            // It closed before it could learn of its seat.
            None => self.withdraw(key),
            // The owner has forgotten it, and cannot release a refusal that it held back.
            Some(None) => {
                self.edge.connections.end_output_holds(self.cx, conn);
                self.close_route(key);
            }
            Some(Some(_)) => {}
        }
        match has_game && self.awaits_owner(conn) {
            true => self.finish_entry(conn, true),
            false => self.repeat_entry(conn),
        }
    }

    fn is_open(&mut self, conn: ConnKey) -> bool {
        self.edge.connections.room_of(conn).is_some() || self.cluster.forwarder.get(conn).is_some()
    }
}

fn creates(config: &crate::Config, join: &JoinRoom, creation: &Checked) -> IfFree {
    match creation.is_ok() && may_create(config, join) {
        true => IfFree::Claim,
        false => IfFree::Leave,
    }
}
