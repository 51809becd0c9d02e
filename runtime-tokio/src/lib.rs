//! Lanternfish inside a tokio application, with sockets, DTLS and TLS.
//!
//! | To | Use |
//! |---|---|
//! | Play in a room that browsers can join | [`Player`] |
//! | Host or join a Neon session | [`Host`], [`Client`] |
//! | Speak the rooms protocol alone | [`RoomsClient`] |
//! | Run the server | [`spawn`], then its [`Handle`] |
//!
//! Each of the other clients is an [`Async`], and has the methods of [`Standalone`] and of its state machine.
//! Settings and events are those of `lanternfish-core`, whose modules are exported here too.

mod client;
mod player;
mod reactor;
mod server;

pub use client::*;
pub use lanternfish_core::{
    Config, ConfigError, CounterSet, Event, Label, Peer, Server, Transport,
};
pub use lanternfish_core::{backend, config, crossplay, neon, rooms};
pub use lanternfish_runtime::secure::{DtlsCounters, FingerprintError, Identity, PemError};
#[cfg(feature = "state")]
pub use lanternfish_runtime::server::StateFolder;
pub use lanternfish_runtime::server::{Broker, Change, Count, Counters, Routes, Store};
pub use lanternfish_runtime::server::{Error as ServerError, Events, Handle, Settings};
pub use lanternfish_runtime::{client::Remote, client::Standalone, http, xdp::XdpMode};
pub use player::Player;
pub use reactor::{TokioReactor, TokioSocket};
pub use server::spawn;
