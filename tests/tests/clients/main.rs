//! Our hosts and clients against our server, each on both drivers.

mod addresses;
mod crossplay;
mod links;
mod neon;
mod rooms;
mod support;
