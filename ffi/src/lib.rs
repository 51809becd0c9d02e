//! The C API, whose reference is `include/lanternfish.h`. Rust programs use the other crates.
//!
//! # Safety
//!
//! Every function has the same contract: each pointer is null, or valid for the length of the call,
//! and a handle is not used after it is freed. Optional references stand for single values, so null
//! is refused in safe code.

#![expect(
    unsafe_code,
    unsafe_op_in_unsafe_fn,
    clippy::missing_safety_doc,
    reason = "one contract covers every function, and is all that their bodies rely on"
)]

mod arguments;
mod driven;
mod event;
mod handle;
mod join;
mod json;
mod neon;
mod neon_config;
#[cfg(feature = "server")]
mod observe;
mod output;
mod player;
mod reason;
mod room;
mod rooms;
#[cfg(feature = "server")]
mod server;
#[cfg(feature = "server")]
mod server_types;
mod status;

pub use driven::LfRemote;
pub use event::*;
pub use join::{LfApp, LfDirect, LfJoin};
pub use json::*;
pub use neon::*;
pub use neon_config::*;
#[cfg(feature = "server")]
pub use observe::{LfOnCounter, LfOnPacket, LfPacket};
pub use output::{LF_MAX_BUFFER, LfBuffer, LfTransmit};
pub use player::*;
pub use reason::LfReason;
pub use room::*;
pub use rooms::*;
#[cfg(feature = "server")]
pub use server::*;
#[cfg(feature = "server")]
pub use server_types::*;
pub use status::{LF_VERSION, Lf, lf_last_error, lf_version};
