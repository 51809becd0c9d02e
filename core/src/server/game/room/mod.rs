//! A game's room: who may enter it, and what happens inside.

mod absence;
mod backend;
mod bans;
mod clock;
mod entry;
mod host;
mod links;
mod lobby;
mod matching;
mod membership;
mod moderation;
mod password;
mod plan;
mod presence;
mod relay;
mod requests;
mod resume;
mod roster;
mod seats;
mod shared;
mod state;
mod status;
mod stored;

use std::time::Duration;

pub(crate) use backend::code_in_use;
pub(crate) use matching::first_listing;
pub(crate) use state::Room;
pub(super) use stored::StoredRoom;

use super::saves::Waiter;
use super::{GameContext, Games, Output};
use crate::collections::Key;
use crate::rooms::wire::{ErrorCode, ServerMessage, Uuid};
use crate::rooms::{ServerCloseReason, ServerEvent};
use crate::server::WallClock;
use crate::server::messages::{
    Body, Checked, Command, ConnKey, Departure, Entry, Notice, Refusal, ReplyKind, Request,
};
use crate::{Config, GameId, Time};

/// What a room may use while it handles one request or timer. The room itself is out of the table
/// meanwhile, and its session is in it.
pub(crate) struct RoomContext<'a> {
    now: Time,
    config: &'a Config,
    clock: &'a WallClock,
    out: &'a mut dyn Output,
    games: &'a mut Games,
}

/// Who asked, and the id that the answer must carry.
#[derive(Clone, Copy)]
pub(crate) struct Requester {
    conn: ConnKey,
    operation: Option<Uuid>,
}

impl RoomContext<'_> {
    #[inline]
    fn new<'a>(games: &'a mut Games, cx: &'a mut GameContext<'_>) -> RoomContext<'a> {
        RoomContext {
            now: cx.now,
            config: cx.config,
            clock: cx.clock,
            out: cx.out,
            games,
        }
    }

    /// For a call to the room's session.
    fn split(&mut self) -> (&mut Games, GameContext<'_>) {
        let cx = GameContext {
            now: self.now,
            config: self.config,
            clock: self.clock,
            out: self.out,
        };
        (self.games, cx)
    }

    /// Calls a game's room, if it has one, to change it.
    fn with_room<T>(
        &mut self,
        key: Key,
        call: impl FnOnce(&mut Room, &mut Self) -> T,
    ) -> Option<T> {
        self.visit_room(key, |room, cx| {
            let result = call(room, cx);
            cx.note_change(room);
            result
        })
    }

    /// Calls a game's room, which notes any lasting change itself, and then sets the game's timer.
    fn visit_room<T>(
        &mut self,
        key: Key,
        call: impl FnOnce(&mut Room, &mut Self) -> T,
    ) -> Option<T> {
        let mut room = self.games.table.take_room(key)?;
        let result = call(&mut room, self);
        room.publish(self);
        let deadline = room.deadline(self.config);
        self.games.table.put_room(key, room);
        self.games.wake_by(key, deadline);
        Some(result)
    }

    #[inline]
    fn note_change(&mut self, room: &Room) {
        self.games.note_change(self.now, GameId::of(room.id));
    }

    /// Makes all that follows for a connection wait until the room's changes so far are stored.
    fn hold_until_saved(&mut self, room: &Room, conn: ConnKey) {
        let waiter = Waiter::Connection(conn);
        if (self.games.await_save(self.now, GameId::of(room.id), waiter)).is_ok() {
            self.notify(conn, Notice::HoldOutput);
        }
    }

    /// Answers once the change that the answer confirms is stored.
    fn confirm(
        &mut self,
        room: &Room,
        Requester { conn, operation }: Requester,
        message: ServerMessage,
    ) {
        self.note_change(room);
        let waiter = Waiter::Reply(conn, Box::new(Notice::Reply { operation, message }));
        if let Err(Waiter::Reply(_, reply)) =
            self.games.await_save(self.now, GameId::of(room.id), waiter)
        {
            self.notify(conn, *reply);
        }
    }

    fn unix_time(&self) -> Duration {
        self.clock.at(self.now)
    }

    fn report(&mut self, event: ServerEvent) {
        self.out.report(crate::Event::Rooms(event));
    }

    /// A member with no socket is told nothing. It gets a snapshot when it is back.
    fn notify(&mut self, conn: impl Into<Option<ConnKey>>, notice: Notice<'_>) {
        if let Some(conn) = conn.into() {
            self.out.notify(&[conn], notice);
        }
    }

    fn answer(&mut self, Requester { conn, operation }: Requester, message: ServerMessage) {
        self.notify(conn, Notice::Reply { operation, message });
    }

    fn tell(&mut self, conn: Option<ConnKey>, message: ServerMessage) {
        self.notify(
            conn,
            Notice::Reply {
                operation: None,
                message,
            },
        );
    }

    #[inline]
    fn multicast(&mut self, to: impl Iterator<Item = ConnKey>, notice: Notice<'_>) {
        let recipients = &mut self.games.recipients;
        recipients.clear();
        to.for_each(|conn| recipients.push(conn));
        self.out.notify(recipients, notice);
    }

    #[inline]
    fn refuse_on_error(&mut self, requester: Requester, kind: ReplyKind, outcome: Checked) {
        if let Err(refusal) = outcome {
            self.answer(requester, refusal.into_reply(kind));
        }
    }
}

