//! A room's stored form. Times are milliseconds before or after the moment of writing, so the time
//! for which no server had the room counts against nobody.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::RoomContext;
use super::absence::{Absences, Absent};
use super::bans::Bans;
use super::clock::RoomClock;
use super::matching::ListingState;
use super::password::Password;
use super::plan::Plan;
use super::presence::{Presence, StoredPresence};
use super::requests::RequestLog;
use super::roster::Members;
use super::seats::Reservations;
use super::shared::SharedState;
use super::state::{MemberRecord, PlayerRecord, Room, SeatedPlayer, SeatedSpectator};
use crate::collections::Key;
use crate::neon::wire::CLIENT_IDS;
use crate::rooms::wire::{ConnectionInfo, Json, Spectator, Stamp, Uuid};
use crate::server::WallClock;
use crate::server::directory::{AppId, JoinKey};
use crate::server::game::stored::{Attachments, StoredToken};
use crate::server::game::{GameContext, Games};
use crate::server::identity::Identity;
use crate::server::messages::{Departure, Profile, Refusal};
use crate::server::properties::PropertyStore;
use crate::{GameId, Time};

/// More game messages than a player can have sent since its room was written.
const UNSAVED_MESSAGES: u64 = 1 << 32;

#[serde_with::skip_serializing_none]
#[derive(Clone, Deserialize, Serialize)]
pub(crate) struct StoredRoom {
    id: Uuid,
    app: AppId,
    game: Box<str>,
    code: String,
    max_players: u8,
    supports_authority: bool,
    password: Option<Box<Password>>,
    bans: Bans,
    reservations: Reservations,
    shared: SharedState,
    listing: ListingState,
    players: Vec<StoredPlayer>,
    spectators: Vec<StoredSpectator>,
    absent: Vec<StoredAbsent>,
    joins: u64,
    authority: Option<Uuid>,
    plan: Option<Plan>,
    host: Option<Uuid>,
    last_host: Option<Uuid>,
    host_timeout_ms: u32,
    vacant_ms: u64,
    heir_gets_authority: bool,
    checkpoint: Option<Checkpoint>,
    last_client_id: u8,
    #[serde(default)]
    created_at_ns: u64,
    clock_us: u64,
    /// The wall clock at the moment of writing.
    unix_us: u64,
    idle_ms: u64,
}

/// Wrapped, so that a checkpoint of `null` is not taken for none.
#[derive(Clone, Deserialize, Serialize)]
struct Checkpoint {
    state: Json,
}

#[serde_with::skip_serializing_none]
#[derive(Clone, Deserialize, Serialize)]
struct StoredPlayer {
    record: StoredRecord,
    profile: Profile,
    epoch: u32,
    seq: u64,
    presence: Option<StoredPresence>,
    connection_info: Option<Box<ConnectionInfo>>,
}

#[derive(Clone, Deserialize, Serialize)]
struct StoredSpectator {
    spectator: Spectator,
    identity: Option<Identity>,
    code: String,
}

#[serde_with::skip_serializing_none]
#[derive(Clone, Deserialize, Serialize)]
struct StoredAbsent {
    record: StoredRecord,
    epoch: u32,
    had_authority: bool,
    kicked: Option<Refusal>,
    window_ms: u64,
    seat_held_ms: u64,
}

#[serde_with::skip_serializing_none]
#[derive(Clone, Deserialize, Serialize)]
struct StoredRecord {
    id: Uuid,
    name: SmolStr,
    identity: Identity,
    properties: PropertyStore,
    seniority: u64,
    joined_at_ns: u64,
    ready: bool,
    token: Option<StoredToken<16>>,
    client_id: Option<u8>,
    join_key: Option<JoinKey>,
    requests: RequestLog,
}

/// Rounded up, so that no deadline comes early.
fn millis(duration: Duration) -> u64 {
    duration
        .as_nanos()
        .div_ceil(1_000_000)
        .try_into()
        .unwrap_or(u64::MAX)
}

fn micros(duration: Duration) -> u64 {
    duration
        .as_nanos()
        .div_ceil(1000)
        .try_into()
        .unwrap_or(u64::MAX)
}

impl StoredRecord {
    fn new(record: &PlayerRecord) -> Self {
        let PlayerRecord {
            id,
            name,
            identity,
            seniority,
            joined_at_ns,
            ready,
            token,
            client_id,
            member,
        } = record;
        let MemberRecord {
            properties,
            join_key,
            requests,
        } = &**member;
        Self {
            id: *id,
            name: name.clone(),
            identity: identity.clone(),
            properties: properties.clone(),
            seniority: *seniority,
            joined_at_ns: *joined_at_ns,
            ready: *ready,
            token: token.as_ref().map(|it| StoredToken::new(it, id.as_bytes())),
            client_id: *client_id,
            join_key: *join_key,
            requests: requests.clone(),
        }
    }

