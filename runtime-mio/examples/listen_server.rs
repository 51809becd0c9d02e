//! A listen server: the relay and the host of session 1 share one thread, the game's own.
//!
//! `cargo run -p lanternfish-mio --example listen_server [ADDRESS]`, then `lanternfish join`.

use std::error::Error;
use std::time::Duration;

use lanternfish_mio::neon::{Event, HostConfig};
use lanternfish_mio::{Host, LocalServer, Settings};

const GREETING: u8 = 0x10;

fn main() -> Result<(), Box<dyn Error>> {
    let mut settings = Settings::default();
    if let Some(address) = std::env::args().nth(1) {
        settings.udp = address.parse()?;
    }
    settings.http.set_port(0);
    settings.workers = 1;
    // Players cannot open sessions of their own on this machine.
    settings.config.neon.max_sessions = 1;
    let mut relay = LocalServer::bind(settings)?;
    let address = relay.handle().udp_addr();

    // The host is a peer like any other. On a wildcard address, it too must dial a real one.
    let mut local = address;
    if address.ip().is_unspecified() {
        local.set_ip([127, 0, 0, 1].into());
    }
    let mut host = Host::connect(&local.into(), HostConfig::new(1))?;

    // A game that draws frames would pass a zero timeout, several times a frame.
    while relay.poll(Some(Duration::from_millis(4))) {
        while let Some(event) = host.poll()? {
            match event {
                Event::Connected { .. } => println!("hosting on {address}"),
                Event::Joined { id, name } => {
                    host.send(id, GREETING, format!("Welcome, {name}").as_bytes())?
                }
                Event::Closed(reason) => return Err(reason.into()),
                _ => {}
            }
        }
    }
    Ok(())
}
