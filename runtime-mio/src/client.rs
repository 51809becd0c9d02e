//! Hosts and clients that a game polls from its own loop.

use std::io;
use std::ops::{Deref, DerefMut};
use std::time::{Duration, Instant};

use lanternfish_core::neon;
pub use lanternfish_runtime::client::{Address, AddressError, RoomsEvent};
use lanternfish_runtime::client::{Connection, NeonConnection, RoomsConnection, Standalone};
pub use lanternfish_runtime::secure::{Fingerprint, Trust};

use crate::MioReactor;

/// The host of a Neon session.
///
/// ```no_run
/// use lanternfish_mio::neon::{Event, HostConfig};
///
/// let mut host = lanternfish_mio::Host::connect(&"localhost".parse()?, HostConfig::new(1))?;
/// loop {
///     while let Some(event) = host.poll()? {
///         if let Event::Packet { from, packet_type, payload } = event {
///             host.send(from, packet_type, &payload)?;
///         }
///     }
///     // Simulate and draw one frame.
/// }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub type Host = Polled<NeonConnection<MioReactor, neon::Host>>;

/// A client in a Neon session.
pub type Client = Polled<NeonConnection<MioReactor, neon::Client>>;

/// A client of the rooms protocol.
pub type RoomsClient = Polled<RoomsConnection<MioReactor>>;

/// A [`Host`], [`Client`] or [`RoomsClient`].
///
/// It has no thread: it keeps its connection alive only
/// while the game polls or waits on it. Dropping it says goodbye.
///
/// An error from any call is final. It says why the server cannot be used or, as `NotConnected`,
/// that the last event has been taken.
pub struct Polled<C: Connection<Reactor = MioReactor>>(Standalone<C>);

impl<C: Connection<Reactor = MioReactor>> Polled<C> {
    /// Starts to connect; an event says when it has. It blocks only to look up a name.
    pub fn connect(address: &Address, config: impl Into<C::Config>) -> io::Result<Self> {
        Standalone::open(MioReactor::new()?, C::resolve(address)?, config.into()).map(Self)
    }

    /// The next event, if there is one now. Call it until it returns `None`, every frame.
    pub fn poll(&mut self) -> io::Result<Option<C::Event>> {
        self.wait(Duration::ZERO)
    }

    /// The next event, if one comes within `timeout`.
    pub fn recv_timeout(&mut self, timeout: Duration) -> io::Result<Option<C::Event>> {
        first_within(timeout, |left| self.wait(left))
    }

    /// The next event, however long it takes.
    pub fn recv(&mut self) -> io::Result<C::Event> {
        loop {
            if let Some(event) = self.wait(Duration::MAX)? {
                return Ok(event);
            }
        }
    }

    /// As [`Polled::recv_timeout`], but it also returns after anything that makes no event, such as
    /// an acknowledgement or a use of [`Standalone::waker`].
    pub fn wait(&mut self, timeout: Duration) -> io::Result<Option<C::Event>> {
        if let Some(event) = self.0.take_event()? {
            return Ok(Some(event));
        }
        self.turn(Instant::now().checked_add(timeout))?;
        self.0.take_event()
    }

    /// Says goodbye and, on a WebSocket, waits up to 2 s for all that was sent to be taken.
    pub fn close(mut self) {
        let limit = self.0.say_goodbye();
        while self.0.lingers(limit) && self.turn(Some(limit)).is_ok() {}
    }

    fn turn(&mut self, limit: Option<Instant>) -> io::Result<()> {
        let (reactor, ready, deadline) = self.0.wait_for(limit);
        let timeout = deadline.map(|at| at.saturating_duration_since(Instant::now()));
        reactor.wait(timeout, ready)?;
        self.0.turn();
        Ok(())
    }
}

/// Calls `wait` with the time that is left, until it has an event or `timeout` has passed.
pub(crate) fn first_within<E>(
    timeout: Duration,
    mut wait: impl FnMut(Duration) -> io::Result<Option<E>>,
) -> io::Result<Option<E>> {
    let start = Instant::now();
    loop {
        let event = wait(timeout.saturating_sub(start.elapsed()))?;
        if event.is_some() || start.elapsed() >= timeout {
            return Ok(event);
        }
    }
}

impl<C: Connection<Reactor = MioReactor>> Deref for Polled<C> {
    type Target = Standalone<C>;

    fn deref(&self) -> &Standalone<C> {
        &self.0
    }
}

impl<C: Connection<Reactor = MioReactor>> DerefMut for Polled<C> {
    fn deref_mut(&mut self) -> &mut Standalone<C> {
        &mut self.0
    }
}
