//! Hosts and clients that are driven alike, whether they are stock or ours.

use std::net::SocketAddr;

use lanternfish_tests::Program;

pub const SESSION: i32 = 7;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Make {
    Ours,
    Stock,
}

/// A host that has registered.
pub fn host(make: Make, relay: SocketAddr) -> Program {
    let host = match make {
        Make::Ours => {
            Program::in_thread(move |commands, lines| crate::ours::host(relay, &commands, &lines))
        }
        Make::Stock => Program::stock(&format!("host {relay} {SESSION}")),
    };
    host.expect("connected 1");
    host
}

/// A client that has started to join.
pub fn client(make: Make, relay: SocketAddr, name: &'static str) -> Program {
    match make {
        Make::Ours => Program::in_thread(move |commands, lines| {
            crate::ours::client(relay, name, &commands, &lines)
        }),
        Make::Stock => Program::stock(&format!("client {relay} {SESSION} {name}")),
    }
}
