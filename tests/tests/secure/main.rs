//! DTLS and TLS over real sockets, on both drivers.

mod editing_proxy;
mod handshakes;
#[cfg(feature = "outside")]
mod openssl_files;
#[cfg(feature = "outside")]
mod outside_peers;
#[allow(
    dead_code,
    unused_imports,
    unused_macros,
    reason = "the clients' tests use the rest"
)]
#[path = "../clients/players.rs"]
mod players;
mod relay;
#[allow(dead_code, unused_imports, reason = "the clients' tests use the rest")]
#[path = "../clients/support.rs"]
mod support;
mod tickets;
