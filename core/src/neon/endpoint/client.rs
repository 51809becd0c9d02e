use std::fmt;
use std::time::Duration;

use super::channel::{Channel, Chore};
use super::{CloseReason, Endpoint, Event, Timing, delegate_to_channel};
use crate::neon::wire::{
    Body, CLIENT_IDS, EVERYONE, HOST, MAX_NAME_LEN, Packet, PacketType, SessionConfig,
};
use crate::random::Random;
use crate::{ConfigError, Seed, Time};

/// A host that stays silent this long on a working path has forgotten us: the relay would have
/// evicted a dead one.
const HOST_SILENCE: Duration = Duration::from_secs(20);
/// A stock host repeats its config but never its registry, so the wait for both must end.
const CONFIGS_BEFORE_ACK: u8 = 3;

/// A [`Client`]'s settings.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ClientConfig {
    /// The session to join.
    pub session: i32,
    /// The player's name, of 1 to 64 bytes and unique in the session.
    pub name: String,
    /// Shown to the host, which may refuse other games.
    pub game: i32,
    /// The game packet types that are acknowledged and repeated. Every peer must have the same.
    pub reliable_types: Vec<u8>,
    /// Timeouts.
    pub timing: Timing,
}

impl ClientConfig {
    /// Default settings for joining `session` as `name`.
    pub fn new(session: i32, name: impl Into<String>) -> Self {
        Self {
            session,
            name: name.into(),
            game: 0,
            reliable_types: Vec::new(),
            timing: Timing::default(),
        }
    }
}

/// What takes a seat back: from [`Client::credentials`], or from a room's relay ticket.
#[derive(Clone, Copy, Eq, PartialEq)]
pub struct Credentials {
    /// The seat's id.
    pub id: u8,
    /// Its secret, which each accept replaces.
    pub token: u64,
}

impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Credentials")
            .field("id", &self.id)
            .finish_non_exhaustive()
    }
}

/// A player in someone else's session. It reconnects by itself when its path dies.
///
/// The protocol has no roster, so a reliable broadcast is tracked for the host and for the clients
/// that this one has heard from. Any others get the first copy only.
pub struct Client {
    channel: Channel,
    config: ClientConfig,
    credentials: Option<Credentials>,
    /// The same in every repeat of a request, which is how a repeat is known.
    request_sequence: u16,
    host_heard_at: Time,
    /// The host's config, its sequence, and how many copies have come.
    welcome: Option<(SessionConfig, u16, u8)>,
    registry: Option<Vec<PacketType>>,
}

impl Client {
    /// Starts to join. The request is ready to transmit.
    pub fn new(config: ClientConfig, seed: Seed, now: Time) -> Result<Self, ConfigError> {
        ConfigError::require(config.session > 0, "session", "must be positive")?;
        let name_fits = (1..=MAX_NAME_LEN).contains(&config.name.len());
        ConfigError::require(name_fits, "name", "must be 1 to 64 bytes")?;
        Ok(Self::start(config, None, seed, now))
    }

    /// Starts to take a seat that was granted before. The name in `config` is not used.
    pub fn resume(config: ClientConfig, credentials: Credentials, seed: Seed, now: Time) -> Self {
        Self::start(config, Some(credentials), seed, now)
    }

    /// What would take this seat back, in this process or another.
    pub fn credentials(&self) -> Option<Credentials> {
        self.credentials
    }

    /// The host's settings, once they have come.
    pub fn session_config(&self) -> Option<SessionConfig> {
        self.welcome.map(|(config, ..)| config)
    }

    /// The game's packet types, once they have come.
    pub fn registry(&self) -> Option<&[PacketType]> {
        self.registry.as_deref()
    }

    fn start(
        mut config: ClientConfig,
        credentials: Option<Credentials>,
        seed: Seed,
        now: Time,
    ) -> Self {
        let mut random = Random::new(seed);
        let reliable_types = std::mem::take(&mut config.reliable_types);
        let mut client = Self {
            channel: Channel::new(now, config.timing, reliable_types, &mut random),
            config,
            credentials,
            request_sequence: (random.u64() as u16).max(1),
            host_heard_at: now,
            welcome: None,
            registry: None,
        };
        client.handle_timeout(now);
        client
    }

    /// A room's session has a negative id, and no peer with the host's.
    fn has_host(&self) -> bool {
        self.config.session > 0
    }

