//! The [`Reactor`] on mio.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::task::{Wake, Waker};
use std::time::Duration;

use lanternfish_runtime::reactor::{Direction, Progress, Reactor, Ready, Source, Token};
use mio::net::{TcpListener, TcpStream, UdpSocket};
use mio::{Events, Interest, Poll};
use socket2::SockRef;

const WAKER: mio::Token = mio::Token(usize::MAX);
const EVENTS_PER_WAIT: usize = 1024;

/// A set of sockets that one thread waits on.
#[derive(Debug)]
pub struct MioReactor {
    poll: Poll,
    events: Events,
    waker: Waker,
    /// Sockets with input left over, which mio will not report again.
    unfinished: Vec<Token>,
    /// Streams whose end the last wait reported, sorted.
    ended: Vec<Token>,
}

/// A socket that a [`MioReactor`] watches.
#[derive(Debug)]
pub struct MioSocket {
    kind: Kind,
    token: Token,
    /// The end follows the data with no report of its own, so a short read proves nothing.
    ended: bool,
    is_watched: bool,
}

#[derive(Debug)]
enum Kind {
    Udp(UdpSocket),
    Listener(TcpListener),
    Stream(TcpStream),
}

impl Kind {
    fn source(&mut self) -> (&mut dyn mio::event::Source, Interest) {
        match self {
            // Asking for writability here would end a wait after every send.
            Self::Udp(socket) => (socket, Interest::READABLE),
            Self::Listener(listener) => (listener, Interest::READABLE),
            Self::Stream(stream) => (stream, Interest::READABLE | Interest::WRITABLE),
        }
    }
}

struct PollWaker(mio::Waker);

impl Wake for PollWaker {
    fn wake(self: Arc<Self>) {
        if let Err(error) = self.0.wake() {
            tracing::error!(%error, "cannot wake an event loop");
        }
    }
}

impl MioReactor {
    /// An empty set.
    pub fn new() -> io::Result<Self> {
        let poll = Poll::new()?;
        let waker = Arc::new(PollWaker(mio::Waker::new(poll.registry(), WAKER)?));
        Ok(Self {
            poll,
            events: Events::with_capacity(EVENTS_PER_WAIT),
            waker: waker.into(),
            unfinished: Vec::new(),
            ended: Vec::new(),
        })
    }

    /// Sleeps until a socket is ready, the waker is used or `timeout` passes, and replaces the
    /// contents of `ready`.
    pub fn wait(&mut self, timeout: Option<Duration>, ready: &mut Vec<Ready>) -> io::Result<()> {
        ready.clear();
        self.ended.clear();
        let timeout = if self.unfinished.is_empty() {
            timeout
        } else {
            Some(Duration::ZERO)
        };
        match self.poll.poll(&mut self.events, timeout) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => self.events.clear(),
            polled => polled?,
        }
        self.unfinished.sort_unstable();
        self.unfinished.dedup();
        let unfinished = self.unfinished.iter();
        ready.extend(unfinished.map(|&token| Ready::new(token, Direction::Read)));
        for event in self.events.iter().filter(|event| event.token() != WAKER) {
            let token = Token(event.token().0);
            let ended = event.is_read_closed() || event.is_error();
            if ended {
                self.ended.push(token);
            }
            let writable = event.is_writable() || event.is_write_closed() || event.is_error();
            match self.unfinished.binary_search(&token) {
                Ok(index) => ready[index].writable |= writable,
                Err(_) => ready.push(Ready {
                    token,
                    readable: event.is_readable() || ended,
                    writable,
                }),
            }
        }
        self.unfinished.clear();
        self.ended.sort_unstable();
        Ok(())
    }

    /// Input that is already waiting is reported too.
    fn watch(&self, socket: &mut MioSocket) -> io::Result<()> {
        if !socket.is_watched {
            let (source, interest) = socket.kind.source();
            source.register(self.poll.registry(), mio::Token(socket.token.0), interest)?;
            socket.is_watched = true;
        }
        Ok(())
    }
}

