use std::collections::{HashMap, VecDeque};
use std::net::IpAddr;

use lanternfish_core::Peer;

/// Handshake steps that wait for a thread. Each [`Peer::network`] is served in turn.
pub struct FairQueue<T> {
    by_network: HashMap<IpAddr, VecDeque<T>>,
    order: VecDeque<IpAddr>,
    len: usize,
    capacity: usize,
}

impl<T> FairQueue<T> {
    pub fn new(capacity: usize) -> Self {
        Self {
            by_network: HashMap::new(),
            order: VecDeque::new(),
            len: 0,
            capacity,
        }
    }

    /// Whether `peer` may start a handshake. A network may hold as many places as are still free,
    /// so a few busy ones always leave room for the others.
    pub fn has_room(&self, peer: Peer) -> bool {
        let held = self
            .by_network
            .get(&peer.network())
            .map_or(0, VecDeque::len);
        held + self.len < self.capacity
    }

    /// Adds the first step of a handshake. Ask [`FairQueue::has_room`] first.
    pub fn push_first_step(&mut self, peer: Peer, step: T) {
        self.grow(peer).push_back(step);
    }

    /// Adds a later step ahead of the network's first steps, so that work already done is not lost
    /// to a timeout. It is never refused: a handshake has one step waiting at most.
    pub fn push_later_step(&mut self, peer: Peer, step: T) {
        self.grow(peer).push_front(step);
    }

    fn grow(&mut self, peer: Peer) -> &mut VecDeque<T> {
        self.len += 1;
        self.by_network.entry(peer.network()).or_insert_with(|| {
            self.order.push_back(peer.network());
            VecDeque::new()
        })
    }

    pub fn pop(&mut self) -> Option<T> {
        let network = self.order.pop_front()?;
        let steps = self.by_network.get_mut(&network)?;
        let step = steps.pop_front();
        self.len -= 1;
        if steps.is_empty() {
            self.by_network.remove(&network);
        } else {
            self.order.push_back(network);
        }
        step
    }
}
