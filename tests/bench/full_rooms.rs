//! Rooms of native players that all broadcast at 60 Hz through a server on its default settings,
//! on loopback, as a Markdown table. Linux only.
//!
//! The arguments `ROOMS PLAYERS MESSAGES` give one other load.

use std::net::UdpSocket;
use std::path::PathBuf;
use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Context, Result, bail};
use lanternfish_mio::crossplay::{ClientConfig, Event, Path, SendOptions, To};
use lanternfish_mio::{Address, Player, Settings};

const FRAME: Duration = Duration::from_nanos(1_000_000_000 / 60);
const FRAMES: u32 = 300;
/// A new path repeats each message for about this long, and is not measured meanwhile.
const WARM_UP_FRAMES: u32 = 150;
const POLL_INTERVAL: Duration = Duration::from_micros(500);

fn main() -> Result<()> {
    println!(
        "| Load | Arrived | Relay's drops | p99 delay | Server CPU a message | A send, with its share of `flush` | The share of a bare `send` |"
    );
    println!("|---|---:|---:|---:|---:|---:|---:|");
    let numbers = std::env::args().skip(1).map(|it| it.parse::<u32>());
    let loads = match *numbers.collect::<Result<Vec<_>, _>>()? {
        [] => vec![(1, 32, 1), (4, 8, 1), (4, 8, 6)],
        [rooms, size, messages] => vec![(rooms as usize, size as usize, messages)],
        _ => bail!("give the rooms, the players in each, and the messages in a frame"),
    };
    (loads.into_iter()).try_for_each(|(rooms, size, messages)| run(rooms, size, messages))
}

/// The threads of this process other than the first.
fn other_threads() -> Result<Vec<PathBuf>> {
    let threads = fs::read_dir("/proc/self/task")?
        .flatten()
        .map(|it| it.path());
    let first = std::process::id().to_string();
    Ok(threads.filter(|path| !path.ends_with(&first)).collect())
}

fn cpu_time(threads: &[PathBuf]) -> Result<Duration> {
    let mut nanos = 0;
    for thread in threads {
        let times = fs::read_to_string(thread.join("schedstat"))?;
        nanos += times.split(' ').next().unwrap_or_default().parse::<u64>()?;
    }
    Ok(Duration::from_nanos(nanos))
}

fn seat(server: &Address, rooms: usize, size: usize) -> Result<Vec<Player>> {
    let mut players = Vec::<Player>::new();
    for index in 0..rooms * size {
        let config = match players.last().filter(|_| index % size > 0) {
            Some(last) => ClientConfig::join("bench", &last.room().context("no room")?.code, "b"),
            None => ClientConfig::create("bench", "a").max_players(size.try_into()?),
        };
        let mut player = Player::connect(server, config)?;
        while player.path() != Some(Path::Udp) {
            player.recv()?;
        }
        players.push(player);
        for player in &mut players {
            while player.poll()?.is_some() {}
        }
    }
    Ok(players)
}

/// The median time of the system call alone, at the players' pace, to a thread that sleeps as the relay does.
fn bare_send(len: usize, interval: Duration) -> Result<Duration> {
    let (sender, receiver) = (
        UdpSocket::bind("127.0.0.1:0")?,
        UdpSocket::bind("127.0.0.1:0")?,
    );
    sender.connect(receiver.local_addr()?)?;
    receiver.set_read_timeout(Some(10 * FRAME))?;
    let reader = thread::spawn(move || while receiver.recv(&mut [0; 2048]).is_ok() {});
    let (datagram, mut times) = (vec![0; len], Vec::new());
    for _ in 0..FRAMES {
        thread::sleep(interval);
        let began = Instant::now();
        sender.send(&datagram)?;
        times.push(began.elapsed());
    }
    let _ = reader.join();
    times.sort();
    Ok(times[times.len() / 2])
}

fn run(rooms: usize, size: usize, messages: u32) -> Result<()> {
    let mut settings = Settings::default();
    settings.udp = ([127, 0, 0, 1], 0).into();
    settings.http = settings.udp;
    let earlier_threads = other_threads()?;
    let server = lanternfish_mio::spawn(settings)?;
    let mut server_threads = other_threads()?;
    server_threads.retain(|it| !earlier_threads.contains(it));
    let mut players = seat(&server.http_addr().into(), rooms, size)?;
    let count = players.len() as u32;

    // The players' frames are spread evenly, as they would be on separate machines.
    let (start, measured_from) = (Instant::now(), FRAME * WARM_UP_FRAMES);
    let (turns, mut turn) = ((WARM_UP_FRAMES + FRAMES) * count, 0);
    let (mut delays, mut sends, mut cpu_before) = (Vec::new(), Vec::new(), Duration::ZERO);
    // While players join, the relay drops pings for those that have no path yet.
    let drops = || server.inspect(|it| it.counters().neon.drops.total());
    let mut drops_before = 0;
    let expected = (FRAMES * count * messages) as usize * (size - 1);
    let limit = FRAME * (WARM_UP_FRAMES + FRAMES) + Duration::from_secs(2);
    while delays.len() < expected && start.elapsed() < limit {
        while turn < turns && FRAME * turn / count <= start.elapsed() {
            if turn == WARM_UP_FRAMES * count {
                (cpu_before, drops_before) = (cpu_time(&server_threads)?, drops());
            }
            // Delay counts from when the message was due.
            let mut message = [0; 100];
            message[..16].copy_from_slice(&(FRAME * turn / count).as_nanos().to_le_bytes());
            let (player, began) = (&mut players[(turn % count) as usize], Instant::now());
            for _ in 0..messages {
                player.send(To::Everyone, SendOptions::RELIABLE, &message)?;
            }
            player.flush();
            sends.push(began.elapsed() / messages);
            turn += 1;
        }
        for player in &mut players {
            while let Some(event) = player.poll()? {
                if let Event::Message { payload, .. } = event {
                    let due = u128::from_le_bytes(*payload.first_chunk().context("cut short")?);
                    let due = Duration::from_nanos_u128(due);
                    delays.extend((due >= measured_from).then(|| start.elapsed() - due));
                }
            }
        }
        thread::sleep(POLL_INTERVAL);
    }
    let cpu = (cpu_time(&server_threads)? - cpu_before).as_secs_f64() / delays.len() as f64;
    let drops = drops() - drops_before;
    drop(players);
    server.shut_down();
    let bare = bare_send(100 * messages as usize, FRAME / count)? / messages;
    delays.sort();
    sends.sort();
    println!(
        "| {rooms} × {size} players, {messages} a frame | {:.1}% | {drops} | {:.1} ms | {:.2} µs | {:.2} µs | {:.2} µs |",
        100.0 * delays.len() as f64 / expected as f64,
        delays[delays.len() * 99 / 100].as_secs_f64() * 1e3,
        cpu * 1e6,
        sends[sends.len() / 2].as_secs_f64() * 1e6,
        bare.as_secs_f64() * 1e6,
    );
    Ok(())
}
