//! The simulator, and the faults that it has found.

mod found;
mod found_members;
mod games;
mod scenarios;

use std::time::Duration;

use lanternfish_core::crossplay;
use lanternfish_core::neon::{Client, ClientConfig, Host, HostConfig};
use lanternfish_core::sim::{Handle, Player, Simulation};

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

/// Cross-play clients in one room, of which the first is the host.
fn room<const N: usize>(names: [&str; N]) -> (Simulation, [Handle<Player>; N]) {
    let (mut sim, mut code) = (Simulation::new(1), None::<String>);
    let players = names.map(|name| {
        let config = match &code {
            Some(code) => crossplay::ClientConfig::join("game", code, name),
            None => crossplay::ClientConfig::create("game", name),
        };
        let player = sim.add_player(config).unwrap();
        sim.run_for(SECOND).unwrap();
        code = Some(sim[player].client.room().unwrap().code.clone());
        player
    });
    (sim, players)
}
