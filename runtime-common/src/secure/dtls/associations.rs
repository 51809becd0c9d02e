//! A server's finished handshakes, in shards that threads lock apart.

use std::hash::{BuildHasher, RandomState};
use std::ops::Range;

use hashbrown::HashTable;
use lanternfish_core::{Peer, Time};
use parking_lot::Mutex;

use super::hello::Cookie;
use super::session::Session;
use super::{DtlsDrop, DtlsLimits};
use crate::secure::Quota;

pub const SHARDS: usize = 256;

pub struct Association {
    /// The UDP path, with the number of this association.
    pub peer: Peer,
    pub heard: Time,
    pub session: Session,
    /// Tells a replay of the hello that made this association from a new hello.
    pub cookie: Cookie,
    /// The end of our handshake, kept until a packet shows that it arrived.
    pub last_flight: Vec<u8>,
}

impl Association {
    fn is_on(&self, path: Peer) -> bool {
        self.peer.with_dtls(0) == path.with_dtls(0)
    }
}

pub struct Associations {
    shards: Box<[Mutex<HashTable<Box<Association>>>]>,
    hasher: RandomState,
    /// Locked after a shard, never before.
    quota: Mutex<Quota>,
    limits: DtlsLimits,
}

impl Associations {
    pub fn new(limits: DtlsLimits) -> Self {
        Self {
            shards: (0..SHARDS).map(|_| Mutex::default()).collect(),
            hasher: RandomState::new(),
            quota: Mutex::default(),
            limits,
        }
    }

    pub fn len(&self) -> usize {
        self.quota.lock().total()
    }

    #[inline]
    fn hash(&self, path: Peer) -> u64 {
        self.hasher.hash_one(path.with_dtls(0))
    }

    /// Picked by bits of the hash that the table inside does not use.
    #[inline]
    fn shard(&self, hash: u64) -> &Mutex<HashTable<Box<Association>>> {
        &self.shards[(hash >> 32) as usize % SHARDS]
    }

    /// Runs `job` on the association that has this UDP path.
    #[inline]
    pub fn with<T>(
        &self,
        path: Peer,
        job: impl FnOnce(&mut Association) -> Result<T, DtlsDrop>,
    ) -> Result<T, DtlsDrop> {
        let hash = self.hash(path);
        let mut shard = self.shard(hash).lock();
        let found = shard.find_mut(hash, |association| association.is_on(path));
        job(found.ok_or(DtlsDrop::NoAssociation)?)
    }

    /// Whether a handshake on this path could end in an association.
    pub fn has_room(&self, path: Peer) -> bool {
        self.with(path, |_| Ok(())).is_ok() || self.admits(&self.quota.lock(), path)
    }

    fn admits(&self, quota: &Quota, path: Peer) -> bool {
        quota.total() < self.limits.associations
            && quota.held_by(path) < self.limits.associations_per_ip
    }

    /// Adds an association, in place of any on its path.
    pub fn insert(&self, new: Association) -> Result<(), DtlsDrop> {
        let hash = self.hash(new.peer);
        let mut shard = self.shard(hash).lock();
        if let Some(old) = shard.find_mut(hash, |old| old.is_on(new.peer)) {
            **old = new;
            return Ok(());
        }
        let mut quota = self.quota.lock();
        if !self.admits(&quota, new.peer) {
            return Err(DtlsDrop::Full);
        }
        quota.take(new.peer);
        shard.insert_unique(hash, Box::new(new), |other| self.hash(other.peer));
        Ok(())
    }

    pub fn remove(&self, peer: Peer) {
        let hash = self.hash(peer);
        let mut shard = self.shard(hash).lock();
        if let Ok(entry) = shard.find_entry(hash, |old| old.peer == peer) {
            entry.remove();
            self.quota.lock().give_back(peer);
        }
        free_if_empty(&mut shard);
    }

    /// Forgets the idle associations of some shards.
    pub fn expire(&self, now: Time, shards: Range<usize>) {
        for shard in &self.shards[shards] {
            let mut shard = shard.lock();
            for idle in shard.extract_if(|old| now.since(old.heard) >= self.limits.idle) {
                self.quota.lock().give_back(idle.peer);
            }
            free_if_empty(&mut shard);
        }
    }
}

/// Memory taken at a peak goes back as the server empties.
fn free_if_empty(shard: &mut HashTable<Box<Association>>) {
    if shard.is_empty() {
        *shard = HashTable::new();
    }
}
