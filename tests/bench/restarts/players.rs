//! A process full of native players, in rooms of eight.

use std::io::{BufRead, BufReader, Lines};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::{Duration, SystemTime};
use std::{env, mem};

use anyhow::{Context as _, Result, bail, ensure};
use lanternfish_core::Time;
use lanternfish_core::crossplay::{ClientConfig, Event, To};
use lanternfish_mio::{Address, MioReactor};
use lanternfish_runtime::client::{Connection, Context, PlayerConnection};
use lanternfish_runtime::reactor::Token;
use serde::{Deserialize, Serialize};

use crate::server::Server;

const SEATS: usize = 8;
const TOKENS_FOR_A_PLAYER: usize = 3;
const JOINING_AT_ONCE: usize = 128;
const TICK: Duration = Duration::from_millis(1);
const LONGEST_RUN: Duration = Duration::from_secs(100);

/// How often a second each sends 100 unreliable bytes to the others, and a host saves 4 KB.
#[derive(Clone, Copy, Deserialize, Serialize)]
pub struct Traffic {
    pub host_hz: u32,
    pub others_hz: u32,
    pub checkpoint_hz: u32,
}

/// Sent once everyone is seated, and each time that everyone has resumed.
#[derive(Default, Deserialize, Serialize)]
pub struct Report {
    /// When each player had its seat back, and had since heard its host or acted as the host.
    pub resumed_at: Vec<u64>,
    /// Departures, changes of host and gaps that players saw.
    pub disturbances: usize,
}

/// The process, which is killed when dropped.
pub struct Crowd(Child, Lines<BufReader<ChildStdout>>);

impl Crowd {
    pub fn seat(server: &Server, rooms: usize, traffic: Traffic) -> Result<Self> {
        let plan = serde_json::to_string(&(&server.http, rooms, traffic))?;
        let mut command = Command::new(env::current_exe()?);
        let mut child = command
            .args(["players", &plan])
            .stdout(Stdio::piped())
            .spawn()?;
        let output = BufReader::new(child.stdout.take().context("no output")?);
        let mut crowd = Self(child, output.lines());
        crowd.wait_until_resumed()?;
        Ok(crowd)
    }

    pub fn wait_until_resumed(&mut self) -> Result<Report> {
        Ok(serde_json::from_str(
            &self.1.next().context("the players have stopped")??,
        )?)
    }
}

impl Drop for Crowd {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub fn unix_micros() -> u64 {
    SystemTime::UNIX_EPOCH
        .elapsed()
        .unwrap_or_default()
        .as_micros() as u64
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Joining,
    Playing,
    Interrupted,
    Reseated,
}

struct Player {
    connection: PlayerConnection<MioReactor>,
    phase: Phase,
    is_host: bool,
    send_at: Option<Time>,
    save_at: Option<Time>,
}

impl Player {
    /// Does what is due, and returns when that is next needed.
    fn step(
        &mut self,
        cx: &mut Context<MioReactor>,
        traffic: Traffic,
        report: &mut Report,
    ) -> Result<Time> {
        let (now, second) = (cx.now(), Duration::from_secs(1));
        self.connection.handle_timeout(cx);
        self.take_events(report)?;
        let (client, mut has_sent) = (self.connection.core_mut(), false);
        if let Some(at) = self.send_at.filter(|&at| at <= now) {
            let rate = if self.is_host {
                traffic.host_hz
            } else {
                traffic.others_hz
            };
            has_sent |= client.send_unreliable(To::Everyone, &[7; 100]).is_ok();
            self.send_at = (rate > 0).then(|| now.max(at + second / rate));
        }
        if let Some(at) = self.save_at.filter(|&at| at <= now) {
            let state = format!("[{}{}]", "1234567,".repeat(510), now.as_nanos());
            has_sent |= client.save_checkpoint(&state).is_ok();
            self.save_at = Some(now.max(at + second / traffic.checkpoint_hz));
        }
        if has_sent {
            self.connection.flush(cx);
        }
        let next = Time::earliest([self.connection.poll_timeout(), self.send_at, self.save_at]);
        Ok(next.unwrap_or(now + second))
    }

