//! A session's state.

use smallvec::SmallVec;

use super::admission::queue::Admission;
use super::seat::Seat;
use crate::neon::wire::HOST;
use crate::token::RotatingToken;
use crate::{Peer, Time};

pub(crate) struct Session {
    pub id: i32,
    /// Who receives packets for id 1: the host, or in a room's session the player standing in.
    pub acting_host: u8,
    /// The ids of `seats`, in their order, to search without touching them.
    ids: SmallVec<[u8; 16]>,
    seats: Vec<Seat>,
    /// One for each id ever given out.
    grants: Vec<Grant>,
    pub admission: Option<Box<Admission>>,
    /// In a room's session: when the acting host was last heard on a path that it has since lost.
    host_heard_at: Time,
    /// No request goes to the host before this: it may still be answering those of an earlier session.
    pub requests_from: Time,
    pub challenger: Option<Box<Challenger>>,
    pub disconnects: Option<Box<PendingDisconnects>>,
    /// Whether it goes to the store, which must then be told of its end.
    pub is_stored: bool,
}

/// The right to an id, which outlasts its seat.
#[derive(Clone, Copy)]
pub(crate) struct Grant {
    pub id: u8,
    pub token: RotatingToken<8>,
    /// Whether only an encrypted peer may use it: it is a ticket that went over an encrypted
    /// WebSocket or, where DTLS is required, its last user was encrypted.
    pub encrypted: bool,
    /// The packets that came for the id while it had no seat.
    pub missed: u32,
}

/// A restarted host, waiting for its former self to miss its pings.
pub(crate) struct Challenger {
    pub seat: Seat,
    pub grant: Grant,
    /// When it is accepted, unless the host has answered.
    pub waits_until: Time,
    pub accepted: bool,
}

/// Departures that the host may not have heard of.
pub(crate) struct PendingDisconnects {
    /// Each client, and how many more of the host's pongs must follow a notice for it.
    pub clients: Vec<(u8, u8)>,
    pub repeat_at: Time,
}

impl Grant {
    pub fn new(id: u8, token: u64, previous: Option<u64>) -> Self {
        let token = RotatingToken::new(token.to_le_bytes(), previous.map(u64::to_le_bytes));
        Self {
            id,
            token,
            encrypted: false,
            missed: 0,
        }
    }

    /// Unknown in a game that was stored, until its owner shows it.
    pub fn token(&self) -> Option<u64> {
        self.token.current().map(u64::from_le_bytes)
    }

    pub fn is_current(&self, token: u64) -> bool {
        self.token.is_current(token.to_le_bytes())
    }

    pub fn is_previous(&self, token: u64) -> bool {
        self.token.is_previous(token.to_le_bytes())
    }

    pub fn is_spent(&self, token: u64) -> bool {
        self.token.is_spent(token.to_le_bytes())
    }

    pub fn with_encryption(self, encrypted: bool) -> Self {
        Self { encrypted, ..self }
    }

    pub fn is_downgraded_by(&self, peer: &Peer) -> bool {
        self.encrypted && !peer.transport().is_encrypted()
    }

    pub fn matches(&self, token: u64) -> bool {
        self.token.accepts(token.to_le_bytes())
    }
}

impl Session {
    pub fn new(id: i32) -> Self {
        Self {
            id,
            acting_host: HOST,
            ids: SmallVec::new(),
            seats: Vec::new(),
            grants: Vec::new(),
            admission: None,
            host_heard_at: Time::ZERO,
            requests_from: Time::ZERO,
            challenger: None,
            disconnects: None,
            is_stored: true,
        }
    }

    #[inline]
    pub fn belongs_to_room(&self) -> bool {
        self.id < 0
    }

    #[inline]
    pub fn clients(&self) -> usize {
        self.ids.len().saturating_sub(1)
    }

    #[inline]
    pub fn seats(&self) -> &[Seat] {
        &self.seats
    }

    #[inline]
    pub fn seats_mut(&mut self) -> &mut [Seat] {
        &mut self.seats
    }

