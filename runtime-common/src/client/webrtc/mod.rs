//! A player's WebRTC connections. The core says whom to connect to, and which packets to send.

mod channel;
mod connection;
mod network;
mod probes;
mod sdp;
mod server;
#[cfg(test)]
mod tests;

use std::io;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use is::stun::StunMessage;
use lanternfish_core::Time;
use lanternfish_core::crossplay::{Client, LinkTransmit, PeerPath, Signal};
use lanternfish_core::rooms::wire::Uuid;

use self::connection::Connection;
use self::network::Network;
use self::probes::Probes;
use self::sdp::Description;
use super::datagram::READS_IN_A_TURN;
use super::{Context, Remote};
use crate::reactor::{Reactor, Token};
use crate::secure::{Identity, is_dtls};

/// The libraries take the system's instants.
impl<R> Context<R> {
    fn instant_now(&self) -> Instant {
        self.start + self.now.since(Time::ZERO)
    }

    fn time(&self, instant: Instant) -> Time {
        instant.saturating_duration_since(self.start).into()
    }
}

/// The two ends of a datagram's way. The local one is a socket's, or a TURN server's for us.
#[derive(Clone, Copy)]
struct Route {
    local: SocketAddr,
    remote: SocketAddr,
}

impl Route {
    fn new(local: SocketAddr, remote: SocketAddr) -> Self {
        Self { local, remote }
    }
}

struct Peer {
    id: Uuid,
    probes: Probes,
    connection: Option<Connection>,
    /// As the core was last told.
    path: Option<PeerPath>,
    /// When the connection is next flushed.
    due_at: Option<Time>,
}

impl Peer {
    fn check(&mut self, outcome: io::Result<()>) {
        if let Err(error) = outcome {
            tracing::debug!(peer = %self.id, %error, "the link ended");
            self.connection = None;
        }
    }
}

/// It has sockets only while it has peers.
pub struct WebRtc<R: Reactor> {
    room_server: Remote,
    token: Token,
    identity: Option<Identity>,
    network: Network<R>,
    peers: Vec<Peer>,
}

impl<R: Reactor> WebRtc<R> {
    /// Its sockets are reported as `token` and the next.
    pub fn new(room_server: Remote, token: Token) -> Self {
        Self {
            room_server,
            token,
            identity: None,
            network: Network::new(),
            peers: Vec::new(),
        }
    }

    /// Does all that the core has asked for, and all that is due.
    pub fn flush(&mut self, cx: &mut Context<R>, client: &mut Client) {
        loop {
            self.take_transmits(cx, client);
            if self.poll_timeout().is_none_or(|at| at > cx.now) {
                return;
            }
            if self.network.poll_timeout().is_some_and(|at| at <= cx.now) {
                self.update_network(cx.now, client);
            }
            let now = cx.now;
            for peer in self
                .peers
                .iter_mut()
                .filter(|it| it.due_at.is_some_and(|at| at <= now))
            {
                flush_peer(cx, peer, &mut self.network, client);
            }
        }
    }

    pub fn poll_timeout(&self) -> Option<Time> {
        let peers = self.peers.iter().map(|peer| peer.due_at);
        Time::earliest(peers.chain([self.network.poll_timeout()]))
    }

    fn take_transmits(&mut self, cx: &mut Context<R>, client: &mut Client) {
        let now = cx.now;
        while let Some(transmit) = client.poll_link_transmit() {
            match transmit {
                LinkTransmit::Packet(id, packet) => {
                    if let Some(peer) = self.peers.iter_mut().find(|it| it.id == id)
                        && let Some(connection) = &mut peer.connection
                    {
                        peer.due_at = Some(now);
                        connection.send(cx, packet, |route, datagram| {
                            if peer.probes.allow(now, route.remote, datagram) {
                                self.network.send(now, route, datagram);
                            }
                        });
                    }
                }
                LinkTransmit::Dial(id) => self.connect(cx, client, id, None),
                LinkTransmit::Signal(id, signal) => self.handle_signal(cx, client, id, signal),
                LinkTransmit::Abort(id) => {
                    self.peers.retain(|peer| peer.id != id);
                    if self.peers.is_empty() {
                        std::mem::replace(&mut self.network, Network::new()).close(now);
                    }
                }
            }
        }
    }

