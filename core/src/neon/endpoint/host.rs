use std::num::NonZeroU16;
use std::time::Duration;

use super::channel::{Channel, Chore};
use super::client_table::{ClientRecord, ClientTable, Unconfirmed};
use super::{Endpoint, Event, Timing, delegate_to_channel};
use crate::neon::wire::{
    Body, EVERYONE, HOST, MAX_REASON_LEN, Packet, PacketType, Registry, SessionConfig,
};
use crate::random::Random;
use crate::token::RotatingToken;
use crate::{ConfigError, Seed, Time};

const WELCOME_INTERVAL: Duration = Duration::from_millis(500);
const WELCOMES: u8 = 20;
/// Twice the relay's timeout. It matters only when no notice can come, as after a relay restart.
const CLIENT_SILENCE: Duration = Duration::from_secs(30);
/// How long after a notice the packets that it overtook may still arrive.
const STRAGGLERS: Duration = Duration::from_secs(1);
/// Peers remember an id's reliable packets for a minute, so it must rest longer than that.
const MIN_RECONNECT_WINDOW: Duration = Duration::from_secs(90);

/// A [`Host`]'s settings.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct HostConfig {
    /// The session to register: a positive number that clients must know.
    pub session: i32,
    /// What clients are told about the session.
    pub session_config: SessionConfig,
    /// What clients are told about the game's packet types; at most 100.
    pub registry: Vec<PacketType>,
    /// The game packet types that are acknowledged and repeated. Every peer must have the same.
    pub reliable_types: Vec<u8>,
    /// How long a client that left may take its seat back. Default 5 min; at least 90 s.
    pub reconnect_window: Duration,
    /// Timeouts.
    pub timing: Timing,
}

impl HostConfig {
    /// Default settings for hosting `session`.
    pub fn new(session: i32) -> Self {
        Self {
            session,
            session_config: SessionConfig::default(),
            registry: Vec::new(),
            reliable_types: Vec::new(),
            reconnect_window: Duration::from_secs(300),
            timing: Timing::default(),
        }
    }
}

/// Someone who asks to join.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct PendingJoin<'a> {
    /// Its name, which nobody present has.
    pub name: &'a str,
    /// The game that it says it is.
    pub game: i32,
    /// Its version of the protocol.
    pub version: u8,
    /// How many clients are present already.
    pub clients: usize,
}