    fn into_record(self) -> PlayerRecord {
        let member = MemberRecord {
            properties: self.properties,
            join_key: self.join_key,
            requests: self.requests,
        };
        PlayerRecord {
            id: self.id,
            name: self.name,
            identity: self.identity,
            seniority: self.seniority,
            joined_at_ns: self.joined_at_ns,
            ready: self.ready,
            token: self.token.map(StoredToken::into_token),
            client_id: self.client_id,
            member: member.into(),
        }
    }
}

impl StoredRoom {
    fn records(&self) -> impl Iterator<Item = &StoredRecord> {
        let seated = self.players.iter().map(|it| &it.record);
        seated.chain(self.absent.iter().map(|it| &it.record))
    }

    pub fn flaw(&self, game: GameId) -> Option<&'static str> {
        let mut ids: Vec<_> = self.records().map(|it| it.id).collect();
        ids.sort_unstable();
        let is_seated = |id| self.players.iter().any(|it| it.record.id == id);
        let is_sound = |it: &StoredPlayer| {
            let has_client_id = it
                .record
                .client_id
                .is_some_and(|id| CLIENT_IDS.contains(&id));
            it.presence.is_some() == it.profile.has_crossplay()
                && (has_client_id || it.presence.is_none())
                && it.seq.max(it.record.seniority).max(self.joins) < 1 << 62
        };
        let checks = [
            (
                GameId::of(self.id) == game,
                "its room's id is another game's",
            ),
            (
                ids.windows(2).all(|pair| pair[0] != pair[1]),
                "a player is in it twice",
            ),
            (
                self.players.iter().all(is_sound),
                "a player contradicts itself",
            ),
            (
                self.host.into_iter().chain(self.authority).all(is_seated),
                "its host or authority has no seat",
            ),
        ];
        checks
            .into_iter()
            .find(|(holds, _)| !holds)
            .map(|(_, flaw)| flaw)
    }
}

impl Room {
    /// Every field is named, so that a new one does not compile until it is stored or left out.
    pub fn export(&self, now: Time, wall_clock: &WallClock) -> StoredRoom {
        let Self {
            key: _,
            id,
            app,
            game,
            code,
            max_players,
            supports_authority,
            password,
            bans,
            reservations,
            shared,
            listing,
            players,
            spectators,
            joins,
            authority,
            plan,
            absences,
            members,
            created_at_ns,
            clock,
            relay_bytes: _,
            last_active,
        } = self;
        let Members {
            host,
            host_timeout_ms,
            last_host,
            vacant_until,
            heir_gets_authority,
            checkpoint,
            frequent_until: _,
            roster_changed: _,
            rosters_sent: _,
            last_client_id,
        } = members;
        let player = |seated: &SeatedPlayer| {
            let SeatedPlayer {
                conn: _,
                profile,
                stamp,
                writes: _,
                presence,
                connection_info,
                record,
            } = seated;
            StoredPlayer {
                record: StoredRecord::new(record),
                profile: *profile,
                epoch: stamp.epoch,
                seq: stamp.seq,
                presence: presence.as_ref().map(|it| it.export(now)),
                connection_info: connection_info.clone(),
            }
        };
        let spectator = |it: &SeatedSpectator| StoredSpectator {
            spectator: it.spectator.clone(),
            identity: it.identity.clone(),
            code: it.code.clone(),
        };
        let absent = |it: &Absent| StoredAbsent {
            record: StoredRecord::new(&it.record),
            epoch: it.epoch,
            had_authority: it.had_authority,
            kicked: it.kicked.clone(),
            window_ms: millis(it.window_ends.since(now)),
            seat_held_ms: millis(it.seat_held_until.since(now)),
        };
        StoredRoom {
            id: *id,
            app: app.clone(),
            game: game.clone(),
            code: code.clone(),
            max_players: *max_players,
            supports_authority: *supports_authority,
            password: password.clone(),
            bans: Bans::clone(bans),
            reservations: Reservations::clone(reservations),
            shared: shared.clone(),
            listing: listing.unpublished(),
            players: players.iter().map(player).collect(),
            spectators: spectators.iter().map(spectator).collect(),
            absent: absences.iter().map(absent).collect(),
            joins: *joins,
            authority: *authority,
            plan: *plan,
            host: *host,
            last_host: *last_host,
            host_timeout_ms: *host_timeout_ms,
            vacant_ms: millis(vacant_until.since(now)),
            heir_gets_authority: *heir_gets_authority,
            checkpoint: checkpoint.clone().map(|state| Checkpoint { state }),
            last_client_id: *last_client_id,
            created_at_ns: *created_at_ns,
            clock_us: micros(clock.read(now)),
            unix_us: wall_clock
                .at(now)
                .as_micros()
                .try_into()
                .unwrap_or(u64::MAX),
            idle_ms: millis(now.since(*last_active)),
        }
    }

