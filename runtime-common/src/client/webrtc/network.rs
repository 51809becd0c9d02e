//! The UDP sockets that all links share, and the candidates by which peers can reach them.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use is::Candidate;
use lanternfish_core::Time;
use lanternfish_core::rooms::wire::IceServer;
use socket2::{Domain, Socket, Type};

use super::Route;
use super::server::{Server, parse_url};
use crate::client::Context;
use crate::client::address::look_up;
use crate::client::datagram::RECEIVE_BUFFER;
use crate::reactor::{Direction, Progress, Reactor, Source, Token};

const MAX_SERVERS: usize = 4;
/// How often to see whether the servers' names have been looked up.
const LOOKUP_INTERVAL: Duration = Duration::from_millis(5);
/// The links to a full room start together, and share what is gathered.
const GATHER_INTERVAL: Duration = Duration::from_secs(2);

/// The socket of one address family.
struct Port<R: Reactor> {
    watched: R::Socket,
    /// The same socket, as the type that can tell a datagram's source with no `unsafe`.
    socket: UdpSocket,
    /// An address of the room's server, and this socket's address on the route to it.
    towards: SocketAddr,
    host: SocketAddr,
}

fn unspecified(like: SocketAddr) -> SocketAddr {
    let ip: IpAddr = match like {
        SocketAddr::V4(_) => Ipv4Addr::UNSPECIFIED.into(),
        SocketAddr::V6(_) => Ipv6Addr::UNSPECIFIED.into(),
    };
    (ip, 0).into()
}

/// Connecting a UDP socket sends nothing, and picks the interface.
fn local_ip(towards: SocketAddr) -> io::Result<IpAddr> {
    let socket = UdpSocket::bind(unspecified(towards))?;
    socket.connect(towards)?;
    Ok(socket.local_addr()?.ip())
}

impl<R: Reactor> Port<R> {
    fn open(cx: &mut Context<R>, towards: SocketAddr, token: Token) -> io::Result<Self> {
        let socket = Socket::new(Domain::for_address(towards), Type::DGRAM, None)?;
        socket.set_nonblocking(true)?;
        if towards.is_ipv6() {
            socket.set_only_v6(true)?;
        }
        let _ = socket.set_recv_buffer_size(RECEIVE_BUFFER);
        socket.bind(&unspecified(towards).into())?;
        let socket = UdpSocket::from(socket);
        Ok(Self {
            host: (local_ip(towards)?, socket.local_addr()?.port()).into(),
            watched: (cx.reactor).register(Source::Udp(socket.try_clone()?), token)?,
            socket,
            towards,
        })
    }
}

pub struct Network<R: Reactor> {
    /// For IPv4 and IPv6, as far as the room's server has them.
    ports: [Option<Port<R>>; 2],
    servers: Vec<Server>,
    /// The URLs that are being looked up, each with when to ask next.
    lookups: Vec<(String, Lookup, Time)>,
    gather_at: Time,
    pub candidates: Vec<Candidate>,
}

type Lookup = mpsc::Receiver<Vec<SocketAddr>>;

/// The game must not wait for a name, so another thread looks it up.
fn start_lookup(url: &str) -> Option<Lookup> {
    let (host, port) = parse_url(url)?;
    let (host, is_address) = (host.to_owned(), host.parse::<IpAddr>().is_ok());
    let (found, lookup) = mpsc::channel();
    let run = move || drop(found.send(look_up(&host, port).unwrap_or_default()));
    match is_address {
        true => run(),
        false => drop(thread::Builder::new().spawn(run).ok()?),
    }
    Some(lookup)
}

fn family(address: SocketAddr) -> usize {
    usize::from(address.is_ipv6())
}

/// A full socket, or a route that is gone, drops the datagram as a network would.
fn send_to<R: Reactor>(ports: &[Option<Port<R>>; 2], to: SocketAddr, datagram: &[u8]) {
    if let Some(port) = &ports[family(to)] {
        let _ = port.socket.send_to(datagram, to);
    }
}

impl<R: Reactor> Network<R> {
    pub fn new() -> Self {
        Self {
            ports: [None, None],
            servers: Vec::new(),
            lookups: Vec::new(),
            gather_at: Time::ZERO,
            candidates: Vec::new(),
        }
    }

