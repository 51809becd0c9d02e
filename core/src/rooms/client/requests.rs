//! What a game asks of its client. Answers and refusals come back as events.

use super::{Client, ClientError, Credentials, Phase, RoomView, Transmit};
use crate::rooms::wire::{
    self, ClientMessage, ConnectionInfo, Delivery, Encoding, JoinAsSpectator, JoinRoom, Json,
    ListRooms, Moderation, Operation, Transport, Uuid,
};

/// Bytes that may wait for the driver.
const MAX_BACKLOG: usize = 4 << 20;
/// The most that an envelope adds to game data.
const ENVELOPE: usize = 70;

type Sent = Result<(), ClientError>;

impl Client {
    /// Asks for a seat, as soon as the handshake is done.
    pub fn join(&mut self, mut request: JoinRoom) -> Sent {
        if self.config.crossplay {
            // If the answer is lost, the same key finds the same seat again.
            let key = &mut request.member_options.get_or_insert_default().key;
            key.get_or_insert_with(|| self.random.uuid());
        }
        let version = request
            .member_options
            .as_ref()
            .and_then(|it| it.version.clone());
        self.enter(ClientMessage::JoinRoom(request))?;
        self.game_version = version.unwrap_or_default();
        Ok(())
    }

    /// Asks for the seat that another process had, as soon as the handshake is done.
    pub fn resume(&mut self, credentials: Credentials) -> Sent {
        self.enter(ClientMessage::Reconnect(credentials.seat))?;
        self.game_version = credentials.version;
        Ok(())
    }

    /// With `crossplay`: asks for a `RoomList`, as soon as the handshake is done. It needs no seat.
    /// The latest such request is repeated if the socket is lost before its answer.
    pub fn list_rooms(&mut self, request: ListRooms) -> Sent {
        if !self.config.crossplay {
            return Err(ClientError::NotNegotiated(wire::CROSSPLAY));
        }
        let request = ClientMessage::ListRooms(Box::new(request));
        self.check_size(&request)?;
        if let Phase::Ready | Phase::Resuming = self.phase {
            self.queue(&request);
        }
        self.listing = Some(request);
        Ok(())
    }

    /// Asks to watch a room, as soon as the handshake is done.
    pub fn spectate(&mut self, request: JoinAsSpectator) -> Sent {
        self.enter(ClientMessage::JoinAsSpectator(request))
    }

    /// Leaves the room, as player or spectator. While reconnecting, it gives the seat up at once.
    pub fn leave(&mut self) -> Sent {
        let room = self.room.as_ref().filter(|_| self.pending.is_none());
        let request = match room.ok_or(ClientError::NotInRoom)?.spectating {
            true => ClientMessage::LeaveSpectator,
            false => ClientMessage::LeaveRoom,
        };
        self.heartbeats.give_up_lease();
        match self.phase {
            Phase::Ready => {
                self.queue(&request);
                self.pending = Some(request);
            }
            // The seat may be on its way back, so only a new socket is sure to be outside.
            Phase::Resuming => {
                self.queue(&request);
                self.outbox.push(Transmit::Close);
                self.phase = Phase::DialAt(self.now);
                self.forget_room();
            }
            _ => self.forget_room(),
        }
        Ok(())
    }

    /// Says whether this player is ready to start.
    pub fn set_ready(&mut self, ready: bool) -> Sent {
        self.seat()?;
        if self.ready != ready {
            self.request(&ClientMessage::PlayerReady)?;
            self.ready = ready;
        }
        Ok(())
    }

    /// Starts the game. Everyone must be ready, and only the authority may, if there is one.
    pub fn start_game(&mut self) -> Sent {
        self.request(&ClientMessage::StartGame)
    }

    /// Claims authority, or releases it.
    pub fn request_authority(&mut self, become_authority: bool) -> Sent {
        self.request(&ClientMessage::AuthorityRequest { become_authority })
    }

    /// Says how this player can be reached. The server forgets it on a reconnect.
    pub fn provide_connection_info(&mut self, connection_info: ConnectionInfo) -> Sent {
        self.request(&ClientMessage::ProvideConnectionInfo { connection_info })
    }

