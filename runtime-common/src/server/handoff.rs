//! Giving a connection to the application, for requests that have a body or take time to answer.

use std::net::TcpStream;
use std::sync::Arc;

use crate::http::{Request, Response};
use crate::secure::Tls;

/// Sees the head of each request, whatever its method, before the server's own routes do. It runs on
/// a worker, so it must not block. What it claims is refused over plaintext as the other routes are.
pub type Handoff = Arc<dyn Fn(&Request) -> Option<Claim> + Send + Sync>;

/// What a [`Handoff`] wants done with a request.
pub enum Claim {
    /// Answer with this.
    Respond(Response),
    /// Give the connection to this, which must not block. The server's limits and timeouts no longer
    /// apply to it, so authenticate the request first.
    Take(Box<dyn FnOnce(Detached) + Send>),
}

/// A connection that a worker has let go of.
#[non_exhaustive]
pub struct Detached {
    /// It is non-blocking.
    pub stream: TcpStream,
    /// Its TLS, past the handshake, if it is encrypted.
    pub tls: Option<Box<Tls>>,
    /// All that has been read, decrypted: the request's head, and perhaps more.
    pub received: Vec<u8>,
    /// What must be written first, as it is.
    pub unsent: Vec<u8>,
}
