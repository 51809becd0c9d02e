//! Who owns a name.
//!
//! A name's key points to a node, and counts for as long as that node has its lease. Every change
//! is a compare-and-set, so of two nodes that want a free name, one gets it and the other finds it
//! taken. A key may outlast its game by a moment: its holder then simply makes the next one.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use sha2::{Digest, Sha256};

use super::store::PATIENCE;
use super::{Answer, Bucket, ClusterEvent, Lease, NodeId, Operation, Questions, report};
use crate::collections::{Key, Slab, Table};
use crate::random::Random;
use crate::server::Context;
use crate::{Peer, Time};

/// How often a name in use is written again, so that the store does not forget it.
const REFRESH: Duration = Duration::from_secs(Bucket::Names.lifetime().as_secs() / 3);
/// Requests that may wait for the store.
const MAX_WAITERS: usize = 16_384;
/// Inquiries that the review may have open.
const MAX_CHORES: usize = 128;
const MAX_CONFLICTS: u8 = 4;
const NAMES_PER_CALL: usize = 128;

#[derive(Clone, Eq, Hash, PartialEq)]
pub(crate) enum Name {
    Room {
        game: Box<str>,
        code: Box<str>,
    },
    Session(i32),
    /// The ids of rooms' sessions that start with these bits.
    Tickets(u16),
    /// Held by that node while it lives.
    Node(NodeId),
}