    fn import(
        cx: &RoomContext<'_>,
        key: Key,
        stored: StoredRoom,
        attached: &Attachments<'_>,
    ) -> Self {
        let after = |millis| cx.now + Duration::from_millis(millis);
        let player = |stored: StoredPlayer| {
            let conn = (attached.conn)(stored.record.id);
            let unsaved = if conn.is_some() { 0 } else { UNSAVED_MESSAGES };
            SeatedPlayer {
                conn,
                profile: stored.profile,
                stamp: Stamp {
                    epoch: stored.epoch,
                    seq: stored.seq + unsaved,
                },
                writes: Default::default(),
                presence: (stored.presence)
                    .map(|it| Box::new(Presence::import(cx.now, it, conn.is_some()))),
                connection_info: stored.connection_info,
                record: stored.record.into_record(),
            }
        };
        let spectator = |StoredSpectator {
                             spectator,
                             identity,
                             code,
                         }| {
            let conn = (attached.conn)(spectator.id)?;
            Some(SeatedSpectator {
                conn,
                spectator,
                identity,
                code,
            })
        };
        let absent = |stored: StoredAbsent| Absent {
            record: stored.record.into_record(),
            epoch: stored.epoch,
            had_authority: stored.had_authority,
            kicked: stored.kicked,
            window_ends: after(stored.window_ms),
            seat_held_until: after(stored.seat_held_ms),
            first_missed: 0,
        };
        let since_writing = (cx.unix_time()).saturating_sub(Duration::from_micros(stored.unix_us));
        Self {
            key,
            id: stored.id,
            app: stored.app,
            game: stored.game,
            code: stored.code,
            max_players: stored.max_players,
            supports_authority: stored.supports_authority,
            password: stored.password,
            bans: stored.bans.into(),
            reservations: stored.reservations.into(),
            shared: stored.shared,
            listing: stored.listing,
            players: stored.players.into_iter().map(player).collect(),
            spectators: stored
                .spectators
                .into_iter()
                .filter_map(spectator)
                .collect(),
            joins: stored.joins,
            authority: stored.authority,
            plan: stored.plan,
            absences: Absences::new(stored.absent.into_iter().map(absent).collect()),
            members: Members {
                host: stored.host,
                host_timeout_ms: stored.host_timeout_ms,
                last_host: stored.last_host,
                vacant_until: after(stored.vacant_ms),
                heir_gets_authority: stored.heir_gets_authority,
                checkpoint: stored.checkpoint.map(|it| it.state),
                frequent_until: Time::ZERO,
                roster_changed: false,
                rosters_sent: 0,
                last_client_id: stored.last_client_id,
            },
            created_at_ns: stored.created_at_ns,
            clock: RoomClock::new(
                cx.now,
                Duration::from_micros(stored.clock_us).saturating_add(since_writing),
            ),
            relay_bytes: Default::default(),
            last_active: cx.now.before(Duration::from_millis(stored.idle_ms)),
        }
    }

    /// Tells the connections that came with the room where it is. The other players have lost their
    /// sockets, which only a member's seat outlives.
    fn attach(&mut self, cx: &mut RoomContext<'_>) {
        let (plan, last_active) = (self.plan, self.last_active);
        cx.games.set_acting_host(self.key, self.host_client_id());
        for seat in 0..self.players.len() {
            self.announce_entry(cx, seat);
        }
        for watching in &self.spectators {
            self.announce_spectating(cx, watching.conn, watching.spectator.id, 0);
        }
        for (_, client_id) in self.members().filter(|(it, _)| it.conn.is_none()) {
            // Its latest ticket may have been spent since the room was written. It gets a new one.
            cx.games.void_ticket(self.key, client_id);
        }
        let is_lost =
            |it: &SeatedPlayer| it.conn.is_none() && !(it.is_member() && it.record.token.is_some());
        let was_occupied = !self.players.is_empty();
        while let Some(seat) = self.players.iter().rposition(is_lost) {
            self.depart(cx, seat, Departure::Lost, None);
        }
        self.absences.forget_events();
        if self.players.is_empty() {
            self.plan = plan;
        }
        self.last_active = if was_occupied { cx.now } else { last_active };
    }
}

impl Games {
    pub(crate) fn import_room(
        &mut self,
        cx: &mut GameContext<'_>,
        key: Key,
        stored: StoredRoom,
        attached: &Attachments<'_>,
    ) {
        for record in stored.records() {
            self.directory.players.insert(record.id, key);
        }
        for StoredPlayer { record, .. } in &stored.players {
            if let Some(join_key) = record.join_key {
                self.directory.join_keys.insert(join_key, (record.id, key));
            }
        }
        let cx = &mut RoomContext::new(self, cx);
        let room = Room::import(cx, key, stored, attached);
        // A room may take a code before the store knows that another has given it up.
        let rival = cx.games.directory.find(&room.game, &room.code);
        let is_later = |&rival: &Key| {
            (cx.games.table.room(rival)).is_some_and(|it| it.created_at_ns >= room.created_at_ns)
        };
        let later = rival.filter(is_later);
        cx.games.directory.add_room(key, room.names());
        if let Some(later) = later {
            cx.games.directory.point_code(&room.game, &room.code, later);
        }
        cx.games.table.put_room(key, Box::new(room));
        cx.with_room(key, Room::attach);
    }
}
