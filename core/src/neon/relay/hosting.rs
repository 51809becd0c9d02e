//! Registration: a session belongs to its host.

use std::time::Duration;

use super::seat::Credit;
use super::session::{Challenger, Grant, Session};
use super::{Departure, Io, Refusal, Relay, SeatRef};
use crate::collections::Key;
use crate::neon::wire::{EVERYONE, HOST};
use crate::{Peer, Time};

/// How long the old host must miss pings before a restarted one is believed.
const CHALLENGE: Duration = Duration::from_secs(2);
const CHALLENGE_PING_INTERVAL: Duration = Duration::from_millis(250);
const PROOF_PING_INTERVAL: Duration = Duration::from_secs(1);
/// How long an accepted challenger has to prove its address.
const PROOF_TIMEOUT: Duration = Duration::from_secs(10);

impl Relay {
    pub(super) fn register(
        &mut self,
        io: &mut Io<'_, '_>,
        from: Peer,
        id: i32,
        token: u64,
        len: usize,
    ) -> Result<(), Refusal> {
        if !self.is_open() {
            return Err(Refusal::RoomsOnly);
        }
        if id <= 0 {
            return Err(Refusal::NoSession);
        }
        let seat = self.new_seat(io, HOST, from, Credit::for_request(len));
        let Some(&key) = self.ids.get(&id) else {
            if self.draining {
                return Err(Refusal::Draining);
            }
            self.make_room(io, &from, true)?;
            let key = self.open_session(id);
            self.seat(io, key, seat, Grant::new(HOST, token, None));
            return Ok(());
        };
        let session = self.sessions.get(key).ok_or(Refusal::NoSession)?;
        let (host, &grant) = session
            .seat(HOST)
            .map(|seat| seat.peer)
            .zip(session.grant(HOST))
            .ok_or(Refusal::NoSession)?;
        let same_ip = host.remote().ip() == from.remote().ip();
        if self.downgrades(&grant, &from) {
            Err(Refusal::EncryptionRequired)
        } else if grant.is_current(token) && host == from {
            self.answer_again(
                io,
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
                && self.out.addresses.held_by(&from).sessions >= self.config.max_sessions_per_ip
            {
                return Err(Refusal::AddressFull);
            }
            self.refuse_challenger(io, key);
            self.seat(io, key, seat, grant);
            Ok(())
        } else if same_ip {
            self.challenge(
                io,
                key,
                Challenger {
                    seat,
                    token,
                    since: io.now,
                    accepted: false,
                },
                len,
            );
            Ok(())
        } else {
            Err(Refusal::SessionInUse)
        }
    }

    fn challenge(&mut self, io: &mut Io<'_, '_>, key: Key, mut challenger: Challenger, len: usize) {
        // A repeat, or a second restart, does not start the wait again.
        if let Some(mut earlier) = self.take_challenger(key) {
            if earlier.seat.peer == challenger.seat.peer {
                earlier.seat.credit.earn(len);
                challenger.seat = earlier.seat;
            }
            challenger.since = earlier.since;
        }
        if let Some(session) = self.sessions.get_mut(key) {
            session.challenger = Some(Box::new(challenger));
        }
        self.advance_challenge(io, key);
        self.schedule(io.now, key);
    }

    pub(super) fn advance_challenge(&mut self, io: &mut Io<'_, '_>, key: Key) {
        let Some(session) = self.sessions.get_mut(key) else {
            return;
        };
        if challenge_deadline(session).is_none_or(|at| at > io.now) {
            return;
        }
        let shared_seat = session
            .seat_shared_with_challenger()
            .map(|host| host.proved);
        let Some(challenger) = &mut session.challenger else {
            return;
        };
        challenger.seat.proved |= shared_seat == Some(true);
        if io.now < challenger.since + CHALLENGE {
            if let Some(host) = session.seat_mut(HOST) {
                self.out.ping(io, host);
            }
        } else if !challenger.accepted {
            challenger.accepted = true;
            challenger.seat.seated_at = io.now;
            self.challengers.insert(challenger.seat.peer, key);
            self.out.accept(
                io,
                &mut challenger.seat,
                EVERYONE,
                session.id,
                challenger.token,
            );
        } else if shared_seat.is_some() || io.now < challenger.seat.seated_at + PROOF_TIMEOUT {
            // On the old port it must not be given up, or it would pass for the old host.
            self.out.ping(io, &mut challenger.seat);
        } else {
            self.take_challenger(key);
        }
    }

    /// The host has shown that it lives, so a challenger that is still waiting loses.
    pub(super) fn refuse_challenger(&mut self, io: &mut Io<'_, '_>, key: Key) {
        let Some(session) = self.sessions.get_mut(key) else {
            return;
        };
        if let Some(challenger) = session
            .challenger
            .take_if(|challenger| !challenger.accepted)
        {
            self.out
                .refuse(io, challenger.seat.peer, session.id, Refusal::SessionInUse);
        }
    }

    /// Returns whether a pong is an accepted challenger's proof, and if so gives it the session.
    pub(super) fn prove_challenger(
        &mut self,
        io: &mut Io<'_, '_>,
        from: &Peer,
        timestamp: u64,
    ) -> bool {
        let Some(&key) = self.challengers.get(from) else {
            return false;
        };
        let challenger = self
            .sessions
            .get_mut(key)
            .and_then(|session| session.challenger.as_mut());
        let Some(seat) = challenger.map(|challenger| &mut challenger.seat) else {
            return false;
        };
        let Some(sent_at) = seat.echoed(io.now, timestamp) else {
            return false;
        };
        seat.note_answer(io.now.since(sent_at));
        (seat.proved, seat.last_seen) = (true, io.now);
        self.end_hosting(io, key, Departure::Replaced);
        true
    }

    /// Ends a session. A restarted host that was waiting for its id gets a new one, and the applicants.
    pub(super) fn end_hosting(&mut self, io: &mut Io<'_, '_>, key: Key, cause: Departure) {
        let challenger = self.take_challenger(key);
        let Some(session) = self.sessions.get_mut(key) else {
            return;
        };
        let id = session.id;
        let admission = session.admission.take_if(|_| challenger.is_some());
        self.depart(
            io,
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
        challenger.seat.last_seen = io.now;
        self.bind(
            io,
            key,
            challenger.seat,
            Grant::new(HOST, challenger.token, None),
        );
        if !challenger.accepted {
            self.repeat_accept(
                io,
                SeatRef {
                    session: key,
                    id: HOST,
                },
            );
        }
        if let Some((session, mut admission)) = self.sessions.get_mut(key).zip(admission) {
            admission.start_over(io.now);
            session.admission = Some(admission);
            self.advance_admission(io, key);
        }
    }

    pub(super) fn take_challenger(&mut self, key: Key) -> Option<Box<Challenger>> {
        let challenger = self.sessions.get_mut(key)?.challenger.take()?;
        if self.challengers.get(&challenger.seat.peer) == Some(&key) {
            self.challengers.remove(&challenger.seat.peer);
        }
        Some(challenger)
    }
}

pub(super) fn challenge_deadline(session: &Session) -> Option<Time> {
    let challenger = session.challenger.as_ref()?;
    if challenger.accepted {
        return Some(challenger.seat.pinged_at + PROOF_PING_INTERVAL);
    }
    let ping_at = session.seat(HOST)?.pinged_at + CHALLENGE_PING_INTERVAL;
    Some(ping_at.min(challenger.since + CHALLENGE))
}
