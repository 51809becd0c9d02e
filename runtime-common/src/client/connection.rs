use std::io;
use std::ops::Deref;
use std::task::Waker;
use std::time::{Duration, Instant};

use lanternfish_core::Time;

use super::{Address, Context, Remote};
use crate::reactor::{Reactor, Ready, Token};

/// How long a driver waits for a goodbye to be taken.
pub(super) const LINGER: Duration = Duration::from_secs(2);

/// One of the core's state machines, with the links that carry it.
pub trait Connection: Sized {
    /// What its sockets are registered with.
    type Reactor: Reactor;
    /// The state machine.
    type Core;
    /// What the state machine is made from.
    type Config;
    /// What it tells the game.
    type Event;

    /// Looks up the service that it needs at `address`. It blocks while the system resolves a name.
    fn resolve(address: &Address) -> io::Result<Remote>;

    /// Starts to connect. The reactor will report its sockets as `token` and, if it has several, as
    /// the next four.
    fn open(
        cx: &mut Context<Self::Reactor>,
        remote: Remote,
        token: Token,
        config: Self::Config,
    ) -> io::Result<Self>;

    /// The state machine.
    fn core(&self) -> &Self::Core;

    /// The state machine, to make requests of. Follow them with [`Connection::flush`].
    fn core_mut(&mut self) -> &mut Self::Core;

    /// Does all that the state machine has asked for.
    fn flush(&mut self, cx: &mut Context<Self::Reactor>);

    /// Acts on a report of its socket.
    fn handle_ready(&mut self, cx: &mut Context<Self::Reactor>, ready: Ready);

    /// Does what is due, if anything.
    fn handle_timeout(&mut self, cx: &mut Context<Self::Reactor>);

    /// When to call [`Connection::handle_timeout`].
    fn poll_timeout(&self) -> Option<Time>;

    /// The next event. An error is final: it says why the server cannot be used or, as
    /// `NotConnected`, that the last event has been taken.
    fn poll_event(&mut self) -> io::Result<Option<Self::Event>>;

    /// Says goodbye. To be sure that it arrives, serve the connection while it has a socket.
    fn close(&mut self, cx: &mut Context<Self::Reactor>);

    /// Whether a socket is open.
    fn has_socket(&self) -> bool;
}

pub(super) fn ended() -> io::Error {
    io::Error::new(io::ErrorKind::NotConnected, "the connection has ended")
}

/// A connection with a reactor to itself. It dereferences to its state machine, and says goodbye
/// when dropped.
pub struct Standalone<C: Connection> {
    pub(super) connection: C,
    pub(super) cx: Context<C::Reactor>,
    ready: Vec<Ready>,
}

impl<C: Connection> Standalone<C> {
    /// Lets `request` use the state machine, and sends at once whatever that calls for.
    pub fn request<T>(&mut self, request: impl FnOnce(&mut C::Core) -> T) -> T {
        self.request_at(|core, _| request(core))
    }

    /// As [`Standalone::request`], for requests that take the time.
    pub fn request_at<T>(&mut self, request: impl FnOnce(&mut C::Core, Time) -> T) -> T {
        let answer = request(self.connection.core_mut(), self.cx.tick());
        self.connection.flush(&mut self.cx);
        answer
    }

    /// Lets another thread end a wait early.
    pub fn waker(&self) -> Waker {
        self.cx.reactor.waker()
    }
}

/// For drivers, which alternate their own wait with [`Standalone::turn`].
#[doc(hidden)]
impl<C: Connection> Standalone<C> {
    pub fn open(reactor: C::Reactor, remote: Remote, config: C::Config) -> io::Result<Self> {
        let mut cx = Context::new(reactor)?;
        Ok(Self {
            connection: C::open(&mut cx, remote, Token(0), config)?,
            cx,
            ready: Vec::new(),
        })
    }

    /// What to wait on, where to put the reports, and when to stop: at `limit` if not before.
    pub fn wait_for(
        &mut self,
        limit: Option<Instant>,
    ) -> (&mut C::Reactor, &mut Vec<Ready>, Option<Instant>) {
        let deadline = self.deadline().into_iter().chain(limit).min();
        (&mut self.cx.reactor, &mut self.ready, deadline)
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        self.cx.instant(self.connection.poll_timeout()?)
    }

    /// Input comes before timers, so a game that was busy does not mistake that for silence.
    pub fn turn(&mut self) {
        self.cx.tick();
        for ready in self.ready.drain(..) {
            self.connection.handle_ready(&mut self.cx, ready);
        }
        self.connection.handle_timeout(&mut self.cx);
    }

    pub fn take_event(&mut self) -> io::Result<Option<C::Event>> {
        self.connection.poll_event()
    }

    /// Returns the limit for [`Standalone::lingers`].
    pub fn say_goodbye(&mut self) -> Instant {
        self.cx.tick();
        self.connection.close(&mut self.cx);
        Instant::now() + LINGER
    }

    pub fn lingers(&self, limit: Instant) -> bool {
        self.connection.has_socket() && Instant::now() < limit
    }
}

impl<C: Connection> Deref for Standalone<C> {
    type Target = C::Core;

    fn deref(&self) -> &C::Core {
        self.connection.core()
    }
}

impl<C: Connection> Drop for Standalone<C> {
    fn drop(&mut self) {
        self.say_goodbye();
    }
}
