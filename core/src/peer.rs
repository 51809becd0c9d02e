use std::fmt;
use std::hash::{Hash, Hasher};
use std::net::{IpAddr, Ipv6Addr, SocketAddr, SocketAddrV6};

use serde::{Deserialize, Serialize};

use crate::ConnId;
use crate::collections::Key;
use crate::counter_set::labels;
use crate::limits::Network;

labels! {
    /// What carries a peer's Neon packets.
    #[derive(Deserialize, Serialize)]
    pub enum Transport {
        /// Plain UDP.
        Udp = "udp",
        /// A DTLS association, ended by the driver.
        Dtls = "dtls",
        /// A plain WebSocket.
        Ws = "ws",
        /// A WebSocket over TLS.
        Wss = "wss",
    }
}

impl Transport {
    /// Whether others on the path can neither read nor forge its packets.
    pub const fn is_encrypted(self) -> bool {
        matches!(self, Self::Dtls | Self::Wss)
    }
}

/// Where a Neon packet came from, and so where to send an answer.
///
/// Two peers are equal only if transport, remote address, local address and association all are:
/// plaintext from an encrypted peer's address is another peer's. An IPv4 address and its IPv6-mapped
/// form are the same.
#[derive(Clone, Copy, Eq, PartialEq)]
pub struct Peer {
    remote: Ipv6Addr,
    local: Ipv6Addr,
    /// The DTLS association or the WebSocket.
    channel: u64,
    scope: u32,
    port: u16,
    transport: Transport,
    /// Whether another server holds its socket. Then `local` and `channel` name that server and
    /// its route there.
    is_proxied: bool,
}

impl Peer {
    /// A peer that sends plain UDP from `remote`.
    #[inline]
    pub fn udp(remote: SocketAddr) -> Self {
        Self {
            remote: widen(remote.ip()),
            local: Ipv6Addr::UNSPECIFIED,
            channel: 0,
            scope: match remote {
                SocketAddr::V4(_) => 0,
                SocketAddr::V6(remote) => remote.scope_id(),
            },
            port: remote.port(),
            transport: Transport::Udp,
            is_proxied: false,
        }
    }

    /// Records the local address that the peer dialled. A socket bound to a wildcard address must
    /// answer from it, or the peer's NAT drops the answer.
    #[inline]
    pub fn with_local(self, local: IpAddr) -> Self {
        Self {
            local: widen(local),
            ..self
        }
    }

    /// The same path, inside a DTLS association. Give each completed handshake a new number.
    #[inline]
    pub fn with_dtls(self, association: u64) -> Self {
        Self {
            channel: association,
            transport: Transport::Dtls,
            ..self
        }
    }

    pub(crate) fn websocket(conn: ConnId, remote: IpAddr, encrypted: bool) -> Self {
        Self {
            channel: conn.0,
            transport: if encrypted {
                Transport::Wss
            } else {
                Transport::Ws
            },
            ..Self::udp((remote, 0).into())
        }
    }

    /// A peer whose packets another server passes on.
    pub(crate) fn proxied(
        remote: SocketAddr,
        transport: Transport,
        proxy: u64,
        route: Key,
    ) -> Self {
        Self {
            local: Ipv6Addr::from_bits(proxy.into()),
            channel: route.to_bits(),
            transport,
            is_proxied: true,
            ..Self::udp(remote)
        }
    }

    /// The server and the route that were given to [`Peer::proxied`].
    #[inline]
    pub(crate) fn proxy(&self) -> Option<(u64, Key)> {
        let route = Key::from_bits(self.channel).filter(|_| self.is_proxied)?;
        Some((self.local.to_bits() as u64, route))
    }

    /// The peer's address: IPv4 for an IPv4 peer, even on a dual-stack socket.
    #[inline]
    pub fn remote(&self) -> SocketAddr {
        match self.remote.to_ipv4_mapped() {
            Some(ip) => (ip, self.port).into(),
            None => SocketAddrV6::new(self.remote, self.port, 0, self.scope).into(),
        }
    }

    /// What limits count as the peer's address: its IPv4 address, or the start of its IPv6 /64.
    pub fn network(&self) -> IpAddr {
        Network::from(IpAddr::V6(self.remote)).0
    }

    /// The local address that the peer dialled, if it was recorded.
    #[inline]
    pub fn local(&self) -> Option<IpAddr> {
        (!self.local.is_unspecified() && !self.is_proxied).then(|| self.local.to_canonical())
    }

    /// What carries the peer's packets.
    #[inline]
    pub fn transport(&self) -> Transport {
        self.transport
    }

    /// The number given to [`Peer::with_dtls`].
    #[inline]
    pub fn association(&self) -> Option<u64> {
        (self.transport == Transport::Dtls && !self.is_proxied).then_some(self.channel)
    }

    /// The WebSocket on `/neon`, if the peer is on one of this server's.
    pub fn conn(&self) -> Option<ConnId> {
        let is_socket = matches!(self.transport, Transport::Ws | Transport::Wss);
        (is_socket && !self.is_proxied).then_some(ConnId(self.channel))
    }
}

/// Serialises only a peer's address and transport.
pub(crate) mod summary {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    use super::Peer;

    pub fn serialize<S: Serializer>(peer: &Peer, serializer: S) -> Result<S::Ok, S::Error> {
        (peer.remote(), peer.transport).serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Peer, D::Error> {
        let (remote, transport) = Deserialize::deserialize(deserializer)?;
        Ok(Peer {
            transport,
            ..Peer::udp(remote)
        })
    }
}

#[inline]
fn widen(ip: IpAddr) -> Ipv6Addr {
    match ip {
        IpAddr::V4(ip) => ip.to_ipv6_mapped(),
        IpAddr::V6(ip) => ip,
    }
}

impl From<SocketAddr> for Peer {
    fn from(remote: SocketAddr) -> Self {
        Self::udp(remote)
    }
}

impl Hash for Peer {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u128(u128::from_ne_bytes(self.remote.octets()));
        state.write_u64(self.channel.rotate_left(16) ^ u64::from(self.port));
    }
}

impl fmt::Display for Peer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://{}", self.transport, self.remote())
    }
}

impl fmt::Debug for Peer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
