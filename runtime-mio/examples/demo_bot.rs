//! A native player for the demo game that the server shows at `/`. It chases the nearest mote, and
//! runs the rounds if it becomes the host. With `-` or no code, it plays with strangers.
//!
//! `cargo run -p lanternfish-mio --example demo_bot -- [CODE] [SERVER] [NAME]`

use std::collections::BTreeMap;
use std::error::Error;
use std::time::{Duration, Instant};

use lanternfish_mio::Player;
use lanternfish_mio::crossplay::{ClientConfig, Direct, Event, RequestId, SendOptions, To};
use lanternfish_mio::rooms::wire::Uuid;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

type Outcome = Result<(), Box<dyn Error>>;

const GAME: &str = "lanternfish-demo";
const TICK: Duration = Duration::from_millis(50);
const COUNTDOWN_SECONDS: f64 = 3.0;
const STRIDE: f64 = 12.0;
const REACH: f64 = 40.0;
const MOTES: usize = 14;

#[derive(Deserialize, Serialize)]
#[serde(tag = "t", rename_all = "lowercase")]
enum Message {
    Swim { x: f64, y: f64 },
    Sea(Sea),
    Eat { id: u32 },
    Say { text: String },
}

/// The state that the host owns, which is also the checkpoint.
#[derive(Clone, Default, Deserialize, Serialize)]
struct Sea {
    /// The match that the scores belong to.
    r#match: u32,
    motes: Vec<(u32, f64, f64)>,
    scores: BTreeMap<Uuid, u32>,
    next: u32,
}

#[derive(PartialEq)]
enum Round {
    Lobby,
    Countdown,
    Playing,
    Over,
}

struct Bot {
    player: Player,
    sea: Sea,
    place: (f64, f64),
    /// A start or an end that the server has yet to answer.
    request: Option<RequestId>,
}

fn main() -> Outcome {
    let mut args = std::env::args().skip(1);
    let code = args.next().filter(|code| code != "-");
    let server = args.next().unwrap_or("localhost".into()).parse()?;
    let name = args.next().unwrap_or("Ferris".into());
    let config = match code {
        Some(code) => ClientConfig::join(GAME, &code, &name),
        None => ClientConfig::quick_match(GAME, &name)
            .max_players(8)
            .late_joins()
            .properties(json!({ "name": name })),
    };
    let config = config.version("1").direct(Direct::InPrivateRooms);
    let mut bot = Bot {
        player: Player::connect(&server, config)?,
        sea: Sea::default(),
        place: (800.0, 450.0),
        request: None,
    };
    for tick in 0_u64.. {
        let end = Instant::now() + TICK;
        while let Some(event) = bot.player.recv_timeout(end - Instant::now())? {
            bot.handle(event)?;
        }
        if bot.player.host().is_some() {
            bot.swim()?;
        }
        if bot.player.is_host() && tick % 5 == 0 {
            bot.host()?;
        }
    }
    Ok(())
}

impl Bot {
    fn handle(&mut self, event: Event) -> Outcome {
        match event {
            Event::Joined { code, .. } => {
                println!("in room {code}");
                self.player.set_ready(true)?;
            }
            Event::Ended => _ = self.player.set_ready(true)?,
            Event::PathChanged(Some(path)) => println!("playing over {path}"),
            Event::PeerPathChanged { peer, path } => println!("the path to {peer} is {path}"),
            Event::PeerJoined(id) => {
                let text = "Hello from a native build!".into();
                self.send(To::Player(id), &Message::Say { text })?;
            }
            Event::Checkpoint(state) => {
                self.sea = serde_json::from_str(state.as_str()).unwrap_or_default()
            }
            Event::Message { from, payload, .. } => match serde_json::from_slice(&payload) {
                Ok(Message::Sea(sea)) if Some(from) == self.player.host() => self.sea = sea,
                Ok(Message::Eat { id }) if self.player.is_host() => self.feed(from, id)?,
                _ => {}
            },
            Event::Response { request, .. } => _ = self.request.take_if(|it| *it == request),
            Event::Closed(reason) => return Err(reason.to_string().into()),
            _ => {}
        }
        Ok(())
    }

