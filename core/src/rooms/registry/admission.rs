//! Who may enter a room, and the creation of rooms.

use subtle::ConstantTimeEq;

use super::directory::AppId;
use super::room::Room;
use super::{Asker, Env, Rooms};
use crate::Time;
use crate::rooms::link::{Checked, Departure, Entrant, Notice, Refusal, ensure, may_create};
use crate::rooms::wire::{ErrorCode, JoinAsSpectator, JoinRoom, Reconnect, Uuid};
use crate::rooms::{ServerCloseReason, ServerEvent, random_id, sha256};

/// Another app's room is refused in the same words as none.
fn not_found() -> Refusal {
    Refusal::new(
        ErrorCode::RoomNotFound,
        "this game has no room with that code",
    )
}

fn visible<'r>(rooms: &'r mut Rooms, room_id: Option<Uuid>, app: &AppId) -> Option<&'r mut Room> {
    rooms
        .get_mut(&room_id?)
        .map(Box::as_mut)
        .filter(|room| room.app == *app)
}

pub(super) fn join(
    rooms: &mut Rooms,
    env: &mut Env<'_, '_, '_>,
    asker: Asker,
    entrant: Entrant,
    join: JoinRoom,
    creation: Checked,
) -> Checked<Uuid> {
    let code = join.room_code.as_deref();
    let found = code.and_then(|code| env.shared.directory.find(&join.game_name, code));
    let room = if found.is_none() && (code.is_none() || may_create(env.cx.config, &join)) {
        creation?;
        let room = create(env, &entrant, &join)?;
        env.notify(asker.link, Notice::ChargeCreation);
        rooms.get_or_insert_with(room.id, || Box::new(room))
    } else {
        let room = visible(rooms, found, &entrant.app).ok_or_else(not_found)?;
        room.check_door(entrant.player, join.password.as_deref())?;
        room.check_seat(env, &entrant, &join.player_name)?;
        room
    };
    room.seat_newcomer(env, asker, &entrant, join.player_name);
    Ok(room.id)
}

fn create(env: &mut Env<'_, '_, '_>, creator: &Entrant, join: &JoinRoom) -> Checked<Room> {
    let (config, shared, game) = (env.cx.config, &mut *env.shared, &join.game_name);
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
    let id = random_id(&mut shared.random);
    let id = (env.cx.cluster.as_ref()).map_or(id, |cluster| cluster.node().mark(id));
    let supports_authority = join.supports_authority.unwrap_or(true);
    let room = Room {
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
        last_active: env.cx.now,
        timer: None,
    };
    shared.directory.add(&room);
    env.cx.report(ServerEvent::RoomCreated {
        room: id,
        game: game.clone(),
    });
    Ok(room)
}

fn seats_allowed(config: &crate::Config, app: &AppId) -> u8 {
    let app = app.as_deref().and_then(|id| config.security.app(id));
    app.and_then(|app| app.max_players_per_room)
        .unwrap_or(u8::MAX)
}

pub(super) fn spectate(
    rooms: &mut Rooms,
    env: &mut Env<'_, '_, '_>,
    asker: Asker,
    entrant: Entrant,
    join: JoinAsSpectator,
) -> Checked<Uuid> {
    let found = env.shared.directory.find(&join.game_name, &join.room_code);
    let room = visible(rooms, found, &entrant.app).ok_or_else(not_found)?;
    room.check_door(entrant.player, join.password.as_deref())?;
    let limit = env.cx.config.server.default_max_spectators;
    let limit = limit.unwrap_or(usize::from(room.max_players) * 2);
    ensure!(
        limit == 0 || room.spectators.len() < limit,
        TooManySpectators,
        "the room has its {limit} spectators"
    );
    room.add_spectator(env, asker, &entrant, join.spectator_name);
    Ok(room.id)
}

/// Nothing about the player is revealed, and nothing is disturbed, before its token is checked.
pub(super) fn reconnect(
    rooms: &mut Rooms,
    env: &mut Env<'_, '_, '_>,
    asker: Asker,
    entrant: Entrant,
    request: &Reconnect,
) -> Checked<Uuid> {
    let (id, now) = (request.player_id, env.cx.now);
    let unknown = || {
        Refusal::new(
            ErrorCode::ReconnectionFailed,
            "that player has no seat to return to",
        )
    };
    let room_id = env.shared.directory.players.get(&id).copied();
    let room = room_id
        .and_then(|room_id| rooms.get_mut(&room_id))
        .ok_or_else(unknown)?;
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
        room.app == entrant.app,
        RoomNotFound,
        "this app has no such room"
    );
    if let Some(seat) = seat {
        env.notify(
            room.players[seat].link,
            Notice::Expel(ServerCloseReason::Replaced),
        );
        room.depart(env, seat, Departure::Closed, None);
    } else {
        room.check_return(env, id, now)?;
    }
    room.reseat(env, asker, entrant.profile, id, given);
    Ok(room.id)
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

    fn check_seat(&self, env: &Env<'_, '_, '_>, entrant: &Entrant, name: &str) -> Checked {
        let is_free = !self.has_name(env.cx.now, entrant.player, name);
        ensure!(
            is_free,
            RoomCreationFailed,
            "another player in the room has that name"
        );
        self.check_space(env, entrant.player)?;
        // Where everyone has the room's Neon session, that carries what the plan cannot.
        let mut profiles = self
            .players
            .iter()
            .map(|member| member.profile)
            .chain([entrant.profile]);
        let fits = self
            .plan
            .is_none_or(|plan| entrant.profile.supports(plan.rung))
            || profiles.all(|profile| profile.has_crossplay());
        ensure!(
            fits,
            RoomSessionIncompatible,
            "the running game uses a topology or transport that this client lacks"
        );
        Ok(())
    }

    fn check_return(&self, env: &Env<'_, '_, '_>, id: Uuid, now: Time) -> Checked {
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
        self.check_space(env, id)?;
        ensure!(
            !self.has_name(now, id, &absent.person.name),
            ReconnectionFailed,
            "another player has taken the name"
        );
        Ok(())
    }

    fn check_space(&self, env: &Env<'_, '_, '_>, player: Uuid) -> Checked {
        let held = self
            .absences
            .holding_seats(env.cx.now)
            .filter(|person| person.id != player);
        let seats = self
            .max_players
            .min(seats_allowed(env.cx.config, &self.app));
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
