//! A whole Neon relay on one blocking socket: `cargo run -p lanternfish-core --example relay [ADDRESS]`
#![allow(clippy::disallowed_types, reason = "a driver is where I/O belongs")]

use std::error::Error;
use std::net::UdpSocket;
use std::time::{Duration, Instant, UNIX_EPOCH};

use lanternfish_core::{Action, Config, Seed, Server, Time};

fn main() -> Result<(), Box<dyn Error>> {
    let socket = UdpSocket::bind(std::env::args().nth(1).unwrap_or("127.0.0.1:7777".into()))?;
    println!("relaying on {}", socket.local_addr()?);

    let mut seed = Seed::default();
    getrandom::fill(&mut seed).map_err(|error| error.to_string())?;
    let start = Instant::now();
    let now = || Time::from(start.elapsed());
    let mut server = Server::new(Config::default(), seed, now(), UNIX_EPOCH.elapsed()?)?;

    let mut act = |action: Action<'_>| match action {
        Action::Datagram { to, bytes } => {
            for peer in to {
                // A datagram that cannot be sent is lost, like any other.
                let _ = socket.send_to(bytes, peer.remote());
            }
        }
        Action::Event(event) => eprintln!("{event:?}"),
        _ => {}
    };

    let mut buffer = vec![0; 65_536];
    loop {
        let wait = server.poll_timeout().map(|due| due.since(now()));
        if wait == Some(Duration::ZERO) {
            server.handle_timeout(now(), &mut act);
            continue;
        }
        socket.set_read_timeout(wait)?;
        // An error is the timeout, or word that some peer has gone. Neither stops a relay.
        if let Ok((length, from)) = socket.recv_from(&mut buffer) {
            server.handle_datagram(now(), from.into(), &buffer[..length], &mut act);
        }
    }
}
