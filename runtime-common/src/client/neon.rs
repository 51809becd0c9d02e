use std::io;

use lanternfish_core::neon::wire::HEADER_LEN;
use lanternfish_core::neon::{
    Client, ClientConfig, Credentials, Endpoint, Event, Host, HostConfig, SendError, Transmit,
};
use lanternfish_core::{ConfigError, Seed, Time, Transport};

use super::connection::ended;
use super::{Address, Connection, Context, NeonLink, Remote, Standalone};
use crate::reactor::{Reactor, Ready, Token};
use crate::secure::MAX_DTLS_PACKET;

/// A Neon [`Host`] or [`Client`].
pub trait NeonRole: Endpoint + Sized {
    /// What it is made from.
    type Config;

    /// Makes one, with its first request ready to transmit.
    fn start(config: Self::Config, seed: Seed, now: Time) -> Result<Self, ConfigError>;
}

impl NeonRole for Host {
    type Config = HostConfig;

    fn start(config: HostConfig, seed: Seed, now: Time) -> Result<Self, ConfigError> {
        Self::new(config, seed, now)
    }
}

/// How a client enters a session: made from a [`ClientConfig`] to join, or from one paired with
/// [`Credentials`] to take a seat back.
#[derive(Clone, Debug)]
pub struct Entry(ClientConfig, Option<Credentials>);

impl From<ClientConfig> for Entry {
    fn from(config: ClientConfig) -> Self {
        Self(config, None)
    }
}

impl From<(ClientConfig, Credentials)> for Entry {
    fn from((config, credentials): (ClientConfig, Credentials)) -> Self {
        Self(config, Some(credentials))
    }
}

impl NeonRole for Client {
    type Config = Entry;

    fn start(Entry(config, seat): Entry, seed: Seed, now: Time) -> Result<Self, ConfigError> {
        match seat {
            Some(credentials) => Ok(Self::resume(config, credentials, seed, now)),
            None => Self::new(config, seed, now),
        }
    }
}

/// A Neon host or client on a link to its relay, which it replaces when the path dies.
pub struct NeonConnection<R: Reactor, E> {
    endpoint: E,
    remote: Remote,
    token: Token,
    link: Option<NeonLink<R>>,
    state: State,
}

enum State {
    Open,
    /// The endpoint has said goodbye, and its link may still be delivering that.
    Closing,
    Failed(io::Error),
    Ended,
}

impl<R: Reactor, E: NeonRole> NeonConnection<R, E> {
    /// Makes every later path lead to `remote`, which may be the same relay on another transport.
    pub fn set_remote(&mut self, remote: Remote) {
        self.remote = remote;
    }

    /// Queues a game packet as [`Endpoint::send`] does, for the next [`Connection::flush`].
    pub fn send(
        &mut self,
        now: Time,
        to: u8,
        packet_type: u8,
        payload: &[u8],
    ) -> Result<(), SendError> {
        let is_dtls = self.remote.transport() == Transport::Dtls;
        if is_dtls && HEADER_LEN + payload.len() > MAX_DTLS_PACKET {
            return Err(SendError::TooLarge);
        }
        self.endpoint.send(now, to, packet_type, payload)
    }

    fn dial(&mut self, cx: &mut Context<R>) -> io::Result<()> {
        // The old link goes without a goodbye, which would give up the seat.
        self.link = None;
        self.link = Some(NeonLink::dial(cx, &self.remote, self.token)?);
        Ok(())
    }

    /// A lost link is final only before the first accept, or if the certificate was refused.
    fn check(&mut self, now: Time, outcome: io::Result<()>) {
        let Err(error) = outcome else { return };
        tracing::debug!(relay = %self.remote, %error, "the path ended");
        self.link = None;
        if !matches!(self.state, State::Open) || self.endpoint.is_closed() {
            return;
        }
        // A firewall's refusal has the same kind, but it comes from the system and may pass.
        let is_untrusted =
            error.kind() == io::ErrorKind::PermissionDenied && error.raw_os_error().is_none();
        if self.endpoint.id().is_none() || is_untrusted {
            self.endpoint.close(now);
            self.state = State::Failed(self.remote.blame(error));
        } else {
            self.endpoint.handle_path_lost(now);
        }
    }

    /// A relay with no certificate ignores DTLS, which would otherwise look like an absent host.
    fn explain_silence(&mut self) {
        let gave_up = self.endpoint.is_closed() && self.endpoint.id().is_none();
        let is_shaking_hands = self.remote.transport() == Transport::Dtls
            && self.link.as_ref().is_some_and(|link| !link.is_ready());
        if gave_up && is_shaking_hands {
            let cause = "the DTLS handshake got no answer; does the relay have a certificate?";
            let error = self
                .remote
                .blame(io::Error::new(io::ErrorKind::TimedOut, cause));
            (self.link, self.state) = (None, State::Failed(error));
        }
    }

