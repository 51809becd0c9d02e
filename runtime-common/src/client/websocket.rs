use std::io;
use std::time::Duration;

use base64::Engine;
use lanternfish_core::{Frame, Time};

use super::stream::{KEPT_CAPACITY, Stream};
use super::{Context, Remote};
use crate::reactor::{Reactor, Ready, Token};
use crate::websocket::{Decoder, Message, Role, accept_key, encode};

const OPEN_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_RESPONSE: usize = 16 << 10;

/// The most that a server can be configured to send in one message.
const MAX_MESSAGE: usize = 64 << 20;

/// Past this many unsent bytes, a link is behind.
const MAX_BACKLOG: usize = 256 << 10;

/// A client's WebSocket, over TCP or TLS. It answers pings itself.
///
/// Any error ends it: drop it then. The server's close frame is `ConnectionAborted`, and holds a
/// [`ClosedByServer`].
pub struct WebSocketLink<R: Reactor> {
    stream: Stream<R>,
    opening: Option<Box<Opening>>,
    decoder: Decoder,
    /// Frames that wait for a flush.
    queued: Vec<u8>,
    closing: bool,
}

/// The server's close frame.
#[derive(Clone, Debug, Eq, PartialEq, thiserror::Error)]
#[error("the server closed the WebSocket: {} {reason:?}", .code.unwrap_or(1005))]
pub struct ClosedByServer {
    /// Its code, if it had one.
    pub code: Option<u16>,
    /// Its text.
    pub reason: String,
}

struct Opening {
    accept: String,
    response: Vec<u8>,
    deadline: Time,
}

impl<R: Reactor> WebSocketLink<R> {
    /// Starts to connect. The reactor will report its socket as `token`.
    pub fn dial(cx: &mut Context<R>, remote: &Remote, token: Token) -> io::Result<Self> {
        let key = base64::engine::general_purpose::STANDARD.encode(cx.random::<16>());
        let request = format!(
            "GET {} HTTP/1.1\r\nHost: {}\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n\
             Sec-WebSocket-Key: {key}\r\nSec-WebSocket-Version: 13\r\n\r\n",
            remote.target(),
            remote.authority(),
        );
        let mut stream = Stream::dial(cx, remote, token)?;
        stream.write(cx, request.as_bytes())?;
        Ok(Self {
            stream,
            opening: Some(Box::new(Opening {
                accept: accept_key(key.as_bytes()),
                response: Vec::new(),
                deadline: cx.now + OPEN_TIMEOUT,
            })),
            decoder: Decoder::new(Role::Client, MAX_MESSAGE),
            queued: Vec::new(),
            closing: false,
        })
    }

    /// Whether the server has accepted the upgrade.
    pub fn is_open(&self) -> bool {
        self.opening.is_none()
    }

    /// Whether so much waits to be written that the caller should hold back or drop what is next.
    pub fn is_behind(&self) -> bool {
        self.queued.len() + self.stream.backlog() > MAX_BACKLOG
    }

    /// Adds a frame to those that the next [`WebSocketLink::flush`] of an open link writes.
    pub fn queue(&mut self, cx: &mut Context<R>, frame: Frame<'_>) {
        self.queue_message(cx, Message::Frame(frame));
    }

    fn queue_message(&mut self, cx: &mut Context<R>, message: Message<'_>) {
        if !self.closing {
            encode(message, Some(cx.random()), &mut self.queued);
        }
    }

    /// Writes the queued frames. What the socket cannot take goes when it is reported.
    pub fn flush(&mut self, cx: &mut Context<R>) -> io::Result<()> {
        if self.is_open() && !self.queued.is_empty() {
            self.stream.write(cx, &self.queued)?;
            self.queued.clear();
            self.queued.shrink_to(KEPT_CAPACITY);
        }
        Ok(())
    }

    /// Sends a close frame behind all else. Serve the link until it ends to be sure that it arrives.
    pub fn close(&mut self, cx: &mut Context<R>) -> io::Result<()> {
        let (code, reason) = (Some(1000), "");
        self.queue_message(cx, Message::Close { code, reason });
        self.closing = true;
        self.flush(cx)
    }

