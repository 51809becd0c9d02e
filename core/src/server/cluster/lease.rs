//! The key that says that this run of this node is alive. Its games are its own while it is there.
//!
//! A lease ends in one of two ways. The store forgets it, which takes longer than the broker needs
//! to elect a leader. Or another node *revokes* it, which is quicker. Only the *watcher* that the
//! lease names may do that, and not while it hears this node. So as long as the watcher echoes its
//! heartbeats, a node can wait out an election.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::store::{Purpose, StoreClient};
use crate::Time;
use crate::cluster::{Bucket, NodeId, StoreResponse};

const RENEWAL_INTERVAL: Duration = Duration::from_secs(1);
/// From when a renewal was sent. Shorter than the key's life.
const UNTIL_FORGOTTEN: Duration = Duration::from_secs(14);
/// From when a renewal or an echoed heartbeat was sent. Shorter than [`REVOKE_AFTER`].
const UNTIL_REVOKED: Duration = Duration::from_secs(5);
/// How long a node must have been silent, and its lease unchanged.
pub(super) const REVOKE_AFTER: Duration = Duration::from_millis(5500);
/// After an outage, how long the others may need to get their own leases back.
const GRACE: Duration = Duration::from_millis(2500);
/// How long a node takes no game after it has told another that it cannot reach the store.
pub(super) const PROMISE: Duration = Duration::from_secs(4);

/// The key's value. An empty one is a lease that has ended.
#[derive(Deserialize, Serialize)]
pub(super) struct LeaseRecord {
    /// With none, any node may revoke the lease.
    pub watcher: Option<NodeId>,
}

pub(super) fn key(node: NodeId) -> (Bucket, String) {
    (Bucket::Leases, node.to_string())
}

pub(super) struct Lease {
    node: NodeId,
    /// How long the process was absent, which the caller's clock skips and a lease must not.
    absence: Duration,
    /// Whether an absence since the latest renewal made the lease run out.
    was_absent: bool,
    /// Rises each time that the lease starts anew. Other nodes may have taken games in between.
    pub term: u64,
    /// When the latest renewal that took effect was sent, on the clock that does not skip.
    renewed: Option<Time>,
    /// When the latest heartbeat that the watcher echoed was sent, on the same clock.
    echoed: Time,
    /// Set only while it is certain that the key names this watcher.
    watcher: Option<NodeId>,
    /// Of the key, unless it has to be read first.
    revision: Option<u64>,
    /// Since when the store has answered every request.
    reachable_since: Option<Time>,
    promised_until: Time,
    /// The open request: when it was sent, and the watcher that it writes.
    request: Option<(Time, Option<NodeId>)>,
    next_renewal: Time,
    is_resigning: bool,
    /// Whether the latest write was a renewal.
    renewed_last: bool,
}

impl Lease {
    pub fn new(node: NodeId) -> Self {
        Self {
            node,
            absence: Duration::ZERO,
            was_absent: false,
            term: 0,
            renewed: None,
            echoed: Time::ZERO,
            watcher: None,
            revision: Some(0),
            reachable_since: None,
            promised_until: Time::ZERO,
            request: None,
            next_renewal: Time::ZERO,
            is_resigning: false,
            renewed_last: false,
        }
    }

    pub fn add_absence(&mut self, now: Time, absence: Duration) {
        let was_valid = self.is_valid(now);
        self.absence = self.absence.saturating_add(absence);
        self.was_absent |= was_valid && !self.is_valid(now);
    }

    pub fn ran_out_in_absence(&self) -> bool {
        self.was_absent
    }

    /// The time on the clock that does not skip.
    pub fn clock(&self, now: Time) -> Time {
        now + self.absence
    }

    pub fn watcher(&self) -> Option<NodeId> {
        self.watcher
    }

    pub fn revision(&self) -> Option<u64> {
        self.revision
    }

    pub fn is_valid(&self, now: Time) -> bool {
        self.renewed.is_some_and(|renewed| {
            let heard = self.watcher.map_or(renewed, |_| renewed.max(self.echoed));
            self.clock(now) < (renewed + UNTIL_FORGOTTEN).min(heard + UNTIL_REVOKED)
        })
    }

    /// Whether the latest request to the store was answered.
    pub fn reaches_store(&self) -> bool {
        self.reachable_since.is_some()
    }

