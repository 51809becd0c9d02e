//! The rooms client against the server, in memory.

use std::time::Duration;

use lanternfish_core::rooms::wire::{
    Delivery, Encoding, ErrorCode, GameData, JoinAsSpectator, JoinRoom, Moderation, Payload,
    ServerMessage, Stamp, Topology, Transport,
};
use lanternfish_core::rooms::{
    Client, ClientCloseReason, ClientConfig, ClientError, ClientEvent, RoomView, Transmit,
};
use lanternfish_core::{Closure, ConnId, Frame, Route};
use serde_json::json;

use crate::world::{Sent, World};

struct Game {
    client: Client,
    socket: Option<ConnId>,
    /// Whether dials fail and frames vanish.
    offline: bool,
    events: Vec<ClientEvent>,
    data: Vec<GameData<'static>>,
}

impl Game {
    fn new(change: impl FnOnce(&mut ClientConfig)) -> Self {
        Self::with_seed(2, change)
    }

    /// Two members with one seed would join with one key, and so get one seat.
    fn with_seed(seed: u8, change: impl FnOnce(&mut ClientConfig)) -> Self {
        let mut config = ClientConfig::new("app");
        change(&mut config);
        Self {
            client: Client::new(config, [seed; 32]),
            socket: None,
            offline: false,
            events: Vec::new(),
            data: Vec::new(),
        }
    }

    fn room(&self) -> &RoomView {
        self.client.room().unwrap()
    }

    fn pump(&mut self, world: &mut World) {
        self.client.handle_timeout(world.now);
        while let Some(transmit) = self.client.poll_transmit() {
            match (transmit, self.socket.filter(|_| !self.offline)) {
                (Transmit::Dial, _) if self.offline => self.client.handle_close(world.now),
                (Transmit::Dial, _) => {
                    self.socket = Some(world.open(Route::RoomsV3));
                    self.client.handle_open(world.now);
                }
                (Transmit::Frame(frame), conn) => {
                    conn.into_iter().for_each(|conn| world.frame(conn, frame))
                }
                (Transmit::Close, Some(conn)) => world.close(conn, Closure::Clean),
                (Transmit::Close | Transmit::Abort, _) => self.socket = None,
            }
        }
        for sent in self
            .socket
            .filter(|_| !self.offline)
            .map_or(Vec::new(), |conn| world.take(conn))
        {
            let frame = match &sent {
                Sent::Text(text) => Frame::Text(text),
                Sent::Binary(bytes) => Frame::Binary(bytes),
                Sent::Close(code, reason) => {
                    return self.client.handle_close_frame(world.now, *code, reason);
                }
            };
            self.data.extend(
                self.client
                    .handle_frame(world.now, frame)
                    .map(GameData::into_owned),
            );
            self.events
                .extend(std::iter::from_fn(|| self.client.poll_event()));
        }
        self.events
            .extend(std::iter::from_fn(|| self.client.poll_event()));
    }
}

fn play(world: &mut World, games: &mut [Game], secs: u64) {
    for _ in 0..secs * 20 {
        games.iter_mut().for_each(|game| game.pump(world));
        world.advance(Duration::from_millis(50));
    }
}

fn two_in_a_room(world: &mut World, change: impl Fn(&mut ClientConfig)) -> [Game; 2] {
    let mut games = [1, 2].map(|seed| Game::with_seed(seed, &change));
    games[0]
        .client
        .join(JoinRoom::create("demo", "Ada"))
        .unwrap();
    play(world, &mut games, 1);
    let code = games[0].room().code.clone();
    games[1]
        .client
        .join(JoinRoom::with_code("demo", &code, "Bo"))
        .unwrap();
    play(world, &mut games, 1);
    games
}

#[test]
fn two_clients_start_a_mesh_and_exchange_signals_and_data() {
    let mut world = World::new(json!({}));
    let mut games = two_in_a_room(&mut world, |config| {
        (config.transports, config.topologies) = (vec![Transport::Webrtc], vec![Topology::Mesh]);
        (config.encoding, config.crossplay) = (Encoding::MessagePack, true);
    });
    let [ada, bo] = games.each_ref().map(|game| game.room().me);
    for index in [0, 1, 1] {
        games[index].client.set_ready(true).unwrap();
    }
    play(&mut world, &mut games, 1);
    games[0].client.start_game().unwrap();
    play(&mut world, &mut games, 1);
    let client = &mut games[0].client;
    client.signal(bo, "7".parse().unwrap()).unwrap();
    client.send_json("[1, 2]", Delivery::Latest(9)).unwrap();
    client.send_message_pack(&[7]).unwrap();
    assert!(matches!(
        client.send_json("1}", Delivery::Reliable),
        Err(ClientError::Json(_))
    ));
    assert_eq!(
        client.send_message_pack(&vec![0; 65_537]),
        Err(ClientError::TooLarge)
    );
    client.set_room_state("1".parse().unwrap()).unwrap();
    client.leave().unwrap();
    play(&mut world, &mut games, 1);

    let (game, generation) = (&games[1], games[1].room().plan.as_ref().unwrap().generation);
    let data = |seq, payload, delivery| GameData {
        from: ada,
        payload,
        stamp: Some(Stamp { epoch: 1, seq }),
        delivery,
    };
    let expected = [
        data(1, Payload::Json("[1, 2]".into()), Some(Delivery::Latest(9))),
        data(2, Payload::MessagePack(vec![7].into()), None),
    ];
    assert_eq!(game.data, expected);
    for message in [
        ServerMessage::Signal {
            from: ada,
            generation,
            signal: "7".parse().unwrap(),
        },
        ServerMessage::RoomState {
            state: "1".parse().unwrap(),
        },
    ] {
        assert!(game.events.contains(&ClientEvent::Message(message)));
    }
    let room = game.room();
    assert_eq!(
        (room.started, room.players.len(), room.authority()),
        (true, 1, Some(bo))
    );
    assert_eq!(
        room.relay_roster.as_ref().unwrap().host,
        room.ticket.as_ref().unwrap().client_id
    );
    assert!(games[0].client.room().is_none());
}

