//! Our hosts and clients against our server, each on both drivers.

mod addresses;
mod links;
mod neon;
mod rooms;
mod support;
