//! Who may enter a room, and the creation of rooms.

use super::clock::RoomClock;
use super::password::Password;
use super::roster::Members;
use super::shared::SharedState;
use super::state::{PlayerRecord, Room};
use super::{Requester, RoomContext, matching};
use crate::backend::RoomChange;
use crate::collections::Key;
use crate::rooms::wire::{ErrorCode, JoinAsSpectator, JoinRoom, Reconnect, ServerMessage, Uuid};
use crate::rooms::{ServerCloseReason, ServerEvent};
use crate::server::directory::{AppId, JoinKey};
use crate::server::messages::{
    Checked, Departure, Joiner, Notice, Profile, Refusal, ensure, may_create,
};
use crate::server::properties::{PropertyLimits, PropertyStore};
use crate::{GameId, Time};

/// Another app's room is refused in the same words as none.
pub(super) fn not_found() -> Refusal {
    Refusal::new(
        ErrorCode::RoomNotFound,
        "this game has no room with that code",
    )
}

pub(crate) fn join(
    cx: &mut RoomContext<'_>,
    requester: Requester,
    joiner: Joiner,
    mut join: JoinRoom,
    creation: Checked,
) -> Checked {
    let options = join.member_options.as_deref();
    let join_key = options.and_then(|it| it.key).map(JoinKey::new);
    if let Some(&(player, key)) = join_key.and_then(|key| cx.games.directory.join_keys.get(&key)) {
        return with_visible_room(cx, Some(key), &joiner.app, |room, cx| {
            let seat = room.seat_with_id(player).ok_or_else(not_found)?;
            room.resume(
                cx,
                requester,
                seat,
                joiner.profile,
                ServerMessage::RoomJoined,
            );
            Ok(())
        });
    }
    let limits = PropertyLimits::player(&cx.config.protocol);
    let properties = options.map(|it| PropertyStore::new(&it.player_properties, limits));
    let properties = properties.transpose()?.unwrap_or_default();
    if let Some(code) = matching::find_room(cx, &joiner, &join) {
        join.room_code = Some(code);
    }
    let code = join.room_code.as_deref();
    let mut found = code.and_then(|code| cx.games.directory.find(&join.game_name, code));
    let creates = found.is_none() && (code.is_none() || may_create(cx.config, &join));
    if creates {
        creation?;
        found = Some(create(
            cx,
            &joiner.app,
            &join,
            joiner.party.map_or(1, |(_, size)| size.into()),
        )?);
        cx.notify(requester.conn, Notice::ChargeCreation);
    }
    with_visible_room(cx, found, &joiner.app, |room, cx| {
        if !creates {
            room.check_newcomer(cx, &joiner, &join)?;
        }
        room.prepare_for(
            cx,
            joiner.profile.has_crossplay().then(|| version_of(&join)),
        );
        room.seat_newcomer(
            cx,
            requester,
            &joiner,
            join.player_name,
            join_key,
            properties,
        );
        Ok(())
    })
}

fn version_of(join: &JoinRoom) -> &str {
    let version = join
        .member_options
        .as_ref()
        .and_then(|it| it.version.as_deref());
    version.unwrap_or_default()
}