impl Reactor for MioReactor {
    type Socket = MioSocket;

    fn register(&mut self, source: Source, token: Token) -> io::Result<MioSocket> {
        let kind = match source {
            Source::Udp(socket) => Kind::Udp(UdpSocket::from_std(socket)),
            Source::Listener(listener) => Kind::Listener(TcpListener::from_std(listener)),
            Source::Stream(stream) => Kind::Stream(TcpStream::from_std(stream)),
        };
        let mut socket = MioSocket {
            kind,
            token,
            ended: false,
            is_watched: false,
        };
        self.watch(&mut socket)?;
        Ok(socket)
    }

    fn release(&mut self, socket: MioSocket) -> io::Result<std::net::TcpStream> {
        let Kind::Stream(mut stream) = socket.kind else {
            return Err(io::ErrorKind::InvalidInput.into());
        };
        self.poll.registry().deregister(&mut stream)?;
        Ok(stream.into())
    }

    fn accept(&mut self, socket: &mut MioSocket) -> io::Result<(std::net::TcpStream, SocketAddr)> {
        let Kind::Listener(listener) = &socket.kind else {
            return Err(io::ErrorKind::InvalidInput.into());
        };
        let (stream, remote) = listener.accept()?;
        self.unfinished.push(socket.token);
        Ok((stream.into(), remote))
    }

    fn try_io<T>(
        &mut self,
        socket: &mut MioSocket,
        direction: Direction,
        operation: impl FnOnce(SockRef<'_>) -> io::Result<Progress<T>>,
    ) -> io::Result<T> {
        let (result, mut exhausted) = Progress::split(operation(Self::socket(socket)));
        if let (Kind::Stream(_), Direction::Read) = (&socket.kind, direction) {
            socket.ended |= self.ended.binary_search(&socket.token).is_ok();
            exhausted &= !socket.ended || result.is_err();
        }
        exhausted &= self.watch(socket).is_ok();
        if exhausted && cfg!(windows) {
            // There mio reports a socket only once for each registration.
            let (source, interest) = socket.kind.source();
            source.reregister(self.poll.registry(), mio::Token(socket.token.0), interest)?;
        } else if !exhausted && direction == Direction::Read {
            self.unfinished.push(socket.token);
        }
        result
    }

    fn socket(socket: &MioSocket) -> SockRef<'_> {
        match &socket.kind {
            Kind::Udp(socket) => socket.into(),
            Kind::Listener(listener) => listener.into(),
            Kind::Stream(stream) => stream.into(),
        }
    }

    #[cfg(target_os = "linux")]
    fn send_burst(&mut self, socket: &mut MioSocket, burst: impl FnOnce()) {
        let (source, _) = socket.kind.source();
        socket.is_watched &= source.deregister(self.poll.registry()).is_err();
        burst();
        // With the kernel out of memory, the socket is read each turn until it can be watched again.
        if self.watch(socket).is_err() {
            self.unfinished.push(socket.token);
        }
    }

    fn waker(&self) -> Waker {
        self.waker.clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_datagram_that_arrives_during_a_burst_is_reported() {
        let port = std::net::UdpSocket::bind("127.0.0.1:0").unwrap();
        port.set_nonblocking(true).unwrap();
        let (address, mut reactor) = (port.local_addr().unwrap(), MioReactor::new().unwrap());
        let copy = Source::Udp(port.try_clone().unwrap());
        let mut watched = reactor.register(copy, Token(7)).unwrap();
        reactor.send_burst(&mut watched, || _ = port.send_to(b"hi", address).unwrap());
        let (timeout, mut ready) = (Duration::from_secs(30), Vec::new());
        reactor.wait(Some(timeout), &mut ready).unwrap();
        assert_eq!(ready, [Ready::new(Token(7), Direction::Read)]);
    }
}
