//! `host` and `join`: peers that carry standard input to each other's standard output.

mod order;

use std::io::{self, IsTerminal, Read, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, TryRecvError};
use std::task::Waker;
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use lanternfish_core::neon::{ClientConfig, CloseReason, EVERYONE, Event, HOST, HostConfig};
use lanternfish_mio::{Address, Client, Fingerprint, Host, MioReactor, Polled, Trust};
use lanternfish_runtime::client::{NeonConnection, NeonRole};
use signal_hook::consts::{SIGINT, SIGTERM};

use self::order::{Numbering, Reordering, TYPES};

/// Keeps a datagram within 1,200 bytes, with its number and DTLS.
const CHUNK: usize = 1148;

/// How many packets may be unacknowledged at once.
const WINDOW: usize = 48;

/// Keeps under the 1,000 packets a second that a relay allows by default, with room for acks.
const SEND_INTERVAL: Duration = Duration::from_micros(1250);

/// After piped input has been delivered, how long the others must be quiet before we leave.
const QUIET: Duration = Duration::from_secs(1);

/// How soon a signal is noticed.
const TICK: Duration = Duration::from_millis(100);

/// Where to meet.
#[derive(clap::Args, Debug)]
pub struct HostArgs {
    /// The relay: HOST[:PORT], or a udp://, dtls://, ws:// or wss:// address
    #[arg(default_value = "127.0.0.1:7777")]
    relay: Address,
    /// The session's number
    #[arg(long, short, default_value_t = 1, value_parser = clap::value_parser!(i32).range(1..))]
    session: i32,
    #[command(flatten)]
    trust: TrustArgs,
}

/// Whom to trust at a server's address.
#[derive(clap::Args, Debug)]
pub struct TrustArgs {
    /// Encrypt, and trust the certificates in this file in place of the system's
    #[arg(long, value_name = "PEM")]
    ca: Option<PathBuf>,
    /// Encrypt, and trust only the certificate with this fingerprint
    #[arg(long, value_name = "SHA256", conflicts_with = "ca")]
    pin: Option<Fingerprint>,
}

/// Where to meet, and as whom.
#[derive(clap::Args, Debug)]
pub struct JoinArgs {
    #[command(flatten)]
    place: HostArgs,
    /// The player's name, unique in the session [default: player-PID]
    #[arg(long, short)]
    name: Option<String>,
}

impl HostArgs {
    fn address(&self) -> anyhow::Result<Address> {
        self.trust.apply(self.relay.clone())
    }
}

impl TrustArgs {
    /// The address, encrypted if either flag was given.
    pub fn apply(&self, relay: Address) -> anyhow::Result<Address> {
        Ok(match (&self.ca, self.pin) {
            (Some(path), _) => relay.trusting(Trust::ca_file(path)?),
            (_, Some(fingerprint)) => relay.trusting(Trust::pin(fingerprint)),
            (None, None) => relay,
        })
    }
}

/// Hosts a session until the input ends.
pub fn host(args: HostArgs) -> anyhow::Result<()> {
    let mut config = HostConfig::new(args.session);
    config.reliable_types = TYPES.into();
    let host = Host::connect(&args.address()?, config)?;
    talk(host, args.session, |host| host.clients().next().is_some())
}

/// Joins a session until it or the input ends.
pub fn join(JoinArgs { place, name }: JoinArgs) -> anyhow::Result<()> {
    let name = name.unwrap_or_else(|| format!("player-{}", std::process::id()));
    let mut config = ClientConfig::new(place.session, name);
    config.reliable_types = TYPES.into();
    let client = Client::connect(&place.address()?, config)?;
    talk(client, place.session, |client| {
        client.credentials().is_some()
    })
}

