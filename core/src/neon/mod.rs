//! The Neon protocol: a relay, one host and up to 253 clients, over UDP.
//!
//! The relay is part of [`Server`](crate::Server). A game embeds a [`Host`] or a [`Client`], and
//! drives either through [`Endpoint`].

mod endpoint;
mod relay_config;
mod report;
pub mod wire;

pub use endpoint::{
    Client, ClientConfig, CloseReason, Credentials, Endpoint, Event, Host, HostConfig, PendingJoin,
    SendError, Timing, Transmit,
};
pub use relay_config::RelayConfig;
pub use report::{
    Departure, DropReason, Inspected, Refusal, RelayCounters, RelayEvent, SeatStatus, SessionStatus,
};
pub use wire::{EVERYONE, FIRST_GAME_TYPE, HOST, PacketType, SessionConfig};
