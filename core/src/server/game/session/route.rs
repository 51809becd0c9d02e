//! The decision for each packet.

use super::admission::match_answer::Verdict;
use super::{Filter, SeatRef, Session};
use crate::Peer;
use crate::crossplay::transport::wire::{PACKET_TYPE, split};
use crate::neon::wire::{Body, EVERYONE, HOST, Packet};
use crate::neon::{Departure, DropReason, Inspected, Refusal};
use crate::server::game::{GameContext, Games};

/// A host may broadcast as many packets as this many clients may send, since some pass on each one.
const HOST_BROADCASTS: usize = 8;

impl Games {
    /// Returns whether it was accepted as a seated peer's.
    #[inline]
    pub fn handle_packet(&mut self, cx: &mut GameContext<'_>, from: Peer, bytes: &[u8]) -> bool {
        self.relay.out.counters.packets_in.add(from.transport(), 1);
        self.relay
            .out
            .counters
            .bytes_in
            .add(from.transport(), bytes.len() as u64);
        self.route_packet(cx, from, bytes).unwrap_or_else(|reason| {
            self.count_drop(&from, reason);
            false
        })
    }

    /// The peer's WebSocket has closed, which is as good as a goodbye.
    pub fn handle_peer_gone(&mut self, cx: &mut GameContext<'_>, peer: &Peer) {
        if let Some(at) = self.seat_of(peer) {
            self.unseat(cx, at, Departure::Left);
        }
    }

    #[inline]
    fn route_packet(
        &mut self,
        cx: &mut GameContext<'_>,
        from: Peer,
        bytes: &[u8],
    ) -> Result<bool, DropReason> {
        let expected = self.relay.expected.pop().flatten();
        let packet = Packet::parse(bytes).map_err(|_| DropReason::Malformed)?;
        let is_game = matches!(packet.body, Body::Game { .. });
        if !is_game && self.handle_from_anyone(cx, from, packet, bytes.len())? {
            return Ok(false);
        }

        let at = self
            .seat_of_sender(&from, expected)
            .ok_or(DropReason::NotSeated)?;
        if packet.sender != at.id {
            return Err(DropReason::ForgedSender);
        }
        let session = self.charge_and_inspect(cx, at, &packet, bytes.len())?;
        if session.note_heard(cx.now, at.id, bytes.len()) {
            // A room looks who is back. Elsewhere a token has been spent.
            match session.id {
                ..0 => self.wake_by(at.session, Some(cx.now)),
                _ => self.note_session_change(cx.now, at.session),
            }
        }
        if !is_game && self.handle_lifecycle(cx, at, packet)? {
            return Ok(true);
        }
        self.forward(cx, at, packet, bytes).map(|()| true)
    }

    /// Handles what needs no seat: the three requests, and a restarted host's proof. Returns
    /// whether the packet was one of those.
    #[inline(never)]
    fn handle_from_anyone(
        &mut self,
        cx: &mut GameContext<'_>,
        from: Peer,
        packet: Packet<'_>,
        len: usize,
    ) -> Result<bool, DropReason> {
        if let Body::Pong(timestamp) = packet.body {
            return Ok(self.prove_challenger(cx, &from, timestamp));
        }
        let Some(session) = packet.body.requested_session() else {
            return Ok(false);
        };
        // Nothing else needs this check: without a request, plaintext never gets a seat.
        if self.relay.forbids_plaintext(&from) {
            self.relay
                .out
                .refuse(cx, from, session, Refusal::EncryptionRequired);
            return Err(DropReason::Plaintext);
        }
        match self.seat_of(&from) {
            Some(at) => _ = self.charge_and_inspect(cx, at, &packet, len)?,
            None => inspect(&mut self.relay.filter, &from, None, &packet)?,
        }
        let (unix_time, address) = (cx.clock.at(cx.now), from.remote().ip().into());
        let is_banned = self.bans.check_address(unix_time, address).is_err();
        let outcome = match packet.body {
            _ if self.relay.shutdown.is_some() => Err(Refusal::Draining),
            _ if is_banned => Err(Refusal::Banned),
            Body::HostRegister { token, .. } => self.register_host(cx, from, session, token, len),
            Body::ReconnectRequest {
                client: EVERYONE, ..
            } if session < 0 => {
                self.relay.out.answer_probe(cx, from);
                Ok(())
            }
            Body::ReconnectRequest { token, client, .. } if session < 0 => {
                self.redeem_ticket(cx, from, (session, client), token, len)
            }
            _ => self.request_admission(cx, from, session, packet, len),
        };
        if let Err(cause) = outcome {
            self.relay.out.refuse(cx, from, session, cause);
        }
        Ok(true)
    }

