//! The messages of the rooms protocol, for both directions.
//!
//! Fields have the protocol's own names and order. Those that only one version has are optional,
//! and marked "v2" or "v3". A dotted name, such as `server.ping_timeout`, is a server's [setting](crate::config).
//!
//! Messages carry tokens and passwords, and so does their `Debug` output: do not log them whole.

mod bodies;
mod client;
mod connection_info;
mod envelope;
mod error_code;
mod game_data;
mod json;
mod links;
mod lobby;
mod member;
mod message_pack;
mod server;
mod types;

pub use bodies::*;
pub use client::{
    Authenticate, ClientMessage, JoinAsSpectator, JoinRoom, Moderation, Operation, Reconnect,
};
pub use connection_info::{ConnectionInfo, DirectEndpoint, RelayProtocol};
pub use envelope::DecodeError;
pub(crate) use envelope::{Decoded, decode};
pub use error_code::ErrorCode;
pub(crate) use game_data::write_client_text;
pub use game_data::{Class, Delivery, GameData, Payload, Stamp};
pub use json::Json;
pub(crate) use json::{MAX_PAYLOAD_DEPTH, validate as validate_json};
pub use links::*;
pub use lobby::*;
pub use member::*;
pub(crate) use message_pack::Converter;
pub use server::ServerMessage;
pub use types::*;
pub use uuid::Uuid;

/// The capability that allows [`ClientMessage::RoomOperation`].
pub const ROOM_OPERATION_IDS: &str = "room_operation_ids";
/// The capability that brings a room's Neon session, checkpoints and authority that migrates.
pub const CROSSPLAY: &str = "crossplay";