type Gate = dyn FnMut(PendingJoin<'_>) -> Result<(), String> + Send;

/// The peer that owns a session: it admits clients, and gives them ids and reconnect tokens.
pub struct Host {
    channel: Channel,
    session: i32,
    token: u64,
    session_config: SessionConfig,
    /// The whole packet; only its destination differs between clients.
    registry: Vec<u8>,
    clients: ClientTable,
    gate: Box<Gate>,
    random: Random,
}

impl Host {
    /// Starts to register. The request is ready to transmit.
    pub fn new(config: HostConfig, seed: Seed, now: Time) -> Result<Self, ConfigError> {
        ConfigError::require(config.session > 0, "session", "must be positive")?;
        let window = config.reconnect_window;
        ConfigError::require(
            window >= MIN_RECONNECT_WINDOW,
            "reconnect_window",
            "must be at least 90 s",
        )?;
        let mut buffer = Vec::new();
        let registry = Registry::encode(&config.registry, &mut buffer).map_err(|_| {
            ConfigError::new(
                "registry",
                "the limits are 100 types, 64 bytes a name and 255 a description",
            )
        })?;
        let mut random = Random::new(seed);
        let mut host = Self {
            channel: Channel::new(now, config.timing, config.reliable_types, &mut random),
            session: config.session,
            token: random.u64(),
            session_config: config.session_config,
            registry: Packet::new(HOST, EVERYONE, Body::Registry(registry)).to_vec(),
            clients: ClientTable::new(window),
            gate: Box::new(|_| Ok(())),
            random,
        };
        host.handle_timeout(now);
        Ok(host)
    }

    /// Lets the game refuse joins, with a reason that they are shown. Reconnects do not ask.
    pub fn set_gate(
        &mut self,
        gate: impl FnMut(PendingJoin<'_>) -> Result<(), String> + Send + 'static,
    ) {
        self.gate = Box::new(gate);
    }

    /// The id and name of each client present.
    pub fn clients(&self) -> impl Iterator<Item = (u8, &str)> {
        self.clients
            .present()
            .map(|(id, record)| (id, record.name.as_str()))
    }

    fn admit(
        &mut self,
        now: Time,
        join: PendingJoin<'_>,
        tag: Option<NonZeroU16>,
    ) -> Result<u8, String> {
        if let Some((id, record)) = self
            .clients
            .present()
            .find(|(_, record)| record.name == join.name)
        {
            let repeat = matches!(record.unconfirmed, Some(Unconfirmed::Join { tag: first @ Some(_) }) if first == tag);
            return if repeat {
                Ok(id)
            } else {
                Err("Name taken".into())
            };
        }
        let id = self.clients.free_id(now).ok_or("No client id is free")?;
        (self.gate)(join)?;
        let record = ClientRecord {
            name: join.name.into(),
            token: Box::new(RotatingToken::new(self.random.u64().to_le_bytes(), None)),
            unconfirmed: Some(Unconfirmed::Join { tag }),
            heard_at: now,
            left_at: None,
            welcome: Some((self.channel.reliable.reserve(id), now)),
            welcomes_left: WELCOMES,
        };
        self.clients.by_id.insert(id, record);
        self.channel.events.push_back(Event::Joined {
            id,
            name: join.name.into(),
        });
        Ok(id)
    }

    fn readmit(&mut self, now: Time, id: u8, token: u64) -> Result<u8, String> {
        let record = self.clients.returnable(now, id);
        let record = record
            .filter(|g| g.token.accepts(token.to_le_bytes()))
            .ok_or("Reconnect denied")?;
        if record.token.is_current(token.to_le_bytes()) {
            record.replace_token(now, self.random.u64());
        }
        (record.heard_at, record.welcomes_left) = (now, WELCOMES);
        if record.left_at.take().is_some() {
            self.channel.events.push_back(Event::Rejoined {
                id,
                name: record.name.clone(),
            });
        }
        Ok(id)
    }

    fn answer(&mut self, now: Time, verdict: Result<u8, String>, tag: Option<NonZeroU16>) {
        let body = match &verdict {
            &Ok(client) => {
                self.channel.reliable.set_present(client, true);
                let token = self.clients.by_id[&client].token();
                Body::ConnectAccept {
                    client,
                    session: self.session,
                    token,
                    tag,
                }
            }
            Err(reason) if reason.is_empty() => Body::ConnectDeny {
                reason: "Refused",
                tag,
            },
            Err(reason) => Body::ConnectDeny {
                reason: &reason[..reason.floor_char_boundary(MAX_REASON_LEN)],
                tag,
            },
        };
        self.channel.outbox.numbered(HOST, EVERYONE, body);
        self.send_welcomes(now);
    }

    fn send_welcomes(&mut self, now: Time) {
        for (&destination, record) in &mut self.clients.by_id {
            let Some(sequence) = record
                .welcome_due()
                .filter(|&(_, at)| at <= now)
                .map(|(sequence, _)| sequence)
            else {
                continue;
            };
            record.welcome = Some((sequence, now + WELCOME_INTERVAL));
            record.welcomes_left -= 1;
            let body = Body::SessionConfig(self.session_config);
            self.channel.outbox.push(Packet {
                sequence,
                sender: HOST,
                destination,
                body,
            });
            if let Ok(registry) = Packet::parse(&self.registry) {
                self.channel
                    .outbox
                    .numbered(HOST, destination, registry.body);
            }
        }
    }

    fn remove_client(&mut self, now: Time, id: u8) {
        if let Some(record) = self
            .clients
            .by_id
            .get_mut(&id)
            .filter(|record| record.left_at.is_none())
        {
            record.left_at = Some(now);
            self.channel.reliable.set_present(id, false);
            self.channel.events.push_back(Event::Left { id });
        }
    }

    /// A notice can be overtaken by the reconnect that follows it. The relay passes on packets only
    /// from those who are seated, so one that is too late to be a straggler proves the notice stale.
    fn see_back_if_seated(&mut self, now: Time, id: u8) {
        if let Some(record) = self.clients.returnable(now, id)
            && record
                .left_at
                .take_if(|left_at| now.since(*left_at) >= STRAGGLERS)
                .is_some()
        {
            let name = record.name.clone();
            self.channel.reliable.set_present(id, true);
            self.channel.events.push_back(Event::Rejoined { id, name });
        }
    }

    /// The ping to oneself keeps the session alive on any relay; the others measure round trips.
    fn ping(&mut self, now: Time, overdue: bool) {
        self.channel.ping(now, HOST);
        if overdue {
            return;
        }
        let present: Vec<_> = self
            .clients
            .present()
            .map(|(id, record)| (id, record.heard_at))
            .collect();
        if !present.is_empty() {
            self.channel.ping(now, EVERYONE);
        }
        for (id, _) in present
            .into_iter()
            .filter(|&(_, heard_at)| now.since(heard_at) > CLIENT_SILENCE)
        {
            self.remove_client(now, id);
        }
    }

    fn handle_in_session(&mut self, now: Time, packet: Packet<'_>) {
        let tag = NonZeroU16::new(packet.sequence);
        match packet.body {
            Body::ConnectRequest {
                version,
                name,
                session,
                game,
            } if session == self.session => {
                let join = PendingJoin {
                    name,
                    game,
                    version,
                    clients: self.clients.present().count(),
                };
                let verdict = self.admit(now, join, tag);
                self.answer(now, verdict, tag);
            }
            Body::ReconnectRequest {
                token,
                session,
                client,
            } if session == self.session => {
                let verdict = self.readmit(now, client, token);
                self.answer(now, verdict, tag);
            }
            Body::DisconnectNotice if packet.sender == EVERYONE => self.channel.lose_path(now),
            Body::DisconnectNotice => self.remove_client(now, packet.sender),
            _ if packet.sender <= HOST => self.channel.handle(now, packet),
            body => {
                self.see_back_if_seated(now, packet.sender);
                let record = self.clients.by_id.get_mut(&packet.sender);
                let Some(record) = record.filter(|record| record.left_at.is_none()) else {
                    return;
                };
                record.hear(now, body);
                if let Body::Ack(sequences) = body {
                    record
                        .welcome
                        .take_if(|(sequence, _)| sequences.contains(&sequence.to_le_bytes()));
                }
                self.channel.handle(now, packet);
            }
        }
    }
}

impl Endpoint for Host {
    fn handle_packet(&mut self, now: Time, bytes: &[u8]) {
        let Ok(packet) = Packet::parse(bytes) else {
            return;
        };
        match packet.body {
            _ if self.channel.path.is_up() => self.handle_in_session(now, packet),
            // No ping is answered yet: to the relay, silence is what marks the last host as gone.
            _ if !self.channel.path.is_asking() || packet.sender != EVERYONE => {}
            Body::ConnectAccept {
                client: HOST,
                session,
                token,
                ..
            } if (session, token) == (self.session, self.token) => {
                self.clients
                    .by_id
                    .values_mut()
                    .for_each(|record| record.heard_at = now);
                self.channel.connect(now, HOST);
            }
            Body::ConnectDeny { reason, .. } => self.channel.refused_by_relay(reason),
            _ => {}
        }
    }

    fn handle_timeout(&mut self, now: Time) {
        match self.channel.handle_timeout(now) {
            Some(Chore::Request) => {
                let body = Body::HostRegister {
                    session: self.session,
                    token: self.token,
                };
                self.channel.outbox.numbered(HOST, EVERYONE, body);
            }
            Some(Chore::Ping { overdue }) => self.ping(now, overdue),
            None => {}
        }
        if self.channel.path.is_up() {
            self.send_welcomes(now);
        }
    }

    fn poll_timeout(&self) -> Option<Time> {
        let clients = self
            .clients
            .by_id
            .values()
            .filter(|_| self.channel.path.is_up());
        let welcomes = clients.map(|record| record.welcome_due().map(|(_, at)| at));
        Time::earliest(welcomes.chain([self.channel.deadline()]))
    }

    delegate_to_channel!();
}
