//! Joins the lookups and the owned keys to the games that are here.

use std::time::Duration;

use super::lookup::{Found, IfFree, LookupContext, Lookups, Name, Progress, Taken};
use super::nodes::ChannelId;
use super::owned::Saved;
use super::wire::Message;
use super::{Node, Phase};
use crate::GameId;
use crate::Peer;
use crate::cluster::{ClusterEvent, StoreResponse};
use crate::collections::Key;
use crate::server::messages::ConnKey;

/// Requests that may wait for the store.
const MAX_WAITERS: usize = 16_384;
/// With this many waiting, this node's own upkeep is put off.
const MAX_UPKEEP: usize = 1024;
/// How long an id stays claimed with no game. Longer than the store may take over its alias.
const CLAIM_TIME: Duration = Duration::from_secs(3);
/// How long after an outage requests wait for their game to be written again.
const CONFIRM_TIME: Duration = Duration::from_secs(3);

/// What waits for a name.
pub(super) enum Waiter {
    /// A connection's request.
    Entry(ConnKey),
    /// A call of the game's backend.
    Call(u64),
    /// A Neon request.
    Packet(Peer, Box<[u8]>),
    /// A peer with no seat here, and the id that it gave.
    Stray(Peer, u8),
    /// A peer's route that has lost its owner.
    Route(Key),
    /// The lookup of an alias, for the game that it names.
    Alias(Key),
    /// The lookup of an alias, for a new game's id.
    NewId(Key),
    /// This game's alias is being written.
    Upkeep(GameId),
    /// The game's arrival, and its last owner if that is to be told.
    Arrival(Option<ChannelId>),
}

