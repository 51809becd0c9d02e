//! What an engine can see of its server: each packet, and the counters.

use std::ffi::{CString, c_char, c_void};

use lanternfish_core::Counters;
use lanternfish_core::neon::Inspected;
use lanternfish_core::neon::wire::{Body, HEADER_LEN};

use crate::server_types::LfPeer;

/// A Neon packet that is about to be acted on. It and its payload last only until the callback returns.
#[repr(C)]
pub struct LfPacket {
    /// Where it came from. From a WebSocket, only `ip` is set.
    pub peer: LfPeer,
    /// Whether it came on a WebSocket.
    pub on_websocket: bool,
    /// That WebSocket.
    pub connection: u64,
    /// The session in which its source has a seat, negative for a room's; or 0 for a stranger.
    pub session: i32,
    /// Its type. The game's own are 0x10 and above.
    pub packet_type: u8,
    /// Its sender's id, which has been checked unless the packet asks for a seat.
    pub sender: u8,
    /// Its recipient's id, or `LF_EVERYONE`.
    pub destination: u8,
    /// The sender's counter, which wraps.
    pub sequence: u16,
    /// What follows the header. Below type 0x10 it may hold a token.
    pub payload: *const u8,
    /// Its length.
    pub length: usize,
}

/// Returns whether a packet may pass. It must not throw, and calls on the server fail while it runs.
pub type LfOnPacket =
    Option<unsafe extern "C" fn(user: *mut c_void, packet: *const LfPacket) -> bool>;

/// Takes one counter. Its name lasts only until the callback returns. It must not throw.
pub type LfOnCounter =
    Option<unsafe extern "C" fn(user: *mut c_void, name: *const c_char, value: u64)>;

/// A packet filter that shows each packet to `judge` as C sees it.
pub(crate) fn filter(judge: impl Fn(&LfPacket) -> bool) -> impl FnMut(&Inspected<'_>) -> bool {
    let mut buffer = Vec::new();
    move |&Inspected {
              from,
              session,
              packet,
              ..
          }| {
        let payload = if let Body::Game { payload, .. } = packet.body {
            payload
        } else {
            buffer.clear();
            packet.write(&mut buffer);
            &buffer[HEADER_LEN..]
        };
        judge(&LfPacket {
            peer: from.into(),
            on_websocket: from.conn().is_some(),
            connection: from.conn().map_or(0, |conn| conn.0),
            session: session.unwrap_or(0),
            packet_type: packet.body.packet_type(),
            sender: packet.sender,
            destination: packet.destination,
            sequence: packet.sequence,
            payload: payload.as_ptr(),
            length: payload.len(),
        })
    }
}

/// Every counter, named by its path in [`Counters`] and its label.
pub(crate) fn named(counters: &Counters) -> impl Iterator<Item = (CString, u64)> {
    let samples = counters.metrics().into_iter().flat_map(|it| it.samples);
    samples.map(|it| (CString::new(it.path).unwrap_or_default(), it.value))
}
