use std::collections::VecDeque;
use std::io;

use lanternfish_core::rooms::wire::GameData;
use lanternfish_core::rooms::{Client, ClientCloseReason, ClientConfig, ClientEvent, Transmit};
use lanternfish_core::{Frame, Time};

use super::connection::ended;
use super::room_socket::{RoomSocket, SpeaksRooms};
use super::{Address, Connection, Context, Remote};
use crate::reactor::{Reactor, Ready, Token};

/// What a rooms client tells the game, in the order that the server said it.
#[derive(Clone, Debug, PartialEq)]
pub enum RoomsEvent {
    /// Another player's game data.
    GameData(GameData<'static>),
    /// Anything else.
    Control(ClientEvent),
}

/// A rooms client on a WebSocket, which it dials again when it must.
pub struct RoomsConnection<R: Reactor> {
    inner: Ordered,
    socket: RoomSocket<R>,
}

/// A client whose game data waits in line with its events.
struct Ordered {
    client: Client,
    events: VecDeque<RoomsEvent>,
}

impl SpeaksRooms for Ordered {
    fn is_connected(&self) -> bool {
        self.client.is_connected()
    }

    fn handle_open(&mut self, now: Time) {
        self.client.handle_open(now);
    }

    fn handle_frame(&mut self, now: Time, frame: Frame<'_>) {
        if let Some(data) = self.client.handle_frame(now, frame) {
            let earlier = std::iter::from_fn(|| self.client.poll_event());
            self.events.extend(earlier.map(RoomsEvent::Control));
            self.events
                .push_back(RoomsEvent::GameData(data.into_owned()));
        }
    }

    fn handle_close_frame(&mut self, now: Time, code: Option<u16>, reason: &str) {
        self.client.handle_close_frame(now, code, reason);
    }

    fn handle_close(&mut self, now: Time) {
        self.client.handle_close(now);
    }

    fn poll_transmit(&mut self) -> Option<Transmit<'_>> {
        self.client.poll_transmit()
    }
}

impl<R: Reactor> Connection for RoomsConnection<R> {
    type Reactor = R;
    type Core = Client;
    type Config = ClientConfig;
    type Event = RoomsEvent;

    fn resolve(address: &Address) -> io::Result<Remote> {
        address.resolve_rooms()
    }

    fn open(
        cx: &mut Context<R>,
        remote: Remote,
        token: Token,
        config: ClientConfig,
    ) -> io::Result<Self> {
        let remote = if config.crossplay {
            remote.for_member()
        } else {
            remote
        };
        let mut connection = Self {
            inner: Ordered {
                client: Client::new(config, cx.random()),
                events: VecDeque::new(),
            },
            socket: RoomSocket::new(remote, token),
        };
        connection.flush(cx);
        Ok(connection)
    }

    fn core(&self) -> &Client {
        &self.inner.client
    }

    fn core_mut(&mut self) -> &mut Client {
        &mut self.inner.client
    }

    fn flush(&mut self, cx: &mut Context<R>) {
        self.socket.flush(cx, &mut self.inner);
    }

    fn handle_ready(&mut self, cx: &mut Context<R>, ready: Ready) {
        self.socket.handle_ready(cx, ready, &mut self.inner);
        self.flush(cx);
    }

    fn handle_timeout(&mut self, cx: &mut Context<R>) {
        self.socket.handle_timeout(cx, &mut self.inner);
        self.inner.client.handle_timeout(cx.now);
        self.flush(cx);
    }

    fn poll_timeout(&self) -> Option<Time> {
        Time::earliest([self.socket.poll_timeout(), self.core().poll_timeout()])
    }

    fn poll_event(&mut self) -> io::Result<Option<RoomsEvent>> {
        let Ordered { client, events } = &mut self.inner;
        if let Some(event) = events.pop_front() {
            return Ok(Some(event));
        }
        match client.poll_event() {
            Some(ClientEvent::Closed(ClientCloseReason::Unreachable)) => {
                Err(self.socket.unreachable())
            }
            None if client.is_closed() => Err(ended()),
            event => Ok(event.map(RoomsEvent::Control)),
        }
    }

    fn close(&mut self, cx: &mut Context<R>) {
        self.inner.client.close();
        self.flush(cx);
    }

    fn has_socket(&self) -> bool {
        self.socket.is_dialled()
    }
}
