//! A TCP connection, with or without TLS, to whichever of a server's addresses takes it.

use std::io;
use std::mem::MaybeUninit;
use std::net::SocketAddr;
use std::time::Duration;

use lanternfish_core::Time;
use socket2::{Domain, Socket, Type};

use super::{Context, Remote};
use crate::reactor::{Direction, Progress, Reactor, Ready, Source, Token};
use crate::secure::Tls;

/// How long one address may take to connect while others wait for their turn.
const TURN: Duration = Duration::from_secs(2);

/// The most that an empty write buffer keeps allocated.
pub const KEPT_CAPACITY: usize = 2048;

pub struct Stream<R: Reactor> {
    socket: R::Socket,
    dial: Option<Box<Dial>>,
    tls: Option<Box<Tls>>,
    unsent: Vec<u8>,
}

struct Dial {
    remote: Remote,
    token: Token,
    trying: SocketAddr,
    untried: Vec<SocketAddr>,
    turn_ends: Time,
}

impl Dial {
    /// Starts to connect to the next address that lets it, or returns the last error.
    fn next<R: Reactor>(
        &mut self,
        cx: &mut Context<R>,
        mut error: io::Error,
    ) -> io::Result<R::Socket> {
        while let Some(address) = self.untried.pop() {
            (self.trying, self.turn_ends) = (address, cx.now + TURN);
            match connect(address) {
                Ok(socket) => {
                    return cx
                        .reactor
                        .register(Source::Stream(socket.into()), self.token);
                }
                Err(refusal) => error = refusal,
            }
        }
        Err(error)
    }
}

fn connect(address: SocketAddr) -> io::Result<Socket> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    socket.set_nonblocking(true)?;
    socket.set_tcp_nodelay(true)?;
    match socket.connect(&address.into()) {
        #[cfg(unix)]
        Err(error) if error.raw_os_error() == Some(libc::EINPROGRESS) => Ok(socket),
        Err(error) if error.kind() != io::ErrorKind::WouldBlock => Err(error),
        _ => Ok(socket),
    }
}

/// Windows has a peer's address while a connect is still pending, but refuses to read until it ends.
fn is_connected(socket: &Socket) -> bool {
    let can_read = || match socket.peek(&mut [MaybeUninit::uninit()]) {
        Ok(_) => true,
        Err(error) => error.kind() == io::ErrorKind::WouldBlock,
    };
    socket.peer_addr().is_ok() && (cfg!(not(windows)) || can_read())
}

impl<R: Reactor> Stream<R> {
    pub fn dial(cx: &mut Context<R>, remote: &Remote, token: Token) -> io::Result<Self> {
        let tls = (remote.trust()).map(|trust| Tls::client(trust, remote.host()).map(Box::new));
        let untried = remote.candidates();
        let mut dial = Box::new(Dial {
            remote: remote.clone(),
            token,
            trying: untried[0],
            untried,
            turn_ends: cx.now,
        });
        Ok(Self {
            tls: tls.transpose()?,
            socket: dial.next(cx, io::ErrorKind::NotFound.into())?,
            dial: Some(dial),
            unsent: Vec::new(),
        })
    }

    /// Bytes that the socket has not taken yet.
    pub fn backlog(&self) -> usize {
        self.unsent.len()
    }

    pub fn write(&mut self, cx: &mut Context<R>, bytes: &[u8]) -> io::Result<()> {
        let is_blocked = !self.unsent.is_empty();
        match &mut self.tls {
            Some(tls) => tls.send(bytes, &mut self.unsent)?,
            None => self.unsent.extend_from_slice(bytes),
        }
        if is_blocked { Ok(()) } else { self.flush(cx) }
    }

    /// Tells a TLS peer that the stream ends here, as far as the socket takes it.
    pub fn finish(&mut self, cx: &mut Context<R>) {
        if let Some(tls) = &mut self.tls {
            tls.close(&mut self.unsent);
        }
        let _ = self.flush(cx);
    }

    fn flush(&mut self, cx: &mut Context<R>) -> io::Result<()> {
        if self.dial.is_none() && !self.unsent.is_empty() {
            let written = cx.reactor.write(&mut self.socket, &self.unsent)?;
            self.unsent.drain(..written);
            if self.unsent.is_empty() {
                self.unsent.shrink_to(KEPT_CAPACITY);
            }
        }
        Ok(())
    }

    /// Acts on a report, and passes what arrived to `deliver`. The end of the stream is an error.
    pub fn handle_ready(
        &mut self,
        cx: &mut Context<R>,
        ready: Ready,
        deliver: impl FnOnce(&mut [u8]) -> io::Result<()>,
    ) -> io::Result<()> {
        // After a dial the report may be about an earlier socket, so read whatever it says.
        let was_dialling = self.dial.is_some();
        if was_dialling && !self.finish_dial(cx)? {
            return Ok(());
        }
        if ready.readable || was_dialling {
            self.read(cx, deliver)?;
        }
        self.flush(cx)
    }

    /// Whether the socket has connected. One that has failed is replaced by the next.
    fn finish_dial(&mut self, cx: &mut Context<R>) -> io::Result<bool> {
        let connected = (cx.reactor).try_io(&mut self.socket, Direction::Write, |socket| {
            socket.take_error()?.map_or(Ok(()), Err)?;
            let value = is_connected(&socket);
            let exhausted = !value;
            Ok(Progress { value, exhausted })
        });
        match (connected, &mut self.dial) {
            (Ok(true), Some(dial)) => {
                dial.remote.answered_at(dial.trying);
                self.dial = None;
            }
            (Err(error), Some(dial)) => self.socket = dial.next(cx, error)?,
            _ => {}
        }
        Ok(self.dial.is_none())
    }

    fn read(
        &mut self,
        cx: &mut Context<R>,
        deliver: impl FnOnce(&mut [u8]) -> io::Result<()>,
    ) -> io::Result<()> {
        let closed = || io::Error::new(io::ErrorKind::UnexpectedEof, "the connection was closed");
        let input = match cx.reactor.read(&mut self.socket, &mut cx.input) {
            Ok(0) => return Err(closed()),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => return Ok(()),
            read => &mut cx.input[..read?],
        };
        let Some(tls) = &mut self.tls else {
            return deliver(input);
        };
        cx.scratch.clear();
        if let Err(error) = tls.receive(input, &mut cx.scratch, &mut self.unsent) {
            let _ = self.flush(cx);
            return Err(error);
        }
        deliver(&mut cx.scratch)?;
        if tls.peer_closed() {
            Err(closed())
        } else {
            Ok(())
        }
    }

    pub fn poll_timeout(&self) -> Option<Time> {
        let dial = self.dial.as_ref()?;
        (!dial.untried.is_empty()).then_some(dial.turn_ends)
    }

    pub fn handle_timeout(&mut self, cx: &mut Context<R>) -> io::Result<()> {
        if self.poll_timeout().is_some_and(|at| at <= cx.now)
            && let Some(dial) = &mut self.dial
        {
            self.socket = dial.next(cx, io::ErrorKind::TimedOut.into())?;
        }
        Ok(())
    }
}
