//! The Signal Fish rooms protocol: its messages ([`wire`]), a [`Client`], and what a
//! [`Server`](crate::Server) reports of its rooms.

mod client;
mod report;
mod status;
pub mod wire;

pub use client::{
    Client, ClientCloseReason, ClientConfig, ClientError, ClientEvent, Credentials,
    CredentialsError, Member, RequestError, RequestId, RoomView, Transmit,
};
pub use report::{JoinAttempt, PlanKind, ServerCloseReason, ServerCounters, ServerEvent};
pub use status::{ConnectionStatus, PlayerStatus, RoomStatus};
