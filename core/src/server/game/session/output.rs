//! Everything that leaves the relay. The limits on reflection are enforced here and nowhere else.

use super::addresses::Addresses;
use super::seat::Seat;
use crate::neon::DropReason;
use crate::neon::Refusal;
use crate::neon::RelayCounters;
use crate::neon::RelayEvent;
use crate::neon::wire::{Body, EVERYONE, Packet};
use crate::server::game::GameContext;
use crate::{Peer, Transport};

pub(crate) struct PacketSender {
    pub addresses: Addresses,
    pub counters: RelayCounters,
    packet: Vec<u8>,
    recipients: Vec<Peer>,
}

impl PacketSender {
    pub fn new(addresses: Addresses) -> Self {
        // Room for the largest session, so that forwarding never allocates.
        let recipients = Vec::with_capacity(usize::from(u8::MAX));
        Self {
            addresses,
            counters: RelayCounters::default(),
            packet: Vec::new(),
            recipients,
        }
    }

    /// Passes on another peer's packet.
    #[inline]
    pub fn forward(&mut self, cx: &mut GameContext<'_>, seat: &mut Seat, bytes: &[u8]) {
        if self.admits(cx, seat, bytes.len()) {
            emit(
                &mut self.counters,
                cx,
                std::slice::from_ref(&seat.peer),
                bytes,
            );
        }
    }

    /// Passes on `sender`'s packet to all of `seats` but its own.
    pub fn broadcast(
        &mut self,
        cx: &mut GameContext<'_>,
        seats: &mut [Seat],
        sender: u8,
        bytes: &[u8],
    ) {
        self.recipients.clear();
        for seat in seats {
            if seat.id != sender && self.admits(cx, seat, bytes.len()) {
                self.recipients.push(seat.peer);
            }
        }
        if !self.recipients.is_empty() {
            emit(&mut self.counters, cx, &self.recipients, bytes);
        }
    }

    /// Sends a packet of the relay's own.
    pub fn send(&mut self, cx: &mut GameContext<'_>, seat: &mut Seat, packet: Packet<'_>) {
        self.write(packet);
        if seat.proved || seat.credit.spend(self.packet.len()) {
            emit(&mut self.counters, cx, &[seat.peer], &self.packet);
        }
    }

    pub fn ping(&mut self, cx: &mut GameContext<'_>, seat: &mut Seat) {
        seat.pinged_at = cx.now;
        let ping = Body::Ping(seat.ping_timestamp(cx.now));
        self.send(cx, seat, Packet::new(EVERYONE, seat.id, ping));
    }

    /// Tells a peer that it has its seat, and asks it to prove its address.
    pub fn accept(
        &mut self,
        cx: &mut GameContext<'_>,
        seat: &mut Seat,
        sender: u8,
        session: i32,
        token: u64,
    ) {
        let accept = Body::ConnectAccept {
            client: seat.id,
            session,
            token,
            tag: None,
        };
        self.send(cx, seat, Packet::new(sender, seat.id, accept));
        self.ping(cx, seat);
    }

    /// Tells `seat` that `gone` has left.
    pub fn notice(&mut self, cx: &mut GameContext<'_>, seat: &mut Seat, gone: u8) {
        self.send(
            cx,
            seat,
            Packet::new(gone, EVERYONE, Body::DisconnectNotice),
        );
    }

    /// Answers one request with the relay's own denial, which is short enough to need no credit.
    pub fn refuse(&mut self, cx: &mut GameContext<'_>, peer: Peer, session: i32, cause: Refusal) {
        self.deny(
            cx,
            peer,
            session,
            cause,
            Packet::new(
                EVERYONE,
                EVERYONE,
                Body::ConnectDeny {
                    reason: cause.reason(),
                    tag: None,
                },
            ),
        );
    }

    /// Passes on a host's denial to a join, whose address must still count as holding it.
    pub fn forward_denial(
        &mut self,
        cx: &mut GameContext<'_>,
        peer: Peer,
        session: i32,
        denial: Packet<'_>,
    ) {
        self.write(denial);
        if peer.transport() != Transport::Udp
            || self.addresses.draw(cx.now, &peer, self.packet.len())
        {
            self.deny(cx, peer, session, Refusal::ByHost, denial);
        } else {
            self.refuse(cx, peer, session, Refusal::ByHost);
        }
    }

    #[inline]
    pub fn count_drop(&mut self, reason: DropReason) {
        self.counters.drops.add(reason, 1);
    }

    fn deny(
        &mut self,
        cx: &mut GameContext<'_>,
        peer: Peer,
        session: i32,
        cause: Refusal,
        denial: Packet<'_>,
    ) {
        self.write(denial);
        emit(&mut self.counters, cx, &[peer], &self.packet);
        self.counters.refusals.add(cause, 1);
        cx.report(RelayEvent::Refused {
            session,
            peer,
            cause,
        });
    }

    #[inline]
    fn admits(&mut self, cx: &GameContext<'_>, seat: &mut Seat, len: usize) -> bool {
        seat.proved || self.admits_unproved(cx, seat, len)
    }

    #[cold]
    fn admits_unproved(&mut self, cx: &GameContext<'_>, seat: &mut Seat, len: usize) -> bool {
        let admitted = self.addresses.draw(cx.now, &seat.peer, len);
        if admitted {
            seat.drawn = seat.drawn.saturating_add(len as u32);
        } else {
            seat.note_drop();
            self.count_drop(DropReason::UnprovedRecipient);
        }
        admitted
    }

    fn write(&mut self, packet: Packet<'_>) {
        self.packet.clear();
        packet.write(&mut self.packet);
    }
}

#[inline]
fn emit(counters: &mut RelayCounters, cx: &mut GameContext<'_>, to: &[Peer], bytes: &[u8]) {
    for peer in to {
        counters.packets_out.add(peer.transport(), 1);
        counters.bytes_out.add(peer.transport(), bytes.len() as u64);
    }
    cx.out.send(to, bytes);
}
