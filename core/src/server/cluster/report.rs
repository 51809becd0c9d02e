//! What an operator can see of a node.

use std::fmt;

use super::NodeId;
use crate::counter_set::{CounterSet, labels};

labels! {
    /// Why a node dropped a message from the broker, or a packet on its way there.
    pub enum DropReason {
        /// It cannot be read, or is from another version.
        Malformed = "malformed",
        /// This node has no lease.
        NoLease = "no_lease",
        /// It belongs to a line that has broken.
        Stale = "stale",
        /// This node has all the neighbours it may.
        TooManyNodes = "too_many_nodes",
        /// Its source is sending too much.
        RateLimited = "rate_limited",
    }
}

/// Something that happened to a node.
#[derive(Clone, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub enum ClusterEvent {
    /// This node has its lease, and admits players.
    LeaseGained {
        /// This node's id, which is new for each run.
        node: NodeId,
    },
    /// This node serves only the players that it has.
    LeaseLost,
    /// A neighbouring node has stopped or gone silent.
    NodeLost {
        /// The node that is gone.
        node: NodeId,
    },
    /// Reliable traffic from `node` was lost, so the connections forwarded between the two close.
    Gap {
        /// The node that sent it.
        node: NodeId,
    },
    /// `node` took the name of one of this node's rooms or sessions, which finishes without it.
    NameLost {
        /// The node that has the name now.
        node: NodeId,
    },
}

impl fmt::Display for ClusterEvent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::LeaseGained { node } => write!(f, "in the cluster as node {node}"),
            Self::LeaseLost => f.write_str("lost the lease: admitting nobody, forwarding nothing"),
            Self::NodeLost { node } => write!(f, "node {node} is gone"),
            Self::Gap { node } => write!(f, "messages from node {node} were lost"),
            Self::NameLost { node } => write!(f, "node {node} has taken the name of a game here"),
        }
    }
}

/// A node's totals since it started, and its present state.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ClusterCounters {
    /// Whether it has its lease.
    pub has_lease: bool,
    /// Names that it holds or is asking about.
    pub names: usize,
    /// Living nodes that it has forwarded to or from.
    pub neighbours: usize,
    /// Messages from other nodes.
    pub messages_in: u64,
    /// Messages to other nodes.
    pub messages_out: u64,
    /// Gaps found in reliable traffic.
    pub gaps: u64,
    /// What it dropped.
    pub drops: CounterSet<DropReason>,
}
