use std::collections::BTreeMap;
use std::net::IpAddr;

use lanternfish_core::Peer;

/// How many of something each [`Peer::network`] holds.
#[derive(Default)]
pub struct Quota {
    held: BTreeMap<IpAddr, usize>,
    total: usize,
}

impl Quota {
    pub fn total(&self) -> usize {
        self.total
    }

    pub fn held_by(&self, peer: Peer) -> usize {
        self.held.get(&peer.network()).copied().unwrap_or(0)
    }

    pub fn take(&mut self, peer: Peer) {
        *self.held.entry(peer.network()).or_default() += 1;
        self.total += 1;
    }

    pub fn give_back(&mut self, peer: Peer) {
        match self.held_by(peer) {
            0 => return,
            1 => self.held.remove(&peer.network()),
            held => self.held.insert(peer.network(), held - 1),
        };
        self.total -= 1;
    }
}
