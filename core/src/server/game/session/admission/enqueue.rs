//! Requests to join or reconnect, as far as their place in the queue.

use super::match_answer::SPACING;
use super::queue::{Admission, JOIN_TIMEOUT, MAX_PENDING_JOINS, PendingJoin, Request};
use crate::collections::Key;
use crate::neon::wire::{Body, CLIENT_IDS, HOST, Packet};
use crate::neon::{Departure, Refusal};
use crate::server::game::session::SeatRef;
use crate::server::game::session::seat::{Credit, Fingerprint, Seat};
use crate::server::game::{GameContext, Games};
use crate::{Peer, Transport};

const MAX_PENDING_JOINS_IN_ALL: u32 = 1 << 16;
const MAX_REQUESTS_PER_SOCKET: usize = 2;

impl Games {
    /// Takes a CONNECT_REQUEST or a RECONNECT_REQUEST.
    pub(crate) fn request_admission(
        &mut self,
        cx: &mut GameContext<'_>,
        from: Peer,
        session: i32,
        packet: Packet<'_>,
        len: usize,
    ) -> Result<(), Refusal> {
        let key = *self
            .directory
            .sessions
            .get(&session)
            .filter(|_| session > 0)
            .ok_or(Refusal::NoSession)?;
        if self.seat_of(&from)
            == Some(SeatRef {
                session: key,
                id: HOST,
            })
        {
            return Err(Refusal::SessionInUse);
        }
        let (request, fingerprint) = match packet.body {
            Body::ConnectRequest {
                version,
                name,
                game,
                ..
            } => {
                let fingerprint = Fingerprint {
                    content: self.relay.request_hasher.hash_one((name, game)) as u32,
                    sequence: packet.sequence,
                };
                (
                    Request::Join {
                        version,
                        name: name.into(),
                        game,
                    },
                    fingerprint,
                )
            }
            Body::ReconnectRequest { token, client, .. } => {
                let grant = self
                    .table
                    .session(key)
                    .and_then(|session| session.grant(client));
                let grant = grant.filter(|_| CLIENT_IDS.contains(&client));
                if grant.is_some_and(|grant| grant.is_downgraded_by(&from)) {
                    return Err(Refusal::EncryptionRequired);
                }
                let granted = grant
                    .filter(|grant| grant.matches(token))
                    .map(|grant| grant.token().unwrap_or(token));
                (
                    Request::Reconnect {
                        client,
                        token,
                        granted,
                    },
                    Fingerprint {
                        content: self.relay.request_hasher.hash_one((client, token)) as u32,
                        sequence: 0,
                    },
                )
            }
            _ => return Ok(()),
        };
        if !self.answer_repeat(cx, key, from, &request, fingerprint, len) {
            self.enqueue(cx, key, from, request, fingerprint, len)?;
        }
        self.advance_admission(cx, key);
        Ok(())
    }

    /// Returns whether the request has been granted already, and if so sends its accept again.
    fn answer_repeat(
        &mut self,
        cx: &mut GameContext<'_>,
        key: Key,
        from: Peer,
        request: &Request,
        fingerprint: Fingerprint,
        len: usize,
    ) -> bool {
        let Some(session) = self.table.session(key) else {
            return false;
        };
        let own_seat = session
            .seats()
            .iter()
            .find(|seat| seat.peer == from && seat.request.content == fingerprint.content);
        // Once the client has its accept, anything but a prompt, exact copy is a restart on the same port.
        let is_copy =
            |seat: &Seat| seat.request == fingerprint && cx.now < seat.seated_at + JOIN_TIMEOUT;
        if let Some(seat) = own_seat.filter(|seat| !seat.heard || is_copy(seat)) {
            self.answer_again(
                cx,
                SeatRef {
                    session: key,
                    id: seat.id,
                },
                len,
            );
            return true;
        }
        // The host has agreed to this token, and the client has changed sockets again since.
        let &Request::Reconnect { client, token, .. } = request else {
            return false;
        };
        let grant = session.grant(client).filter(|grant| {
            grant.is_previous(token) && grant.token().is_some() && session.seat(client).is_some()
        });
        let Some(&grant) = grant else { return false };
        let mut seat = self.new_seat(cx, client, from, Credit::for_request(len));
        seat.request = fingerprint;
        self.seat_peer(cx, key, seat, grant);
        true
    }