impl Games {
    /// Takes a connection's request to a room.
    #[inline]
    pub fn handle_request(&mut self, cx: &mut GameContext<'_>, request: Request<'_>) {
        let cx = &mut RoomContext::new(self, cx);
        let requester = Requester {
            conn: request.from,
            operation: request.operation,
        };
        match request.body {
            // Game data only puts deadlines off, so it leaves the timer alone.
            Body::Data {
                room,
                payload,
                delivery,
            } => {
                if let Some(mut room) = cx.games.table.take_room(room.game) {
                    let outcome = room.relay(cx, requester.conn, payload, delivery);
                    cx.refuse_on_error(requester, ReplyKind::Error, outcome);
                    cx.games.table.put_room(room.key, room);
                }
            }
            Body::Command(room, Command::Signal { to, .. })
                if cx.games.is_elsewhere(to, room.game) =>
            {
                let refusal =
                    Refusal::new(ErrorCode::CrossRoomSignal, "that player is in another room");
                cx.notify(requester.conn, Notice::SignalRefused(refusal));
            }
            Body::Command(room, command) => {
                cx.visit_room(room.game, |room, cx| {
                    if command.is_lasting() {
                        cx.note_change(room);
                    }
                    room.handle_command(cx, requester, command)
                });
            }
            Body::List(list) => {
                let (pool, list) = *list;
                let page = cx.games.directory.public.page(&pool, &list);
                cx.answer(
                    requester,
                    page.unwrap_or_else(|it| it.into_reply(ReplyKind::List(list.id))),
                );
            }
            Body::Enter(entry) => {
                let (joiner, entry) = *entry;
                let allowed = cx.games.bans.check(cx.unix_time(), &joiner.identity);
                let (outcome, kind) = match entry {
                    Entry::Join(join, creation) => (
                        allowed.and_then(|()| entry::join(cx, requester, joiner, join, creation)),
                        ReplyKind::Join,
                    ),
                    Entry::Spectate(join) => (
                        allowed.and_then(|()| entry::spectate(cx, requester, joiner, join)),
                        ReplyKind::Spectate,
                    ),
                    Entry::Reconnect {
                        request,
                        same_process,
                    } => (
                        allowed.and_then(|()| {
                            entry::reconnect(cx, requester, joiner, &request, same_process)
                        }),
                        ReplyKind::Reconnect,
                    ),
                };
                cx.refuse_on_error(requester, kind, outcome);
            }
        }
    }

