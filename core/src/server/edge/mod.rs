//! The connection side: everything that belongs to a socket rather than to a room.

mod abroad;
mod backlog;
mod budgets;
mod entry;
mod gate;
mod handshake;
mod inbound;
mod liveness;
mod neon_sockets;
mod outbound;
mod outlet;
mod reach;
mod token;

use std::collections::VecDeque;
use std::net::IpAddr;
use std::time::Duration;

use backlog::Backlog;
use budgets::{Buckets, Ledger, Rates};
use liveness::{Ping, Stopping};
pub(crate) use neon_sockets::NeonSockets;
pub(crate) use outlet::Outlet;
use smol_str::SmolStr;

use super::Context;
use super::messages::{
    Body, Command, ConnKey, Departure, Joined, Profile, Refusal, ReplyKind, Request,
};
use crate::collections::{Slab, Table, Timers};
use crate::limits::{Network, Rate};
use crate::random::Random;
use crate::rooms::wire::{DeliveryCounts, ErrorCode, Transport, Uuid};
use crate::rooms::{ConnectionStatus, ServerCloseReason, ServerCounters, ServerEvent};
use crate::{Action, Closure, Config, ConnId, Frame, Label, Route, Time, Upgrade};

/// The longest name that a client can have dialled.
const MAX_HOST: usize = 255;

pub(crate) struct Connections {
    open: Slab<Connection>,
    by_id: Table<ConnId, ConnKey>,
    per_network: Table<Network, usize>,
    timers: Timers<ConnKey>,
    ledger: Ledger,
    rates: Rates,
    departures: VecDeque<(ConnKey, Joined, Departure)>,
    stopping: Option<Stopping>,
    random: Random,
    pub counters: ServerCounters,
}

/// In C order, so that fanning a message out touches only the start of each recipient.
#[repr(C)]
struct Connection {
    id: ConnId,
    /// Only while frames cannot pass straight through.
    backlog: Option<Box<Backlog>>,
    profile: Profile,
    /// Whether `Authenticate` is still to come, or may be.
    fresh: bool,
    /// The sender of each reported range that no later data has passed.
    gaps_ahead: Vec<Uuid>,
    counts: DeliveryCounts,
    last_seen: Time,
    seat: Option<Joined>,
    relay_rate: Rate,
    buckets: Buckets,
    player: Uuid,
    epoch: u32,
    app: Option<SmolStr>,
    remote: IpAddr,
    dialled: SmolStr,
    auth_deadline: Option<Time>,
    ping: Ping,
    round_trip: Option<Duration>,
    dropped: u64,
    timer: Option<Time>,
    /// The latest report in this room.
    transport_status: Option<(Transport, bool)>,
    /// Senders whose data it was told, in the last second, that it cannot read.
    warned: Vec<(Uuid, Time)>,
}

impl Connections {
    pub fn new(config: &Config, mut random: Random) -> Self {
        Self {
            open: Slab::default(),
            by_id: Table::new(&mut random),
            per_network: Table::new(&mut random),
            timers: Timers::default(),
            ledger: Ledger::new(&mut random),
            rates: Rates::new(&config.rate_limit),
            departures: VecDeque::new(),
            stopping: None,
            random,
            counters: ServerCounters::default(),
        }
    }

    pub fn len(&self) -> usize {
        self.open.len()
    }

    pub fn entries(&self) -> usize {
        let tables =
            self.open.len() + self.by_id.len() + self.per_network.len() + self.ledger.len();
        tables + self.timers.len() + self.departures.len() + self.counters.queued_bytes
    }

    pub fn status(&self, link: ConnKey) -> Option<ConnectionStatus> {
        let conn = self.open.get(link.0)?;
        Some(ConnectionStatus {
            remote: conn.remote,
            round_trip: conn.round_trip,
            dropped: conn.dropped,
            is_behind: conn.backlog.is_some(),
            links_work: conn.transport_status.map(|(_, connected)| connected),
        })
    }

