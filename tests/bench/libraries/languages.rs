//! One loop, written in each language, that times a game's calls to its player.
//!
//! Each program takes `URL RELIABLE COUNT SIZE BURSTS` and seats two players. For each burst it prints
//! the nanoseconds spent in the sender's calls and in the receiver's. `time_player` is the model.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use lanternfish_mio::crossplay::{ClientConfig, Event, Path, SendOptions, To};
use lanternfish_mio::{Address, Player};

/// The languages take turns, so that a slow moment of the machine falls on all of them.
const ROUNDS: usize = 5;

/// A name, whether it is reliable, messages in a burst, their size, and bursts in a round.
const LOADS: [(&str, bool, u32, usize, usize); 3] = [
    ("100 B unreliable", false, 16, 100, 400),
    ("16,000 B unreliable", false, 1, 16_000, 200),
    ("256 KiB reliable", true, 1, 256 << 10, 40),
];

/// Prints the median cost of a message in each language, and its ratio to Rust's. `programs` is the folder
/// that `./run` has filled.
pub fn compare(url: &str, programs: &str) -> Result<()> {
    let this = std::env::current_exe()?.display().to_string();
    let [c, csharp, script] =
        ["player", "Player.dll", "player.mjs"].map(|it| format!("{programs}/{it}"));
    let languages: [(_, &[&str]); _] = [
        ("Rust", &[&this, "player"]),
        ("C", &[&c]),
        ("C#", &["dotnet", &csharp]),
        ("JavaScript", &["node", "--experimental-websocket", &script]),
    ];
    println!(
        "| Messages | Language | Send, µs | Receive, µs | Against Rust |\n|---|---|---:|---:|---:|"
    );
    for (load, is_reliable, count, size, bursts) in LOADS {
        let numbers = [is_reliable.into(), count as usize, size, bursts].map(|it| it.to_string());
        let mut samples = languages.map(|_| [Vec::new(), Vec::new()]);
        for _ in 0..ROUNDS {
            for ((name, command), samples) in languages.iter().zip(&mut samples) {
                let mut program = Command::new(command[0]);
                program.args(&command[1..]).arg(url).args(&numbers);
                let output = program.stderr(Stdio::inherit()).output()?;
                ensure!(output.status.success(), "{name} failed with {load}");
                // The first half warms up the compilers and the congestion window.
                for line in String::from_utf8(output.stdout)?.lines().skip(bursts / 2) {
                    for (side, nanos) in samples.iter_mut().zip(line.split(' ')) {
                        side.push(nanos.parse::<f64>()? / 1000.0 / f64::from(count));
                    }
                }
            }
        }
        let medians = samples.map(|sides| {
            sides.map(|mut side| {
                side.sort_by(f64::total_cmp);
                side[side.len() / 2]
            })
        });
        for ((name, _), [send, receive]) in languages.iter().zip(medians) {
            let ratios = [send / medians[0][0], receive / medians[0][1]];
            println!(
                "| {load} | {name} | {send:.2} | {receive:.2} | {:.2}, {:.2} |",
                ratios[0], ratios[1]
            );
        }
    }
    Ok(())
}

pub fn time_player(url: &str, numbers: &[String]) -> Result<()> {
    let numbers = Result::<Vec<usize>, _>::from_iter(numbers.iter().map(|it| it.parse()))?;
    let [is_reliable, count, size, bursts] = numbers[..].try_into()?;
    let options = [SendOptions::UNRELIABLE, SendOptions::RELIABLE][is_reliable];
    let ([mut from, mut to], message) = (seat_two(&url.parse()?)?, vec![7; size]);
    for _ in 0..bursts {
        let start = Instant::now();
        drain(&mut from)?;
        for _ in 0..count {
            from.send(To::Everyone, options, &message)?;
        }
        from.flush();
        let (mut sending, mut receiving, mut received) = (start.elapsed(), Duration::ZERO, 0);
        loop {
            std::thread::sleep(Duration::from_millis(1));
            let polled = Instant::now();
            received += drain(&mut to)?;
            receiving += polled.elapsed();
            if received == count * size {
                break;
            }
            ensure!(start.elapsed().as_secs() < 5, "a message was lost");
            let polled = Instant::now();
            drain(&mut from)?;
            sending += polled.elapsed();
        }
        println!("{} {}", sending.as_nanos(), receiving.as_nanos());
    }
    Ok(())
}

/// Two players of a new room, both on UDP.
pub fn seat_two(server: &Address) -> Result<[Player; 2]> {
    let seat = |config| -> Result<Player> {
        let mut player = Player::connect(server, config)?;
        while player.path() != Some(Path::Udp) {
            player.recv()?;
        }
        Ok(player)
    };
    let mut first = seat(ClientConfig::create("bench", "one"))?;
    let code = &first.room().context("no room")?.code;
    let second = seat(ClientConfig::join("bench", code, "two"))?;
    while !matches!(first.recv()?, Event::PeerJoined(_)) {}
    Ok([first, second])
}

/// Returns the bytes of the messages that had come.
fn drain(player: &mut Player) -> Result<usize> {
    let mut bytes = 0;
    while let Some(event) = player.poll()? {
        if let Event::Message { payload, .. } = event {
            bytes += payload.len();
        }
    }
    Ok(bytes)
}
