//! The connection side: everything that belongs to a socket rather than to a room.

mod backlog;
mod cost;
mod endpoints;
mod entry;
mod fan_out;
mod handshake;
mod held;
mod inbound;
mod liveness;
mod lobby;
mod losses;
mod member;
mod neon_sockets;
mod outbound;
mod rate_limits;
mod refusals;
mod socket_table;
mod token;
mod version_filter;

use std::collections::{BTreeMap, VecDeque};
use std::net::IpAddr;
use std::num::NonZeroU32;
use std::time::Duration;

use backlog::Backlog;
use cost::Spending;
pub(crate) use cost::{CONTROL_WEIGHT, Cost};
pub(crate) use entry::check_game_name;
pub(crate) use fan_out::FanOut;
pub(crate) use handshake::TokenUse;
use held::Held;
use liveness::{Ping, Stopping};
pub(crate) use lobby::{canonical_code, check_version, normalise_chosen_code};
use losses::Losses;
pub(crate) use member::{check_reason, longest_message};
pub(crate) use neon_sockets::NeonSockets;
pub(crate) use outbound::far_behind;
use rate_limits::{Account, Buckets, RateLimiter, Rates};
use smol_str::SmolStr;
use socket_table::{Socket, SocketTable};

use super::Context;
use super::messages::{
    Body, Command, ConnKey, Departure, Joined, Profile, Refusal, ReplyKind, Request, RoomRef,
};
use crate::collections::Timers;
use crate::limits::{Bucket, Rate};
use crate::random::Random;
use crate::rooms::wire::{Authenticate, ErrorCode, Transport, Uuid};
use crate::rooms::{ConnectionStatus, JoinAttempt, ServerCloseReason, ServerCounters, ServerEvent};
use crate::{Action, Closure, Config, ConnId, Frame, Label, Route, Time, Upgrade};

/// The longest name that a client can have dialled.
const MAX_HOST: usize = 255;

pub(crate) struct Connections {
    open: SocketTable<Connection>,
    timers: Timers<ConnKey>,
    /// When each connection's held input is next looked at.
    replays: Timers<ConnKey>,
    /// What the input that is being handled has cost so far.
    pub cost: Cost,
    /// Whether that input has taken its sender into a room or out of one.
    is_visit: bool,
    /// Whether that input is to be handled again later.
    is_deferred: bool,
    token_checks: Bucket,
    /// Whether each connect token that is used goes to the store.
    pub saves_tokens: bool,
    /// Whether other servers take the same tokens. Each handshake with one then leaves its nonce
    /// here, and waits for [`Connections::finish_handshake`].
    pub shares_tokens: bool,
    pub token_to_spend: Option<[u8; 32]>,
    limiter: RateLimiter,
    rates: Rates,
    departures: VecDeque<(ConnKey, Joined, Departure, Option<Account>)>,
    pending_joins: BTreeMap<ConnKey, Box<JoinAttempt>>,
    stopping: Option<Stopping>,
    /// What connections are told when the server stops.
    stop_reason: ServerCloseReason,
    /// Whether rooms go on after this server has stopped, so that players should come back.
    pub rooms_outlive_server: bool,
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
    /// Only once a game message has not reached it.
    losses: Option<Box<Losses>>,
    /// Game messages of the classes reliable, latest and volatile.
    delivered: [u64; 3],
    last_seen: Time,
    /// Only while its input must wait.
    held: Option<Box<Held>>,
    spending: Spending,
    seat: Option<Joined>,
    relay_rate: Rate,
    buckets: Buckets,
    player: Uuid,
    epoch: u32,
    app: Option<SmolStr>,
    /// What its connect token says, if it names a user or a room.
    grant: Option<Box<token::Grant>>,
    remote: IpAddr,
    dialled: SmolStr,
    /// A hash of the name by which it last asked for a room.
    room_name: Option<NonZeroU32>,
    must_authenticate: bool,
    auth_deadline: Time,
    /// Whether it has a place in the queue for checking tokens.
    awaits_token_check: bool,
    /// With the version to speak.
    unfinished_handshake: Option<Box<(Authenticate, u16, token::Grant)>>,
    /// Whether it needs a seat's own token: it has no connect token, or one that may have been used.
    may_only_return: bool,
    /// Whether it is a member that has said that it will be silent. Its room times it out.
    is_paused: bool,
    /// How many writes to the store its output waits for.
    output_holds: u8,
    ping: Ping,
    round_trip_micros: Option<u32>,
    timer: Option<Time>,
    /// The latest report in this room.
    transport_status: Option<(Transport, bool)>,
}