    /// Opens the sockets, under `token` and the next, and finds their addresses afresh.
    pub fn gather(
        &mut self,
        cx: &mut Context<R>,
        room_server: &[SocketAddr],
        token: Token,
        configured: &[IceServer],
    ) {
        if cx.now < self.gather_at {
            return;
        }
        self.gather_at = cx.now + GATHER_INTERVAL;
        for &address in room_server.iter().rev() {
            let token = Token(token.0 + family(address));
            match &mut self.ports[family(address)] {
                Some(port) => port
                    .host
                    .set_ip(local_ip(port.towards).unwrap_or(port.host.ip())),
                none => *none = Port::open(cx, address, token).ok(),
            }
        }
        let urls = configured.iter().flat_map(|it| &it.urls);
        let urls = Vec::from_iter(urls.filter(|it| parse_url(it).is_some()).take(MAX_SERVERS));
        self.servers.retain(|server| urls.contains(&&server.url));
        for server in &mut self.servers {
            server.gather(cx.now, unspecified(server.address), configured);
        }
        for url in urls {
            let known = self.servers.iter().map(|it| &it.url);
            if !known
                .chain(self.lookups.iter().map(|it| &it.0))
                .any(|it| it == url)
            {
                (self.lookups).extend(start_lookup(url).map(|it| (url.clone(), it, cx.now)));
            }
        }
    }

    /// Does what is due. Returns the candidates that are new.
    pub fn handle_timeout(&mut self, now: Time, configured: &[IceServer]) -> Vec<Candidate> {
        self.lookups.retain_mut(|(url, lookup, ask_at)| {
            *ask_at = now + LOOKUP_INTERVAL;
            let Ok(mut found) = lookup.try_recv() else {
                return true;
            };
            found.dedup_by_key(|it| family(*it));
            for address in found
                .into_iter()
                .filter(|it| self.ports[family(*it)].is_some())
            {
                let mut server = Server::new(url.clone(), address);
                server.gather(now, unspecified(address), configured);
                self.servers.push(server);
            }
            false
        });
        let hosts = self.ports.iter().flatten();
        let mut all = Vec::from_iter(hosts.flat_map(|port| Candidate::host(port.host, "udp")));
        for server in &mut self.servers {
            let to = server.address;
            server.handle_timeout(now, |datagram| send_to(&self.ports, to, datagram));
            if let Some(Port { host, .. }) = self.ports[family(to)] {
                let mapped = (server.mapped).map(|it| Candidate::server_reflexive(it, host, "udp"));
                let relayed = server
                    .relayed()
                    .map(|it| Candidate::relayed(it, host, "udp"));
                all.extend([mapped, relayed].into_iter().flatten().flatten());
            }
        }
        let before = std::mem::replace(&mut self.candidates, all);
        let is_new = |it: &&Candidate| before.iter().all(|old| old.addr() != it.addr());
        self.candidates.iter().filter(is_new).cloned().collect()
    }

    pub fn poll_timeout(&self) -> Option<Time> {
        let servers = self.servers.iter().map(Server::poll_timeout);
        servers.chain(self.lookups.iter().map(|it| it.2)).min()
    }

    pub fn send(&mut self, now: Time, route: Route, datagram: &[u8]) {
        match (self.servers.iter_mut()).find(|it| it.relayed() == Some(route.local)) {
            Some(server) => {
                if let Some(relayed) = server.relay(now, route.remote, datagram) {
                    send_to(&self.ports, server.address, &relayed);
                }
            }
            None => send_to(&self.ports, route.remote, datagram),
        }
    }

    /// Reads one datagram into `buffer`. If a peer sent it, returns its route and its length.
    pub fn receive(
        &mut self,
        cx: &mut Context<R>,
        family: usize,
        buffer: &mut [u8],
    ) -> io::Result<Option<(Route, usize)>> {
        let port = (self.ports[family].as_mut()).ok_or(io::ErrorKind::WouldBlock)?;
        let (length, from) = (cx.reactor).try_io(&mut port.watched, Direction::Read, |_| {
            let (value, exhausted) = (port.socket.recv_from(buffer)?, false);
            Ok(Progress { value, exhausted })
        })?;
        let mut route = Some((Route::new(port.host, from), length));
        // One address may be listed for both STUN and TURN.
        for server in self.servers.iter_mut().filter(|it| it.address == from) {
            route = None;
            let read = server.read(cx.now, &buffer[..length]);
            if let Some(((peer, data), relayed)) = read.zip(server.relayed()) {
                buffer[..data.len()].copy_from_slice(&data);
                return Ok(Some((Route::new(relayed, peer), data.len())));
            }
        }
        Ok(route)
    }

    pub fn close(mut self, now: Time) {
        for server in &mut self.servers {
            if let Some(datagram) = server.release(now) {
                send_to(&self.ports, server.address, &datagram);
            }
        }
    }
}
