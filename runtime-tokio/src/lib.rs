//! Lanternfish on tokio.

mod client;
mod reactor;
mod server;

pub use client::*;
pub use lanternfish_runtime::server::{Error as ServerError, Events, Handle, Settings};
pub use reactor::{TokioReactor, TokioSocket};
pub use server::spawn;
