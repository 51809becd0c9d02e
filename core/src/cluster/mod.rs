//! Several servers as one, over a broker that has messages and a key-value store.
//!
//! Each game runs on one node, its *owner*, and is kept in the store. The node that a player dialled
//! forwards to the owner. After [`Server::join_cluster`](crate::Server::join_cluster) a server needs
//! its driver to:
//!
//! - carry each [`Action::Publish`](crate::Action::Publish) to that node's
//!   [`Server::handle_message`](crate::Server::handle_message), or to every node's for
//!   [`NodeId::ALL`]. Messages should keep their order, and may be lost;
//! - put each [`Action::Ask`](crate::Action::Ask) to the store, and give the [`StoreResponse`] to
//!   [`Server::handle_store_response`](crate::Server::handle_store_response). [`MemoryStore`] shows
//!   what the store must do;
//! - tell it [its own address](crate::Server::set_node_address).

mod report;
mod store;

use std::fmt;

pub use report::{ClusterCounters, ClusterEvent, DropReason};
use serde::{Deserialize, Serialize};
pub use store::{Bucket, MemoryStore, Operation, StoreRequest, StoreResponse};

use crate::random::Random;

/// No message between nodes is longer.
pub const MAX_MESSAGE_LEN: usize = 256 << 10;

/// Names one run of one node. It is shown as twelve hex digits.
#[derive(Clone, Copy, Debug, Deserialize, Eq, Hash, Ord, PartialEq, PartialOrd, Serialize)]
pub struct NodeId(pub(crate) u64);

impl NodeId {
    /// Stands for every node. It is shown as `all`.
    pub const ALL: Self = Self(u64::MAX);

    pub(crate) fn draw(random: &mut Random) -> Self {
        Self(random.u64() >> 16)
    }
}

impl fmt::Display for NodeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::ALL => f.write_str("all"),
            Self(id) => write!(f, "{id:012x}"),
        }
    }
}
