#![doc = include_str!("guide.md")]
#![forbid(unsafe_code)]
// The clients share modules with the server, and use only part of them.
#![cfg_attr(not(feature = "server"), allow(dead_code, unused_imports))]

#[cfg(feature = "server")]
pub mod backend;
#[cfg(feature = "server")]
pub mod cluster;
mod collections;
#[cfg(feature = "server")]
pub mod config;
mod config_error;
mod counter_set;
pub mod crossplay;
mod limits;
#[cfg(feature = "server")]
pub mod metrics;
pub mod neon;
mod peer;
mod random;
mod redial;
pub mod rooms;
mod secret;
#[cfg(feature = "server")]
mod server;
#[cfg(feature = "sim")]
pub mod sim;
mod time;
mod token;
mod websocket;

#[cfg(feature = "server")]
pub use config::Config;
pub use config_error::ConfigError;
pub use counter_set::{CounterSet, Label};
pub use limits::Network;
pub use peer::{Peer, Transport};
pub use random::Seed;
#[cfg(feature = "server")]
pub use server::{
    Action, Actions, Counters, Event, Game, GameError, GameId, Server, SpentToken, StoreCounters,
    UdpEndpoint,
};
pub use time::{Clock, Time};
pub use websocket::{Closure, ConnId, Frame, Route, Upgrade};
