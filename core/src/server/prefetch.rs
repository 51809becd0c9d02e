//! Hints that bring the next inputs' state into the processor's cache.
//!
//! An input leads through four or five tables, and with many peers each step waits for memory. Here
//! a run of inputs takes each step together, so that their waits overlap.

use super::{Router, Server};
use crate::{ConnId, Peer};

impl Server {
    /// How many inputs a call to [`Server::prefetch_datagrams`] or [`Server::prefetch_frames`] takes.
    pub const PREFETCH: usize = crate::collections::PREFETCH;

    /// Takes the first [`Server::PREFETCH`] of the datagrams that are about to be handled, and makes
    /// that faster. It changes no outcome, and pays only for a batch.
    pub fn prefetch_datagrams<'a>(&mut self, next: impl Iterator<Item = (&'a Peer, &'a [u8])>) {
        self.router
            .games
            .prefetch_packets(next.take(Self::PREFETCH));
    }

    /// The same for frames, given their sockets.
    pub fn prefetch_frames(&self, next: impl Iterator<Item = ConnId>) {
        let Router {
            connections, games, ..
        } = &self.router;
        let keys = connections.prefetch_senders(next.take(Self::PREFETCH));
        games.prefetch_rooms(&keys, |conn| connections.prefetch_recipient(conn));
    }
}
