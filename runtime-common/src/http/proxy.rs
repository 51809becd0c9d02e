//! The PROXY protocol, versions 1 and 2, with which a TCP load balancer names the client.

use std::net::IpAddr;

use ppp::{HeaderResult, PartialResult, v1, v2};

/// Version 2 allows more, but balancers add only a few short fields.
const LONGEST_HEADER: usize = 4096;
/// The bit of a version 2 header's SSL field that says that the client used TLS.
const CLIENT_USED_TLS: u8 = 1;

/// What a balancer says of a connection.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) struct ProxyHeader {
    /// `None` for the balancer's own connections, such as health checks.
    pub source: Option<IpAddr>,
    /// Whether it says that the client reached it over TLS, which only version 2 can.
    pub is_tls: bool,
}

/// The connection does not start with a PROXY header.
#[derive(Debug, Eq, PartialEq)]
pub(crate) struct NoProxyHeader;

/// Collects one header, however it is split.
#[derive(Debug, Default)]
pub(crate) struct ProxyReader {
    bytes: Vec<u8>,
}

impl ProxyReader {
    /// Takes the next bytes. Once the header is whole, returns it and how much of `input` it used.
    pub fn read(&mut self, input: &[u8]) -> Result<Option<(ProxyHeader, usize)>, NoProxyHeader> {
        let before = self.bytes.len();
        (self.bytes).extend_from_slice(&input[..input.len().min(LONGEST_HEADER - before)]);
        let (source, is_tls, len) = match HeaderResult::parse(&self.bytes) {
            HeaderResult::V1(Ok(header)) => (v1_source(&header), false, header.header.len()),
            HeaderResult::V2(Ok(header)) => (v2_source(&header), says_tls(&header), header.len()),
            _ if self.bytes.len() == LONGEST_HEADER => return Err(NoProxyHeader),
            // The parser takes some unfinished lines for wrong ones.
            HeaderResult::V1(_) if !self.bytes.contains(&b'\n') && self.bytes.starts_with(b"P") => {
                return Ok(None);
            }
            HeaderResult::V2(partial) if partial.is_incomplete() => return Ok(None),
            _ => return Err(NoProxyHeader),
        };
        let source = source.map(|ip| ip.to_canonical());
        Ok(Some((ProxyHeader { source, is_tls }, len - before)))
    }
}

/// Whether `bytes` start as a header of either version does.
pub(super) fn is_proxy_header(bytes: &[u8]) -> bool {
    bytes.starts_with(b"PROXY ") || bytes.starts_with(v2::PROTOCOL_PREFIX)
}

fn v1_source(header: &v1::Header<'_>) -> Option<IpAddr> {
    match header.addresses {
        v1::Addresses::Tcp4(it) => Some(it.source_address.into()),
        v1::Addresses::Tcp6(it) => Some(it.source_address.into()),
        v1::Addresses::Unknown => None,
    }
}

fn v2_source(header: &v2::Header<'_>) -> Option<IpAddr> {
    match (header.command, header.addresses) {
        (v2::Command::Proxy, v2::Addresses::IPv4(it)) => Some(it.source_address.into()),
        (v2::Command::Proxy, v2::Addresses::IPv6(it)) => Some(it.source_address.into()),
        _ => None,
    }
}

fn says_tls(header: &v2::Header<'_>) -> bool {
    let mut fields = header.tlvs().map_while(Result::ok);
    let ssl = fields.find(|field| field.kind == u8::from(v2::Type::SSL));
    ssl.is_some_and(|it| it.value.first().is_some_and(|it| it & CLIENT_USED_TLS != 0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_header_is_read_wherever_it_is_split() {
        let v2 = |rest: &[u8]| [v2::PROTOCOL_PREFIX, rest].concat();
        let ipv4 = b"\xc0\0\x02\x01\x7f\0\0\x01\x12\x34\x01\xbb";
        let with_ssl = [b"\x21\x11\0\x14", &ipv4[..], b"\x20\0\x05\x01\0\0\0\0"].concat();
        for (bytes, source, is_tls) in [
            (
                b"PROXY TCP4 192.0.2.1 127.0.0.1 4660 443\r\n".into(),
                "192.0.2.1",
                false,
            ),
            (
                b"PROXY TCP6 2001:db8::1 ::1 4660 443\r\n".into(),
                "2001:db8::1",
                false,
            ),
            (b"PROXY UNKNOWN\r\n".into(), "", false),
            (v2(b"\x20\0\0\0"), "", false),
            (v2(&with_ssl), "192.0.2.1", true),
        ] {
            let source = source.parse().ok();
            for split in 1..bytes.len() {
                let mut reader = ProxyReader::default();
                assert_eq!(reader.read(&bytes[..split]), Ok(None), "{split}");
                let read = reader.read(&[&bytes[split..], b"\x16\xff\r\n"].concat());
                let header = ProxyHeader { source, is_tls };
                assert_eq!(read, Ok(Some((header, bytes.len() - split))));
            }
        }
    }

    #[test]
    fn anything_else_is_refused() {
        let long = [b'P'; LONGEST_HEADER + 1];
        for bytes in [
            &b"GET /"[..],
            b"POST / HTTP/1.1\r\n",
            b"\x16\x03",
            b"PROXY TCP4 a\r\n",
            &long,
        ] {
            assert_eq!(ProxyReader::default().read(bytes), Err(NoProxyHeader));
        }
    }
}
