//! The one table that holds every game.

use super::room::Room;
use super::session::Session;
use crate::collections::{Key, Slab};
use crate::{GameId, Time};

/// One game as it runs.
#[derive(Default)]
pub(crate) struct LiveGame {
    session: Option<Session>,
    room: Option<Box<Room>>,
    pub timer: Option<Time>,
}

#[derive(Default)]
pub(crate) struct GameTable {
    games: Slab<LiveGame>,
    session_count: usize,
}

impl GameTable {
    pub fn len(&self) -> usize {
        self.games.len()
    }

    pub fn session_count(&self) -> usize {
        self.session_count
    }

    /// Adds a game, which must be given a room or a session next.
    pub fn insert(&mut self) -> Key {
        self.games.insert(LiveGame::default())
    }

    pub fn remove(&mut self, key: Key) -> Option<LiveGame> {
        self.games.remove(key)
    }

    pub fn timer(&mut self, key: Key) -> Option<&mut Option<Time>> {
        Some(&mut self.games.get_mut(key)?.timer)
    }

    #[inline]
    pub fn session(&self, key: Key) -> Option<&Session> {
        self.games.get(key)?.session.as_ref()
    }

    #[inline]
    pub fn session_mut(&mut self, key: Key) -> Option<&mut Session> {
        self.games.get_mut(key)?.session.as_mut()
    }

    pub fn put_session(&mut self, key: Key, session: Session) {
        if let Some(game) = self.games.get_mut(key) {
            self.session_count += usize::from(game.session.replace(session).is_none());
        }
    }

    pub fn take_session(&mut self, key: Key) -> Option<Session> {
        let session = self.games.get_mut(key)?.session.take()?;
        self.session_count -= 1;
        Some(session)
    }

    pub fn sessions_after(&self, cursor: Option<Key>) -> impl Iterator<Item = (Key, &Session)> {
        let games = self.games.iter_after(cursor);
        games.filter_map(|(key, game)| Some((key, game.session.as_ref()?)))
    }

    #[inline]
    pub fn room(&self, key: Key) -> Option<&Room> {
        self.games.get(key)?.room.as_deref()
    }

    #[inline]
    pub fn put_room(&mut self, key: Key, room: Box<Room>) {
        if let Some(game) = self.games.get_mut(key) {
            game.room = Some(room);
        }
    }

    #[inline]
    pub fn take_room(&mut self, key: Key) -> Option<Box<Room>> {
        self.games.get_mut(key)?.room.take()
    }

    pub fn keys_after(&self, cursor: Option<Key>) -> impl Iterator<Item = Key> {
        self.games.iter_after(cursor).map(|(key, _)| key)
    }

    pub fn ids(&self) -> impl Iterator<Item = GameId> {
        self.games.iter_after(None).filter_map(|(_, game)| {
            let room = game.room.as_ref().map(|room| GameId::of(room.id));
            room.or_else(|| Some(GameId(game.session.as_ref()?.id)))
        })
    }

    pub fn rooms(&self) -> impl Iterator<Item = &Room> {
        let games = self.games.iter_after(None);
        games.filter_map(|(_, game)| game.room.as_deref())
    }
}
