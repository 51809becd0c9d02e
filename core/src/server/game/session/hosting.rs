//! Registration: a session belongs to its host.

use std::time::Duration;

use super::SeatRef;
use super::seat::{Credit, Flow};
use super::state::{Challenger, Grant, Session};
use crate::collections::Key;
use crate::neon::wire::{EVERYONE, HOST};
use crate::neon::{Departure, Refusal};
use crate::server::game::saves::Waiter;
use crate::server::game::{GameContext, Games};
use crate::{GameId, Peer, Time};

/// How long the old host must miss pings before a restarted one is believed.
const CHALLENGE: Duration = Duration::from_secs(2);
const CHALLENGE_PING_INTERVAL: Duration = Duration::from_millis(250);
const PROOF_PING_INTERVAL: Duration = Duration::from_secs(1);
/// How long an accepted challenger has to prove its address.
const PROOF_TIMEOUT: Duration = Duration::from_secs(10);

impl Games {
    pub(crate) fn register_host(
        &mut self,
        cx: &mut GameContext<'_>,
        from: Peer,
        id: i32,
        token: u64,
        len: usize,
    ) -> Result<(), Refusal> {
        if !self.relay.is_open() {
            return Err(Refusal::RoomsOnly);
        }
        if id <= 0 {
            return Err(Refusal::NoSession);
        }
        let seat = self.new_seat(cx, HOST, from, Credit::for_request(len));
        let Some(&key) = self.directory.sessions.get(&id) else {
            if self.relay.draining {
                return Err(Refusal::Draining);
            }
            self.make_space(cx, &from, true)?;
            let key = self.open_session(id);
            if let Some(session) = self.table.session_mut(key) {
                session.requests_from = self.relay.stray_requests_until;
            }
            self.seat_peer(cx, key, seat, Grant::new(HOST, token, None));
            return Ok(());
        };
        let session = self.table.session_mut(key).ok_or(Refusal::NoSession)?;
        session.learn_token(HOST, token);
        let (host, &grant) = session
            .seat(HOST)
            .map(|seat| seat.peer)
            .zip(session.grant(HOST))
            .ok_or(Refusal::NoSession)?;
        let same_ip = host.remote().ip() == from.remote().ip();
        if grant.is_downgraded_by(&from) {
            Err(Refusal::EncryptionRequired)
        } else if grant.is_current(token) && host == from {
            self.answer_again(
                cx,
                SeatRef {
                    session: key,
                    id: HOST,
                },
                len,
            );
            Ok(())
        } else if grant.is_current(token) {
            // A move adds nothing to the server, but must not pile sessions on one address.
            if !same_ip
                && self.relay.out.addresses.held_by(&from).sessions
                    >= self.relay.config.max_sessions_per_ip
            {
                return Err(Refusal::AddressFull);
            }
            self.refuse_challenger(cx, key);
            self.seat_peer(cx, key, seat, grant);
            Ok(())
        } else if same_ip {
            self.challenge(
                cx,
                key,
                Challenger {
                    seat,
                    grant: Grant::new(HOST, token, None),
                    waits_until: cx.now + CHALLENGE,
                    accepted: false,
                },
                len,
            );
            Ok(())
        } else {
            Err(Refusal::SessionInUse)
        }
    }

    fn challenge(
        &mut self,
        cx: &mut GameContext<'_>,
        key: Key,
        mut challenger: Challenger,
        len: usize,
    ) {
        // A repeat does not start the wait again, nor does a second restart while the host is silent.
        if let Some(mut earlier) = self.take_challenger(key) {
            let host = self.table.session(key).and_then(|it| it.seat(HOST));
            let is_silent = host.is_none_or(|host| host.last_seen <= earlier.waits_until);
            let has_same_token =
                (challenger.grant.token()).is_some_and(|it| earlier.grant.is_current(it));
            let has_same_address = earlier.seat.peer == challenger.seat.peer;
            if has_same_token || has_same_address || is_silent {
                challenger.waits_until = earlier.waits_until;
            }
            if has_same_address {
                earlier.seat.credit.earn(len);
                challenger.seat = earlier.seat;
            }
        }
        if let Some(session) = self.table.session_mut(key) {
            session.challenger = Some(Box::new(challenger));
        }
        self.advance_challenge(cx, key);
        self.schedule_session(cx.now, key);
    }

