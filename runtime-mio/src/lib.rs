//! Lanternfish on mio.

mod client;
mod reactor;

pub use client::*;
pub use reactor::{MioReactor, MioSocket};