    fn take_events(&mut self, report: &mut Report) -> Result<()> {
        let mut is_playing = false;
        while let Some(event) = self.connection.poll_event()? {
            match (event, self.phase) {
                (Event::Closed(reason), _) => bail!("a player was closed: {reason}"),
                (Event::PathChanged(Some(_)), Phase::Joining) => {
                    self.phase = Phase::Playing;
                    report.resumed_at.push(0);
                }
                (Event::Interrupted, Phase::Playing | Phase::Reseated) => {
                    self.phase = Phase::Interrupted
                }
                (Event::Joined { .. }, Phase::Interrupted) => self.phase = Phase::Reseated,
                (Event::Message { .. }, Phase::Reseated) => is_playing = true,
                (Event::PeerLeft(_) | Event::PeerAway(_) | Event::Gap { .. }, _)
                | (Event::HostChanged(_), Phase::Interrupted | Phase::Reseated) => {
                    report.disturbances += 1
                }
                _ => {}
            }
        }
        if self.phase == Phase::Reseated && (is_playing || self.connection.core().is_host()) {
            self.phase = Phase::Playing;
            report.resumed_at.push(unix_micros());
        }
        Ok(())
    }
}

/// The body of a [`Crowd`]'s process.
pub fn play((server, rooms, traffic): (String, usize, Traffic)) -> Result<()> {
    let remote = server.parse::<Address>()?.resolve_rooms()?;
    let mut cx = Context::new(MioReactor::new()?)?;
    let (mut players, mut deadlines) = (Vec::<Player>::new(), Vec::new());
    let (mut ready, mut report, mut sweep_at) = (Vec::new(), Report::default(), Time::ZERO);
    loop {
        ensure!(cx.now() < LONGEST_RUN.into(), "the run is too long");
        while players.len() < (rooms * SEATS).min(report.resumed_at.len() + JOINING_AT_ONCE) {
            let (index, is_host) = (players.len(), players.len() < rooms);
            let host = players.get(index % rooms);
            let config = match host.map(|host| host.connection.core().room()) {
                None => ClientConfig::create("bench", "Host").max_players(SEATS as u8),
                Some(Some(room)) => ClientConfig::join("bench", &room.code, "Guest"),
                Some(None) => break,
            };
            let token = Token(index * TOKENS_FOR_A_PLAYER);
            let first =
                cx.now() + Duration::from_micros(u64::from(u16::from_le_bytes(cx.random())) * 8);
            players.push(Player {
                connection: PlayerConnection::open(&mut cx, remote.clone(), token, config)?,
                phase: Phase::Joining,
                is_host,
                send_at: (is_host || traffic.others_hz > 0).then_some(first),
                save_at: (is_host && traffic.checkpoint_hz > 0).then_some(first),
            });
            deadlines.push(Time::ZERO);
        }
        cx.reactor.wait(Some(TICK), &mut ready)?;
        for &ready in &ready {
            let index = ready.token.0 / TOKENS_FOR_A_PLAYER;
            cx.tick();
            players[index].connection.handle_ready(&mut cx, ready);
            deadlines[index] = players[index].step(&mut cx, traffic, &mut report)?;
        }
        if sweep_at <= cx.tick() {
            sweep_at = cx.now() + TICK;
            for (player, deadline) in players.iter_mut().zip(&mut deadlines) {
                if *deadline <= cx.now() {
                    *deadline = player.step(&mut cx, traffic, &mut report)?;
                }
            }
        }
        if report.resumed_at.len() >= rooms * SEATS {
            println!("{}", serde_json::to_string(&mem::take(&mut report))?);
        }
    }
}
