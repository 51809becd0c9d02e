use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use lanternfish_core::{__labels as labels, CounterSet, Label};

labels! {
    /// What became of a DTLS handshake.
    pub enum HandshakeStep {
        /// A hello without a good cookie was sent a cookie, and forgotten.
        Challenged = "challenged",
        /// A client brought its cookie back.
        Started = "started",
        /// It made an association.
        Completed = "completed",
        /// One side refused the other.
        Failed = "failed",
        /// It timed out, or gave way to a newer one.
        Abandoned = "abandoned",
    }
}

labels! {
    /// Why a DTLS record, or a packet to be sent in one, was dropped.
    pub enum DtlsDrop {
        /// It is not laid out as DTLS 1.2.
        Malformed = "malformed",
        /// Its address has no association, or no longer that one.
        NoAssociation = "no_association",
        /// It failed authentication.
        Forged = "forged",
        /// It has arrived before, or is too old to tell.
        Replayed = "replayed",
        /// Its packet is longer than 16 KiB, or it is a hello of over 8 KiB.
        TooLarge = "too_large",
        /// Its cookie is stale, or was made for another hello or address. A new one is sent.
        BadCookie = "bad_cookie",
        /// It continues a handshake that is not under way.
        NoHandshake = "no_handshake",
        /// The server, or this IP address, has all the handshakes or associations that it may.
        Full = "full",
    }
}

/// What a [`DtlsServer`](super::DtlsServer) has done and holds.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct DtlsCounters {
    /// Handshakes, by how far they came.
    pub handshakes: CounterSet<HandshakeStep>,
    /// Drops, by reason.
    pub drops: CounterSet<DtlsDrop>,
    /// Associations now.
    pub associations: usize,
    /// Handshakes under way now.
    pub pending_handshakes: usize,
}

/// A [`CounterSet`] that threads add to at once.
pub struct SharedCounters<L>(Box<[(L, AtomicU64)]>);

impl<L: Label> SharedCounters<L> {
    pub fn new() -> Self {
        Self(L::ALL.iter().map(|&label| (label, 0.into())).collect())
    }

    pub fn add(&self, label: L, amount: usize) {
        self.0[label.index()].1.fetch_add(amount as u64, Relaxed);
    }

    pub fn read(&self) -> CounterSet<L> {
        let mut counts = CounterSet::default();
        for (label, count) in &self.0 {
            counts.add(*label, count.load(Relaxed));
        }
        counts
    }
}
