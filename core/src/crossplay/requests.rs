//! What a game asks of its client.

use std::time::Duration;

use super::client::Phase;
use super::types::Requested;
use super::{Client, Event, MAX_RELIABLE_LEN, MAX_UNRELIABLE_LEN, Path, Peer, SendError, To};
use crate::Time;
use crate::rooms::RoomView;
use crate::rooms::wire::{Delivery, Moderation, Uuid};

/// How long a player who leaves waits for its last reliable messages to be acknowledged.
const LINGER: Duration = Duration::from_secs(1);

impl Client {
    /// The room: its code, players, spectators, lobby and authority.
    pub fn room(&self) -> Option<&RoomView> {
        self.rooms.room()
    }

    /// This player's id, once it has joined.
    pub fn me(&self) -> Option<Uuid> {
        self.room().map(|room| room.me)
    }

    /// The host: the authority if that has cross-play, or else the longest seated player who has.
    pub fn host(&self) -> Option<Uuid> {
        self.host
    }

    /// Whether this player is the host.
    pub fn is_host(&self) -> bool {
        self.host.is_some() && self.host == self.me()
    }

    /// The other players who have cross-play.
    pub fn peers(&self) -> impl Iterator<Item = Peer> {
        self.peers.present()
    }

    /// The path to every peer, which for a native player leads through the server.
    pub fn path(&self) -> Option<Path> {
        self.path
    }

    /// Sends a message that may be lost, doubled or overtaken, as a datagram may.
    pub fn send_unreliable(&mut self, to: To, message: &[u8]) -> Result<(), SendError> {
        match self.address(to, message, MAX_UNRELIABLE_LEN)? {
            Some(me) if Some(me) == self.me() => self.deliver(me, false, message),
            to => self.peers.send_unreliable(to, message),
        }
    }

    /// Sends a message that arrives once, and in order with the other reliable ones from this player,
    /// however paths change and whoever reconnects.
    pub fn send_reliable(&mut self, now: Time, to: To, message: &[u8]) -> Result<(), SendError> {
        match self.address(to, message, MAX_RELIABLE_LEN)? {
            Some(me) if Some(me) == self.me() => self.deliver(me, true, message),
            to => self.peers.send_reliable(now, to, message),
        }
    }

    /// Sends a JSON value as the room's game data, which also reaches spectators and players without
    /// cross-play. It is lost if either end's socket is.
    pub fn send_data(&mut self, json: &str, delivery: Delivery) -> Requested {
        self.rooms.send_json(json, delivery)
    }

    /// As the authority, saves the JSON value that the next authority inherits.
    pub fn save_checkpoint(&mut self, json: &str) -> Requested {
        self.rooms.set_room_state(json.parse()?)
    }

    /// Claims authority, or releases it.
    pub fn request_authority(&mut self, become_authority: bool) -> Requested {
        self.rooms.request_authority(become_authority)
    }

    /// Says whether this player is ready to start.
    pub fn set_ready(&mut self, ready: bool) -> Requested {
        self.rooms.set_ready(ready)
    }

    /// Starts the game. Messages do not wait for that, but browsers link up directly only then.
    pub fn start_game(&mut self) -> Requested {
        self.rooms.start_game()
    }

    /// Acts as the room's authority. The result comes as an [`Event::Room`].
    pub fn moderate(&mut self, moderation: Moderation) -> Requested {
        self.rooms.moderate(moderation)
    }

    /// Answers [`Event::ConnectTokenNeeded`].
    pub fn set_connect_token(&mut self, token: String) {
        self.rooms.set_connect_token(token);
    }

    /// Leaves the room, once the reliable messages are acknowledged or a second has passed.
    pub fn close(&mut self, now: Time) {
        if matches!(self.phase, Phase::Joining | Phase::Playing) {
            self.phase = Phase::Leaving { by: now + LINGER };
            self.settle(now);
        }
    }

    /// The one recipient, or `None` for everyone.
    fn address(&self, to: To, message: &[u8], limit: usize) -> Result<Option<Uuid>, SendError> {
        let open = matches!(self.phase, Phase::Joining | Phase::Playing);
        let host = self.host.filter(|_| open).ok_or(SendError::NotInRoom)?;
        match to {
            _ if message.len() > limit => Err(SendError::TooLarge),
            To::Everyone => Ok(None),
            To::Host => Ok(Some(host)),
            To::Player(player) => Ok(Some(player)),
        }
    }

    fn deliver(&mut self, from: Uuid, reliable: bool, message: &[u8]) -> Result<(), SendError> {
        self.events.push_back(Event::Message {
            from,
            reliable,
            payload: message.into(),
        });
        Ok(())
    }
}
