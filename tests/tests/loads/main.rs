//! One client against the rest, on a real process with default settings and 1 GiB of memory. No
//! bystander may be closed, and the process must stay under 80 MiB. Each test prints the delay in an
//! unrelated room, which makes them a benchmark too: see docs/performance.md.
#![cfg(all(feature = "outside", target_os = "linux"))]

#[allow(dead_code, reason = "the cluster's tests use the rest")]
#[path = "../cluster/cluster.rs"]
mod cluster;
mod forwarded;
mod handshakes;
mod harness;
mod messages;
#[allow(dead_code, reason = "the server's tests use the rest")]
#[path = "../server/peers.rs"]
mod peers;
