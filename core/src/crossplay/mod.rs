//! A player in a room that browsers and native builds share.
//!
//! [`Client`] keeps a seat in the room over a WebSocket, and reaches the room's Neon session over
//! the best path that works. Either may be lost and restored without the game doing anything.

mod changes;
mod client;
mod config;
mod event;
mod host;
mod inbox;
mod leaving;
mod links;
mod lobby;
mod messages;
mod paths;
mod requests;
mod room;
pub mod transport;
mod types;

pub use client::Client;
pub use config::ClientConfig;
pub use event::{CloseReason, Event};
pub use links::{Direct, LinkTransmit, Signal};
pub use lobby::{RoomPage, RoomQuery};
pub use transport::{
    CHANNELS, MAX_BACKLOG, MAX_RELIABLE_LEN, MAX_UNRELIABLE_LEN, Peer, PeerPath, Progress,
    Reliability, SendError, SendOptions,
};
pub use types::{Path, To, Transmit};

pub use crate::rooms::wire::{Activity, Properties};
pub use crate::rooms::{ClientError, Credentials, Member, RequestError, RequestId, RoomView};
