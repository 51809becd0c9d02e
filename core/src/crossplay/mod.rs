//! A player in a room that browsers and native builds share.
//!
//! [`Client`] keeps a seat in the room over a WebSocket, and a seat in the room's Neon session over
//! the best path that works. Either may be lost and restored without the game doing anything.

mod client;
mod peers;
mod receiver;
mod requests;
mod seat;
mod sender;
pub mod transport;
mod types;
#[cfg(test)]
mod vectors;
mod wire;

pub use client::Client;
pub use types::{ClientConfig, CloseReason, Event, Path, Peer, SendError, To, Transmit};
pub use wire::{MAX_RELIABLE_LEN, MAX_UNRELIABLE_LEN};
