//! One worker's TCP connections: their number, their deadlines, and one write for each in a turn.

use std::collections::BTreeSet;
use std::net::{IpAddr, SocketAddr, TcpStream};
use std::ops::Range;

use lanternfish_core::{ConnId, Peer, Time};
use slab::Slab;

use super::Count;
use super::connection::{Buffers, Connection, LINGER};
use super::inbox::Input;
use super::mailbox::Writes;
use super::ring::{self, Offer, RING_SIZE};
use super::worker::Turn;
use crate::reactor::{Reactor, Ready, Source, Token};
use crate::secure::Quota;

/// Connections of one worker that are not yet WebSockets. Past it the oldest gives way, so that
/// idle sockets cannot keep players out.
const MOST_WAITING: usize = 4096;
/// One address may have `security.max_connections_per_ip` of them, and at least what a few browsers
/// open to load a page.
const WAITING_PER_ADDRESS: usize = 64;
const EXPIRIES_IN_A_TURN: usize = 256;
/// Gathered and encrypted bytes are written once there are this many, while they are in the cache.
const MOST_STAGED: usize = 128 << 10;
const SLOT_BITS: u32 = 24;

/// Where a connection is kept. The rest of its id is a serial number, as slots are used again.
pub(super) struct Address {
    pub worker: usize,
    slot: usize,
}

impl Address {
    pub fn of(conn: ConnId) -> Self {
        Self {
            worker: usize::from((conn.0 >> SLOT_BITS) as u8),
            slot: (conn.0 % (1 << SLOT_BITS)) as usize,
        }
    }

    fn id(self, serial: u32) -> ConnId {
        ConnId(u64::from(serial) << 32 | (self.worker << SLOT_BITS | self.slot) as u64)
    }
}

struct Slot<R: Reactor> {
    connection: Connection<R>,
    is_waiting: bool,
    /// While mail is being linked, the index of the connection's last entry.
    last_write: Option<u32>,
}

pub(super) struct Connections<R: Reactor> {
    slots: Slab<Slot<R>>,
    serial: u32,
    deadlines: BTreeSet<(Time, usize)>,
    waiting: Quota,
    buffers: Buffers,
    /// The slots that have mail, each with the index of its first entry.
    addressed: Vec<(usize, usize)>,
    offers: Vec<Offer>,
}

