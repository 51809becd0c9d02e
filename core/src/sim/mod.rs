//! A deterministic simulator: the real server, hosts and clients on a virtual clock and network.
//!
//! Put a game on a [`Simulation`], break its network, and see what the players end up with. Every
//! [`Rule`] is checked as it runs, and the same seed gives the same run.
//!
//! ```
//! use std::time::Duration;
//!
//! use lanternfish_core::neon::{ClientConfig, Endpoint, HostConfig};
//! use lanternfish_core::sim::{Fault, Simulation};
//!
//! let mut sim = Simulation::new(7);
//! let host = sim.add_host(HostConfig::new(1))?;
//! sim.run_for(Duration::from_secs(1))?;
//! let ada = sim.add_client(ClientConfig::new(1, "Ada"))?;
//! sim.run_for(Duration::from_secs(1))?;
//!
//! sim.inject(ada, Fault::Roam);
//! sim.run_for(Duration::from_secs(30))?;
//! assert_eq!(sim[host].clients().collect::<Vec<_>>(), [(2, "Ada")]);
//! assert!(!sim[ada].is_closed());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! A [`Scenario`] is a whole run made up from a seed, with its own peers and faults.

mod actors;
mod broker;
mod check;
mod disk;
mod driver;
mod faults;
mod network;
mod program;
mod random;
mod scenario;
mod service;
mod simulation;
mod trace;

pub use check::{Rule, Violation};
pub use faults::{Conditions, Fault};
pub use program::{Player, RoomsPeer};
pub use scenario::{Report, Scenario};
pub use simulation::{Handle, Simulation};
