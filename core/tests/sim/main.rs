//! The simulator, and the faults that it has found.

mod found;
mod games;
mod scenarios;

use std::time::Duration;

use lanternfish_core::neon::{Client, ClientConfig, Host, HostConfig};
use lanternfish_core::sim::{Handle, Simulation};

const RELIABLE: u8 = 0x20;
const SECOND: Duration = Duration::from_secs(1);

/// A host and its clients, seated under the ids from 2 up.
fn session<const N: usize>(names: [&str; N]) -> (Simulation, Handle<Host>, [Handle<Client>; N]) {
    let mut sim = Simulation::new(1);
    let mut config = HostConfig::new(1);
    config.reliable_types = vec![RELIABLE];
    let host = sim.add_host(config).unwrap();
    sim.run_for(SECOND).unwrap();
    let clients = names.map(|name| {
        let mut config = ClientConfig::new(1, name);
        config.reliable_types = vec![RELIABLE];
        let client = sim.add_client(config).unwrap();
        sim.run_for(SECOND).unwrap();
        client
    });
    (sim, host, clients)
}
