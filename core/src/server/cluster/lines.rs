//! Which neighbours are alive, and whether any reliable message from one has been lost.
//!
//! Two nodes number what they send each other, and say each second how far they have got. Nothing
//! is sent again: a gap *breaks the line*. Both then start a new epoch, and forget the connections
//! that were forwarded in the old one.

use std::borrow::Cow;
use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use super::{
    ClusterCounters, ClusterEvent, DropReason, Header, Lease, MAX_MESSAGE_LEN, NodeId, Postbox,
    report,
};
use crate::Time;
use crate::server::Context;

/// Longer than a lease, so that whoever is told of a death finds the names free.
const SILENCE: Duration = Duration::from_secs(7);
/// While this node is itself cut off. By then an owner has given up on forwarded Neon peers.
const SILENCE_IN_OUTAGE: Duration = Duration::from_secs(15);
const MAX_NEIGHBOURS: usize = 1024;
const PART_LEN: usize = MAX_MESSAGE_LEN / 2;
/// Of all the bodies that are being put together from parts.
const MAX_PARTIAL_BYTES: usize = 64 << 20;

/// One epoch with one neighbour. No two are ever equal.
#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
pub(crate) struct Line {
    pub node: NodeId,
    serial: u64,
}

/// What must be cleared up.
#[derive(Clone, Copy)]
pub(crate) enum Loss {
    Line(Line),
    Node(NodeId),
}

#[derive(Default)]
struct Neighbour {
    heard: Time,
    serial: u64,
    epoch: u64,
    sent: u64,
    received: u64,
    partial: Vec<u8>,
}

pub(crate) struct Lines {
    neighbours: BTreeMap<NodeId, Neighbour>,
    serials: u64,
    partial_bytes: usize,
    pub losses: VecDeque<Loss>,
    pub postbox: Postbox,
    pub counters: ClusterCounters,
}

impl Lines {
    pub(crate) fn new(node: NodeId) -> Self {
        Self {
            neighbours: BTreeMap::new(),
            serials: 0,
            partial_bytes: 0,
            losses: VecDeque::new(),
            postbox: Postbox::new(node),
            counters: ClusterCounters::default(),
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.neighbours.len()
    }

    pub fn to(&self, node: NodeId) -> Option<Line> {
        let serial = self.neighbours.get(&node)?.serial;
        Some(Line { node, serial })
    }

    /// Makes `node` a neighbour, if it is not one yet.
    pub fn meet(&mut self, now: Time, node: NodeId) -> Option<Line> {
        if self.to(node).is_none() && self.len() < MAX_NEIGHBOURS {
            self.start(now, node, 0);
        }
        self.to(node)
    }

    /// Takes a sign of life.
    pub fn hear(&mut self, now: Time, node: NodeId) -> Result<(), DropReason> {
        self.meet(now, node);
        let neighbour = self.neighbours.get_mut(&node);
        neighbour.ok_or(DropReason::TooManyNodes)?.heard = now;
        Ok(())
    }

    /// Sends a body, unless the line has broken.
    pub(crate) fn send(&mut self, cx: &mut Context<'_, '_>, line: Line, body: &[u8]) {
        let neighbour = self.neighbours.get_mut(&line.node);
        let Some(neighbour) = neighbour.filter(|it| it.serial == line.serial) else {
            return self.counters.drops.add(DropReason::Stale, 1);
        };
        let mut parts = body.chunks(PART_LEN);
        while let Some(part) = parts.next() {
            let header = neighbour.header(parts.len() > 0);
            self.postbox.send(line.node, header, part, cx.actions);
            neighbour.sent += 1;
        }
    }

    /// Takes a [`Header::Line`], and returns a body if one is now whole.
    pub fn receive<'a>(
        &mut self,
        cx: &mut Context<'_, '_>,
        node: NodeId,
        (epoch, sequence, continues): (u64, u64, bool),
        part: &'a [u8],
    ) -> Option<(Line, Cow<'a, [u8]>)> {
        if self.neighbours.get(&node)?.epoch < epoch {
            self.start(cx.now, node, epoch);
        }
        let line = self.to(node)?;
        let neighbour = self.neighbours.get_mut(&node)?;
        if epoch < neighbour.epoch {
            self.counters.drops.add(DropReason::Stale, 1);
            return None;
        }
        if sequence != neighbour.received || self.partial_bytes > MAX_PARTIAL_BYTES && continues {
            self.take_gap(cx, node);
            return None;
        }
        neighbour.received += u64::from(!part.is_empty());
        if part.is_empty() || !continues && neighbour.partial.is_empty() {
            return (!part.is_empty()).then_some((line, part.into()));
        }
        neighbour.partial.extend_from_slice(part);
        self.partial_bytes += part.len();
        let whole = (!continues).then(|| std::mem::take(&mut neighbour.partial))?;
        self.partial_bytes -= whole.len();
        Some((line, whole.into()))
    }