impl Node<'_, '_, '_> {
    /// Finds the game that a name leads to, and tells `waiter`, at once or later.
    pub(super) fn find(&mut self, name: Name, if_free: IfFree, waiter: Waiter) {
        let game = match &name {
            Name::Game(game) => Some(*game),
            Name::Code { .. } if matches!(if_free, IfFree::Point(_)) => None,
            Name::Code { game, code } => self.games.id_of(game, code),
            Name::Address(_) => None,
        };
        let cluster = &mut *self.cluster;
        // Packets, whose source anyone can forge, must not crowd out connections.
        let most =
            MAX_WAITERS >> u8::from(matches!(waiter, Waiter::Packet(..) | Waiter::Stray(..)));
        let is_full = cluster.lookups.waiters + cluster.moves.waiters.len() >= most;
        let term = cluster.term.filter(|_| cluster.lease.is_valid(self.cx.now));
        let is_confirmed = |game| term.is_some_and(|term| cluster.owned.is_confirmed(game, term));
        let must_wait = |game| {
            cluster.moves.has(game)
                || cluster.owned.is_leaving(game)
                || !is_confirmed(game) && self.cx.now < cluster.term_began + CONFIRM_TIME
        };
        let found = match game.filter(|&game| cluster.owned.has(game)) {
            Some(game) if !is_full && term.is_some() && must_wait(game) => {
                return cluster.moves.waiters.push((game, name, if_free, waiter));
            }
            Some(game) if cluster.owned.is_leaving(game) || !is_confirmed(game) => {
                Found::Unavailable
            }
            Some(game) if self.games.has(game) => Found::Here(game),
            Some(game) if if_free == IfFree::Claim => Found::Claimed(game),
            Some(_) => Found::Nobody,
            None if is_full
                || term.is_none()
                || !matches!(cluster.phase, Phase::Serving | Phase::Draining) =>
            {
                Found::Unavailable
            }
            None => {
                let is_drawn = matches!(waiter, Waiter::NewId(_));
                return self.with_lookups(|it, cx| it.start(cx, name, if_free, is_drawn, waiter));
            }
        };
        self.tell(waiter, &name, found);
    }

    /// Loads a game that the store has for this node.
    pub(super) fn adopt(&mut self, game: GameId, from: Option<ChannelId>) {
        self.find(Name::Game(game), IfFree::Leave, Waiter::Arrival(from));
    }

    pub(super) fn with_lookups(
        &mut self,
        call: impl FnOnce(&mut Lookups<Waiter>, &mut LookupContext<'_>),
    ) {
        let cluster = &mut *self.cluster;
        let cx = &mut LookupContext {
            now: self.cx.now,
            me: cluster.me,
            store: &mut cluster.store,
            lease: &cluster.lease,
            nodes: &cluster.forwarder.nodes,
            is_draining: cluster.phase != Phase::Serving,
        };
        call(&mut cluster.lookups, cx);
    }

    pub(super) fn take_progress(&mut self, progress: Progress<Waiter>) {
        match progress {
            Progress::NeedsGame {
                lookup,
                game: Some(game),
            } => {
                self.find(Name::Game(game), IfFree::Leave, Waiter::Alias(lookup));
            }
            Progress::NeedsGame { lookup, game: None } => self.claim_new_id(lookup),
            Progress::Took {
                lookup,
                game,
                taken,
            } => {
                let found = self.load(game, taken);
                self.cluster.lookups.finish(lookup, found);
            }
            Progress::Done {
                name,
                found,
                waiters,
            } => {
                for waiter in waiters {
                    self.tell(waiter, &name, found);
                }
            }
        }
    }

    fn tell(&mut self, waiter: Waiter, name: &Name, found: Found) {
        let (lookup, found) = match (waiter, found) {
            (Waiter::Entry(conn), _) => return self.take_found_entry(conn, found),
            (Waiter::Call(key), _) => return self.take_found_call(key, found),
            (Waiter::Packet(from, bytes), _) => return self.take_found_packet(from, &bytes, found),
            (Waiter::Stray(peer, id), _) => return self.take_stray(peer, id, found),
            (Waiter::Route(route), _) => return self.reroute(route, found),
            (Waiter::Upkeep(game), _) => return self.take_upkeep(game, name, found),
            (Waiter::Arrival(Some(from)), _) => return self.send(from, &Message::Adopted),
            (Waiter::Arrival(None), _) => return,
            (Waiter::NewId(lookup), Found::Claimed(_) | Found::Unavailable) => (lookup, found),
            (Waiter::NewId(lookup), _) => return self.claim_new_id(lookup),
            (Waiter::Alias(lookup), Found::Claimed(_)) => (lookup, Found::Nobody),
            (Waiter::Alias(lookup), Found::Here(id)) => match self.cluster.lookups.name(lookup) {
                Some(Name::Code { game, code }) if self.games.id_of(game, code) != Some(id) => {
                    (lookup, Found::Nobody)
                }
                _ => (lookup, found),
            },
            (Waiter::Alias(lookup), _) => (lookup, found),
        };
        self.with_lookups(|it, cx| it.handle_game(cx, lookup, found));
    }

    fn claim_new_id(&mut self, lookup: Key) {
        let mut ids = std::iter::repeat_with(|| GameId::draw(&mut self.cluster.random));
        if let Some(id) = ids.find(|&id| !self.cluster.owned.has(id)) {
            self.find(Name::Game(id), IfFree::Claim, Waiter::NewId(lookup));
        }
    }

    /// Takes a key that has become this node's, with the game in it if there is one.
    fn load(
        &mut self,
        game: GameId,
        Taken {
            revision,
            header,
            record,
            term,
        }: Taken,
    ) -> Found {
        let (now, owned) = (self.cx.now, &mut self.cluster.owned);
        owned.insert(game, revision, header.generation, term);
        if !record.is_empty() && self.arrive(game, &record, &header.clients) {
            // Its aliases may be about to expire.
            self.cluster
                .owned
                .refresh_at(game, Some(now + CLAIM_TIME), now);
            return Found::Here(game);
        } else if self.cluster.owned.is_leaving(game) {
            return Found::Unavailable;
        }
        self.cluster.owned.refresh_at(game, None, now);
        self.cluster.claims.push_back((now + CLAIM_TIME, game));
        Found::Claimed(game)
    }

    pub(super) fn handle_saved(&mut self, game: GameId, response: StoreResponse) {
        self.cluster.moves.awaits_saves = false;
        let saved = self.cluster.owned.handle_response(game, response);
        match saved {
            Saved::NotYet => {}
            Saved::Lost => {
                self.report(ClusterEvent::GameLost);
                self.evict(game);
                // It may have ended here, with its deletion still to come.
                self.with_games(|games, cx| games.forget_saves(cx, game));
            }
            _ => self.with_games(|games, cx| {
                games.handle_saved(cx, game, !matches!(saved, Saved::Failed))
            }),
        }
        if let Saved::Released | Saved::Lost = saved {
            self.finish_move(game);
        }
    }

    /// Takes what the games want stored.
    #[inline]
    pub(super) fn take_saves(&mut self) {
        while let Some((game, record)) = self.cluster.forwarder.saves.pop_front() {
            let owned = &mut self.cluster.owned;
            match record {
                _ if !owned.has(game) => {
                    self.with_games(|games, cx| games.handle_saved(cx, game, true))
                }
                None => owned.release(game),
                Some(record) => {
                    owned.save(game, &record);
                    for address in
                        owned.new_addresses(game, self.games.plain_addresses(game).collect())
                    {
                        self.write_alias(game, Name::Address(address));
                    }
                }
            }
        }
    }

    /// Does one piece of each kind of work that is due. Returns whether there was any.
    pub(super) fn step_ownership(&mut self) -> bool {
        let (now, cluster) = (self.cx.now, &mut *self.cluster);
        let mut has_worked = false;
        if let Some((_, game)) = cluster.claims.pop_front_if(|(at, _)| *at <= now) {
            has_worked = true;
            if !self.games.has(game) && !cluster.moves.has(game) {
                cluster.owned.release(game);
            }
        }
        if let Some(cursor) = cluster.confirming {
            has_worked = true;
            let next = cluster.owned.after(cursor);
            cluster.confirming = next.map(Some);
            next.into_iter().for_each(|game| self.review(game));
        }
        if let Some(game) = self.cluster.owned.next_refresh(now) {
            has_worked = true;
            self.games.hurry_save(now, game);
            if let Some((name, code)) = self.games.code_of(game) {
                self.write_alias(game, Name::code(name, code));
            }
        }
        let cluster = &mut *self.cluster;
        if cluster.owned.can_write() {
            has_worked = true;
            cluster
                .owned
                .send_next(now, &mut cluster.store, cluster.lease.term);
        }
        has_worked
    }

    /// After the lease has changed: a game that another node may have taken is written again,
    /// which either shows that or makes it impossible.
    fn review(&mut self, game: GameId) {
        let (now, cluster) = (self.cx.now, &mut *self.cluster);
        if cluster
            .term
            .is_some_and(|term| !cluster.owned.is_confirmed(game, term))
        {
            cluster.owned.refresh_at(game, Some(now), now);
        }
        self.review_suspension(game);
    }

    fn write_alias(&mut self, game: GameId, name: Name) {
        match self.cluster.lookups.waiters < MAX_UPKEEP {
            true => self.find(name, IfFree::Point(game), Waiter::Upkeep(game)),
            false => self.retry_aliases(game),
        }
    }

    fn retry_aliases(&mut self, game: GameId) {
        let (now, spread) = (self.cx.now, self.cluster.owned.len() as u64 / 4 + 500);
        let delay = Duration::from_millis(250 + self.cluster.random.u64() % spread);
        self.cluster.owned.refresh_at(game, Some(now + delay), now);
    }

    fn take_upkeep(&mut self, id: GameId, name: &Name, found: Found) {
        match (name, found) {
            (Name::Code { game, code }, Found::Elsewhere(other, node)) if other != id => {
                let is_ours = self.games.id_of(game, code) == Some(id);
                if is_ours {
                    self.games.directory.forget_code(game, code);
                    self.report(ClusterEvent::NameLost { node });
                }
            }
            (_, Found::Here(_)) => {}
            // Without the lease it is tried again when that is back.
            _ if self.cluster.has_lease() => self.retry_aliases(id),
            _ => {}
        }
    }
}
