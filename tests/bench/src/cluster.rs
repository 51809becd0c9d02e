//! Two nodes and their broker, all on the server's core and all counted.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use lanternfish_load::{
    Context, NeonPlayer, NeonServer, Payload, Player, RoomsPlayer, RoomsServer, Seat,
};
use lanternfish_mio::Address;
use lanternfish_runtime::reactor::Ready;
use tempfile::TempDir;

use crate::contender::Fixtures;
use crate::measure::{Sample, measure};
use crate::process::{Process, SERVER_CORE};
use crate::tables::{OURS, Protocol, Row};

/// Whom the players of a room dial, apart from the first, who dials its owner.
#[derive(Clone, Copy)]
pub enum Dial {
    Owner,
    OtherNode,
}

pub fn run(dial: Dial, row: &Row, length: Duration, fixtures: &mut Fixtures) -> Result<Sample> {
    let [broker, owner, other] =
        [(); 3].map(|()| SocketAddr::from((Ipv4Addr::LOCALHOST, fixtures.next_port())));
    let serve = |command: &[String], at: SocketAddr| {
        let patient = row.is_saturated();
        Process::serve(command, fixtures.path(), SERVER_CORE, patient, at.port())
    };
    let node = |at| {
        let mut command = OURS.1.command(at, row, fixtures)?;
        command.push(format!("--nats=nats://{broker}"));
        let process = serve(&command, at)?;
        wait_until_ready(at).map(|()| process)
    };
    let store = TempDir::new()?;
    let (port, folder) = (broker.port(), store.path().display());
    let nats = format!("nats-server -a 127.0.0.1 -p {port} -js -sd {folder}");
    let nats = serve(&Vec::from_iter(nats.split(' ').map(String::from)), broker)?;
    let process = node(owner)?.with([node(other)?, nats]);

    let [first, rest] = match dial {
        Dial::Owner => [owner, owner],
        Dial::OtherNode => [owner, other],
    }
    .map(Address::from);
    if let Protocol::Rooms(content) = row.protocol {
        let server = |remote| RoomsServer {
            remote,
            app: "bench".into(),
            content,
        };
        let servers = [first.resolve_rooms()?, rest.resolve_rooms()?].map(server);
        return measure::<Spread<RoomsPlayer>>(process, &servers, row, length);
    }
    let server = |remote| NeonServer {
        remote,
        first_session: 1,
    };
    let servers = [first.resolve_neon()?, rest.resolve_neon()?].map(server);
    measure::<Spread<NeonPlayer>>(process, &servers, row, length)
}

fn wait_until_ready(node: SocketAddr) -> Result<()> {
    let started = Instant::now();
    loop {
        let (mut stream, mut reply) = (TcpStream::connect(node)?, String::new());
        stream.write_all(b"GET /readyz HTTP/1.1\r\nHost: localhost\r\n\r\n")?;
        stream.read_to_string(&mut reply)?;
        if reply.starts_with("HTTP/1.1 200") {
            return Ok(());
        }
        ensure!(started.elapsed().as_secs() < 10, "a node got no lease");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// A player who dials the first server if it creates its room, and else the second.
struct Spread<P>(P);

impl<P: Player> Player for Spread<P> {
    type Server = [P::Server; 2];
    type Id = P::Id;

    fn connect(
        cx: &mut Context,
        servers: &Self::Server,
        seat: Seat,
        host: Option<&Self>,
    ) -> Result<Self> {
        let server = &servers[usize::from(seat.position > 0)];
        P::connect(cx, server, seat, host.map(|host| &host.0)).map(Self)
    }

    fn id(&self) -> Option<P::Id> {
        self.0.id()
    }

    fn send(&mut self, cx: &mut Context, to: Option<P::Id>, payload: &Payload) -> Result<()> {
        self.0.send(cx, to, payload)
    }

    fn handle_ready(
        &mut self,
        cx: &mut Context,
        ready: Ready,
        deliver: impl FnMut(&[u8]),
    ) -> Result<()> {
        self.0.handle_ready(cx, ready, deliver)
    }

    fn handle_timeout(&mut self, cx: &mut Context) -> Result<()> {
        self.0.handle_timeout(cx)
    }
}
