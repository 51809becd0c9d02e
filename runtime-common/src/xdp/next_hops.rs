//! The neighbour that each peer is reached through.

use std::hash::{BuildHasher, RandomState};
use std::mem;

use hashbrown::HashMap;
use lanternfish_core::Peer;

use super::Via;

/// Two generations of entries. When the newer is full the older is forgotten, and with it only the
/// peers that have not been heard since: they are reached through the socket until they are.
pub(super) struct NextHops {
    newer: HashMap<Peer, Via, ahash::RandomState>,
    older: HashMap<Peer, Via, ahash::RandomState>,
    generation: usize,
}

impl NextHops {
    /// It holds at most twice `generation` entries.
    pub fn new(generation: usize) -> Self {
        // Outsiders choose the keys, so the hash is keyed from the standard library's random one.
        let [a, b, c, d] = [0, 1, 2, 3].map(|word| RandomState::new().hash_one(word));
        let empty = HashMap::with_hasher(ahash::RandomState::with_seeds(a, b, c, d));
        Self {
            newer: empty.clone(),
            older: empty,
            generation,
        }
    }

    #[inline]
    pub fn get(&self, peer: &Peer) -> Via {
        *self.newer.get(peer).or_else(|| self.older.get(peer))?
    }

    /// Whether [`NextHops::set`] would change nothing.
    #[inline]
    pub fn knows(&self, peer: &Peer, via: Via) -> bool {
        self.newer.get(peer) == Some(&via)
    }

    pub fn set(&mut self, peer: Peer, via: Via) {
        if self.newer.len() >= self.generation && !self.newer.contains_key(&peer) {
            mem::swap(&mut self.newer, &mut self.older);
            self.newer.clear();
        }
        self.newer.insert(peer, via);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_peer_that_is_heard_outlasts_any_number_that_come_and_go() {
        let peer = |port| Peer::udp(([192, 0, 2, 1], port).into());
        let (mut hops, via) = (NextHops::new(10), Some([2; 6]));
        for port in 1..1000 {
            hops.set(peer(0), via);
            hops.set(peer(port), via);
            assert_eq!(hops.get(&peer(0)), via);
            assert!(hops.newer.len() + hops.older.len() <= 20);
        }
        assert_eq!(hops.get(&peer(1)), None);
        hops.set(peer(0), None);
        assert_eq!(hops.get(&peer(0)), None);
    }
}
