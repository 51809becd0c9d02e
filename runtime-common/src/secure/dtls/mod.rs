//! DTLS 1.2 with ECDHE and AES-128-GCM.
//!
//! `rtc-dtls` runs each handshake, and only `handshake`, `provider` and `rewrite` know of it.
//! Before it stands a cookie exchange that keeps no state (`hello`). After it, the agreed keys
//! move to a `Session`, which protects records in place at a tenth of the memory.

#[cfg(feature = "server")]
mod associations;
mod client;
mod counters;
mod handshake;
mod hello;
#[cfg(feature = "server")]
mod pending;
mod provider;
mod record;
mod rewrite;
#[cfg(feature = "server")]
mod server;
mod session;

pub use client::DtlsClient;
pub use counters::{DtlsCounters, DtlsDrop, HandshakeStep};
#[cfg(feature = "server")]
pub use server::{DtlsLimits, DtlsOutput, DtlsServer};
pub use session::{DTLS_OVERHEAD, MAX_DTLS_PACKET};

/// Whether a datagram is DTLS, on a port that also carries Neon packets and STUN.
#[inline]
pub fn is_dtls(datagram: &[u8]) -> bool {
    matches!(datagram.first(), Some(0x14..=0x17 | 0x20..=0x3F))
}
