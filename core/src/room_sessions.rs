//! The seam between the two protocols: what rooms ask of the relay for cross-play.

use crate::{Actions, Time};

/// How players reach the server's UDP port. It goes into their tickets and ICE server lists.
#[derive(Clone, Debug, Default, Eq, PartialEq)]
pub struct UdpEndpoint {
    /// The public name or address, if it is not the one that players dial for WebSockets.
    pub host: Option<String>,
    /// The public port.
    pub port: u16,
    /// Whether players must use DTLS.
    pub dtls: bool,
    /// The SHA-256 of the server's certificate, for players to pin.
    pub certificate_sha256: Option<[u8; 32]>,
}

/// Neon sessions that belong to rooms. The server admits to them, and their ids are negative.
pub(crate) trait RoomSessions {
    /// Creates an empty session.
    fn open(&mut self) -> i32;

    /// Gives `client` (2 to 254) a seat and returns the token that redeems it. Earlier tokens for
    /// the seat are void.
    fn issue(&mut self, session: i32, client: u8) -> u64;

    /// Voids the seat and tells the rest of the session that `client` left.
    fn revoke(&mut self, now: Time, session: i32, client: u8, actions: &mut Actions<'_>);

    /// Chooses who receives packets addressed to the host.
    fn set_host(&mut self, session: i32, client: u8);

    /// Forgets the session and any seats left in it.
    fn close(&mut self, session: i32);
}
