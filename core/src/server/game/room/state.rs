//! A room's state, and how it looks on the wire.

use std::time::Duration;

use chrono::{DateTime, SecondsFormat};
use smol_str::SmolStr;

use super::RoomContext;
use super::absence::Absences;
use super::bans::Bans;
use super::clock::RoomClock;
use super::matching::ListingState;
use super::password::Password;
use super::plan::Plan;
use super::presence::Presence;
use super::requests::RequestLog;
use super::roster::Members;
use super::seats::Reservations;
use super::shared::SharedState;
use crate::collections::{Empty, Key, Sparse};
use crate::limits::Bucket;
use crate::rooms::wire::{
    ConnectionInfo, LobbyState, Player, ServerMessage, Snapshot, Spectator, Stamp, Uuid,
};
use crate::server::directory::{AppId, JoinKey, RoomNames};
use crate::server::identity::Identity;
use crate::server::messages::{ConnKey, Notice, Profile, RoomRef};
use crate::server::properties::PropertyStore;
use crate::token::RotatingToken;
use crate::{Config, Time};

pub(crate) struct Room {
    /// Where its game is on this server.
    pub key: Key,
    pub id: Uuid,
    pub app: AppId,
    pub game: Box<str>,
    pub code: String,
    pub max_players: u8,
    pub supports_authority: bool,
    pub password: Option<Box<Password>>,
    pub(super) bans: Sparse<Bans>,
    pub(super) reservations: Sparse<Reservations>,
    pub(super) shared: SharedState,
    pub(super) listing: ListingState,
    /// In the order of joining. A reconnected player is back in its old place.
    pub players: Vec<SeatedPlayer>,
    pub spectators: Vec<SeatedSpectator>,
    /// How many have joined, ever.
    pub joins: u64,
    pub authority: Option<Uuid>,
    /// From the start of the game on.
    pub plan: Option<Plan>,
    pub absences: Absences,
    pub(super) members: Members,
    pub(super) clock: RoomClock,
    /// Since 1970.
    pub created_at_ns: u64,
    pub relay_bytes: Bucket,
    /// The latest sign of life; in a room with no players, when the last one left.
    pub last_active: Time,
}

/// A player that has a seat.
pub(crate) struct SeatedPlayer {
    /// Only a member keeps its seat without one.
    pub conn: Option<ConnKey>,
    pub profile: Profile,
    /// Of its latest game message.
    pub stamp: Stamp,
    /// Of its writes to properties and options.
    pub writes: Bucket,
    /// A member's.
    pub(super) presence: Option<Box<Presence>>,
    pub connection_info: Option<Box<ConnectionInfo>>,
    pub record: PlayerRecord,
}

/// What the room keeps of a player while it may still reconnect.
pub(crate) struct PlayerRecord {
    pub id: Uuid,
    pub name: SmolStr,
    pub identity: Identity,
    /// Its place among all who have joined the room.
    pub seniority: u64,
    /// Since the Unix epoch.
    pub joined_at_ns: u64,
    pub ready: bool,
    pub token: Option<RotatingToken<16>>,
    /// Its id in the room's Neon session.
    pub client_id: Option<u8>,
    pub member: Sparse<MemberRecord>,
}

/// The part of a record that only a member fills.
#[derive(Default)]
pub(crate) struct MemberRecord {
    pub properties: PropertyStore,
    /// While it is seated: what a repeat of its join is known by.
    pub join_key: Option<JoinKey>,
    pub(super) requests: RequestLog,
}

impl Empty for MemberRecord {
    const EMPTY: &Self = &Self {
        properties: PropertyStore::EMPTY,
        join_key: None,
        requests: RequestLog::EMPTY,
    };

    fn is_empty(&self) -> bool {
        self.properties.keys().next().is_none()
            && self.join_key.is_none()
            && self.requests.is_empty()
    }
}

impl SeatedPlayer {
    pub fn is_member(&self) -> bool {
        self.presence.is_some()
    }

    pub fn is_away(&self) -> bool {
        self.presence.as_ref().is_some_and(|it| it.is_away())
    }

    pub fn is_responding_member(&self) -> bool {
        self.presence.as_ref().is_some_and(|it| it.is_responding())
    }

    pub fn left(&self) -> ServerMessage {
        ServerMessage::PlayerLeft {
            player_id: self.record.id,
            epoch: Some(self.stamp.epoch),
            final_seq: Some(self.stamp.seq),
        }
    }
}

pub(crate) struct SeatedSpectator {
    pub conn: ConnKey,
    pub spectator: Spectator,
    /// Absent in a game that an earlier version stored.
    pub identity: Option<Identity>,
    /// The code that it came in by.
    pub code: String,
}

