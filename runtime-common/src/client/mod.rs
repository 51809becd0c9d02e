//! Hosts and clients over any [`Reactor`](crate::reactor::Reactor), in three layers.
//!
//! - A link ([`NeonLink`], [`WebSocketLink`]) is one socket with its handshakes.
//! - A [`Connection`] joins one of the core's state machines to link after link. Any number of
//!   links and connections can share a reactor and its [`Context`].
//! - A [`Standalone`] is one connection with a reactor to itself. A driver adds only the waiting.

mod address;
mod connection;
mod context;
mod crossplay;
mod datagram;
mod neon;
mod neon_link;
mod player;
mod player_methods;
mod remote;
mod room_list;
mod room_socket;
mod rooms;
mod stream;
#[cfg(feature = "webrtc")]
mod webrtc;
mod websocket;

pub use address::{Address, AddressError};
pub use connection::{Connection, Standalone};
pub use context::Context;
pub use crossplay::PlayerConnection;
pub use neon::{Entry, NeonConnection, NeonRole};
pub use neon_link::NeonLink;
pub use remote::Remote;
pub use rooms::{RoomsConnection, RoomsEvent};
pub use websocket::{ClosedByServer, WebSocketLink};
#[doc(hidden)]
pub use {
    player::{Goodbye, PlayerHandle},
    player_methods::names,
    room_list::room_page,
};