impl<R: Reactor> Connections<R> {
    pub fn new() -> Self {
        Self {
            slots: Slab::new(),
            serial: 0,
            deadlines: BTreeSet::new(),
            waiting: Quota::default(),
            buffers: Buffers::default(),
            addressed: Vec::new(),
            offers: Vec::new(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.slots.is_empty()
    }

    pub fn deadline(&self) -> Option<Time> {
        self.deadlines.first().map(|&(deadline, _)| deadline)
    }

    pub fn adopt(&mut self, reactor: &mut R, turn: &mut Turn<'_>, new: (TcpStream, SocketAddr)) {
        let (stream, peer, shared) = (new.0, new.1.ip().to_canonical(), turn.shared());
        let allowance = shared.max_connections_per_ip.max(WAITING_PER_ADDRESS);
        let has_room = self.waiting.held_by(holder(peer)) < allowance || shared.site.trusts(peer);
        if has_room && self.waiting.total() >= MOST_WAITING {
            self.shed_oldest(turn);
        }
        let (worker, slot) = (turn.worker, self.slots.vacant_key());
        let _ = stream.set_nodelay(true);
        let register = || reactor.register(Source::Stream(stream), Token(slot));
        let Some(Ok(socket)) = (has_room && slot < 1 << SLOT_BITS).then(register) else {
            turn.count(Count::Shed, 1);
            return turn.count(Count::Closed, 1);
        };
        self.serial = self.serial.wrapping_add(1);
        let id = Address { worker, slot }.id(self.serial);
        let deadline = turn.now + shared.request_timeout;
        self.deadlines.insert((deadline, slot));
        self.waiting.take(holder(peer));
        self.slots.insert(Slot {
            connection: Connection::new(socket, id, peer, deadline),
            is_waiting: true,
            last_write: None,
        });
    }

    fn shed_oldest(&mut self, turn: &mut Turn<'_>) {
        if let Some(&(_, slot)) = self.deadlines.first() {
            turn.count(Count::Shed, 1);
            self.remove(slot, turn);
        }
    }

    pub fn handle_ready(&mut self, reactor: &mut R, turn: &mut Turn<'_>, ready: Ready) {
        self.update(ready.token.0, turn, |connection, buffers, turn| {
            if ready.writable && connection.has_unsent() {
                connection.resume(reactor);
            }
            !ready.readable || connection.read(reactor, buffers, turn)
        });
    }

    /// Writes each connection's share of `writes` at once, and clears them.
    pub fn flush(&mut self, reactor: &mut R, turn: &mut Turn<'_>, writes: &mut Writes) {
        self.link(writes);
        let own_len = writes.bytes.len();
        for index in 0..self.addressed.len() {
            self.stage(self.addressed[index], writes);
            if self.offers.len() == RING_SIZE
                || writes.bytes.len() > own_len + MOST_STAGED
                || index + 1 == self.addressed.len()
            {
                self.write_offers(reactor, turn, &writes.bytes);
                writes.bytes.truncate(own_len);
            }
        }
        self.addressed.clear();
        writes.clear();
    }

    /// Makes a connection's chain one offer. Bytes that must be joined or encrypted for that go
    /// behind the mail's own.
    fn stage(&mut self, (slot, first): (usize, usize), writes: &mut Writes) {
        let Slot {
            connection,
            last_write,
            ..
        } = &mut self.slots[slot];
        *last_write = None;
        let (mut range, closes) = gather(writes, first);
        let (plain, wire) = (&writes.bytes[range.clone()], &mut self.buffers.wire);
        if let Some(sealed) = connection.seal(plain, closes, wire) {
            range = writes.bytes.len()..writes.bytes.len() + sealed.len();
            writes.bytes.extend_from_slice(sealed);
        }
        self.offers.push(Offer {
            slot,
            range,
            closes,
        });
    }

    fn write_offers(&mut self, reactor: &mut R, turn: &mut Turn<'_>, bytes: &[u8]) {
        let mut offers = std::mem::take(&mut self.offers);
        let socket = |slot: usize| self.slots[slot].connection.clear_socket();
        ring::write(&mut offers, bytes, socket);
        for Offer {
            slot,
            range,
            closes,
        } in offers.drain(..)
        {
            self.update(slot, turn, |connection, _, turn| {
                connection.write(reactor, &bytes[range], closes.then(|| turn.now + LINGER));
                true
            });
        }
        self.offers = offers;
    }

    /// Chains each live connection's entries together.
    fn link(&mut self, writes: &mut Writes) {
        for index in 0..writes.entries.len() {
            let conn = writes.entries[index].conn;
            let key = Address::of(conn).slot;
            let Some(slot) = self.slots.get_mut(key) else {
                continue;
            };
            if slot.connection.id != conn || slot.connection.is_closing() {
                continue;
            }
            match slot.last_write.replace(index as u32) {
                Some(last) => writes.entries[last as usize].next = index as u32,
                None => self.addressed.push((key, index)),
            }
        }
    }

    pub fn expire(&mut self, turn: &mut Turn<'_>) {
        for _ in 0..EXPIRIES_IN_A_TURN {
            let Some(&(_, slot)) = self.deadlines.first().filter(|&&(at, _)| at <= turn.now) else {
                return;
            };
            let was_closing = self.slots[slot].connection.is_closing();
            turn.count(Count::RequestTimeouts, (!was_closing).into());
            self.remove(slot, turn);
        }
    }

    /// Drops every connection but those whose last bytes may still be on their way.
    pub fn keep_only_closing(&mut self, turn: &mut Turn<'_>) {
        let others = self.slots.iter();
        let others = others.filter(|(_, slot)| !slot.connection.is_closing());
        for slot in others.map(|(key, _)| key).collect::<Vec<_>>() {
            self.remove(slot, turn);
        }
    }

    /// Runs `step`, which says whether the connection lives on, and records what it changed.
    fn update(
        &mut self,
        key: usize,
        turn: &mut Turn<'_>,
        step: impl FnOnce(&mut Connection<R>, &mut Buffers, &mut Turn<'_>) -> bool,
    ) {
        let Some(slot) = self.slots.get_mut(key) else {
            return;
        };
        let before = slot.connection.deadline;
        let lives = step(&mut slot.connection, &mut self.buffers, turn);
        let after = slot.connection.deadline;
        if after != before {
            before.map(|deadline| self.deadlines.remove(&(deadline, key)));
            self.deadlines.extend(after.map(|deadline| (deadline, key)));
        }
        if slot.is_waiting && after.is_none() {
            slot.is_waiting = false;
            self.waiting.give_back(holder(slot.connection.peer));
        }
        if lives {
            slot.connection.settle(turn);
        } else {
            self.remove(key, turn);
        }
    }

    fn remove(&mut self, key: usize, turn: &mut Turn<'_>) {
        let slot = self.slots.remove(key);
        if let Some(deadline) = slot.connection.deadline {
            self.deadlines.remove(&(deadline, key));
        }
        if slot.is_waiting {
            self.waiting.give_back(holder(slot.connection.peer));
        }
        if slot.connection.is_open() {
            turn.inbox.push(slot.connection.id, Input::Lost);
        }
        turn.count(Count::Closed, 1);
    }
}

fn holder(ip: IpAddr) -> Peer {
    Peer::udp((ip, 0).into())
}

/// Where the bytes of the chain that starts at entry `first` lie, and whether they end in a close
/// frame.
fn gather(writes: &mut Writes, first: usize) -> (Range<usize>, bool) {
    let (start, mut write) = (writes.bytes.len(), &writes.entries[first]);
    if write.next == 0 {
        return (write.range.clone(), write.closes);
    }
    loop {
        writes.bytes.extend_from_within(write.range.clone());
        if write.closes || write.next == 0 {
            return (start..writes.bytes.len(), write.closes);
        }
        write = &writes.entries[write.next as usize];
    }
}