    /// Sends an offer, answer or candidate to a peer, under the plan in force.
    pub fn signal(&mut self, to: Uuid, signal: Json) -> Sent {
        let plan = self.seat()?.plan.as_ref();
        let generation = Some(plan.map_or(Uuid::nil(), |plan| plan.generation));
        self.request(&ClientMessage::Signal {
            to,
            generation,
            signal,
        })
    }

    /// Tells the other players whether a transport works.
    pub fn report_transport(&mut self, transport: Transport, connected: bool) -> Sent {
        self.request(&ClientMessage::TransportStatus {
            transport,
            connected,
        })
    }

    /// Acts as the room's authority. Each call gets one result, in order.
    pub fn moderate(&mut self, moderation: Moderation) -> Sent {
        self.require(wire::ROOM_OPERATION_IDS)?;
        if let Moderation::TransferAuthority { .. } = moderation {
            self.heartbeats.give_up_lease();
        }
        let operation_id = self.random.uuid();
        let operation = Operation::Moderation(moderation);
        self.request(&ClientMessage::RoomOperation {
            operation_id,
            operation,
        })
    }

    /// Saves the checkpoint that the next authority inherits.
    pub fn set_room_state(&mut self, state: Json) -> Sent {
        self.require(wire::CROSSPLAY)?;
        self.request(&ClientMessage::SetRoomState { state })
    }

    /// Relays a JSON value to the rest of the room. Under v2 all data is reliable.
    pub fn send_json(&mut self, json: &str, delivery: Delivery) -> Sent {
        self.admit(json.len() + ENVELOPE)?;
        wire::validate_json(json, wire::MAX_PAYLOAD_DEPTH)?;
        let has_classes = self
            .protocol()
            .is_some_and(|info| info.protocol_version >= Some(3));
        let class = (has_classes && delivery != Delivery::Reliable).then_some(delivery);
        self.outbox
            .push_text(|out| wire::write_client_text(json, class, out));
        Ok(())
    }

    /// Relays a MessagePack value to the rest of the room, reliably.
    pub fn send_message_pack(&mut self, bytes: &[u8]) -> Sent {
        self.admit(bytes.len())?;
        let encoding = Encoding::MessagePack;
        let offered = self
            .protocol()
            .is_some_and(|info| info.game_data_formats.contains(&encoding));
        if !offered || self.config.encoding != encoding {
            return Err(ClientError::NotNegotiated("message_pack"));
        }
        self.outbox.push_binary(bytes);
        Ok(())
    }

    fn check_size(&self, request: &ClientMessage) -> Sent {
        let (len, limit) = (request.to_text().len(), self.config.max_message_size);
        match self.phase {
            Phase::Closed => Err(ClientError::Closed),
            _ if len > limit => Err(ClientError::RequestTooLarge { len, limit }),
            _ => Ok(()),
        }
    }

    fn enter(&mut self, request: ClientMessage) -> Sent {
        self.check_size(&request)?;
        if self.room.is_some() || self.pending.is_some() {
            return Err(ClientError::AlreadyInRoom);
        }
        if self.is_connected() {
            self.request_entry(&request);
        }
        self.pending = Some(request);
        Ok(())
    }

    fn request(&mut self, message: &ClientMessage) -> Sent {
        let text = message.to_text();
        self.admit(text.len())?;
        self.outbox.push_text(|out| out.push_str(&text));
        Ok(())
    }

    fn admit(&self, len: usize) -> Sent {
        self.seat()?;
        if len > self.config.max_message_size {
            return Err(ClientError::TooLarge);
        }
        if self.outbox.bytes() > MAX_BACKLOG {
            return Err(ClientError::Backlog);
        }
        Ok(())
    }

    pub(super) fn seat(&self) -> Result<&RoomView, ClientError> {
        let seat = self
            .room()
            .filter(|room| !room.spectating && self.pending.is_none());
        match (self.phase, seat) {
            (Phase::Closed, _) => Err(ClientError::Closed),
            (_, None) => Err(ClientError::NotInRoom),
            (Phase::Ready, Some(room)) => Ok(room),
            _ => Err(ClientError::Reconnecting),
        }
    }

    fn require(&self, capability: &'static str) -> Sent {
        self.seat()?;
        self.is_granted(capability)
            .then_some(())
            .ok_or(ClientError::NotNegotiated(capability))
    }
}