    fn handle_signal(
        &mut self,
        cx: &mut Context<R>,
        client: &mut Client,
        id: Uuid,
        signal: Signal,
    ) {
        if let Signal::Offer(sdp) = &signal
            && let Some(offer) = Description::parse(sdp)
        {
            self.connect(cx, client, id, Some(&offer));
        }
        if let Some(peer) = self.peers.iter_mut().find(|it| it.id == id)
            && let Some(connection) = &mut peer.connection
        {
            peer.due_at = Some(cx.now);
            match signal {
                Signal::IceCandidate(json) => connection.handle_candidate_signal(&json),
                Signal::Offer(sdp) | Signal::Answer(sdp) => {
                    if let Some(description) = Description::parse(&sdp) {
                        connection.set_remote(description, &sdp);
                    }
                }
            }
        }
    }

    /// Replaces the connection to a peer with one that answers `offer`, or else makes an offer.
    fn connect(
        &mut self,
        cx: &mut Context<R>,
        client: &mut Client,
        id: Uuid,
        offer: Option<&Description>,
    ) {
        let addresses = self.room_server.candidates();
        (self.network).gather(cx, &addresses, self.token, client.ice_servers());
        self.update_network(cx.now, client);
        self.identity = self.identity.take().or_else(|| Identity::generate().ok());
        let Some(identity) = &self.identity else {
            return;
        };
        let (mut connection, description) = Connection::new(cx, identity, offer);
        let candidates = self.network.candidates.iter();
        let candidates = candidates.filter_map(|it| connection.add_local_candidate(it));
        for signal in [description].into_iter().chain(candidates) {
            client.send_link_signal(id, &signal);
        }
        let earlier = self.peers.extract_if(.., |it| it.id == id).next();
        self.peers.push(Peer {
            id,
            probes: earlier.map(|it| it.probes).unwrap_or_default(),
            connection: Some(connection),
            path: None,
            due_at: Some(cx.now),
        });
    }

    /// Tells every peer of the candidates that are new.
    fn update_network(&mut self, now: Time, client: &mut Client) {
        for candidate in self.network.handle_timeout(now, client.ice_servers()) {
            for peer in &mut self.peers {
                let connection = peer.connection.as_mut();
                if let Some(signal) = connection.and_then(|it| it.add_local_candidate(&candidate)) {
                    client.send_link_signal(peer.id, &signal);
                    peer.due_at = Some(now);
                }
            }
        }
    }

    /// Reads the socket that has this token, if any. Returns whether it had datagrams.
    pub fn read(&mut self, cx: &mut Context<R>, token: Token, client: &mut Client) -> bool {
        let family @ 0..2 = token.0.wrapping_sub(self.token.0) else {
            return false;
        };
        let (mut buffer, mut has_read) = (std::mem::take(&mut cx.input), false);
        for _ in 0..READS_IN_A_TURN {
            match self.network.receive(cx, family, &mut buffer) {
                Ok(Some((route, length))) => self.handle(cx, route, &mut buffer[..length], client),
                Ok(None) => self.update_network(cx.now, client),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => break,
                // Windows reports here that an earlier datagram was refused.
                Err(_) => continue,
            }
            has_read = true;
        }
        cx.input = buffer;
        has_read
    }

    fn handle(&mut self, cx: &mut Context<R>, by: Route, datagram: &mut [u8], client: &mut Client) {
        let now = cx.now;
        // If a peer has come to have another's address, it has the newer connection.
        for peer in self.peers.iter_mut().rev() {
            let Some(connection) = &mut peer.connection else {
                continue;
            };
            if !is_dtls(datagram) {
                let Ok(message) = StunMessage::parse(datagram) else {
                    return;
                };
                if connection.handle_stun(cx, by, message) {
                    peer.probes.on_accepted(now, by.remote, datagram);
                    return flush_peer(cx, peer, &mut self.network, client);
                }
            } else if connection.knows(by.remote) {
                let deliver = |packet: &[u8]| client.handle_link_packet(now, peer.id, packet);
                let outcome = connection.handle_dtls(cx, datagram, deliver);
                peer.due_at = Some(now);
                return peer.check(outcome);
            }
        }
    }
}

fn flush_peer<R: Reactor>(
    cx: &mut Context<R>,
    peer: &mut Peer,
    network: &mut Network<R>,
    client: &mut Client,
) {
    let now = cx.now;
    if let Some(connection) = &mut peer.connection {
        let outcome = connection.flush(cx, |route, datagram| {
            if peer.probes.allow(now, route.remote, datagram) {
                network.send(now, route, datagram);
            }
        });
        peer.check(outcome);
    }
    let connection = peer.connection.as_ref();
    // A timer that stayed in the past would keep `flush` from returning.
    let soonest = now + Duration::from_millis(1);
    peer.due_at = connection.and_then(|it| Some(it.poll_timeout(cx)?.max(soonest)));
    if let Some(path) = connection.and_then(Connection::path)
        && peer.path.replace(path) != Some(path)
    {
        client.handle_link_open(now, peer.id, path);
    }
}
