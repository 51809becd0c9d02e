//! One worker's TCP connections: their number, their deadlines, and one write for each in a turn.

use std::collections::{BTreeSet, VecDeque};
use std::mem;
use std::net::{IpAddr, SocketAddr, TcpStream};
use std::ops::Range;
use std::time::Duration;

use lanternfish_core::{Config, ConnId, Peer, Time};
use slab::Slab;

use super::Count;
use super::connection::{Buffers, Connection, LINGER};
use super::inbox::Input;
use super::mailbox::Writes;
use super::memory::{MemoryBudget, Usage};
use super::ring::{self, Offer, RING_SIZE};
use super::worker::Context;
use crate::reactor::{Reactor, Ready, Source, Token};
use crate::secure::Quota;

/// Connections of one worker that are not yet WebSockets. Past it the oldest gives way, so that
/// idle sockets cannot keep players out.
const MOST_WAITING: usize = 4096;
/// One address may have `security.max_connections_per_ip` of them, and at least what a few browsers
/// open to load a page.
const WAITING_PER_ADDRESS: usize = 64;
const EXPIRIES_IN_A_TURN: usize = 256;
/// How often a paused socket is checked for a reset, which only reading would show.
const RESET_CHECK: Duration = Duration::from_millis(250);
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
    /// Until it is a WebSocket, the address whose quota it is in.
    waiting_as: Option<IpAddr>,
    is_in_read_queue: bool,
    is_in_reset_checks: bool,
    memory: [Usage; 2],
    /// While mail is being linked, the index of the connection's last entry.
    last_write: Option<u32>,
}

pub(super) struct Connections<R: Reactor> {
    slots: Slab<Slot<R>>,
    serial: u32,
    deadlines: BTreeSet<(Time, usize)>,
    waiting: Quota,
    /// Connections to read once the games have had their turn: those that are not WebSockets yet,
    /// and those that had more than their share.
    read_queue: VecDeque<ConnId>,
    reset_checks: VecDeque<(Time, ConnId)>,
    /// For input and for output.
    memory: [MemoryBudget; 2],
    buffers: Buffers,
    /// The slots that have mail, each with the index of its first entry.
    addressed: Vec<(usize, usize)>,
    offers: Vec<Offer>,
}

