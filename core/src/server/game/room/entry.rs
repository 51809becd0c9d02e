//! Who may enter a room, and the creation of rooms.

use subtle::ConstantTimeEq;

use super::state::Room;
use super::{Requester, RoomContext};
use crate::Time;
use crate::collections::Key;
use crate::rooms::wire::{ErrorCode, JoinAsSpectator, JoinRoom, Reconnect, Uuid};
use crate::rooms::{ServerCloseReason, ServerEvent};
use crate::server::directory::AppId;
use crate::server::messages::{Checked, Departure, Joiner, Notice, Refusal, ensure, may_create};
use crate::server::sha256;

/// Another app's room is refused in the same words as none.
fn not_found() -> Refusal {
    Refusal::new(
        ErrorCode::RoomNotFound,
        "this game has no room with that code",
    )
}

pub(crate) fn join(
    cx: &mut RoomContext<'_>,
    requester: Requester,
    joiner: Joiner,
    join: JoinRoom,
    creation: Checked,
) -> Checked {
    let code = join.room_code.as_deref();
    let mut found = code.and_then(|code| cx.games.directory.find(&join.game_name, code));
    let creates = found.is_none() && (code.is_none() || may_create(cx.config, &join));
    if creates {
        creation?;
        found = Some(create(cx, &joiner, &join)?);
        cx.notify(requester.conn, Notice::ChargeCreation);
    }
    with_visible_room(cx, found, &joiner.app, |room, cx| {
        if !creates {
            room.check_door(joiner.player, join.password.as_deref())?;
            room.check_seat(cx, &joiner, &join.player_name)?;
        }
        room.seat_newcomer(cx, requester, &joiner, join.player_name);
        Ok(())
    })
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
        .and_then(|key| cx.with_room(key, call));
    outcome.unwrap_or_else(|| Err(not_found()))
}

fn create(cx: &mut RoomContext<'_>, creator: &Joiner, join: &JoinRoom) -> Checked<Key> {
    let (config, shared, game) = (cx.config, &mut *cx.games, &join.game_name);
    let max_players = join
        .max_players
        .unwrap_or(config.server.default_max_players);
    let limit = seats_allowed(config, &creator.app);
    ensure!(
        max_players <= limit,
        InvalidMaxPlayers,
        "this app's rooms have at most {limit} seats"
    );
    shared
        .directory
        .check_capacity(config, &creator.app, game)?;
    let code = match &join.room_code {
        Some(code) => code.clone(),
        None => shared
            .directory
            .unused_code(config, &mut shared.random, game)?,
    };
    let id = shared.directory.draw_room_id(&mut shared.random);
    let key = shared.table.insert();
    let supports_authority = join.supports_authority.unwrap_or(true);
    let room = Room {
        key,
        id,
        app: creator.app.clone(),
        game: game.as_str().into(),
        code,
        max_players,
        supports_authority,
        password: join
            .password
            .as_ref()
            .map(|password| sha256(password.as_bytes())),
        banned: Default::default(),
        players: Vec::new(),
        spectators: Vec::new(),
        joins: 0,
        authority: supports_authority.then_some(creator.player),
        plan: None,
        absences: Default::default(),
        crossplay: Default::default(),
        relay_bytes: Default::default(),
        last_active: cx.now,
    };
    shared.directory.add_room(key, room.names());
    shared.table.put_room(key, Box::new(room));
    cx.report(ServerEvent::RoomCreated {
        room: id,
        game: game.clone(),
    });
    Ok(key)
}

