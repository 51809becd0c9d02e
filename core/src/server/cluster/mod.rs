//! Several servers as one, over a broker that has messages and a key-value store.
//!
//! Each room and session lives on one node, its *owner*. The node that a player dialled forwards to
//! it. After [`Server::join_cluster`](crate::Server::join_cluster) a server needs its driver to:
//!
//! - carry each [`Action::Publish`] to that node's
//!   [`Server::handle_message`](crate::Server::handle_message), in order, though some may be lost;
//! - put each [`Action::Ask`] to the store, and give the [`Answer`] to
//!   [`Server::handle_answer`](crate::Server::handle_answer).

mod abroad;
mod lease;
mod lines;
mod message;
mod names;
mod neon_routes;
mod node;
mod report;
mod session_names;
mod store;

use std::time::Duration;

pub(crate) use abroad::Abroad;
use lease::Lease;
use lines::Lines;
pub(crate) use lines::{Line, Loss};
pub(crate) use message::{Header, Postbox, Stranger, open};
pub use message::{MAX_MESSAGE_LEN, NodeId};
pub(crate) use names::{Name, Names, Outcome, Settled, Waiter};
pub(crate) use neon_routes::Routes;
pub use report::{ClusterCounters, ClusterEvent, DropReason};
use store::Questions;
pub use store::{Answer, Bucket, Operation, Question};

use crate::random::Random;
use crate::server::Context;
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
        cx: &mut Context<'_, '_>,
        name: Name,
        claim: bool,
        waiter: Waiter,
    ) -> Option<Outcome> {
        self.names.find(cx, &self.lease, name, claim, waiter)
    }

    /// Sends a reliable body. Without the lease nothing is sent or counted: the line is breaking.
    pub fn send(&mut self, cx: &mut Context<'_, '_>, line: Line, body: &[u8]) {
        match self.lease.is_valid(cx.now) {
            true => self.lines.send(cx, line, body),
            false => self.lines.counters.drops.add(DropReason::NoLease, 1),
        }
    }

    pub fn handle_answer(&mut self, cx: &mut Context<'_, '_>, id: u64, answer: Answer) {
        self.check_lease(cx);
        if !self.lease.handle_answer(cx, id, answer) {
            self.names.handle_answer(cx, &self.lease, id, answer);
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

    pub fn handle_timeout(&mut self, cx: &mut Context<'_, '_>, in_use: impl Fn(&Name) -> bool) {
        self.check_lease(cx);
        if self.next_tick <= cx.now {
            self.next_tick = cx.now + TICK;
            self.lease.renew(cx);
            self.lines.tick(cx, &self.lease);
            self.names.start_review();
        }
        self.names.handle_timeout(cx, &self.lease, in_use);
    }

    /// Frees this node's names, and tells its neighbours that it is going.
    pub fn leave(&mut self, cx: &mut Context<'_, '_>) {
        self.lease.resign(cx);
        self.lines.leave(cx);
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

    fn check_lease(&mut self, cx: &mut Context<'_, '_>) {
        if self.lease.take_lapse(cx.now) {
            report(cx, ClusterEvent::LeaseLost);
            self.lines.break_all();
        }
    }
}

fn report(cx: &mut Context<'_, '_>, event: ClusterEvent) {
    (cx.actions)(Action::Event(Event::Cluster(event)));
}