pub(crate) fn timestamp(unix_time: Duration) -> String {
    let nanos = unix_time.as_nanos().try_into().unwrap_or(i64::MAX);
    DateTime::from_timestamp_nanos(nanos).to_rfc3339_opts(SecondsFormat::Nanos, true)
}

impl Room {
    pub fn names(&self) -> RoomNames<'_> {
        RoomNames {
            id: self.id,
            app: &self.app,
            game: &self.game,
            code: &self.code,
        }
    }

    pub fn reference(&self) -> RoomRef {
        RoomRef {
            id: self.id,
            game: self.key,
        }
    }

    #[inline]
    pub fn seat_of(&self, conn: ConnKey) -> Option<usize> {
        self.players
            .iter()
            .position(|seated| seated.conn == Some(conn))
    }

    /// Takes a message as a sign of life, and as proof that the player has its latest token.
    #[inline]
    pub(super) fn hear(&mut self, cx: &mut RoomContext<'_>, seat: usize) {
        let seated = &mut self.players[seat];
        if let Some(presence) = &mut seated.presence {
            presence.hear(cx.now);
        }
        if seated
            .record
            .token
            .as_mut()
            .is_some_and(RotatingToken::confirm)
        {
            cx.note_change(self);
        }
    }

    pub fn seat_with_id(&self, id: Uuid) -> Option<usize> {
        self.players
            .iter()
            .position(|seated| seated.record.id == id)
    }

    pub fn is_authority(&self, seated: &SeatedPlayer) -> bool {
        self.authority == Some(seated.record.id)
    }

    /// Players and spectators.
    #[inline]
    pub fn everyone_but(&self, except: Option<ConnKey>) -> impl Iterator<Item = ConnKey> {
        let players = self.players.iter().filter_map(|seated| seated.conn);
        let spectators = self.spectators.iter().map(|watching| watching.conn);
        players
            .chain(spectators)
            .filter(move |&conn| Some(conn) != except)
    }

    /// Tells the room, and keeps the event for those who are absent.
    pub fn announce(
        &mut self,
        cx: &mut RoomContext<'_>,
        except: Option<ConnKey>,
        event: ServerMessage,
    ) {
        cx.note_change(self);
        self.absences.record(cx.config, &event);
        cx.multicast(self.everyone_but(except), Notice::Event(event));
    }

    /// When the room ends unless something happens in it. It outlasts every reconnection window.
    pub fn expires_at(&self, config: &Config) -> Time {
        let timeout = match self.players.is_empty() {
            true => (self.shared.empty_timeout).map_or(config.server.empty_room_timeout, u64::from),
            false => config.server.inactive_room_timeout,
        };
        (self.last_active + Duration::from_secs(timeout)).max(self.absences.last_window())
    }

    pub fn lobby_state(&self) -> LobbyState {
        self.plan
            .map_or(LobbyState::Lobby, |_| LobbyState::Finalized)
    }

    pub fn ready_players(&self) -> Vec<Uuid> {
        let records = self.players.iter().map(|seated| &seated.record);
        records
            .filter(|record| record.ready)
            .map(|record| record.id)
            .collect()
    }

    pub fn describe(&self, seated: &SeatedPlayer) -> Player {
        Player {
            id: seated.record.id,
            name: seated.record.name.as_str().into(),
            is_authority: self.is_authority(seated),
            is_ready: seated.record.ready,
            connected_at: Some(timestamp(Duration::from_nanos(seated.record.joined_at_ns))),
            connection_info: seated.connection_info.clone(),
            epoch: Some(seated.stamp.epoch),
            seq: Some(seated.stamp.seq),
        }
    }

    pub fn player_list(&self) -> Vec<Player> {
        self.players
            .iter()
            .map(|seated| self.describe(seated))
            .collect()
    }

    pub fn spectator_list(&self) -> Vec<Spectator> {
        self.spectators
            .iter()
            .map(|watching| watching.spectator.clone())
            .collect()
    }

    pub fn snapshot(&self, config: &Config, seated: &SeatedPlayer) -> Box<Snapshot> {
        Box::new(Snapshot {
            room_id: self.id,
            room_code: self.code.clone(),
            player_id: seated.record.id,
            game_name: self.game.as_ref().into(),
            max_players: self.max_players,
            supports_authority: self.supports_authority,
            current_players: self.player_list(),
            is_authority: self.is_authority(seated),
            lobby_state: self.lobby_state(),
            ready_players: self.ready_players(),
            relay_type: config.relay_types.label_of(&self.game).into(),
            current_spectators: self.spectator_list(),
            ice_servers: Vec::new(),
            missed_events: None,
            replay: None,
            sender_watermarks: Vec::new(),
            reconnection_token: seated
                .record
                .token
                .and_then(|token| Some(Uuid::from_bytes(token.current()?).to_string())),
        })
    }
}
