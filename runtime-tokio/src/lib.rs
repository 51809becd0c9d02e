//! Lanternfish on tokio.

mod client;

pub use client::*;
