#![doc = include_str!("guide.md")]
#![forbid(unsafe_code)]

mod action;
pub mod cluster;
mod collections;
pub mod config;
pub mod crossplay;
mod limits;
pub mod neon;
mod peer;
mod random;
mod room_sessions;
pub mod rooms;
mod server;
#[cfg(feature = "sim")]
pub mod sim;
mod tally;
mod time;
mod websocket;

pub use action::{Action, Actions, Event};
pub use config::{Config, ConfigError};
pub use peer::{Peer, Transport};
pub use random::Seed;
pub use room_sessions::UdpEndpoint;
pub use server::{Counters, Server};
pub use tally::{Label, Tally};
pub use time::{Clock, Time};
pub use websocket::{Closure, ConnId, Frame, Route, Upgrade};
