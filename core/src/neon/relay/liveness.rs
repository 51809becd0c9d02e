//! Timers: pings, evictions, repeated farewells and shutting down.

use std::time::Duration;

use super::hosting::challenge_deadline;
use super::seat::Seat;
use super::session::Farewells;
use super::{Departure, Io, Relay, SeatRef};
use crate::Time;
use crate::collections::Key;
use crate::neon::wire::{EVERYONE, HOST};

const PING_INTERVAL: Duration = Duration::from_secs(1);
const FAREWELL_INTERVAL: Duration = Duration::from_millis(500);
/// Nothing acknowledges a notice. Each is followed by a ping, and when this many of those have been
/// answered, one of the notices has arrived too.
const FAREWELL_PONGS: u8 = 5;
/// How much one call may do, counted in seats.
const WORK_PER_CALL: usize = 256;

impl Relay {
    pub fn poll_timeout(&self) -> Option<Time> {
        let shutdown = self
            .shutdown
            .filter(|_| self.peers() > 0)
            .map(|(since, _)| since);
        Time::earliest([self.timers.next(), self.out.addresses.deadline(), shutdown])
    }

    pub fn handle_timeout(&mut self, io: &mut Io<'_, '_>) {
        let mut work = 0;
        while work < WORK_PER_CALL {
            work += 1;
            if let Some(key) = self.next_to_shut_down() {
                work += self.seats_in(key);
                self.shut_down_session(io, key);
            } else if let Some(key) = self.timers.pop_due(io.now) {
                work += self.seats_in(key);
                self.tick(io, key);
            } else if !self.out.addresses.forget_one(io.now) {
                break;
            }
        }
    }

    /// Starts to end every session; `handle_timeout` does the work.
    pub fn shut_down(&mut self, now: Time) {
        self.shutdown.get_or_insert((now, None));
    }

    /// Sets a session's timer. Packets only ever put its deadlines off, so forwarding need not.
    pub(super) fn schedule(&mut self, now: Time, key: Key) {
        let timeout = self.config.peer_timeout();
        let Some(session) = self.sessions.get_mut(key) else {
            return;
        };
        let seats = session
            .seats()
            .iter()
            .map(|seat| Some(ping_at(seat, timeout).min(seat.last_seen + timeout)));
        let others = [
            challenge_deadline(session),
            session
                .farewells
                .as_ref()
                .map(|farewells| farewells.repeat_at),
            session
                .admission
                .as_ref()
                .and_then(|admission| admission.deadline(now)),
        ];
        let deadline = Time::earliest(seats.chain(others));
        if deadline.is_some_and(|deadline| session.wake_at.is_none_or(|set_for| deadline < set_for))
        {
            self.timers.set(key, &mut session.wake_at, deadline);
        }
    }

    /// Returns whether a pong answers one of the relay's pings.
    pub(super) fn handle_pong(
        &mut self,
        io: &mut Io<'_, '_>,
        at: SeatRef,
        sequence: u16,
        timestamp: u64,
    ) -> bool {
        let Some(session) = self.sessions.get_mut(at.session) else {
            return false;
        };
        let Some(seat) = session.seat_mut(at.id) else {
            return false;
        };
        let Some(sent_at) = seat.echoed(io.now, timestamp) else {
            return false;
        };
        let (peer, first) = (seat.peer, !seat.answered);
        seat.note_answer(io.now.since(sent_at));
        if first {
            self.out.addresses.prove(at, seat);
            session
                .grant_mut(at.id)
                .into_iter()
                .for_each(|grant| grant.confirm());
        }
        if at.id == HOST {
            for (_, pongs_left) in session
                .farewells
                .iter_mut()
                .flat_map(|farewells| &mut farewells.clients)
            {
                *pongs_left =
                    pongs_left.saturating_sub(u8::from(sent_at + FAREWELL_INTERVAL > io.now));
            }
            self.refuse_challenger(io, at.session);
        }
        if let Some(admission) = self
            .sessions
            .get_mut(at.session)
            .and_then(|session| session.admission.as_mut())
        {
            match at.id {
                HOST => admission.note_pong(io.now, sent_at, sequence),
                _ if first => admission.refund(&peer),
                _ => {}
            }
            self.advance_admission(io, at.session);
        }
        true
    }

