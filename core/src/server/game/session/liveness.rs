//! Timers: pings, evictions, repeated disconnects and shutting down.

use std::time::Duration;

use super::SeatRef;
use super::admission::match_answer::SPACING;
use super::hosting::challenge_deadline;
use super::seat::{Seat, same_tick};
use super::state::PendingDisconnects;
use crate::collections::Key;
use crate::neon::Departure;
use crate::neon::wire::{EVERYONE, HOST};
use crate::server::game::{GameContext, Games};
use crate::{GameId, Time};

const PING_INTERVAL: Duration = Duration::from_secs(1);
/// However many ask for a seat's round trip, it is pinged no more often.
const MEASURE_INTERVAL: Duration = Duration::from_millis(500);
const DISCONNECT_INTERVAL: Duration = Duration::from_millis(500);
/// Nothing acknowledges a notice. Each is followed by a ping, and when this many of those have been
/// answered, one of the notices has arrived too.
const DISCONNECT_PONGS: u8 = 5;

impl Games {
    pub(crate) fn relay_deadline(&self) -> Option<Time> {
        let shutdown = self.relay.shutdown.filter(|_| self.relay.peers() > 0);
        Time::earliest([
            self.relay.out.addresses.deadline(),
            shutdown.map(|(since, _)| since),
        ])
    }

    /// Does one piece of the relay's work that is no game's timer. Returns how many seats it touched.
    pub(crate) fn step_relay(&mut self, cx: &mut GameContext<'_>) -> Option<usize> {
        let Some(key) = self.next_to_shut_down() else {
            return self.relay.out.addresses.forget_one(cx.now).then_some(0);
        };
        let seats = self.seats_in(key);
        self.shut_down_session(cx, key, Departure::Shutdown);
        Some(seats)
    }

    /// Starts to end every session; `handle_timeout` does the work.
    pub fn shut_down_sessions(&mut self, now: Time) {
        self.relay.shutdown.get_or_insert((now, None));
    }

    /// Sets a session's timer. Packets only ever put its deadlines off, so forwarding need not.
    pub(crate) fn schedule_session(&mut self, now: Time, key: Key) {
        let timeout = self.relay.config.peer_timeout();
        let Some(session) = self.table.session_mut(key) else {
            return;
        };
        let seats = session
            .seats()
            .iter()
            .map(|seat| Some(ping_at(seat, timeout).min(seat.last_seen + timeout)));
        let others = [
            challenge_deadline(session),
            session
                .disconnects
                .as_ref()
                .map(|disconnects| disconnects.repeat_at),
            session
                .admission
                .as_ref()
                .and_then(|admission| admission.deadline(now)),
        ];
        let deadline = Time::earliest(seats.chain(others));
        self.wake_by(key, deadline);
    }

    /// Measures the round trips of a session's seats, which are otherwise pinged only when silent.
    pub(crate) fn ping_seats(&mut self, cx: &mut GameContext<'_>, game: GameId) {
        let Some(session) = (self.key_of(game)).and_then(|key| self.table.session_mut(key)) else {
            return;
        };
        // In each of these cases the host is pinged already, and its pongs are counted.
        let is_host_busy = session.admission.is_some()
            || session.disconnects.is_some()
            || session.challenger.is_some();
        for seat in session.seats_mut() {
            let is_due = seat.answered && seat.pinged_at + MEASURE_INTERVAL <= cx.now;
            if is_due && !(seat.id == HOST && is_host_busy) {
                self.relay.out.ping(cx, seat);
            }
        }
    }

    /// Returns whether a pong answers one of the relay's pings.
    pub(crate) fn handle_pong(
        &mut self,
        cx: &mut GameContext<'_>,
        at: SeatRef,
        sequence: u16,
        timestamp: u64,
    ) -> bool {
        let Some(session) = self.table.session_mut(at.session) else {
            return false;
        };
        let is_rooms = session.belongs_to_room();
        let Some(seat) = session.seat_mut(at.id) else {
            return false;
        };
        let Some(sent_at) = seat.echoed(cx.now, timestamp) else {
            return false;
        };
        // A member that takes its seat again on the same path may answer an earlier ping, which does
        // not show that it has its new token.
        if is_rooms && sent_at < seat.seated_at && !same_tick(sent_at, seat.seated_at) {
            return true;
        }
        let (peer, first) = (seat.peer, !seat.answered);
        seat.note_answer(cx.now.since(sent_at));
        if first {
            self.relay.out.addresses.prove(at, seat);
            if let Some(grant) = session.grant_mut(at.id) {
                grant.token.confirm();
            }
        }
        if at.id == HOST {
            session.requests_from = session.requests_from.min(cx.now + SPACING);
            for (_, pongs_left) in session
                .disconnects
                .iter_mut()
                .flat_map(|disconnects| &mut disconnects.clients)
            {
                *pongs_left =
                    pongs_left.saturating_sub(u8::from(sent_at + DISCONNECT_INTERVAL > cx.now));
            }
            self.refuse_challenger(cx, at.session);
        }
        if let Some(admission) = self
            .table
            .session_mut(at.session)
            .and_then(|session| session.admission.as_mut())
        {
            match at.id {
                HOST => admission.note_pong(cx.now, sent_at, sequence),
                _ if first => admission.refund(&peer),
                _ => {}
            }
            self.advance_admission(cx, at.session);
        }
        if first && at.id == HOST {
            self.refund_unproved_writes();
        }
        if first {
            self.note_session_change(cx.now, at.session);
        }
        true
    }

