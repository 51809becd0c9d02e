//! What a node asks of the key-value store, and what that answers.

use std::time::Duration;

use super::NodeId;
use crate::Action;
use crate::server::Context;

/// How long an answer may take.
pub(crate) const PATIENCE: Duration = Duration::from_secs(2);

/// One of the store's two sets of keys. In both, a value is a node or empty.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum Bucket {
    /// One key for each living node.
    Leases,
    /// One key for each room code, session id and range of tickets.
    Names,
}

impl Bucket {
    /// How long after its last write the store must forget a key.
    pub const fn lifetime(self) -> Duration {
        Duration::from_secs(match self {
            Self::Leases => 6,
            Self::Names => 3600,
        })
    }
}

/// One operation on one key.
#[derive(Clone, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub struct Question {
    /// What the answer is given with.
    pub id: u64,
    /// Where the key is.
    pub bucket: Bucket,
    /// ASCII letters, digits, `.`, `-` and `_`.
    pub key: String,
    /// What to do with it.
    pub operation: Operation,
}

/// What to do with a key.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Operation {
    /// Answer [`Answer::Value`].
    Read,
    /// Answer [`Answer::Value`] with the new revision, or [`Answer::Conflict`].
    Write {
        /// The new value.
        holder: Option<NodeId>,
        /// The revision that the key must be at, if any.
        expected: Option<u64>,
    },
}

/// The store's answer to a [`Question`].
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Answer {
    /// What the key holds now.
    Value {
        /// Its value.
        holder: Option<NodeId>,
        /// Rises with each write. It is 0 for a key that does not exist.
        revision: u64,
    },
    /// The key was not at the expected revision, and is unchanged.
    Conflict,
    /// The store cannot be reached. A question that is never answered counts as this.
    Failed,
}

/// Numbers questions. The lease has the even numbers and the names have the odd ones.
pub(crate) struct Questions(pub u64);

impl Questions {
    pub fn ask(
        &mut self,
        cx: &mut Context<'_, '_>,
        (bucket, key): (Bucket, String),
        operation: Operation,
    ) -> u64 {
        self.0 += 2;
        (cx.actions)(Action::Ask(&Question {
            id: self.0,
            bucket,
            key,
            operation,
        }));
        self.0
    }
}
