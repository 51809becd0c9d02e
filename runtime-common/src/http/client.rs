//! Who is asking, as far as the socket and trusted proxies can tell.

use std::net::{IpAddr, SocketAddr};

use ::http::uri::Authority;
use ::http::{HeaderName, header};
use lanternfish_core::config::TrustedProxy;

use super::{Request, items};

const FORWARDED_FOR: HeaderName = HeaderName::from_static("x-forwarded-for");
const FORWARDED_HOST: HeaderName = HeaderName::from_static("x-forwarded-host");
const FORWARDED_PROTO: HeaderName = HeaderName::from_static("x-forwarded-proto");

/// The sender of a request. Behind a trusted proxy, this is what the proxy says of it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Client {
    /// Its address.
    pub address: IpAddr,
    /// The name or address that it dialled, with the port if it gave one.
    pub dialled: Option<Authority>,
    /// Whether its side of the connection is TLS.
    pub encrypted: bool,
}

impl Client {
    /// The sender of a request that came from `peer`, over TLS if `encrypted`.
    pub fn of(request: &Request, peer: IpAddr, encrypted: bool, proxies: &[TrustedProxy]) -> Self {
        let forwarded = |name| {
            let first = items(request, name).next();
            first.filter(|_| is_trusted(proxies, peer))
        };
        let host = forwarded(FORWARDED_HOST).or_else(|| items(request, header::HOST).next());
        let is_secure = |scheme: &str| matches!(&*scheme.to_ascii_lowercase(), "https" | "wss");
        Self {
            address: forwarded_address(request, peer, proxies),
            dialled: host.and_then(|host| host.parse().ok()),
            encrypted: forwarded(FORWARDED_PROTO).map_or(encrypted, is_secure),
        }
    }
}

pub(super) fn is_trusted(proxies: &[TrustedProxy], ip: IpAddr) -> bool {
    proxies.iter().any(|proxy| proxy.contains(ip))
}

/// Each proxy appends its own peer, so the list is true from the right up to the first address that is not a trusted proxy.
fn forwarded_address(request: &Request, peer: IpAddr, proxies: &[TrustedProxy]) -> IpAddr {
    let mut hops = items(request, FORWARDED_FOR).rev().map_while(parse_hop);
    let mut address = peer;
    while is_trusted(proxies, address)
        && let Some(hop) = hops.next()
    {
        address = hop;
    }
    address.to_canonical()
}

/// Some proxies add the port, or brackets.
fn parse_hop(hop: &str) -> Option<IpAddr> {
    let with_port = hop.parse().map(|address: SocketAddr| address.ip());
    with_port.or(hop.trim_matches(['[', ']']).parse()).ok()
}
