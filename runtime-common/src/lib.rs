//! What both Lanternfish drivers need that is not an event loop.

pub mod client;
pub mod reactor;
pub mod secure;
pub mod websocket;
