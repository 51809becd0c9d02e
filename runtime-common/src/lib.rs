//! What both Lanternfish drivers need that is not an event loop.
//!
//! Games and servers use `lanternfish-mio` or `lanternfish-tokio`, which export all that they need from
//! here. Depend on this crate only to write a driver for another event loop.
//!
//! [`server`] and [`client`] hold the I/O logic, written once over [`reactor`]. The other modules
//! turn bytes into messages and back.

// The clients share modules with the server, and use only part of them.
#![cfg_attr(not(feature = "server"), allow(dead_code, unused_imports))]

pub mod client;
#[cfg(feature = "server")]
pub mod http;
pub mod reactor;
pub mod secure;
#[cfg(feature = "server")]
pub mod server;
#[cfg(feature = "server")]
pub mod stun;
#[cfg(feature = "server")]
mod udp;
pub mod websocket;
#[cfg(feature = "server")]
pub mod xdp;

use std::io;
use std::net::SocketAddr;

use socket2::{Domain, Socket, Type};

/// A non-blocking socket to bind to `address`. On IPv6 it also serves IPv4.
fn server_socket(address: SocketAddr, kind: Type) -> io::Result<Socket> {
    let socket = Socket::new(Domain::for_address(address), kind, None)?;
    if address.is_ipv6() {
        socket.set_only_v6(false)?;
    }
    socket.set_nonblocking(true)?;
    Ok(socket)
}

/// Empties a buffer for its next use, and gives back what only a past burst needed.
fn recycle<T>(buffer: &mut Vec<T>) {
    const ALWAYS_KEPT: usize = 4 << 20;
    let (used, capacity) = (buffer.len(), buffer.capacity());
    buffer.clear();
    if capacity * size_of::<T>() > ALWAYS_KEPT && used < capacity / 8 {
        buffer.shrink_to(capacity / 2);
    }
}
