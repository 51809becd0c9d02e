//! The server's UDP port: batches of datagrams in and out.
//!
//! The rest of the server sees only `(Peer, bytes)` on the way in and [`Datagrams`] on the way out,
//! so another source or sink of packets can stand beside this one.

#[cfg(target_os = "linux")]
mod batched;
mod join;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(test)]
mod tests;

use std::io;
use std::net::{SocketAddr, UdpSocket};
use std::ops::Range;

use lanternfish_core::Peer;
use socket2::{SockRef, Type};

use crate::xdp::XdpQueues;

/// More than UDP can carry.
const LARGEST: usize = 1 << 16;
/// Datagrams taken by one call to [`UdpPort::receive`].
const RECEIVED_AT_ONCE: usize = 64;
/// What each socket asks for, so that a burst waits instead of being dropped.
const SOCKET_BUFFER: usize = 4 << 20;

/// Datagrams with their peers, in order. Recipients of the same bytes share them.
#[derive(Debug, Default)]
pub(crate) struct Datagrams {
    bytes: Vec<u8>,
    entries: Vec<(Peer, Range<usize>)>,
    /// While packets are joined: for each, a hash of its recipient above its index.
    order: Vec<u64>,
}

impl Datagrams {
    pub fn push(&mut self, peers: impl IntoIterator<Item = Peer>, bytes: &[u8]) {
        let (before, start) = (self.entries.len(), self.bytes.len());
        let entries = peers
            .into_iter()
            .map(|peer| (peer, start..start + bytes.len()));
        self.entries.extend(entries);
        if self.entries.len() > before {
            self.bytes.extend_from_slice(bytes);
        }
    }

    /// Adds the datagram that `write` appends, unless it returns false.
    pub fn push_with(&mut self, peer: Peer, write: impl FnOnce(&mut Vec<u8>) -> bool) {
        let start = self.bytes.len();
        if write(&mut self.bytes) {
            self.entries.push((peer, start..self.bytes.len()));
        }
    }

    #[cfg(all(feature = "xdp", target_os = "linux"))]
    pub fn retain(&mut self, mut keep: impl FnMut(&Peer, &[u8]) -> bool) {
        (self.entries).retain(|(peer, range)| keep(peer, &self.bytes[range.clone()]));
    }

    pub fn iter(&self) -> impl Iterator<Item = (Peer, &[u8])> {
        self.borrowed().map(|(peer, bytes)| (*peer, bytes))
    }

    pub fn borrowed(&self) -> impl Iterator<Item = (&Peer, &[u8])> {
        let entries = self.entries.iter();
        entries.map(|(peer, range)| (peer, &self.bytes[range.clone()]))
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn clear(&mut self) {
        crate::recycle(&mut self.bytes);
        crate::recycle(&mut self.entries);
    }
}

/// One worker's socket on the port.
pub(crate) struct UdpPort {
    socket: UdpSocket,
    is_ipv6: bool,
    calls: Calls,
    /// The worker's queues of the interface that is served with AF_XDP.
    pub xdp: Option<XdpQueues>,
}

enum Calls {
    /// One call for each datagram, with this receive buffer. Answers leave from whichever local
    /// address the system chooses.
    Portable(Box<[u8]>),
    #[cfg(target_os = "linux")]
    Batched(Box<batched::Batched>),
}

impl UdpPort {
    /// Whether the system spreads peers over the workers' sockets. If not, only the first receives.
    pub const IS_SHARED_OUT: bool = cfg!(target_os = "linux");

    /// Binds `count` sockets to one port, which nobody else may hold.
    pub fn bind(address: SocketAddr, count: usize, portable: bool) -> io::Result<Vec<Self>> {
        // The first binds before it allows sharing, so it fails even against another copy of us.
        let first = open(address)?;
        first.bind(&address.into())?;
        let mut sockets = vec![UdpSocket::from(first)];
        for _ in 1..count {
            sockets.push(sibling(&sockets[0])?);
        }
        let ports = sockets
            .into_iter()
            .map(|socket| Self::new(socket, portable));
        ports.collect()
    }

    #[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
    fn new(socket: UdpSocket, portable: bool) -> io::Result<Self> {
        let calls = match () {
            #[cfg(target_os = "linux")]
            () if !portable => Calls::Batched(Box::new(batched::Batched::new(&socket)?)),
            () => Calls::Portable(vec![0; LARGEST].into()),
        };
        Ok(Self {
            is_ipv6: socket.local_addr()?.is_ipv6(),
            socket,
            calls,
            xdp: None,
        })
    }

    pub fn socket(&self) -> &UdpSocket {
        &self.socket
    }

    /// Whether a run of datagrams to one recipient costs little more than one.
    pub fn can_segment(&self) -> bool {
        match &self.calls {
            Calls::Portable(_) => false,
            #[cfg(target_os = "linux")]
            Calls::Batched(batched) => batched.can_segment,
        }
    }

    /// Passes on some of the waiting datagrams. Returns whether none is left.
    pub fn receive(&mut self, mut deliver: impl FnMut(Peer, &mut [u8])) -> bool {
        match &mut self.calls {
            Calls::Portable(buffer) => (0..RECEIVED_AT_ONCE).any(|_| {
                match self.socket.recv_from(buffer) {
                    Ok((len, from)) => deliver(Peer::udp(from), &mut buffer[..len]),
                    // Windows reports here that some earlier recipient was unreachable.
                    Err(error) => return error.kind() == io::ErrorKind::WouldBlock,
                }
                false
            }),
            #[cfg(target_os = "linux")]
            Calls::Batched(batched) => batched.receive(&self.socket, deliver),
        }
    }

    /// Sends and clears `datagrams`. Returns how many the system refused.
    pub fn send(&mut self, datagrams: &mut Datagrams) -> usize {
        let refused = match &mut self.calls {
            Calls::Portable(_) => datagrams
                .iter()
                .map(|(to, bytes)| self.socket.send_to(bytes, destination(to, self.is_ipv6)))
                .filter(Result::is_err)
                .count(),
            #[cfg(target_os = "linux")]
            Calls::Batched(batched) => batched.send(&self.socket, datagrams),
        };
        datagrams.clear();
        refused
    }
}

/// The peer's address in the socket's own family.
fn destination(peer: Peer, is_ipv6: bool) -> SocketAddr {
    match peer.remote() {
        SocketAddr::V4(remote) if is_ipv6 => (remote.ip().to_ipv6_mapped(), remote.port()).into(),
        remote => remote,
    }
}

fn open(address: SocketAddr) -> io::Result<socket2::Socket> {
    let socket = crate::server_socket(address, Type::DGRAM)?;
    // Linux grants what it may; other systems refuse what is too much.
    let sizes = || (0..6).map(|halvings| SOCKET_BUFFER >> halvings);
    sizes().find(|&size| socket.set_recv_buffer_size(size).is_ok());
    sizes().find(|&size| socket.set_send_buffer_size(size).is_ok());
    Ok(socket)
}

#[cfg(target_os = "linux")]
fn sibling(first: &UdpSocket) -> io::Result<UdpSocket> {
    SockRef::from(first).set_reuse_port(true)?;
    let address = first.local_addr()?;
    let socket = open(address)?;
    socket.set_reuse_port(true)?;
    socket.bind(&address.into())?;
    Ok(socket.into())
}

#[cfg(not(target_os = "linux"))]
fn sibling(first: &UdpSocket) -> io::Result<UdpSocket> {
    Ok(SockRef::from(first).try_clone()?.into())
}
