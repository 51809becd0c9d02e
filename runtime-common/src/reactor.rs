//! All that servers and clients need from an event loop.
//!
//! A driver implements [`Reactor`] and adds a way to wait, which yields [`Ready`] reports. The rules:
//!
//! - Read once for each report that says `readable`. Unless that read exhausts the socket, the next
//!   wait reports it again, so one busy socket cannot starve the rest.
//! - Write at any time. A stream is reported `writable` once it has connected, and once it has room
//!   after a write that exhausted it. A UDP socket need never be: drop what it refuses.
//! - A report may be spurious, or name a socket that has been dropped.

use std::io::{self, Read};
use std::net::{SocketAddr, TcpListener, TcpStream, UdpSocket};
use std::task::Waker;

use socket2::SockRef;

/// The caller's name for a socket. `usize::MAX` is reserved.
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct Token(pub usize);

/// A socket to watch. It must be non-blocking.
#[derive(Debug)]
pub enum Source {
    /// A UDP socket, connected or not.
    Udp(UdpSocket),
    /// A TCP listener.
    Listener(TcpListener),
    /// A TCP stream, which may still be connecting.
    Stream(TcpStream),
}

/// A report that a socket may be used.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub struct Ready {
    /// The socket.
    pub token: Token,
    /// It has input, has ended or has failed.
    pub readable: bool,
    /// It has room for output, or has failed.
    pub writable: bool,
}

impl Ready {
    /// A report for one direction.
    pub fn new(token: Token, direction: Direction) -> Self {
        Self {
            token,
            readable: direction == Direction::Read,
            writable: direction == Direction::Write,
        }
    }
}

/// Which half of a socket an operation uses.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Direction {
    /// Receiving.
    Read,
    /// Sending or connecting.
    Write,
}

/// The result of an operation that did not block.
#[derive(Clone, Copy, Debug)]
pub struct Progress<T> {
    /// What it yielded.
    pub value: T,
    /// Whether another would block. Saying so saves the call that would find out.
    pub exhausted: bool,
}

impl<T> Progress<T> {
    /// An operation's own result, and whether it left the socket exhausted.
    pub fn split(outcome: io::Result<Self>) -> (io::Result<T>, bool) {
        let exhausted = match &outcome {
            Ok(progress) => progress.exhausted,
            Err(error) => error.kind() == io::ErrorKind::WouldBlock,
        };
        (outcome.map(|progress| progress.value), exhausted)
    }
}

/// An event loop's set of sockets.
pub trait Reactor {
    /// A watched socket. Dropping it closes it.
    type Socket: Send + 'static;

    /// Starts to watch a socket.
    fn register(&mut self, source: Source, token: Token) -> io::Result<Self::Socket>;

    /// Stops watching a stream, and gives it back.
    fn release(&mut self, stream: Self::Socket) -> io::Result<TcpStream>;

    /// Accepts one non-blocking connection. After an error the listener may not be reported until
    /// this has been called again, so a lack of descriptors cannot make the loop spin.
    fn accept(&mut self, listener: &mut Self::Socket) -> io::Result<(TcpStream, SocketAddr)>;

    /// Runs one non-blocking operation on a stream or UDP socket, whether or not it was reported.
    fn try_io<T>(
        &mut self,
        socket: &mut Self::Socket,
        direction: Direction,
        operation: impl FnOnce(SockRef<'_>) -> io::Result<Progress<T>>,
    ) -> io::Result<T>;

    /// The socket itself, for options, addresses and sending datagrams.
    fn socket(socket: &Self::Socket) -> SockRef<'_>;

    /// Runs `burst`, which sends many datagrams, and may leave the socket unwatched meanwhile. Linux
    /// calls a socket's watchers for each datagram that leaves it, even those that only want to read.
    fn send_burst(&mut self, _socket: &mut Self::Socket, burst: impl FnOnce()) {
        burst();
    }

    /// Ends the current or the next wait, from any thread.
    fn waker(&self) -> Waker;

    /// Reads from a stream. Zero bytes are its end: drop it then, or it is reported for ever.
    fn read(&mut self, stream: &mut Self::Socket, buffer: &mut [u8]) -> io::Result<usize> {
        self.try_io(stream, Direction::Read, |stream| {
            let value = (&*stream).read(buffer)?;
            let exhausted = value < buffer.len();
            Ok(Progress { value, exhausted })
        })
    }

    /// Writes as much as a stream takes, which may be nothing.
    fn write(&mut self, stream: &mut Self::Socket, bytes: &[u8]) -> io::Result<usize> {
        let written = self.try_io(stream, Direction::Write, |stream| {
            let value = stream.send_with_flags(bytes, NO_SIGPIPE)?;
            let exhausted = value < bytes.len();
            Ok(Progress { value, exhausted })
        });
        match written {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(0),
            written => written,
        }
    }
}

/// Rust programs ignore SIGPIPE, but a C program that embeds us may not.
#[cfg(any(target_os = "linux", target_os = "android"))]
const NO_SIGPIPE: i32 = libc::MSG_NOSIGNAL;
#[cfg(not(any(target_os = "linux", target_os = "android")))]
const NO_SIGPIPE: i32 = 0;
