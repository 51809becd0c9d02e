//! A host or client that behaves as the stock Neon library does. It asks once, numbers everything
//! from one counter, and tags no answer. Noticing a dead path is left to its game, which here does
//! so after a long silence.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use super::neon::RELIABLE;
use crate::neon::wire::{Body, EVERYONE, FIRST_GAME_TYPE, HOST, Packet, Registry};
use crate::neon::{CloseReason, Endpoint, Event, SendError, SessionConfig, Transmit};
use crate::random::Random;
use crate::{Seed, Time};

const WAIT_FOR_ACCEPT: Duration = Duration::from_secs(5);
const PING_INTERVAL: Duration = Duration::from_secs(5);
const CONFIG_INTERVAL: Duration = Duration::from_secs(2);
const CONFIG_REPEATS: u8 = 5;
/// A host never pings, so its game sends itself a packet before giving up.
const ECHO_AFTER: Duration = Duration::from_secs(9);
const GAME_TIMEOUT: Duration = Duration::from_secs(12);

pub(super) struct Stock {
    session: i32,
    id: Option<u8>,
    token: u64,
    /// Present in a host.
    hosting: Option<Hosting>,
    is_seated: bool,
    /// When the wait for an accept, or for any packet, ends. `None` once closed.
    give_up_at: Option<Time>,
    ping_at: Option<Time>,
    sequence: u16,
    reliable_seen: BTreeSet<(u8, u16)>,
    wants_new_path: bool,
    outbox: VecDeque<Vec<u8>>,
    sending: Vec<u8>,
    events: VecDeque<Event>,
}

struct Hosting {
    random: Random,
    clients: BTreeMap<u8, StockClient>,
}

struct StockClient {
    name: String,
    token: u64,
    has_left: bool,
    /// The config's sequence, when it is next repeated, and how many more times.
    config: Option<(u16, Time, u8)>,
}

impl Stock {
    pub fn host(session: i32, seed: Seed, now: Time) -> Self {
        let (mut host, mut random) = (Self::new(session, now), Random::new(seed));
        let token = random.u64();
        host.hosting = Some(Hosting {
            random,
            clients: BTreeMap::new(),
        });
        host.push(HOST, EVERYONE, Body::HostRegister { session, token });
        host
    }

    pub fn client(session: i32, name: &str, now: Time) -> Self {
        let mut client = Self::new(session, now);
        client.push(
            EVERYONE,
            HOST,
            Body::ConnectRequest {
                version: 1,
                name,
                session,
                game: 0,
            },
        );
        client
    }

    fn new(session: i32, now: Time) -> Self {
        Self {
            session,
            id: None,
            token: 0,
            hosting: None,
            is_seated: false,
            give_up_at: Some(now + WAIT_FOR_ACCEPT),
            ping_at: None,
            sequence: 0,
            reliable_seen: BTreeSet::new(),
            wants_new_path: false,
            outbox: VecDeque::new(),
            sending: Vec::new(),
            events: VecDeque::new(),
        }
    }

    fn push(&mut self, sender: u8, destination: u8, body: Body<'_>) -> u16 {
        self.sequence = self.sequence.wrapping_add(1);
        self.outbox.push_back(
            Packet {
                sequence: self.sequence,
                sender,
                destination,
                body,
            }
            .to_vec(),
        );
        self.sequence
    }

    fn stop(&mut self, reason: CloseReason) {
        (self.give_up_at, self.is_seated) = (None, false);
        self.events.push_back(Event::Closed(reason));
    }

    fn handle_answer(&mut self, now: Time, body: Body<'_>) {
        match body {
            Body::ConnectAccept {
                client: id, token, ..
            } => {
                (self.id, self.token, self.is_seated) = (Some(id), token, true);
                self.give_up_at = Some(now + GAME_TIMEOUT);
                self.ping_at = self.hosting.is_none().then_some(now + PING_INTERVAL);
                self.events.push_back(Event::Connected { id });
            }
            Body::ConnectDeny { reason, .. } => self.stop(CloseReason::Denied(reason.into())),
            _ => {}
        }
    }