    /// Handles the packets of a seated peer that are meant for the relay. Returns whether it was one.
    #[inline(never)]
    fn handle_lifecycle(
        &mut self,
        cx: &mut GameContext<'_>,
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
                    cx,
                    at.session,
                    (packet.sequence, tag),
                    Verdict::Accept { client, token },
                )?;
            }
            Body::ConnectDeny { reason, tag } => {
                self.handle_answer(
                    cx,
                    at.session,
                    (packet.sequence, tag),
                    Verdict::Deny(reason.into()),
                )?;
            }
            Body::DisconnectNotice => self.unseat(cx, at, Departure::Left),
            // A stock client addresses every pong to the host, so the timestamp tells whose it is.
            Body::Pong(timestamp) => {
                return Ok(self.handle_pong(cx, at, packet.sequence, timestamp)
                    || packet.destination == EVERYONE);
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    #[inline(always)]
    fn forward(
        &mut self,
        cx: &mut GameContext<'_>,
        at: SeatRef,
        packet: Packet<'_>,
        bytes: &[u8],
    ) -> Result<(), DropReason> {
        let session = self
            .table
            .session_mut(at.session)
            .ok_or(DropReason::NotSeated)?;
        if matches!(
            packet.body,
            Body::Game {
                packet_type: PACKET_TYPE,
                ..
            }
        ) && session.belongs_to_room()
        {
            let (out, buffer) = (&mut self.relay.out, &mut self.relay.rewritten);
            let is_well_formed = split(packet, buffer, |recipient, bytes| {
                match session.seat_mut(recipient) {
                    Some(seat) => out.forward(cx, seat, bytes),
                    None => {
                        session.note_missed(recipient);
                        out.count_drop(DropReason::UnknownDestination);
                    }
                }
            });
            return is_well_formed.then_some(()).ok_or(DropReason::Malformed);
        }
        let (destination, bytes) = match packet.destination {
            EVERYONE => {
                self.relay
                    .out
                    .broadcast(cx, session.seats_mut(), at.id, bytes);
                return Ok(());
            }
            HOST if session.belongs_to_room() => {
                self.relay.rewritten.clear();
                Packet {
                    destination: session.acting_host,
                    ..packet
                }
                .write(&mut self.relay.rewritten);
                (session.acting_host, self.relay.rewritten.as_slice())
            }
            destination => (destination, bytes),
        };
        match session.seat_mut(destination) {
            Some(seat) => self.relay.out.forward(cx, seat, bytes),
            None if at.id == HOST => return self.hold_for_newcomer(cx, at.session, packet),
            None => {
                session.note_missed(destination);
                return Err(DropReason::UnknownDestination);
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn charge_and_inspect(
        &mut self,
        cx: &GameContext<'_>,
        at: SeatRef,
        packet: &Packet<'_>,
        len: usize,
    ) -> Result<&mut Session, DropReason> {
        let session = self
            .table
            .session_mut(at.session)
            .ok_or(DropReason::NotSeated)?;
        let served = if at.id == session.acting_host {
            session.clients()
        } else {
            1
        };
        let id = session.id;
        let seat = session.seat_mut(at.id).ok_or(DropReason::NotSeated)?;
        let allowances = &self.relay.allowances;
        let rates = match packet.destination {
            // A broadcast reaches every client, so it uses the allowance of each.
            EVERYONE => [allowances[served.min(HOST_BROADCASTS)][0], allowances[1][1]],
            _ => allowances[served],
        };
        if !seat.traffic.charge(cx.now, rates, len) {
            return Err(DropReason::RateLimited);
        }
        inspect(&mut self.relay.filter, &seat.peer, Some(id), packet)?;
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
