//! Moves a session's queue along: one request to the host at a time.

use std::time::Duration;

use super::admission::{Admission, Applicant};
use super::matching::{SPACING, Verdict};
use super::{Departure, DropReason, Io, Refusal, Relay, SeatRef};
use crate::collections::Key;
use crate::neon::wire::HOST;

/// How long a new seat has to prove its address before it must give way in a full session.
const PROOF_GRACE: Duration = Duration::from_secs(2);

impl Relay {
    /// Does all that the session's queue allows just now, and sets the session's timer.
    pub(super) fn advance_admission(&mut self, io: &mut Io<'_, '_>, key: Key) {
        let now = io.now;
        while let Some(admission) = self.admission(key) {
            if let Some((index, answer)) = admission.take_match(now) {
                self.settle(io, key, index, answer);
            } else if let Some(answer) = admission.take_unplaced(now) {
                self.out.count_drop(DropReason::StrayAnswer);
                if let Verdict::Accept { client, token } = answer.verdict {
                    self.disown(io, key, client, Some(token));
                }
            } else if let Some(held) = admission.take_unclaimed(now) {
                self.out.count_drop(DropReason::UnknownDestination);
                if held.welcomes {
                    self.disown(io, key, held.client, None);
                }
            } else if let Some(applicant) = admission.take_expired(now) {
                self.abandon(io, key, &applicant);
            } else if !self.forward_next(io, key) {
                break;
            }
        }
        if let Some(session) = self.sessions.get_mut(key) {
            session
                .admission
                .take_if(|admission| admission.is_idle(now));
        }
        self.schedule(now, key);
    }

    /// Forwards a request, or a ping that will show whether one was lost. Returns whether it did anything.
    fn forward_next(&mut self, io: &mut Io<'_, '_>, key: Key) -> bool {
        let Some(session) = self.sessions.get_mut(key) else {
            return false;
        };
        // A host that restarts on its old port would answer requests that are then asked again.
        if session.seat_shared_with_challenger().is_some() {
            return false;
        }
        let free_seats =
            usize::from(self.config.max_clients_per_session).saturating_sub(session.clients());
        let Some(admission) = &mut session.admission else {
            return false;
        };
        admission.retry_lost(io.now);
        // With no seat free, a join's turn is its refusal.
        let joins_allowed = free_seats == 0 || free_seats > admission.joins_in_flight();
        let Some(index) = admission.next_to_forward(io.now, joins_allowed) else {
            let due = admission.fence_at().is_some_and(|at| at <= io.now);
            if due {
                admission.fenced_at = io.now;
                session
                    .seat_mut(HOST)
                    .into_iter()
                    .for_each(|host| self.out.ping(io, host));
            }
            return due;
        };
        if admission.applicants[index].reconnects().is_none() && free_seats == 0 {
            self.make_way_or_refuse(io, key, index);
        } else if !self.announce_return(io, key, index) {
            self.forward_request(io, key, index);
        }
        true
    }

    fn forward_request(&mut self, io: &mut Io<'_, '_>, key: Key, index: usize) {
        let Some(session) = self.sessions.get_mut(key) else {
            return;
        };
        let Some(admission) = &mut session.admission else {
            return;
        };
        admission.note_forwarded(io.now, index);
        let request = admission.applicants[index].packet(session.id).to_vec();
        admission.end_turn(index);
        if let Some(host) = session.seat_mut(HOST) {
            self.out.ping(io, host);
            self.out.forward(io, host, &request);
            self.out.ping(io, host);
        }
    }

    /// A stock host takes back only a client that it has seen leave. Returns whether the request
    /// must now wait for a notice to get there first.
    fn announce_return(&mut self, io: &mut Io<'_, '_>, key: Key, index: usize) -> bool {
        let Some(session) = self.sessions.get_mut(key) else {
            return false;
        };
        let applicant = session
            .admission
            .as_ref()
            .map(|admission| &admission.applicants[index]);
        let Some(applicant) = applicant.filter(|a| a.is_verified() && !a.announced) else {
            return false;
        };
        let (Some(client), retrying) = (applicant.reconnects(), applicant.forwards > 0) else {
            return false;
        };
        if !(session.cancel_farewell(client) || session.seat(client).is_some() || retrying) {
            return false;
        }
        session
            .seat_mut(HOST)
            .into_iter()
            .for_each(|host| self.out.notice(io, host, client));
        if let Some(admission) = &mut session.admission {
            let applicant = &mut admission.applicants[index];
            (applicant.announced, applicant.not_before) = (true, io.now + SPACING);
        }
        true
    }

    fn make_way_or_refuse(&mut self, io: &mut Io<'_, '_>, key: Key, index: usize) {
        let Some(session) = self.sessions.get_mut(key) else {
            return;
        };
        let unproved = session
            .seats()
            .iter()
            .filter(|seat| seat.id != HOST && !seat.proved)
            .map(|seat| (seat.seated_at, seat.id))
            .min();
        let Some(admission) = &mut session.admission else {
            return;
        };
        match unproved {
            Some((seated_at, id)) if seated_at + PROOF_GRACE <= io.now => {
                self.depart(io, SeatRef { session: key, id }, Departure::GaveWay)
            }
            // Soon it has either proved its address or must give way.
            Some(_) => admission.applicants[index].not_before = io.now + SPACING,
            None => {
                let peer = admission.applicants.remove(index).peer;
                self.out.addresses.remove_applicant(io.now, &peer);
                self.out.refuse(io, peer, session.id, Refusal::SessionFull);
            }
        }
    }

    /// An applicant has left the queue with no seat.
    pub(super) fn abandon(&mut self, io: &mut Io<'_, '_>, key: Key, applicant: &Applicant) {
        self.out.addresses.remove_applicant(io.now, &applicant.peer);
        // The host was told that this client had left, so its old path must not stay seated.
        let told = applicant.is_verified() && (applicant.announced || applicant.forwards > 0);
        if let Some(id) = applicant.reconnects().filter(|_| told) {
            self.depart(io, SeatRef { session: key, id }, Departure::Evicted);
        }
    }

    pub(super) fn dismiss_applicants(&mut self, io: &mut Io<'_, '_>, key: Key) {
        let Some(session) = self.sessions.get_mut(key) else {
            return;
        };
        for applicant in session
            .admission
            .take()
            .into_iter()
            .flat_map(|admission| admission.applicants)
        {
            self.out.addresses.remove_applicant(io.now, &applicant.peer);
            if applicant.expires_at > io.now {
                self.out
                    .refuse(io, applicant.peer, session.id, Refusal::NoSession);
            }
        }
    }

    pub(super) fn admission(&mut self, key: Key) -> Option<&mut Admission> {
        self.sessions.get_mut(key)?.admission.as_deref_mut()
    }
}
