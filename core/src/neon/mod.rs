//! The Neon protocol: a relay, one host and up to 253 clients, over UDP.
//!
//! The relay is part of [`Server`](crate::Server). A game embeds a [`Host`] or a [`Client`], and
//! drives either through [`Endpoint`].

mod endpoint;
mod relay;
pub mod wire;

pub use endpoint::{
    Applicant, Client, ClientConfig, CloseReason, Credentials, Endpoint, Event, Host, HostConfig,
    SendError, Timing, Transmit,
};
pub(crate) use endpoint::{Outbox, RoundTrip};
pub(crate) use relay::Relay;
pub use relay::{
    Departure, DropReason, Inspected, Refusal, RelayConfig, RelayCounters, RelayEvent, SeatStatus,
    SessionStatus,
};
pub use wire::{EVERYONE, FIRST_GAME_TYPE, HOST, PacketType, SessionConfig};
