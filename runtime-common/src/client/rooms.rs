use std::collections::VecDeque;
use std::io;

use lanternfish_core::Time;
use lanternfish_core::rooms::wire::GameData;
use lanternfish_core::rooms::{Client, ClientConfig, ClientEvent, CloseCause, Transmit};

use super::connection::ended;
use super::{Address, Connection, Context, Remote, WebSocketLink};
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
    client: Client,
    remote: Remote,
    token: Token,
    link: Option<WebSocketLink<R>>,
    /// Why the last link ended.
    loss: Option<io::Error>,
    events: VecDeque<RoomsEvent>,
}

impl<R: Reactor> RoomsConnection<R> {
    fn check(&mut self, now: Time, outcome: io::Result<()>) {
        if let Err(error) = outcome {
            tracing::debug!(server = %self.remote, %error, "the WebSocket ended");
            (self.link, self.loss) = (None, Some(error));
            self.client.handle_close(now);
        }
    }

    /// While the socket is behind, messages stay with the client, which refuses too many.
    fn is_held_back(&self) -> bool {
        self.client.is_connected() && self.link.as_ref().is_some_and(WebSocketLink::is_behind)
    }

    /// Returns whether the client had anything to ask for.
    fn take_transmits(&mut self, cx: &mut Context<R>) -> io::Result<bool> {
        let mut took = false;
        while !self.is_held_back()
            && let Some(transmit) = self.client.poll_transmit()
        {
            took = true;
            match (transmit, &mut self.link) {
                (Transmit::Dial, link) => {
                    *link = Some(WebSocketLink::dial(cx, &self.remote, self.token)?);
                }
                (Transmit::Frame(frame), Some(link)) => link.queue(cx, frame),
                (Transmit::Close, Some(link)) => link.close(cx)?,
                (_, link) => *link = None,
            }
        }
        (self.link.as_mut()).map_or(Ok(()), |link| link.flush(cx))?;
        Ok(took)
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
        let mut connection = Self {
            client: Client::new(config, cx.random()),
            remote,
            token,
            link: None,
            loss: None,
            events: VecDeque::new(),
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
        loop {
            match self.take_transmits(cx) {
                Ok(false) => return,
                outcome => self.check(cx.now, outcome.map(drop)),
            }
        }
    }

    fn handle_ready(&mut self, cx: &mut Context<R>, ready: Ready) {
        let Some(link) = &mut self.link else {
            return;
        };
        let (now, client, events) = (cx.now, &mut self.client, &mut self.events);
        let outcome = link.handle_ready(cx, ready, |frame| {
            // A frame may come in the same read as the upgrade.
            client.handle_open(now);
            if let Some(data) = client.handle_frame(now, frame) {
                events.extend(std::iter::from_fn(|| client.poll_event()).map(RoomsEvent::Control));
                events.push_back(RoomsEvent::GameData(data.into_owned()));
            }
        });
        if link.is_open() {
            client.handle_open(now);
        }
        self.check(now, outcome);
        self.flush(cx);
    }

    fn handle_timeout(&mut self, cx: &mut Context<R>) {
        let outcome = (self.link.as_mut()).map_or(Ok(()), |link| link.handle_timeout(cx));
        self.check(cx.now, outcome);
        self.client.handle_timeout(cx.now);
        self.flush(cx);
    }

    fn poll_timeout(&self) -> Option<Time> {
        let link = self.link.as_ref().and_then(WebSocketLink::poll_timeout);
        Time::earliest([link, self.client.poll_timeout()])
    }

    fn poll_event(&mut self) -> io::Result<Option<RoomsEvent>> {
        if let Some(event) = self.events.pop_front() {
            return Ok(Some(event));
        }
        match self.client.poll_event() {
            Some(ClientEvent::Closed(CloseCause::Unreachable)) => {
                let cause = (self.loss.take()).unwrap_or_else(|| io::ErrorKind::TimedOut.into());
                Err(self.remote.blame(cause))
            }
            None if self.client.is_closed() => Err(ended()),
            event => Ok(event.map(RoomsEvent::Control)),
        }
    }

    fn close(&mut self, cx: &mut Context<R>) {
        self.client.close();
        self.flush(cx);
    }

    fn has_socket(&self) -> bool {
        self.link.is_some()
    }
}
