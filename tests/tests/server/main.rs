//! The server's I/O over real sockets, on every driver.

mod allocation;
mod frames;
mod http;
mod lifecycle;
mod order;
mod peers;
mod proxies;
mod stun;
mod udp;
#[cfg(target_os = "linux")]
mod xdp;