    /// Answers the repeat of a granted request, whose `len` bytes pay for that and for nothing else.
    pub(crate) fn answer_again(&mut self, cx: &mut GameContext<'_>, at: SeatRef, len: usize) {
        if let Some(seat) = self
            .table
            .session_mut(at.session)
            .and_then(|session| session.seat_mut(at.id))
        {
            seat.credit.earn(len);
        }
        self.repeat_accept(cx, at);
    }

    fn enqueue(
        &mut self,
        cx: &mut GameContext<'_>,
        key: Key,
        from: Peer,
        request: Request,
        fingerprint: Fingerprint,
        len: usize,
    ) -> Result<(), Refusal> {
        let session = self.table.session_mut(key).ok_or(Refusal::NoSession)?;
        // The host cannot tell a client's new path from its old one, so it learns of this later.
        if let Request::Reconnect { client, token, .. } = request
            && session.grant(client).is_some_and(|it| it.is_spent(token))
        {
            return Err(Refusal::SpentToken);
        }
        let joins = matches!(request, Request::Join { .. });
        let former_self = session
            .seats()
            .iter()
            .find(|seat| joins && seat.id != HOST && same_socket(&seat.peer, &from))
            .map(|seat| seat.id);
        let budget = (2 * u64::from(self.relay.config.max_clients_per_session)).max(64);
        let admission = session
            .admission
            .get_or_insert_with(|| Box::new(Admission::new(self.random.u64() as u16, budget)));
        if let Some(waiting) = admission
            .pending
            .iter_mut()
            .find(|a| a.peer == from && a.fingerprint.content == fingerprint.content)
        {
            waiting.expires_at = cx.now + JOIN_TIMEOUT;
            waiting.credit.earn(len);
            return Ok(());
        }
        // Whoever shows a granted token is held up by nobody's flood.
        let claims = |a: &&PendingJoin| a.is_verified() && a.fingerprint == fingerprint;
        let privileged = matches!(
            request,
            Request::Reconnect {
                granted: Some(_),
                ..
            }
        ) && admission.pending.iter().filter(claims).count() < 4;
        let addresses = &mut self.relay.out.addresses;
        let crowded = admission.pending.len() >= MAX_PENDING_JOINS
            || addresses.held_by(&from).pending >= self.relay.config.max_peers_per_ip
            || addresses.total.pending >= MAX_PENDING_JOINS_IN_ALL;
        // One socket must not spend the budget of its whole address.
        let own = |a: &&PendingJoin| a.peer == from && cx.now < a.expires_at;
        let pesters = admission.pending.iter().filter(own).count() >= MAX_REQUESTS_PER_SOCKET;
        if !privileged && (crowded || pesters || !admission.charge(cx.now, &from)) {
            self.advance_admission(cx, key);
            return Err(if crowded {
                Refusal::TooManyWaiting
            } else {
                Refusal::TooManyJoins
            });
        }
        addresses.add_pending_join(cx.now, &from);
        let join = admission.enqueue(cx.now, from, request, fingerprint, Credit::for_request(len));
        // A client that restarts on its old port needs the host to free its name first.
        if let Some(id) = former_self {
            join.not_before = cx.now + SPACING;
            self.unseat(cx, SeatRef { session: key, id }, Departure::Replaced);
        }
        Ok(())
    }
}

/// Whether two peers are one socket. A new DTLS handshake from an address ends the one before.
fn same_socket(a: &Peer, b: &Peer) -> bool {
    a == b
        || [a, b]
            .iter()
            .all(|peer| peer.transport() == Transport::Dtls)
            && a.remote() == b.remote()
}
