use std::io;

use lanternfish_core::rooms::Transmit;
use lanternfish_core::{Frame, Time};

use super::{ClosedByServer, Context, Remote, WebSocketLink};
use crate::reactor::{Reactor, Ready, Token};

/// A state machine that is driven as a rooms client is.
pub(super) trait SpeaksRooms {
    fn is_connected(&self) -> bool;
    fn handle_open(&mut self, now: Time);
    fn handle_frame(&mut self, now: Time, frame: Frame<'_>);
    fn handle_close_frame(&mut self, now: Time, code: Option<u16>, reason: &str);
    fn handle_close(&mut self, now: Time);
    fn poll_transmit(&mut self) -> Option<Transmit<'_>>;
}

/// A client's WebSocket to the rooms server, dialled as often as it asks.
pub(super) struct RoomSocket<R: Reactor> {
    pub remote: Remote,
    token: Token,
    link: Option<WebSocketLink<R>>,
    /// Why the last link ended.
    loss: Option<io::Error>,
}

impl<R: Reactor> RoomSocket<R> {
    pub fn new(remote: Remote, token: Token) -> Self {
        Self {
            remote,
            token,
            link: None,
            loss: None,
        }
    }

    pub fn is_dialled(&self) -> bool {
        self.link.is_some()
    }

    /// The error for a client that has given up dialling.
    pub fn unreachable(&mut self) -> io::Error {
        let cause = (self.loss.take()).unwrap_or_else(|| io::ErrorKind::TimedOut.into());
        self.remote.blame(cause)
    }

    pub fn flush(&mut self, cx: &mut Context<R>, client: &mut impl SpeaksRooms) {
        loop {
            match self.take_transmits(cx, client) {
                Ok(false) => return,
                outcome => self.check(cx.now, outcome.map(drop), client),
            }
        }
    }

    pub fn handle_ready(
        &mut self,
        cx: &mut Context<R>,
        ready: Ready,
        client: &mut impl SpeaksRooms,
    ) {
        let Some(link) = &mut self.link else {
            return;
        };
        let now = cx.now;
        let outcome = link.handle_ready(cx, ready, |frame| {
            // A frame may come in the same read as the upgrade.
            client.handle_open(now);
            client.handle_frame(now, frame);
        });
        if link.is_open() {
            client.handle_open(now);
        }
        self.check(now, outcome, client);
    }

    pub fn handle_timeout(&mut self, cx: &mut Context<R>, client: &mut impl SpeaksRooms) {
        let outcome = (self.link.as_mut()).map_or(Ok(()), |link| link.handle_timeout(cx));
        self.check(cx.now, outcome, client);
    }

    pub fn poll_timeout(&self) -> Option<Time> {
        self.link.as_ref()?.poll_timeout()
    }

    fn check(&mut self, now: Time, outcome: io::Result<()>, client: &mut impl SpeaksRooms) {
        if let Err(error) = outcome {
            tracing::debug!(server = %self.remote, %error, "the WebSocket ended");
            match error.get_ref().and_then(|cause| cause.downcast_ref()) {
                Some(ClosedByServer { code, reason }) => {
                    client.handle_close_frame(now, *code, reason)
                }
                None => client.handle_close(now),
            }
            (self.link, self.loss) = (None, Some(error));
        }
    }

    /// Returns whether the client had anything to ask for. While the socket is behind, messages stay
    /// with the client, which refuses too many.
    fn take_transmits(
        &mut self,
        cx: &mut Context<R>,
        client: &mut impl SpeaksRooms,
    ) -> io::Result<bool> {
        let mut took = false;
        while !(client.is_connected() && self.link.as_ref().is_some_and(WebSocketLink::is_behind))
            && let Some(transmit) = client.poll_transmit()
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
