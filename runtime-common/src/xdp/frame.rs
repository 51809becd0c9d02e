//! The Ethernet, IP and UDP headers around a datagram, in the one layout for each IP version that
//! the kernel's side lets through: no VLAN tag, options, extension headers or fragments.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::ops::Range;

use internet_checksum::{Checksum, checksum};

use super::Mac;

pub(super) const IPV4: [u8; 2] = [0x08, 0x00];
pub(super) const IPV6: [u8; 2] = [0x86, 0xdd];
/// Version 4, and a header of five words.
pub(super) const PLAIN_IPV4: u8 = 0x45;
/// The "more fragments" flag and the offset.
pub(super) const FRAGMENT_BITS: [u8; 2] = [0x3f, 0xff];
pub(super) const UDP: u8 = 17;

pub(super) const ETHERNET_LEN: usize = 14;
pub(super) const IPV4_LEN: usize = 20;
pub(super) const IPV6_LEN: usize = 40;
pub(super) const UDP_LEN: usize = 8;
const HOP_LIMIT: u8 = 64;

/// Where a frame comes from or goes to.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct End {
    /// On this link.
    pub mac: Mac,
    /// End to end.
    pub address: SocketAddr,
}

/// A frame's headers. Both ends have the same IP version.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Headers {
    /// The sender.
    pub from: End,
    /// The recipient.
    pub to: End,
}

impl Headers {
    /// Checks a frame's lengths, checksums and source, and says where in it the datagram lies.
    #[inline]
    pub fn parse(frame: &[u8]) -> Option<(Self, Range<usize>)> {
        let (ethernet, packet) = frame.split_first_chunk::<ETHERNET_LEN>()?;
        let (from, to, segment) = match field(ethernet, 12) {
            IPV4 => parse_ipv4(packet)?,
            IPV6 => parse_ipv6(packet)?,
            _ => return None,
        };
        let start = ETHERNET_LEN + segment.start;
        let (addresses, segment) = (addresses_in(packet, from), packet.get(segment)?);
        let udp = segment.first_chunk::<UDP_LEN>()?;
        let segment = segment.get(..number(udp, 4).into())?;
        let end = |mac_at, ip, port_at| End {
            mac: field(ethernet, mac_at),
            address: SocketAddr::new(ip, number(udp, port_at)),
        };
        let (from, to) = (end(6, from, 0), end(0, to, 2));
        let is_sound = segment.len() >= UDP_LEN
            && is_intact(addresses, segment, from.address.is_ipv4())
            && can_be_answered(from);
        is_sound.then_some((Self { from, to }, start + UDP_LEN..start + segment.len()))
    }

    /// The length of the frame for a datagram of `len` bytes.
    #[inline]
    pub fn frame_len(&self, len: usize) -> usize {
        let ip_len = match self.to.address {
            SocketAddr::V4(_) => IPV4_LEN,
            SocketAddr::V6(_) => IPV6_LEN,
        };
        ETHERNET_LEN + ip_len + UDP_LEN + len
    }

    /// Fills `frame`, which is [`Headers::frame_len`] long. Routers may fragment an IPv4 packet, and
    /// `id` then tells its pieces from another's.
    #[inline]
    pub fn write(&self, id: u16, datagram: &[u8], frame: &mut [u8]) {
        let (from, to) = (self.from.address, self.to.address);
        let udp_len = UDP_LEN + datagram.len();
        let (ethernet, packet) = frame.split_at_mut(ETHERNET_LEN);
        let (ip, segment) = packet.split_at_mut(packet.len() - udp_len);
        let kind = match (from.ip(), to.ip()) {
            (IpAddr::V4(from), IpAddr::V4(to)) => write_ipv4(ip, from, to, udp_len, id),
            (IpAddr::V6(from), IpAddr::V6(to)) => write_ipv6(ip, from, to, udp_len),
            _ => unreachable!("{from} and {to} have different IP versions"),
        };
        put(ethernet, 0, self.to.mac);
        put(ethernet, 6, self.from.mac);
        put(ethernet, 12, kind);
        put(segment, 0, from.port().to_be_bytes());
        put(segment, 2, to.port().to_be_bytes());
        put(segment, 4, (udp_len as u16).to_be_bytes());
        put(segment, 6, [0, 0]);
        segment[UDP_LEN..].copy_from_slice(datagram);
        let mut sum = pseudo_header(addresses_in(ip, to.ip()), udp_len);
        sum.add_bytes(segment);
        match sum.checksum() {
            // Zero would say that there is no checksum.
            [0, 0] => put(segment, 6, [0xff, 0xff]),
            sum => put(segment, 6, sum),
        }
    }
}