    /// Does what is due in a game's room, and ends the game if the room has expired.
    pub(super) fn tick_room(&mut self, cx: &mut GameContext<'_>, key: Key) {
        let expired = RoomContext::new(self, cx).visit_room(key, |room, cx| {
            room.absences.forget_expired(cx, key);
            room.review_members(cx);
            let expired = room.expires_at(cx.config) <= cx.now;
            if expired {
                let refusal = Refusal::new(
                    ErrorCode::RoomNotFound,
                    "the room was inactive for too long",
                );
                room.close(cx, ServerCloseReason::RoomInactive, refusal);
            }
            expired
        });
        if expired == Some(true) {
            self.remove(key);
        }
    }

    /// Whether `player` is seated in another room of the same app. Other apps' players stay unknown.
    fn is_elsewhere(&self, player: Uuid, here: Key) -> bool {
        let there = self
            .directory
            .players
            .get(&player)
            .filter(|&&key| key != here);
        let both = there.and_then(|&there| self.table.room(there).zip(self.table.room(here)));
        both.is_some_and(|(there, here)| {
            there.app == here.app && there.seat_with_id(player).is_some()
        })
    }
}

impl Room {
    fn deadline(&self, config: &Config) -> Option<Time> {
        let members = self
            .players
            .iter()
            .map(|it| it.presence.as_ref()?.deadline());
        let own = [
            Some(self.expires_at(config)),
            self.absences.next_expiry(),
            self.host_deadline(),
        ];
        Time::earliest(members.chain(own))
    }

    fn handle_command(&mut self, cx: &mut RoomContext<'_>, requester: Requester, command: Command) {
        // The server is stopping, and the next one takes the room as it is.
        if cx.games.saves.is_some() && matches!(command, Command::Depart(Departure::Shutdown)) {
            return;
        }
        let Some(seat) = self.seat_of(requester.conn) else {
            return match command {
                Command::Depart(departure) => self.remove_spectator(cx, requester, departure),
                // Spectators keep a room with players alive, but not an empty one.
                _ if self.players.is_empty() => {}
                _ => self.last_active = cx.now,
            };
        };
        self.last_active = cx.now;
        let Some(seat) = self.hear_command(cx, seat, &command) else {
            return;
        };
        let (outcome, kind) = match command {
            Command::Alive | Command::Pong => return,
            Command::Depart(departure) => {
                return self.depart(cx, seat, departure, requester.operation);
            }
            Command::Heartbeat(id, _) => return self.heartbeat(cx, seat, id),
            Command::Request(id, request) => return self.answer_request(cx, seat, id, *request),
            Command::ConnectionInfo(info) => return self.set_connection_info(cx, seat, info),
            Command::TransportStatus(transport, connected) => {
                return self.share_status(cx, seat, transport, connected);
            }
            Command::Signal {
                to,
                generation,
                signal,
                within_budget,
            } => {
                let notice = match self.signal(cx, seat, to, generation, signal, within_budget) {
                    Ok(()) => Notice::ChargeSignal,
                    Err(refusal) => Notice::SignalRefused(refusal),
                };
                return cx.notify(requester.conn, notice);
            }
            Command::ToggleReady => (
                self.set_ready(cx, seat, !self.players[seat].record.ready),
                ReplyKind::Error,
            ),
            Command::Start => (self.start(cx, seat, false), ReplyKind::Error),
            Command::SetState(state) => (self.save_checkpoint(cx, seat, state), ReplyKind::Error),
            Command::Authority(claim) => (
                self.request_authority(cx, seat, claim),
                ReplyKind::Authority,
            ),
            Command::Moderate(moderation) => {
                let result = self.moderate(cx, seat, moderation);
                (
                    result.map(|result| cx.confirm(self, requester, result)),
                    ReplyKind::Operation,
                )
            }
        };
        cx.refuse_on_error(requester, kind, outcome);
    }
}
