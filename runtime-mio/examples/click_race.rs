//! The game of the manual's "Make a game". Press Enter to get ready, and then to click.
//!
//! `cargo run -p lanternfish-mio --example click_race -- [NAME] [SERVER]`

use std::collections::BTreeMap;
use std::time::Duration;

use lanternfish_mio::Player;
use lanternfish_mio::crossplay::{ClientConfig, Event, To};
use lanternfish_mio::rooms::wire::Uuid;
use serde_json::json;

type Outcome = Result<(), Box<dyn std::error::Error>>;

const GOAL: u32 = 10;

struct Game {
    player: Player,
    /// Clicks by player. Only the host changes them.
    scores: BTreeMap<Uuid, u32>,
}

fn main() -> Outcome {
    let mut args = std::env::args().skip(1);
    let name = args.next().unwrap_or("Ferris".into());
    let server = args.next().unwrap_or("localhost".into()).parse()?;

    let config = ClientConfig::quick_match("click-race", &name);
    let player = Player::connect(&server, config.version("1").max_players(4))?;

    let scores = BTreeMap::new();
    let mut game = Game { player, scores };
    let (keyboard, presses) = std::sync::mpsc::channel();
    std::thread::spawn(move || std::io::stdin().lines().try_for_each(|_| keyboard.send(())));
    loop {
        while let Some(event) = game.player.poll()? {
            game.handle(event)?;
        }
        for () in presses.try_iter() {
            game.press()?;
        }
        game.player.flush();
        std::thread::sleep(Duration::from_millis(16));
    }
}

impl Game {
    fn handle(&mut self, event: Event) -> Outcome {
        match event {
            Event::Joined { code, .. } => println!("Room {code}. Press Enter to get ready."),
            Event::ReadyChanged { .. } | Event::PeerLeft(_) => self.start_if_ready()?,
            Event::Started => {
                println!("Click!");
                self.scores.clear();
                self.publish()?;
            }
            Event::Message { from, payload, .. } if payload == b"click" => self.count(from)?,
            Event::Message { from, payload, .. } if Some(from) == self.player.host() => {
                self.scores = serde_json::from_slice(&payload).unwrap_or_default();
                self.draw();
            }
            Event::Checkpoint(saved) => self.scores = serde_json::from_str(saved.as_str())?,
            Event::HostChanged(_) | Event::HostResumed => {
                self.start_if_ready()?;
                self.publish()?;
            }
            Event::PeerJoined(_) | Event::PeerRestarted(_) => self.publish()?,
            Event::PropertiesChanged(changes) => println!("Won by {}.", json!(changes)["winner"]),
            Event::Closed(reason) => return Err(reason.to_string().into()),
            _ => {}
        }
        Ok(())
    }

    fn press(&mut self) -> Outcome {
        match self.player.room().map(|room| room.started) {
            Some(false) => _ = self.player.set_ready(true)?,
            Some(true) if self.player.host().is_some() => {
                self.player.send_reliable(To::Host, b"click")?;
            }
            _ => {}
        }
        Ok(())
    }

    fn start_if_ready(&mut self) -> Outcome {
        let room = self.player.room().ok_or("not in a room")?;
        let all_are_ready = room.players.len() > 1 && room.players.iter().all(|it| it.is_ready);
        if self.player.is_host() && !room.started && all_are_ready {
            self.player.start_game()?;
        }
        Ok(())
    }

    fn count(&mut self, id: Uuid) -> Outcome {
        let room = self.player.room().ok_or("not in a room")?;
        if !self.player.is_host() || !room.started || self.scores.values().any(|&it| it == GOAL) {
            return Ok(());
        }
        let name = room.player(id).map(|it| it.name.clone());
        *self.scores.entry(id).or_default() += 1;
        self.publish()?;
        if self.scores[&id] == GOAL {
            self.player.set_properties(json!({ "winner": name }))?;
            self.player.end_game()?;
        }
        Ok(())
    }

    fn publish(&mut self) -> Outcome {
        if self.player.is_host() {
            let scores = serde_json::to_string(&self.scores)?;
            self.player.send_reliable(To::Everyone, scores.as_bytes())?;
            self.player.save_checkpoint(&scores)?;
            self.draw();
        }
        Ok(())
    }

    fn draw(&self) {
        for it in self.player.room().iter().flat_map(|room| &room.players) {
            println!("{}: {}", it.name, self.scores.get(&it.id).unwrap_or(&0));
        }
    }
}