fn with_visible_room(
    cx: &mut RoomContext<'_>,
    key: Option<Key>,
    app: &AppId,
    call: impl FnOnce(&mut Room, &mut RoomContext<'_>) -> Checked,
) -> Checked {
    let is_visible = |&key: &Key| {
        cx.games
            .table
            .room(key)
            .is_some_and(|room| room.app == *app)
    };
    let outcome = key
        .filter(is_visible)
        .and_then(|key| cx.visit_room(key, call));
    outcome.unwrap_or_else(|| Err(not_found()))
}

/// Creates an empty room with at least `seats`.
pub(super) fn create(
    cx: &mut RoomContext<'_>,
    app: &AppId,
    join: &JoinRoom,
    seats: usize,
) -> Checked<Key> {
    let unix_time = cx.unix_time();
    let (config, shared, game) = (cx.config, &mut *cx.games, &join.game_name);
    let enough = config
        .server
        .default_max_players
        .max(seats.try_into().unwrap_or(u8::MAX));
    let max_players = join.max_players.unwrap_or(enough);
    let limit = seats_allowed(config, app).min(config.protocol.max_players_limit);
    ensure!(
        max_players <= limit,
        InvalidMaxPlayers,
        "this app's rooms have at most {limit} seats"
    );
    let seats = seats.max(1);
    ensure!(
        seats <= max_players.into(),
        InvalidMaxPlayers,
        "max_players must be at least {seats}"
    );
    let state = SharedState::new(config, join.member_options.as_deref())?;
    shared.directory.check_capacity(config, app, game)?;
    let code = match &join.room_code {
        Some(code) => code.clone(),
        None => shared
            .directory
            .unused_code(config, &mut shared.random, game)?,
    };
    let id = shared.draw_room_id();
    let key = shared.table.insert();

    let mut room = Room {
        key,
        id,
        app: app.clone(),
        game: game.as_str().into(),
        code,
        max_players,
        supports_authority: join.supports_authority.unwrap_or(true),
        password: join
            .password
            .as_ref()
            .map(|password| Password::new(id, password)),
        bans: Default::default(),
        reservations: Default::default(),
        shared: state,
        listing: Default::default(),
        players: Vec::new(),
        spectators: Vec::new(),
        joins: 0,
        authority: None,
        plan: None,
        absences: Default::default(),
        members: Members::new(
            join.member_options
                .as_ref()
                .and_then(|it| it.host_timeout_ms),
        ),
        created_at_ns: Time::from(unix_time).as_nanos(),
        clock: RoomClock::new(cx.now, unix_time),
        relay_bytes: Default::default(),
        last_active: cx.now,
    };
    shared.directory.add_room(key, room.names());
    room.report(cx, RoomChange::Created);
    cx.games.table.put_room(key, Box::new(room));
    cx.report(ServerEvent::RoomCreated {
        room: id,
        game: game.clone(),
    });
    Ok(key)
}

pub(super) fn seats_allowed(config: &crate::Config, app: &AppId) -> u8 {
    let app = app.as_deref().and_then(|id| config.security.app(id));
    app.and_then(|app| app.max_players_per_room)
        .unwrap_or(u8::MAX)
}

pub(crate) fn spectate(
    cx: &mut RoomContext<'_>,
    requester: Requester,
    joiner: Joiner,
    join: JoinAsSpectator,
) -> Checked {
    let found = cx.games.directory.find(&join.game_name, &join.room_code);
    with_visible_room(cx, found, &joiner.app, |room, cx| {
        room.check_password_and_bans(&joiner, join.password.as_deref())?;
        let limit = cx.config.server.default_max_spectators;
        let limit = limit.unwrap_or(usize::from(room.max_players) * 2);
        ensure!(
            limit == 0 || room.spectators.len() < limit,
            TooManySpectators,
            "the room has its {limit} spectators"
        );
        room.add_spectator(cx, requester, &joiner, join.spectator_name);
        Ok(())
    })
}

/// Nothing about the player is revealed, and nothing is disturbed, before its token is checked.
pub(crate) fn reconnect(
    cx: &mut RoomContext<'_>,
    requester: Requester,
    joiner: Joiner,
    request: &Reconnect,
    same_process: bool,
) -> Checked {
    let directory = &cx.games.directory;
    // Where games are kept, one that is missing has ended in the ordinary way.
    let was_lost = cx.games.saves.is_none() && !directory.made(request.room_id);
    let unknown = match joiner.profile.has_crossplay() && was_lost {
        true => Refusal::new(
            ErrorCode::ServerRestarted,
            "the server has restarted, and the room has ended",
        ),
        false => no_seat(),
    };
    let has_player = |&key: &Key| {
        (cx.games.table.room(key)).is_some_and(|room| room.record_of(request.player_id).is_some())
    };
    let key = cx
        .games
        .key_of(GameId::of(request.room_id))
        .filter(has_player);
    // A known player with a wrong room id is told that, and not that it has no seat.
    let key = key.or_else(|| directory.players.get(&request.player_id).copied());
    let outcome = key.and_then(|key| {
        cx.visit_room(key, |room, cx| {
            room.reconnect(cx, requester, joiner, request, same_process)
                .inspect(|()| cx.note_change(room))
        })
    });
    outcome.unwrap_or(Err(unknown))
}

fn no_seat() -> Refusal {
    Refusal::new(
        ErrorCode::ReconnectionFailed,
        "that player has no seat to return to",
    )
}

impl Room {
    fn record_of(&self, id: Uuid) -> Option<&PlayerRecord> {
        let seated = self.seat_with_id(id).map(|seat| &self.players[seat].record);
        seated.or_else(|| self.absences.get(id).map(|absent| &absent.record))
    }

    fn reconnect(
        &mut self,
        cx: &mut RoomContext<'_>,
        requester: Requester,
        joiner: Joiner,
        request: &Reconnect,
        same_process: bool,
    ) -> Checked {
        let (id, profile) = (request.player_id, joiner.profile);
        let seat = self.seat_with_id(id);
        let token = self
            .record_of(id)
            .and_then(|it| it.token)
            .ok_or_else(no_seat)?;
        let shown = Uuid::try_parse(&request.auth_token).unwrap_or_default();
        let is_valid = token.accepts(shown.into_bytes()) && request.room_id == self.id;
        if token.is_spent(shown.into_bytes()) {
            // Once it has been refused, it must not work after a crash.
            cx.hold_until_saved(self, requester.conn);
        }
        ensure!(
            is_valid,
            ReconnectionTokenInvalid,
            "the token or the room id is wrong"
        );
        ensure!(
            self.app == joiner.app,
            RoomNotFound,
            "this app has no such room"
        );
        self.check_packet_format(id, profile)?;
        let record = match seat {
            Some(seat) => Some(&mut self.players[seat].record),
            None => self.absences.get_mut(id).map(|absent| &mut absent.record),
        };
        let mut joiner = Joiner {
            player: id,
            ..joiner
        };
        let mut has_spent_token = false;
        if let Some(record) = record {
            if let Some(token) = &mut record.token {
                token.learn(shown.into_bytes());
                has_spent_token = token.is_current(shown.into_bytes()) && token.confirm();
            }
            record.identity.address = joiner.identity.address;
            joiner.identity = record.identity.clone();
        }
        if has_spent_token {
            cx.note_change(self);
        }
        match seat {
            Some(seat) if self.players[seat].is_member() && profile.has_crossplay() => {
                match same_process {
                    true => self.resume(cx, requester, seat, profile, ServerMessage::Reconnected),
                    false => self.restart(cx, requester, seat, profile, shown),
                }
                return Ok(());
            }
            Some(seat) => {
                self.expel(cx, seat, ServerCloseReason::Replaced, None);
                self.depart(cx, seat, Departure::Closed, None);
            }
            None => self.check_return(cx, &joiner)?,
        }
        if let Some(absent) = self.absences.get_mut(id).filter(|_| !same_process) {
            absent.record.member.requests = Default::default();
        }
        self.reseat(cx, requester, profile, id, shown);
        Ok(())
    }

    fn check_packet_format(&self, player: Uuid, profile: Profile) -> Checked {
        let other = self
            .members()
            .find(|(seated, _)| seated.record.id != player);
        let Some((other, _)) = other.filter(|_| profile.has_crossplay()) else {
            return Ok(());
        };
        let (ours, theirs) = (profile.packet_format, other.profile.packet_format);
        let who = if ours < theirs {
            "update your game"
        } else {
            "its players must update their game"
        };
        ensure!(
            ours == theirs,
            ClientIncompatible,
            "the room uses packet format {theirs}, and this client {ours}: {who}"
        );
        Ok(())
    }

    fn check_password_and_bans(&self, joiner: &Joiner, password: Option<&str>) -> Checked {
        match (&self.password, password) {
            (Some(wanted), given) => {
                let matches = given.is_some_and(|given| wanted.is(self.id, given));
                ensure!(
                    matches,
                    PasswordRequired,
                    "the room's password is missing or wrong"
                );
            }
            (None, given) => {
                ensure!(
                    given.is_none(),
                    PasswordRequired,
                    "the room has no password"
                );
            }
        }
        self.bans.check(joiner)
    }

    pub(super) fn check_newcomer(
        &self,
        cx: &RoomContext<'_>,
        joiner: &Joiner,
        join: &JoinRoom,
    ) -> Checked {
        self.check_password_and_bans(joiner, join.password.as_deref())?;
        if joiner.profile.has_crossplay() && !self.is_abandoned() {
            self.shared.check_version(version_of(join))?;
        }
        if let Some(wanted) = join
            .member_options
            .as_ref()
            .and_then(|it| it.quick_match.as_ref())
        {
            self.check_match(cx, joiner, wanted)?;
        }
        self.check_lock(cx, joiner)?;
        let player = self
            .replaced_by(cx, &joiner.identity)
            .unwrap_or(joiner.player);
        self.check_packet_format(player, joiner.profile)?;
        let is_free =
            joiner.profile.has_crossplay() || !self.has_name(cx.now, player, &join.player_name);
        ensure!(
            is_free,
            RoomCreationFailed,
            "another player in the room has that name"
        );
        self.check_space(cx, joiner)?;
        // Where everyone has the room's Neon session, that carries what the plan cannot.
        let mut profiles = self
            .players
            .iter()
            .map(|seated| seated.profile)
            .chain([joiner.profile]);
        let fits = self
            .plan
            .is_none_or(|plan| joiner.profile.supports(plan.kind))
            || profiles.all(|profile| profile.has_crossplay());
        ensure!(
            fits,
            RoomSessionIncompatible,
            "the running game uses a topology or transport that this client lacks"
        );
        Ok(())
    }

    fn check_return(&self, cx: &RoomContext<'_>, joiner: &Joiner) -> Checked {
        let (now, id, profile) = (cx.now, joiner.player, joiner.profile);
        let Some(absent) = self.absences.get(id) else {
            return Ok(());
        };
        if let Some(refusal) = &absent.kicked {
            return Err(refusal.clone());
        }
        ensure!(
            now < absent.window_ends,
            ReconnectionExpired,
            "the time to reconnect has passed"
        );
        self.check_space(cx, joiner)?;
        ensure!(
            profile.has_crossplay() || !self.has_name(now, id, &absent.record.name),
            ReconnectionFailed,
            "another player has taken the name"
        );
        Ok(())
    }

    /// Whether anyone but `player` has a name that differs only in case or in how it is composed.
    fn has_name(&self, now: Time, player: Uuid, name: &str) -> bool {
        let seated = self.players.iter().map(|seated| &seated.record);
        let mut others = seated
            .chain(self.absences.holding_seats(now))
            .filter(|record| record.id != player);
        others.any(|other| match other.name.is_ascii() && name.is_ascii() {
            true => other.name.eq_ignore_ascii_case(name),
            false => caseless::canonical_caseless_match_str(&other.name, name),
        })
    }
}
