//! The cross-play client, which a game polls from its own loop.

use std::io;
use std::task::Poll;
use std::time::Instant;

use lanternfish_runtime::client::names::*;
use lanternfish_runtime::client::{Address, PlayerHandle, room_page};

use crate::{MioReactor, RoomsClient};

/// A player in a room that browsers and native builds share.
///
/// ```no_run
/// use lanternfish_mio::crossplay::{ClientConfig, Event, To};
///
/// let server = "wss://play.example.com".parse()?;
/// let mut player = lanternfish_mio::Player::connect(&server, ClientConfig::create("chess", "Ada"))?;
/// loop {
///     match player.recv()? {
///         Event::Joined { code, .. } => println!("join with {code}"),
///         Event::PeerJoined(id) => player.send_reliable(To::Player(id), b"welcome")?,
///         _ => {}
///     }
/// }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// - A call that returns a [`RequestId`] is kept through an outage, takes effect once, and ends in
///   one [`Event::Response`].
/// - While the game does not poll, a thread keeps the player in its room. After 1.5 s of that the
///   others see it as away.
/// - Dropping it leaves the room, and blocks while its reliable messages are being delivered.
/// - An error from a receive call is final. It says why the server cannot be reached or, as
///   `NotConnected`, that the last event has been taken.
pub struct Player {
    handle: PlayerHandle<MioReactor>,
}

impl Player {
    /// Starts to enter a room; [`Event::Joined`] or [`Event::Closed`] follows. It blocks only to look
    /// up a name.
    pub fn connect(address: &Address, config: impl Into<ClientConfig>) -> io::Result<Self> {
        let (reactor, remote) = (MioReactor::new()?, address.resolve_rooms()?);
        // The sockets are read whether or not this fails, and the game's next poll reports it.
        let take_reports = |reactor: &mut MioReactor, ready: &mut _| {
            _ = reactor.wait(Some(Duration::ZERO), ready);
        };
        let handle = PlayerHandle::open(reactor, remote, config.into(), take_reports)?;
        Ok(Self { handle })
    }

    /// Fetches one page of a game's public rooms, and blocks until it has come. A refusal is an
    /// error that holds a [`RequestError`].
    pub fn list_rooms(address: &Address, query: &RoomQuery) -> io::Result<RoomPage> {
        let mut rooms = RoomsClient::connect(address, query.rooms.clone())?;
        let asked = rooms.request(|rooms| rooms.list_rooms(query.request()?));
        asked.map_err(|error| io::Error::new(io::ErrorKind::InvalidInput, error))?;
        loop {
            if let Some(page) = room_page(rooms.recv()?)? {
                return Ok(page);
            }
        }
    }

    /// The next event, if there is one now. Call it until it returns `None`, every frame.
    pub fn poll(&mut self) -> io::Result<Option<Event>> {
        self.wait(Duration::ZERO)
    }

    /// The next event, if one comes within `timeout`.
    pub fn recv_timeout(&mut self, timeout: Duration) -> io::Result<Option<Event>> {
        crate::client::first_within(timeout, |left| self.wait(left))
    }

    /// The next event, however long it takes.
    pub fn recv(&mut self) -> io::Result<Event> {
        loop {
            if let Some(event) = self.wait(Duration::MAX)? {
                return Ok(event);
            }
        }
    }

    /// As [`Player::recv_timeout`], but it also returns after anything that makes no event, such as
    /// an acknowledgement or a use of [`Player::waker`].
    pub fn wait(&mut self, timeout: Duration) -> io::Result<Option<Event>> {
        let limit = Instant::now().checked_add(timeout);
        let event = self.handle.poll_event(limit, |reactor, ready, deadline| {
            let timeout = deadline.map(|at| at.saturating_duration_since(Instant::now()));
            Poll::Ready(reactor.wait(timeout, ready))
        });
        match event {
            Poll::Ready(event) => event,
            Poll::Pending => Ok(None),
        }
    }

    /// Leaves as dropping does, and waits up to 2 s for the server to take the goodbye.
    pub fn close(mut self) {
        drop(self.handle.leave(true));
    }

    lanternfish_runtime::player_methods!();
}
