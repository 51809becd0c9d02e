//! Binding ids to peers, and letting them go.

use super::addresses::network;
use super::seat::{Credit, Seat};
use super::session::Grant;
use super::{Departure, Io, Refusal, Relay, RelayEvent, SeatRef};
use crate::Peer;
use crate::collections::Key;
use crate::neon::wire::{Body, EVERYONE, HOST, Packet};

impl Relay {
    /// Checks that `peer` may take one more seat, first evicting unproved seats if that makes room.
    pub(super) fn make_room(
        &mut self,
        io: &mut Io<'_, '_>,
        peer: &Peer,
        as_host: bool,
    ) -> Result<(), Refusal> {
        let config = &self.config;
        let limits = [
            (
                Some(network(peer)),
                config.max_sessions_per_ip,
                config.max_peers_per_ip,
                Refusal::AddressFull,
            ),
            (
                None,
                config.max_sessions,
                config.max_peers,
                Refusal::ServerFull,
            ),
        ];
        for (scope, max_sessions, max_peers, refusal) in limits {
            let addresses = &self.out.addresses;
            let held = if scope.is_some() {
                addresses.held_by(peer)
            } else {
                addresses.total
            };
            let needs_session = as_host && held.sessions >= max_sessions;
            if needs_session || held.peers >= max_peers {
                let unproved = addresses
                    .first_unproved(scope, needs_session)
                    .ok_or(refusal)?;
                self.depart(io, unproved, Departure::GaveWay);
            }
        }
        Ok(())
    }

    pub(super) fn new_seat(&mut self, io: &Io<'_, '_>, id: u8, peer: Peer, credit: Credit) -> Seat {
        Seat::new(io.now, id, peer, credit, self.random.u64())
    }

    /// Binds a seat, in place of whoever had its id and of whatever seat its peer had, and tells the peer.
    pub(super) fn seat(&mut self, io: &mut Io<'_, '_>, key: Key, seat: Seat, grant: Grant) {
        let id = seat.id;
        self.bind(io, key, seat, grant);
        self.repeat_accept(io, SeatRef { session: key, id });
    }

    pub(super) fn bind(&mut self, io: &mut Io<'_, '_>, key: Key, mut seat: Seat, mut grant: Grant) {
        let at = SeatRef {
            session: key,
            id: seat.id,
        };
        if let Some(elsewhere) = self.seat_of(&seat.peer).filter(|&held| held != at) {
            self.depart(io, elsewhere, Departure::Replaced);
        }
        if let Some(old) = self.unbind(io, at).filter(|old| old.peer == seat.peer) {
            seat.inherit(&old);
        }
        let Some(session) = self.sessions.get_mut(key) else {
            return;
        };
        self.seats.insert(&seat.peer, at);
        self.out.addresses.add_seat(io.now, at, &seat);
        io.report(RelayEvent::Seated {
            session: session.id,
            id: seat.id,
            peer: seat.peer,
        });
        grant.encrypted = seat.peer.transport().is_encrypted();
        session.set_grant(grant);
        session.cancel_farewell(seat.id);
        session.add_seat(seat);
        self.schedule(io.now, key);
    }

    /// Sends a seat's accept, and a ping behind it.
    pub(super) fn repeat_accept(&mut self, io: &mut Io<'_, '_>, at: SeatRef) {
        let Some(session) = self.sessions.get_mut(at.session) else {
            return;
        };
        let by_relay = at.id == HOST || session.belongs_to_room();
        let (id, token) = (session.id, session.grant(at.id).map(|grant| grant.token));
        if let Some((seat, token)) = session.seat_mut(at.id).zip(token) {
            self.out
                .accept(io, seat, if by_relay { EVERYONE } else { HOST }, id, token);
        }
    }

    /// Frees a seat and tells those who need to know. In a room's session only the path is gone.
    pub(super) fn depart(&mut self, io: &mut Io<'_, '_>, at: SeatRef, cause: Departure) {
        if self.unbind(io, at).is_none() {
            return;
        }
        let Some(session) = self.sessions.get_mut(at.session) else {
            return;
        };
        self.out.counters.departures.add(cause, 1);
        io.report(RelayEvent::Unseated {
            session: session.id,
            id: at.id,
            cause,
        });
        if session.belongs_to_room() {
            return;
        }
        if cause == Departure::Left {
            let goodbye = Packet::new(at.id, EVERYONE, Body::DisconnectNotice).to_vec();
            self.out.broadcast(io, session.seats_mut(), at.id, &goodbye);
        } else {
            for seat in session.seats_mut() {
                self.out.notice(io, seat, at.id);
            }
        }
        if at.id == HOST {
            self.close_session(io, at.session);
        } else {
            self.start_farewell(io, at);
        }
    }

    /// Forgets a session and everyone in it, without a word.
    pub(super) fn close_session(&mut self, io: &mut Io<'_, '_>, key: Key) {
        self.dismiss_applicants(io, key);
        self.take_challenger(key);
        let Some(mut session) = self.sessions.remove(key) else {
            return;
        };
        if self.ids.get(&session.id) == Some(&key) {
            self.ids.remove(&session.id);
        }
        self.timers.set(key, &mut session.wake_at, None);
        for seat in session.seats() {
            self.release(
                io,
                SeatRef {
                    session: key,
                    id: seat.id,
                },
                seat,
            );
        }
    }

    pub(super) fn unbind(&mut self, io: &Io<'_, '_>, at: SeatRef) -> Option<Seat> {
        let seat = self.sessions.get_mut(at.session)?.remove_seat(at.id)?;
        self.release(io, at, &seat);
        Some(seat)
    }

    fn release(&mut self, io: &Io<'_, '_>, at: SeatRef, seat: &Seat) {
        self.seats.remove(&seat.peer, at);
        self.out.addresses.remove_seat(io.now, at, seat);
    }
}
