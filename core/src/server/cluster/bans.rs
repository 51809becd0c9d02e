//! The cluster's bans: one key in the store, of which every node has a copy.
//!
//! A node changes the key by compare-and-set, and then sends the others the new value. Each also
//! reads the key now and then, in case it missed that.

use std::mem;
use std::time::Duration;

use super::Node;
use super::calls::{self, Caller, from_json, to_json};
use super::store::Purpose;
use crate::Time;
use crate::backend::{Answer, Call, Outcome};
use crate::cluster::{Bucket, StoreResponse};
use crate::server::game::ServerBans;
use crate::server::messages::{Asker, Refusal};

const READ_INTERVAL: Duration = Duration::from_secs(10);
/// How long an answer waits for the other nodes to confirm.
const SPREAD_TIMEOUT: Duration = Duration::from_secs(1);
const MAX_CONFLICTS: u8 = 16;

#[derive(Default)]
pub(super) struct BanSync {
    /// Of this node's copy, once it has one.
    revision: Option<u64>,
    next_read: Time,
    /// Changes that wait for the next read.
    queued: Vec<(Asker, Call)>,
    /// Changes that are being written or sent to the other nodes.
    applied: Vec<(Asker, Call)>,
    conflicts: u8,
    step: Step,
}

#[derive(Default)]
enum Step {
    #[default]
    Idle,
    /// With the revision of this node's copy when the read began.
    Reading(Option<u64>),
    Writing(ServerBans),
    Spreading {
        revision: u64,
        awaited: usize,
        until: Time,
    },
}

fn key() -> (Bucket, String) {
    (Bucket::Bans, "all".into())
}

impl Node<'_, '_, '_> {
    pub(super) fn take_ban_call(&mut self, asker: Asker, call: Call) {
        match call {
            Call::Bans if self.cluster.bans.revision.is_some() => self.run_call(asker, call),
            Call::Ban(_) | Call::Unban(_) if self.cluster.has_lease() => {
                self.cluster.bans.queued.push((asker, call));
                self.sync_bans();
            }
            _ => self.answer_asker(asker, Err(Refusal::unavailable().into())),
        }
    }

    /// Takes the next step, if one is due.
    pub(super) fn sync_bans(&mut self) {
        let now = self.cx.now;
        if let Step::Spreading { awaited, until, .. } = self.cluster.bans.step
            && (awaited == 0 || until <= now)
        {
            self.finish_ban_changes(&Ok(Answer::Done));
        }
        let has_lease = self.cluster.has_lease();
        let bans = &mut self.cluster.bans;
        let is_due = !bans.queued.is_empty() || has_lease && bans.next_read <= now;
        if is_due && matches!(bans.step, Step::Idle) {
            (bans.step, bans.next_read) = (Step::Reading(bans.revision), now + READ_INTERVAL);
            self.cluster.store.read(now, Purpose::Bans, key());
        }
    }

    pub(super) fn handle_bans_response(&mut self, response: StoreResponse) {
        let (now, bans) = (self.cx.now, &mut self.cluster.bans);
        match (mem::take(&mut bans.step), response) {
            // Another node has sent a value meanwhile, which may be the later one.
            (Step::Reading(before), _) if before != bans.revision => bans.next_read = now,
            (Step::Reading(_), StoreResponse::Value { value, revision }) => {
                self.take_stored_bans(&value, revision);
            }
            (Step::Writing(written), StoreResponse::Written { revision }) => {
                self.spread_bans(written, revision);
            }
            (_, StoreResponse::Conflict) if bans.conflicts < MAX_CONFLICTS => {
                bans.conflicts += 1;
                bans.applied.append(&mut bans.queued);
                bans.queued = mem::take(&mut bans.applied);
            }
            _ => {
                bans.applied.append(&mut bans.queued);
                bans.next_read = now + READ_INTERVAL / 10;
                self.finish_ban_changes(&Err(Refusal::unavailable().into()));
            }
        }
        self.sync_bans();
    }

    fn take_stored_bans(&mut self, value: &[u8], revision: u64) {
        let is_new = self.cluster.bans.revision.replace(revision) != Some(revision);
        if is_new && let Some(stored) = from_json(value) {
            self.games.replace_bans(stored);
        }
        // A store that has lost the key gets it back.
        let is_lost = revision == 0 && !self.games.bans.is_empty();
        if !is_lost && self.cluster.bans.queued.is_empty() {
            return;
        }
        let mut changed = self.games.bans.clone();
        for (asker, call) in mem::take(&mut self.cluster.bans.queued) {
            match changed.apply(self.cx.unix_time(), &call) {
                Ok(()) => self.cluster.bans.applied.push((asker, call)),
                Err(refusal) => self.answer_asker(asker, Err(refusal.into())),
            }
        }
        let value = to_json(&changed);
        (self.cluster.store).write(self.cx.now, Purpose::Bans, key(), value, revision);
        self.cluster.bans.step = Step::Writing(changed);
    }

    fn spread_bans(&mut self, bans: ServerBans, revision: u64) {
        let others: Vec<_> = self.cluster.forwarder.nodes.living().collect();
        self.cluster.bans.step = Step::Spreading {
            revision,
            awaited: others.len(),
            until: self.cx.now + SPREAD_TIMEOUT,
        };
        self.take_sent_bans(bans.clone(), revision);
        for node in others {
            let call = calls::Call::Bans(bans.clone(), revision);
            self.call(Some(node), call, Caller::Bans(revision));
        }
    }

    pub(super) fn take_sent_bans(&mut self, bans: ServerBans, revision: u64) {
        let sync = &mut self.cluster.bans;
        if sync.revision < Some(revision) {
            sync.revision = Some(revision);
            self.games.replace_bans(bans);
        } else {
            // Either the value is old, or the store was lost and counts from the start again.
            sync.next_read = self.cx.now;
        }
    }

    pub(super) fn take_bans_confirmation(&mut self, confirmed: u64) {
        if let Step::Spreading {
            revision, awaited, ..
        } = &mut self.cluster.bans.step
            && *revision == confirmed
        {
            *awaited = awaited.saturating_sub(1);
            self.sync_bans();
        }
    }

    fn finish_ban_changes(&mut self, outcome: &Outcome) {
        let bans = &mut self.cluster.bans;
        (bans.step, bans.conflicts) = (Step::Idle, 0);
        for (asker, _) in mem::take(&mut bans.applied) {
            self.answer_asker(asker, outcome.clone());
        }
    }
}
