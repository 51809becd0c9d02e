//! A native cross-play player that a script drives: commands on stdin, events as JSON on stdout.
//!
//! `player URL GAME NAME [--code CODE] [--app ID] [--pin SHA256] [--no-udp] [--version V]
//! [--identity SECRET] [--match JSON] [--public] [--token T] [--resume CREDENTIALS]
//! [--direct private|always]`

use std::error::Error;
use std::sync::mpsc::{self, TryRecvError};
use std::time::Duration;
use std::{env, io, thread};

use lanternfish_core::crossplay::{ClientConfig, Direct, Event, RequestError, To};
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
    loop {
        match commands.try_recv() {
            Ok(line) if line == "leave" => break,
            Ok(line) => {
                if let Err(error) = obey(&mut player, &line) {
                    println!("{}", json!({"event": "error", "reason": error.to_string()}));
                }
            }
            Err(TryRecvError::Disconnected) => break,
            Err(TryRecvError::Empty) => {
                if report(&mut player, Duration::from_millis(5))? {
                    break;
                }
            }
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
    for (flag, set) in [
        ("--version", ClientConfig::version as fn(_, &str) -> _),
        ("--identity", ClientConfig::identity),
        ("--match", |config: ClientConfig, json| config.filter(json)),
    ] {
        if let Some(value) = value(flag) {
            config = set(config, value);
        }
    }
    if flags.iter().any(|flag| flag == "--public") {
        config = config.public();
    }
    config.rooms.connect_token = value("--token").map(|token| token.clone().into());
    config.credentials = value("--resume").map(|text| text.parse()).transpose()?;
    if let Some(app) = value("--app") {
        config.rooms.app_id.clone_from(app);
    }
    config.udp = !flags.iter().any(|flag| flag == "--no-udp");
    config.direct = match value("--direct").map(String::as_str) {
        Some("always") => Direct::Always,
        Some(_) => Direct::InPrivateRooms,
        None => Direct::Never,
    };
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
        ("checkpoint", json) => _ = player.save_checkpoint(json)?,
        ("properties", json) => _ = player.set_properties(json)?,
        ("player_properties", json) => _ = player.set_player_properties(json)?,
        ("host", id) => _ = player.transfer_host(id.parse()?)?,
        ("ready", _) => _ = player.set_ready(true)?,
        ("start", _) => _ = player.start_game()?,
        ("start_now", _) => _ = player.start_game_now()?,
        ("end", _) => _ = player.end_game()?,
        (verb @ ("kick" | "ban"), rest) => {
            let (id, reason) = rest.split_once(' ').unwrap_or((rest, ""));
            let remove = if verb == "kick" {
                Player::kick
            } else {
                Player::ban
            };
            remove(player, id.parse()?, reason)?;
        }
        ("block", millis) => thread::sleep(Duration::from_millis(millis.parse()?)),
        ("state", _) => println!("{}", state(player).ok_or("not in a room")?),
        _ => return Err("unknown command".into()),
    }
    Ok(())
}

fn state(player: &Player) -> Option<Value> {
    let room = player.room()?;
    let players = room.players.iter().map(|seated| {
        let member = room.member(seated.id);
        let (user, properties) = member.map(|it| (&*it.user, &*it.properties)).unzip();
        let about = json!({"name": seated.name, "user": user, "properties": properties});
        (seated.id.to_string(), about)
    });
    Some(json!({
        "event": "state",
        "code": room.code,
        "me": room.me,
        "user": room.member(room.me).map(|it| &*it.user),
        "host": player.host(),
        "started": room.started,
        "time_ms": player.time().map(|time| time.as_secs_f64() * 1000.0),
        "properties": *room.properties,
        "players": Value::from_iter(players),
    }))
}

/// Prints every event that is waiting, or the first that comes within `timeout`. Returns whether
/// the last has come.
fn report(player: &mut Player, mut timeout: Duration) -> Outcome<bool> {
    while let Some(event) = player.wait(std::mem::take(&mut timeout))? {
        let is_last = matches!(event, Event::Closed(_));
        if let Some(line) = describe(player, event) {
            println!("{line}");
        }
        if is_last {
            return Ok(true);
        }
    }
    Ok(false)
}

fn describe(player: &Player, event: Event) -> Option<Value> {
    Some(match event {
        Event::Joined { me, code } => {
            let credentials = player.credentials();
            json!({"event": "joined", "code": code, "me": me, "credentials": credentials})
        }
        Event::Interrupted => json!({"event": "interrupted"}),
        Event::PathChanged(path) => {
            json!({"event": "path", "path": path.map_or("none".into(), |path| path.to_string())})
        }
        Event::PeerJoined(id) => json!({"event": "peer_joined", "player": id}),
        Event::PeerLeft(id) => json!({"event": "peer_left", "player": id}),
        Event::PeerAway(id) => json!({"event": "away", "player": id}),
        Event::PeerBack(id) => json!({"event": "back", "player": id}),
        Event::PeerPathChanged { peer, path } => {
            json!({"event": "peer_path", "player": peer, "path": path.to_string()})
        }
        Event::Started => json!({"event": "started"}),
        Event::Ended => json!({"event": "ended"}),
        Event::PropertiesChanged(changes) => json!({"event": "properties", "changes": changes}),
        Event::PlayerPropertiesChanged { player, changes } => {
            json!({"event": "properties", "player": player, "changes": changes})
        }
        Event::Response { result, .. } => match result {
            Ok(()) => json!({"event": "response"}),
            Err(RequestError::Refused { code, .. }) => json!({"event": "response", "error": code}),
            Err(error) => json!({"event": "response", "error": error.to_string()}),
        },
        Event::Gap { from } => json!({"event": "gap", "player": from}),
        Event::Message {
            from,
            reliable,
            payload,
            ..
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
