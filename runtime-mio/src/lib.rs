//! Lanternfish on mio.

mod client;
mod reactor;
mod server;

pub use client::*;
pub use lanternfish_runtime::server::{Error as ServerError, Events, Handle, Settings};
pub use reactor::{MioReactor, MioSocket};
pub use server::{LocalServer, spawn};
