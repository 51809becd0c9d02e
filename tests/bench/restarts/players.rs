//! The body of a process full of native players, in rooms of eight.

use std::sync::mpsc;
use std::time::{Duration, SystemTime};
use std::{io, thread};

use anyhow::{Result, bail};
use lanternfish_core::Time;
use lanternfish_core::crossplay::{ClientConfig, Event, To};
use lanternfish_mio::{Address, MioReactor};
use lanternfish_runtime::client::{Connection, Context, PlayerConnection};
use lanternfish_runtime::reactor::{Direction, Ready, Token};
use serde::{Deserialize, Serialize};

const SEATS: usize = 8;
const TOKENS_FOR_A_PLAYER: usize = 3;
const JOINING_AT_ONCE: usize = 128;
const TICK: Duration = Duration::from_millis(1);
/// A timer that is later than this shows that the process is behind.
const LATE: Duration = Duration::from_millis(20);

/// How often a second each sends 100 unreliable bytes to the others, and a host saves 4 KB. Where
/// only the host sends, one player answers it.
#[derive(Clone, Copy, Deserialize, Serialize)]
pub struct Traffic {
    pub host_hz: u32,
    pub others_hz: u32,
    pub checkpoint_hz: u32,
}

impl Traffic {
    pub const LIGHT: Self = Self {
        host_hz: 2,
        others_hz: 0,
        checkpoint_hz: 0,
    };
}

/// A line on standard input.
#[derive(Deserialize, Serialize)]
pub enum Order {
    Mark(u64),
    Report,
}

/// What a player has seen since the mark. Times are in microseconds.
#[derive(Clone, Default, Deserialize, Serialize)]
pub struct Report {
    /// When it first got a message that was sent after the mark.
    pub heard_at: Option<u64>,
    /// When it took its seat on the socket that it has.
    pub seated_at: Option<u64>,
    /// Between two messages.
    pub longest_silence: u64,
    /// Absences, departures, changes of host and gaps.
    pub disturbances: usize,
}

pub fn unix_micros() -> u64 {
    let elapsed = SystemTime::UNIX_EPOCH.elapsed();
    elapsed.unwrap_or_default().as_micros() as u64
}

struct Player {
    connection: PlayerConnection<MioReactor>,
    has_had_path: bool,
    answers: bool,
    send_hz: u32,
    send_at: Option<Time>,
    save_at: Option<Time>,
    last_heard: u64,
    report: Report,
}

struct Shared {
    cx: Context<MioReactor>,
    traffic: Traffic,
    mark: u64,
    seated: usize,
}

impl Player {
    /// Does what is due, and returns when that is next needed.
    fn step(&mut self, shared: &mut Shared) -> Result<Time> {
        let (now, second) = (shared.cx.now(), Duration::from_secs(1));
        self.connection.handle_timeout(&mut shared.cx);
        let mut has_sent = self.take_events(shared)?;
        let client = self.connection.core_mut();
        if let Some(at) = self.send_at.filter(|&at| at <= now) {
            let mut payload = [7; 100];
            payload[..8].copy_from_slice(&unix_micros().to_le_bytes());
            has_sent |= client.send_unreliable(To::Everyone, &payload).is_ok();
            self.send_at = Some(now.max(at + second / self.send_hz));
        }
        if let Some(at) = self.save_at.filter(|&at| at <= now) {
            let state = format!("[{}{}]", "1234567,".repeat(510), now.as_nanos());
            has_sent |= client.save_checkpoint(&state).is_ok();
            self.save_at = Some(now.max(at + second / shared.traffic.checkpoint_hz));
        }
        if has_sent {
            self.connection.flush(&mut shared.cx);
        }
        let next = Time::earliest([self.connection.poll_timeout(), self.send_at, self.save_at]);
        Ok(next.unwrap_or(now + second))
    }

