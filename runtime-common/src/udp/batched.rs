//! Linux's way: many datagrams in a call, and one trip through the network stack for a run of
//! datagrams to one recipient (generic segmentation offload, GSO).

use std::hash::BuildHasher;
use std::io;
use std::net::UdpSocket;

use hashbrown::DefaultHashBuilder;
use lanternfish_core::Peer;

use super::linux::{self, Outgoing, Receiver, SENT_AT_ONCE, Sender};
use super::{Datagrams, RECEIVED_AT_ONCE};

/// The kernel's limit, before 6.9.
const MOST_SEGMENTS: usize = 64;
/// A run must fit in one datagram.
const LONGEST_RUN: usize = 65_000;
/// Segments cannot be fragmented, so each must fit in an Ethernet frame.
const LARGEST_SEGMENT: usize = 1452;

pub(super) struct Batched {
    receiver: Receiver,
    sender: Sender,
    pub can_segment: bool,
    hasher: DefaultHashBuilder,
    /// For each datagram, a hash of its recipient above its index.
    order: Vec<u64>,
    messages: Vec<Outgoing>,
}

impl Batched {
    pub fn new(socket: &UdpSocket) -> io::Result<Self> {
        let address = socket.local_addr()?;
        if address.ip().is_unspecified() {
            linux::report_local_address(socket, address.is_ipv6())?;
        }
        Ok(Self {
            receiver: Receiver::new(),
            sender: Sender::new(address.is_ipv6()),
            can_segment: linux::knows_segmentation(socket),
            hasher: DefaultHashBuilder::default(),
            order: Vec::new(),
            messages: Vec::with_capacity(SENT_AT_ONCE),
        })
    }

    pub fn receive(&mut self, socket: &UdpSocket, deliver: impl FnMut(Peer, &mut [u8])) -> bool {
        match self.receiver.receive(socket, deliver) {
            Ok(count) => count < RECEIVED_AT_ONCE,
            Err(error) => error.kind() == io::ErrorKind::WouldBlock,
        }
    }

    pub fn send(&mut self, socket: &UdpSocket, datagrams: &mut Datagrams) -> usize {
        let Datagrams { bytes, entries, .. } = datagrams;
        // Sorting brings each recipient's datagrams together, in their order.
        let hashes = entries.iter().map(|(to, _)| self.hasher.hash_one(to));
        let keys = hashes.zip(0..).map(|(hash, index)| hash << 32 | index);
        self.order.extend(keys);
        self.order.sort_unstable();

        let (own_len, mut refused) = (bytes.len(), 0);
        for position in 0..self.order.len() {
            let (to, range) = entries[self.order[position] as u32 as usize].clone();
            let last = self.messages.last_mut().filter(|_| self.can_segment);
            if let Some(run) = last.filter(|run| run.to == to && can_extend(run, range.len())) {
                // A run's bytes must be adjacent, so it is copied behind the batch's own.
                if run.range.start < own_len {
                    bytes.extend_from_within(run.range.clone());
                    run.range = bytes.len() - run.segment..bytes.len();
                }
                bytes.extend_from_within(range);
                run.range.end = bytes.len();
                continue;
            }
            if self.messages.len() == SENT_AT_ONCE || bytes.len() > own_len + 4 * LONGEST_RUN {
                refused += self.flush(socket, bytes);
                bytes.truncate(own_len);
            }
            let segment = range.len();
            self.messages.push(Outgoing { to, range, segment });
        }
        crate::recycle(&mut self.order);
        refused + self.flush(socket, bytes)
    }

    fn flush(&mut self, socket: &UdpSocket, bytes: &[u8]) -> usize {
        let (mut done, mut refused) = (0, 0);
        while done < self.messages.len() {
            match self.sender.send(socket, &self.messages[done..], bytes) {
                Ok(sent) => done += sent,
                Err(error) => {
                    let message = self.messages[done].clone();
                    refused += self.retry_singly(socket, &message, bytes, &error);
                    done += 1;
                }
            }
        }
        self.messages.clear();
        refused
    }

    /// Returns how many of the message's datagrams are lost.
    fn retry_singly(
        &mut self,
        socket: &UdpSocket,
        message: &Outgoing,
        bytes: &[u8],
        error: &io::Error,
    ) -> usize {
        if !message.is_run() {
            return 1;
        }
        // The device cannot segment. A path with a small MTU gives EINVAL or EMSGSIZE instead.
        self.can_segment &= error.raw_os_error() != Some(libc::EIO);
        let segments = bytes[message.range.clone()].chunks(message.segment);
        let results = segments.map(|segment| {
            let single = Outgoing {
                to: message.to,
                range: 0..segment.len(),
                segment: segment.len(),
            };
            self.sender.send(socket, &[single], segment)
        });
        results.filter(Result::is_err).count()
    }
}

/// The datagrams of a run have one size, but the last may be shorter.
fn can_extend(run: &Outgoing, len: usize) -> bool {
    (1..=run.segment).contains(&len)
        && run.segment <= LARGEST_SEGMENT
        && run.range.len().is_multiple_of(run.segment)
        && run.range.len() + len <= LONGEST_RUN.min(MOST_SEGMENTS * run.segment)
}
