//! A native player for the demo game that the server shows at `/`. It chases the nearest mote, and
//! keeps the game going if it becomes the host.
//!
//! `cargo run -p lanternfish-mio --example demo_bot -- CODE [SERVER] [NAME]`

use std::collections::BTreeMap;
use std::error::Error;
use std::time::{Duration, Instant};

use lanternfish_mio::Player;
use lanternfish_mio::crossplay::{ClientConfig, Event, To};
use lanternfish_mio::rooms::wire::Uuid;
use serde::{Deserialize, Serialize};

type Outcome = Result<(), Box<dyn Error>>;

const TICK: Duration = Duration::from_millis(50);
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

#[derive(Clone, Default, Deserialize, Serialize)]
struct Sea {
    motes: Vec<(u32, f64, f64)>,
    scores: BTreeMap<Uuid, u32>,
    next: u32,
}

struct Bot {
    player: Player,
    sea: Sea,
    place: (f64, f64),
}

fn main() -> Outcome {
    let mut args = std::env::args().skip(1);
    let code = args.next().ok_or("give the code that the page shows")?;
    let server = args.next().unwrap_or("localhost".into()).parse()?;
    let config = ClientConfig::join(
        "lanternfish-demo",
        &code,
        &args.next().unwrap_or("Ferris".into()),
    );
    let mut bot = Bot {
        player: Player::connect(&server, config)?,
        sea: Sea::default(),
        place: (800.0, 450.0),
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
            bot.send(To::Everyone, &Message::Sea(bot.sea.clone()))?;
        }
    }
    Ok(())
}

impl Bot {
    fn handle(&mut self, event: Event) -> Outcome {
        match event {
            Event::Joined { code, .. } => println!("in room {code}"),
            Event::PathChanged(Some(path)) => println!("playing over {path}"),
            Event::PeerJoined(id) => {
                let text = "Hello from a native build!".into();
                self.send(To::Player(id), &Message::Say { text })?;
            }
            Event::Checkpoint(state) => {
                self.sea = serde_json::from_str(state.as_str()).unwrap_or_default()
            }
            Event::HostChanged(_) if self.player.is_host() => self.restock()?,
            Event::Message { from, payload, .. } => match serde_json::from_slice(&payload) {
                Ok(Message::Sea(sea)) if Some(from) == self.player.host() => self.sea = sea,
                Ok(Message::Eat { id }) if self.player.is_host() => self.feed(from, id)?,
                _ => {}
            },
            Event::Closed(reason) => return Err(reason.to_string().into()),
            _ => {}
        }
        Ok(())
    }

    fn swim(&mut self) -> Outcome {
        let (x, y) = self.place;
        let ways = self
            .sea
            .motes
            .iter()
            .map(|&(id, to_x, to_y)| (id, to_x - x, to_y - y));
        let nearest = ways.min_by_key(|(_, dx, dy)| dx.hypot(*dy) as u32);
        match nearest.map(|(id, dx, dy)| (id, dx, dy, dx.hypot(dy))) {
            Some((id, .., distance)) if distance < REACH => {
                self.sea
                    .motes
                    .retain(|mote| mote.0 != id || self.player.is_host());
                self.send(To::Host, &Message::Eat { id })?;
            }
            Some((_, dx, dy, distance)) => {
                self.place = (x + dx / distance * STRIDE, y + dy / distance * STRIDE)
            }
            None => {}
        }
        self.send(To::Everyone, &Message::Swim { x, y })
    }

    fn feed(&mut self, eater: Uuid, id: u32) -> Outcome {
        let Some(index) = self.sea.motes.iter().position(|mote| mote.0 == id) else {
            return Ok(());
        };
        self.sea.motes.remove(index);
        let score = self.sea.scores.entry(eater).or_default();
        *score = score.saturating_add(1);
        self.restock()
    }

    fn restock(&mut self) -> Outcome {
        let (sea, room) = (&mut self.sea, self.player.room());
        // Only those present keep a score, so that the sea fits one datagram.
        sea.scores
            .retain(|&id, _| room.is_some_and(|room| room.player(id).is_some()));
        while sea.motes.len() < MOTES {
            let scatter = |step: f64, span: f64| (f64::from(sea.next) * step % span).round();
            sea.motes.push((
                sea.next,
                80.0 + scatter(1087.0, 1440.0),
                200.0 + scatter(302.0, 530.0),
            ));
            sea.next = sea.next.wrapping_add(1);
        }
        let state = serde_json::to_string(&Message::Sea(sea.clone()))?;
        // It is refused while the room's socket is being restored, and the next one makes up for it.
        let _ = self.player.request(|client| client.save_checkpoint(&state));
        Ok(())
    }

    fn send(&mut self, to: To, message: &Message) -> Outcome {
        let bytes = serde_json::to_vec(message)?;
        match message {
            Message::Swim { .. } | Message::Sea(_) => self.player.send_unreliable(to, &bytes)?,
            Message::Eat { .. } | Message::Say { .. } => self.player.send_reliable(to, &bytes)?,
        }
        Ok(())
    }
}