impl Socket for Connection {
    fn id(&self) -> ConnId {
        self.id
    }

    fn remote(&self) -> IpAddr {
        self.remote
    }
}

impl Connections {
    pub fn new(config: &Config, mut random: Random) -> Self {
        Self {
            open: SocketTable::new(&mut random),
            timers: Timers::default(),
            replays: Timers::default(),
            cost: Cost::default(),
            is_visit: false,
            is_deferred: false,
            token_checks: Bucket::default(),
            saves_tokens: false,
            shares_tokens: false,
            token_to_spend: None,
            limiter: RateLimiter::new(&mut random),
            rates: Rates::new(&config.rate_limit),
            departures: VecDeque::new(),
            pending_joins: BTreeMap::new(),
            stopping: None,
            stop_reason: ServerCloseReason::Shutdown,
            rooms_outlive_server: false,
            random,
            counters: ServerCounters::default(),
        }
    }

    pub fn len(&self) -> usize {
        self.open.len()
    }

    pub fn entries(&self) -> usize {
        let tables = self.open.entries() + self.limiter.len() + self.replays.len();
        let pending = self.departures.len() + self.pending_joins.len();
        tables + self.timers.len() + pending + self.counters.queued_bytes
    }

    pub fn status(&self, now: Time, conn_key: ConnKey) -> Option<ConnectionStatus> {
        let conn = self.open.get(conn_key.0)?;
        Some(ConnectionStatus {
            remote: conn.remote,
            round_trip: conn.round_trip(),
            silent_for: now.since(conn.last_seen),
            dropped: conn.dropped(),
            is_behind: conn.backlog.is_some(),
            links_work: conn.transport_status.map(|(_, connected)| connected),
        })
    }

    pub fn handle_open(&mut self, cx: &mut Context<'_, '_>, id: ConnId, upgrade: Upgrade<'_>) {
        let config = cx.config;
        let within_limits = self.open.check_limits(config, upgrade.remote);
        let version = match upgrade.route {
            Route::RoomsV3 => config.protocol.max_protocol_version,
            _ => config.protocol.min_protocol_version,
        };
        let auth_timeout = Duration::from_secs(config.websocket.auth_timeout_secs);
        let conn_key = ConnKey(
            self.open.insert(Connection {
                id,
                backlog: None,
                profile: Profile {
                    encrypted: upgrade.encrypted,
                    ..Profile::basic(version)
                },
                fresh: true,
                losses: None,
                delivered: [0; 3],
                last_seen: cx.now,
                held: None,
                spending: Spending::default(),
                seat: None,
                room_name: None,
                awaits_token_check: false,
                unfinished_handshake: None,
                may_only_return: false,
                relay_rate: self.rates.relay_bytes,
                buckets: Buckets::default(),
                player: self.random.uuid(),
                epoch: 0,
                app: None,
                grant: None,
                remote: upgrade.remote.to_canonical(),
                dialled: Some(upgrade.host)
                    .filter(|host| host.len() <= MAX_HOST)
                    .unwrap_or_default()
                    .into(),
                must_authenticate: config.requires_authentication(),
                auth_deadline: cx.now + auth_timeout,
                ping: Ping {
                    sent: cx.now,
                    nonce: None,
                },
                is_paused: false,
                output_holds: 0,
                round_trip_micros: None,
                timer: None,
                transport_status: None,
            }),
        );
        // A member may resume in a drain, and dials this route for that.
        let may_be_resuming = upgrade.route == Route::RoomsV3 && !self.is_shutting_down();
        if let Err(refusal) = self.check_not_draining()
            && !may_be_resuming
        {
            self.report_refusal(cx, conn_key, refusal.code, &refusal.text);
            self.close(cx, conn_key, self.stop_reason);
        } else if let Err(cause) = within_limits {
            let refusal = Refusal::new(ErrorCode::TooManyConnections, cause);
            self.close_with_error(cx, conn_key, refusal, ServerCloseReason::TooManyConnections);
        } else {
            self.arm(cx, conn_key);
        }
    }

    pub fn handle_close(&mut self, cx: &mut Context<'_, '_>, id: ConnId, closure: Closure) {
        let reason = match closure {
            Closure::Clean => ServerCloseReason::ByClient,
            Closure::GoingAway => ServerCloseReason::Unloaded,
            Closure::Lost => ServerCloseReason::Lost,
        };
        if let Some(conn_key) = self.key_of(id) {
            self.forget(cx, conn_key, reason);
        }
    }