    /// Returns whether it has answered a message.
    fn take_events(&mut self, shared: &mut Shared) -> Result<bool> {
        let (report, mut has_sent) = (&mut self.report, false);
        while let Some(event) = self.connection.poll_event()? {
            match event {
                Event::Closed(reason) => bail!("a player was closed: {reason}"),
                Event::PathChanged(Some(_)) if !self.has_had_path => {
                    (self.has_had_path, shared.seated) = (true, shared.seated + 1);
                }
                Event::Interrupted => report.seated_at = None,
                Event::Joined { .. } => report.seated_at = Some(unix_micros()),
                Event::Message { from, payload, .. } => {
                    let now = unix_micros();
                    if u64::from_le_bytes(payload[..8].try_into()?) >= shared.mark {
                        report.heard_at.get_or_insert(now);
                    }
                    let silence = now.saturating_sub(self.last_heard.max(shared.mark));
                    report.longest_silence = report.longest_silence.max(silence);
                    self.last_heard = now;
                    if self.answers {
                        let client = self.connection.core_mut();
                        has_sent |= client.send_unreliable(To::Player(from), &payload).is_ok();
                    }
                }
                Event::PeerLeft(_)
                | Event::PeerAway(_)
                | Event::HostChanged(_)
                | Event::Gap { .. } => report.disturbances += 1,
                _ => {}
            }
        }
        Ok(has_sent)
    }
}

/// Prints a line once all are seated, and ends with its standard input.
pub fn play((server, rooms, traffic): (String, usize, Traffic)) -> Result<()> {
    let remote = server.parse::<Address>()?.resolve_rooms()?;
    let shared = &mut Shared {
        cx: Context::new(MioReactor::new()?)?,
        traffic,
        mark: 0,
        seated: 0,
    };
    let (sender, orders) = mpsc::channel();
    thread::spawn(move || io::stdin().lines().try_for_each(|it| sender.send(it)));
    let (mut players, mut deadlines) = (Vec::<Player>::new(), Vec::new());
    let (mut ready, mut sweep_at, mut is_seated) = (Vec::new(), Time::ZERO, false);
    loop {
        while players.len() < (rooms * SEATS).min(shared.seated + JOINING_AT_ONCE) {
            let (index, is_host, cx) = (players.len(), players.len() < rooms, &mut shared.cx);
            let host = players.get(index % rooms);
            let config = match host.map(|host| host.connection.core().room()) {
                None => ClientConfig::create("bench", "Host").max_players(SEATS as u8),
                Some(Some(room)) => ClientConfig::join("bench", &room.code, "Guest"),
                Some(None) => break,
            };
            let token = Token(index * TOKENS_FOR_A_PLAYER);
            let phase = u64::from(u16::from_le_bytes(cx.random())) * 8;
            let first = cx.now() + Duration::from_micros(phase);
            let send_hz = [traffic.others_hz, traffic.host_hz][usize::from(is_host)];
            players.push(Player {
                connection: PlayerConnection::open(cx, remote.clone(), token, config)?,
                has_had_path: false,
                answers: traffic.others_hz == 0 && index / rooms == 1,
                send_hz,
                send_at: (send_hz > 0).then_some(first),
                save_at: (is_host && traffic.checkpoint_hz > 0).then_some(first),
                last_heard: 0,
                report: Report::default(),
            });
            deadlines.push(Time::ZERO);
        }
        if !is_seated && shared.seated == rooms * SEATS {
            is_seated = true;
            println!("seated");
        }
        match orders.try_recv() {
            Ok(line) => match serde_json::from_str(&line?)? {
                Order::Mark(at) => {
                    shared.mark = at;
                    (players.iter_mut()).for_each(|it| it.report = Report::default());
                }
                Order::Report => {
                    let reports = Vec::from_iter(players.iter().map(|it| &it.report));
                    println!("{}", serde_json::to_string(&reports)?);
                }
            },
            Err(mpsc::TryRecvError::Disconnected) => return Ok(()),
            Err(mpsc::TryRecvError::Empty) => {}
        }
        shared.cx.reactor.wait(Some(TICK), &mut ready)?;
        for &ready in &ready {
            let index = ready.token.0 / TOKENS_FOR_A_PLAYER;
            shared.cx.tick();
            (players[index].connection).handle_ready(&mut shared.cx, ready);
            deadlines[index] = players[index].step(shared)?;
        }
        let now = shared.cx.tick();
        if now < sweep_at {
            continue;
        }
        sweep_at = now + TICK;
        let due = deadlines.iter_mut().enumerate().filter(|it| *it.1 <= now);
        for (index, deadline) in due {
            // A player with a machine of its own would have read its answers before giving up on them.
            if *deadline + LATE < shared.cx.tick() {
                for socket in 0..TOKENS_FOR_A_PLAYER {
                    let token = Token(index * TOKENS_FOR_A_PLAYER + socket);
                    let ready = Ready::new(token, Direction::Read);
                    (players[index].connection).handle_ready(&mut shared.cx, ready);
                }
            }
            *deadline = players[index].step(shared)?;
        }
    }
}
