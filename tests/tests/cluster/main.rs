//! Three `lanternfish` processes on a real NATS server, with stock Neon peers and the official
//! rooms client spread across them.
#![cfg(all(feature = "outside", unix))]

mod access;
mod cluster;
mod failures;
mod playing;
