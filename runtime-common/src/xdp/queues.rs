//! One worker's share of an interface's queues.

use std::io;
use std::net::{IpAddr, SocketAddr, UdpSocket};
use std::sync::Arc;

use hashbrown::{HashMap, HashSet};
use lanternfish_core::Peer;
use parking_lot::RwLock;

use super::frame::{ETHERNET_LEN, End, Headers};
use super::interface::Interface;
use super::kernel::Queue;
use super::next_hops::NextHops;
use super::program::Program;
use super::{Arrivals, Mac, Via};
use crate::udp::Datagrams;

/// Routers never fragment IPv6, and only the kernel learns what more than this a path carries.
const IPV6_MINIMUM_MTU: usize = 1280;

/// One segmented send through the socket costs about as much as three copied frames.
const SHORTEST_RUN: usize = 4;

/// What the workers' queues share. The last of them to drop detaches the program.
pub(super) struct Attachment {
    pub interface: Interface,
    /// The UDP port's address.
    pub bound: SocketAddr,
    pub next_hops: RwLock<NextHops>,
    pub _program: Program,
}

/// A worker receives from all of its queues, if it has any, and sends on the first.
pub(crate) struct XdpQueues {
    attachment: Arc<Attachment>,
    queues: Vec<Queue>,
    /// Recipients for whom the rest of the batch goes through the socket, which keeps it in order.
    diverted: HashSet<Peer>,
    shares: HashMap<Peer, Share>,
    next_id: u16,
}

/// One recipient's datagrams in a batch.
#[derive(Default)]
struct Share {
    datagrams: usize,
    /// Of datagrams with the same length.
    runs: usize,
    last_len: usize,
}

impl XdpQueues {
    pub(super) fn new(attachment: Arc<Attachment>, queues: Vec<Queue>, first_id: u16) -> Self {
        Self {
            attachment,
            queues,
            diverted: HashSet::new(),
            shares: HashMap::new(),
            next_id: first_id,
        }
    }

    /// A copy of each queue's socket, for a reactor, which watches it as it does a UDP one.
    pub fn sockets(&self) -> io::Result<Vec<UdpSocket>> {
        let copies = self.queues.iter().map(|queue| queue.socket.try_clone());
        copies.map(|copy| Ok(copy?.into())).collect()
    }

    /// Passes on some of the datagrams that wait in one of its queues, and counts the frames that
    /// hold none. Returns whether none is left.
    pub fn receive(
        &mut self,
        queue: usize,
        malformed: &mut usize,
        mut deliver: impl FnMut(Peer, Via, &mut [u8]),
    ) -> bool {
        let attachment = &*self.attachment;
self.queues[queue].receive(|frame| match Headers::parse(frame) {
            Some((headers, datagram)) => {
                let via = Some(headers.from.mac);
                deliver(attachment.sender(&headers), via, &mut frame[datagram]);
            }
            None => *malformed += 1,
        })
    }

    /// Answers will go back the way that each accepted packet came.
    pub fn learn(&self, Arrivals { accepted, .. }: &mut Arrivals) {
        let next_hops = self.attachment.next_hops.read();
        accepted.retain(|(peer, via)| !next_hops.knows(peer, *via));
        drop(next_hops);
        if !accepted.is_empty() {
            let mut next_hops = self.attachment.next_hops.write();
            (accepted.drain(..)).for_each(|(peer, via)| next_hops.set(peer, via));
        }
    }

    /// Sends what it can, and leaves the rest for the socket. Returns how many it sent, and how
    /// many the interface refused.
    pub fn send(&mut self, datagrams: &mut Datagrams, socket_segments: bool) -> (usize, usize) {
        let copies = self.queues.first().is_some_and(|queue| !queue.is_zero_copy);
        if copies && socket_segments && datagrams.len() >= SHORTEST_RUN {
            self.divert_runs(datagrams);
        }
        let (attachment, Some(queue)) = (&*self.attachment, self.queues.first_mut()) else {
            return (0, 0);
        };
        let (offered, next_hops) = (datagrams.len(), attachment.next_hops.read());
        datagrams.retain(|to, datagram| {
            let Some(mac) = next_hops.get(to).filter(|_| !self.diverted.contains(to)) else {
                return true;
            };
            let headers = attachment.headers(to, mac);
            let len = headers.frame_len(datagram.len());
            self.next_id = self.next_id.wrapping_add(1);
            let is_queued = len <= attachment.largest_frame(&headers)
                && queue.send(len, |frame| headers.write(self.next_id, datagram, frame));
            !is_queued && self.diverted.insert(*to)
        });
        drop(next_hops);
        self.diverted.clear();
        queue.flush();
        let taken = offered - datagrams.len();
        let refused = queue.refused.min(taken);
        queue.refused -= refused;
        (taken - refused, refused)
    }

    /// Leaves to the socket the recipients whom it serves faster.
    fn divert_runs(&mut self, datagrams: &Datagrams) {
        for (to, datagram) in datagrams.iter() {
            let share = self.shares.entry(to).or_default();
            share.datagrams += 1;
            share.runs += usize::from(share.last_len != datagram.len());
            share.last_len = datagram.len();
        }
        let shares = self.shares.drain();
        let in_runs = shares.filter(|(_, share)| share.datagrams >= SHORTEST_RUN * share.runs);
        self.diverted.extend(in_runs.map(|(to, _)| to));
    }

    /// Tries again to send what the interface had no room for. Returns whether nothing is left.
    pub fn flush(&mut self) -> bool {
        self.queues.first_mut().is_none_or(Queue::flush)
    }
}

impl Attachment {
    /// The same peer as the socket would report.
    #[inline]
    fn sender(&self, headers: &Headers) -> Peer {
        let mut remote = headers.from.address;
        if let SocketAddr::V6(remote) = &mut remote
            && remote.ip().is_unicast_link_local()
        {
            remote.set_scope_id(self.interface.index);
        }
        match self.bound.ip().is_unspecified() {
            true => Peer::udp(remote).with_local(headers.to.address.ip()),
            false => Peer::udp(remote),
        }
    }

    #[inline]
    fn headers(&self, to: &Peer, mac: Mac) -> Headers {
        let local = to.local().unwrap_or(self.bound.ip().to_canonical());
        let (local, address) = (SocketAddr::new(local, self.bound.port()), to.remote());
        Headers {
            from: End {
                mac: self.interface.mac,
                address: local,
            },
            to: End { mac, address },
        }
    }

    #[inline]
    fn largest_frame(&self, headers: &Headers) -> usize {
        match headers.to.address.ip() {
            IpAddr::V4(_) => ETHERNET_LEN + self.interface.mtu,
            IpAddr::V6(_) => ETHERNET_LEN + IPV6_MINIMUM_MTU,
        }
    }
}