    pub(crate) fn advance_challenge(&mut self, cx: &mut GameContext<'_>, key: Key) {
        let Some(session) = self.table.session_mut(key) else {
            return;
        };
        if challenge_deadline(session).is_none_or(|at| at > cx.now) {
            return;
        }
        let shared_seat = session
            .seat_shared_with_challenger()
            .map(|host| host.proved);
        let Some(challenger) = &mut session.challenger else {
            return;
        };
        challenger.seat.proved |= shared_seat == Some(true);
        if !challenger.accepted && cx.now < challenger.waits_until {
            if let Some(host) = session.seat_mut(HOST) {
                self.relay.out.ping(cx, host);
            }
        } else if !challenger.accepted {
            challenger.accepted = true;
            challenger.seat.seated_at = cx.now;
            self.relay.challengers.insert(challenger.seat.peer, key);
            self.accept_challenger(cx, key);
        } else if shared_seat.is_some() || cx.now < challenger.seat.seated_at + PROOF_TIMEOUT {
            // On the old port it must not be given up, or it would pass for the old host.
            self.relay.out.ping(cx, &mut challenger.seat);
        } else {
            self.take_challenger(key);
        }
    }

    /// On the old port it is stored first, or the next server would take it for the old host.
    fn accept_challenger(&mut self, cx: &mut GameContext<'_>, key: Key) {
        let Some(session) = self.table.session(key) else {
            return;
        };
        let id = GameId(session.id);
        let shared = session.seat_shared_with_challenger().map(|host| host.peer);
        let is_held = shared.is_some_and(|peer| {
            self.note_session_change(cx.now, key);
            self.await_save(cx.now, id, Waiter::Peer(peer)).is_ok()
        });
        if let Some(challenger) =
            (self.table.session_mut(key)).and_then(|it| it.challenger.as_mut())
            && let Some(token) = challenger.grant.token()
        {
            let seat = &mut challenger.seat;
            if is_held {
                self.relay.out.hold(seat);
            }
            self.relay.out.accept(cx, seat, EVERYONE, id.0, token);
            seat.flow = Flow::Open;
        }
    }

    /// The host has shown that it lives, so a challenger that is still waiting loses.
    pub(crate) fn refuse_challenger(&mut self, cx: &mut GameContext<'_>, key: Key) {
        let Some(session) = self.table.session_mut(key) else {
            return;
        };
        if let Some(challenger) = session
            .challenger
            .take_if(|challenger| !challenger.accepted)
        {
            self.relay
                .out
                .refuse(cx, challenger.seat.peer, session.id, Refusal::SessionInUse);
        }
    }

    /// Returns whether a pong is an accepted challenger's proof, and if so gives it the session.
    pub(crate) fn prove_challenger(
        &mut self,
        cx: &mut GameContext<'_>,
        from: &Peer,
        timestamp: u64,
    ) -> bool {
        let Some(&key) = self.relay.challengers.get(from) else {
            return false;
        };
        let challenger = self
            .table
            .session_mut(key)
            .and_then(|session| session.challenger.as_mut());
        let Some(seat) = challenger.map(|challenger| &mut challenger.seat) else {
            return false;
        };
        let Some(sent_at) = seat.echoed(cx.now, timestamp) else {
            return false;
        };
        seat.note_answer(cx.now.since(sent_at));
        (seat.proved, seat.last_seen) = (true, cx.now);
        self.end_hosting(cx, key, Departure::Replaced);
        true
    }

    /// Ends a session. A restarted host that was waiting for its id gets a new one, and the pending.
    pub(crate) fn end_hosting(&mut self, cx: &mut GameContext<'_>, key: Key, cause: Departure) {
        let challenger = self.take_challenger(key);
        let Some(session) = self.table.session_mut(key) else {
            return;
        };
        let id = session.id;
        let admission = session.admission.take_if(|_| challenger.is_some());
        self.unseat(
            cx,
            SeatRef {
                session: key,
                id: HOST,
            },
            cause,
        );
        let Some(mut challenger) = challenger else {
            return;
        };
        let key = self.open_session(id);
        challenger.seat.last_seen = cx.now;
        self.bind(cx, key, challenger.seat, challenger.grant);
        if !challenger.accepted {
            self.repeat_accept(
                cx,
                SeatRef {
                    session: key,
                    id: HOST,
                },
            );
        }
        if let Some((session, mut admission)) = self.table.session_mut(key).zip(admission) {
            admission.start_over(cx.now);
            session.admission = Some(admission);
            self.advance_admission(cx, key);
        }
    }

    pub(crate) fn take_challenger(&mut self, key: Key) -> Option<Box<Challenger>> {
        let challenger = self.table.session_mut(key)?.challenger.take()?;
        if self.relay.challengers.get(&challenger.seat.peer) == Some(&key) {
            self.relay.challengers.remove(&challenger.seat.peer);
        }
        Some(challenger)
    }
}

pub(crate) fn challenge_deadline(session: &Session) -> Option<Time> {
    let challenger = session.challenger.as_ref()?;
    if challenger.accepted {
        return Some(challenger.seat.pinged_at + PROOF_PING_INTERVAL);
    }
    let ping_at = session.seat(HOST)?.pinged_at + CHALLENGE_PING_INTERVAL;
    Some(ping_at.min(challenger.waits_until))
}
