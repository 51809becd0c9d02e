//! A room's state, and how it looks on the wire.

use std::collections::VecDeque;
use std::time::Duration;

use chrono::{DateTime, SecondsFormat};
use smol_str::SmolStr;

use super::RoomContext;
use super::absence::Absences;
use super::crossplay::Crossplay;
use super::plan::Plan;
use crate::collections::Key;
use crate::limits::Bucket;
use crate::rooms::wire::{
    ConnectionInfo, LobbyState, Player, ServerMessage, Snapshot, Spectator, Stamp, Uuid,
};
use crate::server::directory::{AppId, RoomNames};
use crate::server::messages::{Command, ConnKey, Departure, Notice, Profile, RoomRef};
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
    /// As its SHA-256.
    pub password: Option<[u8; 32]>,
    pub banned: VecDeque<Uuid>,
    /// In the order of joining. A reconnected player is back in its old place.
    pub players: Vec<Member>,
    pub spectators: Vec<SeatedSpectator>,
    /// How many have joined, ever.
    pub joins: u64,
    pub authority: Option<Uuid>,
    /// From the start of the game on.
    pub plan: Option<Plan>,
    pub absences: Absences,
    pub crossplay: Crossplay,
    pub relay_bytes: Bucket,
    /// The latest sign of life; in a room with no players, when the last one left.
    pub last_active: Time,
}

/// A seated player.
pub(crate) struct Member {
    pub conn: ConnKey,
    pub profile: Profile,
    /// Of its latest game message.
    pub stamp: Stamp,
    pub connection_info: Option<Box<ConnectionInfo>>,
    pub person: Person,
}

/// What outlasts a player's socket.
pub(crate) struct Person {
    pub id: Uuid,
    pub name: SmolStr,
    /// Its place among all who have joined the room.
    pub seniority: u64,
    /// Since the Unix epoch.
    pub joined_at: Duration,
    pub ready: bool,
    pub token: Option<Uuid>,
    /// The token that it came back with, until it is heard from: the next may not have arrived.
    pub former_token: Option<Uuid>,
    /// Its id in the room's Neon session.
    pub client_id: Option<u8>,
}

impl Member {
    /// Takes an act as proof that the player has its latest token, unless it is the socket's end.
    pub fn hear(&mut self, act: &Command) {
        match act {
            Command::Depart(Departure::Lost) => {}
            // A browser cannot give up on a socket without sending a close frame.
            Command::Depart(Departure::Closed) if self.profile.has_crossplay() => {}
            _ => self.person.former_token = None,
        }
    }
}

pub(crate) struct SeatedSpectator {
    pub conn: ConnKey,
    pub spectator: Spectator,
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
        self.players.iter().position(|member| member.conn == conn)
    }

    pub fn seat_with_id(&self, id: Uuid) -> Option<usize> {
        self.players
            .iter()
            .position(|member| member.person.id == id)
    }

    pub fn is_authority(&self, member: &Member) -> bool {
        self.authority == Some(member.person.id)
    }

    /// Players and spectators.
    #[inline]
    pub fn everyone_but(&self, except: Option<ConnKey>) -> impl Iterator<Item = ConnKey> {
        let players = self.players.iter().map(|member| member.conn);
        let spectators = self.spectators.iter().map(|watcher| watcher.conn);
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
        self.absences.record(cx.config, &event);
        cx.multicast(self.everyone_but(except), Notice::Event(event));
    }

    /// When the room ends unless something happens in it. It outlasts every reconnection window.
    pub fn expires_at(&self, config: &Config) -> Time {
        let timeout = match self.players.is_empty() {
            true => config.server.empty_room_timeout,
            false => config.server.inactive_room_timeout,
        };
        (self.last_active + Duration::from_secs(timeout)).max(self.absences.last_window())
    }

    pub fn lobby_state(&self) -> LobbyState {
        self.plan
            .map_or(LobbyState::Lobby, |_| LobbyState::Finalized)
    }

    pub fn ready_players(&self) -> Vec<Uuid> {
        let people = self.players.iter().map(|member| &member.person);
        people
            .filter(|person| person.ready)
            .map(|person| person.id)
            .collect()
    }

    pub fn describe(&self, member: &Member) -> Player {
        Player {
            id: member.person.id,
            name: member.person.name.as_str().into(),
            is_authority: self.is_authority(member),
            is_ready: member.person.ready,
            connected_at: Some(timestamp(member.person.joined_at)),
            connection_info: member.connection_info.clone(),
            epoch: Some(member.stamp.epoch),
            seq: Some(member.stamp.seq),
        }
    }

    pub fn player_list(&self) -> Vec<Player> {
        self.players
            .iter()
            .map(|member| self.describe(member))
            .collect()
    }

    pub fn spectator_list(&self) -> Vec<Spectator> {
        self.spectators
            .iter()
            .map(|watcher| watcher.spectator.clone())
            .collect()
    }

    pub fn snapshot(&self, config: &Config, member: &Member) -> Box<Snapshot> {
        Box::new(Snapshot {
            room_id: self.id,
            room_code: self.code.clone(),
            player_id: member.person.id,
            game_name: self.game.as_ref().into(),
            max_players: self.max_players,
            supports_authority: self.supports_authority,
            current_players: self.player_list(),
            is_authority: self.is_authority(member),
            lobby_state: self.lobby_state(),
            ready_players: self.ready_players(),
            relay_type: config.relay_types.label_of(&self.game).into(),
            current_spectators: self.spectator_list(),
            ice_servers: Vec::new(),
            missed_events: None,
            replay: None,
            sender_watermarks: Vec::new(),
            reconnection_token: member.person.token.map(|token| token.to_string()),
        })
    }
}