    fn take_transmits(&mut self, cx: &mut Context<R>) -> io::Result<()> {
        while let Some(transmit) = self.endpoint.poll_transmit() {
            match (transmit, &mut self.link) {
                (Transmit::NewPath, _) => self.dial(cx)?,
                (Transmit::Packet(packet), Some(link)) => link.send(cx, packet)?,
                (Transmit::Packet(_), None) => {}
            }
        }
        self.link.as_mut().map_or(Ok(()), |link| link.flush(cx))
    }
}

impl<R: Reactor, E: NeonRole> Connection for NeonConnection<R, E> {
    type Reactor = R;
    type Core = E;
    type Config = E::Config;
    type Event = Event;

    fn resolve(address: &Address) -> io::Result<Remote> {
        address.resolve_neon()
    }

    fn open(
        cx: &mut Context<R>,
        remote: Remote,
        token: Token,
        config: E::Config,
    ) -> io::Result<Self> {
        let endpoint = E::start(config, cx.random(), cx.now)
            .map_err(|error| io::Error::new(io::ErrorKind::InvalidInput, error))?;
        let mut connection = Self {
            endpoint,
            remote,
            token,
            link: None,
            state: State::Open,
        };
        let dialled = connection.dial(cx);
        connection.check(cx.now, dialled);
        connection.flush(cx);
        Ok(connection)
    }

    fn core(&self) -> &E {
        &self.endpoint
    }

    fn core_mut(&mut self) -> &mut E {
        &mut self.endpoint
    }

    fn flush(&mut self, cx: &mut Context<R>) {
        while matches!(self.state, State::Open) {
            let outcome = self.take_transmits(cx);
            if outcome.is_err() {
                self.check(cx.now, outcome);
            } else if self.endpoint.is_closed() {
                self.link = self.link.take().and_then(|link| link.close(cx));
                self.state = State::Closing;
            } else {
                return;
            }
        }
    }

    fn handle_ready(&mut self, cx: &mut Context<R>, ready: Ready) {
        if let Some(link) = &mut self.link {
            let now = cx.now;
            let deliver = |packet: &[u8]| self.endpoint.handle_packet(now, packet);
            let outcome = link.handle_ready(cx, ready, deliver);
            self.check(now, outcome);
            self.flush(cx);
        }
    }

    fn handle_timeout(&mut self, cx: &mut Context<R>) {
        if self.poll_timeout().is_some_and(|at| at <= cx.now) {
            let outcome = (self.link.as_mut()).map_or(Ok(()), |link| link.handle_timeout(cx));
            self.check(cx.now, outcome);
            self.endpoint.handle_timeout(cx.now);
            self.explain_silence();
            self.flush(cx);
        }
    }

    fn poll_timeout(&self) -> Option<Time> {
        let link = self.link.as_ref().and_then(NeonLink::poll_timeout);
        Time::earliest([link, self.endpoint.poll_timeout()])
    }

    fn poll_event(&mut self) -> io::Result<Option<Event>> {
        match (self.endpoint.poll_event(), &self.state) {
            (Some(Event::Closed(_)) | None, State::Failed(_) | State::Ended)
            | (None, State::Closing) => match std::mem::replace(&mut self.state, State::Ended) {
                State::Failed(error) => Err(error),
                _ => Err(ended()),
            },
            (event, _) => Ok(event),
        }
    }

    fn close(&mut self, cx: &mut Context<R>) {
        self.endpoint.close(cx.now);
        self.flush(cx);
    }

    fn has_socket(&self) -> bool {
        self.link.is_some()
    }
}

impl<R: Reactor, E: NeonRole> Standalone<NeonConnection<R, E>> {
    /// Sends a game packet at once: see [`Endpoint::send`]. Over DTLS a packet, with its 8-byte
    /// header, may have 16 KiB.
    pub fn send(&mut self, to: u8, packet_type: u8, payload: &[u8]) -> Result<(), SendError> {
        let sent = (self.connection).send(self.cx.tick(), to, packet_type, payload);
        self.connection.flush(&mut self.cx);
        sent
    }

    /// Makes every later path lead to `remote`, which may be the same relay on another transport.
    pub fn set_remote(&mut self, remote: Remote) {
        self.connection.set_remote(remote);
    }
}