    #[inline]
    pub fn key_of(&self, id: ConnId) -> Option<ConnKey> {
        self.open.key_of(id).map(ConnKey)
    }

    /// If the connection is open, the room that it is in.
    pub fn room_of(&self, conn_key: ConnKey) -> Option<Option<RoomRef>> {
        Some(self.open.get(conn_key.0)?.seat.map(|seat| seat.room))
    }

    /// The next room to tell that a member's connection has ended, and who pays for that.
    #[inline]
    pub fn poll_departure(&mut self) -> Option<(Request<'static>, Option<Account>)> {
        let (from, seat, departure, account) = self.departures.pop_front()?;
        let body = Body::Command(seat.room, Command::Depart(departure));
        let request = Request {
            from,
            operation: None,
            body,
        };
        Some((request, account))
    }

    /// Closes a connection, after an `Error` that says why.
    pub fn close_with_error(
        &mut self,
        cx: &mut Context<'_, '_>,
        conn_key: ConnKey,
        refusal: Refusal,
        reason: ServerCloseReason,
    ) {
        self.report_close(cx, conn_key, &refusal, reason);
        self.flush(cx, conn_key, reason);
        if let Some(conn) = self.open.get(conn_key.0).filter(|it| !it.has_ended()) {
            self.counters.refusals.add(refusal.code, 1);
            let text = refusal.into_reply(ReplyKind::Error).to_text();
            outbound::emit(cx, &mut self.counters, &[conn.id], Frame::Text(&text));
        }
        self.close(cx, conn_key, reason);
    }

    fn close(&mut self, cx: &mut Context<'_, '_>, conn_key: ConnKey, reason: ServerCloseReason) {
        self.flush(cx, conn_key, reason);
        let Some(conn) = self.open.get(conn_key.0) else {
            return;
        };
        let told =
            if self.is_shutting_down() || self.is_ending_rooms() && !conn.profile.has_crossplay() {
                self.stop_reason
            } else {
                reason
            };
        let code = told.code();
        if !conn.has_ended() {
            (cx.actions)(Action::Close {
                conn: conn.id,
                code,
                reason: code.map_or("", |_| told.name()),
            });
        }
        self.forget(cx, conn_key, reason);
    }

    fn forget(&mut self, cx: &mut Context<'_, '_>, conn_key: ConnKey, reason: ServerCloseReason) {
        let Some(mut conn) = self.open.remove(conn_key.0) else {
            return;
        };
        self.pending_joins.remove(&conn_key);
        self.timers.set(conn_key, &mut conn.timer, None);
        if let Some(held) = &mut conn.held {
            self.replays.set(conn_key, &mut held.timer, None);
            self.counters.queued_bytes -= held.bytes;
        }
        let account = conn.visits_account();
        self.charge_visit(cx.now, account, conn.unpaid_work(cx.now, &self.rates.cost));
        if let Some(backlog) = &conn.backlog {
            self.counters.queued_bytes -= backlog.bytes();
            self.counters.abandoned += backlog.len() as u64;
        }
        let departure = self.departure_for(reason, conn.profile.has_crossplay());
        self.departures
            .extend(conn.seat.map(|seat| (conn_key, seat, departure, account)));
        self.counters.closes.add(reason, 1);
        cx.report(ServerEvent::ConnectionClosed {
            remote: conn.remote,
            player: conn.player,
            reason,
            round_trip: conn.round_trip(),
            dropped: conn.dropped(),
        });
    }

    /// Whether the server is stopping, and its rooms with it.
    fn is_ending_rooms(&self) -> bool {
        self.stopping.is_some() && !self.rooms_outlive_server
    }

    fn departure_for(&self, reason: ServerCloseReason, is_member: bool) -> Departure {
        use ServerCloseReason::*;
        match reason {
            _ if self.is_shutting_down() => Departure::Shutdown,
            // A member leaves only by its own will, and may resume in a drain.
            ByClient if is_member => Departure::Closed,
            Unloaded if is_member => Departure::Unloaded,
            _ if is_member => Departure::Lost,
            _ if self.is_ending_rooms() => Departure::Final,
            Lost | SlowConsumer | ActivityTimeout | IdleTimeout => Departure::Lost,
            _ => Departure::Closed,
        }
    }
}
