//! The room side's part of a [`RoomStatus`].

use super::Registry;
use super::room::Member;
use crate::rooms::link::Link;
use crate::rooms::wire::Uuid;
use crate::rooms::{ConnectionStatus, PlayerStatus, RoomStatus};

impl Registry {
    /// Every room has a timer. Those set furthest ahead belong to the newest occupied rooms.
    pub fn ids(&self) -> impl Iterator<Item = Uuid> {
        self.timers.latest_first()
    }

    pub fn id_of(&self, game: &str, code: &str) -> Option<Uuid> {
        self.shared.directory.find(game, code)
    }

    pub fn status(
        &self,
        id: Uuid,
        connection: impl Fn(Link) -> Option<ConnectionStatus>,
    ) -> Option<RoomStatus> {
        let room = self.rooms.get(&id)?;
        let player = |member: &Member| PlayerStatus {
            id: member.person.id,
            name: member.person.name.as_str().into(),
            is_authority: room.is_authority(member),
            client_id: (member.person.client_id).filter(|_| member.profile.has_crossplay()),
            connection: connection(member.link),
        };
        Some(RoomStatus {
            id,
            game: room.game.as_ref().into(),
            code: room.code.clone(),
            max_players: room.max_players,
            rung: room.plan.map(|plan| plan.rung),
            session: room.crossplay.session,
            players: room.players.iter().map(player).collect(),
            spectators: room.spectators.len(),
        })
    }
}
