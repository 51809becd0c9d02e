//! The decision for each packet.

use super::matching::Verdict;
use super::{Departure, DropReason, Filter, Inspected, Io, Refusal, Relay, SeatRef, Session};
use crate::Peer;
use crate::neon::wire::{Body, EVERYONE, HOST, Packet};

impl Relay {
    /// Returns whether it was accepted as a seated peer's.
    #[inline]
    pub fn handle_packet(&mut self, io: &mut Io<'_, '_>, from: Peer, bytes: &[u8]) -> bool {
        self.out.counters.packets_in.add(from.transport(), 1);
        self.out
            .counters
            .bytes_in
            .add(from.transport(), bytes.len() as u64);
        self.route(io, from, bytes).unwrap_or_else(|reason| {
            self.count_drop(&from, reason);
            false
        })
    }

    /// The peer's WebSocket has closed, which is as good as a goodbye.
    pub fn handle_peer_gone(&mut self, io: &mut Io<'_, '_>, peer: &Peer) {
        if let Some(at) = self.seat_of(peer) {
            self.depart(io, at, Departure::Left);
        }
    }

    #[inline]
    fn route(&mut self, io: &mut Io<'_, '_>, from: Peer, bytes: &[u8]) -> Result<bool, DropReason> {
        let expected = self.expected.pop().flatten();
        let packet = Packet::parse(bytes).map_err(|_| DropReason::Malformed)?;
        let is_game = matches!(packet.body, Body::Game { .. });
        if !is_game && self.handle_from_anyone(io, from, packet, bytes.len())? {
            return Ok(false);
        }

        let at = self
            .seat_of_sender(&from, expected)
            .ok_or(DropReason::NotSeated)?;
        if packet.sender != at.id {
            return Err(DropReason::ForgedSender);
        }
        let session = self.charge_and_inspect(io, at, &packet, bytes.len())?;
        session.note_heard(io.now, at.id, bytes.len());
        if !is_game && self.handle_lifecycle(io, at, packet)? {
            return Ok(true);
        }
        self.forward(io, at, packet, bytes).map(|()| true)
    }

    /// Handles what needs no seat: the three requests, and a restarted host's proof. Returns
    /// whether the packet was one of those.
    #[inline(never)]
    fn handle_from_anyone(
        &mut self,
        io: &mut Io<'_, '_>,
        from: Peer,
        packet: Packet<'_>,
        len: usize,
    ) -> Result<bool, DropReason> {
        if let Body::Pong(timestamp) = packet.body {
            return Ok(self.prove_challenger(io, &from, timestamp));
        }
        let Some(session) = packet.body.requested_session() else {
            return Ok(false);
        };
        // Nothing else needs this check: without a request, plaintext never gets a seat.
        if self.forbids_plaintext(&from) {
            self.out
                .refuse(io, from, session, Refusal::EncryptionRequired);
            return Err(DropReason::Plaintext);
        }
        match self.seat_of(&from) {
            Some(at) => _ = self.charge_and_inspect(io, at, &packet, len)?,
            None => inspect(&mut self.filter, &from, None, &packet)?,
        }
        let outcome = match packet.body {
            _ if self.shutdown.is_some() => Err(Refusal::Draining),
            Body::HostRegister { token, .. } => self.register(io, from, session, token, len),
            Body::ReconnectRequest { token, client, .. } if session < 0 => {
                self.redeem(io, from, (session, client), token, len)
            }
            _ => self.apply(io, from, session, packet, len),
        };
        if let Err(cause) = outcome {
            self.out.refuse(io, from, session, cause);
        }
        Ok(true)
    }

    /// Handles the packets of a seated peer that are meant for the relay. Returns whether it was one.
    #[inline(never)]
    fn handle_lifecycle(
        &mut self,
        io: &mut Io<'_, '_>,
        at: SeatRef,
        packet: Packet<'_>,
    ) -> Result<bool, DropReason> {
        match packet.body {
            Body::ConnectAccept { .. }
            | Body::ConnectDeny { .. }
            | Body::SessionConfig(_)
            | Body::Registry(_)
                if at.id != HOST =>
            {
                return Err(DropReason::HostOnly);
            }
            Body::ConnectAccept {
                client, token, tag, ..
            } => {
                self.handle_answer(
                    io,
                    at.session,
                    (packet.sequence, tag),
                    Verdict::Accept { client, token },
                )?;
            }
            Body::ConnectDeny { reason, tag } => {
                self.handle_answer(
                    io,
                    at.session,
                    (packet.sequence, tag),
                    Verdict::Deny(reason.into()),
                )?;
            }
            Body::DisconnectNotice => self.depart(io, at, Departure::Left),
            // A stock client addresses every pong to the host, so the timestamp tells whose it is.
            Body::Pong(timestamp) => {
                return Ok(self.handle_pong(io, at, packet.sequence, timestamp)
                    || packet.destination == EVERYONE);
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    #[inline(always)]
    fn forward(
        &mut self,
        io: &mut Io<'_, '_>,
        at: SeatRef,
        packet: Packet<'_>,
        bytes: &[u8],
    ) -> Result<(), DropReason> {
        let session = self
            .sessions
            .get_mut(at.session)
            .ok_or(DropReason::NotSeated)?;
        let (destination, bytes) = match packet.destination {
            EVERYONE => {
                self.out.broadcast(io, session.seats_mut(), at.id, bytes);
                return Ok(());
            }
            HOST if session.belongs_to_room() => {
                self.rewritten.clear();
                Packet {
                    destination: session.acting_host,
                    ..packet
                }
                .write(&mut self.rewritten);
                (session.acting_host, self.rewritten.as_slice())
            }
            destination => (destination, bytes),
        };
        match session.seat_mut(destination) {
            Some(seat) => self.out.forward(io, seat, bytes),
            None if at.id == HOST => return self.hold_for_newcomer(io, at.session, packet),
            None => return Err(DropReason::UnknownDestination),
        }
        Ok(())
    }

    #[inline(always)]
    fn charge_and_inspect(
        &mut self,
        io: &Io<'_, '_>,
        at: SeatRef,
        packet: &Packet<'_>,
        len: usize,
    ) -> Result<&mut Session, DropReason> {
        let session = self
            .sessions
            .get_mut(at.session)
            .ok_or(DropReason::NotSeated)?;
        let served = if at.id == session.acting_host {
            session.clients()
        } else {
            1
        };
        let id = session.id;
        let seat = session.seat_mut(at.id).ok_or(DropReason::NotSeated)?;
        if !seat.traffic.charge(io.now, self.allowances[served], len) {
            return Err(DropReason::RateLimited);
        }
        inspect(&mut self.filter, &seat.peer, Some(id), packet)?;
        Ok(session)
    }
}

#[inline(always)]
fn inspect(
    filter: &mut Option<Box<Filter>>,
    from: &Peer,
    session: Option<i32>,
    packet: &Packet<'_>,
) -> Result<(), DropReason> {
    let passes = filter.as_mut().is_none_or(|filter| {
        filter(&Inspected {
            from: *from,
            session,
            packet: *packet,
        })
    });
    passes.then_some(()).ok_or(DropReason::Filtered)
}
