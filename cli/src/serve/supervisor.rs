//! The main thread's part: signals, the log of events, and the status page's history.

use std::io::{self, IsTerminal};

use anyhow::Result;
use lanternfish_core::cluster::ClusterEvent;
use lanternfish_core::neon::{HOST, RelayEvent};
use lanternfish_core::rooms::ServerEvent;
use lanternfish_core::{Event, Server};
use lanternfish_runtime::server::{Count, Events, Handle};
use tokio::time::MissedTickBehavior;

use super::Args;
use super::config::Configuration;
use super::logging::{self, Log};
use super::memory::{self, HeapTrimmer};
use crate::status::{REPORTED, Status};

enum Signal {
    Interrupt,
    #[cfg_attr(windows, expect(dead_code))]
    Reload,
    #[cfg_attr(windows, expect(dead_code))]
    Drain,
    Terminate,
}

/// Returns when the server has stopped.
pub async fn supervise(
    server: &Handle,
    args: &Args,
    mut signals: Signals,
    mut events: Events,
    log: &mut Log,
    status: &Status,
) -> Result<()> {
    let mut periods = tokio::time::interval(logging::PERIOD);
    // Its first tick would come at once, and end the period after the first few warnings.
    periods.reset();
    let mut samples = tokio::time::interval(memory::SAMPLE_INTERVAL);
    samples.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut heap = HeapTrimmer::default();
    let events_missed = || server.counters().driver.get(Count::EventsMissed);
    loop {
        tokio::select! {
            biased;
            signal = signals.next() => obey(&signal, server, args),
            _ = periods.tick() => log.end_period(events_missed()),
            _ = samples.tick() => {
                heap.sample(&server.counters());
                status.sample(server);
            }
            event = events.recv() => match event {
                Some(event) => {
                    status.problems.note(&event);
                    log_event(&event);
                }
                None => break,
            },
        }
        // An unbroken run of events must not keep the runtime from noticing a signal.
        tokio::task::consume_budget().await;
    }
    server.stopped().await?;
    // Makes room for the last lines.
    log.flush();
    log.end_period(events_missed());
    tracing::info!("stopped");
    Ok(())
}

fn obey(signal: &Signal, server: &Handle, args: &Args) {
    let is_draining = server.inspect(Server::is_draining);
    // Someone at a terminal wants the prompt back, not to wait for their own test players to leave.
    let is_ctrl_c = matches!(signal, Signal::Interrupt) && io::stdin().is_terminal();
    if let Signal::Reload = signal {
        match reload(server, args) {
            Ok(()) => {
                let fingerprint = server.fingerprint().map(|it| it.to_string());
                tracing::info!(fingerprint, "reloaded the certificate, apps and token key");
            }
            Err(error) => {
                let error = format!("{error:#}");
                tracing::error!(error, "cannot reload; the old settings stay in force");
            }
        }
    } else if let Signal::Drain = signal {
        drain(server);
    } else if is_draining || is_ctrl_c || are_games_on_disk(server) {
        tracing::info!("shutting down");
        server.shut_down();
    } else {
        drain(server);
    }
}

fn drain(server: &Handle) {
    let grace_secs = server.inspect(|server| server.config().server.drain_grace_secs);
    tracing::info!(grace_secs, "draining; signal again to stop at once");
    server.drain();
}

/// If not, stopping at once would lose them.
fn are_games_on_disk(server: &Handle) -> bool {
    let counters = server.counters().core;
    counters.cluster.is_none() && counters.store.is_some_and(|store| store.is_healthy)
}

fn reload(server: &Handle, args: &Args) -> Result<()> {
    let configuration = Configuration::load(args)?;
    configuration.warn();
    Ok(server.reload(configuration.core)?)
}

fn log_event(event: &Event) {
    match event {
        Event::Neon(event @ RelayEvent::Refused { peer, .. }) => {
            tracing::warn!(target: REPORTED, client = %peer.remote().ip(), "{event}");
        }
        Event::Neon(
            event @ (RelayEvent::Seated { id: HOST, .. } | RelayEvent::Unseated { id: HOST, .. }),
        ) => tracing::info!("{event}"),
        Event::Neon(event) => tracing::debug!("{event}"),
        Event::Rooms(event @ ServerEvent::HandshakeRefused { remote, .. }) => {
            tracing::warn!(target: REPORTED, client = %remote, "{event}");
        }
        Event::Rooms(
            event @ (ServerEvent::RoomCreated { .. } | ServerEvent::RoomClosed { .. }),
        ) => {
            tracing::info!("{event}");
        }
        Event::Rooms(event) => tracing::debug!("{event}"),
        Event::Store { is_healthy: true } => tracing::info!("games are being kept again"),
        Event::Store { is_healthy: false } => {
            tracing::warn!("games are not being kept: the store is failing or too slow");
        }
        Event::Cluster(event @ ClusterEvent::LeaseGained { .. }) => tracing::info!("{event}"),
        Event::Cluster(event) => tracing::warn!("{event}"),
        event => tracing::debug!("{event:?}"),
    }
}

#[cfg(unix)]
pub struct Signals([tokio::signal::unix::Signal; 4]);

#[cfg(unix)]
impl Signals {
    pub fn listen() -> io::Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};
        Ok(Self([
            signal(SignalKind::interrupt())?,
            signal(SignalKind::terminate())?,
            signal(SignalKind::hangup())?,
            signal(SignalKind::user_defined1())?,
        ]))
    }

    async fn next(&mut self) -> Signal {
        let [interrupt, terminate, hangup, user] = &mut self.0;
        tokio::select! {
            _ = interrupt.recv() => Signal::Interrupt,
            _ = terminate.recv() => Signal::Terminate,
            _ = hangup.recv() => Signal::Reload,
            _ = user.recv() => Signal::Drain,
        }
    }
}

#[cfg(windows)]
pub struct Signals(
    tokio::signal::windows::CtrlC,
    tokio::signal::windows::CtrlBreak,
);

#[cfg(windows)]
impl Signals {
    pub fn listen() -> io::Result<Self> {
        use tokio::signal::windows::{ctrl_break, ctrl_c};
        Ok(Self(ctrl_c()?, ctrl_break()?))
    }

    async fn next(&mut self) -> Signal {
        tokio::select! {
            _ = self.0.recv() => Signal::Interrupt,
            _ = self.1.recv() => Signal::Terminate,
        }
    }
}
