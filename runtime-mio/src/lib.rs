//! Lanternfish for a game's own loop, with sockets, DTLS and TLS, and no async runtime.
//!
//! | To | Use |
//! |---|---|
//! | Play in a room that browsers can join | [`Player`] |
//! | Host or join a Neon session | [`Host`], [`Client`] |
//! | Speak the rooms protocol alone | [`RoomsClient`] |
//! | Run the server | [`spawn`] on threads, or [`LocalServer`] on yours; then its [`Handle`] |
//!
//! Each of the other clients is a [`Polled`], and has the methods of [`Standalone`] and of its state machine.
//! Settings and events are those of `lanternfish-core`, whose modules are exported here too.
//!
//! A game that only plays leaves the server out with `default-features = false, features = ["dtls"]`.

mod client;
mod player;
mod reactor;
#[cfg(feature = "server")]
mod server;

pub use client::*;
pub use lanternfish_core::{
    ConfigError, CounterSet, Label, Peer, Transport, crossplay, neon, rooms,
};
pub use lanternfish_runtime::client::{Remote, Standalone};
pub use lanternfish_runtime::secure::{FingerprintError, PemError};
#[cfg(feature = "state")]
pub use lanternfish_runtime::server::StateFolder;
pub use player::Player;
pub use reactor::{MioReactor, MioSocket};
#[cfg(feature = "server")]
pub use {
    lanternfish_core::{Config, Event, Server, backend, config},
    lanternfish_runtime::secure::{DtlsCounters, Identity},
    lanternfish_runtime::server::{Broker, Change, Count, Counters, Routes, Store},
    lanternfish_runtime::server::{Error as ServerError, Events, Handle, Settings},
    lanternfish_runtime::{http, xdp::XdpMode},
    server::{LocalServer, spawn},
};
