use std::net::{Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::str::FromStr;
use std::sync::Arc;
use std::{fmt, io};

use lanternfish_core::Transport;

use super::remote::{Place, Remote};
use crate::secure::Trust;

pub(super) const NEON_ROUTE: &str = "/neon";
const ROOMS_ROUTES: [&str; 2] = ["/v3/ws", "/v2/ws"];

/// A server's address, as people type it, and whom to trust there.
///
/// | Text | Meaning |
/// |---|---|
/// | `host`, `host:port`, `::1`, `[::1]:port` | UDP port 7777 for Neon, WebSocket port 3536 for rooms; encrypted once [`Address::trusting`] is called |
/// | `udp://host`, `dtls://host` | Neon, by default on port 7777 |
/// | `ws://host/prefix`, `http://…` | a WebSocket, by default on port 80 |
/// | `wss://host/prefix`, `https://…` | the same over TLS, by default on port 443 |
///
/// The route, `/neon` or `/v3/ws`, is added to the path unless it is there.
#[derive(Clone, Debug)]
pub struct Address {
    transport: Option<Transport>,
    host: String,
    port: Option<u16>,
    path: String,
    query: String,
    trust: Option<Trust>,
}

/// Text that is not an [`Address`].
#[derive(Clone, Debug, Eq, PartialEq, thiserror::Error)]
#[error("{text:?} is not a server's address: {cause}")]
pub struct AddressError {
    text: String,
    cause: &'static str,
}

impl From<AddressError> for io::Error {
    fn from(error: AddressError) -> Self {
        Self::new(io::ErrorKind::InvalidInput, error)
    }
}

impl FromStr for Address {
    type Err = AddressError;

    fn from_str(text: &str) -> Result<Self, AddressError> {
        parse(text.trim()).map_err(|cause| AddressError {
            text: text.to_owned(),
            cause,
        })
    }
}

fn parse(text: &str) -> Result<Address, &'static str> {
    if !text.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err("it may hold only ASCII, and no spaces");
    }
    let (transport, rest) = match text.split_once("://") {
        Some((scheme, rest)) => (Some(transport(scheme)?), rest),
        None => (None, text),
    };
    let (rest, _fragment) = cut(rest, '#');
    let (rest, query) = cut(rest, '?');
    let (authority, path) = cut(rest, '/');
    let (host, port) = host_and_port(authority)?;
    Ok(Address {
        transport,
        host: host.to_ascii_lowercase(),
        port,
        path: path.trim_end_matches('/').to_owned(),
        query: query.to_owned(),
        trust: None,
    })
}

/// Splits before the first `mark`, or at the end.
pub(super) fn cut(text: &str, mark: char) -> (&str, &str) {
    text.split_at(text.find(mark).unwrap_or(text.len()))
}

fn transport(scheme: &str) -> Result<Transport, &'static str> {
    match scheme.to_ascii_lowercase().as_str() {
        "udp" => Ok(Transport::Udp),
        "dtls" => Ok(Transport::Dtls),
        "ws" | "http" => Ok(Transport::Ws),
        "wss" | "https" => Ok(Transport::Wss),
        _ => Err("the scheme must be udp, dtls, ws or wss"),
    }
}

fn host_and_port(authority: &str) -> Result<(&str, Option<u16>), &'static str> {
    let is_ipv6 = |host: &str| host.parse::<Ipv6Addr>().is_ok();
    let is_name = |host: &str| {
        let fits = |byte: u8| byte.is_ascii_alphanumeric() || b"-._".contains(&byte);
        !host.is_empty() && host.bytes().all(fits)
    };
    let (host, port) = match authority.strip_prefix('[').and_then(|a| a.split_once(']')) {
        Some(bracketed) => bracketed,
        None if is_ipv6(authority) => (authority, ""),
        None => cut(authority, ':'),
    };
    if !is_ipv6(host) && !is_name(host) {
        return Err("the host must be a name or an IP address");
    }
    let number = port.strip_prefix(':').and_then(|port| port.parse().ok());
    match number {
        Some(1..) => Ok((host, number)),
        _ if port.is_empty() => Ok((host, None)),
        _ => Err("the port must be from 1 to 65535"),
    }
}