    /// Whether a node that has no lease is dead, rather than cut off as this one just was.
    pub fn may_judge_others(&self, now: Time) -> bool {
        let from = |since: Time| self.promised_until.max(since + GRACE);
        self.is_valid(now) && self.reachable_since.is_some_and(|since| from(since) <= now)
    }

    /// Promises to judge no other node for a while, unless the store can be reached.
    pub fn promise(&mut self, now: Time) -> bool {
        if !self.reaches_store() {
            self.promised_until = now + PROMISE;
        }
        !self.reaches_store()
    }

    /// Whether a renewal has been missed, so that the lease may soon run out.
    pub fn is_overdue(&self, now: Time) -> bool {
        (self.renewed).is_none_or(|at| at + 2 * RENEWAL_INTERVAL < self.clock(now))
    }

    /// An echo only extends the lease. One that has run out may have been revoked.
    pub fn handle_echo(&mut self, now: Time, from: NodeId, sent: Time) {
        if self.watcher == Some(from) && sent <= self.clock(now) && self.is_valid(now) {
            self.echoed = self.echoed.max(sent);
        }
    }

    /// Renews the lease if that is due. `watcher` is the node that should watch this one.
    pub fn tick(&mut self, now: Time, store: &mut StoreClient, watcher: Option<NodeId>) {
        // A watcher also falls silent when the broker fails, and naming another would then end the
        // lease early. So it is replaced only once the store has answered during its silence.
        let is_silent = (self.renewed).is_none_or(|at| self.echoed + RENEWAL_INTERVAL < at);
        let watcher = self.watcher.filter(|_| !is_silent).or(watcher);
        // With no watcher it could not wait out an election.
        let has_new_watcher = watcher.is_some() && self.watcher.is_none() && self.reaches_store();
        let is_due = has_new_watcher || self.next_renewal <= self.clock(now);
        if is_due && self.request.is_none() && !self.is_resigning {
            self.send(now, store, watcher);
        }
    }

    /// Ends the lease, so that other nodes need not wait for it.
    pub fn resign(&mut self, now: Time, store: &mut StoreClient) {
        (self.is_resigning, self.renewed) = (true, None);
        // An open renewal changes the revision, so its response sends this write.
        if self.request.is_none() {
            self.send(now, store, None);
        }
    }

    /// Whether it has resigned, and the store has confirmed that or cannot be reached.
    pub fn has_ended(&self) -> bool {
        self.is_resigning && self.request.is_none()
    }

    pub fn handle_response(&mut self, now: Time, store: &mut StoreClient, response: StoreResponse) {
        let Some((sent, watcher)) = self.request.take() else {
            return;
        };
        match response {
            StoreResponse::Failed => (self.revision, self.reachable_since) = (None, None),
            StoreResponse::Written { revision } if self.is_resigning => {
                self.revision = Some(revision);
                // That was a renewal from before.
                if self.renewed_last {
                    self.send(now, store, None);
                }
            }
            StoreResponse::Written { revision } => {
                if self.renewed.replace(sent).is_none() {
                    (self.term, self.reachable_since) = (self.term + 1, None);
                }
                (self.revision, self.watcher) = (Some(revision), watcher);
                self.reachable_since.get_or_insert(now);
                self.was_absent &= !self.is_valid(now);
            }
            StoreResponse::Conflict => {
                self.revision = None;
                self.send(now, store, watcher);
            }
            StoreResponse::Value { value, revision } => {
                self.renewed.take_if(|_| value.is_empty());
                self.revision = Some(revision);
                self.send(now, store, watcher);
            }
        }
    }

    fn send(&mut self, now: Time, store: &mut StoreClient, watcher: Option<NodeId>) {
        self.request = Some((self.clock(now), watcher));
        let Some(revision) = self.revision else {
            return store.read(now, Purpose::Lease, key(self.node));
        };
        self.next_renewal = self.clock(now) + RENEWAL_INTERVAL;
        if self.watcher != watcher {
            (self.watcher, self.echoed) = (None, Time::ZERO);
        }
        self.renewed_last = !self.is_resigning;
        let value = match self.is_resigning {
            true => Vec::new(),
            false => super::wire::encode(&LeaseRecord { watcher }),
        };
        store.write(now, Purpose::Lease, key(self.node), value, revision);
    }
}
