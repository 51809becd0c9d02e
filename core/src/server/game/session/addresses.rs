//! What each IP address holds, and which seats give way when a limit is reached.

use std::collections::BTreeSet;
use std::time::Duration;

use super::SeatRef;
use super::seat::Seat;
use crate::collections::{Table, Timers};
use crate::limits::{Bucket, Network, Rate};
use crate::neon::wire::HOST;
use crate::random::Random;
use crate::{Peer, Time};

/// What other peers may send to the unproved seats of one address in a minute.
const UNPROVED_BYTES: u64 = 64 * 1024;
/// Addresses that hold nothing are remembered until that budget has refilled; at most this many.
const MAX_LINGERING: usize = 1 << 16;

pub(crate) fn network(peer: &Peer) -> Network {
    peer.remote().ip().into()
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Holdings {
    pub sessions: u32,
    pub peers: u32,
    pub pending: u32,
    unproved_bytes: Bucket,
}

impl Holdings {
    fn is_empty(&self) -> bool {
        self.peers == 0 && self.pending == 0
    }
}

/// Orders unproved seats: by address (`None` for the whole server), clients before hosts, then oldest first.
type Unproved = (Option<Network>, bool, Time, Option<SeatRef>);

pub(crate) struct Addresses {
    holdings: Table<Network, Holdings>,
    /// The same counts, over all addresses.
    pub total: Holdings,
    /// Empty addresses, set for when their budget is full.
    lingering: Timers<Network>,
    unproved: BTreeSet<Unproved>,
    unproved_rate: Rate,
}

impl Addresses {
    pub fn new(random: &mut Random) -> Self {
        Self {
            holdings: Table::new(random),
            total: Holdings::default(),
            lingering: Timers::default(),
            unproved: BTreeSet::new(),
            unproved_rate: Rate::new(UNPROVED_BYTES, Duration::from_secs(60)),
        }
    }

    pub fn held_by(&self, peer: &Peer) -> Holdings {
        self.holdings
            .get(&network(peer))
            .copied()
            .unwrap_or_default()
    }

    pub fn add_seat(&mut self, now: Time, at: SeatRef, seat: &Seat) {
        self.update(now, &seat.peer, |held| {
            held.peers += 1;
            held.sessions += u32::from(seat.id == HOST);
        });
        if !seat.proved {
            self.unproved.extend(unproved_entries(at, seat));
        }
    }

    pub fn remove_seat(&mut self, now: Time, at: SeatRef, seat: &Seat) {
        self.update(now, &seat.peer, |held| {
            held.peers -= 1;
            held.sessions -= u32::from(seat.id == HOST);
        });
        self.unlist(at, seat);
    }

    pub fn add_pending_join(&mut self, now: Time, peer: &Peer) {
        self.update(now, peer, |held| held.pending += 1);
    }

    pub fn remove_pending_join(&mut self, now: Time, peer: &Peer) {
        self.update(now, peer, |held| held.pending -= 1);
    }

    /// Takes `len` bytes for an unproved peer from its address's budget, if they are there.
    pub fn draw(&mut self, now: Time, peer: &Peer, len: usize) -> bool {
        let held = self.holdings.get_mut(&network(peer));
        held.is_some_and(|held| {
            held.unproved_bytes
                .take(now, self.unproved_rate, len as u64)
        })
    }

    pub fn prove(&mut self, at: SeatRef, seat: &mut Seat) {
        self.unlist(at, seat);
        seat.proved = true;
        if let Some(held) = self.holdings.get_mut(&network(&seat.peer)) {
            held.unproved_bytes
                .refund(self.unproved_rate, std::mem::take(&mut seat.drawn).into());
        }
    }

    /// The seat that gives way first, at one address or (with `None`) on the whole server.
    pub fn first_unproved(&self, scope: Option<Network>, hosts_only: bool) -> Option<SeatRef> {
        let &(found_in, .., seat) = self
            .unproved
            .range((scope, hosts_only, Time::ZERO, None)..)
            .next()?;
        seat.filter(|_| found_in == scope)
    }

    pub fn deadline(&self) -> Option<Time> {
        self.lingering.next()
    }

    /// Forgets one address that has lingered until `now`, and returns whether there was one.
    pub fn forget_one(&mut self, now: Time) -> bool {
        self.lingering
            .pop_due(now)
            .and_then(|network| self.holdings.remove(&network))
            .is_some()
    }

    pub fn entries(&self) -> usize {
        self.holdings.len() + self.lingering.len() + self.unproved.len()
    }

    fn unlist(&mut self, at: SeatRef, seat: &Seat) {
        if !seat.proved {
            for entry in unproved_entries(at, seat) {
                self.unproved.remove(&entry);
            }
        }
    }

    fn update(&mut self, now: Time, peer: &Peer, change: impl Fn(&mut Holdings)) {
        change(&mut self.total);
        let network = network(peer);
        let held = self.holdings.get_or_insert_with(network, Holdings::default);
        let full_at = held.unproved_bytes.full_at();
        let mut timer = held.is_empty().then_some(full_at);
        change(held);
        let (empty, lingers) = (held.is_empty(), held.is_empty() && full_at > now);
        self.lingering
            .set(network, &mut timer, lingers.then_some(full_at));
        if empty && !lingers {
            self.holdings.remove(&network);
        }
        if self.lingering.len() > MAX_LINGERING {
            self.forget_one(Time::from_nanos(u64::MAX));
        }
    }
}

fn unproved_entries(at: SeatRef, seat: &Seat) -> [Unproved; 2] {
    [None, Some(network(&seat.peer))]
        .map(|scope| (scope, seat.id == HOST, seat.seated_at, Some(at)))
}