/// The source, the destination, and where the header says that the UDP segment lies.
type Parsed = (IpAddr, IpAddr, Range<usize>);

#[inline]
fn parse_ipv4(packet: &[u8]) -> Option<Parsed> {
    let ip = packet.first_chunk::<IPV4_LEN>()?;
    let is_whole = number(ip, 6) & u16::from_be_bytes(FRAGMENT_BITS) == 0;
    let is_plain = ip[0] == PLAIN_IPV4 && ip[9] == UDP && is_whole;
    let [from, to] = [12, 16].map(|at| field::<4>(ip, at).into());
    (is_plain && checksum(ip) == [0, 0]).then(|| (from, to, IPV4_LEN..number(ip, 2).into()))
}

#[inline]
fn parse_ipv6(packet: &[u8]) -> Option<Parsed> {
    let ip = packet.first_chunk::<IPV6_LEN>()?;
    let [from, to] = [8, 24].map(|at| field::<16>(ip, at).into());
    let segment = IPV6_LEN..IPV6_LEN + usize::from(number(ip, 4));
    (ip[0] >> 4 == 6 && ip[6] == UDP).then_some((from, to, segment))
}

#[inline]
fn write_ipv4(ip: &mut [u8], from: Ipv4Addr, to: Ipv4Addr, udp_len: usize, id: u16) -> [u8; 2] {
    put(ip, 0, [PLAIN_IPV4, 0]);
    put(ip, 2, ((IPV4_LEN + udp_len) as u16).to_be_bytes());
    put(ip, 4, id.to_be_bytes());
    put(ip, 6, [0, 0, HOP_LIMIT, UDP, 0, 0]);
    put(ip, 12, from.octets());
    put(ip, 16, to.octets());
    put(ip, 10, checksum(&ip[..IPV4_LEN]));
    IPV4
}

#[inline]
fn write_ipv6(ip: &mut [u8], from: Ipv6Addr, to: Ipv6Addr, udp_len: usize) -> [u8; 2] {
    put(ip, 0, [6 << 4, 0, 0, 0]);
    put(ip, 4, (udp_len as u16).to_be_bytes());
    put(ip, 6, [UDP, HOP_LIMIT]);
    put(ip, 8, from.octets());
    put(ip, 24, to.octets());
    IPV6
}

/// The two addresses, which end a header of `like`'s version.
#[inline]
fn addresses_in(ip: &[u8], like: IpAddr) -> &[u8] {
    match like {
        IpAddr::V4(_) => &ip[12..IPV4_LEN],
        IpAddr::V6(_) => &ip[8..IPV6_LEN],
    }
}

#[inline]
fn pseudo_header(addresses: &[u8], udp_len: usize) -> Checksum {
    let ([high, low], mut sum) = ((udp_len as u16).to_be_bytes(), Checksum::new());
    sum.add_bytes(addresses);
    sum.add_bytes(&[0, UDP, high, low]);
    sum
}

#[inline]
fn is_intact(addresses: &[u8], segment: &[u8], may_omit_checksum: bool) -> bool {
    let (stated, mut sum) = (field(segment, 6), pseudo_header(addresses, segment.len()));
    // A sender on this machine, such as a container's host, sums only the pseudo-header and leaves
    // the rest to a card that the packet never meets. The kernel accepts that too.
    let unfinished = sum.checksum().map(|byte| !byte);
    sum.add_bytes(segment);
    match stated {
        [0, 0] => may_omit_checksum,
        _ => sum.checksum() == [0, 0] || stated == unfinished,
    }
}

/// A source that the kernel would refuse must not pass for a local or an IPv4 peer, or draw
/// answers to a whole network.
#[inline]
fn can_be_answered(End { mac, address }: End) -> bool {
    let ip = address.ip();
    let is_special = match ip {
        IpAddr::V4(ip) => ip.is_broadcast(),
        IpAddr::V6(ip) => ip.to_ipv4_mapped().is_some(),
    };
    let is_unicast = mac[0] & 1 == 0 && !ip.is_multicast() && !ip.is_unspecified();
    is_unicast && !is_special && !ip.is_loopback() && address.port() != 0
}

#[inline]
fn field<const N: usize>(header: &[u8], at: usize) -> [u8; N] {
    std::array::from_fn(|index| header[at + index])
}

#[inline]
fn number(header: &[u8], at: usize) -> u16 {
    u16::from_be_bytes(field(header, at))
}

#[inline]
fn put<const N: usize>(header: &mut [u8], at: usize, value: [u8; N]) {
    header[at..at + N].copy_from_slice(&value);
}
