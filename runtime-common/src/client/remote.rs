use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::{fmt, io};

use lanternfish_core::Transport;
use lanternfish_core::rooms::wire::{CROSSPLAY, RelayTicket};

use super::address::{NEON_ROUTE, cut, is_websocket, look_up, target};
use crate::secure::Trust;

/// An [`Address`](super::Address) that has been looked up, so that dialling it never blocks. Clones are cheap.
#[derive(Clone, Debug)]
pub struct Remote {
    place: Arc<Place>,
    /// Never empty.
    candidates: Arc<[SocketAddr]>,
    last_good: Arc<AtomicUsize>,
}

#[derive(Clone, Debug)]
pub(super) struct Place {
    pub transport: Transport,
    pub host: String,
    /// The path and query of a WebSocket.
    pub target: String,
    pub trust: Trust,
}

impl Remote {
    pub(super) fn new(place: Arc<Place>, candidates: &[SocketAddr]) -> Self {
        Self {
            place,
            candidates: candidates.into(),
            last_good: Arc::default(),
        }
    }

    /// What will carry the traffic.
    pub fn transport(&self) -> Transport {
        self.place.transport
    }

    /// The same server, at these addresses in place of those that its name has. `None` if empty.
    pub fn at(&self, candidates: &[SocketAddr]) -> Option<Self> {
        (!candidates.is_empty()).then(|| Self::new(self.place.clone(), candidates))
    }

    /// `/neon` on the same server as this WebSocket.
    pub(super) fn neon_route(&self) -> Self {
        let (path, query) = cut(self.target(), '?');
        self.with_target(target(path, NEON_ROUTE, query))
    }

    /// The same WebSocket, with the query that a draining server still accepts.
    pub(super) fn for_member(&self) -> Self {
        let separator = if self.target().contains('?') {
            '&'
        } else {
            '?'
        };
        self.with_target(format!("{}{separator}{CROSSPLAY}", self.target()))
    }

    fn with_target(&self, target: String) -> Self {
        let place = Place {
            target,
            ..Place::clone(&self.place)
        };
        Self {
            place: place.into(),
            ..self.clone()
        }
    }

    /// Where this server's ticket leads. It blocks to look up a name that the ticket brings.
    pub(super) fn follow(&self, ticket: &RelayTicket) -> io::Result<Self> {
        let mut ticket = ticket.clone();
        // A proxy may not have told the server that this WebSocket is encrypted.
        if self.transport().is_encrypted() {
            ticket.require_encryption();
        }
        let port = ticket.udp_port.ok_or(io::ErrorKind::NotFound)?;
        let mut place = Place::clone(&self.place);
        place.transport = if ticket.dtls {
            Transport::Dtls
        } else {
            Transport::Udp
        };
        if let Some(pin) = &ticket.certificate_sha256 {
            place.trust = Trust::pin(pin.parse().map_err(io::Error::other)?);
        }
        let mut candidates = Vec::from_iter(self.candidates().into_iter().rev());
        if let Some(host) = &ticket.udp_host {
            place.host = host.trim_matches(['[', ']']).into();
            candidates = look_up(&place.host, port)?;
        }
        candidates.iter_mut().for_each(|at| at.set_port(port));
        Ok(Self::new(place.into(), &candidates))
    }

    pub(super) fn is_websocket(&self) -> bool {
        is_websocket(self.place.transport)
    }

    /// The name or address that was dialled.
    pub fn host(&self) -> &str {
        &self.place.host
    }

    /// A WebSocket's path and query.
    pub fn target(&self) -> &str {
        &self.place.target
    }

    /// Whom to believe, if the transport is encrypted.
    pub fn trust(&self) -> Option<&Trust> {
        self.place
            .transport
            .is_encrypted()
            .then_some(&self.place.trust)
    }

    /// The host and port, as a `Host` header has them.
    pub fn authority(&self) -> String {
        let (host, port) = (&self.place.host, self.candidates[0].port());
        match host.contains(':') {
            true => format!("[{host}]:{port}"),
            false => format!("{host}:{port}"),
        }
    }

    /// The addresses to try, as a stack with the one that last answered on top.
    pub fn candidates(&self) -> Vec<SocketAddr> {
        let mut candidates = self.candidates.to_vec();
        candidates.rotate_left(self.last_good.load(Relaxed));
        candidates.reverse();
        candidates
    }

    pub(super) fn answered_at(&self, address: SocketAddr) {
        let index = self.candidates.iter().position(|&at| at == address);
        self.last_good.store(index.unwrap_or(0), Relaxed);
    }

    /// Names this server in an error.
    pub(super) fn blame(&self, error: io::Error) -> io::Error {
        io::Error::new(error.kind(), format!("{self}: {error}"))
    }
}

/// The query is left out, since it may hold a secret.
impl fmt::Display for Remote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let path = match self.is_websocket() {
            true => cut(self.target(), '?').0,
            false => "",
        };
        write!(f, "{}://{}{path}", self.transport(), self.authority())
    }
}
