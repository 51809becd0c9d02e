use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv6Addr};

use lanternfish_core::Peer;

/// How many of something each IP address holds. An IPv6 /64 counts as one address.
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
        self.held.get(&owner(peer)).copied().unwrap_or(0)
    }

    pub fn take(&mut self, peer: Peer) {
        *self.held.entry(owner(peer)).or_default() += 1;
        self.total += 1;
    }

    pub fn give_back(&mut self, peer: Peer) {
        match self.held_by(peer) {
            0 => return,
            1 => self.held.remove(&owner(peer)),
            held => self.held.insert(owner(peer), held - 1),
        };
        self.total -= 1;
    }
}

fn owner(peer: Peer) -> IpAddr {
    match peer.remote().ip() {
        IpAddr::V6(ip) => Ipv6Addr::from_bits(ip.to_bits() >> 64 << 64).into(),
        ip => ip,
    }
}
