//! The async cross-play client.

use std::future::poll_fn;
use std::io;

use lanternfish_runtime::client::names::*;
use lanternfish_runtime::client::{Address, PlayerHandle, room_page};
use tokio::runtime::Handle;

use crate::{RoomsClient, TokioReactor};

/// A player in a room that browsers and native builds share.
///
/// ```no_run
/// # async fn play() -> Result<(), Box<dyn std::error::Error>> {
/// use lanternfish_tokio::crossplay::{ClientConfig, Event, To};
///
/// let config = ClientConfig::create("chess", "Ada");
/// let mut player = lanternfish_tokio::Player::connect(&"localhost".parse()?, config).await?;
/// loop {
///     match player.recv().await? {
///         Event::Joined { code, .. } => println!("join with {code}"),
///         Event::PeerJoined(id) => player.send_reliable(To::Player(id), b"welcome")?,
///         _ => {}
///     }
/// }
/// # }
/// ```
///
/// - Sends and requests never wait. A call that returns a [`RequestId`] is kept through an outage,
///   takes effect once, and ends in one [`Event::Response`].
/// - While [`Player::recv`] is not awaited, or the runtime is blocked, a thread keeps the player in
///   its room. After 1.5 s of that the others see it as away.
/// - Dropping it leaves the room, after its reliable messages. That goes on as a blocking task,
///   which the runtime waits for when it ends.
pub struct Player {
    handle: PlayerHandle<TokioReactor>,
    runtime: Handle,
}

impl Player {
    /// Looks up the server and starts to enter a room; [`Event::Joined`] or [`Event::Closed`] follows.
    pub async fn connect(address: &Address, config: impl Into<ClientConfig>) -> io::Result<Self> {
        let (address, config) = (address.clone(), config.into());
        let remote = tokio::task::spawn_blocking(move || address.resolve_rooms()).await??;
        let reactor = TokioReactor::new();
        Ok(Self {
            handle: PlayerHandle::open(reactor, remote, config, TokioReactor::take_reports)?,
            runtime: Handle::current(),
        })
    }

    /// Fetches one page of a game's public rooms. A refusal is an error that holds a
    /// [`RequestError`].
    pub async fn list_rooms(address: &Address, query: &RoomQuery) -> io::Result<RoomPage> {
        let mut rooms = RoomsClient::connect(address, query.rooms.clone()).await?;
        let asked = rooms.request(|rooms| rooms.list_rooms(query.request()?));
        asked.map_err(|error| io::Error::new(io::ErrorKind::InvalidInput, error))?;
        loop {
            if let Some(page) = room_page(rooms.recv().await?)? {
                return Ok(page);
            }
        }
    }

    /// The next event. It is safe to cancel, as in `select!`: no event is lost.
    ///
    /// An error is final. It says why the server cannot be reached or, as `NotConnected`, that the
    /// last event has been taken.
    pub async fn recv(&mut self) -> io::Result<Event> {
        loop {
            tokio::task::coop::consume_budget().await;
            let turn = poll_fn(|cx| {
                self.handle.poll_event(None, |reactor, ready, deadline| {
                    reactor.poll_reports(cx, deadline, ready).map(Ok)
                })
            });
            if let Some(event) = turn.await? {
                return Ok(event);
            }
        }
    }

    /// Leaves as dropping does, and waits until the server has taken the goodbye or 2 s more pass.
    pub async fn close(mut self) {
        let goodbye = self.handle.leave(true);
        // A task that is cancelled drops the goodbye too.
        let _ = self.runtime.spawn_blocking(|| drop(goodbye)).await;
    }

    lanternfish_runtime::player_methods!();
}

impl Drop for Player {
    fn drop(&mut self) {
        if let Some(goodbye) = self.handle.leave(false) {
            self.runtime.spawn_blocking(|| drop(goodbye));
        }
    }
}