    fn handle_in_session(&mut self, now: Time, me: u8, packet: Packet<'_>) {
        let (from, is_host) = (packet.sender, self.hosting.is_some());
        if is_host || from == HOST {
            self.give_up_at = Some(now + GAME_TIMEOUT);
        }
        if is_host {
            self.ping_at = Some(now + ECHO_AFTER);
        }
        let acknowledgement = Body::Ack(&[packet.sequence.to_le_bytes()]);
        match packet.body {
            Body::Ping(timestamp) => {
                _ = self.push(me, if is_host { from } else { HOST }, Body::Pong(timestamp))
            }
            Body::Game {
                packet_type,
                payload,
            } => {
                if packet_type == RELIABLE {
                    self.push(me, EVERYONE, acknowledgement);
                }
                if packet_type != RELIABLE || self.reliable_seen.insert((from, packet.sequence)) {
                    self.events.push_back(Event::Packet {
                        from,
                        packet_type,
                        payload: payload.into(),
                    });
                }
            }
            _ if is_host => self.handle_as_host(now, packet),
            Body::SessionConfig(_) => _ = self.push(me, EVERYONE, acknowledgement),
            Body::DisconnectNotice if from == HOST => self.stop(CloseReason::SessionEnded),
            _ => {}
        }
    }

    fn handle_as_host(&mut self, now: Time, packet: Packet<'_>) {
        let Some(hosting) = &mut self.hosting else {
            return;
        };
        let verdict = match (packet.body, hosting.clients.get_mut(&packet.sender)) {
            (Body::ConnectRequest { name, .. }, _) => hosting.admit(name),
            (Body::ReconnectRequest { token, client, .. }, _) => hosting.readmit(client, token),
            (Body::DisconnectNotice, Some(known)) => {
                return (known.has_left, known.config) = (true, None);
            }
            (Body::Ack(sequences), Some(known)) => {
                known
                    .config
                    .take_if(|(sequence, ..)| sequences.contains(&sequence.to_le_bytes()));
                return;
            }
            _ => return,
        };
        let (session, tag) = (self.session, None);
        let Some((client, token)) = verdict else {
            self.push(
                HOST,
                EVERYONE,
                Body::ConnectDeny {
                    reason: "Denied",
                    tag,
                },
            );
            return;
        };
        self.push(
            HOST,
            EVERYONE,
            Body::ConnectAccept {
                client,
                session,
                token,
                tag,
            },
        );
        if let Body::ConnectRequest { .. } = packet.body {
            self.welcome(now, client);
        }
    }

    fn welcome(&mut self, now: Time, client: u8) {
        let sequence = self.push(HOST, client, Body::SessionConfig(SessionConfig::default()));
        if let Ok(registry) = Registry::encode(&[], &mut Vec::new()) {
            self.push(HOST, client, Body::Registry(registry));
        }
        if let Some(known) = self
            .hosting
            .as_mut()
            .and_then(|it| it.clients.get_mut(&client))
        {
            known.config = Some((sequence, now + CONFIG_INTERVAL, CONFIG_REPEATS));
        }
    }

    fn repeat_configs(&mut self, now: Time) {
        for (&destination, known) in self.hosting.iter_mut().flat_map(|it| &mut it.clients) {
            if let Some((sequence, _, left)) = known.config.take_if(|(_, at, _)| *at <= now) {
                let body = Body::SessionConfig(SessionConfig::default());
                self.outbox.push_back(
                    Packet {
                        sequence,
                        sender: HOST,
                        destination,
                        body,
                    }
                    .to_vec(),
                );
                known.config =
                    Some((sequence, now + CONFIG_INTERVAL, left - 1)).filter(|_| left > 1);
            }
        }
    }
}

