//! The host's answers, and what follows from them: a seat, a denial or another attempt.

use std::num::NonZeroU16;
use std::time::Duration;

use super::match_answer::{Answer, Verdict};
use super::queue::{Held, PendingJoin, Request};
use crate::collections::Key;
use crate::neon::wire::{Body, CLIENT_IDS, EVERYONE, HOST, Packet};
use crate::neon::{DropReason, Refusal};
use crate::server::game::session::SeatRef;
use crate::server::game::session::state::Grant;
use crate::server::game::{GameContext, Games};

/// A stock host repeats a config after 2 s, which gives away a seat whose accept was lost.
const CONFIG_REPEAT: Duration = Duration::from_millis(2300);

impl Games {
    /// Takes the host's accept or denial.
    pub(crate) fn handle_answer(
        &mut self,
        cx: &mut GameContext<'_>,
        key: Key,
        numbers: (u16, Option<NonZeroU16>),
        verdict: Verdict,
    ) -> Result<(), DropReason> {
        let session = self.table.session_mut(key).ok_or(DropReason::NotSeated)?;
        if let Verdict::Accept { client, token } = verdict {
            let known = session
                .grant(client)
                .is_some_and(|grant| grant.matches(token));
            // Our host gives the same token again when it thinks that its accept was lost.
            let awaited = session
                .admission
                .iter()
                .flat_map(|admission| &admission.pending)
                .any(|a| Some(a.tag) == numbers.1);
            if !CLIENT_IDS.contains(&client) || known && !awaited {
                return Err(DropReason::StrayAnswer);
            }
            if session.admission.is_none() {
                self.report_unclaimed(cx, key, client, Some(token));
                return Err(DropReason::StrayAnswer);
            }
        }
        let noted = session
            .admission
            .as_mut()
            .is_some_and(|admission| admission.note_answer(cx.now, numbers, verdict));
        self.advance_admission(cx, key);
        noted.then_some(()).ok_or(DropReason::StrayAnswer)
    }

    /// Takes a host's packet for an id with no seat.
    #[cold]
    pub(crate) fn hold_for_newcomer(
        &mut self,
        cx: &mut GameContext<'_>,
        key: Key,
        packet: Packet<'_>,
    ) -> Result<(), DropReason> {
        let client = packet.destination;
        let welcomes = matches!(packet.body, Body::SessionConfig(_) | Body::Registry(_));
        let admission = self
            .admission(key)
            .filter(|admission| !admission.pending.is_empty());
        if admission.is_some_and(|admission| {
            admission.hold(Held {
                client,
                at: cx.now,
                welcomes,
                bytes: packet.to_vec(),
            })
        }) {
            self.schedule_session(cx.now, key);
            return Ok(());
        }
        if welcomes {
            self.report_unclaimed(cx, key, client, None);
        }
        Err(DropReason::UnknownDestination)
    }

    /// Acts on an answer whose join is known.
    pub(crate) fn apply_answer(
        &mut self,
        cx: &mut GameContext<'_>,
        key: Key,
        index: usize,
        answer: Answer,
    ) {
        let Some(session) = self.table.session_mut(key) else {
            return;
        };
        let Some(admission) = &mut session.admission else {
            return;
        };
        let join = &mut admission.pending[index];
        match answer.verdict {
            Verdict::Accept { client, token } => {
                let join = admission.pending.remove(index);
                self.relay
                    .out
                    .addresses
                    .remove_pending_join(cx.now, &join.peer);
                self.admit(cx, key, join, client, token);
            }
            // The notice ahead of it may have been lost.
            Verdict::Deny(_) if answer.tag.is_none() && join.is_verified() && join.denials < 2 => {
                join.denials += 1;
                join.retry(cx.now);
            }
            // The name may be held by the client's own first attempt, whose accept was lost.
            Verdict::Deny(_) if answer.tag.is_none() && join.forwards > 1 && join.denials == 0 => {
                join.denials += 1;
                join.retry(cx.now + CONFIG_REPEAT);
            }
            Verdict::Deny(reason) => {
                let join = admission.pending.remove(index);
                let denial = Packet::new(
                    HOST,
                    EVERYONE,
                    Body::ConnectDeny {
                        reason: &reason,
                        tag: None,
                    },
                );
                self.relay
                    .out
                    .forward_denial(cx, join.peer, session.id, denial);
                self.abandon_join(cx, key, &join);
            }
        }
    }

    fn admit(
        &mut self,
        cx: &mut GameContext<'_>,
        key: Key,
        join: PendingJoin,
        client: u8,
        token: u64,
    ) {
        let Some(session) = self.table.session(key) else {
            return;
        };
        let (id, moves) = (session.id, session.seat(client).is_some());
        let full = session.clients() >= usize::from(self.relay.config.max_clients_per_session);
        let room = match () {
            () if join.expires_at <= cx.now => {
                return self.report_unclaimed(cx, key, client, Some(token));
            }
            () if moves => Ok(()),
            () if full => Err(Refusal::SessionFull),
            () => self.make_space(cx, &join.peer, false),
        };
        let previous = match join.request {
            Request::Reconnect { token, .. } => Some(token),
            Request::Join { .. } => None,
        };
        if let Err(cause) = room {
            self.relay.out.refuse(cx, join.peer, id, cause);
            self.report_unclaimed(cx, key, client, None);
            self.table
                .session_mut(key)
                .into_iter()
                .for_each(|session| session.set_grant(Grant::new(client, token, previous)));
            return;
        }
        let mut seat = self.new_seat(cx, client, join.peer, join.credit);
        seat.request = join.fingerprint;
        self.seat_peer(cx, key, seat, Grant::new(client, token, previous));

        let Some(admission) = self.admission(key) else {
            return;
        };
        let held: Vec<_> = admission
            .held
            .extract_if(.., |held| held.client == client)
            .collect();
        // The client's other sockets have lost the race, and asking for them would unseat it again.
        let rivals: Vec<_> = admission
            .pending
            .extract_if(.., |a| a.is_verified() && a.reconnects() == Some(client))
            .collect();
        for rival in rivals {
            self.relay
                .out
                .addresses
                .remove_pending_join(cx.now, &rival.peer);
        }
        if let Some(seat) = self
            .table
            .session_mut(key)
            .and_then(|session| session.seat_mut(client))
        {
            held.iter()
                .for_each(|held| self.relay.out.forward(cx, seat, &held.bytes));
        }
    }

    /// Tells the host that an id which it granted, and nobody holds, has left.
    pub(crate) fn report_unclaimed(
        &mut self,
        cx: &mut GameContext<'_>,
        key: Key,
        client: u8,
        token: Option<u64>,
    ) {
        let Some(session) = self.table.session_mut(key) else {
            return;
        };
        let pending = session
            .admission
            .iter()
            .flat_map(|admission| &admission.pending);
        let returning = pending
            .filter(|a| a.is_verified())
            .any(|a| a.reconnects() == Some(client));
        if returning || session.seat(client).is_some() || !CLIENT_IDS.contains(&client) {
            return;
        }
        if let Some(token) = token {
            // Remembered so that a copy of the accept is known, and so that its client can try again.
            match session.grant_mut(client) {
                Some(grant) => grant.token.rotate(token.to_le_bytes()),
                None => session.set_grant(Grant::new(client, token, None)),
            }
        }
        session
            .seat_mut(HOST)
            .into_iter()
            .for_each(|host| self.relay.out.notice(cx, host, client));
        self.queue_disconnect(
            cx.now,
            SeatRef {
                session: key,
                id: client,
            },
        );
    }
}
