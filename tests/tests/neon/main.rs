//! The makers' own Neon library, `qti-neon`, against our relay, host and client.
#![cfg(feature = "outside")]

mod guarantees;
mod mixes;
mod ours;
mod peer;
mod wire_tap;
