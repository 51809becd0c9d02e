//! A player on the official Signal Fish client, any of whose complaints fails the test.

use serde_json::json;
use signal_fish_client::{
    JoinRoomParams, PlayerId, RoomId, SignalFishClient, SignalFishConfig, SignalFishEvent as Event,
    WebSocketTransport,
};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::mpsc::Receiver;

use crate::{PATIENCE, Serving, TestServer};

/// A server, in this process or another.
pub trait Dial {
    /// The WebSocket URL of `path`.
    fn url(&self, path: &str) -> String;
}

impl Dial for TestServer {
    fn url(&self, path: &str) -> String {
        self.url(path)
    }
}

impl Dial for Serving {
    fn url(&self, path: &str) -> String {
        format!("ws://{}{path}", self.http)
    }
}

/// Reads a player's events up to the first that matches.
#[macro_export]
macro_rules! wait_for {
    ($player:expr, $event:pat $(if $guard:expr)? $(=> $value:expr)?) => {
        loop {
            match $player.next(stringify!($event)) {
                $event $(if $guard)? => break $($value)?,
                _ => {}
            }
        }
    };
}

/// What a player needs in order to come back.
#[derive(Clone, Default)]
pub struct Seat {
    /// Its id.
    pub id: PlayerId,
    /// Its room's id.
    pub room: RoomId,
    /// Its room's code.
    pub code: String,
    /// Its reconnection token.
    pub token: Option<String>,
}

/// A connected client.
pub struct Player {
    /// The client itself.
    pub client: SignalFishClient,
    /// Its latest seat.
    pub seat: Seat,
    events: Receiver<Event>,
    /// Dropping it cuts the socket, with no close frame.
    runtime: Runtime,
}

/// Settings for version 2.
pub fn v2() -> SignalFishConfig {
    SignalFishConfig::new("app")
}

/// Settings for version 3.
pub fn v3() -> SignalFishConfig {
    v2().enable_v3()
}

impl Player {
    /// Connects and authenticates.
    pub fn connect(server: &impl Dial, config: SignalFishConfig) -> Self {
        let runtime = Builder::new_multi_thread()
            .worker_threads(1)
            .enable_all()
            .build()
            .unwrap();
        let url = server.url(if config.protocol_version.is_some() {
            "/v3/ws"
        } else {
            "/v2/ws"
        });
        let (client, events) = runtime.block_on(async {
            SignalFishClient::start(WebSocketTransport::connect(&url).await.unwrap(), config)
        });
        let mut player = Self {
            client,
            seat: Seat::default(),
            events,
            runtime,
        };
        wait_for!(player, Event::ProtocolInfo(_));
        player
    }

    /// Joins the one room of the test, which the first player creates.
    pub fn join(server: &impl Dial, config: SignalFishConfig, name: &str) -> Self {
        let mut player = Self::connect(server, config);
        player
            .client
            .join_room(JoinRoomParams::new("demo", name).with_room_code("ROOM01"))
            .unwrap();
        player.seat = wait_for!(player, Event::RoomJoined { player_id, room_id, room_code, reconnection_token, .. } => {
            Seat { id: player_id, room: room_id, code: room_code, token: reconnection_token }
        });
        player
    }

    /// Takes a seat back.
    pub fn reconnect(server: &impl Dial, config: SignalFishConfig, seat: &Seat) -> Self {
        let mut player = Self::connect(server, config);
        player
            .client
            .reconnect(seat.id, seat.room, seat.token.clone().unwrap())
            .unwrap();
        let token =
            wait_for!(player, Event::Reconnected { reconnection_token, .. } => reconnection_token);
        player.seat = Seat {
            token,
            ..seat.clone()
        };
        player
    }

    /// The next event. `wanted` is named if none comes.
    pub fn next(&mut self, wanted: &str) -> Event {
        let event = self
            .runtime
            .block_on(async { tokio::time::timeout(PATIENCE, self.events.recv()).await });
        match event
            .ok()
            .flatten()
            .unwrap_or_else(|| panic!("never got {wanted}"))
        {
            Event::ProtocolViolation { diagnostic, .. } => {
                panic!("protocol violation: {diagnostic}")
            }
            Event::DecodeFailed { error, .. } => panic!("decoding failed: {error}"),
            event => event,
        }
    }

    /// Sends game data, waiting for room in the client's queue.
    pub fn send(&self, data: serde_json::Value, delivery: signal_fish_client::GameDataDelivery) {
        self.runtime
            .block_on(
                self.client
                    .send_game_data_with_delivery_reliable(data, delivery),
            )
            .unwrap();
    }

    /// The same for binary data.
    pub fn send_binary(&self, bytes: &[u8]) {
        self.runtime
            .block_on(self.client.send_binary_game_data_reliable(bytes.into()))
            .unwrap();
    }

    /// Reads all that the server has sent so far, and so meets any complaint about it.
    pub fn catch_up(&mut self) {
        self.client.ping().unwrap();
        wait_for!(self, Event::Pong);
    }

    /// Loses the network.
    pub fn vanish(mut self) -> Seat {
        self.catch_up();
        drop(self.runtime);
        self.seat
    }
}

/// Starts the game. The first player is the authority.
pub fn start(players: &mut [&mut Player]) {
    players
        .iter_mut()
        .for_each(|player| player.client.set_ready().unwrap());
    wait_for!(
        players[0],
        Event::LobbyStateChanged {
            all_ready: true,
            ..
        }
    );
    players[0].client.start_game().unwrap();
    players
        .iter_mut()
        .for_each(|player| wait_for!(player, Event::GameStarting { .. }));
}

/// Each player's data reaches every other, which a client that distrusts the server would discard.
pub fn all_hear_each_other(players: &mut [&mut Player]) {
    for sender in 0..players.len() {
        let id = players[sender].seat.id;
        players[sender]
            .client
            .send_game_data(json!({"from": id}))
            .unwrap();
        for player in players.iter_mut().filter(|player| player.seat.id != id) {
            wait_for!(player, Event::GameData { from_player, data, .. } if from_player == id && data == json!({"from": id}));
        }
    }
    players.iter_mut().for_each(|player| player.catch_up());
}
