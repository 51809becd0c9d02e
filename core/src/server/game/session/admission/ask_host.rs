//! Moves a session's queue along: one request to the host at a time.

use std::time::Duration;

use super::match_answer::{SPACING, Verdict};
use super::queue::{Admission, PendingJoin};
use crate::collections::Key;
use crate::neon::wire::HOST;
use crate::neon::{Departure, DropReason, Refusal};
use crate::server::game::session::SeatRef;
use crate::server::game::{GameContext, Games};

/// How long a new seat has to prove its address before it must give way in a full session.
const PROOF_GRACE: Duration = Duration::from_secs(2);
/// How long a request may be on its way to the host.
const LONGEST_DELAY: Duration = Duration::from_secs(1);

impl Games {
    /// Does all that the session's queue allows just now, and sets the session's timer.
    pub(crate) fn advance_admission(&mut self, cx: &mut GameContext<'_>, key: Key) {
        let now = cx.now;
        while let Some(admission) = self.admission(key) {
            if let Some((index, answer)) = admission.take_match(now) {
                self.apply_answer(cx, key, index, answer);
            } else if let Some(answer) = admission.take_unplaced(now) {
                self.relay.out.count_drop(DropReason::StrayAnswer);
                if let Verdict::Accept { client, token } = answer.verdict {
                    self.report_unclaimed(cx, key, client, Some(token));
                }
            } else if let Some(held) = admission.take_unclaimed(now) {
                self.relay.out.count_drop(DropReason::UnknownDestination);
                if held.welcomes {
                    self.report_unclaimed(cx, key, held.client, None);
                }
            } else if let Some(join) = admission.take_expired(now) {
                self.abandon_join(cx, key, &join);
            } else if !self.forward_next(cx, key) {
                break;
            }
        }
        if let Some(session) = self.table.session_mut(key) {
            session
                .admission
                .take_if(|admission| admission.is_idle(now));
        }
        self.schedule_session(now, key);
    }

    /// Forwards a request, or a ping that will show whether one was lost. Returns whether it did anything.
    fn forward_next(&mut self, cx: &mut GameContext<'_>, key: Key) -> bool {
        let Some(session) = self.table.session_mut(key) else {
            return false;
        };
        // A host that restarts on its old port would answer requests that are then asked again.
        if session.seat_shared_with_challenger().is_some() {
            return false;
        }
        let free_seats = usize::from(self.relay.config.max_clients_per_session)
            .saturating_sub(session.clients());
        let Some(admission) = &mut session.admission else {
            return false;
        };
        admission.retry_lost(cx.now);
        // With no seat free, a join's turn is its refusal.
        let joins_allowed = free_seats == 0 || free_seats > admission.joins_in_flight();
        let Some(index) = admission.next_to_forward(cx.now, joins_allowed) else {
            let due = admission.fence_at().is_some_and(|at| at <= cx.now);
            if due {
                admission.fenced_at = cx.now;
                session
                    .seat_mut(HOST)
                    .into_iter()
                    .for_each(|host| self.relay.out.ping(cx, host));
            }
            return due;
        };
        if cx.now < session.requests_from {
            // The host's pong shows that it has dealt with all that was sent before.
            admission.pending[index].not_before = session.requests_from.min(cx.now + SPACING);
            if admission.fenced_at + SPACING <= cx.now {
                admission.fenced_at = cx.now;
                (session.seat_mut(HOST).into_iter()).for_each(|host| self.relay.out.ping(cx, host));
            }
        } else if admission.pending[index].reconnects().is_none() && free_seats == 0 {
            self.make_way_or_refuse(cx, key, index);
        } else if !self.announce_return(cx, key, index) {
            self.forward_request(cx, key, index);
        }
        true
    }

    fn forward_request(&mut self, cx: &mut GameContext<'_>, key: Key, index: usize) {
        let Some(session) = self.table.session_mut(key) else {
            return;
        };
        let Some(admission) = &mut session.admission else {
            return;
        };
        admission.note_forwarded(cx.now, index);
        let request = admission.pending[index].packet(session.id).to_vec();
        admission.end_turn(index);
        if let Some(host) = session.seat_mut(HOST) {
            self.relay.out.ping(cx, host);
            self.relay.out.forward(cx, host, &request);
            self.relay.out.ping(cx, host);
        }
    }

    /// A stock host takes back only a client that it has seen leave. Returns whether the request
    /// must now wait for a notice to get there first.
    fn announce_return(&mut self, cx: &mut GameContext<'_>, key: Key, index: usize) -> bool {
        let Some(session) = self.table.session_mut(key) else {
            return false;
        };
        let join = session
            .admission
            .as_ref()
            .map(|admission| &admission.pending[index]);
        let Some(join) = join.filter(|a| a.is_verified() && !a.announced) else {
            return false;
        };
        let (Some(client), retrying) = (join.reconnects(), join.forwards > 0) else {
            return false;
        };
        if !(session.cancel_disconnect(client) || session.seat(client).is_some() || retrying) {
            return false;
        }
        session
            .seat_mut(HOST)
            .into_iter()
            .for_each(|host| self.relay.out.notice(cx, host, client));
        if let Some(admission) = &mut session.admission {
            let join = &mut admission.pending[index];
            (join.announced, join.not_before) = (true, cx.now + SPACING);
        }
        true
    }

    fn make_way_or_refuse(&mut self, cx: &mut GameContext<'_>, key: Key, index: usize) {
        let Some(session) = self.table.session_mut(key) else {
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
            Some((seated_at, id)) if seated_at + PROOF_GRACE <= cx.now => {
                self.unseat(cx, SeatRef { session: key, id }, Departure::GaveWay)
            }
            // Soon it has either proved its address or must give way.
            Some(_) => admission.pending[index].not_before = cx.now + SPACING,
            None => {
                let peer = admission.pending.remove(index).peer;
                self.relay.out.addresses.remove_pending_join(cx.now, &peer);
                self.relay
                    .out
                    .refuse(cx, peer, session.id, Refusal::SessionFull);
            }
        }
    }

    /// A join has left the queue with no seat.
    pub(crate) fn abandon_join(&mut self, cx: &mut GameContext<'_>, key: Key, join: &PendingJoin) {
        self.relay
            .out
            .addresses
            .remove_pending_join(cx.now, &join.peer);
        // The host was told that this client had left, so its old path must not stay seated.
        let told = join.is_verified() && (join.announced || join.forwards > 0);
        if let Some(id) = join.reconnects().filter(|_| told) {
            self.unseat(cx, SeatRef { session: key, id }, Departure::Evicted);
        }
    }

    pub(crate) fn refuse_pending_joins(&mut self, cx: &mut GameContext<'_>, key: Key) {
        let Some(session) = self.table.session_mut(key) else {
            return;
        };
        for join in session
            .admission
            .take()
            .into_iter()
            .flat_map(|admission| admission.pending)
        {
            self.relay
                .out
                .addresses
                .remove_pending_join(cx.now, &join.peer);
            if let Some(flight) = &join.flight {
                let until = &mut self.relay.stray_requests_until;
                *until = (*until).max(flight.sent_at + LONGEST_DELAY);
            }
            if join.expires_at > cx.now {
                self.relay
                    .out
                    .refuse(cx, join.peer, session.id, Refusal::NoSession);
            }
        }
    }

    pub(crate) fn admission(&mut self, key: Key) -> Option<&mut Admission> {
        self.table.session_mut(key)?.admission.as_deref_mut()
    }
}
