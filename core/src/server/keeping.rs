//! Taking games out of a server, putting them into one, and keeping them in a store.

use super::Server;
use super::game::{Attachments, Saves};
use crate::{Actions, Game, GameError, GameId, Time};

impl Server {
    /// The id of every game. The iterator is lazy.
    pub fn game_ids(&self) -> impl Iterator<Item = GameId> {
        self.router.games.table.ids()
    }

    /// A copy of one game as it stands.
    pub fn export_game(&self, now: Time, id: GameId) -> Option<Game> {
        self.router.games.export(now, &self.environment.clock, id)
    }

    /// Takes a game that another server, or an earlier run of this one, has given up.
    ///
    /// Neon peers on plain UDP go on as they were. Members keep their seats and their host, and have
    /// ten seconds to resume before they count as away. Other v3 players can reconnect.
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
    /// tells clients to dial again.
    pub fn keep_games(&mut self) {
        let games = &mut self.router.games;
        games
            .saves
            .get_or_insert_with(|| Box::new(Saves::new(&mut games.random)));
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
