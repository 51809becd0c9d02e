//! The rooms client: its life from socket to socket. What the game asks of it is in `requests`, and
//! what the server tells it in `receive`.

mod clock;
mod credentials;
mod heartbeat;
mod member;
mod outbox;
mod receive;
mod request_queue;
mod requests;
mod types;
mod view;

use std::collections::VecDeque;
use std::sync::Arc;

use clock::RoomClock;
pub use credentials::{Credentials, CredentialsError};
use heartbeat::Heartbeats;
use outbox::Outbox;
use request_queue::RequestQueue;
pub use types::{
    ClientCloseReason, ClientConfig, ClientError, ClientEvent, RequestError, RequestId, Transmit,
};
pub use view::{Member, RoomView};

use super::wire::{self, Activity, Authenticate, ClientMessage, Decoded, GameData, ProtocolInfo};
use crate::random::Random;
use crate::redial::{DialTimeout, Outage};
use crate::{Frame, Seed, Time};

/// Close codes that change what the client does next.
const RESTARTING: u16 = 1012;
const SHUT_DOWN: u16 = 4000;
const INACTIVE: u16 = 4003;

/// A rooms client with no I/O, which resumes its seat by itself.
///
/// Give it what happens on the socket with `handle_*`, and after any call drain
/// [`Client::poll_transmit`] and [`Client::poll_event`].
///
/// ```
/// use lanternfish_core::rooms::wire::JoinRoom;
/// use lanternfish_core::rooms::{Client, ClientConfig, Transmit};
///
/// let mut client = Client::new(ClientConfig::new("my-app"), [7; 32]);
/// client.join(JoinRoom::create("chess", "Ada"))?;
/// assert_eq!(client.poll_transmit(), Some(Transmit::Dial));
/// # Ok::<(), lanternfish_core::rooms::ClientError>(())
/// ```
pub struct Client {
    config: ClientConfig,
    random: Random,
    phase: Phase,
    /// What the latest handshake granted.
    protocol: Option<Box<ProtocolInfo>>,
    /// Shared, so that a copy of one moment costs nothing until the room changes.
    room: Option<Arc<RoomView>>,
    /// The request to enter or leave a room that has no answer yet.
    pending: Option<ClientMessage>,
    /// The request for a list of rooms that has no answer yet.
    listing: Option<ClientMessage>,
    /// The version that the seat was asked for with.
    game_version: String,
    /// The ready flag once the server has seen every toggle sent.
    ready: bool,
    uses_connect_tokens: bool,
    /// The latest time that a call gave.
    now: Time,
    opened_at: Time,
    last_heard: Time,
    pinged: bool,
    close_code: Option<u16>,
    outage: Option<Outage>,
    dial_timeout: DialTimeout,
    heartbeats: Heartbeats,
    requests: RequestQueue,
    clock: RoomClock,
    outbox: Outbox,
    events: VecDeque<ClientEvent>,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    DialAt(Time),
    /// The first dial has only the driver's limit.
    Dialling {
        deadline: Option<Time>,
    },
    /// The server has removed a member whose game is blocked. It dials when the game runs again.
    Suspended,
    AwaitingToken,
    Handshaking,
    Resuming,
    Ready,
    Closed,
}

impl Client {
    /// A client whose first [`Transmit`] is a dial.
    pub fn new(config: ClientConfig, seed: Seed) -> Self {
        let mut outbox = Outbox::default();
        outbox.push(Transmit::Dial);
        Self {
            uses_connect_tokens: config.connect_token.is_some(),
            config,
            random: Random::new(seed),
            phase: Phase::Dialling { deadline: None },
            protocol: None,
            room: None,
            pending: None,
            listing: None,
            game_version: String::new(),
            ready: false,
            now: Time::ZERO,
            opened_at: Time::ZERO,
            last_heard: Time::ZERO,
            pinged: false,
            close_code: None,
            outage: None,
            dial_timeout: DialTimeout::default(),
            heartbeats: Heartbeats::default(),
            requests: RequestQueue::default(),
            clock: RoomClock::default(),
            outbox,
            events: VecDeque::new(),
        }
    }

    /// The room that the client is in, or is reconnecting to.
    pub fn room(&self) -> Option<&RoomView> {
        self.room.as_deref()
    }

    /// [`Client::room`] as it is now, to keep while the client goes on.
    pub fn shared_room(&self) -> Option<&Arc<RoomView>> {
        self.room.as_ref()
    }

