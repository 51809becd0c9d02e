//! What a game asks of its client.

use std::sync::Arc;
use std::time::Duration;

#[cfg(doc)]
use super::Event;
use super::client::Phase;
use super::{Client, CloseReason, Path, Peer};
use crate::Time;
use crate::rooms::wire::{Delivery, Moderation, Request, Uuid};
use crate::rooms::{ClientError, Credentials, RequestId, RoomView};

/// A request that was taken ends in one [`Event::Response`] with this id.
pub(super) type Requested = Result<RequestId, ClientError>;

impl Client {
    /// The room: its code, players, spectators, lobby and authority.
    pub fn room(&self) -> Option<&RoomView> {
        self.rooms.room()
    }

    /// [`Client::room`] as it is now, to keep while the client goes on.
    pub fn shared_room(&self) -> Option<&Arc<RoomView>> {
        self.rooms.shared_room()
    }

    /// What [`ClientConfig::resume`](super::ClientConfig::resume) needs in a new process. Save it at
    /// each [`Event::Joined`].
    pub fn credentials(&self) -> Option<Credentials> {
        self.rooms.credentials()
    }

    /// Why the client has stopped, once it has.
    pub fn close_reason(&self) -> Option<&CloseReason> {
        self.close_reason.as_ref()
    }

    /// The code of the server's latest close frame on the room's socket.
    pub fn close_code(&self) -> Option<u16> {
        self.rooms.close_code()
    }

    /// This player's id, once it has joined.
    pub fn me(&self) -> Option<Uuid> {
        self.room().map(|room| room.me)
    }

    /// The host, unless the role is vacant. It is this player only while [`Client::is_host`].
    pub fn host(&self) -> Option<Uuid> {
        (self.host.named()).filter(|&host| Some(host) != self.me() || self.is_host())
    }

    /// As [`Client::is_host_at`], at the latest time that a call gave.
    pub fn is_host(&self) -> bool {
        self.is_host_at(self.now)
    }

    /// Whether the game may act as the host: it has taken the event that says so, and the server has
    /// confirmed the role so lately that nobody else can have it.
    pub fn is_host_at(&self, now: Time) -> bool {
        self.host.is_me(now < self.rooms.lease_end())
    }

    /// The other players who have cross-play.
    pub fn peers(&self) -> impl Iterator<Item = Peer> {
        self.transport.peers().map(|peer| Peer {
            path: self.links.path(peer.id),
            ..peer
        })
    }

    /// The path to the relay.
    pub fn path(&self) -> Option<Path> {
        self.path
    }

    /// Sends a JSON value as the room's game data, which also reaches spectators and players without
    /// cross-play. It is lost if either end's socket is.
    pub fn send_data(&mut self, json: &str, delivery: Delivery) -> Result<(), ClientError> {
        self.rooms.send_json(json, delivery)
    }

    /// Says whether this player is ready to start.
    pub fn set_ready(&mut self, ready: bool) -> Requested {
        self.submit(Request::SetReady(ready))
    }

    /// Claims the room's vacant authority, or releases it. The host stays the host.
    pub fn request_authority(&mut self, become_authority: bool) -> Requested {
        self.submit(Request::SetAuthority(become_authority))
    }

    /// As the host, saves the JSON value that the next host inherits. If it replaces one that is
    /// still waiting to be sent, it takes that one's id.
    pub fn save_checkpoint(&mut self, json: &str) -> Requested {
        self.submit(Request::SaveCheckpoint(json.parse()?))
    }

    /// As the host, starts the match if everyone is ready. Messages do not wait for that.
    pub fn start_game(&mut self) -> Requested {
        self.submit(Request::Start { force: false })
    }

    /// As the host, starts the match without waiting for the unready.
    pub fn start_game_now(&mut self) -> Requested {
        self.submit(Request::Start { force: true })
    }

    /// As the host, returns everyone to the lobby, after the reliable messages sent so far.
    pub fn end_game(&mut self) -> Requested {
        self.submit(Request::End)
    }

    /// As the host, removes a player, after the reliable messages sent to it so far. It is shown
    /// `reason`, which may be empty.
    pub fn kick(&mut self, player_id: Uuid, reason: &str) -> Requested {
        let reason = non_empty(reason);
        self.submit(Request::Kick { player_id, reason })
    }

    /// As [`Client::kick`], and keeps its user out of the room.
    pub fn ban(&mut self, player_id: Uuid, reason: &str) -> Requested {
        self.submit(ban(player_id, reason, false))
    }

    /// As [`Client::ban`], and keeps out everyone at its address too.
    pub fn ban_address(&mut self, player_id: Uuid, reason: &str) -> Requested {
        self.submit(ban(player_id, reason, true))
    }

    /// As the host, lifts a ban.
    pub fn unban(&mut self, player_id: Uuid) -> Requested {
        self.submit(Request::Unban { player_id })
    }

    /// As the host, hands the role to a peer that is responding.
    pub fn transfer_host(&mut self, player_id: Uuid) -> Requested {
        self.submit(Request::TransferHost { player_id })
    }

    /// As the host, replaces the room's code.
    pub fn regenerate_code(&mut self) -> Requested {
        self.submit(Request::RegenerateCode)
    }

    /// As the host, sets the room's password or removes it.
    pub fn set_password(&mut self, password: Option<&str>) -> Requested {
        self.submit(Request::SetPassword(password.map(Into::into)))
    }

    /// Makes any request. It is kept through an outage, takes effect once, and ends in one
    /// [`Event::Response`].
    pub fn submit(&mut self, request: Request) -> Requested {
        match (self.phase, &request) {
            (Phase::Leaving(_) | Phase::Closed, _) => Err(ClientError::Closed),
            (_, &(Request::Kick { player_id, .. } | Request::Ban { player_id, .. })) => {
                self.submit_after_messages(request, Some(player_id))
            }
            (_, Request::End) => self.submit_after_messages(request, None),
            (_, Request::SaveCheckpoint(state)) => {
                self.host.remember_checkpoint(state);
                self.rooms.submit(request)
            }
            _ => self.rooms.submit(request),
        }
    }

    /// Sends an operation of the rooms protocol, which can give authority to a player without
    /// cross-play. Its result is an [`Event::Room`], and is lost if the socket is.
    pub fn moderate(&mut self, moderation: Moderation) -> Result<(), ClientError> {
        self.rooms.moderate(moderation)
    }

    /// The room's clock, as the time since 1970. It is the same for every member, and never runs
    /// backwards.
    pub fn time(&self, now: Time) -> Option<Duration> {
        self.rooms.time(now)
    }

    /// Answers [`Event::ConnectTokenNeeded`].
    pub fn set_connect_token(&mut self, token: String) {
        self.rooms.set_connect_token(token);
    }
}

fn ban(player_id: Uuid, reason: &str, address: bool) -> Request {
    Request::Ban {
        player_id,
        reason: non_empty(reason),
        address,
    }
}

fn non_empty(text: &str) -> Option<String> {
    (!text.is_empty()).then(|| text.into())
}
