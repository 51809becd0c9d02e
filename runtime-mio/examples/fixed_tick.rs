//! A race at 60 ticks a second. Clients send their input, and the host sends back the state.
//!
//! Start a relay, then: `cargo run -p lanternfish-mio --example fixed_tick [RELAY]`

use std::collections::BTreeMap;
use std::error::Error;
use std::thread;
use std::time::{Duration, Instant};

use lanternfish_mio::neon::{ClientConfig, EVERYONE, Endpoint, Event, HOST, HostConfig};
use lanternfish_mio::{Address, Client, Host};

type Outcome<T = ()> = Result<T, Box<dyn Error + Send + Sync>>;

const SESSION: i32 = 1;
const TICK: Duration = Duration::from_micros(16_667);
const RUNNERS: [(&str, u8); 3] = [("Ada", 1), ("Grace", 3), ("Edsger", 2)];
const FINISH: u8 = 120;

// Input and state are soon out of date, so only the result is worth repeating.
const INPUT: u8 = 0x10;
const STATE: u8 = 0x11;
const RESULT: u8 = 0x12;

fn main() -> Outcome {
    let relay: Address = std::env::args()
        .nth(1)
        .unwrap_or("localhost".into())
        .parse()?;
    let mut config = HostConfig::new(SESSION);
    config.reliable_types = vec![RESULT];
    let mut host = Host::connect(&relay, config)?;
    while !matches!(host.recv()?, Event::Connected { .. }) {}

    // In a real game each of these is on another machine.
    let runners = RUNNERS.map(|(name, pace)| {
        let relay = relay.clone();
        thread::spawn(move || run(&relay, name, pace))
    });
    referee(host)?;
    runners
        .into_iter()
        .try_for_each(|runner| runner.join().expect("a runner panicked"))
}

/// Calls `tick` at a fixed rate until it returns false. A late tick does not delay the later ones.
fn every_tick(mut tick: impl FnMut() -> Outcome<bool>) -> Outcome {
    let mut due = Instant::now();
    while tick()? {
        due += TICK;
        thread::sleep(due - Instant::now());
    }
    Ok(())
}

fn referee(mut host: Host) -> Outcome {
    // The pace and place of each runner.
    let mut track = BTreeMap::<u8, (u8, u8)>::new();
    let mut finished = false;
    every_tick(|| {
        while let Some(event) = host.poll()? {
            if let Event::Packet {
                from,
                packet_type: INPUT,
                payload,
            } = event
                && let [pace] = payload[..]
            {
                track.entry(from).or_default().0 = pace.min(3);
            }
        }
        if track.len() == RUNNERS.len() && !finished {
            track
                .values_mut()
                .for_each(|(pace, place)| *place = place.saturating_add(*pace));
            let state = Vec::from_iter(track.iter().flat_map(|(&id, &(_, place))| [id, place]));
            host.send(EVERYONE, STATE, &state)?;
            let has_won = |id| track.get(&id).is_some_and(|&(_, place)| place >= FINISH);
            let winner = host.clients().find(|&(id, _)| has_won(id));
            if let Some(name) = winner.map(|(_, name)| name.to_owned()) {
                host.send(EVERYONE, RESULT, name.as_bytes())?;
                finished = true;
            }
        }
        Ok(!finished || host.unacknowledged() > 0)
    })
}

fn run(relay: &Address, name: &str, pace: u8) -> Outcome {
    let mut config = ClientConfig::new(SESSION, name);
    config.reliable_types = vec![RESULT];
    let mut client = Client::connect(relay, config)?;
    let mut place = 0;
    every_tick(|| {
        while let Some(event) = client.poll()? {
            match event {
                Event::Packet {
                    from: HOST,
                    packet_type: STATE,
                    payload,
                } => {
                    let mine = payload
                        .as_chunks()
                        .0
                        .iter()
                        .find(|&&[id, _]| Some(id) == client.id());
                    place = mine.map_or(place, |&[_, at]| at.max(place));
                }
                Event::Packet {
                    from: HOST,
                    packet_type: RESULT,
                    payload,
                } => {
                    println!("{} won, says {name} at {place}", payload.escape_ascii());
                    return Ok(false);
                }
                Event::Closed(reason) => return Err(reason.into()),
                _ => {}
            }
        }
        if client.id().is_some() {
            client.send(HOST, INPUT, &[pace])?;
        }
        Ok(true)
    })
}
