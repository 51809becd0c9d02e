//! Carries out the calls of a game's backend or an operator, on the server that has the game.

mod check;
pub(super) mod list;
mod search;

use super::delivery::{Edge, RemoteOutput};
use super::game::{GameContext, Games};
use super::messages::{Asker, Refusal};
use super::{Action, Actions, Context, Server};
use crate::backend::{Answer, Call, CallError, Outcome, Page, Query};
use crate::rooms::wire::ErrorCode;
use crate::{GameId, Time};

impl Server {
    /// Takes a request of the game's backend or the operator. One [`Action::Answer`] with this `id`
    /// follows, unless the server stops first. It may come later, since a change is answered once it
    /// is stored, and a game may be on another node.
    pub fn call(&mut self, now: Time, id: u64, mut call: Call, actions: &mut Actions<'_>) {
        if let Err(error) = check::check(self.config(), &mut call) {
            let outcome = Box::new(Err(error));
            return actions(Action::Answer { id, outcome });
        }
        let (router, cx) = &mut self.split(now, actions);
        if router.cluster.is_some() {
            return router.call_node(cx, |node| node.start_call(Asker::Local(id), call));
        }
        if let Call::List(query) = &mut call {
            query.this_node = true;
        }
        let (mut edge, games, cluster) = router.parts();
        let remote = cluster.map(|cluster| &mut cluster.forwarder);
        carry_out(cx, &mut edge, games, remote, Asker::Local(id), call);
        router.note_undelivered(cx);
        router.route_departures(cx);
    }
}

/// Carries out a well-formed call here, and answers it once what it changed is stored.
pub(super) fn carry_out(
    cx: &mut Context<'_, '_>,
    edge: &mut Edge<'_>,
    games: &mut Games,
    mut remote: Option<&mut impl RemoteOutput>,
    asker: Asker,
    call: Call,
) {
    let may_start = match call {
        Call::CreateRoom(_) => edge.connections.check_not_draining().map_err(Into::into),
        _ if games.are_handed_on() => Err(unavailable("the server is stopping")),
        _ => Ok(()),
    };
    let changed = may_start
        .and_then(|()| edge.with_games(cx, remote.as_deref_mut(), |cx| change(games, cx, &call)));
    let (now, game) = (cx.now, changed.as_ref().ok().copied().flatten());
    let outcome = changed.and_then(|_| match &call {
        Call::CreateRoom(_) | Call::Room { .. } => {
            let room = game.and_then(|game| games.room_with_id(game));
            let status =
                room.map(|room| list::room_status(now, games, edge.connections, room, true));
            Ok(status.map_or(Answer::Done, |it| Answer::Room(Box::new(it))))
        }
        Call::List(query) => Ok(Answer::Page(list::slice(
            now,
            games,
            edge.connections,
            query,
        ))),
        Call::Session(id) => games
            .session(now, *id)
            .map(Answer::Session)
            .ok_or_else(no_session),
        Call::Bans => Ok(Answer::Bans(games.bans.in_force(cx.unix_time()))),
        Call::EndSession(_) | Call::Ban(_) | Call::Unban(_) => Ok(Answer::Done),
    });
    if let (Call::List(Query { ping: true, .. }), Ok(Answer::Page(page))) = (&call, &outcome) {
        ping(cx, edge, games, remote.as_deref_mut(), page);
    }
    let awaited = game.filter(|_| !is_read(&call));
    edge.with_games(cx, remote, |cx| games.answer(cx, awaited, asker, outcome));
}

/// Pings each player of a page on the path that its game's messages take.
fn ping(
    cx: &mut Context<'_, '_>,
    edge: &mut Edge<'_>,
    games: &mut Games,
    remote: Option<&mut impl RemoteOutput>,
    page: &Page,
) {
    for status in &page.rooms {
        let room = games.room_with_id(GameId::of(status.id));
        let players = room.into_iter().flat_map(|it| &it.players);
        let without_seat = players
            .zip(&status.players)
            .filter(|it| it.1.seat.is_none());
        for conn in without_seat.filter_map(|(player, _)| player.conn) {
            edge.connections.ping(cx, conn);
        }
    }
    let of_rooms = page.rooms.iter().filter_map(|room| room.session);
    let sessions = of_rooms.chain(page.sessions.iter().map(|session| session.id));
    edge.with_games(cx, remote, |cx| {
        sessions.for_each(|id| games.ping_seats(cx, GameId(id)));
    });
}

/// Makes the change that a call asks for, if any, and returns the game that it is about.
fn change(
    games: &mut Games,
    cx: &mut GameContext<'_>,
    call: &Call,
) -> Result<Option<GameId>, CallError> {
    Ok(Some(match call {
        Call::CreateRoom(room) => games.create_room(cx, room.clone())?,
        Call::Room {
            game,
            code,
            command,
        } => games.command_room(cx, game, code, command.clone())?,
        Call::EndSession(id) if games.end_session(cx, *id) => GameId(*id),
        Call::EndSession(_) => return Err(no_session()),
        Call::Ban(_) | Call::Unban(_) => games.change_bans(cx, call)?,
        Call::List(_) | Call::Session(_) | Call::Bans => return Ok(None),
    }))
}

pub(super) fn is_read(call: &Call) -> bool {
    matches!(
        call,
        Call::List(_) | Call::Session(_) | Call::Bans | Call::Room { command: None, .. }
    )
}

pub(super) fn unavailable(reason: &'static str) -> CallError {
    Refusal::new(ErrorCode::ServiceUnavailable, reason).into()
}

fn no_session() -> CallError {
    Refusal::new(ErrorCode::RoomNotFound, "there is no such session").into()
}

impl Games {
    fn answer(&mut self, cx: &mut GameContext<'_>, saved: Option<GameId>, to: Asker, it: Outcome) {
        match saved {
            Some(game) => self.answer_when_saved(cx, game, to, Box::new(it)),
            None => cx.out.answer(to, Box::new(it)),
        }
    }
}

impl From<Refusal> for CallError {
    fn from(refusal: Refusal) -> Self {
        let field = match refusal.code {
            ErrorCode::InvalidMaxPlayers => Some("max_players"),
            ErrorCode::InvalidProperties => Some("properties"),
            ErrorCode::PropertyConflict => Some("expected"),
            ErrorCode::RoomCreationFailed => Some("code"),
            ErrorCode::KickTargetNotFound => Some("player_id"),
            _ => None,
        };
        Self {
            code: refusal.code,
            reason: refusal.text.into_owned(),
            field: field.map(String::from),
        }
    }
}
