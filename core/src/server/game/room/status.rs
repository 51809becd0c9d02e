//! The room side's part of a [`RoomStatus`].

use super::state::{Room, SeatedPlayer};
use crate::rooms::{ConnectionStatus, PlayerStatus, RoomStatus};
use crate::server::directory::GameId;
use crate::server::messages::ConnKey;

impl Room {
    pub fn status(&self, connection: impl Fn(ConnKey) -> Option<ConnectionStatus>) -> RoomStatus {
        let player = |seated: &SeatedPlayer| PlayerStatus {
            id: seated.record.id,
            name: seated.record.name.as_str().into(),
            is_host: self.is_host(seated),
            is_away: seated.is_away(),
            is_authority: self.is_authority(seated),
            client_id: (seated.record.client_id).filter(|_| seated.profile.has_crossplay()),
            connection: seated.conn.and_then(&connection),
        };
        RoomStatus {
            id: self.id,
            game: self.game.as_ref().into(),
            code: self.code.clone(),
            max_players: self.max_players,
            plan: self.plan.map(|plan| plan.kind),
            session: self.members().next().map(|_| GameId::of(self.id).0),
            players: self.players.iter().map(player).collect(),
            spectators: self.spectators.len(),
        }
    }
}
