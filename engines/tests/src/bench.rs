//! What a game pays in each adapter, beside `Player` with the same bytes, as a Markdown table.

use std::hint::black_box;
use std::time::{Duration, Instant};

use aeronet_io::Session;
use aeronet_io::bytes::Bytes;
use bevy_app::prelude::*;
use bevy_ecs::prelude::*;
use ggrs::NonBlockingSocket;
use lanternfish_bevy::{LanternfishPlugin, LocalPlayer};
use lanternfish_engine_tests::{Server, run_until};
use lanternfish_ggrs::{Socket, Uuid};
use lanternfish_mio::Player;
use lanternfish_mio::crossplay::{ClientConfig, Event, Path, To};

/// In each, a frame's worth of messages is sent, given time to arrive, and then received.
const BURSTS: usize = 601;

/// Two players, each of which polls once a frame and reads all that has come.
trait Pair {
    fn poll_sender(&mut self);
    fn send_burst(&mut self, count: usize);
    /// How many messages have come.
    fn receive(&mut self) -> usize;
}

fn main() {
    let server = Server::with(&[
        ("NEON__PACKETS_PER_SECOND", "1000000"),
        ("NEON__BYTES_PER_SECOND", "1000000000"),
    ]);
    println!("| Library | Bytes | Send, µs | Times `Player` | Receive, µs | Times `Player` |");
    println!("|---|---:|---:|---:|---:|---:|");
    for (count, size) in [(16, 100), (16, 1000), (1, 16_000)] {
        let bytes = vec![7; size];
        // Its fields are private, so this is the encoding of an `Input` message of that size.
        let input = postcard::to_allocvec(&(1_u16, 2_u8, [0_u8; 4], &bytes[8..])).unwrap();
        let message = postcard::from_bytes::<ggrs::Message>(&input).unwrap();
        let pairs: [(_, &mut dyn Pair); _] = [
            (
                "`Player`",
                &mut Players(players(&server), bytes.clone(), false),
            ),
            ("Bevy", &mut Bevy::new(&server, bytes)),
            ("ggrs", &mut Ggrs::new(&server, message)),
            (
                "`Player`, decoding ggrs's message",
                &mut Players(players(&server), input, true),
            ),
        ];
        compare(count, size, pairs);
    }
}

/// The pairs take turns, so that the machine's drift is the same for all.
fn compare<const N: usize>(count: usize, size: usize, mut pairs: [(&str, &mut dyn Pair); N]) {
    let mut times = [(); N].map(|()| [Vec::new(), Vec::new()]);
    for _ in 0..BURSTS {
        for ((_, pair), [sends, receives]) in pairs.iter_mut().zip(&mut times) {
            pair.poll_sender();
            let start = Instant::now();
            pair.send_burst(count);
            sends.push(start.elapsed());
            std::thread::sleep(Duration::from_millis(1));
            let (start, mut received) = (Instant::now(), 0);
            while received < count {
                received += pair.receive();
                assert!(start.elapsed().as_secs() < 5, "a message was lost");
            }
            receives.push(start.elapsed());
        }
    }
    let medians = times.map(|times| {
        times.map(|mut it| it.select_nth_unstable(BURSTS / 2).1.as_secs_f64() * 1e6 / count as f64)
    });
    for ((name, _), [send, receive]) in pairs.iter().zip(medians) {
        let (a, b) = (send / medians[0][0], receive / medians[0][1]);
        println!("| {name} | {size} | {send:.2} | {a:.2} | {receive:.2} | {b:.2} |");
    }
}

/// Two players in a new room, once both are on UDP.
fn players(server: &Server) -> [Player; 2] {
    let enter = |config| {
        let mut player = server.player(config);
        while player.path() != Some(Path::Udp) {
            player.recv().unwrap();
        }
        player
    };
    let mut one = enter(ClientConfig::create("bench", "one"));
    let other = enter(ClientConfig::join(
        "bench",
        &one.room().unwrap().code,
        "two",
    ));
    while one.peers().len() == 0 {
        one.recv().unwrap();
    }
    [one, other]
}

/// The flag says whether to decode what comes, as any socket for ggrs must.
struct Players([Player; 2], Vec<u8>, bool);

impl Pair for Players {
    fn poll_sender(&mut self) {
        while self.0[0].poll().unwrap().is_some() {}
    }

    fn send_burst(&mut self, count: usize) {
        let to = To::Player(self.0[1].me().unwrap());
        for _ in 0..count {
            self.0[0].send_unreliable(to, &self.1).unwrap();
        }
        self.0[0].flush();
    }

    fn receive(&mut self) -> usize {
        let events = std::iter::from_fn(|| self.0[1].poll().unwrap());
        let is_good = |bytes: &[u8]| {
            !self.2 || black_box(postcard::from_bytes::<ggrs::Message>(bytes)).is_ok()
        };
        (events.filter(|it| matches!(it, Event::Message { payload, .. } if is_good(payload))))
            .count()
    }
}

struct Ggrs([Socket; 2], Uuid, ggrs::Message);

impl Ggrs {
    fn new(server: &Server, message: ggrs::Message) -> Self {
        let players = players(server);
        let to = players[1].me().unwrap();
        Self(players.map(Socket::new), to, message)
    }
}

impl Pair for Ggrs {
    fn poll_sender(&mut self) {
        while self.0[0].poll().unwrap().is_some() {}
    }

    fn send_burst(&mut self, count: usize) {
        for _ in 0..count {
            self.0[0].send_to(&self.2, &self.1);
        }
        self.0[0].with_player(Player::flush);
    }

    fn receive(&mut self) -> usize {
        self.0[1].receive_all_messages().len()
    }
}

/// It runs the whole of `PreUpdate` and `PostUpdate`, so Bevy's own cost for those is included.
struct Bevy([(App, Entity); 2], Bytes);

impl Bevy {
    fn new(server: &Server, bytes: Vec<u8>) -> Self {
        let mut apps = [(); 2].map(|()| {
            let config = ClientConfig::join_or_create("bench", &bytes.len().to_string(), "Ada");
            let mut app = App::new();
            (app.add_plugins(LanternfishPlugin))
                .insert_resource(LocalPlayer::new(server.player(config)));
            (app, Entity::PLACEHOLDER)
        });
        run_until("the session is open", || {
            apps.iter_mut().fold(true, |is_open, (app, entity)| {
                app.update();
                let mut sessions = app.world_mut().query_filtered::<Entity, With<Session>>();
                is_open & sessions.single(app.world()).map(|it| *entity = it).is_ok()
            })
        });
        Self(apps, bytes.into())
    }
}

impl Pair for Bevy {
    fn poll_sender(&mut self) {
        self.0[0].0.world_mut().run_schedule(PreUpdate);
    }

    fn send_burst(&mut self, count: usize) {
        let (app, entity) = &mut self.0[0];
        let mut session = app.world_mut().get_mut::<Session>(*entity).unwrap();
        (session.send).extend(std::iter::repeat_n(self.1.clone(), count));
        app.world_mut().run_schedule(PostUpdate);
    }

    fn receive(&mut self) -> usize {
        let (app, entity) = &mut self.0[1];
        app.world_mut().run_schedule(PreUpdate);
        let mut session = app.world_mut().get_mut::<Session>(*entity).unwrap();
        session.recv.drain(..).count()
    }
}