    /// Breaks the line to `node`, and tells it so.
    pub fn take_gap(&mut self, cx: &mut Context<'_, '_>, node: NodeId) {
        self.counters.gaps += 1;
        report(cx, ClusterEvent::Gap { node });
        if let Some(old) = self.neighbours.get(&node) {
            self.start(old.heard, node, old.epoch.saturating_add(1));
        }
        self.greet(cx, node);
    }

    pub fn lose(&mut self, cx: &mut Context<'_, '_>, node: NodeId) {
        self.end(node);
        self.losses.push_back(Loss::Node(node));
        report(cx, ClusterEvent::NodeLost { node });
    }

    /// Goes back to the first epoch, where a neighbour that has forgotten this node will also be.
    /// One that has not finds a gap.
    pub(crate) fn break_all(&mut self) {
        for node in self.nodes() {
            self.start(self.neighbours[&node].heard, node, 0);
        }
    }

    pub(crate) fn leave(&mut self, cx: &mut Context<'_, '_>) {
        for node in self.nodes() {
            self.postbox.send(node, Header::Bye, &[], cx.actions);
            self.end(node);
        }
    }

    pub(crate) fn tick(&mut self, cx: &mut Context<'_, '_>, lease: &Lease) {
        for node in self.nodes() {
            let heard = self.neighbours[&node].heard;
            let deadline = match lease.unbroken_since(cx.now) {
                Some(since) => heard.max(since) + SILENCE,
                None => heard + SILENCE_IN_OUTAGE,
            };
            if deadline <= cx.now {
                self.lose(cx, node);
            } else if lease.is_valid(cx.now) {
                self.greet(cx, node);
            }
        }
    }

    fn nodes(&self) -> Vec<NodeId> {
        self.neighbours.keys().copied().collect()
    }

    fn greet(&mut self, cx: &mut Context<'_, '_>, node: NodeId) {
        if let Some(neighbour) = self.neighbours.get(&node) {
            (self.postbox).send(node, neighbour.header(false), &[], cx.actions);
        }
    }

    fn start(&mut self, heard: Time, node: NodeId, epoch: u64) {
        self.end(node);
        self.serials += 1;
        let neighbour = Neighbour {
            heard,
            serial: self.serials,
            epoch,
            ..Neighbour::default()
        };
        self.neighbours.insert(node, neighbour);
    }

    fn end(&mut self, node: NodeId) {
        if let Some(old) = self.neighbours.remove(&node) {
            self.partial_bytes -= old.partial.len();
            let (serial, was_used) = (old.serial, old.sent + old.received > 0);
            (self.losses).extend(was_used.then_some(Loss::Line(Line { node, serial })));
        }
    }
}

impl Neighbour {
    fn header(&self, continues: bool) -> Header<'static> {
        Header::Line {
            epoch: self.epoch,
            sequence: self.sent,
            continues,
        }
    }
}