    /// Arranges to repeat the notice that the host has just been sent.
    pub(super) fn start_farewell(&mut self, io: &Io<'_, '_>, at: SeatRef) {
        let Some(session) = self.sessions.get_mut(at.session) else {
            return;
        };
        session.cancel_farewell(at.id);
        let new = || {
            Box::new(Farewells {
                clients: Vec::new(),
                repeat_at: io.now + FAREWELL_INTERVAL,
            })
        };
        session
            .farewells
            .get_or_insert_with(new)
            .clients
            .push((at.id, FAREWELL_PONGS));
        self.schedule(io.now, at.session);
    }

    fn tick(&mut self, io: &mut Io<'_, '_>, key: Key) {
        let timeout = self.config.peer_timeout();
        let Some(session) = self.sessions.get_mut(key) else {
            return;
        };
        session.wake_at = None;
        let silent = session
            .seats()
            .iter()
            .filter(|seat| seat.last_seen + timeout <= io.now);
        let silent: Vec<u8> = silent.map(|seat| seat.id).collect();
        if silent.contains(&HOST) {
            return self.end_hosting(io, key, Departure::Evicted);
        }
        for id in silent {
            self.depart(io, SeatRef { session: key, id }, Departure::Evicted);
        }
        self.advance_challenge(io, key);
        self.repeat_farewells(io, key);
        for seat in self
            .sessions
            .get_mut(key)
            .into_iter()
            .flat_map(|session| session.seats_mut())
        {
            if ping_at(seat, timeout) <= io.now {
                self.out.ping(io, seat);
            }
        }
        self.advance_admission(io, key);
    }

    fn repeat_farewells(&mut self, io: &mut Io<'_, '_>, key: Key) {
        let Some(session) = self.sessions.get_mut(key) else {
            return;
        };
        let Some(mut farewells) = session
            .farewells
            .take_if(|farewells| farewells.repeat_at <= io.now)
        else {
            return;
        };
        farewells.clients.retain(|&(_, pongs_left)| pongs_left > 0);
        let Some(host) = session
            .seat_mut(HOST)
            .filter(|_| !farewells.clients.is_empty())
        else {
            return;
        };
        for &(id, _) in &farewells.clients {
            self.out.notice(io, host, id);
        }
        self.out.ping(io, host);
        farewells.repeat_at = io.now + FAREWELL_INTERVAL;
        session.farewells = Some(farewells);
    }

    fn next_to_shut_down(&mut self) -> Option<Key> {
        let (_, cursor) = self.shutdown.as_mut().filter(|_| self.seats.len() > 0)?;
        *cursor = self.sessions.iter_after(*cursor).next().map(|(key, _)| key);
        *cursor
    }

    fn shut_down_session(&mut self, io: &mut Io<'_, '_>, key: Key) {
        let Some(session) = self.sessions.get_mut(key) else {
            return;
        };
        let ids: Vec<u8> = session.seats().iter().map(|seat| seat.id).collect();
        if let Some(host) = session.seat_mut(HOST) {
            // A stock host understands only that its clients are leaving; ours, a notice from the relay.
            for id in ids.into_iter().filter(|&id| id != HOST).chain([EVERYONE]) {
                self.out.notice(io, host, id);
            }
            return self.depart(
                io,
                SeatRef {
                    session: key,
                    id: HOST,
                },
                Departure::Shutdown,
            );
        }
        for seat in session.seats_mut() {
            self.out.notice(io, seat, EVERYONE);
        }
        for id in ids {
            self.depart(io, SeatRef { session: key, id }, Departure::Shutdown);
        }
    }

    fn seats_in(&self, key: Key) -> usize {
        self.sessions
            .get(key)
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
