//! What can go wrong.

use std::time::Duration;

/// How the network treats each packet, in each direction between a peer and the server.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Conditions {
    /// The shortest delay. Default 10 ms.
    pub latency: Duration,
    /// The most that is added to it at random, which reorders datagrams.
    pub jitter: Duration,
    /// The share of datagrams lost, from 0 to 1. A WebSocket is delayed instead.
    pub loss: f64,
    /// The share of datagrams that arrive twice.
    pub duplication: f64,
}

impl Default for Conditions {
    fn default() -> Self {
        Self {
            latency: Duration::from_millis(10),
            jitter: Duration::ZERO,
            loss: 0.0,
            duplication: 0.0,
        }
    }
}

/// Something that happens to one peer.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub enum Fault {
    /// Its datagrams are lost and its WebSockets wait, for this long.
    Partition(Duration),
    /// Only its datagrams are lost, for this long.
    BlockUdp(Duration),
    /// Its NAT gives it a new UDP port, and nobody is told.
    Rebind,
    /// It gets a new IP address. Its WebSockets go silent, and nobody is told.
    Roam,
    /// Its WebSockets are reset, and both ends are told.
    CutSockets,
    /// It stops reading its WebSockets for this long, so the server finds them blocked.
    BlockSockets(Duration),
    /// Its process is paused for this long. What arrives meanwhile waits for it.
    Freeze(Duration),
    /// It loses power, and nobody is told.
    Crash,
    /// Its process is killed, which resets its WebSockets.
    Kill,
}

/// Something that happens to the server, or to one node of a cluster.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(super) enum NodeFault {
    /// Its process is killed, and another starts after this long.
    Kill(Duration),
    /// It is told to shut down, and another starts this long after it has.
    Stop(Duration),
    /// Its process is paused for this long. What arrives meanwhile waits for it.
    Pause(Duration),
    /// Its disk fails, or it cannot reach the broker, for this long. Its players still reach it.
    LoseStore(Duration, Outage),
    /// Every game moves to a new server through its stored form, and the old one exits.
    Move,
}

/// What else fails when a node loses the broker.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(super) enum Outage {
    Alone,
    /// It cannot reach the other nodes either.
    Isolated,
    /// They lose the broker too.
    Everywhere,
}
