//! The server's I/O over real sockets, on every driver.

mod allocation;
mod frames;
#[cfg(all(feature = "outside", target_os = "linux"))]
mod haproxy;
mod http;
mod lifecycle;
mod order;
mod peers;
mod proxies;
mod store;
mod stun;
mod udp;
#[cfg(target_os = "linux")]
mod xdp;