    fn swim(&mut self) -> Outcome {
        let (x, y) = self.place;
        let ways = (self.sea.motes.iter()).map(|&(id, to_x, to_y)| (id, to_x - x, to_y - y));
        let nearest = ways.min_by_key(|(_, dx, dy)| dx.hypot(*dy) as u32);
        match nearest.map(|(id, dx, dy)| (id, dx, dy, dx.hypot(dy))) {
            Some((id, .., distance)) if distance < REACH => {
                (self.sea.motes).retain(|mote| mote.0 != id || self.player.is_host());
                // The host may be this player, and gets the message like any other.
                self.send(To::Host, &Message::Eat { id })?;
            }
            Some((_, dx, dy, distance)) => {
                self.place = (x + dx / distance * STRIDE, y + dy / distance * STRIDE)
            }
            None => {}
        }
        self.send(To::Everyone, &Message::Swim { x, y })
    }

    /// Every player works it out from the room's clock, so no message carries the time.
    fn round(&self) -> Option<Round> {
        let room = self.player.room()?;
        let Some(started_at) = room.info.started_at_us.map(Duration::from_micros) else {
            return Some(Round::Lobby);
        };
        let length = room.properties.get("seconds").and_then(Value::as_f64);
        let since_start = self.player.time()?.saturating_sub(started_at);
        Some(match since_start.as_secs_f64() - COUNTDOWN_SECONDS {
            ..0.0 => Round::Countdown,
            played if played < length.unwrap_or(60.0) => Round::Playing,
            _ => Round::Over,
        })
    }

    /// The host's duties. They follow from the room's state alone, so an heir can take over at any time.
    fn host(&mut self) -> Outcome {
        let room = self.player.room().ok_or("not in a room")?;
        let all_are_ready = room
            .players
            .iter()
            .all(|it| it.is_ready || room.is_away(it.id));
        if self.sea.r#match != room.info.matches || self.sea.motes.is_empty() {
            self.save()?;
        }
        match self.round().filter(|_| self.request.is_none()) {
            Some(Round::Lobby) if all_are_ready => {
                self.request = Some(self.player.start_game_now()?);
            }
            Some(Round::Over) => self.request = Some(self.player.end_game()?),
            _ => {}
        }
        self.send(To::Everyone, &Message::Sea(self.sea.clone()))
    }

    fn feed(&mut self, eater: Uuid, id: u32) -> Outcome {
        let Some(index) = self.sea.motes.iter().position(|mote| mote.0 == id) else {
            return Ok(());
        };
        self.sea.motes.remove(index);
        if self.round() == Some(Round::Playing) {
            let score = self.sea.scores.entry(eater).or_default();
            *score = score.saturating_add(1);
        }
        self.save()
    }

    fn save(&mut self) -> Outcome {
        let (sea, room) = (&mut self.sea, self.player.room().ok_or("not in a room")?);
        if sea.r#match != room.info.matches {
            (sea.r#match, sea.scores) = (room.info.matches, BTreeMap::new());
        }
        while sea.motes.len() < MOTES {
            let scatter = |step: f64, span: f64| (f64::from(sea.next) * step % span).round();
            let (x, y) = (
                80.0 + scatter(1087.0, 1440.0),
                200.0 + scatter(302.0, 530.0),
            );
            sea.motes.push((sea.next, x, y));
            sea.next = sea.next.wrapping_add(1);
        }
        let state = serde_json::to_string(&Message::Sea(sea.clone()))?;
        self.player.save_checkpoint(&state)?;
        Ok(())
    }

    fn send(&mut self, to: To, message: &Message) -> Outcome {
        // Only the newest position and the newest sea matter, so each has a channel that drops late ones.
        let options = match message {
            Message::Swim { .. } => SendOptions::LATEST.on_channel(1),
            Message::Sea(_) => SendOptions::LATEST.on_channel(2),
            Message::Eat { .. } | Message::Say { .. } => SendOptions::RELIABLE,
        };
        Ok(self
            .player
            .send(to, options, &serde_json::to_vec(message)?)?)
    }
}