impl Hosting {
    fn admit(&mut self, name: &str) -> Option<(u8, u64)> {
        let is_free = self.clients.values().all(|known| known.name != name);
        let id = u8::try_from(self.clients.len() + 2)
            .ok()
            .filter(|&id| is_free && id < u8::MAX)?;
        let token = self.random.u64();
        self.clients.insert(
            id,
            StockClient {
                name: name.into(),
                token,
                has_left: false,
                config: None,
            },
        );
        Some((id, token))
    }

    fn readmit(&mut self, id: u8, token: u64) -> Option<(u8, u64)> {
        let known = self
            .clients
            .get_mut(&id)
            .filter(|known| known.has_left && known.token == token)?;
        (known.token, known.has_left) = (self.random.u64(), false);
        Some((id, known.token))
    }
}

impl Endpoint for Stock {
    fn handle_packet(&mut self, now: Time, bytes: &[u8]) {
        match (Packet::parse(bytes), self.id.filter(|_| self.is_seated)) {
            (Ok(packet), Some(me)) if [me, EVERYONE].contains(&packet.destination) => {
                self.handle_in_session(now, me, packet);
            }
            (Ok(packet), None) => self.handle_answer(now, packet.body),
            _ => {}
        }
    }

    fn handle_path_lost(&mut self, now: Time) {
        let Some(client) = self.id.filter(|_| self.is_seated && self.hosting.is_none()) else {
            return self.stop(CloseReason::TimedOut);
        };
        (self.is_seated, self.wants_new_path, self.ping_at) = (false, true, None);
        self.give_up_at = Some(now + WAIT_FOR_ACCEPT);
        let (token, session) = (self.token, self.session);
        self.push(
            client,
            HOST,
            Body::ReconnectRequest {
                token,
                session,
                client,
            },
        );
        self.events.push_back(Event::Interrupted);
    }

    fn handle_timeout(&mut self, now: Time) {
        if self.give_up_at.is_some_and(|at| at <= now) {
            return self.handle_path_lost(now);
        }
        if let Some(me) = self.id.filter(|_| self.ping_at.is_some_and(|at| at <= now)) {
            self.ping_at = Some(now + PING_INTERVAL);
            let body = match self.hosting {
                Some(_) => Body::Game {
                    packet_type: FIRST_GAME_TYPE,
                    payload: &[],
                },
                None => Body::Ping(now.as_nanos() / 1_000_000),
            };
            self.push(me, HOST, body);
        }
        self.repeat_configs(now);
    }

    fn poll_timeout(&self) -> Option<Time> {
        let clients = self
            .hosting
            .iter()
            .flat_map(|hosting| hosting.clients.values());
        let configs = clients.map(|known| known.config.map(|(_, at, _)| at));
        Time::earliest(configs.chain([Some(self.give_up_at?), self.ping_at]))
    }

    fn poll_transmit(&mut self) -> Option<Transmit<'_>> {
        if std::mem::take(&mut self.wants_new_path) {
            return Some(Transmit::NewPath);
        }
        self.sending = self.outbox.pop_front()?;
        Some(Transmit::Packet(&self.sending))
    }

    fn poll_event(&mut self) -> Option<Event> {
        self.events.pop_front()
    }

    fn send(&mut self, _: Time, to: u8, packet_type: u8, payload: &[u8]) -> Result<(), SendError> {
        let me = self
            .id
            .filter(|_| self.is_seated)
            .ok_or(SendError::NotConnected)?;
        self.push(
            me,
            to,
            Body::Game {
                packet_type,
                payload,
            },
        );
        Ok(())
    }

    fn close(&mut self, _: Time) {
        if let Some(me) = self.id.filter(|_| self.is_seated) {
            self.push(me, EVERYONE, Body::DisconnectNotice);
        }
        self.stop(CloseReason::Local);
    }

    fn id(&self) -> Option<u8> {
        self.id
    }

    fn round_trip(&self, _: u8) -> Option<Duration> {
        None
    }

    fn unacknowledged(&self) -> usize {
        0
    }
}
