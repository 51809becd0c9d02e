//! Several packets for one member share a datagram, and so one DTLS record and one trip through
//! the kernel. Only what is already in a batch is joined; nothing waits.

use std::hash::BuildHasher;

use hashbrown::DefaultHashBuilder;
use lanternfish_core::crossplay::transport::{MAX_DATAGRAM_LEN, is_joinable};

use super::Datagrams;

impl Datagrams {
    /// Keeps the order of each recipient's packets.
    pub fn join_member_packets(&mut self) {
        if self
            .borrowed()
            .filter(|(_, bytes)| is_joinable(bytes))
            .nth(1)
            .is_none()
        {
            return;
        }
        let Self {
            bytes,
            entries,
            order,
        } = self;
        let (hasher, count) = (DefaultHashBuilder::default(), entries.len());
        let hashes = entries.iter().map(|(to, _)| hasher.hash_one(to));
        order.extend(hashes.zip(0..).map(|(hash, index)| hash << 32 | index));
        order.sort_unstable();
        let own_len = bytes.len();
        for key in order.iter() {
            let (to, range) = entries[*key as u32 as usize].clone();
            match entries[count..].last_mut() {
                Some((last_to, last))
                    if *last_to == to
                        && last.len() + range.len() <= MAX_DATAGRAM_LEN
                        && is_joinable(&bytes[last.clone()])
                        && is_joinable(&bytes[range.clone()]) =>
                {
                    // A datagram's bytes must be adjacent, so it is copied behind the batch's own.
                    if last.start < own_len {
                        bytes.extend_from_within(last.clone());
                        last.start = bytes.len() - last.len();
                    }
                    bytes.extend_from_within(range);
                    last.end = bytes.len();
                }
                _ => entries.push((to, range)),
            }
        }
        entries.drain(..count);
        crate::recycle(order);
    }
}

#[cfg(test)]
mod tests {
    use lanternfish_core::Peer;

    use super::*;

    #[test]
    fn only_members_packets_are_joined_in_order_and_up_to_the_limit() {
        let [ada, bo] = [1, 2].map(|port| Peer::udp(([127, 0, 0, 1], port).into()));
        let packet =
            |sender, len| [vec![0x45, 0x4E, 1, 0x13, 0, 0, sender, 2], vec![7; len]].concat();
        let packets = [(0, 1), (0, 2), (3, 3), (3, 4), (0, 572), (0, 572), (0, 0)];
        let packets = packets.map(|(sender, len)| packet(sender, len));
        let mut datagrams = Datagrams::default();
        (packets.iter()).for_each(|packet| datagrams.push([ada, bo], packet));
        datagrams.join_member_packets();
        for peer in [ada, bo] {
            let sent = datagrams
                .iter()
                .filter(|it| it.0 == peer)
                .map(|it| it.1.to_vec());
            let expected = [0..2, 2..3, 3..4, 4..6, 6..7].map(|it| packets[it].concat());
            assert_eq!(Vec::from_iter(sent), expected);
        }
    }
}