fn seats_allowed(config: &crate::Config, app: &AppId) -> u8 {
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
        room.check_door(joiner.player, join.password.as_deref())?;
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
) -> Checked {
    let (id, now) = (request.player_id, cx.now);
    let unknown = || {
        Refusal::new(
            ErrorCode::ReconnectionFailed,
            "that player has no seat to return to",
        )
    };
    let key = *cx.games.directory.players.get(&id).ok_or_else(unknown)?;
    cx.with_room(key, |room, cx| {
        let seat = room.seat_with_id(id);
        let person = seat.map(|seat| &room.players[seat].person);
        let person = person.or_else(|| room.absences.get(id).map(|absent| &absent.person));
        let person = person.filter(|it| it.token.is_some()).ok_or_else(unknown)?;
        let given = Uuid::try_parse(&request.auth_token).unwrap_or_default();
        let matches = |token: &Uuid| bool::from(given.as_bytes().ct_eq(token.as_bytes()));
        let mut tokens = person.token.iter().chain(&person.former_token);
        let is_valid = tokens.any(matches) && request.room_id == room.id;
        ensure!(
            is_valid,
            ReconnectionTokenInvalid,
            "the token or the room id is wrong"
        );
        ensure!(
            room.app == joiner.app,
            RoomNotFound,
            "this app has no such room"
        );
        if let Some(seat) = seat {
            cx.notify(
                room.players[seat].conn,
                Notice::Expel(ServerCloseReason::Replaced),
            );
            room.depart(cx, seat, Departure::Closed, None);
        } else {
            room.check_return(cx, id, now)?;
        }
        room.reseat(cx, requester, joiner.profile, id, given);
        Ok(())
    })
    .unwrap_or_else(|| Err(unknown()))
}

impl Room {
    fn check_door(&self, player: Uuid, password: Option<&str>) -> Checked {
        match (self.password, password) {
            (Some(wanted), given) => {
                let matches =
                    given.is_some_and(|given| sha256(given.as_bytes()).ct_eq(&wanted).into());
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
        ensure!(
            !self.banned.contains(&player),
            Banned,
            "this player is banned from the room"
        );
        Ok(())
    }

    fn check_seat(&self, cx: &RoomContext<'_>, joiner: &Joiner, name: &str) -> Checked {
        let is_free = !self.has_name(cx.now, joiner.player, name);
        ensure!(
            is_free,
            RoomCreationFailed,
            "another player in the room has that name"
        );
        self.check_space(cx, joiner.player)?;
        // Where everyone has the room's Neon session, that carries what the plan cannot.
        let mut profiles = self
            .players
            .iter()
            .map(|member| member.profile)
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

    fn check_return(&self, cx: &RoomContext<'_>, id: Uuid, now: Time) -> Checked {
        let Some(absent) = self.absences.get(id) else {
            return Ok(());
        };
        ensure!(
            !absent.kicked,
            Kicked,
            "the room's authority removed this player"
        );
        ensure!(
            now < absent.window_ends,
            ReconnectionExpired,
            "the time to reconnect has passed"
        );
        self.check_space(cx, id)?;
        ensure!(
            !self.has_name(now, id, &absent.person.name),
            ReconnectionFailed,
            "another player has taken the name"
        );
        Ok(())
    }

    fn check_space(&self, cx: &RoomContext<'_>, player: Uuid) -> Checked {
        let held = self
            .absences
            .holding_seats(cx.now)
            .filter(|person| person.id != player);
        let seats = self.max_players.min(seats_allowed(cx.config, &self.app));
        ensure!(
            self.players.len() + held.count() < seats.into(),
            RoomFull,
            "all {seats} seats are taken"
        );
        Ok(())
    }

    /// Whether anyone but `player` has a name that differs only in case or in how it is composed.
    fn has_name(&self, now: Time, player: Uuid, name: &str) -> bool {
        let seated = self.players.iter().map(|member| &member.person);
        let mut others = seated
            .chain(self.absences.holding_seats(now))
            .filter(|person| person.id != player);
        others.any(|other| match other.name.is_ascii() && name.is_ascii() {
            true => other.name.eq_ignore_ascii_case(name),
            false => caseless::canonical_caseless_match_str(&other.name, name),
        })
    }
}
