//! The room side's part of a [`RoomStatus`].

use smol_str::SmolStr;

use super::state::{Room, SeatedPlayer};
use crate::neon::SeatStatus;
use crate::rooms::{ConnectionStatus, PlayerStatus, RoomStatus};
use crate::server::directory::GameId;
use crate::server::messages::ConnKey;
use crate::server::properties::PropertyStore;

impl Room {
    pub fn properties(&self) -> &PropertyStore {
        &self.shared.properties
    }

    pub fn reserved_users(&self) -> &[SmolStr] {
        &self.reservations.users
    }

    /// `seats` are those of its session.
    pub fn status(
        &self,
        connection: impl Fn(ConnKey) -> Option<ConnectionStatus>,
        seats: &[SeatStatus],
        missed_by: impl Fn(u8) -> u32,
        with_player_properties: bool,
    ) -> RoomStatus {
        let player = |seated: &SeatedPlayer| {
            let (record, connection) = (&seated.record, seated.conn.and_then(&connection));
            let client_id = record.client_id.filter(|_| seated.profile.has_crossplay());
            PlayerStatus {
                id: record.id,
                name: record.name.as_str().into(),
                user: record.identity.shown_user(record.id).into(),
                address: connection.map_or(record.identity.address.0, |it| it.remote),
                properties: with_player_properties.then(|| record.member.properties.to_json()),
                is_ready: record.ready,
                is_host: self.is_host(seated),
                is_away: seated.is_away(),
                is_authority: self.is_authority(seated),
                client_id,
                seat: seats.iter().find(|it| Some(it.id) == client_id).copied(),
                missed: client_id.map_or(0, &missed_by),
                connection,
            }
        };
        RoomStatus {
            id: self.id,
            app: self.app.as_deref().map(String::from),
            game: self.game.as_ref().into(),
            code: self.code.clone(),
            max_players: self.max_players,
            version: self.shared.version.as_deref().map(String::from),
            info: self.shared.info.clone(),
            has_password: self.password.is_some(),
            properties: self.properties().to_json(),
            users: self
                .reserved_users()
                .iter()
                .map(|it| it.as_str().into())
                .collect(),
            plan: self.plan.map(|plan| plan.kind),
            session: self.members().next().map(|_| GameId::of(self.id).0),
            players: self.players.iter().map(player).collect(),
            spectators: self.spectators.len(),
        }
    }
}
