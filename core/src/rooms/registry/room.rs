//! A room's state, and how it looks on the wire.

use std::collections::VecDeque;
use std::time::Duration;

use chrono::{DateTime, SecondsFormat};
use smol_str::SmolStr;

use super::Env;
use super::absence::Absences;
use super::crossplay::Crossplay;
use super::directory::AppId;
use super::plan::Plan;
use crate::limits::Bucket;
use crate::rooms::link::{Act, Departure, Link, Notice, Profile};
use crate::rooms::wire::{
    ConnectionInfo, LobbyState, Player, ServerMessage, Snapshot, Spectator, Stamp, Uuid,
};
use crate::{Config, Time};

pub(super) struct Room {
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
    pub spectators: Vec<Watcher>,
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
    pub timer: Option<Time>,
}

/// A seated player.
pub(super) struct Member {
    pub link: Link,
    pub profile: Profile,
    /// Of its latest game message.
    pub stamp: Stamp,
    pub connection_info: Option<Box<ConnectionInfo>>,
    pub person: Person,
}

/// What outlasts a player's socket.
pub(super) struct Person {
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
    pub fn hear(&mut self, act: &Act) {
        match act {
            Act::Depart(Departure::Lost) => {}
            // A browser cannot give up on a socket without sending a close frame.
            Act::Depart(Departure::Closed) if self.profile.has_crossplay() => {}
            _ => self.person.former_token = None,
        }
    }
}

pub(super) struct Watcher {
    pub link: Link,
    pub spectator: Spectator,
    /// The code that it came in by.
    pub code: String,
}

pub(super) fn timestamp(unix_time: Duration) -> String {
    let nanos = unix_time.as_nanos().try_into().unwrap_or(i64::MAX);
    DateTime::from_timestamp_nanos(nanos).to_rfc3339_opts(SecondsFormat::Nanos, true)
}

impl Room {
    #[inline]
    pub fn seat_of(&self, link: Link) -> Option<usize> {
        self.players.iter().position(|member| member.link == link)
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
    pub fn everyone_but(&self, except: Option<Link>) -> impl Iterator<Item = Link> {
        let players = self.players.iter().map(|member| member.link);
        let spectators = self.spectators.iter().map(|watcher| watcher.link);
        players
            .chain(spectators)
            .filter(move |&link| Some(link) != except)
    }

    /// Tells the room, and keeps the event for those who are absent.
    pub fn announce(
        &mut self,
        env: &mut Env<'_, '_, '_>,
        except: Option<Link>,
        event: ServerMessage,
    ) {
        self.absences.record(env.cx.config, &event);
        env.multicast(self.everyone_but(except), Notice::Event(event));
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
