//! One STUN Binding request: the smallest thing that the UDP port answers.

use std::io::ErrorKind;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs, UdpSocket};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use lanternfish_runtime::stun::is_stun;

use super::game::{Game, REPEAT_AFTER};

/// The type, an empty body's length, the magic cookie and a transaction id.
const REQUEST: &[u8; 20] = b"\x00\x01\x00\x00\x21\x12\xa4\x42lanternfish!";

/// The time that an answer took. The game's players stay in their room meanwhile.
pub fn ask(game: &mut Game, server: (&str, u16)) -> Result<Duration> {
    let server = server.to_socket_addrs()?.min_by_key(SocketAddr::is_ipv6);
    let server = server.context("the name has no address")?;
    let socket = match server {
        SocketAddr::V4(_) => UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0))?,
        SocketAddr::V6(_) => UdpSocket::bind((Ipv6Addr::UNSPECIFIED, 0))?,
    };
    socket.connect(server)?;
    socket.set_nonblocking(true)?;
    let (mut sent_at, mut answer) = (None::<Instant>, [0; 128]);
    game.wait_for(|_| {
        if sent_at.is_none_or(|at| at.elapsed() > REPEAT_AFTER) {
            socket.send(REQUEST)?;
            sent_at = Some(Instant::now());
        }
        match socket.recv(&mut answer) {
            Ok(len) => Ok(sent_at
                .filter(|_| is_stun(&answer[..len]))
                .map(|at| at.elapsed())),
            Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(None),
            Err(error) => Err(error.into()),
        }
    })
}
