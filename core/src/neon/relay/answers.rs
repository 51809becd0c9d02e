//! The host's answers, and what follows from them: a seat, a denial or another attempt.

use std::num::NonZeroU16;
use std::time::Duration;

use super::admission::{Applicant, Held, Request};
use super::matching::{Answer, Verdict};
use super::session::Grant;
use super::{DropReason, Io, Refusal, Relay, SeatRef};
use crate::collections::Key;
use crate::neon::wire::{Body, CLIENT_IDS, EVERYONE, HOST, Packet};

/// A stock host repeats a config after 2 s, which gives away a seat whose accept was lost.
const CONFIG_REPEAT: Duration = Duration::from_millis(2300);

impl Relay {
    /// Takes the host's accept or denial.
    pub(super) fn handle_answer(
        &mut self,
        io: &mut Io<'_, '_>,
        key: Key,
        numbers: (u16, Option<NonZeroU16>),
        verdict: Verdict,
    ) -> Result<(), DropReason> {
        let session = self.sessions.get_mut(key).ok_or(DropReason::NotSeated)?;
        if let Verdict::Accept { client, token } = verdict {
            let known = session
                .grant(client)
                .is_some_and(|grant| grant.matches(token));
            // Our host gives the same token again when it thinks that its accept was lost.
            let awaited = session
                .admission
                .iter()
                .flat_map(|admission| &admission.applicants)
                .any(|a| Some(a.tag) == numbers.1);
            if !CLIENT_IDS.contains(&client) || known && !awaited {
                return Err(DropReason::StrayAnswer);
            }
            if session.admission.is_none() {
                self.disown(io, key, client, Some(token));
                return Err(DropReason::StrayAnswer);
            }
        }
        let noted = session
            .admission
            .as_mut()
            .is_some_and(|admission| admission.note_answer(io.now, numbers, verdict));
        self.advance_admission(io, key);
        noted.then_some(()).ok_or(DropReason::StrayAnswer)
    }

    /// Takes a host's packet for an id with no seat.
    #[cold]
    pub(super) fn hold_for_newcomer(
        &mut self,
        io: &mut Io<'_, '_>,
        key: Key,
        packet: Packet<'_>,
    ) -> Result<(), DropReason> {
        let client = packet.destination;
        let welcomes = matches!(packet.body, Body::SessionConfig(_) | Body::Registry(_));
        let admission = self
            .admission(key)
            .filter(|admission| !admission.applicants.is_empty());
        if admission.is_some_and(|admission| {
            admission.hold(Held {
                client,
                at: io.now,
                welcomes,
                bytes: packet.to_vec(),
            })
        }) {
            self.schedule(io.now, key);
            return Ok(());
        }
        if welcomes {
            self.disown(io, key, client, None);
        }
        Err(DropReason::UnknownDestination)
    }

    /// Acts on an answer whose applicant is known.
    pub(super) fn settle(&mut self, io: &mut Io<'_, '_>, key: Key, index: usize, answer: Answer) {
        let Some(session) = self.sessions.get_mut(key) else {
            return;
        };
        let Some(admission) = &mut session.admission else {
            return;
        };
        let applicant = &mut admission.applicants[index];
        match answer.verdict {
            Verdict::Accept { client, token } => {
                let applicant = admission.applicants.remove(index);
                self.out.addresses.remove_applicant(io.now, &applicant.peer);
                self.admit(io, key, applicant, client, token);
            }
            // The notice ahead of it may have been lost.
            Verdict::Deny(_)
                if answer.tag.is_none() && applicant.is_verified() && applicant.denials < 2 =>
            {
                applicant.denials += 1;
                applicant.retry(io.now);
            }
            // The name may be held by the applicant's own first attempt, whose accept was lost.
            Verdict::Deny(_)
                if answer.tag.is_none() && applicant.forwards > 1 && applicant.denials == 0 =>
            {
                applicant.denials += 1;
                applicant.retry(io.now + CONFIG_REPEAT);
            }
            Verdict::Deny(reason) => {
                let applicant = admission.applicants.remove(index);
                let denial = Packet::new(
                    HOST,
                    EVERYONE,
                    Body::ConnectDeny {
                        reason: &reason,
                        tag: None,
                    },
                );
                self.out
                    .forward_denial(io, applicant.peer, session.id, denial);
                self.abandon(io, key, &applicant);
            }
        }
    }

    fn admit(
        &mut self,
        io: &mut Io<'_, '_>,
        key: Key,
        applicant: Applicant,
        client: u8,
        token: u64,
    ) {
        let Some(session) = self.sessions.get(key) else {
            return;
        };
        let (id, moves) = (session.id, session.seat(client).is_some());
        let full = session.clients() >= usize::from(self.config.max_clients_per_session);
        let room = match () {
            () if applicant.expires_at <= io.now => {
                return self.disown(io, key, client, Some(token));
            }
            () if moves => Ok(()),
            () if full => Err(Refusal::SessionFull),
            () => self.make_room(io, &applicant.peer, false),
        };
        let previous = match applicant.request {
            Request::Reconnect { token, .. } => Some(token),
            Request::Join { .. } => None,
        };
        if let Err(cause) = room {
            self.out.refuse(io, applicant.peer, id, cause);
            self.disown(io, key, client, None);
            self.sessions
                .get_mut(key)
                .into_iter()
                .for_each(|session| session.set_grant(Grant::new(client, token, previous)));
            return;
        }
        let mut seat = self.new_seat(io, client, applicant.peer, applicant.credit);
        seat.request = applicant.fingerprint;
        self.seat(io, key, seat, Grant::new(client, token, previous));

        let Some(admission) = self.admission(key) else {
            return;
        };
        let held: Vec<_> = admission
            .held
            .extract_if(.., |held| held.client == client)
            .collect();
        // The client's other sockets have lost the race, and asking for them would unseat it again.
        let rivals: Vec<_> = admission
            .applicants
            .extract_if(.., |a| a.is_verified() && a.reconnects() == Some(client))
            .collect();
        for rival in rivals {
            self.out.addresses.remove_applicant(io.now, &rival.peer);
        }
        if let Some(seat) = self
            .sessions
            .get_mut(key)
            .and_then(|session| session.seat_mut(client))
        {
            held.iter()
                .for_each(|held| self.out.forward(io, seat, &held.bytes));
        }
    }

    /// Tells the host that an id which it granted, and nobody holds, has left.
    pub(super) fn disown(&mut self, io: &mut Io<'_, '_>, key: Key, client: u8, token: Option<u64>) {
        let Some(session) = self.sessions.get_mut(key) else {
            return;
        };
        let applicants = session
            .admission
            .iter()
            .flat_map(|admission| &admission.applicants);
        let returning = applicants
            .filter(|a| a.is_verified())
            .any(|a| a.reconnects() == Some(client));
        if returning || session.seat(client).is_some() || !CLIENT_IDS.contains(&client) {
            return;
        }
        if let Some(token) = token {
            // Remembered so that a copy of the accept is known, and so that its client can try again.
            let old = session.grant(client).copied();
            let mut grant = Grant::new(client, token, old.map(|old| old.token));
            grant.encrypted = old.is_some_and(|old| old.encrypted);
            session.set_grant(grant);
        }
        session
            .seat_mut(HOST)
            .into_iter()
            .for_each(|host| self.out.notice(io, host, client));
        self.start_farewell(
            io,
            SeatRef {
                session: key,
                id: client,
            },
        );
    }
}
