//! The cross-play client against the server, in memory.

mod messages;
mod paths;
mod room;
mod world;
