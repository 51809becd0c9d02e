//! The race's transfers on real sockets, through a server on its default settings, as a Markdown
//! table. A proxy on loopback stands in for the sender's link.

use std::collections::VecDeque;
use std::hash::{BuildHasher, RandomState};
use std::net::{SocketAddr, UdpSocket};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use lanternfish_mio::crossplay::{ClientConfig, Event, Path, SendOptions, To};
use lanternfish_mio::{Player, Settings};

const TRANSFER_LEN: usize = 2 << 20;
const FRAME: Duration = Duration::from_millis(16);
const DELAY: Duration = Duration::from_millis(30);
const BUFFER: Duration = Duration::from_millis(200);
const LOSE_ONE_IN: u64 = 200;
/// IPv4 and UDP.
const HEADERS: usize = 28;
const POLL_INTERVAL: Duration = Duration::from_micros(200);
const TIME_LIMIT: Duration = Duration::from_secs(30);

fn main() -> Result<()> {
    println!("| Uplink | Seconds | Late, ms | Relay's drops |\n|---|---:|---:|---:|");
    [100.0, 10.0, 2.0].into_iter().try_for_each(run)
}

/// One direction of the sender's link.
struct Link {
    megabits: f64,
    free_at: Instant,
    in_transit: VecDeque<(Instant, Vec<u8>)>,
}

impl Link {
    fn new(megabits: f64) -> Self {
        Self {
            megabits,
            free_at: Instant::now(),
            in_transit: VecDeque::new(),
        }
    }

    fn push(&mut self, datagram: &[u8]) {
        let now = Instant::now();
        if self.free_at > now + BUFFER {
            return;
        }
        let seconds = (datagram.len() + HEADERS) as f64 * 8e-6 / self.megabits;
        self.free_at = self.free_at.max(now) + Duration::from_secs_f64(seconds);
        if !RandomState::new().hash_one(()).is_multiple_of(LOSE_ONE_IN) {
            (self.in_transit).push_back((self.free_at + DELAY, datagram.into()));
        }
    }

    fn pop(&mut self) -> Option<Vec<u8>> {
        let now = Instant::now();
        Some(self.in_transit.pop_front_if(|it| it.0 <= now)?.1)
    }
}

/// The port that tickets name. Its first client is behind the links, and any other is not.
struct Proxy {
    port: UdpSocket,
    relay: SocketAddr,
    /// Each with its socket towards the relay.
    clients: Vec<(SocketAddr, UdpSocket)>,
    up: Link,
    down: Link,
}

fn bind() -> Result<UdpSocket> {
    let socket = UdpSocket::bind("127.0.0.1:0")?;
    socket.set_nonblocking(true)?;
    Ok(socket)
}

impl Proxy {
    fn turn(&mut self) -> Result<()> {
        let mut buffer = [0; 2048];
        while let Ok((len, from)) = self.port.recv_from(&mut buffer) {
            if self.clients.iter().all(|it| it.0 != from) {
                self.clients.push((from, bind()?));
            }
            match self.clients[1..].iter().find(|it| it.0 == from) {
                Some((_, socket)) => _ = socket.send_to(&buffer[..len], self.relay)?,
                None => self.up.push(&buffer[..len]),
            }
        }
        for (index, (client, socket)) in self.clients.iter().enumerate() {
            while let Ok(len) = socket.recv(&mut buffer) {
                match index {
                    0 => self.down.push(&buffer[..len]),
                    _ => _ = self.port.send_to(&buffer[..len], client)?,
                }
            }
        }
        while let Some(datagram) = self.up.pop() {
            self.clients[0].1.send_to(&datagram, self.relay)?;
        }
        while let Some(datagram) = self.down.pop() {
            self.port.send_to(&datagram, self.clients[0].0)?;
        }
        thread::sleep(POLL_INTERVAL);
        Ok(())
    }
}

fn run(megabits: f64) -> Result<()> {
    let (port, mut settings) = (bind()?, Settings::default());
    settings.udp = ([127, 0, 0, 1], 0).into();
    settings.http = settings.udp;
    settings.public_udp_port = Some(port.local_addr()?.port());
    let server = lanternfish_mio::spawn(settings)?;
    let mut proxy = Proxy {
        port,
        relay: server.udp_addr(),
        clients: Vec::new(),
        up: Link::new(megabits),
        down: Link::new(f64::INFINITY),
    };
    let mut seat = |config: ClientConfig| {
        let mut player = Player::connect(&server.http_addr().into(), config)?;
        while player.path() != Some(Path::Udp) {
            player.poll()?;
            proxy.turn()?;
        }
        anyhow::Ok(player)
    };
    let mut sender = seat(ClientConfig::create("bench", "a"))?;
    let code = &sender.room().context("no room")?.code;
    let mut receiver = seat(ClientConfig::join("bench", code, "b"))?;
    let seated_at = Instant::now();
    while seated_at.elapsed() < Duration::from_secs(1) {
        while sender.poll()?.or(receiver.poll()?).is_some() {}
        proxy.turn()?;
    }

    let (start, mut frames, mut late) = (Instant::now(), 0, Vec::new());
    let options = SendOptions::RELIABLE.on_channel(1);
    sender.send(To::Everyone, options, &vec![0; TRANSFER_LEN])?;
    let took = 'transfer: loop {
        if start.elapsed() > TIME_LIMIT {
            bail!("the transfer did not end");
        } else if FRAME * frames <= start.elapsed() {
            let mut message = [0; 100];
            message[..16].copy_from_slice(&start.elapsed().as_nanos().to_le_bytes());
            sender.send_unreliable(To::Everyone, &message)?;
            frames += 1;
        }
        while sender.poll()?.is_some() {}
        proxy.turn()?;
        while let Some(event) = receiver.poll()? {
            match event {
                Event::Message { channel: 1, .. } => break 'transfer start.elapsed(),
                Event::Message { payload, .. } => {
                    let sent = u128::from_le_bytes(*payload.first_chunk().context("cut short")?);
                    late.push(start.elapsed() - Duration::from_nanos_u128(sent) - DELAY);
                }
                _ => {}
            }
        }
    };
    late.sort();
    println!(
        "| {megabits} Mbit/s | {:.2} | {} | {} |",
        took.as_secs_f64(),
        late[late.len() * 99 / 100].as_millis(),
        server.inspect(|it| it.counters().neon.drops.total()),
    );
    // The sender would wait for the last ack.
    while start.elapsed() < took + 4 * DELAY {
        proxy.turn()?;
    }
    drop((sender, receiver));
    server.shut_down();
    Ok(())
}
