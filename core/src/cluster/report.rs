//! What an operator can see of a node.

use std::fmt;
use std::net::SocketAddr;

use super::NodeId;
use crate::counter_set::{CounterSet, labels};

labels! {
    /// Why a node dropped a message from the broker, or a packet on its way there.
    pub enum DropReason {
        /// It cannot be read.
        Malformed = "malformed",
        /// It is from a version that this node cannot share a cluster with.
        OtherVersion = "other_version",
        /// Its channel has ended, or its game has no known owner.
        Stale = "stale",
        /// This node knows as many nodes as it may.
        TooManyNodes = "too_many_nodes",
        /// Its source is sending too much.
        RateLimited = "rate_limited",
        /// The other node is behind, and the packet's source has had its share of the channel.
        Congested = "congested",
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
    /// Another node may still have the broker, so this one has stopped its games.
    CutOff,
    /// A node does not answer at its address, so this one cannot ask it whether the broker is down.
    NodeUnreachable {
        /// The node that does not answer.
        node: NodeId,
        /// The address that it gave.
        address: SocketAddr,
    },
    /// Another node has stopped, died or been silent for too long.
    NodeLost {
        /// The node that is gone.
        node: NodeId,
    },
    /// The channel to `node` could not go on, so the connections forwarded over it close.
    ChannelReset {
        /// The node at its other end.
        node: NodeId,
    },
    /// A game on `node` has the code of a room here, which finishes without it.
    NameLost {
        /// The node that has the code now.
        node: NodeId,
    },
    /// Another node took one of this node's games while this one had no lease.
    GameLost,
    /// A game in the store is damaged, or is from a later version.
    GameUnreadable,
}

impl fmt::Display for ClusterEvent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::LeaseGained { node } => write!(f, "in the cluster as node {node}"),
            Self::LeaseLost => f.write_str("lost the lease: admitting nobody, keeping no games"),
            Self::CutOff => f.write_str(
                "cut off from the cluster: stopping the games here, for other nodes to take",
            ),
            Self::NodeUnreachable { node, address } => write!(
                f,
                "node {node} does not answer at udp://{address}: open that port to this node, or set its cluster.address"
            ),
            Self::NodeLost { node } => write!(f, "node {node} is gone"),
            Self::ChannelReset { node } => write!(f, "the channel to node {node} was reset"),
            Self::NameLost { node } => write!(f, "node {node} has taken the code of a room here"),
            Self::GameLost => f.write_str("another node has taken a game that was here"),
            Self::GameUnreadable => {
                f.write_str("a stored game is damaged, or from a later version")
            }
        }
    }
}

/// A node's totals since it started, and its present state.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ClusterCounters {
    /// Whether it has its lease.
    pub has_lease: bool,
    /// Games that it owns.
    pub names: usize,
    /// Other nodes that are alive.
    pub neighbours: usize,
    /// Those of them that have answered at their UDP ports.
    pub witnesses: usize,
    /// What it holds for other nodes that they have not acknowledged.
    pub queued_bytes: usize,
    /// Broker messages from other nodes, apart from heartbeats. One may hold many forwarded messages.
    pub messages_in: u64,
    /// The same, to other nodes.
    pub messages_out: u64,
    /// Times that the broker lost reliable traffic, which was then sent again.
    pub gaps: u64,
    /// Games that it has handed to other nodes.
    pub games_moved: u64,
    /// Games that it has loaded from the store.
    pub games_taken: u64,
    /// What it dropped.
    pub drops: CounterSet<DropReason>,
}
