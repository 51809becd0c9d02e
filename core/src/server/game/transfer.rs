//! What it takes to find a game by its names, and to move it with its clients to another server.

use std::net::SocketAddr;

use super::{GameContext, Games, Room};
use crate::collections::Key;
use crate::rooms::wire::Uuid;
use crate::server::directory::JoinKey;
use crate::server::messages::{ConnKey, RoomRef};
use crate::{Game, GameId, Peer, Transport};

/// Joins a seat to a client. It is not part of the stored game.
#[derive(Clone, Copy)]
pub(crate) enum Attachment {
    /// Of a player or a spectator.
    Conn(Uuid, ConnKey),
    Peer(u8, Peer),
}

impl Games {
    pub fn has(&self, game: GameId) -> bool {
        self.key_of(game).is_some()
    }

    pub fn id_of(&self, game: &str, code: &str) -> Option<GameId> {
        Some(GameId::of(
            self.table.room(self.directory.find(game, code)?)?.id,
        ))
    }

    /// The game in which a join with this key has seated a member.
    pub fn joined_with(&self, key: JoinKey) -> Option<GameId> {
        let &(_, game) = self.directory.join_keys.get(&key)?;
        Some(GameId::of(self.table.room(game)?.id))
    }

    /// Its room's game name and code.
    pub fn code_of(&self, game: GameId) -> Option<(&str, &str)> {
        let room = self.table.room(self.key_of(game)?)?;
        Some((&room.game, &room.code))
    }

    pub fn room_with_id(&self, game: GameId) -> Option<&Room> {
        self.table.room(self.key_of(game)?)
    }

    pub fn room_ref(&self, game: GameId) -> Option<RoomRef> {
        Some(self.room_with_id(game)?.reference())
    }

    pub fn has_members(&self, game: GameId) -> bool {
        let room = self.key_of(game).and_then(|key| self.table.room(key));
        room.is_some_and(|room| room.players.iter().any(|it| it.is_member()))
    }

    /// Of the peers that are known by nothing else: those on plain UDP in a host's own session.
    pub fn plain_addresses(&self, game: GameId) -> impl Iterator<Item = SocketAddr> {
        let session = self.key_of(game).and_then(|key| self.table.session(key));
        let seats = session
            .filter(|_| !game.is_room())
            .into_iter()
            .flat_map(|it| it.seats());
        let plain = seats.filter(|seat| seat.proved && seat.peer.transport() == Transport::Udp);
        plain.map(|seat| seat.peer.remote())
    }

    pub fn attachments(&self, game: GameId) -> Vec<Attachment> {
        let mut all = Vec::new();
        if let Some(room) = self.key_of(game).and_then(|key| self.table.room(key)) {
            let players = room.players.iter();
            all.extend(players.filter_map(|it| Some(Attachment::Conn(it.record.id, it.conn?))));
            all.extend(
                room.spectators
                    .iter()
                    .map(|it| Attachment::Conn(it.spectator.id, it.conn)),
            );
        }
        if let Some(session) = self.key_of(game).and_then(|key| self.table.session(key)) {
            all.extend(
                session
                    .seats()
                    .iter()
                    .filter(|it| it.is_attached())
                    .map(|it| Attachment::Peer(it.id, it.peer)),
            );
        }
        all
    }

    /// Removes a game without a word to anyone.
    pub fn take_out(&mut self, cx: &mut GameContext<'_>, id: GameId) -> Option<Game> {
        let (game, key) = (self.export(cx.now, cx.clock, id)?, self.key_of(id)?);
        if let Some(room) = self.table.take_room(key) {
            for record in room
                .players
                .iter()
                .map(|it| &it.record)
                .chain(room.absences.records())
            {
                self.directory.forget_player(record.id, key);
                record
                    .member
                    .join_key
                    .inspect(|it| _ = self.directory.join_keys.remove(it));
            }
            self.directory.remove_room(room.names());
        }
        self.close_session(cx, key);
        self.remove(key);
        self.forget_saves(cx, id);
        Some(game)
    }

    pub(super) fn key_of(&self, game: GameId) -> Option<Key> {
        self.directory.sessions.get(&game.0).copied()
    }
}
