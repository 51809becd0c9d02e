//! Async hosts and clients.

use std::io;
use std::ops::{Deref, DerefMut};
use std::time::Instant;

use lanternfish_core::neon;
pub use lanternfish_runtime::client::{Address, AddressError, RoomsEvent};
use lanternfish_runtime::client::{Connection, NeonConnection, RoomsConnection, Standalone};
pub use lanternfish_runtime::secure::{Fingerprint, Trust};

use crate::TokioReactor;

/// The host of a Neon session.
pub type Host = Async<NeonConnection<TokioReactor, neon::Host>>;

/// A client in a Neon session.
///
/// ```no_run
/// # async fn play() -> Result<(), Box<dyn std::error::Error>> {
/// use lanternfish_tokio::neon::{ClientConfig, Endpoint, HOST};
///
/// let relay = "dtls://relay.example.com".parse()?;
/// let mut client = lanternfish_tokio::Client::connect(&relay, ClientConfig::new(1, "Ada")).await?;
/// let mut ticks = tokio::time::interval(std::time::Duration::from_millis(16));
/// loop {
///     tokio::select! {
///         event = client.recv() => println!("{:?}", event?),
///         _ = ticks.tick(), if client.id().is_some() => client.send(HOST, 0x10, b"input")?,
///     }
/// }
/// # }
/// ```
pub type Client = Async<NeonConnection<TokioReactor, neon::Client>>;

/// A client of the rooms protocol.
pub type RoomsClient = Async<RoomsConnection<TokioReactor>>;

/// A [`Host`], [`Client`] or [`RoomsClient`].
///
/// It spawns no task: it keeps its connection alive only
/// while [`Async::recv`] is awaited. Sends never wait. Dropping it says goodbye.
pub struct Async<C: Connection<Reactor = TokioReactor>>(Standalone<C>);

impl<C: Connection<Reactor = TokioReactor> + 'static> Async<C> {
    /// Looks up the server and starts to connect; an event says when it has.
    pub async fn connect(address: &Address, config: impl Into<C::Config>) -> io::Result<Self> {
        let address = address.clone();
        let remote = tokio::task::spawn_blocking(move || C::resolve(&address)).await??;
        Standalone::open(TokioReactor::new(), remote, config.into()).map(Self)
    }

    /// The next event. It is safe to cancel, as in `select!`: no event is lost.
    ///
    /// An error is final. It says why the server cannot be used or, as `NotConnected`, that the
    /// last event has been taken.
    pub async fn recv(&mut self) -> io::Result<C::Event> {
        loop {
            if let Some(event) = self.0.take_event()? {
                return Ok(event);
            }
            self.turn(None).await;
        }
    }

    /// Says goodbye and, on a WebSocket, waits up to 2 s for all that was sent to be taken.
    pub async fn close(mut self) {
        let limit = self.0.say_goodbye();
        while self.0.lingers(limit) {
            self.turn(Some(limit)).await;
        }
    }

    async fn turn(&mut self, limit: Option<Instant>) {
        let (reactor, ready, deadline) = self.0.wait_for(limit);
        reactor.wait(deadline, ready).await;
        self.0.turn();
    }
}

impl<C: Connection<Reactor = TokioReactor>> Deref for Async<C> {
    type Target = Standalone<C>;

    fn deref(&self) -> &Standalone<C> {
        &self.0
    }
}

impl<C: Connection<Reactor = TokioReactor>> DerefMut for Async<C> {
    fn deref_mut(&mut self) -> &mut Standalone<C> {
        &mut self.0
    }
}
