//! Lanternfish on mio.

mod client;

pub use client::*;