    fn request(&mut self) {
        let ClientConfig {
            session,
            ref name,
            game,
            ..
        } = self.config;
        let (sender, body) = match self.credentials {
            Some(Credentials { id, token }) => (
                id,
                Body::ReconnectRequest {
                    token,
                    session,
                    client: id,
                },
            ),
            None => (
                EVERYONE,
                Body::ConnectRequest {
                    version: 1,
                    name,
                    session,
                    game,
                },
            ),
        };
        self.channel.outbox.push(Packet {
            sequence: self.request_sequence,
            sender,
            destination: HOST,
            body,
        });
    }

    fn handle_answer(&mut self, now: Time, packet: Packet<'_>) {
        match packet.body {
            Body::ConnectAccept {
                client: id,
                session,
                token,
                ..
            } => {
                // An accept with the token that we hold is a late copy of the last one.
                let ours = self
                    .credentials
                    .is_none_or(|old| old.id == id && old.token != token);
                if ours && session == self.config.session && CLIENT_IDS.contains(&id) {
                    self.credentials = Some(Credentials { id, token });
                    self.host_heard_at = now;
                    self.channel.reliable.set_present(HOST, self.has_host());
                    self.channel.connect(now, id);
                }
            }
            Body::ConnectDeny { reason, .. } if packet.sender == HOST => {
                self.channel.close(CloseReason::Denied(reason.into()));
            }
            Body::ConnectDeny { reason, .. } => self.channel.refused_by_relay(reason),
            _ => {}
        }
    }

    fn handle_in_session(&mut self, now: Time, me: u8, packet: Packet<'_>) {
        let from = packet.sender;
        if from == HOST {
            self.host_heard_at = now;
        }
        match packet.body {
            Body::SessionConfig(config) if from == HOST => {
                if self.session_config() != Some(config) {
                    self.channel.events.push_back(Event::Config(config));
                }
                let copies = self.welcome.map_or(0, |(.., copies)| copies);
                self.welcome = Some((config, packet.sequence, copies.saturating_add(1)));
                self.acknowledge_welcome(me);
            }
            Body::Registry(registry) if from == HOST => {
                let types = registry.to_vec();
                if self.registry.as_ref() != Some(&types) {
                    self.channel
                        .events
                        .push_back(Event::Registry(types.clone()));
                    self.registry = Some(types);
                    self.acknowledge_welcome(me);
                }
            }
            Body::DisconnectNotice if from <= HOST => self.channel.close(CloseReason::SessionEnded),
            Body::DisconnectNotice if from != me => {
                self.channel.reliable.set_present(from, false);
                self.channel.events.push_back(Event::Left { id: from });
            }
            _ => {
                if from != me && CLIENT_IDS.contains(&from) {
                    self.channel.reliable.set_present(from, true);
                }
                self.channel.handle(now, packet);
            }
        }
    }

    /// Our host repeats config and registry together until the config is acknowledged.
    fn acknowledge_welcome(&mut self, me: u8) {
        if let Some((_, sequence, copies)) = self.welcome
            && (self.registry.is_some() || copies >= CONFIGS_BEFORE_ACK)
        {
            self.channel
                .outbox
                .numbered(me, HOST, Body::Ack(&[sequence.to_le_bytes()]));
        }
    }
}

impl Endpoint for Client {
    fn handle_packet(&mut self, now: Time, bytes: &[u8]) {
        let Ok(packet) = Packet::parse(bytes) else {
            return;
        };
        match self.channel.seated_as() {
            Some(me) if [me, EVERYONE].contains(&packet.destination) => {
                self.handle_in_session(now, me, packet)
            }
            None if self.channel.path.is_asking() => self.handle_answer(now, packet),
            _ => {}
        }
    }

    fn handle_timeout(&mut self, now: Time) {
        match self.channel.handle_timeout(now) {
            Some(Chore::Request) => self.request(),
            // The relay returns a ping to oneself.
            Some(Chore::Ping { .. }) if !self.has_host() => {
                self.channel.ping(now, self.channel.id.unwrap_or(HOST));
            }
            Some(Chore::Ping { .. })
                if now.since(self.host_heard_at)
                    > HOST_SILENCE + self.config.timing.ping_interval =>
            {
                self.channel.lose_path(now);
            }
            Some(Chore::Ping { overdue }) => {
                self.channel.ping(now, HOST);
                // A ping to oneself tells a busy host from a dead path.
                if let Some(me) = self.channel.id.filter(|_| overdue) {
                    self.channel.ping(now, me);
                }
            }
            None => {}
        }
    }

    fn poll_timeout(&self) -> Option<Time> {
        self.channel.deadline()
    }

    delegate_to_channel!();
}
