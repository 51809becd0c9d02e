//! The cross-play client against the server, in memory.

mod absence;
mod leaving;
mod links;
mod lobby;
mod messages;
mod paths;
mod requests;
mod room;
mod world;
