//! Everything that leaves the relay. The limits on reflection are enforced here and nowhere else.

use super::addresses::Addresses;
use super::seat::{Flow, Seat};
use crate::collections::Table;
use crate::neon::wire::{Body, EVERYONE, Packet};
use crate::neon::{DropReason, Refusal, RelayCounters, RelayEvent};
use crate::random::Random;
use crate::server::game::GameContext;
use crate::{Peer, Transport};

const MAX_HELD_BYTES: usize = 64 << 10;
/// Counted for each held packet besides its bytes.
const PACKET_OVERHEAD: usize = 256;

/// For each peer that waits for the store: for how many writes, and its packets.
type Held = Table<Peer, (u32, Vec<Box<[u8]>>)>;

pub(crate) struct PacketSender {
    pub addresses: Addresses,
    pub counters: RelayCounters,
    held: Held,
    packet: Vec<u8>,
    recipients: Vec<Peer>,
}

impl PacketSender {
    pub fn new(random: &mut Random) -> Self {
        // Room for the largest session, so that forwarding never allocates.
        let recipients = Vec::with_capacity(usize::from(u8::MAX));
        Self {
            addresses: Addresses::new(random),
            held: Table::new(random),
            counters: RelayCounters::default(),
            packet: Vec::new(),
            recipients,
        }
    }

    pub fn entries(&self) -> usize {
        self.addresses.entries() + self.held.len()
    }

    /// Keeps what is sent to a seat until [`Self::release`] has been called as often.
    pub fn hold(&mut self, seat: &mut Seat) {
        seat.flow = Flow::Held;
        self.held.get_or_insert_with(seat.peer, Default::default).0 += 1;
    }

    pub fn discard_held(&mut self, peer: &Peer) {
        self.held.remove(peer);
    }

    /// Returns whether the peer's packets are no longer held.
    pub fn release(&mut self, cx: &mut GameContext<'_>, peer: Peer) -> bool {
        if let Some((holds @ 2.., _)) = self.held.get_mut(&peer) {
            *holds -= 1;
            return false;
        }
        for packet in self.held.remove(&peer).unwrap_or_default().1 {
            emit(&mut self.counters, cx, &[peer], &packet);
        }
        true
    }

    /// Passes on another peer's packet.
    #[inline]
    pub fn forward(&mut self, cx: &mut GameContext<'_>, seat: &mut Seat, bytes: &[u8]) {
        if self.admits(cx, seat, bytes) {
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
            if seat.id != sender && self.admits(cx, seat, bytes) {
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
        let is_allowed = seat.proved || seat.credit.spend(self.packet.len());
        if is_allowed && may_leave(&mut self.held, seat, &self.packet) {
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
        self.deny(cx, peer, session, cause, denial(cause));
    }

    /// A member on a WebSocket asks for no seat's id, to learn whether datagrams get through. It is
    /// answered with a denial, but nothing has gone wrong.
    pub fn answer_probe(&mut self, cx: &mut GameContext<'_>, peer: Peer) {
        self.write(denial(Refusal::BadTicket));
        emit(&mut self.counters, cx, &[peer], &self.packet);
    }

    /// Passes on a host's denial to a joining client, whose address must still count as holding it.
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
    fn admits(&mut self, cx: &GameContext<'_>, seat: &mut Seat, bytes: &[u8]) -> bool {
        (seat.proved || self.admits_unproved(cx, seat, bytes.len()))
            && may_leave(&mut self.held, seat, bytes)
    }

    #[cold]
    fn admits_unproved(&mut self, cx: &GameContext<'_>, seat: &mut Seat, len: usize) -> bool {
        let admitted = self.addresses.draw(cx.now, &seat.peer, len);
        if admitted {
            seat.drawn = seat.drawn.saturating_add(len as u32);
        } else {
            seat.note_drop(DropReason::UnprovedRecipient);
            self.count_drop(DropReason::UnprovedRecipient);
        }
        admitted
    }

    fn write(&mut self, packet: Packet<'_>) {
        self.packet.clear();
        packet.write(&mut self.packet);
    }
}

fn denial(cause: Refusal) -> Packet<'static> {
    let reason = cause.reason();
    Packet::new(EVERYONE, EVERYONE, Body::ConnectDeny { reason, tag: None })
}

#[inline]
fn may_leave(held: &mut Held, seat: &Seat, bytes: &[u8]) -> bool {
    if seat.flow == Flow::Held
        && let Some((_, packets)) = held.get_mut(&seat.peer)
    {
        let has_room = packets
            .iter()
            .map(|it| it.len() + PACKET_OVERHEAD)
            .sum::<usize>()
            < MAX_HELD_BYTES;
        packets.extend(has_room.then(|| bytes.into()));
        return false;
    }
    seat.flow != Flow::Detached
}

#[inline]
fn emit(counters: &mut RelayCounters, cx: &mut GameContext<'_>, to: &[Peer], bytes: &[u8]) {
    for peer in to {
        counters.packets_out.add(peer.transport(), 1);
        counters.bytes_out.add(peer.transport(), bytes.len() as u64);
    }
    cx.out.send(to, bytes);
}
