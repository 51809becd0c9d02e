//! Our hosts and clients against our server, each on both drivers.

mod addresses;
mod crossplay;
mod direct;
mod links;
mod members;
mod neon;
mod players;
mod rooms;
mod support;