    /// What [`Client::resume`] needs in a new process. It may change at each `Reconnected`.
    pub fn credentials(&self) -> Option<Credentials> {
        let (seat, version) = (self.room()?.reconnect()?, self.game_version.clone());
        Some(Credentials { seat, version })
    }

    /// The code of the server's latest close frame.
    pub fn close_code(&self) -> Option<u16> {
        self.close_code
    }

    /// What the latest handshake granted.
    pub fn protocol(&self) -> Option<&ProtocolInfo> {
        self.protocol.as_deref()
    }

    /// Whether the handshake, and any resumption, is complete.
    pub fn is_connected(&self) -> bool {
        self.phase == Phase::Ready
    }

    /// Whether the client has stopped for good.
    pub fn is_closed(&self) -> bool {
        self.phase == Phase::Closed
    }

    /// Gives the token for the next handshake.
    pub fn set_connect_token(&mut self, token: String) {
        self.config.connect_token = Some(token.into());
        self.uses_connect_tokens = true;
        if self.phase == Phase::AwaitingToken {
            self.authenticate();
        }
    }

    /// Closes the socket behind what was already sent, and stops.
    pub fn close(&mut self) {
        self.stop(ClientCloseReason::Local);
    }

    /// Takes word that a dial succeeded.
    pub fn handle_open(&mut self, now: Time) {
        if let Phase::Dialling { .. } = self.phase {
            (self.now, self.opened_at) = (now, now);
            (self.last_heard, self.pinged) = (now, false);
            self.authenticate();
        }
    }

