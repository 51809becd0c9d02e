//! The one key that says that this run of this node is alive.

use std::time::Duration;

use super::store::PATIENCE;
use super::{Answer, ClusterEvent, Name, NodeId, Operation, Questions, report};
use crate::Time;
use crate::server::Context;

/// Counted from when a renewal was sent, and shorter than the key's life, so that a node stops
/// using its names before any other can find them free.
const VALIDITY: Duration = Duration::from_secs(5);
/// After an outage, how long the others may need to get their own leases back.
const SETTLING: Duration = Duration::from_millis(2500);

pub(crate) struct Lease {
    pub node: NodeId,
    until: Option<Time>,
    /// Of the key, while each renewal has followed the one before.
    revision: Option<u64>,
    /// When that unbroken run began. Names that were confirmed before may have been taken since.
    term: Time,
    /// A question, and when it was asked.
    renewal: Option<(u64, Time)>,
    resigned: bool,
    questions: Questions,
}

impl Lease {
    pub(crate) fn new(node: NodeId) -> Self {
        Self {
            node,
            until: None,
            revision: None,
            term: Time::ZERO,
            renewal: None,
            resigned: false,
            questions: Questions(0),
        }
    }

    pub fn until(&self) -> Option<Time> {
        self.until
    }

    #[inline]
    pub fn is_valid(&self, now: Time) -> bool {
        self.until.is_some_and(|until| now < until)
    }

    /// Whether what the store said at `then` still holds.
    pub(crate) fn covers(&self, then: Time) -> bool {
        self.term <= then
    }

    /// Since when the broker has been there, unless it is away now.
    pub(crate) fn unbroken_since(&self, now: Time) -> Option<Time> {
        (self.is_valid(now) && self.revision.is_some()).then_some(self.term)
    }

    /// Whether a node that has no lease is dead, rather than cut off as this one was.
    pub(crate) fn is_settled(&self, now: Time) -> bool {
        (self.unbroken_since(now)).is_some_and(|since| since + SETTLING <= now)
    }

    /// Returns whether the lease has run out since the last call.
    pub(crate) fn take_lapse(&mut self, now: Time) -> bool {
        let lapsed = self.until.take_if(|until| *until <= now).is_some();
        self.revision.take_if(|_| lapsed);
        lapsed
    }

    pub(crate) fn renew(&mut self, cx: &mut Context<'_, '_>) {
        match self.renewal {
            _ if self.resigned => return,
            Some((_, asked)) if cx.now < asked + PATIENCE => return,
            Some(_) => self.revision = None,
            None => {}
        }
        self.renewal = Some((self.write(cx, Some(self.node), self.revision), cx.now));
    }

    /// Returns whether the answer was to the latest renewal.
    pub(crate) fn handle_answer(
        &mut self,
        cx: &mut Context<'_, '_>,
        id: u64,
        answer: Answer,
    ) -> bool {
        let Some((_, asked)) = self.renewal.take_if(|renewal| renewal.0 == id) else {
            return false;
        };
        let Answer::Value { revision, .. } = answer else {
            self.revision = None;
            return true;
        };
        if self.revision.replace(revision).is_none() {
            self.term = cx.now;
        }
        if self.until.replace(asked + VALIDITY).is_none() {
            report(cx, ClusterEvent::LeaseGained { node: self.node });
        }
        true
    }

    pub(crate) fn resign(&mut self, cx: &mut Context<'_, '_>) {
        (self.resigned, self.until, self.renewal) = (true, None, None);
        self.write(cx, None, None);
    }

    fn write(
        &mut self,
        cx: &mut Context<'_, '_>,
        holder: Option<NodeId>,
        expected: Option<u64>,
    ) -> u64 {
        let operation = Operation::Write { holder, expected };
        (self.questions).ask(cx, Name::Node(self.node).key(), operation)
    }
}
