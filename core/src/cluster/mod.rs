//! Several servers as one, over a broker that has messages and a key-value store.
//!
//! Each room and session lives on one node, its *owner*. The node that a player dialled forwards to
//! it. After [`Server::join_cluster`](crate::Server::join_cluster) a server needs its driver to:
//!
//! - carry each [`Action::Publish`] to that node's
//!   [`Server::handle_message`](crate::Server::handle_message), in order, though some may be lost;
//! - put each [`Action::Ask`] to the store, and give the [`Answer`] to
//!   [`Server::handle_answer`](crate::Server::handle_answer).

mod lease;
mod lines;
mod message;
mod names;
mod report;
mod store;

use std::time::Duration;

use lease::Lease;
use lines::Lines;
pub(crate) use lines::{Line, Loss};
pub(crate) use message::{Header, Postbox, Stranger, open};
pub use message::{MAX_MESSAGE_LEN, NodeId};
pub(crate) use names::{Name, Names, Outcome, Settled, Waiter};
pub use report::{ClusterCounters, ClusterEvent, DropReason};
use store::Questions;
pub use store::{Answer, Bucket, Operation, Question};

use crate::action::Io;
use crate::random::Random;
use crate::{Action, Event, Time};

/// How often a node renews its lease, greets its neighbours and looks over its names.
const TICK: Duration = Duration::from_secs(1);

/// What both protocols need of the cluster.
pub(crate) struct Cluster {
    pub lease: Lease,
    pub names: Names,
    pub lines: Lines,
    next_tick: Time,
}

impl Cluster {
    pub fn new(now: Time, random: &mut Random) -> Self {
        let node = NodeId::draw(random);
        Self {
            lease: Lease::new(node),
            names: Names::new(random),
            lines: Lines::new(node),
            next_tick: now,
        }
    }

    #[inline]
    pub fn node(&self) -> NodeId {
        self.lease.node
    }

    /// Whether this node may act on `name` without asking.
    pub fn owns(&self, now: Time, name: &Name) -> bool {
        self.names.owns(now, &self.lease, name)
    }

    /// Finds out who has `name`, taking it if it is free and `claim` is set. An outcome that is not
    /// known at once comes from [`Names::poll_settled`], with `waiter`.
    pub fn find(
        &mut self,
        io: &mut Io<'_, '_>,
        name: Name,
        claim: bool,
        waiter: Waiter,
    ) -> Option<Outcome> {
        self.names.find(io, &self.lease, name, claim, waiter)
    }

    /// Sends a reliable body. Without the lease nothing is sent or counted: the line is breaking.
    pub fn send(&mut self, io: &mut Io<'_, '_>, line: Line, body: &[u8]) {
        match self.lease.is_valid(io.now) {
            true => self.lines.send(io, line, body),
            false => self.lines.counters.drops.add(DropReason::NoLease, 1),
        }
    }

    pub fn handle_answer(&mut self, io: &mut Io<'_, '_>, id: u64, answer: Answer) {
        self.check_lease(io);
        if !self.lease.handle_answer(io, id, answer) {
            self.names.handle_answer(io, &self.lease, id, answer);
        }
    }

    pub fn poll_timeout(&self) -> Option<Time> {
        Time::earliest([
            Some(self.next_tick),
            self.lease.until(),
            self.names.poll_timeout(),
            self.lines.losses.front().map(|_| Time::ZERO),
        ])
    }

    pub fn handle_timeout(&mut self, io: &mut Io<'_, '_>, in_use: impl Fn(&Name) -> bool) {
        self.check_lease(io);
        if self.next_tick <= io.now {
            self.next_tick = io.now + TICK;
            self.lease.renew(io);
            self.lines.tick(io, &self.lease);
            self.names.start_review();
        }
        self.names.handle_timeout(io, &self.lease, in_use);
    }

    /// Frees this node's names, and tells its neighbours that it is going.
    pub fn leave(&mut self, io: &mut Io<'_, '_>) {
        self.lease.resign(io);
        self.lines.leave(io);
    }

    pub fn counters(&self) -> ClusterCounters {
        ClusterCounters {
            has_lease: self.lease.until().is_some(),
            names: self.names.len(),
            messages_out: self.lines.postbox.sent,
            neighbours: self.lines.len(),
            ..self.lines.counters.clone()
        }
    }

    fn check_lease(&mut self, io: &mut Io<'_, '_>) {
        if self.lease.take_lapse(io.now) {
            report(io, ClusterEvent::LeaseLost);
            self.lines.break_all();
        }
    }
}

fn report(io: &mut Io<'_, '_>, event: ClusterEvent) {
    (io.actions)(Action::Event(Event::Cluster(event)));
}