impl From<SocketAddr> for Address {
    fn from(address: SocketAddr) -> Self {
        Self {
            transport: None,
            host: address.ip().to_string(),
            port: Some(address.port()),
            path: String::new(),
            query: String::new(),
            trust: None,
        }
    }
}

impl Address {
    /// Insists on encryption, and believes the server by `trust` instead of the system's roots.
    #[must_use]
    pub fn trusting(self, trust: Trust) -> Self {
        Self {
            trust: Some(trust),
            ..self
        }
    }

    /// Looks up the Neon relay at this address. It blocks while the system resolves the name.
    pub fn resolve_neon(&self) -> io::Result<Remote> {
        let transport = self.transport_or(Transport::Udp, Transport::Dtls);
        self.resolve(transport, 7777, NEON_ROUTE)
    }

    /// Looks up the rooms server at this address. It blocks while the system resolves the name.
    pub fn resolve_rooms(&self) -> io::Result<Remote> {
        let transport = self.transport_or(Transport::Ws, Transport::Wss);
        if !is_websocket(transport) {
            return Err(invalid("rooms need a ws:// or wss:// address"));
        }
        let typed = ROOMS_ROUTES
            .iter()
            .find(|route| self.path.ends_with(*route));
        self.resolve(transport, 3536, typed.unwrap_or(&ROOMS_ROUTES[0]))
    }

    fn transport_or(&self, plain: Transport, encrypted: Transport) -> Transport {
        (self.transport).unwrap_or(self.trust.as_ref().map_or(plain, |_| encrypted))
    }

    fn resolve(&self, transport: Transport, usual_port: u16, route: &str) -> io::Result<Remote> {
        if self.trust.is_some() && !transport.is_encrypted() {
            let cause = format!("{transport}:// is not encrypted, so no CA or pin can be checked");
            return Err(invalid(&cause));
        } else if !is_websocket(transport) && !self.path.is_empty() {
            return Err(invalid("only a ws:// or wss:// address may have a path"));
        }
        let port = self.port.unwrap_or(match self.transport {
            Some(Transport::Ws) => 80,
            Some(Transport::Wss) => 443,
            _ => usual_port,
        });
        let trust = self.trust.clone().unwrap_or_default();
        if transport.is_encrypted() {
            trust.preload();
        }
        let place = Arc::new(Place {
            transport,
            host: self.host.clone(),
            target: target(&self.path, route, &self.query),
            trust,
        });
        Ok(Remote::new(place, &look_up(&self.host, port)?))
    }
}

/// A WebSocket's path and query, with `route` in place of any that `path` ends in.
pub(super) fn target(path: &str, route: &str, query: &str) -> String {
    let mut routes = ROOMS_ROUTES.iter().chain([&NEON_ROUTE]);
    let prefix = routes.find_map(|route| path.strip_suffix(route));
    [prefix.unwrap_or(path), route, query].concat()
}

/// At least one address. IPv4 comes first: stock relays and our defaults listen only there.
pub(super) fn look_up(host: &str, port: u16) -> io::Result<Vec<SocketAddr>> {
    let unknown = |cause: &dyn fmt::Display| {
        io::Error::new(io::ErrorKind::NotFound, format!("{host}: {cause}"))
    };
    let found = (host, port).to_socket_addrs();
    let mut found: Vec<_> = found.map_err(|error| unknown(&error))?.collect();
    found.sort_by_key(SocketAddr::is_ipv6);
    found.dedup();
    if found.is_empty() {
        return Err(unknown(&"it has no address"));
    }
    Ok(found)
}

fn invalid(cause: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, cause)
}

pub(super) fn is_websocket(transport: Transport) -> bool {
    matches!(transport, Transport::Ws | Transport::Wss)
}
