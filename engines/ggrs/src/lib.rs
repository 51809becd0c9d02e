//! Rollback with [ggrs] among the players of a Lanternfish room.
//!
//! Give a [`Player`] to [`Socket::new`], and call [`Socket::poll`] every frame. At [`Event::Started`],
//! start a session from [`Socket::session_builder`] on a clone of the socket. The example `rollback`
//! is a whole game.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;
use std::{io, mem};

use crossplay::{Event, MAX_UNRELIABLE_LEN, SendOptions, To};
use ggrs::{Config, GgrsError, Message, NonBlockingSocket, PlayerType, SessionBuilder};
pub use lanternfish_mio::rooms::wire::Uuid;
pub use lanternfish_mio::{Address, Player, Trust, crossplay};
use parking_lot::Mutex;

/// The channel of ggrs's messages. The game may use the others.
pub const CHANNEL: u8 = 15;

/// Longer than a room keeps a seat, so that the room decides who has left. The 2 s that ggrs defaults
/// to would end a match at a change of path, or a restart of the server.
const DISCONNECT_TIMEOUT: Duration = Duration::from_secs(24 * 60 * 60);
/// Further messages for a session that is not reading are dropped.
const MAX_MESSAGES: usize = 1024;
/// Further events stay with the player, under its own limits, until the game polls.
const MAX_EVENT_BYTES: usize = 8 << 20;

/// A [`Player`] as ggrs's socket, whose addresses are player ids. Clones share the player, which
/// leaves the room when the last is dropped.
#[derive(Clone)]
pub struct Socket(Arc<Mutex<Shared>>);

struct Shared {
    player: Player,
    /// As of the last event that the game took. The player's own list may be further on.
    peers: BTreeSet<Uuid>,
    messages: Vec<(Uuid, Message)>,
    events: VecDeque<Event>,
    event_bytes: usize,
    /// The player's error, which is final.
    error: Option<io::Error>,
    buffer: Vec<u8>,
}

impl Socket {
    /// Takes a player, which need not have joined yet.
    pub fn new(player: Player) -> Self {
        Self(Arc::new(Mutex::new(Shared {
            peers: player.peers().map(|peer| peer.id).collect(),
            player,
            messages: Vec::new(),
            events: VecDeque::new(),
            event_bytes: 0,
            error: None,
            buffer: vec![0; MAX_UNRELIABLE_LEN],
        })))
    }

    /// As [`Player::poll`], for every event but ggrs's messages.
    pub fn poll(&self) -> io::Result<Option<Event>> {
        let mut shared = self.0.lock();
        if shared.events.is_empty() {
            shared.read();
        }
        let Some(event) = shared.events.pop_front() else {
            return shared.error.take().map_or(Ok(None), Err);
        };
        shared.event_bytes -= size(&event);
        match event {
            Event::PeerJoined(id) => _ = shared.peers.insert(id),
            Event::PeerLeft(id) => _ = shared.peers.remove(&id),
            _ => {}
        }
        Ok(Some(event))
    }

    /// Lends the player, for the lobby and the game's own messages. `call` must not use this socket
    /// or its session.
    pub fn with_player<T>(&self, call: impl FnOnce(&mut Player) -> T) -> T {
        call(&mut self.0.lock().player)
    }

    /// This player and its peers, as of the last event taken. Each one's index is its ggrs handle.
    pub fn players(&self) -> Vec<Uuid> {
        let shared = self.0.lock();
        let mut players = shared.peers.clone();
        players.extend(shared.player.me());
        players.into_iter().collect()
    }

    /// A builder that has the [`players`](Self::players), and waits for one that is silent. Start a new
    /// session at [`Event::PeerLeft`].
    pub fn session_builder<T>(&self) -> Result<SessionBuilder<T>, GgrsError>
    where
        T: Config<Address = Uuid>,
    {
        let (players, me) = (self.players(), self.with_player(|player| player.me()));
        let mut builder = SessionBuilder::new()
            .with_num_players(players.len())?
            .with_disconnect_timeout(DISCONNECT_TIMEOUT);
        for (handle, id) in players.into_iter().enumerate() {
            let kind = match Some(id) == me {
                true => PlayerType::Local,
                false => PlayerType::Remote(id),
            };
            builder = builder.add_player(kind, handle)?;
        }
        // What is waiting may be from the last match.
        self.0.lock().messages.clear();
        Ok(builder)
    }
}

impl Shared {
    /// Sorts what has arrived into ggrs's messages and the game's events.
    fn read(&mut self) {
        while self.error.is_none() && self.event_bytes < MAX_EVENT_BYTES {
            match self.player.poll() {
                Ok(Some(Event::Message {
                    from,
                    channel: CHANNEL,
                    payload,
                    ..
                })) => {
                    if self.messages.len() < MAX_MESSAGES
                        && let Ok(message) = postcard::from_bytes(&payload)
                    {
                        self.messages.push((from, message));
                    }
                }
                Ok(Some(event)) => {
                    self.event_bytes += size(&event);
                    self.events.push_back(event);
                }
                Ok(None) => break,
                Err(error) => self.error = Some(error),
            }
        }
    }
}

fn size(event: &Event) -> usize {
    size_of::<Event>()
        + match event {
            Event::Message { payload, .. } => payload.len(),
            _ => 0,
        }
}

impl NonBlockingSocket<Uuid> for Socket {
    fn send_to(&mut self, message: &Message, to: &Uuid) {
        let shared = &mut *self.0.lock();
        // A message that is too large or is refused counts as lost.
        if let Ok(bytes) = postcard::to_slice(message, &mut shared.buffer) {
            let options = SendOptions::UNRELIABLE.on_channel(CHANNEL);
            _ = shared.player.send(To::Player(*to), options, bytes);
        }
    }

    fn receive_all_messages(&mut self) -> Vec<(Uuid, Message)> {
        let mut shared = self.0.lock();
        shared.read();
        mem::take(&mut shared.messages)
    }
}