    /// Acts on a report of its socket, and passes each frame that arrived to `deliver`.
    pub fn handle_ready(
        &mut self,
        cx: &mut Context<R>,
        ready: Ready,
        mut deliver: impl FnMut(Frame<'_>),
    ) -> io::Result<()> {
        let (mut ping, mut closed) = (None, None);
        let mut take = |message: Message<'_>| match message {
            Message::Close { code, reason } => closed = Some(closed_by_server(code, reason)),
            Message::Frame(frame) => {
                if let Frame::Ping(payload) = frame {
                    ping = Some(payload.to_vec());
                }
                deliver(frame);
            }
        };
        let outcome = self.stream.handle_ready(cx, ready, |mut input| {
            if let Some(opening) = &mut self.opening {
                let Some(used) = opening.read(input)? else {
                    return Ok(());
                };
                (self.opening, input) = (None, &mut input[used..]);
            }
            (self.decoder.decode(input, &mut take)).map_err(unexpected)
        });
        if let Some(error) = closed {
            let _ = self.close(cx);
            self.stream.finish(cx);
            return Err(error);
        }
        outcome?;
        if let Some(payload) = ping.filter(|_| !self.is_behind()) {
            self.queue(cx, Frame::Pong(&payload));
        }
        self.flush(cx)
    }

    /// When to call [`WebSocketLink::handle_timeout`]. An open link has no timer.
    pub fn poll_timeout(&self) -> Option<Time> {
        let deadline = self.opening.as_ref()?.deadline;
        Time::earliest([Some(deadline), self.stream.poll_timeout()])
    }

    /// Tries the server's next address, or gives up 10 s after the dial. Does nothing if early.
    pub fn handle_timeout(&mut self, cx: &mut Context<R>) -> io::Result<()> {
        match &self.opening {
            Some(opening) if opening.deadline <= cx.now => Err(io::ErrorKind::TimedOut.into()),
            _ => self.stream.handle_timeout(cx),
        }
    }
}

impl Opening {
    /// Once the response is whole and accepts the upgrade, how much of `input` belonged to it.
    fn read(&mut self, input: &[u8]) -> io::Result<Option<usize>> {
        let before = self.response.len();
        self.response.extend_from_slice(input);
        let mut headers = [httparse::EMPTY_HEADER; 128];
        let mut response = httparse::Response::new(&mut headers);
        let length = match response.parse(&self.response) {
            Ok(httparse::Status::Complete(length)) => length,
            Ok(_) if self.response.len() <= MAX_RESPONSE => return Ok(None),
            _ => return Err(unexpected("the answer is not HTTP; should this be wss://?")),
        };
        let accepts = |header: &httparse::Header<'_>| {
            header.name.eq_ignore_ascii_case("sec-websocket-accept")
                && header.value == self.accept.as_bytes()
        };
        match (response.code.unwrap_or(0), response.reason.unwrap_or("")) {
            (101, _) if response.headers.iter().any(accepts) => Ok(Some(length - before)),
            (101, _) => Err(unexpected("the answer does not accept our WebSocket key")),
            (code, reason) => Err(refused(code, reason, &self.response[length..])),
        }
    }
}

fn unexpected(cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, cause)
}

/// Quotes a body of one short line, which is how our server names the cause.
fn refused(code: u16, reason: &str, body: &[u8]) -> io::Error {
    let mut message = format!("the WebSocket was refused: HTTP {code} {reason}");
    let body = String::from_utf8_lossy(body.trim_ascii());
    if (1..=200).contains(&body.len()) && !body.contains(char::is_control) {
        message = format!("{message}: {body}");
    }
    io::Error::new(io::ErrorKind::ConnectionRefused, message)
}

fn closed_by_server(code: Option<u16>, reason: &str) -> io::Error {
    let reason = reason.into();
    io::Error::new(
        io::ErrorKind::ConnectionAborted,
        ClosedByServer { code, reason },
    )
}
