//! Who the host is, and what the game has been told of that.
//!
//! These events are made when the game takes them, not when the roster comes, so a game that was
//! blocked is never told something that has stopped being true.

use std::collections::VecDeque;
use std::time::Duration;

use super::Event;
use crate::Time;
use crate::rooms::wire::{Json, Uuid};

/// How long other events wait for a named host's lease, so that it gets its messages as the host.
const LEASE_WAIT: Duration = Duration::from_secs(1);
/// More than are saved while a request is unanswered or a restarted server's copy is behind.
const KNOWN_CHECKPOINTS: usize = 256;

#[derive(Default)]
pub(super) struct Host {
    me: Uuid,
    /// As the roster has it.
    named: Option<Uuid>,
    /// As the game was last told.
    told: Option<Uuid>,
    /// Whether the game was last told that it may act as the host.
    is_acting: bool,
    /// Changes whose place in the order of events the game has yet to reach.
    queued_changes: usize,
    /// For the game to have before it acts.
    checkpoint: Option<Json>,
    /// Hashes of the latest that the game has saved or been given.
    known_checkpoints: VecDeque<u64>,
    wait_until: Time,
}

impl Host {
    pub fn named(&self) -> Option<Uuid> {
        self.named
    }

    pub fn is_me(&self, has_lease: bool) -> bool {
        let is_current = self.queued_changes == 0 && self.checkpoint.is_none();
        self.is_acting && self.is_named() && is_current && has_lease
    }

    /// A host that resumes is sent its own checkpoint, which must not take its game back in time.
    pub fn handle_checkpoint(&mut self, state: Json) {
        let is_still_host = self.is_named() && self.told == self.named;
        let is_known = is_still_host && self.known_checkpoints.contains(&hash(&state));
        self.checkpoint = (!is_known).then_some(state);
    }

    pub fn remember_checkpoint(&mut self, state: &Json) {
        if self.known_checkpoints.len() == KNOWN_CHECKPOINTS {
            self.known_checkpoints.pop_front();
        }
        self.known_checkpoints.push_back(hash(state));
    }

    /// Returns an event that keeps the change's place in the queue. Give it to `reach_change`.
    pub fn handle_roster(&mut self, now: Time, me: Uuid, host: Option<Uuid>) -> Option<Event> {
        let before = std::mem::replace(&mut self.named, host);
        self.me = me;
        self.checkpoint.take_if(|_| host != Some(me));
        let host = host.filter(|_| host != before || self.checkpoint.is_some())?;
        self.queued_changes += 1;
        self.wait_for_lease(now);
        Some(Event::HostChanged(host))
    }

    pub fn reach_change(&mut self) {
        self.queued_changes -= 1;
    }

    pub fn wait_for_lease(&mut self, now: Time) {
        self.wait_until = now + LEASE_WAIT;
    }

    /// Until when other events wait, if they do.
    pub fn waits_until(&self, now: Time) -> Option<Time> {
        let is_waiting = self.is_named() && !self.is_acting && self.queued_changes == 0;
        (is_waiting && now < self.wait_until).then_some(self.wait_until)
    }

    pub fn on_closed(&mut self) {
        (self.named, self.checkpoint, self.is_acting) = (None, None, false);
    }

    /// What the game must hear before any other event.
    pub fn poll_event(&mut self, now: Time, has_lease: bool) -> Option<Event> {
        if self.is_acting && !self.is_me(has_lease) {
            self.is_acting = false;
            self.wait_for_lease(now);
            return Some(Event::HostSuspended);
        }
        let named = self.named.filter(|_| self.queued_changes == 0)?;
        if self.is_named() {
            if self.is_acting || !has_lease {
                return None;
            }
            if let Some(state) = self.checkpoint.take() {
                self.remember_checkpoint(&state);
                self.told = None;
                return Some(Event::Checkpoint(state));
            }
            self.is_acting = true;
        }
        match self.told.replace(named) == Some(named) {
            true => self.is_acting.then_some(Event::HostResumed),
            false => Some(Event::HostChanged(named)),
        }
    }

    fn is_named(&self) -> bool {
        self.named == Some(self.me)
    }
}

fn hash(state: &Json) -> u64 {
    ahash::RandomState::with_seeds(1, 2, 3, 4).hash_one(state.as_str())
}