    /// Arranges to repeat the notice that the host has just been sent.
    pub(crate) fn queue_disconnect(&mut self, now: Time, at: SeatRef) {
        let Some(session) = self.table.session_mut(at.session) else {
            return;
        };
        session.cancel_disconnect(at.id);
        let new = || {
            Box::new(PendingDisconnects {
                clients: Vec::new(),
                repeat_at: now + DISCONNECT_INTERVAL,
            })
        };
        session
            .disconnects
            .get_or_insert_with(new)
            .clients
            .push((at.id, DISCONNECT_PONGS));
        self.schedule_session(now, at.session);
    }

    pub(crate) fn tick_session(&mut self, cx: &mut GameContext<'_>, key: Key) {
        let timeout = self.relay.config.peer_timeout();
        let Some(session) = self.table.session_mut(key) else {
            return;
        };
        let silent = session
            .seats()
            .iter()
            .filter(|seat| seat.last_seen + timeout <= cx.now);
        let silent: Vec<u8> = silent.map(|seat| seat.id).collect();
        if silent.contains(&HOST) {
            return self.end_hosting(cx, key, Departure::Evicted);
        }
        for id in silent {
            self.unseat(cx, SeatRef { session: key, id }, Departure::Evicted);
        }
        self.advance_challenge(cx, key);
        self.repeat_disconnects(cx, key);
        for seat in self
            .table
            .session_mut(key)
            .into_iter()
            .flat_map(|session| session.seats_mut())
        {
            if ping_at(seat, timeout) <= cx.now {
                self.relay.out.ping(cx, seat);
            }
        }
        self.advance_admission(cx, key);
    }

    fn repeat_disconnects(&mut self, cx: &mut GameContext<'_>, key: Key) {
        let Some(session) = self.table.session_mut(key) else {
            return;
        };
        let Some(mut disconnects) = session
            .disconnects
            .take_if(|disconnects| disconnects.repeat_at <= cx.now)
        else {
            return;
        };
        disconnects
            .clients
            .retain(|&(_, pongs_left)| pongs_left > 0);
        let Some(host) = session
            .seat_mut(HOST)
            .filter(|_| !disconnects.clients.is_empty())
        else {
            return;
        };
        for &(id, _) in &disconnects.clients {
            self.relay.out.notice(cx, host, id);
        }
        self.relay.out.ping(cx, host);
        disconnects.repeat_at = cx.now + DISCONNECT_INTERVAL;
        session.disconnects = Some(disconnects);
    }

    fn next_to_shut_down(&mut self) -> Option<Key> {
        let (_, cursor) = self
            .relay
            .shutdown
            .as_mut()
            .filter(|_| self.relay.seats.len() > 0)?;
        *cursor = self
            .table
            .sessions_after(*cursor)
            .next()
            .map(|(key, _)| key);
        *cursor
    }

    pub(super) fn shut_down_session(
        &mut self,
        cx: &mut GameContext<'_>,
        key: Key,
        cause: Departure,
    ) {
        let Some(session) = self.table.session_mut(key) else {
            return;
        };
        let ids: Vec<u8> = session.seats().iter().map(|seat| seat.id).collect();
        if let Some(host) = session.seat_mut(HOST) {
            // A stock host understands only that its clients are leaving; ours, a notice from the relay.
            for id in ids.into_iter().filter(|&id| id != HOST).chain([EVERYONE]) {
                self.relay.out.notice(cx, host, id);
            }
            return self.unseat(
                cx,
                SeatRef {
                    session: key,
                    id: HOST,
                },
                cause,
            );
        }
        for seat in session.seats_mut() {
            self.relay.out.notice(cx, seat, EVERYONE);
        }
        for id in ids {
            self.unseat(cx, SeatRef { session: key, id }, cause);
        }
    }

    pub(crate) fn seats_in(&self, key: Key) -> usize {
        self.table
            .session(key)
            .map_or(0, |session| session.seats().len())
    }
}

/// A peer is pinged until it first answers, and again once half of its time has passed in silence.
fn ping_at(seat: &Seat, timeout: Duration) -> Time {
    let next = seat.pinged_at + PING_INTERVAL;
    if seat.answered {
        next.max(seat.last_seen + timeout / 2)
    } else {
        next
    }
}
