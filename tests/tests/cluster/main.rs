//! Three `lanternfish` processes on a real NATS server, with stock Neon peers, the official
//! rooms client and cross-play clients spread across them.
#![cfg(all(feature = "outside", unix))]

mod access;
mod cluster;
mod crossplay;
mod failures;
mod load;
mod playing;
mod replicated;
mod rolling;
