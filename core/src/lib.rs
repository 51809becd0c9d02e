#![doc = include_str!("guide.md")]
#![forbid(unsafe_code)]

pub mod backend;
pub mod cluster;
mod collections;
pub mod config;
mod counter_set;
pub mod crossplay;
mod limits;
pub mod metrics;
pub mod neon;
mod peer;
mod random;
pub mod rooms;
mod server;
#[cfg(feature = "sim")]
pub mod sim;
mod time;
mod token;
mod websocket;

pub use config::{Config, ConfigError};
pub use counter_set::{CounterSet, Label};
pub use peer::{Peer, Transport};
pub use random::Seed;
pub use server::{
    Action, Actions, Counters, Event, Game, GameError, GameId, Server, SpentToken, StoreCounters,
    UdpEndpoint,
};
pub use time::{Clock, Time};
pub use websocket::{Closure, ConnId, Frame, Route, Upgrade};
