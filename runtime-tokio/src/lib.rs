//! Lanternfish on tokio.

mod client;
mod reactor;

pub use client::*;
pub use reactor::{TokioReactor, TokioSocket};
