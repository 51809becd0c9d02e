//! Pairs of native players who are 5 ms apart and each 40 ms from the server, on direct links and
//! through the relay, as Markdown tables. It needs Linux and root.
//!
//! With no argument it times a link. With `race`, and perhaps a part of the rows' names, it runs
//! the loads of the bad-network race.

#[allow(dead_code)]
#[path = "../../race/src/link.rs"]
mod link;
#[allow(dead_code)]
#[path = "../../race/src/loads.rs"]
mod loads;
mod network;
mod pair;
mod race;

/// What `loads` needs of the race's module of this name.
mod libraries {
    pub use lanternfish_mio::crossplay::Reliability as Kind;
}

use std::net::UdpSocket;
use std::sync::LazyLock;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use lanternfish_mio::crossplay::{Direct, To};
use lanternfish_mio::{Address, Player, Settings};

use self::network::{Network, SERVER};

const FRAME: Duration = Duration::from_millis(16);
const FRAMES: u32 = 625;
const BARE_PORT: u16 = 9000;

static START: LazyLock<Instant> = LazyLock::new(Instant::now);

/// A message that starts with the time.
fn stamped(length: usize) -> Vec<u8> {
    let mut message = vec![0; length];
    message[..8].copy_from_slice(&START.elapsed().as_secs_f64().to_le_bytes());
    message
}

/// In milliseconds.
fn age(message: &[u8]) -> f64 {
    let sent = f64::from_le_bytes(*message.first_chunk().unwrap());
    (START.elapsed().as_secs_f64() - sent) * 1000.0
}

fn percentile(samples: &mut [f64], share: f64) -> f64 {
    samples.sort_by(f64::total_cmp);
    let at = (samples.len() as f64 * share) as usize;
    samples.get(at).copied().unwrap_or(f64::NAN)
}

fn main() -> Result<()> {
    let network = Network::start();
    network.enter(SERVER)?;
    let mut settings = Settings::default();
    settings.udp = (SERVER, 0).into();
    settings.http = settings.udp;
    settings.allow_plaintext = true;
    let handle = lanternfish_mio::spawn(settings)?;
    let server: Address = format!("ws://{}", handle.http_addr()).parse()?;
    let mut arguments = std::env::args().skip(1);
    match arguments.next() {
        Some(_) => race::run((&network, &server), &arguments.next().unwrap_or_default()),
        None => time_links((&network, &server)),
    }
}

fn time_links(world: (&Network, &Address)) -> Result<()> {
    println!(
        "| Path | On it after joining | Round trip, median and p99 | Through the server | Between the players |"
    );
    println!("|---|---:|---:|---:|---:|");
    let round_trip = |samples: &mut [f64]| {
        let [median, worst] = [0.5, 0.99].map(|it| percentile(samples, it));
        format!("{median:.2}, {worst:.2} ms")
    };
    println!("| Bare UDP | | {} | | |", round_trip(&mut bare(world.0)?));
    for (pair, name, direct) in [
        (2, "A link", Direct::Always),
        (3, "The relay", Direct::Never),
    ] {
        let [(mut samples, [server, direct], _), (.., took)] =
            pair::run(world, pair, direct, |side, player, took| {
                world
                    .0
                    .site(pair, |it| (it.server_bytes, it.direct_bytes) = (0, 0));
                let samples = echo(side, player)?;
                let bytes = world.0.site(pair, |it| [it.server_bytes, it.direct_bytes]);
                Ok((samples, bytes, took))
            })?;
        let (took, round_trip) = (took.as_millis(), round_trip(&mut samples));
        println!("| {name} | {took} ms | {round_trip} | {server} B | {direct} B |");
    }
    Ok(())
}

/// The first side sends a reliable 100 B each frame, and the other sends it back.
fn echo(side: usize, player: &mut Player) -> Result<Vec<f64>> {
    let (start, mut samples) = (Instant::now(), Vec::new());
    for frame in 1..=FRAMES {
        if side == 0 {
            player.send_reliable(To::Everyone, &stamped(100))?;
        }
        pair::receive_until(player, start + FRAME * frame, |player, message| {
            samples.push(age(&message));
            if side == 1 {
                player.send_reliable(To::Everyone, &message)?;
            }
            Ok(())
        })?;
    }
    Ok(samples)
}

/// The same with plain sockets.
fn bare(network: &Network) -> Result<Vec<f64>> {
    network.site(1, |_| ());
    let bind = |side| {
        let open = || -> Result<UdpSocket> {
            network.enter(pair::address(1, side))?;
            let socket = UdpSocket::bind((pair::address(1, side), BARE_PORT))?;
            socket.connect((pair::address(1, 1 - side), BARE_PORT))?;
            Ok(socket)
        };
        thread::scope(|scope| scope.spawn(open).join().unwrap())
    };
    let (near, far, mut buffer) = (bind(0)?, bind(1)?, [0; 100]);
    thread::spawn(move || {
        while far
            .recv(&mut buffer)
            .and_then(|_| far.send(&buffer))
            .is_ok()
        {}
    });
    let mut samples = Vec::new();
    for _ in 0..FRAMES / 2 {
        thread::sleep(FRAME / 3);
        near.send(&stamped(100))?;
        near.recv(&mut buffer)?;
        samples.push(age(&buffer));
    }
    Ok(samples)
}
