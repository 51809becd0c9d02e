//! The rooms protocol, through the public `Server` and `Client`.

mod authentication;
mod client;
mod cost;
mod crossplay;
mod delivery;
mod fairness;
mod game_data;
mod golden;
mod invariants;
mod joining;
mod keeping;
mod links;
mod liveness;
mod lobby;
mod members;
mod plans;
mod reconnection;
mod replay;
mod round_trip;
mod settings;
mod stored;
mod watching;
mod world;
