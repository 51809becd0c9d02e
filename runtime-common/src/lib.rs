//! What both Lanternfish drivers need that is not an event loop.

pub mod client;
pub mod secure;