    /// Takes a frame. Game data is returned, borrowed from it; all else becomes an event.
    pub fn handle_frame<'a>(&mut self, now: Time, frame: Frame<'a>) -> Option<GameData<'a>> {
        if !self.has_socket() {
            return None;
        }
        (self.now, self.last_heard, self.pinged) = (now, now, false);
        let text = match frame {
            Frame::Text(text) => text,
            Frame::Binary(bytes) => return GameData::from_binary(bytes),
            Frame::Ping(_) | Frame::Pong(_) => return None,
        };
        match wire::decode(text) {
            Ok(Decoded::GameData(fields)) => return GameData::from_fields(&fields),
            Ok(Decoded::Message(message)) => self.handle_message(message),
            Err(error) => self.events.push_back(ClientEvent::Undecodable(error)),
        }
        None
    }

    /// Takes word that the socket ended with no close frame, or that a dial failed.
    pub fn handle_close(&mut self, now: Time) {
        if let Phase::Closed | Phase::Suspended | Phase::DialAt(_) = self.phase {
            return;
        }
        (self.now, self.outbox) = (now, Outbox::default());
        // A player who was leaving has nothing to come back to.
        let was_leaving = self.room.is_some() && self.pending.take().is_some();
        if was_leaving || self.credentials().is_none() {
            self.forget_room();
        }
        let mut outage = self.outage.unwrap_or(Outage::new(now));
        let wait = outage.next_wait(self.config.max_backoff, &mut self.random);
        self.phase = Phase::DialAt(now + wait);
        if self.protocol.is_none() || now.since(outage.since) >= self.config.resume_timeout {
            self.stop(ClientCloseReason::Unreachable);
        } else if self.outage.replace(outage).is_none() {
            self.events.push_back(ClientEvent::Reconnecting);
        }
    }

    /// Takes the server's close frame, which ends the socket.
    pub fn handle_close_frame(&mut self, now: Time, code: Option<u16>, reason: &str) {
        if self.is_closed() {
            self.close_code = code.or(self.close_code);
        }
        if !self.has_socket() {
            return;
        }
        self.close_code = code;
        let final_cause = match (code, reason) {
            (Some(SHUT_DOWN), _) => Some(ClientCloseReason::ShutDown),
            // A proxy may close an idle socket with the same code.
            (Some(1000), "replaced") => Some(ClientCloseReason::Replaced),
            _ => None,
        };
        if let Some(cause) = final_cause {
            (self.phase, self.outbox) = (Phase::DialAt(now), Outbox::default());
            return self.stop(cause);
        }
        let is_restart = code == Some(RESTARTING) && self.outage.is_none();
        if is_restart {
            self.events.push_back(ClientEvent::ServerRestarting);
        }
        self.handle_close(now);
        match self.phase {
            Phase::Closed => {}
            _ if is_restart => self.phase = Phase::DialAt(now),
            _ if code == Some(INACTIVE) && self.activity() != Activity::Active => {
                self.phase = Phase::Suspended;
            }
            _ => {}
        }
    }

    /// Does what is due.
    pub fn handle_timeout(&mut self, now: Time) {
        self.now = now;
        self.send_member_messages();
        if self.socket_deadline().is_none_or(|due| now < due) {
            return;
        }
        match self.phase {
            Phase::DialAt(_) => {
                let outage = now.since(self.outage.map_or(now, |outage| outage.since));
                let deadline = Some(now + self.dial_timeout.after(outage));
                self.phase = Phase::Dialling { deadline };
                self.outbox.push(Transmit::Dial);
            }
            Phase::Dialling { .. } => self.redial(now),
            _ if self.pinged => self.redial(now),
            _ => {
                // The wait for an answer starts now, however late this call is.
                (self.last_heard, self.pinged) = (now, true);
                // A member's heartbeats are answered anyway.
                if self.phase == Phase::Ready && !self.is_member() {
                    self.queue(&ClientMessage::Ping);
                }
            }
        }
    }

    /// When to call [`Client::handle_timeout`].
    pub fn poll_timeout(&self) -> Option<Time> {
        Time::earliest([self.socket_deadline(), self.heartbeat_due_at()])
    }

    /// The next thing for the driver to do. A driver whose socket is behind may wait to ask, but
    /// only while [`Client::is_connected`].
    pub fn poll_transmit(&mut self) -> Option<Transmit<'_>> {
        self.outbox.pop()
    }

    /// The next event. To keep their order with game data, drain them after each frame.
    pub fn poll_event(&mut self) -> Option<ClientEvent> {
        self.events.pop_front()
    }

    /// Drops the socket, as if it were lost, and dials another.
    pub(crate) fn redial(&mut self, now: Time) {
        self.handle_close(now);
        self.outbox.push(Transmit::Abort);
    }

    pub(crate) fn dial_timeout(&self) -> DialTimeout {
        self.dial_timeout
    }

    pub(crate) fn is_granted(&self, capability: &str) -> bool {
        (self.protocol()).is_some_and(|info| info.capabilities.iter().any(|it| it == capability))
    }

    fn socket_deadline(&self) -> Option<Time> {
        let third = self.config.silence_timeout / 3;
        match self.phase {
            Phase::DialAt(at) => Some(at),
            Phase::Dialling { deadline } => deadline,
            Phase::Suspended | Phase::Closed => None,
            _ if self.pinged => Some(self.last_heard + third * 2),
            _ => Some(self.last_heard + third),
        }
    }

    fn has_socket(&self) -> bool {
        matches!(
            self.phase,
            Phase::AwaitingToken | Phase::Handshaking | Phase::Resuming | Phase::Ready
        )
    }

    fn queue(&mut self, message: &ClientMessage) {
        self.outbox
            .push_text(|out| out.push_str(&message.to_text()));
    }

    fn stop(&mut self, cause: ClientCloseReason) {
        match self.phase {
            Phase::Closed => return,
            Phase::DialAt(_) | Phase::Suspended => {}
            Phase::Dialling { .. } => self.outbox.push(Transmit::Abort),
            _ => self.outbox.push(Transmit::Close),
        }
        (self.phase, self.pending) = (Phase::Closed, None);
        self.forget_room();
        self.events.push_back(ClientEvent::Closed(cause));
    }

    fn authenticate(&mut self) {
        let token = self.config.connect_token.take();
        let lacks_token = self.uses_connect_tokens && token.is_none();
        // A member's seat has a token of its own.
        let is_resuming = self.is_member() && self.listing.is_none();
        if lacks_token && !is_resuming {
            self.phase = Phase::AwaitingToken;
            return self.events.push_back(ClientEvent::ConnectTokenNeeded);
        }
        let config = &self.config;
        let capabilities = [wire::ROOM_OPERATION_IDS].into_iter();
        let capabilities = capabilities.chain(config.crossplay.then_some(wire::CROSSPLAY));
        self.queue(&ClientMessage::Authenticate(Authenticate {
            app_id: config.app_id.clone(),
            connect_token: token.map(|token| token.expose().into()),
            game_data_format: Some(config.encoding),
            protocol_version: Some(config.protocol_version),
            supported_transports: Some(config.transports.clone()),
            supported_topologies: Some(config.topologies.clone()),
            requested_capabilities: Some(capabilities.map(Into::into).collect()),
            packet_format: config.crossplay.then_some(wire::PACKET_FORMAT),
            resuming: lacks_token.then_some(true),
            links: config.links,
            ..Authenticate::default()
        }));
        self.phase = Phase::Handshaking;
    }
}