fn talk<E: NeonRole>(
    mut peer: Polled<NeonConnection<MioReactor, E>>,
    session: i32,
    has_audience: impl Fn(&E) -> bool,
) -> anyhow::Result<()> {
    let stop = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM] {
        // A second signal ends a process that is stuck writing its output.
        signal_hook::flag::register_conditional_default(signal, stop.clone())?;
        signal_hook::flag::register(signal, stop.clone())?;
    }
    let (mut input, mut heard_at) = (Input::read(peer.waker()), Instant::now());
    let (mut numbering, mut reordering) = (Numbering::default(), Reordering::default());
    let mut next_send_at = Instant::now();
    while !stop.load(Ordering::Relaxed) {
        let mut wait = TICK;
        while peer.unacknowledged() < WINDOW {
            input.refill()?;
            let now = Instant::now();
            if input.next.is_some() && next_send_at > now {
                wait = next_send_at - now;
                break;
            }
            let Some(chunk) = input.next.take_if(|_| has_audience(&peer)) else {
                break;
            };
            let (packet_type, payload) = numbering.next(chunk, peer.unacknowledged() == 0);
            peer.send(EVERYONE, packet_type, &payload)?;
            next_send_at = next_send_at.max(now.checked_sub(TICK).unwrap_or(now)) + SEND_INTERVAL;
        }
        if peer.unacknowledged() == 0 && input.is_done(heard_at.elapsed()) {
            break;
        }
        let event = peer.wait(wait)?;
        if let Some(Event::Left { id }) = event {
            write(&reordering.remove(id))?;
        }
        write(&reordering.expire(Instant::now()))?;
        match event {
            Some(Event::Packet {
                from,
                packet_type,
                payload,
                ..
            }) => {
                heard_at = Instant::now();
                write(&reordering.insert(heard_at, from, packet_type, &payload))?;
            }
            Some(Event::Closed(CloseReason::SessionEnded)) => {
                input.refill()?;
                ensure!(input.next.is_none(), "the session ended with input unsent");
                eprintln!("Session {session} has ended.");
                break;
            }
            Some(event) => {
                heard_at = Instant::now();
                report(event, session)?;
            }
            None => {}
        }
    }
    peer.close();
    write(&reordering.finish())
}

fn write(bytes: &[u8]) -> anyhow::Result<()> {
    let mut output = io::stdout().lock();
    (output.write_all(bytes).and_then(|()| output.flush())).context("cannot write the output")
}

fn report(event: Event, session: i32) -> anyhow::Result<()> {
    match event {
        Event::Connected { id: HOST } => eprintln!("Hosting session {session}."),
        Event::Connected { id } => eprintln!("Joined session {session} as client {id}."),
        Event::Interrupted => eprintln!("The path to the relay is lost; reconnecting."),
        Event::Joined { id, name } => eprintln!("Client {id} has joined as {name:?}."),
        Event::Rejoined { id, .. } => eprintln!("Client {id} is back."),
        Event::Left { id } => eprintln!("Client {id} has left."),
        Event::Undelivered { to: HOST, .. } => bail!("the host did not acknowledge all input"),
        Event::Undelivered { to, .. } => eprintln!("Client {to} has missed some input."),
        Event::Closed(reason) => bail!("session {session}: {reason}"),
        _ => {}
    }
    Ok(())
}

/// Standard input, read by a thread that stays a few chunks ahead.
struct Input {
    chunks: Receiver<io::Result<Vec<u8>>>,
    next: Option<Vec<u8>>,
    was_empty: bool,
    ended: bool,
}

impl Input {
    fn read(waker: Waker) -> Self {
        let (sender, chunks) = mpsc::sync_channel(16);
        std::thread::spawn(move || {
            let mut buffer = [0; CHUNK];
            let read = || match io::stdin().read(&mut buffer) {
                Ok(0) => None,
                read => Some(read.map(|length| buffer[..length].to_vec())),
            };
            std::iter::from_fn(read)
                .try_for_each(|chunk| sender.send(chunk).map(|()| waker.wake_by_ref()))
        });
        Self {
            chunks,
            next: None,
            was_empty: true,
            ended: false,
        }
    }

    fn refill(&mut self) -> anyhow::Result<()> {
        if self.next.is_none() {
            match self.chunks.try_recv() {
                Ok(chunk) => self.next = Some(chunk.context("cannot read the input")?),
                Err(reason) => self.ended = reason == TryRecvError::Disconnected,
            }
        }
        self.was_empty &= self.next.is_none();
        Ok(())
    }

    /// Whether to leave. With nothing piped in, as from `/dev/null`, the peer stays to listen.
    fn is_done(&self, quiet_for: Duration) -> bool {
        self.ended && (io::stdin().is_terminal() || !self.was_empty && quiet_for >= QUIET)
    }
}