    #[inline]
    pub fn seat(&self, id: u8) -> Option<&Seat> {
        self.seats.get(self.position(id)?)
    }

    #[inline]
    pub fn seat_mut(&mut self, id: u8) -> Option<&mut Seat> {
        let position = self.position(id)?;
        self.seats.get_mut(position)
    }

    #[inline]
    fn position(&self, id: u8) -> Option<usize> {
        // Until someone leaves, ids count up. Trying that first saves a mispredicted branch.
        let guess = usize::from(id.wrapping_sub(*self.ids.first()?));
        if self.ids.get(guess) == Some(&id) {
            return Some(guess);
        }
        self.ids.iter().position(|&seated| seated == id)
    }

    /// Returns whether it is the first packet since the seat was taken, or since its room asked.
    #[inline]
    pub fn note_heard(&mut self, now: Time, id: u8, len: usize) -> bool {
        let Some(seat) = self.seat_mut(id) else {
            return false;
        };
        seat.last_seen = now;
        seat.credit.earn(len);
        let is_first = !std::mem::replace(&mut seat.heard, true);
        // In a room's session the previous token lasts until the path is proved.
        if is_first
            && !self.belongs_to_room()
            && let Some(grant) = self.grant_mut(id)
        {
            grant.token.confirm();
        }
        is_first
    }

    /// A host's lease may rest on a packet from a path that is gone, so that counts too.
    pub fn last_heard(&self, id: u8) -> Time {
        let lost_path = (id == self.acting_host).then_some(self.host_heard_at);
        let heard = self.seat(id).map(|seat| seat.last_seen).max(lost_path);
        heard.unwrap_or_default()
    }

    /// The host's seat, if the host has restarted on that very port.
    pub fn seat_shared_with_challenger(&self) -> Option<&Seat> {
        let challenger = self.challenger.as_ref()?;
        (self.seat(HOST)).filter(|host| host.peer == challenger.seat.peer)
    }

    pub fn add_seat(&mut self, seat: Seat) {
        self.ids.push(seat.id);
        push_tightly(&mut self.seats, seat);
    }

    pub fn remove_seat(&mut self, id: u8) -> Option<Seat> {
        let position = self.position(id)?;
        if id == self.acting_host {
            self.host_heard_at = self.seats[position].last_seen;
        }
        self.ids.swap_remove(position);
        Some(self.seats.swap_remove(position))
    }

    pub fn grants(&self) -> &[Grant] {
        &self.grants
    }

    pub fn grant(&self, id: u8) -> Option<&Grant> {
        self.grants.iter().find(|grant| grant.id == id)
    }

    pub fn grant_mut(&mut self, id: u8) -> Option<&mut Grant> {
        self.grants.iter_mut().find(|grant| grant.id == id)
    }

    /// Counts a packet for an id that has no seat.
    #[cold]
    pub fn note_missed(&mut self, id: u8) {
        if let Some(grant) = self.grant_mut(id) {
            grant.missed = grant.missed.saturating_add(1);
        }
    }

    pub fn learn_token(&mut self, id: u8, shown: u64) {
        if let Some(grant) = self.grant_mut(id) {
            grant.token.learn(shown.to_le_bytes());
        }
    }

    pub fn set_grant(&mut self, grant: Grant) {
        self.remove_grant(grant.id);
        push_tightly(&mut self.grants, grant);
    }

    pub fn remove_grant(&mut self, id: u8) {
        self.grants.retain(|grant| grant.id != id);
    }

    /// Stops telling the host that `id` left, and returns whether it was being told.
    pub fn cancel_disconnect(&mut self, id: u8) -> bool {
        let Some(disconnects) = &mut self.disconnects else {
            return false;
        };
        disconnects
            .clients
            .extract_if(.., |&mut (client, _)| client == id)
            .count()
            > 0
    }
}

/// Sessions are small and many, so doubling would waste much of the relay's memory.
fn push_tightly<T>(items: &mut Vec<T>, item: T) {
    if items.len() == items.capacity() {
        items.reserve_exact(1 + items.len() / 8);
    }
    items.push(item);
}
