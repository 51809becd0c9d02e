//! A native cross-play player that a script drives: commands on stdin, events as JSON on stdout.
//!
//! `player URL GAME NAME [--code CODE] [--app ID] [--pin SHA256] [--no-udp]`

use std::error::Error;
use std::sync::mpsc::{self, TryRecvError};
use std::time::Duration;
use std::{env, io, thread};

use lanternfish_core::crossplay::{ClientConfig, Event, To};
use lanternfish_mio::{Address, Player, Trust};
use serde_json::{Value, json};

type Outcome<T> = Result<T, Box<dyn Error>>;

fn main() -> Outcome<()> {
    let mut player = connect(&Vec::from_iter(env::args().skip(1)))?;
    let (lines, commands) = mpsc::channel();
    thread::spawn(move || {
        io::stdin()
            .lines()
            .map_while(Result::ok)
            .try_for_each(|line| lines.send(line))
    });
    while !player.is_closed() {
        match commands.try_recv() {
            Ok(line) if line == "leave" => break,
            Ok(line) => {
                if let Err(error) = obey(&mut player, &line) {
                    println!("{}", json!({"event": "error", "reason": error.to_string()}));
                }
            }
            Err(TryRecvError::Disconnected) => break,
            Err(TryRecvError::Empty) => report(&mut player, Duration::from_millis(5))?,
        }
    }
    player.close();
    Ok(())
}

fn connect(args: &[String]) -> Outcome<Player> {
    let [url, game, name, flags @ ..] = args else {
        return Err("expected a URL, a game and a name".into());
    };
    let value = |flag: &str| flags.iter().skip_while(|arg| *arg != flag).nth(1);
    let mut config = match value("--code") {
        Some(code) => ClientConfig::join(game, code, name),
        None => ClientConfig::create(game, name),
    };
    if let Some(app) = value("--app") {
        config.rooms.app_id.clone_from(app);
    }
    config.udp = !flags.iter().any(|flag| flag == "--no-udp");
    let mut server: Address = url.parse()?;
    if let Some(pin) = value("--pin") {
        server = server.trusting(Trust::pin(pin.parse()?));
    }
    Ok(Player::connect(&server, config)?)
}

fn obey(player: &mut Player, line: &str) -> Outcome<()> {
    match line.split_once(' ').unwrap_or((line, "")) {
        ("send", text) => player.send_reliable(To::Everyone, text.as_bytes())?,
        ("unreliable", text) => player.send_unreliable(To::Everyone, text.as_bytes())?,
        ("checkpoint", json) => player.request(|client| client.save_checkpoint(json))?,
        ("ready", _) => player.request(|client| client.set_ready(true))?,
        ("start", _) => player.request(|client| client.start_game())?,
        _ => return Err("unknown command".into()),
    }
    Ok(())
}

/// Prints every event that is waiting, or the first that comes within `timeout`.
fn report(player: &mut Player, mut timeout: Duration) -> Outcome<()> {
    while let Some(event) = player.wait(std::mem::take(&mut timeout))? {
        let is_last = matches!(event, Event::Closed(_));
        if let Some(line) = describe(player, event) {
            println!("{line}");
        }
        if is_last {
            break;
        }
    }
    Ok(())
}

fn describe(player: &Player, event: Event) -> Option<Value> {
    Some(match event {
        Event::Joined { me, code } => json!({"event": "joined", "code": code, "me": me}),
        Event::Interrupted => json!({"event": "interrupted"}),
        Event::PathChanged(path) => {
            json!({"event": "path", "path": path.map_or("none".into(), |path| path.to_string())})
        }
        Event::PeerJoined(id) => json!({"event": "peer_joined", "player": id}),
        Event::PeerLeft(id) => json!({"event": "peer_left", "player": id}),
        Event::Gap { from } => json!({"event": "gap", "player": from}),
        Event::Message {
            from,
            reliable,
            payload,
        } => {
            let text = String::from_utf8_lossy(&payload);
            json!({"event": "message", "from": from, "text": text, "reliable": reliable})
        }
        Event::HostChanged(id) => {
            json!({"event": "authority", "player": id, "mine": player.me() == Some(id)})
        }
        Event::Checkpoint(state) => json!({"event": "checkpoint", "state": state}),
        Event::Closed(reason) => json!({"event": "closed", "reason": reason.to_string()}),
        _ => return None,
    })
}
