//! Binding ids to peers, and letting them go.

use super::SeatRef;
use super::addresses::network;
use super::seat::{Credit, Flow, Seat};
use super::state::Grant;
use crate::collections::Key;
use crate::neon::wire::{Body, EVERYONE, HOST, Packet};
use crate::neon::{Departure, Refusal, RelayEvent};
use crate::server::game::saves::Waiter;
use crate::server::game::{GameContext, Games};
use crate::{GameId, Peer};

impl Games {
    /// Checks that `peer` may take one more seat, first evicting unproved seats if that makes room.
    pub(crate) fn make_space(
        &mut self,
        cx: &mut GameContext<'_>,
        peer: &Peer,
        as_host: bool,
    ) -> Result<(), Refusal> {
        let config = &self.relay.config;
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
            let addresses = &self.relay.out.addresses;
            let held = if scope.is_some() {
                addresses.held_by(peer)
            } else {
                addresses.total
            };
            let needs_session = as_host && held.sessions >= max_sessions;
            // Members of rooms count, and are never refused, so one seat may not be enough.
            if held.peers > max_peers {
                return Err(refusal);
            } else if needs_session || held.peers >= max_peers {
                let unproved = addresses
                    .first_unproved(scope, needs_session)
                    .ok_or(refusal)?;
                self.unseat(cx, unproved, Departure::GaveWay);
            }
        }
        Ok(())
    }

    pub(crate) fn new_seat(
        &mut self,
        cx: &GameContext<'_>,
        id: u8,
        peer: Peer,
        credit: Credit,
    ) -> Seat {
        Seat::new(cx.now, id, peer, credit, self.random.u64())
    }

    /// Binds a seat, in place of whoever had its id and of whatever seat its peer had, and tells the peer.
    pub(crate) fn seat_peer(
        &mut self,
        cx: &mut GameContext<'_>,
        key: Key,
        seat: Seat,
        grant: Grant,
    ) {
        let id = seat.id;
        self.bind(cx, key, seat, grant);
        self.repeat_accept(cx, SeatRef { session: key, id });
    }

    pub(crate) fn bind(
        &mut self,
        cx: &mut GameContext<'_>,
        key: Key,
        mut seat: Seat,
        mut grant: Grant,
    ) {
        let at = SeatRef {
            session: key,
            id: seat.id,
        };
        if let Some(elsewhere) = self.seat_of(&seat.peer).filter(|&held| held != at) {
            self.unseat(cx, elsewhere, Departure::Replaced);
        }
        if let Some(old) = self.unbind(cx, at).filter(|old| old.peer == seat.peer) {
            seat.inherit(&old);
        }
        let Some(session) = self.table.session_mut(key) else {
            return;
        };
        self.relay.seats.insert(&seat.peer, at);
        self.relay.out.addresses.add_seat(cx.now, at, &seat);
        cx.report(RelayEvent::Seated {
            session: session.id,
            id: seat.id,
            peer: seat.peer,
        });
        grant.encrypted |= self.relay.dtls && seat.peer.transport().is_encrypted();
        grant.missed = 0;
        session.set_grant(grant);
        session.cancel_disconnect(seat.id);
        let (id, peer, is_rooms) = (GameId(session.id), seat.peer, session.belongs_to_room());
        session.add_seat(seat);
        self.schedule_session(cx.now, key);
        self.note_session_change(cx.now, key);
        // A room's member has its seat from the room, and its path is no more than a hint.
        if !is_rooms
            && self.await_save(cx.now, id, Waiter::Peer(peer)).is_ok()
            && let Some(seat) = self
                .table
                .session_mut(key)
                .and_then(|it| it.seat_mut(at.id))
        {
            self.relay.out.hold(seat);
        }
    }

    /// The store has the seat that `peer` was given.
    pub(crate) fn release_peer(&mut self, cx: &mut GameContext<'_>, peer: Peer) {
        if self.relay.out.release(cx, peer)
            && let Some(at) = self.seat_of(&peer)
            && let Some(seat) = self
                .table
                .session_mut(at.session)
                .and_then(|it| it.seat_mut(at.id))
        {
            seat.flow = Flow::Open;
        }
    }

    /// Sends a seat's accept, and a ping behind it.
    pub(crate) fn repeat_accept(&mut self, cx: &mut GameContext<'_>, at: SeatRef) {
        let Some(session) = self.table.session_mut(at.session) else {
            return;
        };
        let by_relay = at.id == HOST || session.belongs_to_room();
        let (id, token) = (session.id, session.grant(at.id).and_then(Grant::token));
        if let Some((seat, token)) = session.seat_mut(at.id).zip(token) {
            self.relay
                .out
                .accept(cx, seat, if by_relay { EVERYONE } else { HOST }, id, token);
        }
    }

    /// Frees a seat and tells those who need to know. In a room's session only the path is gone.
    pub(crate) fn unseat(&mut self, cx: &mut GameContext<'_>, at: SeatRef, cause: Departure) {
        if self.unbind(cx, at).is_none() {
            return;
        }
        let Some(session) = self.table.session_mut(at.session) else {
            return;
        };
        self.relay.out.counters.departures.add(cause, 1);
        cx.report(RelayEvent::Unseated {
            session: session.id,
            id: at.id,
            cause,
        });
        if session.belongs_to_room() {
            return;
        }
        if cause == Departure::Left {
            let goodbye = Packet::new(at.id, EVERYONE, Body::DisconnectNotice).to_vec();
            self.relay
                .out
                .broadcast(cx, session.seats_mut(), at.id, &goodbye);
        } else {
            for seat in session.seats_mut() {
                self.relay.out.notice(cx, seat, at.id);
            }
        }
        if at.id == HOST {
            self.close_session(cx, at.session);
        } else {
            self.queue_disconnect(cx.now, at);
        }
    }

    /// Forgets a session and everyone in it, without a word.
    pub(crate) fn close_session(&mut self, cx: &mut GameContext<'_>, key: Key) {
        self.refuse_pending_joins(cx, key);
        self.take_challenger(key);
        let Some(session) = self.table.take_session(key) else {
            return;
        };
        if !session.belongs_to_room() {
            if self.directory.sessions.get(&session.id) == Some(&key) {
                self.directory.sessions.remove(&session.id);
            }
            self.remove(key);
            if session.is_stored {
                self.note_change(cx.now, GameId(session.id));
            }
        }
        for seat in session.seats() {
            self.release(
                cx,
                SeatRef {
                    session: key,
                    id: seat.id,
                },
                seat,
            );
        }
    }

    pub(crate) fn unbind(&mut self, cx: &GameContext<'_>, at: SeatRef) -> Option<Seat> {
        let seat = self.table.session_mut(at.session)?.remove_seat(at.id)?;
        // A host is either seated again, or its session ends.
        if at.id != HOST {
            self.note_session_change(cx.now, at.session);
        }
        self.release(cx, at, &seat);
        Some(seat)
    }

    fn release(&mut self, cx: &GameContext<'_>, at: SeatRef, seat: &Seat) {
        self.relay.seats.remove(&seat.peer, at);
        self.relay.out.addresses.remove_seat(cx.now, at, seat);
    }
}
