//! The official Signal Fish client, unchanged, against the server on every driver.
//!
//! The client checks order, rosters, plans and stamps itself. Any `ProtocolViolation` or
//! `DecodeFailed` that it reports fails the test.

mod plans;
mod relay;
mod spectators;
