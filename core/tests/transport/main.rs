//! The transport between members, on simulated links and a virtual clock.

mod delivery;
mod network;
mod speed;
mod vectors;
