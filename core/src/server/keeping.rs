//! Taking games out of a server, putting them into one, and keeping them in a store.

use std::time::Duration;

use super::game::{Attachments, BANS_ID, Saves};
use super::{Phase, Server};
use crate::{Action, Actions, Event, Game, GameError, GameId, Time};

/// How long a server that is shutting down waits for its store.
const FLUSH_LIMIT: Duration = Duration::from_millis(800);

/// A connect token that has been used, and must not work again.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct SpentToken {
    /// A digest of its app and its nonce.
    pub digest: [u8; 32],
    /// When it may be forgotten, in seconds since 1970.
    pub expires: u64,
}

impl Server {
    /// The id of every game, and 0 for a lone server's bans if it has any. The iterator is lazy.
    pub fn game_ids(&self) -> impl Iterator<Item = GameId> {
        let games = &self.router.games;
        let has_bans = self.router.cluster.is_none() && !games.bans.is_empty();
        games.table.ids().chain(has_bans.then_some(BANS_ID))
    }

    /// A copy of one game as it stands.
    pub fn export_game(&self, now: Time, id: GameId) -> Option<Game> {
        self.router.games.export(now, &self.environment.clock, id)
    }

    /// Takes a game that another server, or an earlier run of this one, has given up.
    ///
    /// Neon peers on plain UDP go on as they were. Members keep their seats and their host, and have
    /// ten seconds to resume before they count as away. Other v3 players can reconnect.
    /// If two rooms have one code, it leads to the one that was created later.
    pub fn import_game(
        &mut self,
        now: Time,
        game: Game,
        actions: &mut Actions<'_>,
    ) -> Result<(), GameError> {
        let (router, cx) = &mut self.split(now, actions);
        router.with_games(cx, |games, cx| {
            games.import(cx, game, &Attachments::RESTART)
        })
    }

    /// From now on, asks for each game that changes to be stored, with
    /// [`Action::Save`](crate::Action::Save). Call it before any input, and import the stored games.
    ///
    /// A join, a token, a ban or a property is confirmed only once it is stored, unless the store
    /// fails or takes over a second. [`Server::shut_down`] then leaves the games as they are, and
    /// tells clients to dial again. It waits 0.8 s at most for the last writes.
    pub fn keep_games(&mut self) {
        let games = &mut self.router.games;
        games.relay.unproved_writes.get_or_insert_default();
        games
            .saves
            .get_or_insert_with(|| Box::new(Saves::new(&mut games.random)));
    }

    /// Refuses the connect tokens that earlier runs took, and from now on asks for each one that is
    /// used to be stored, with [`Action::SaveToken`].
    pub fn keep_spent_tokens(&mut self, now: Time, stored: impl IntoIterator<Item = SpentToken>) {
        let unix_time = self.environment.clock.at(now).as_secs();
        let connections = &mut self.router.connections;
        connections.saves_tokens = true;
        for token in stored
            .into_iter()
            .filter(|token| token.expires >= unix_time)
        {
            connections.spend_nonce(now, token.digest);
        }
    }

    /// When a shutdown stops waiting for the store. A cluster has a limit of its own.
    pub(super) fn flush_deadline(&self) -> Option<Time> {
        let Phase::ShuttingDown { since } = self.phase else {
            return None;
        };
        let games = &self.router.games;
        let is_waiting = games.are_handed_on() && !games.is_at_rest();
        (is_waiting && self.router.cluster.is_none()).then(|| since + FLUSH_LIMIT)
    }

    pub(super) fn end_overdue_flush(&mut self, now: Time, actions: &mut Actions<'_>) {
        if self
            .flush_deadline()
            .is_some_and(|deadline| deadline <= now)
        {
            self.router.games.give_up_saves();
            actions(Action::Event(Event::Store { is_healthy: false }));
        }
    }

    /// Takes the outcome of the [`Action::Save`](crate::Action::Save) for this game. Each needs one,
    /// and one that failed is asked for again.
    pub fn handle_saved(
        &mut self,
        now: Time,
        id: GameId,
        succeeded: bool,
        actions: &mut Actions<'_>,
    ) {
        let (router, cx) = &mut self.split(now, actions);
        router.with_games(cx, |games, cx| games.handle_saved(cx, id, succeeded));
        router.route_departures(cx);
    }
}
