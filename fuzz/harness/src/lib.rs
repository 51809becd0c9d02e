//! One module for each fuzz target. Its `run` takes any bytes, and panics on a finding.

pub mod dtls;
pub mod http;
pub mod message_pack;
pub mod neon;
mod room;
pub mod rooms_json;
pub mod scenario;
pub mod stored_game;
pub mod transport;
pub mod websocket;
pub mod xdp_frame;

use std::time::Duration;

use lanternfish_core::{Config, Server, Time};

fn server() -> Server {
    Server::new(Config::default(), [7; 32], Time::ZERO, Duration::ZERO).expect("valid defaults")
}

/// Splits the input into pieces, each behind a byte that gives its length.
fn pieces(mut input: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let len = usize::from(*input.split_off_first()?);
        input.split_off(..len.min(input.len()))
    })
}

/// Lets time pass until the server wants no more of it. By then it must have forgotten everyone.
fn assert_forgets(server: &mut Server, mut now: Time) {
    while let Some(at) = server.poll_timeout() {
        now = now.max(at);
        server.handle_timeout(now, &mut |_| ());
    }
    assert_eq!(server.entries(), 0, "entries outlive every timer");
}
