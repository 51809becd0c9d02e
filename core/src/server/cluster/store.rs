//! The store requests that are open.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use crate::cluster::{Bucket, NodeId, Operation, StoreRequest};
use crate::collections::Key;
use crate::{GameId, Time};

/// How long a response may take.
const TIMEOUT: Duration = Duration::from_secs(2);

/// Which part of the node takes a response.
#[derive(Clone, Copy)]
pub(super) enum Purpose {
    Lease,
    /// The lease of a node that is silent.
    Watch(NodeId),
    Lookup(Key),
    Save(GameId),
    Token(Key),
    Bans,
}

#[derive(Default)]
pub(super) struct StoreClient {
    next_id: u64,
    /// By id, and so by deadline.
    open: BTreeMap<u64, (Purpose, Time)>,
    /// Not yet given to the driver.
    pub unsent: VecDeque<StoreRequest>,
}

impl StoreClient {
    pub fn read(&mut self, now: Time, purpose: Purpose, key: (Bucket, String)) {
        self.request(now, purpose, key, Operation::Read);
    }

    pub fn write(
        &mut self,
        now: Time,
        purpose: Purpose,
        key: (Bucket, String),
        value: Vec<u8>,
        expected: u64,
    ) {
        self.request(now, purpose, key, Operation::Write { value, expected });
    }

    /// Closes a request. Returns nothing for one that has timed out already.
    pub fn take(&mut self, id: u64) -> Option<Purpose> {
        self.open.remove(&id).map(|(purpose, _)| purpose)
    }

    /// The request that times out first, and when.
    pub fn oldest(&self) -> Option<(u64, Time)> {
        self.open.first_key_value().map(|(&id, &(_, at))| (id, at))
    }

    fn request(
        &mut self,
        now: Time,
        purpose: Purpose,
        (bucket, key): (Bucket, String),
        operation: Operation,
    ) {
        self.next_id += 1;
        self.open.insert(self.next_id, (purpose, now + TIMEOUT));
        self.unsent.push_back(StoreRequest {
            id: self.next_id,
            bucket,
            key,
            operation,
        });
    }
}
