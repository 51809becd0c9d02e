//! The examples and the C API, as their users meet them.

mod c_api;
mod c_player;
#[cfg(feature = "outside")]
mod c_programs;
mod examples;
mod generated;
