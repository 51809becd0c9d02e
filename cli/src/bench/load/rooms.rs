use std::time::Duration;

use anyhow::{Result, bail};
use lanternfish_core::rooms::wire::{
    Delivery, Encoding, JoinAsSpectator, JoinRoom, ServerMessage, Topology, Transport, Uuid,
};
use lanternfish_core::rooms::{ClientConfig, ClientError, ClientEvent};
use lanternfish_mio::MioReactor;
use lanternfish_runtime::client::{Connection, Remote, RoomsConnection, RoomsEvent};
use lanternfish_runtime::reactor::Ready;

use crate::{Context, Payload, Player, Seat};

const GAME: &str = "lanternfish-bench";

/// A rooms server.
pub struct RoomsServer {
    /// Where it is.
    pub remote: Remote,
    /// The app that the players belong to.
    pub app: String,
    /// What they speak.
    pub content: Content,
}

/// What the players of a room speak.
#[derive(Clone, Copy, Debug, Eq, PartialEq, clap::ValueEnum)]
pub enum Content {
    /// JSON under v3
    Json,
    /// MessagePack under v3
    MessagePack,
    /// Every pairing of v2 and v3 with JSON and MessagePack, in each room
    Mixed,
}

/// A player or spectator of a room. What it sends to just one player is a signal.
pub struct RoomsPlayer {
    connection: RoomsConnection<MioReactor>,
    encoding: Encoding,
}

impl RoomsPlayer {
    fn take_events(&mut self, mut deliver: impl FnMut(&[u8])) -> Result<()> {
        while let Some(event) = self.connection.poll_event()? {
            match event {
                RoomsEvent::GameData(data) => deliver(data.payload.as_bytes()),
                RoomsEvent::Control(ClientEvent::Message(message)) => {
                    if let ServerMessage::Signal { signal, .. } = &message {
                        deliver(signal.as_str().as_bytes());
                    } else if let Some(code) = message.error_code() {
                        bail!("refused by the server: {code}");
                    }
                }
                RoomsEvent::Control(ClientEvent::Closed(cause)) => bail!(cause),
                RoomsEvent::Control(_) => {}
            }
        }
        Ok(())
    }
}

impl Player for RoomsPlayer {
    type Server = RoomsServer;
    type Id = Uuid;

    fn connect(
        cx: &mut Context,
        server: &RoomsServer,
        seat: Seat,
        host: Option<&Self>,
    ) -> Result<Self> {
        let mut config = ClientConfig::new(&server.app);
        (config.protocol_version, config.encoding) = match (server.content, seat.position % 4) {
            (Content::Json, _) | (Content::Mixed, 0) => (3, Encoding::Json),
            (Content::Mixed, 1) => (2, Encoding::MessagePack),
            (Content::Mixed, 2) => (2, Encoding::Json),
            _ => (3, Encoding::MessagePack),
        };
        (config.transports, config.topologies) = (vec![Transport::Webrtc], vec![Topology::Mesh]);
        // Overload is not a dead socket.
        config.silence_timeout = Duration::from_secs(60);
        let encoding = config.encoding;
        let mut connection = RoomsConnection::open(cx, server.remote.clone(), seat.token, config)?;
        let (client, name) = (connection.core_mut(), format!("player-{}", seat.position));
        match host.and_then(|host| host.connection.core().room()) {
            None => client.join(JoinRoom {
                max_players: Some(seat.players.try_into()?),
                ..JoinRoom::create(GAME, &name)
            }),
            Some(room) if seat.position < seat.players => {
                client.join(JoinRoom::with_code(GAME, &room.code, &name))
            }
            Some(room) => client.spectate(JoinAsSpectator {
                game_name: GAME.into(),
                room_code: room.code.clone(),
                spectator_name: name,
                password: None,
            }),
        }?;
        Ok(Self {
            connection,
            encoding,
        })
    }

    fn id(&self) -> Option<Uuid> {
        let client = self.connection.core();
        Some(client.room().filter(|_| client.is_connected())?.me)
    }

    fn send(&mut self, cx: &mut Context, to: Option<Uuid>, payload: &Payload) -> Result<()> {
        let client = self.connection.core_mut();
        let sent = match (to, self.encoding) {
            (Some(to), _) => client.signal(to, payload.json().parse()?),
            (None, Encoding::Json) => client.send_json(payload.json(), Delivery::Reliable),
            (None, _) => client.send_message_pack(payload.message_pack()),
        };
        self.connection.flush(cx);
        match sent {
            Err(ClientError::Backlog | ClientError::Reconnecting) => Ok(()),
            sent => Ok(sent?),
        }
    }

    fn handle_ready(
        &mut self,
        cx: &mut Context,
        ready: Ready,
        deliver: impl FnMut(&[u8]),
    ) -> Result<()> {
        self.connection.handle_ready(cx, ready);
        self.take_events(deliver)
    }

    fn handle_timeout(&mut self, cx: &mut Context) -> Result<()> {
        self.connection.handle_timeout(cx);
        self.take_events(|_| {})
    }

    fn reconnect(&mut self, cx: &mut Context) {
        self.connection.core_mut().handle_close(cx.now());
        self.connection.handle_timeout(cx);
    }

    fn leave(&mut self, cx: &mut Context) {
        self.connection.close(cx);
    }
}