#[test]
fn a_silent_network_is_noticed_and_the_seat_is_back_within_two_seconds() {
    for outage in [11, 60] {
        let mut world = World::new(json!({}));
        let mut games = two_in_a_room(&mut world, |_| {});
        let me = games[1].room().me;
        games[1].offline = true;
        play(&mut world, &mut games, outage);
        assert_eq!(games[1].events.last(), Some(&ClientEvent::Reconnecting));
        assert_eq!(
            games[1].client.send_json("1", Delivery::Reliable),
            Err(ClientError::Reconnecting)
        );
        games[1].offline = false;
        play(&mut world, &mut games, 2);
        games[1].client.send_json("1", Delivery::Reliable).unwrap();
        play(&mut world, &mut games, 1);
        assert_eq!(
            (games[0].data[0].from, games[0].data[0].stamp),
            (me, Some(Stamp { epoch: 2, seq: 1 }))
        );
    }
}

#[test]
fn a_client_stops_when_kicked_refused_or_unanswered() {
    let mut world = World::new(json!({"security": {"allowed_apps": [{"app_id": "app"}]}}));
    let [mut host, kicked] = two_in_a_room(&mut world, |_| {});
    host.client
        .moderate(Moderation::KickPlayer {
            player_id: kicked.room().me,
        })
        .unwrap();
    let unreachable = Game {
        offline: true,
        ..Game::new(|_| {})
    };
    let mut games = [
        host,
        kicked,
        Game::new(|config| config.app_id = "other".into()),
        unreachable,
    ];
    play(&mut world, &mut games, 1);
    games[0].offline = true;
    play(&mut world, &mut games, 312);
    let causes = [
        ClientCloseReason::Unreachable,
        ClientCloseReason::Refused(ErrorCode::Kicked),
        ClientCloseReason::Refused(ErrorCode::InvalidAppId),
        ClientCloseReason::Unreachable,
    ];
    assert_eq!(
        games.map(|mut game| game.events.pop()),
        causes.map(|cause| Some(ClientEvent::Closed(cause)))
    );
}

#[test]
fn a_v2_client_plays_without_classes_and_a_spectator_only_listens() {
    let mut world = World::new(json!({}));
    let [ada, bo] = two_in_a_room(&mut world, |config| config.protocol_version = 2);
    let request = JoinAsSpectator {
        game_name: "demo".into(),
        room_code: ada.room().code.clone(),
        spectator_name: "Sam".into(),
        password: None,
    };
    let mut games = [ada, bo, Game::new(|_| {})];
    games[2].client.spectate(request).unwrap();
    play(&mut world, &mut games, 1);
    games[0].client.send_json("1", Delivery::Volatile).unwrap();
    assert_eq!(
        games[2].client.send_json("1", Delivery::Reliable),
        Err(ClientError::NotInRoom)
    );
    play(&mut world, &mut games, 1);
    assert_eq!(
        [1, 2].map(|index| games[index].data[0].stamp.is_some()),
        [false, true]
    );
    assert_eq!(games[0].room().spectators[0].name, "Sam");
}

#[test]
fn sending_and_receiving_game_data_allocates_nothing() {
    let mut world = World::new(json!({}));
    let [Game { mut client, .. }, _] = two_in_a_room(&mut world, |_| {});
    let incoming = json!({"type": "GameData", "data": {"from_player": client.room().unwrap().me, "data": [[1]], "seq": 1, "epoch": 1}}).to_string();
    let mut exchange = || {
        client
            .send_json(r#"{"a":[[1]]}"#, Delivery::Volatile)
            .unwrap();
        assert!(client.poll_transmit().is_some());
        assert!(
            client
                .handle_frame(world.now, Frame::Text(&incoming))
                .is_some()
        );
    };
    exchange();
    assert_eq!(
        allocation_counter::measure(|| (0..100).for_each(|_| exchange())).count_total,
        0
    );
}
