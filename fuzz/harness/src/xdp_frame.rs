//! The Ethernet, IP and UDP headers of the AF_XDP path, against etherparse.

use std::net::{IpAddr, SocketAddr};

use etherparse::checksum::Sum16BitWords;
use etherparse::{NetSlice, PacketBuilder, SlicedPacket, TransportSlice};
use lanternfish_runtime::xdp::frame::{End, Headers};

/// Parses the input as a frame. Few mutations keep a checksum right, so the input also serves as
/// the addresses and payload of a frame that is built sound, and then damaged in one bit.
pub fn run(input: &[u8]) {
    check(input);
    let Some((headers, datagram)) = describe(input) else {
        return;
    };
    let mut ours = vec![0xaa; headers.frame_len(datagram.len())];
    headers.write(0, datagram, &mut ours);
    assert_eq!(read(&ours), Some((headers, datagram, true)));

    let mut theirs = build(&headers, datagram);
    let parsed = check(&theirs);
    assert!(parsed || !is_ordinary(headers.from));
    let bit = usize::from(u16::from_le_bytes([input[1], input[2]])) % (8 * theirs.len());
    theirs[bit / 8] ^= 1 << (bit % 8);
    check(&theirs);
}

/// What we accept, etherparse must read alike. Returns whether we did.
fn check(frame: &[u8]) -> bool {
    let Some((headers, datagram)) = Headers::parse(frame) else {
        return false;
    };
    let (expected, payload, is_intact) = read(frame).expect("it is UDP");
    assert_eq!((headers, &frame[datagram.clone()]), (expected, payload));
    let stated = u16::from_be_bytes([frame[datagram.start - 2], frame[datagram.start - 1]]);
    let is_omitted = stated == 0 && headers.from.address.is_ipv4();
    assert!(is_intact || is_omitted || stated == unfinished(&headers, payload.len()));
    assert!(!headers.from.address.ip().to_canonical().is_loopback());
    true
}

/// The headers, the datagram and whether the UDP checksum is right, if the IP header is.
fn read(frame: &[u8]) -> Option<(Headers, &[u8], bool)> {
    let packet = SlicedPacket::from_ethernet(frame).ok()?;
    let TransportSlice::Udp(udp) = packet.transport? else {
        return None;
    };
    let (header, payload) = (udp.to_header(), udp.payload());
    let (from, to, sum): (IpAddr, IpAddr, _) = match packet.net? {
        NetSlice::Ipv4(ip) => {
            // From the bytes, since the parsed header leaves out the reserved flag.
            let words = Sum16BitWords::new().add_slice(ip.header().slice());
            assert_eq!(words.ones_complement(), 0);
            let ip = ip.header().to_header();
            let sum = header.calc_checksum_ipv4(&ip, payload);
            (ip.source.into(), ip.destination.into(), sum)
        }
        NetSlice::Ipv6(ip) => {
            let ip = ip.header().to_header();
            let sum = header.calc_checksum_ipv6(&ip, payload);
            (ip.source.into(), ip.destination.into(), sum)
        }
        NetSlice::Arp(_) => return None,
    };
    let link = packet.link?.to_header()?.ethernet2()?;
    let headers = Headers {
        from: end(link.source, from, header.source_port),
        to: end(link.destination, to, header.destination_port),
    };
    Some((headers, payload, sum.ok()? == header.checksum))
}

/// The sum of the pseudo-header alone, which a sender leaves for its card to finish.
fn unfinished(headers: &Headers, len: usize) -> u16 {
    let words = [headers.from, headers.to].map(|end| match end.address.ip() {
        IpAddr::V4(ip) => ip.to_ipv6_compatible().segments(),
        IpAddr::V6(ip) => ip.segments(),
    });
    let addresses: usize = words.as_flattened().iter().map(|&it| usize::from(it)).sum();
    ((addresses + 17 + 8 + len - 1) % 0xffff + 1) as u16
}

fn end(mac: [u8; 6], ip: IpAddr, port: u16) -> End {
    let address = SocketAddr::new(ip, port);
    End { mac, address }
}

fn describe(input: &[u8]) -> Option<(Headers, &[u8])> {
    let (&[version, _, _], mut rest) = input.split_first_chunk()?;
    let mut take = || {
        let bytes = rest.split_off(..24)?;
        let ip = match version % 2 {
            0 => IpAddr::from(*bytes[8..].first_chunk::<4>()?),
            _ => IpAddr::from(*bytes[8..].first_chunk::<16>()?),
        };
        let port = u16::from_be_bytes([bytes[6], bytes[7]]);
        Some(end(*bytes.first_chunk()?, ip, port))
    };
    let (from, to) = (take()?, take()?);
    (rest.len() <= 9000).then_some((Headers { from, to }, rest))
}

fn build(Headers { from, to }: &Headers, datagram: &[u8]) -> Vec<u8> {
    let link = PacketBuilder::ethernet2(from.mac, to.mac);
    let ip = match (from.address.ip(), to.address.ip()) {
        (IpAddr::V4(from), IpAddr::V4(to)) => link.ipv4(from.octets(), to.octets(), 9),
        (IpAddr::V6(from), IpAddr::V6(to)) => link.ipv6(from.octets(), to.octets(), 9),
        _ => unreachable!("both have one version"),
    };
    let (udp, mut frame) = (ip.udp(from.address.port(), to.address.port()), Vec::new());
    udp.write(&mut frame, datagram).expect("it is short enough");
    frame
}

/// A source that must be served.
fn is_ordinary(End { mac, address }: End) -> bool {
    let is_public = match address.ip() {
        IpAddr::V4(ip) => matches!(ip.octets()[0], 1..=126 | 128..=223),
        IpAddr::V6(ip) => matches!(ip.segments()[0], 0x2000..0xff00),
    };
    is_public && mac[0] & 1 == 0 && address.port() != 0
}
