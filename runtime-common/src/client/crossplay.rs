use std::io;
use std::net::IpAddr;
use std::sync::{Arc, OnceLock};

use lanternfish_core::crossplay::{
    Client, ClientConfig, CloseReason, Direct, Event, Path, Transmit,
};
use lanternfish_core::rooms::{self, ClientCloseReason};
use lanternfish_core::{Frame, Time};

use super::connection::ended;
use super::room_socket::{RoomSocket, SpeaksRooms};
#[cfg(feature = "webrtc")]
use super::webrtc::WebRtc;
use super::{Address, Connection, Context, NeonLink, Remote};
use crate::reactor::{Direction, Reactor, Ready, Token};

/// The room's socket, the two paths to the relay, and two for direct links.
const TOKENS: usize = 5;

/// A cross-play client on its sockets.
pub struct PlayerConnection<R: Reactor> {
    client: Client,
    room: RoomSocket<R>,
    /// The datagram path and the WebSocket path, under the two tokens after `token`.
    links: [Option<(Path, NeonLink<R>)>; 2],
    token: Token,
    #[cfg(feature = "webrtc")]
    webrtc: WebRtc<R>,
    /// A ticket's host name, as another thread looks it up.
    lookup: Option<Arc<OnceLock<io::Result<Remote>>>>,
    /// Whether a path has brought a packet since this was last cleared.
    has_read: bool,
}

fn slot(path: Path) -> usize {
    usize::from(path == Path::WebSocket)
}

impl<R: Reactor> PlayerConnection<R> {
    /// Reads each socket once, as if it had been reported. Returns whether a path had packets.
    pub(super) fn read_all(&mut self, cx: &mut Context<R>) -> bool {
        self.has_read = false;
        for token in (self.token.0..self.token.0 + TOKENS).map(Token) {
            self.handle_ready(cx, Ready::new(token, Direction::Read));
        }
        self.has_read
    }

    fn dial(&mut self, cx: &mut Context<R>, path: Path) -> io::Result<()> {
        self.links[slot(path)] = None;
        let remote = match path {
            Path::WebSocket => self.room.remote.neon_route(),
            _ => self.datagram_remote()?,
        };
        let link = NeonLink::dial(cx, &remote, Token(self.token.0 + 1 + slot(path)))?;
        self.links[slot(path)] = Some((path, link));
        Ok(())
    }

    /// The game must not wait for a name, so a dial starts the lookup and fails, and the next uses it.
    fn datagram_remote(&mut self) -> io::Result<Remote> {
        let ticket = self.client.ticket().ok_or(io::ErrorKind::NotFound)?;
        let is_address = |host: &str| host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok();
        if ticket.udp_host.as_deref().is_none_or(is_address) {
            return self.room.remote.follow(ticket);
        }
        let found = self.lookup.take_if(|lookup| lookup.get().is_some());
        if let Some(Ok(remote)) = found.as_deref().and_then(OnceLock::get) {
            return Ok(remote.clone());
        }
        if self.lookup.is_none() {
            let lookup = Arc::new(OnceLock::new());
            let (answer, server, ticket) =
                (lookup.clone(), self.room.remote.clone(), ticket.clone());
            std::thread::Builder::new().spawn(move || drop(answer.set(server.follow(&ticket))))?;
            self.lookup = Some(lookup);
        }
        Err(io::Error::other("the ticket's host is not looked up yet"))
    }

    /// Returns whether the path has ended.
    fn check(&mut self, now: Time, path: Path, outcome: io::Result<()>) -> bool {
        let Err(error) = outcome else { return false };
        tracing::debug!(%path, %error, "the path ended");
        self.links[slot(path)] = None;
        self.client.handle_path_lost(now, path);
        true
    }

    fn take_transmits(&mut self, cx: &mut Context<R>) {
        while let Some(transmit) = self.client.poll_transmit() {
            let (path, outcome) = match transmit {
                Transmit::Dial(path) => (path, self.dial(cx, path)),
                Transmit::Packet(path, packet) => match &mut self.links[slot(path)] {
                    Some((_, link)) => (path, link.send(cx, packet)),
                    None => continue,
                },
                Transmit::Abort(path) => {
                    self.links[slot(path)] = None;
                    continue;
                }
            };
            self.check(cx.now, path, outcome);
        }
    }

    /// Returns whether a path has ended.
    fn on_each_link(
        &mut self,
        cx: &mut Context<R>,
        call: impl Fn(&mut NeonLink<R>, &mut Context<R>) -> io::Result<()>,
    ) -> bool {
        let mut ended = false;
        for slot in 0..self.links.len() {
            if let Some((path, link)) = &mut self.links[slot] {
                let (path, outcome) = (*path, call(link, cx));
                ended |= self.check(cx.now, path, outcome);
            }
        }
        ended
    }
}

