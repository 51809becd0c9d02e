//! What a node asks of the broker's key-value store, and what that answers.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::Time;

/// One of the store's sets of keys.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum Bucket {
    /// One key for each living node.
    Leases,
    /// One key for each game: its owner, and its stored form.
    Games,
    /// Room codes and Neon peers' addresses, each with the game that it leads to.
    Names,
    /// Connect tokens that have been used.
    Tokens,
    /// One key, with the users and addresses that are banned.
    Bans,
}

impl Bucket {
    /// Every bucket.
    pub const ALL: [Self; 5] = [
        Self::Leases,
        Self::Games,
        Self::Names,
        Self::Tokens,
        Self::Bans,
    ];

    /// Its name, in lower case.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Leases => "leases",
            Self::Games => "games",
            Self::Names => "names",
            Self::Tokens => "tokens",
            Self::Bans => "bans",
        }
    }

    /// How long after its last write the store must forget a key. It must not do so sooner.
    pub const fn lifetime(self) -> Duration {
        Duration::from_secs(match self {
            Self::Leases => 16,
            Self::Games | Self::Names => 3600,
            Self::Tokens => 600,
            Self::Bans => 100 * 365 * 86_400,
        })
    }
}

/// One operation on one key.
#[derive(Clone, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub struct StoreRequest {
    /// What the response is given with.
    pub id: u64,
    /// Where the key is.
    pub bucket: Bucket,
    /// ASCII letters, digits, `-` and `_`.
    pub key: String,
    /// What to do with it.
    pub operation: Operation,
}

/// What to do with a key.
#[derive(Clone, Debug, Eq, PartialEq)]
pub enum Operation {
    /// Respond with [`StoreResponse::Value`].
    Read,
    /// Compare and set. Respond with [`StoreResponse::Written`] or [`StoreResponse::Conflict`].
    Write {
        /// The new value, which may be empty.
        value: Vec<u8>,
        /// The revision that the key must be at.
        expected: u64,
    },
}

/// The store's response to a [`StoreRequest`].
#[derive(Clone, Debug, Eq, PartialEq)]
pub enum StoreResponse {
    /// What the key holds, after every write that has been confirmed.
    Value {
        /// Empty for a key that does not exist.
        value: Vec<u8>,
        /// Rises with each write. It is 0 for a key that does not exist.
        revision: u64,
    },
    /// The write took effect.
    Written {
        /// The key's new revision.
        revision: u64,
    },
    /// The key was not at the expected revision, and is unchanged.
    Conflict,
    /// The store gave no answer, so a write may or may not take effect. A request that gets no
    /// response counts as this.
    Failed,
}

/// A store in memory, for tests and simulations. It shows what a real one must do.
#[derive(Clone, Debug, Default)]
pub struct MemoryStore {
    /// A value, its revision, and when it was written.
    entries: BTreeMap<(Bucket, String), (Vec<u8>, u64, Time)>,
    revision: u64,
}

impl MemoryStore {
    /// Carries out a request.
    pub fn respond(&mut self, now: Time, request: &StoreRequest) -> StoreResponse {
        let key = (request.bucket, request.key.clone());
        let entry = self.entries.get(&key);
        let entry = entry.filter(|(.., written)| now < *written + request.bucket.lifetime());
        let revision = entry.map_or(0, |entry| entry.1);
        match &request.operation {
            Operation::Read => StoreResponse::Value {
                value: entry.map(|entry| entry.0.clone()).unwrap_or_default(),
                revision,
            },
            Operation::Write { expected, .. } if *expected != revision => StoreResponse::Conflict,
            Operation::Write { value, .. } => {
                self.revision += 1;
                let revision = self.revision;
                self.entries.insert(key, (value.clone(), revision, now));
                StoreResponse::Written { revision }
            }
        }
    }

    /// The values in a bucket that are neither empty nor forgotten.
    pub fn values(&self, now: Time, bucket: Bucket) -> impl Iterator<Item = &[u8]> {
        (self.entries.iter())
            .filter(move |(key, (.., written))| {
                key.0 == bucket && now < *written + bucket.lifetime()
            })
            .map(|(_, (value, ..))| value.as_slice())
            .filter(|value| !value.is_empty())
    }

    /// Loses every key, as a broker that comes back without its disk does.
    pub fn clear(&mut self) {
        self.entries.clear();
    }
}