impl<R: Reactor> Connections<R> {
    pub fn new(config: &Config, workers: usize) -> Self {
        let (total, security) = (
            config.websocket.max_total_queue_bytes / workers,
            &config.security,
        );
        let input = (total / 16).max(security.max_message_size.saturating_mul(32));
        let output = (total / 4).max(security.max_outbound_message_size.saturating_mul(2));
        Self {
            slots: Slab::new(),
            serial: 0,
            deadlines: BTreeSet::new(),
            waiting: Quota::default(),
            read_queue: VecDeque::new(),
            reset_checks: VecDeque::new(),
            memory: [input, output].map(MemoryBudget::new),
            buffers: Buffers::default(),
            addressed: Vec::new(),
            offers: Vec::new(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.slots.is_empty()
    }

    pub fn deadline(&self) -> Option<Time> {
        Time::earliest([
            self.deadlines.first().map(|&(deadline, _)| deadline),
            self.reset_checks.front().map(|&(deadline, _)| deadline),
            self.read_queue.front().map(|_| Time::ZERO),
        ])
    }

    pub fn buffered_bytes(&self) -> usize {
        self.memory.iter().map(MemoryBudget::total).sum()
    }

    pub fn queued_reads(&self) -> usize {
        self.read_queue.len()
    }

    /// The slot of a connection that has not ended.
    fn find(&mut self, conn: ConnId) -> Option<(usize, &mut Slot<R>)> {
        let key = Address::of(conn).slot;
        let slot = self.slots.get_mut(key)?;
        (slot.connection.id == conn).then_some((key, slot))
    }

    pub fn adopt(&mut self, reactor: &mut R, cx: &mut Context<'_>, new: (TcpStream, SocketAddr)) {
        let (stream, peer) = (new.0, new.1.ip().to_canonical());
        let has_room = may_wait(&self.waiting, peer, cx);
        if has_room && self.waiting.total() >= MOST_WAITING {
            self.shed_oldest(cx);
        }
        let (worker, slot) = (cx.worker, self.slots.vacant_key());
        let _ = stream.set_nodelay(true);
        let register = || reactor.register(Source::Stream(stream), Token(slot));
        let Some(Ok(socket)) = (has_room && slot < 1 << SLOT_BITS).then(register) else {
            cx.count(Count::Shed, 1);
            return cx.count(Count::Closed, 1);
        };
        self.serial = self.serial.wrapping_add(1);
        let id = Address { worker, slot }.id(self.serial);
        let connection = Connection::new(socket, id, peer, cx);
        (self.deadlines).extend(connection.deadline.map(|deadline| (deadline, slot)));
        self.waiting.take(quota_key(peer));
        self.slots.insert(Slot {
            connection,
            waiting_as: Some(peer),
            is_in_read_queue: false,
            is_in_reset_checks: false,
            memory: Default::default(),
            last_write: None,
        });
    }

    fn shed_oldest(&mut self, cx: &mut Context<'_>) {
        if let Some(&(_, slot)) = self.deadlines.first() {
            cx.count(Count::Shed, 1);
            self.remove(slot, cx);
        }
    }

    pub fn handle_ready(&mut self, reactor: &mut R, cx: &mut Context<'_>, ready: Ready) {
        self.update(ready.token.0, cx, |connection, buffers, cx| {
            if ready.writable && connection.has_unsent() {
                connection.resume(reactor);
            }
            let may_read = connection.is_open() && !connection.is_paused();
            let reads_now = ready.readable && may_read && !connection.wants_read();
            connection.has_unread |= ready.readable && !reads_now;
            !reads_now || connection.read(reactor, buffers, cx)
        });
    }

    /// Reads the connection that has waited longest for that.
    pub fn read_queued(&mut self, reactor: &mut R, cx: &mut Context<'_>) {
        if let Some((key, slot)) = self.read_queue.pop_front().and_then(|it| self.find(it)) {
            slot.is_in_read_queue = false;
            self.update(key, cx, |connection, buffers, cx| {
                !connection.wants_read() || connection.read(reactor, buffers, cx)
            });
            self.hand_off_if_claimed(reactor, cx, key);
        }
    }

    pub fn finish_handshake_step(&mut self, reactor: &mut R, cx: &mut Context<'_>, conn: ConnId) {
        if let Some((key, _)) = self.find(conn) {
            self.update(key, cx, |connection, buffers, cx| {
                connection.finish_handshake_step(reactor, &mut buffers.wire, cx)
            });
            self.hand_off_if_claimed(reactor, cx, key);
        }
    }

    fn hand_off_if_claimed(&mut self, reactor: &mut R, cx: &mut Context<'_>, key: usize) {
        if self
            .slots
            .get(key)
            .is_some_and(|it| it.connection.is_claimed())
        {
            self.remove(key, cx).hand_off(reactor);
        }
    }

    pub fn set_paused(&mut self, cx: &mut Context<'_>, conn: ConnId, is_paused: bool) {
        cx.count(Count::Paused, is_paused.into());
        if let Some((key, _)) = self.find(conn) {
            self.update(key, cx, |connection, _, _| {
                connection.set_paused(is_paused);
                true
            });
        }
    }

    /// Writes each connection's share of `writes` at once, and clears them.
    pub fn flush(&mut self, reactor: &mut R, cx: &mut Context<'_>, writes: &mut Writes) {
        self.link(writes);
        let own_len = writes.bytes.len();
        for index in 0..self.addressed.len() {
            self.stage(self.addressed[index], writes);
            if self.offers.len() == RING_SIZE
                || writes.bytes.len() > own_len + MOST_STAGED
                || index + 1 == self.addressed.len()
            {
                self.write_offers(reactor, cx, &writes.bytes);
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

    fn write_offers(&mut self, reactor: &mut R, cx: &mut Context<'_>, bytes: &[u8]) {
        let mut offers = std::mem::take(&mut self.offers);
        let socket = |slot: usize| self.slots[slot].connection.clear_socket();
        ring::write(&mut offers, bytes, socket);
        for Offer {
            slot,
            range,
            closes,
        } in offers.drain(..)
        {
            self.update(slot, cx, |connection, _, cx| {
                connection.write(reactor, &bytes[range], closes.then(|| cx.now + LINGER));
                true
            });
        }
        self.offers = offers;
    }

    /// Chains each live connection's entries together.
    fn link(&mut self, writes: &mut Writes) {
        for index in 0..writes.entries.len() {
            let found = self.find(writes.entries[index].conn);
            let Some((key, slot)) = found.filter(|(_, slot)| !slot.connection.is_closing()) else {
                continue;
            };
            match slot.last_write.replace(index as u32) {
                Some(last) => writes.entries[last as usize].next = index as u32,
                None => self.addressed.push((key, index)),
            }
        }
    }

    pub fn expire(&mut self, cx: &mut Context<'_>) {
        self.check_for_resets(cx);
        for _ in 0..EXPIRIES_IN_A_TURN {
            let Some(&(_, slot)) = self.deadlines.first().filter(|&&(at, _)| at <= cx.now) else {
                return;
            };
            let was_closing = self.slots[slot].connection.is_closing();
            cx.count(Count::RequestTimeouts, (!was_closing).into());
            self.remove(slot, cx);
        }
    }

    fn check_for_resets(&mut self, cx: &mut Context<'_>) {
        for _ in 0..EXPIRIES_IN_A_TURN {
            let Some((_, conn)) = self.reset_checks.pop_front_if(|it| it.0 <= cx.now) else {
                return;
            };
            if let Some((key, slot)) = self.find(conn) {
                slot.is_in_reset_checks = false;
                self.update(key, cx, |it, _, _| !(it.is_paused() && it.is_reset()));
            }
        }
    }

    /// Drops every connection but those whose last bytes may still be on their way.
    pub fn keep_only_closing(&mut self, cx: &mut Context<'_>) {
        let others = self.slots.iter();
        let others = others.filter(|(_, slot)| !slot.connection.is_closing());
        for slot in others.map(|(key, _)| key).collect::<Vec<_>>() {
            self.remove(slot, cx);
        }
    }

    /// Runs `step`, which says whether the connection lives on, and records what it changed.
    fn update(
        &mut self,
        key: usize,
        cx: &mut Context<'_>,
        step: impl FnOnce(&mut Connection<R>, &mut Buffers, &mut Context<'_>) -> bool,
    ) {
        let Some(slot) = self.slots.get_mut(key) else {
            return;
        };
        let before = slot.connection.deadline;
        let mut lives = step(&mut slot.connection, &mut self.buffers, cx);
        let after = slot.connection.deadline;
        if after != before {
            before.map(|deadline| self.deadlines.remove(&(deadline, key)));
            self.deadlines.extend(after.map(|deadline| (deadline, key)));
        }
        let connection = &mut slot.connection;
        let peer = connection.peer;
        if let Some(old) = slot
            .waiting_as
            .take_if(|old| after.is_none() || *old != peer)
        {
            self.waiting.give_back(quota_key(old));
            // A PROXY header has named the client, whose own quota now applies.
            if after.is_some() {
                let has_room = may_wait(&self.waiting, peer, cx);
                cx.count(Count::Shed, (!has_room).into());
                lives &= has_room;
                self.waiting.take(quota_key(peer));
                slot.waiting_as = Some(peer);
            }
        }
        if !lives {
            return drop(self.remove(key, cx));
        }
        connection.update_state(cx);
        if connection.wants_read() && !mem::replace(&mut slot.is_in_read_queue, true) {
            self.read_queue.push_back(connection.id);
        }
        if connection.is_paused() && !mem::replace(&mut slot.is_in_reset_checks, true) {
            (self.reset_checks).push_back((cx.now + RESET_CHECK, connection.id));
        }
        for (index, bytes) in connection.buffered_bytes().into_iter().enumerate() {
            self.memory[index].record(cx.now, key, &mut slot.memory[index], bytes);
        }
    }

    /// Closes connections until the memory that the rest take is within its limits.
    pub fn enforce_memory_limits(&mut self, cx: &mut Context<'_>) {
        while let Some(slot) = self.memory.iter().find_map(MemoryBudget::excess) {
            cx.count(Count::OverMemory, 1);
            self.remove(slot, cx);
        }
    }

    fn remove(&mut self, key: usize, cx: &mut Context<'_>) -> Connection<R> {
        let mut slot = self.slots.remove(key);
        for (budget, usage) in self.memory.iter_mut().zip(&mut slot.memory) {
            budget.record(cx.now, key, usage, 0);
        }
        if let Some(deadline) = slot.connection.deadline {
            self.deadlines.remove(&(deadline, key));
        }
        if let Some(peer) = slot.waiting_as {
            self.waiting.give_back(quota_key(peer));
        }
        if slot.connection.is_open() {
            cx.inbox.push(slot.connection.id, Input::Lost);
        }
        cx.count(Count::Closed, 1);
        slot.connection
    }
}

/// Whether `peer` may have another connection that is not yet a WebSocket.
fn may_wait(waiting: &Quota, peer: IpAddr, cx: &Context<'_>) -> bool {
    let shared = cx.shared();
    let allowance = shared.max_connections_per_ip.max(WAITING_PER_ADDRESS);
    waiting.held_by(quota_key(peer)) < allowance || shared.site.trusts(peer)
}

fn quota_key(ip: IpAddr) -> Peer {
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