impl<R: Reactor> Connection for PlayerConnection<R> {
    type Reactor = R;
    type Core = Client;
    type Config = ClientConfig;
    type Event = Event;

    fn resolve(address: &Address) -> io::Result<Remote> {
        address.resolve_rooms()
    }

    fn open(
        cx: &mut Context<R>,
        remote: Remote,
        token: Token,
        config: ClientConfig,
    ) -> io::Result<Self> {
        if config.direct != Direct::Never && !cfg!(feature = "webrtc") {
            let cause = "direct links need Lanternfish's Cargo feature `webrtc`";
            return Err(io::Error::new(io::ErrorKind::Unsupported, cause));
        }
        let mut client = Client::new(config, cx.random(), cx.now)
            .map_err(|error| io::Error::new(io::ErrorKind::InvalidInput, error))?;
        if remote.transport().is_encrypted() {
            client.require_encryption();
        }
        let mut connection = Self {
            client,
            room: RoomSocket::new(remote.for_member(), token),
            links: [None, None],
            token,
            #[cfg(feature = "webrtc")]
            webrtc: WebRtc::new(remote, Token(token.0 + 3)),
            lookup: None,
            has_read: false,
        };
        connection.flush(cx);
        Ok(connection)
    }

    fn core(&self) -> &Client {
        &self.client
    }

    fn core_mut(&mut self) -> &mut Client {
        &mut self.client
    }

    fn flush(&mut self, cx: &mut Context<R>) {
        #[cfg(feature = "webrtc")]
        self.webrtc.flush(cx, &mut self.client);
        self.take_transmits(cx);
        while self.on_each_link(cx, NeonLink::flush) {
            self.take_transmits(cx);
        }
        self.room.flush(cx, &mut self.client);
        if self.client.is_closed() {
            for (_, link) in self.links.iter_mut().filter_map(Option::take) {
                link.close(cx);
            }
        }
    }

    fn handle_ready(&mut self, cx: &mut Context<R>, ready: Ready) {
        let slot = ready.token.0.wrapping_sub(self.token.0 + 1);
        if ready.token == self.token {
            self.room.handle_ready(cx, ready, &mut self.client);
        } else if let Some(Some((path, link))) = self.links.get_mut(slot) {
            let (now, path, was_ready) = (cx.now, *path, link.is_ready());
            let outcome = link.handle_ready(cx, ready, |packet| {
                self.has_read = true;
                self.client.handle_packet(now, path, packet)
            });
            if !was_ready && link.is_ready() {
                self.client.handle_path_open(now, path);
            }
            self.check(now, path, outcome);
        } else {
            #[cfg(feature = "webrtc")]
            {
                self.has_read |= self.webrtc.read(cx, ready.token, &mut self.client);
            }
        }
        self.flush(cx);
    }

    fn handle_timeout(&mut self, cx: &mut Context<R>) {
        if self.poll_timeout().is_some_and(|at| at <= cx.now) {
            self.room.handle_timeout(cx, &mut self.client);
            self.on_each_link(cx, NeonLink::handle_timeout);
            self.client.handle_timeout(cx.now);
            self.flush(cx);
        }
    }

    fn poll_timeout(&self) -> Option<Time> {
        let links = (self.links.iter().flatten()).map(|(_, link)| link.poll_timeout());
        #[cfg(feature = "webrtc")]
        let links = links.chain([self.webrtc.poll_timeout()]);
        Time::earliest(links.chain([self.room.poll_timeout(), self.client.poll_timeout()]))
    }

    fn poll_event(&mut self) -> io::Result<Option<Event>> {
        match self.client.poll_event() {
            Some(Event::Closed(CloseReason::Connection(ClientCloseReason::Unreachable))) => {
                Err(self.room.unreachable())
            }
            None if self.client.is_closed() => Err(ended()),
            event => Ok(event),
        }
    }

    fn close(&mut self, cx: &mut Context<R>) {
        self.client.close(cx.now);
        self.flush(cx);
    }

    fn has_socket(&self) -> bool {
        self.room.is_dialled()
    }
}

impl SpeaksRooms for Client {
    fn is_connected(&self) -> bool {
        self.is_connected()
    }

    fn handle_open(&mut self, now: Time) {
        self.handle_room_open(now);
    }

    fn handle_frame(&mut self, now: Time, frame: Frame<'_>) {
        self.handle_room_frame(now, frame);
    }

    fn handle_close_frame(&mut self, now: Time, code: Option<u16>, reason: &str) {
        self.handle_room_close_frame(now, code, reason);
    }

    fn handle_close(&mut self, now: Time) {
        self.handle_room_close(now);
    }

    fn poll_transmit(&mut self) -> Option<rooms::Transmit<'_>> {
        self.poll_room_transmit()
    }
}
