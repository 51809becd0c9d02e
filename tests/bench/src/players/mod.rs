//! Players for the servers that speak neither Neon nor the rooms protocol.

mod bare;
mod pubsub;
mod turn;

use std::io::{self, Read};
use std::net::{Ipv4Addr, SocketAddr, UdpSocket};

use anyhow::Result;
pub use bare::BarePlayer;
use lanternfish_load::Context;
use lanternfish_mio::{MioReactor, MioSocket};
use lanternfish_runtime::reactor::{Direction, Progress, Reactor, Source, Token};
pub use pubsub::Subscriber;
use socket2::SockRef;
pub use turn::{PASSWORD, REALM, TurnPlayer, TurnServer, USER};

/// A connected UDP socket, set up and read as our own clients' are.
struct Datagrams {
    socket: MioSocket,
    packet: Vec<u8>,
    largest: usize,
}

impl Datagrams {
    /// A blocking socket.
    fn dial(server: SocketAddr) -> io::Result<UdpSocket> {
        let socket = UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0))?;
        SockRef::from(&socket).set_recv_buffer_size(2 << 20)?;
        socket.connect(server)?;
        Ok(socket)
    }

    /// `largest` is the longest datagram that will arrive.
    fn watch(cx: &mut Context, socket: UdpSocket, token: Token, largest: usize) -> Result<Self> {
        socket.set_nonblocking(true)?;
        Ok(Self {
            socket: cx.reactor.register(Source::Udp(socket), token)?,
            packet: Vec::new(),
            largest,
        })
    }

    fn send(&mut self, parts: &[&[u8]]) -> Result<()> {
        self.packet.clear();
        parts
            .iter()
            .for_each(|part| self.packet.extend_from_slice(part));
        MioReactor::socket(&self.socket).send(&self.packet)?;
        Ok(())
    }

    fn read(&mut self, cx: &mut Context, mut deliver: impl FnMut(&[u8])) -> Result<()> {
        self.packet.resize(self.largest, 0);
        loop {
            let read = cx
                .reactor
                .try_io(&mut self.socket, Direction::Read, |socket| {
                    let value = (&*socket).read(&mut self.packet)?;
                    Ok(Progress {
                        value,
                        exhausted: false,
                    })
                });
            match read {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => return Ok(()),
                read => deliver(&self.packet[..read?]),
            }
        }
    }
}
