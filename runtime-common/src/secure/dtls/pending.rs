//! A server's handshakes under way, all with clients that have proved their address.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::sync::Arc;
use std::time::Duration;

use lanternfish_core::{Peer, Time};
use parking_lot::Mutex;

use super::handshake::Handshake;
use super::hello::{Cookie, Fragment, Hello};
use super::record::Record;
use super::{DtlsDrop, DtlsLimits};
use crate::secure::Quota;

const MAX_PENDING: usize = 2048;
const MAX_PENDING_PER_IP: usize = 512;

/// Lets a client that doubles its wait from 1 s repeat itself five times.
const LIFETIME: Duration = Duration::from_secs(40);

/// However often a hello is repeated, its answer is repeated no faster than this.
const REPEAT_GAP: Duration = Duration::from_millis(100);

pub struct Pending {
    pub cookie: Cookie,
    pub handshake: Handshake,
    stage: Stage,
}

enum Stage {
    /// The start of the hello, which has `total` bytes.
    Gathering {
        hello: Vec<u8>,
        total: usize,
    },
    Answered(Time),
}

impl Pending {
    pub fn new(cookie: Cookie, handshake: Handshake, total: usize) -> Self {
        let hello = Vec::new();
        Self {
            cookie,
            handshake,
            stage: Stage::Gathering { hello, total },
        }
    }

    /// Takes a piece of the hello. One that leaves a gap is ignored: the client repeats them all.
    pub fn read_hello(&mut self, now: Time, piece: &Fragment<'_>, number: u64) -> io::Result<()> {
        match &mut self.stage {
            Stage::Gathering { hello, total } if piece.total == *total => {
                let known = hello.len().checked_sub(piece.offset);
                hello.extend(known.and_then(|at| piece.bytes.get(at..)).unwrap_or(&[]));
                if let Some(whole) = Hello::parse(hello).filter(|_| hello.len() == *total) {
                    self.handshake.accept(&whole, number)?;
                    self.stage = Stage::Answered(now);
                }
            }
            Stage::Answered(at) if piece.offset == 0 && now.since(*at) >= REPEAT_GAP => {
                *at = now;
                self.handshake.repeat()?;
            }
            _ => {}
        }
        Ok(())
    }

    /// Takes a record that follows the hello.
    pub fn read(&mut self, record: Record<'_>) -> io::Result<()> {
        match self.stage {
            Stage::Gathering { .. } => Ok(()),
            Stage::Answered(_) => self.handshake.read(record),
        }
    }
}

/// Each handshake has a lock of its own, so the table's is not held while one computes.
pub type Shared = Arc<Mutex<Pending>>;

#[derive(Default)]
pub struct PendingTable {
    by_path: HashMap<Peer, (u64, Shared)>,
    by_age: BTreeMap<u64, (Time, Peer)>,
    quota: Quota,
    started: u64,
    /// The handshakes started in the second that ends at this time.
    recent: (Quota, Time),
    max_per_ip_and_second: usize,
}

impl PendingTable {
    pub fn new(limits: DtlsLimits) -> Self {
        Self {
            max_per_ip_and_second: MAX_PENDING_PER_IP.max(limits.associations_per_ip / 8),
            ..Self::default()
        }
    }

    pub fn len(&self) -> usize {
        self.quota.total()
    }

    /// The handshake on this path, and a number that no other has had.
    pub fn get(&self, path: Peer) -> Option<(u64, Shared)> {
        self.by_path.get(&path).cloned()
    }

    /// Adds a handshake, and says whether another gave way: the one on its path or, in a full
    /// table, the oldest.
    pub fn insert(&mut self, now: Time, path: Peer, new: Pending) -> Result<bool, DtlsDrop> {
        if self.recent.1 <= now {
            self.recent = (Quota::default(), now + Duration::from_secs(1));
        }
        if self.recent.0.held_by(path) >= self.max_per_ip_and_second {
            return Err(DtlsDrop::Full);
        }
        let displaced = match self.by_path.get(&path) {
            Some(&(number, _)) => Some(number),
            None if self.quota.held_by(path) >= MAX_PENDING_PER_IP => return Err(DtlsDrop::Full),
            None if self.len() >= MAX_PENDING => self.by_age.keys().next().copied(),
            None => None,
        };
        let displaced = displaced.is_some_and(|number| self.remove(number));
        self.started += 1;
        (self.by_path).insert(path, (self.started, Arc::new(Mutex::new(new))));
        self.by_age.insert(self.started, (now, path));
        self.quota.take(path);
        self.recent.0.take(path);
        Ok(displaced)
    }

    pub fn remove(&mut self, number: u64) -> bool {
        let Some((_, path)) = self.by_age.remove(&number) else {
            return false;
        };
        self.by_path.remove(&path);
        self.quota.give_back(path);
        true
    }

    /// Forgets the handshakes that have run too long, and counts them.
    pub fn expire(&mut self, now: Time) -> usize {
        let before = self.len();
        while let Some((&number, &(started, _))) = self.by_age.first_key_value()
            && now.since(started) >= LIFETIME
        {
            self.remove(number);
        }
        before - self.len()
    }
}