impl Name {
    pub(crate) fn key(&self) -> (Bucket, String) {
        let key = match self {
            // A code admits to its room, and a game's name may hold anything.
            Self::Room { game, code } => {
                let digest = Sha256::digest(format!("{code}/{game}"));
                format!("room.{}", BASE64.encode(digest))
            }
            Self::Session(id) => format!("session.{id}"),
            Self::Tickets(range) => format!("tickets.{range}"),
            Self::Node(node) => return (Bucket::Leases, node.to_string()),
        };
        (Bucket::Names, key)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Outcome {
    Mine,
    Elsewhere(NodeId),
    Nobody,
    Unavailable,
}

pub(crate) enum Waiter {
    /// A Neon request.
    Packet(Peer, Box<[u8]>),
    /// A connection to the rooms server.
    ConnKey(Key),
    /// The node itself, for its range of tickets.
    Node,
}

pub(crate) struct Settled {
    pub name: Name,
    pub outcome: Outcome,
    /// Whether this node had the name, and another has it now.
    pub is_lost: bool,
    pub waiters: Vec<Waiter>,
}

struct Entry {
    name: Name,
    /// When this node last wrote itself into the key.
    held_since: Option<Time>,
    inquiry: Option<Box<Inquiry>>,
}

#[derive(Default)]
struct Inquiry {
    step: Step,
    /// Without this, a key that points to this node is emptied.
    claims: bool,
    is_chore: bool,
    conflicts: u8,
    waiters: Vec<Waiter>,
}

#[derive(Clone, Copy, Default)]
enum Step {
    #[default]
    Reading,
    /// Whether the holder of the key, at this revision, has its lease.
    Checking(NodeId, u64),
    /// It has none, but may be about to get it back.
    Paused,
    Writing,
}

pub(crate) struct Names {
    entries: Slab<Entry>,
    keys: Table<Name, Key>,
    /// By id, and so by deadline.
    asked: BTreeMap<u64, (Key, Time)>,
    questions: Questions,
    settled: VecDeque<Settled>,
    /// While the entries are being looked over: the last one seen.
    review: Option<Option<Key>>,
    waiters: usize,
    chores: usize,
}

impl Names {
    pub(crate) fn new(random: &mut Random) -> Self {
        Self {
            entries: Slab::default(),
            keys: Table::new(random),
            asked: BTreeMap::new(),
            questions: Questions(1),
            settled: VecDeque::new(),
            review: None,
            waiters: 0,
            chores: 0,
        }
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// Whether this node has the name, as far as it has last been told.
    pub fn holds(&self, name: &Name) -> bool {
        self.entry(name).is_some_and(|it| it.held_since.is_some())
    }

    /// Whether it has the name, or is asking about it.
    pub fn knows(&self, name: &Name) -> bool {
        self.entry(name).is_some()
    }

    pub(crate) fn owns(&self, now: Time, lease: &Lease, name: &Name) -> bool {
        let held_since = self.entry(name).and_then(|entry| entry.held_since);
        *name == Name::Node(lease.node)
            || lease.is_valid(now) && held_since.is_some_and(|at| lease.covers(at))
    }

    pub fn poll_settled(&mut self) -> Option<Settled> {
        self.settled.pop_front()
    }

    pub(crate) fn find(
        &mut self,
        cx: &mut Context<'_, '_>,
        lease: &Lease,
        name: Name,
        claim: bool,
        waiter: Waiter,
    ) -> Option<Outcome> {
        // Packets, whose source anyone can forge, must not crowd out connections.
        let most = MAX_WAITERS >> u8::from(matches!(waiter, Waiter::Packet(..)));
        if self.owns(cx.now, lease, &name) {
            return Some(Outcome::Mine);
        } else if !lease.is_valid(cx.now) || self.waiters >= most {
            return Some(Outcome::Unavailable);
        }
        let key = *self.keys.get_or_insert_with(name.clone(), || {
            self.entries.insert(Entry {
                name,
                held_since: None,
                inquiry: None,
            })
        });
        let entry = self.entries.get_mut(key)?;
        let is_new = entry.inquiry.is_none();
        let inquiry = entry.inquiry.get_or_insert_default();
        inquiry.claims |= claim || entry.held_since.is_some();
        inquiry.waiters.push(waiter);
        self.waiters += 1;
        if is_new {
            self.ask(cx, key, Step::Reading, Operation::Read);
        }
        None
    }

    pub(crate) fn handle_answer(
        &mut self,
        cx: &mut Context<'_, '_>,
        lease: &Lease,
        id: u64,
        answer: Answer,
    ) -> Option<()> {
        let (key, _) = self.asked.remove(&id)?;
        let entry = self.entries.get_mut(key)?;
        let inquiry = entry.inquiry.as_mut()?;
        let (me, claims) = (lease.node, inquiry.claims);
        let (holder, revision) = match answer {
            Answer::Value { holder, revision } if lease.is_valid(cx.now) => (holder, revision),
            Answer::Conflict if inquiry.conflicts < MAX_CONFLICTS => {
                inquiry.conflicts += 1;
                return self.ask(cx, key, Step::Reading, Operation::Read);
            }
            _ => return self.settle(cx, key, Outcome::Unavailable),
        };
        let write = |revision| Operation::Write {
            holder: claims.then_some(me),
            expected: Some(revision),
        };
        let step = match (inquiry.step, &entry.name) {
            (Step::Reading, &Name::Node(node)) => Step::Checking(node, 0),
            (step, _) => step,
        };
        match (step, holder) {
            (Step::Checking(node, _), Some(_)) => self.settle(cx, key, Outcome::Elsewhere(node)),
            (Step::Checking(..), None) if !lease.is_settled(cx.now) => {
                inquiry.step = Step::Paused;
                None
            }
            (Step::Checking(_, revision), None) if claims => {
                self.ask(cx, key, Step::Writing, write(revision))
            }
            (Step::Reading, Some(node)) if node != me => {
                self.ask(cx, key, Step::Checking(node, revision), Operation::Read)
            }
            (Step::Writing, Some(_)) => self.settle(cx, key, Outcome::Mine),
            (Step::Reading, Some(_)) => self.ask(cx, key, Step::Writing, write(revision)),
            (_, _) if claims => self.ask(cx, key, Step::Writing, write(revision)),
            (_, _) => self.settle(cx, key, Outcome::Nobody),
        }
    }

    pub(crate) fn start_review(&mut self) {
        self.review.get_or_insert(None);
    }

    pub(crate) fn poll_timeout(&self) -> Option<Time> {
        let reviews = self.review.is_some() && self.chores < MAX_CHORES;
        let oldest = self.asked.first_key_value().map(|(_, &(_, due))| due);
        reviews.then_some(Time::ZERO).or(oldest)
    }

    pub(crate) fn handle_timeout(
        &mut self,
        cx: &mut Context<'_, '_>,
        lease: &Lease,
        in_use: impl Fn(&Name) -> bool,
    ) {
        for _ in 0..NAMES_PER_CALL {
            if let Some((&id, &(_, due))) = self.asked.first_key_value()
                && due <= cx.now
            {
                self.handle_answer(cx, lease, id, Answer::Failed);
            } else if let Some(cursor) = self.review.filter(|_| self.chores < MAX_CHORES) {
                let next = self.entries.iter_after(cursor).next().map(|(key, _)| key);
                self.review = next.map(Some);
                next.and_then(|key| self.review_one(cx, lease, key, &in_use));
            } else {
                break;
            }
        }
    }

    /// Gives up a name that is no longer used, and confirms one that is, if that is due.
    fn review_one(
        &mut self,
        cx: &mut Context<'_, '_>,
        lease: &Lease,
        key: Key,
        in_use: impl Fn(&Name) -> bool,
    ) -> Option<()> {
        let entry = self.entries.get_mut(key)?;
        if let Some(inquiry) = &entry.inquiry {
            matches!(inquiry.step, Step::Paused).then_some(())?;
            return self.ask(cx, key, Step::Reading, Operation::Read);
        }
        let claims = in_use(&entry.name);
        entry.held_since.take_if(|_| !claims);
        let is_fresh = |at: Time| lease.covers(at) && cx.now < at + REFRESH;
        if entry.held_since.is_some_and(is_fresh) || !lease.is_valid(cx.now) {
            return None;
        }
        entry.inquiry = Some(Box::new(Inquiry {
            claims,
            is_chore: true,
            ..Inquiry::default()
        }));
        self.chores += 1;
        self.ask(cx, key, Step::Reading, Operation::Read)
    }

    fn ask(
        &mut self,
        cx: &mut Context<'_, '_>,
        key: Key,
        step: Step,
        what: Operation,
    ) -> Option<()> {
        let entry = self.entries.get_mut(key)?;
        entry.inquiry.as_mut()?.step = step;
        let subject = match step {
            Step::Checking(node, _) => Name::Node(node).key(),
            _ => entry.name.key(),
        };
        let id = self.questions.ask(cx, subject, what);
        self.asked.insert(id, (key, cx.now + PATIENCE));
        Some(())
    }

    fn settle(&mut self, cx: &mut Context<'_, '_>, key: Key, outcome: Outcome) -> Option<()> {
        let entry = self.entries.get_mut(key)?;
        let inquiry = entry.inquiry.take()?;
        self.waiters -= inquiry.waiters.len();
        self.chores -= usize::from(inquiry.is_chore);
        let mut is_lost = false;
        match outcome {
            Outcome::Mine => entry.held_since = Some(cx.now),
            Outcome::Elsewhere(node) if entry.held_since.take().is_some() => {
                is_lost = true;
                report(cx, ClusterEvent::NameLost { node });
            }
            _ => {}
        }
        let name = entry.name.clone();
        if entry.held_since.is_none() {
            self.entries.remove(key);
            self.keys.remove(&name);
        }
        self.settled.push_back(Settled {
            name,
            outcome,
            is_lost,
            waiters: inquiry.waiters,
        });
        Some(())
    }

    fn entry(&self, name: &Name) -> Option<&Entry> {
        self.entries.get(*self.keys.get(name)?)
    }
}
