use std::process::Command;
use std::sync::atomic::Ordering::Relaxed;

use ggrs::{Config, GgrsEvent, GgrsRequest, InputStatus, P2PSession, SessionState};
use lanternfish_engine_tests::{Program, Server, run_until};
use lanternfish_ggrs::crossplay::{ClientConfig, Event, Path, SendOptions, To};
use lanternfish_ggrs::{CHANNEL, Player, Socket, Uuid};

struct Game {
    socket: Socket,
    session: Option<P2PSession<Game>>,
    /// The state after each frame, which is a checksum of every input so far.
    checksums: Vec<u64>,
    rollbacks: usize,
    events: Vec<Event>,
}

impl Config for Game {
    type Input = u8;
    type InputPredictor = ggrs::PredictRepeatLast;
    type State = ();
    type Address = Uuid;
}

impl Game {
    fn new(server: &Server) -> Self {
        Self {
            socket: Socket::new(
                server.player(ClientConfig::join_or_create("rollback", "ROOM", "Ada")),
            ),
            session: None,
            checksums: Vec::new(),
            rollbacks: 0,
            events: Vec::new(),
        }
    }

    fn step(&mut self) {
        while let Some(event) = self.socket.poll().unwrap() {
            if matches!(event, Event::Started | Event::PeerLeft(_)) {
                self.checksums.clear();
                let builder = self.socket.session_builder().unwrap();
                // The frames run far faster than a game's, so more of them fit in a round trip.
                let builder = builder.with_max_prediction_window(32);
                self.session = Some(builder.start_p2p_session(self.socket.clone()).unwrap());
            }
            self.events.push(event);
        }
        let Some(session) = &mut self.session else {
            return;
        };
        assert!(!(session.events()).any(|it| matches!(it, GgrsEvent::Disconnected { .. })));
        if session.current_state() != SessionState::Running {
            return session.poll_remote_clients();
        }
        let me = session.local_player_handles()[0];
        let input = session.current_frame() as usize / (3 + me);
        session.add_local_input(me, input as u8).unwrap();
        for request in session.advance_frame().unwrap() {
            match request {
                GgrsRequest::SaveGameState { cell, frame } => cell.save(frame, Some(()), None),
                GgrsRequest::LoadGameState { frame, .. } => {
                    self.checksums.truncate(frame as usize);
                    self.rollbacks += 1;
                }
                GgrsRequest::AdvanceFrame { inputs } => {
                    let last = self.checksums.last().copied().unwrap_or(1);
                    self.checksums.push(inputs.iter().fold(last, |sum, it| {
                        assert_ne!(it.1, InputStatus::Disconnected);
                        (sum ^ u64::from(it.0)).wrapping_mul(0x100_0000_01b3)
                    }));
                }
            }
        }
    }

    fn confirmed(&self) -> i32 {
        (self.session.as_ref()).map_or(0, |it| it.confirmed_frame().min(it.current_frame()))
    }

    fn is_on(&self, path: Path) -> bool {
        self.socket.with_player(|player| player.path()) == Some(path)
    }
}

#[track_caller]
fn play(games: &mut [Game], until: &str, holds: impl Fn(&Game) -> bool) {
    run_until(until, || {
        games.iter_mut().for_each(Game::step);
        games.iter().all(&holds)
    });
}

fn start<const N: usize>(server: &Server) -> [Game; N] {
    let mut games = std::array::from_fn(|_| Game::new(server));
    play(&mut games, "all have met", |game| {
        game.socket.players().len() == N && game.is_on(Path::Udp)
    });
    for game in &games {
        // Only the host's request is granted.
        game.socket.with_player(Player::start_game_now).unwrap();
    }
    games
}

#[test]
fn ten_thousand_frames_at_5_percent_loss_agree_through_a_path_change() {
    let (server, loss) = Server::losing(5);
    let mut games = start::<2>(&server);
    play(&mut games, "frame 3,000", |it| it.confirmed() > 3000);
    loss.store(100, Relaxed);
    play(&mut games, "WebSockets", |it| it.is_on(Path::WebSocket));
    play(&mut games, "frame 3,200", |it| it.confirmed() > 3200);
    loss.store(5, Relaxed);
    play(&mut games, "UDP again", |it| it.is_on(Path::Udp));
    play(&mut games, "frame 10,000", |it| it.confirmed() > 10_010);
    let [one, other] = &games;
    assert!(one.checksums[..10_000] == other.checksums[..10_000]);
    assert!(one.rollbacks + other.rollbacks > 100);
}

#[test]
fn four_players_agree_through_a_restart_and_keep_their_own_channels() {
    let (mut server, _) = Server::losing(0);
    let mut games = start::<4>(&server);
    play(&mut games, "frame 10", |it| it.confirmed() > 10);
    server.restart(|| games.iter_mut().for_each(Game::step));
    for game in &games {
        game.socket.with_player(|player| {
            let junk = SendOptions::RELIABLE.on_channel(CHANNEL);
            player
                .send(To::Everyone, junk, b"\xff\xff\xff\xff")
                .unwrap();
            player.send_reliable(To::Everyone, b"gg").unwrap();
        });
    }
    play(&mut games, "the chat has come", |game| {
        let is_chat = |it: &&Event| matches!(it, Event::Message { .. });
        game.events.iter().filter(is_chat).count() == 3 && game.confirmed() > 210
    });
    for game in &games {
        assert_eq!(game.checksums[..200], games[0].checksums[..200]);
    }
}

#[test]
fn the_others_agree_in_a_new_session_when_one_leaves_at_20_percent_loss() {
    let (server, loss) = Server::losing(0);
    let mut games = start::<3>(&server);
    loss.store(20, Relaxed);
    play(&mut games, "frame 50", |it| it.confirmed() > 50);
    let [leaver, mut games @ ..] = games;
    drop(leaver);
    play(&mut games, "frame 200 of the new session", |it| {
        it.socket.players().len() == 2 && it.confirmed() > 210
    });
    let [one, other] = &games;
    assert_eq!(one.checksums[..200], other.checksums[..200]);
}

#[test]
fn the_example_ends_alike_for_both_players() {
    let (server, _) = Server::losing(5);
    let example = env!("CARGO_BIN_EXE_example-rollback");
    let players = [(); 2].map(|()| Program::start(Command::new(example).arg(&server.url)));
    let [one, other] = players.each_ref().map(|it| it.word_after("ends at "));
    assert_eq!(one, other);
}