    pub fn handle_open(&mut self, cx: &mut Context<'_, '_>, id: ConnId, upgrade: Upgrade<'_>) {
        let (config, security) = (cx.config, &cx.config.security);
        let version = match upgrade.route {
            Route::RoomsV3 => config.protocol.max_protocol_version,
            _ => config.protocol.min_protocol_version,
        };
        let auth_timeout = Duration::from_secs(config.websocket.auth_timeout_secs);
        let link = ConnKey(
            self.open.insert(Connection {
                id,
                backlog: None,
                profile: Profile {
                    encrypted: upgrade.encrypted,
                    ..Profile::basic(version)
                },
                fresh: true,
                gaps_ahead: Vec::new(),
                counts: DeliveryCounts::default(),
                last_seen: cx.now,
                seat: None,
                relay_rate: self.rates.relay_bytes,
                buckets: Buckets::default(),
                player: self.random.uuid(),
                epoch: 0,
                app: None,
                remote: upgrade.remote.to_canonical(),
                dialled: Some(upgrade.host)
                    .filter(|host| host.len() <= MAX_HOST)
                    .unwrap_or_default()
                    .into(),
                auth_deadline: config
                    .requires_authentication()
                    .then(|| cx.now + auth_timeout),
                ping: Ping {
                    sent: cx.now,
                    nonce: None,
                },
                round_trip: None,
                dropped: 0,
                timer: None,
                transport_status: None,
                warned: Vec::new(),
            }),
        );
        self.by_id.insert(id, link);
        let neighbours = self
            .per_network
            .get_or_insert_with(upgrade.remote.into(), || 0);
        *neighbours += 1;
        let crowded = *neighbours > security.max_connections_per_ip;
        if self.stopping.is_some() {
            self.close(cx, link, ServerCloseReason::Shutdown);
        } else if crowded || self.len() > security.max_connections {
            let whose = if crowded {
                "this address"
            } else {
                "the server"
            };
            let refusal = Refusal::new(
                ErrorCode::TooManyConnections,
                format!("{whose} has too many connections"),
            );
            self.dismiss(cx, link, refusal, ServerCloseReason::TooManyConnections);
        } else {
            self.arm(cx, link);
        }
    }

    pub fn handle_close(&mut self, cx: &mut Context<'_, '_>, id: ConnId, closure: Closure) {
        let reason = match closure {
            Closure::Clean | Closure::GoingAway => ServerCloseReason::ByClient,
            Closure::Lost => ServerCloseReason::Lost,
        };
        if let Some(&link) = self.by_id.get(&id) {
            self.forget(cx, link, reason);
        }
    }

    /// The next room to tell that a member's connection has ended.
    #[inline]
    pub fn poll_departure(&mut self) -> Option<Request<'static>> {
        let (from, seat, departure) = self.departures.pop_front()?;
        let body = Body::Command(seat.room, Command::Depart(departure));
        Some(Request {
            from,
            operation: None,
            body,
        })
    }

    /// Closes a connection, after an `Error` that says why.
    pub fn dismiss(
        &mut self,
        cx: &mut Context<'_, '_>,
        link: ConnKey,
        refusal: Refusal,
        reason: ServerCloseReason,
    ) {
        self.flush(cx, link, reason);
        if let Some(conn) = self.open.get(link.0) {
            self.counters.refusals.add(refusal.code, 1);
            let text = refusal.into_reply(ReplyKind::Error).to_text();
            outbound::emit(cx, &mut self.counters, &[conn.id], Frame::Text(&text));
        }
        self.close(cx, link, reason);
    }

    fn close(&mut self, cx: &mut Context<'_, '_>, link: ConnKey, reason: ServerCloseReason) {
        self.flush(cx, link, reason);
        let Some(conn) = self.open.get(link.0) else {
            return;
        };
        let told = if self.stopping.is_some() {
            ServerCloseReason::Shutdown
        } else {
            reason
        };
        let code = told.code();
        (cx.actions)(Action::Close {
            conn: conn.id,
            code,
            reason: code.map_or("", |_| told.name()),
        });
        self.forget(cx, link, reason);
    }

    fn forget(&mut self, cx: &mut Context<'_, '_>, link: ConnKey, reason: ServerCloseReason) {
        let Some(mut conn) = self.open.remove(link.0) else {
            return;
        };
        self.by_id.remove(&conn.id);
        self.timers.set(link, &mut conn.timer, None);
        let network = Network::from(conn.remote);
        self.per_network.count_down(&network);
        if let Some(backlog) = &conn.backlog {
            self.counters.queued_bytes -= backlog.bytes();
            self.counters.abandoned += backlog.len() as u64;
        }
        let departure = self.departure_for(reason);
        self.departures
            .extend(conn.seat.map(|seat| (link, seat, departure)));
        self.counters.closes.add(reason, 1);
        cx.report(ServerEvent::ConnectionClosed {
            remote: conn.remote,
            player: conn.player,
            reason,
            round_trip: conn.round_trip,
            dropped: conn.dropped,
        });
    }

    fn departure_for(&self, reason: ServerCloseReason) -> Departure {
        use ServerCloseReason::*;
        match reason {
            _ if self.is_shutting_down() => Departure::Shutdown,
            _ if self.stopping.is_some() => Departure::Final,
            Lost | SlowConsumer | ActivityTimeout | IdleTimeout => Departure::Lost,
            _ => Departure::Closed,
        }
    }
}
