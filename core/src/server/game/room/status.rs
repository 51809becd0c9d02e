//! The room side's part of a [`RoomStatus`].

use super::state::{Member, Room};
use crate::rooms::{ConnectionStatus, PlayerStatus, RoomStatus};
use crate::server::messages::ConnKey;

impl Room {
    pub fn status(&self, connection: impl Fn(ConnKey) -> Option<ConnectionStatus>) -> RoomStatus {
        let player = |member: &Member| PlayerStatus {
            id: member.person.id,
            name: member.person.name.as_str().into(),
            is_authority: self.is_authority(member),
            client_id: (member.person.client_id).filter(|_| member.profile.has_crossplay()),
            connection: connection(member.conn),
        };
        RoomStatus {
            id: self.id,
            game: self.game.as_ref().into(),
            code: self.code.clone(),
            max_players: self.max_players,
            rung: self.plan.map(|plan| plan.kind),
            session: self.crossplay.session,
            players: self.players.iter().map(player).collect(),
            spectators: self.spectators.len(),
        }
    }
}
