//! What a host and a client both do: keep a path, answer pings, and carry game packets.

use std::collections::VecDeque;

use super::outbox::Outbox;
use super::path::{Due, Path};
use super::reliable::Reliable;
use super::{CloseReason, Event, SendError, Timing, Transmit};
use crate::Time;
use crate::neon::wire::{Body, EVERYONE, FIRST_GAME_TYPE, HEADER_LEN, MAX_PACKET_LEN, Packet};
use crate::random::Random;

pub(super) struct Channel {
    pub id: Option<u8>,
    pub path: Path,
    pub outbox: Outbox,
    pub reliable: Reliable,
    pub events: VecDeque<Event>,
    timing: Timing,
    random: Random,
    reliable_types: Vec<u8>,
    wants_new_path: bool,
    /// The last refusal while the path was being restored, to report if that fails.
    refusal: Option<String>,
}

/// What the channel leaves to its role.
pub(super) enum Chore {
    Request,
    Ping { overdue: bool },
}

impl Channel {
    pub fn new(now: Time, timing: Timing, reliable_types: Vec<u8>, random: &mut Random) -> Self {
        Self {
            id: None,
            path: Path::connecting(now, &timing),
            outbox: Outbox::default(),
            reliable: Reliable::new(random.u64() as u16),
            events: VecDeque::new(),
            timing,
            random: random.fork(),
            reliable_types,
            wants_new_path: false,
            refusal: None,
        }
    }

    /// This end's id while its path is up.
    pub fn seated_as(&self) -> Option<u8> {
        self.id.filter(|_| self.path.is_up())
    }

    pub fn connect(&mut self, now: Time, id: u8) {
        (self.id, self.path, self.refusal) = (Some(id), Path::up(now), None);
        self.events.push_back(Event::Connected { id });
    }

    /// Takes the relay's refusal. While restoring it is not final: a restarted relay knows no
    /// session until the host is back.
    pub fn refused_by_relay(&mut self, reason: &str) {
        match self.id {
            Some(_) => self.refusal = Some(reason.into()),
            None => self.close(CloseReason::Denied(reason.into())),
        }
    }

    pub fn lose_path(&mut self, now: Time) {
        if self.path.is_up() {
            self.events.push_back(Event::Interrupted);
        }
        self.path.lose(now, &self.timing, &mut self.random);
    }

    pub fn leave(&mut self) {
        if let Some(id) = self.seated_as() {
            self.reliable.write_acks(id, &mut self.outbox);
            self.outbox.numbered(id, EVERYONE, Body::DisconnectNotice);
        }
        self.close(CloseReason::Local);
    }

    pub fn close(&mut self, reason: CloseReason) {
        if !matches!(
            std::mem::replace(&mut self.path, Path::Closed),
            Path::Closed
        ) {
            self.reliable.give_up(None, &mut self.events);
            self.events.push_back(Event::Closed(reason));
        }
    }

    pub fn ping(&mut self, now: Time, to: u8) {
        if let Some(id) = self.seated_as() {
            self.outbox.numbered(id, to, Body::Ping(now.as_nanos()));
        }
    }

    /// Handles the packets that mean the same to both roles.
    pub fn handle(&mut self, now: Time, packet: Packet<'_>) {
        let Some(me) = self.seated_as() else { return };
        let from = packet.sender;
        match packet.body {
            Body::Ping(timestamp) | Body::Pong(timestamp) if from == me => {
                self.answered(now, me, timestamp)
            }
            Body::Ping(timestamp) => self.outbox.numbered(me, from, Body::Pong(timestamp)),
            Body::Pong(timestamp) => self.answered(now, from, timestamp),
            Body::Ack(sequences) => {
                for &sequence in sequences {
                    self.reliable
                        .handle_ack(now, from, u16::from_le_bytes(sequence));
                }
            }
            Body::Game {
                packet_type,
                payload,
            } => {
                let reliable = self.reliable_types.contains(&packet_type);
                if !reliable || self.reliable.receive(now, from, packet.sequence) {
                    self.events.push_back(Event::Packet {
                        from,
                        packet_type,
                        payload: payload.into(),
                    });
                }
            }
            _ => {}
        }
    }

    /// A stock client sends every pong to the host, whoever asked, so a timestamp may not be ours.
    fn answered(&mut self, now: Time, from: u8, timestamp: u64) {
        let sent_at = Time::from_nanos(timestamp);
        if sent_at <= now && now.since(sent_at) <= self.timing.path_timeout {
            self.reliable.measure(from, now.since(sent_at));
            self.path.answered(now, &self.timing);
        }
    }

    pub fn send(
        &mut self,
        now: Time,
        to: u8,
        packet_type: u8,
        payload: &[u8],
    ) -> Result<(), SendError> {
        let open = !matches!(self.path, Path::Closed);
        let me = self.id.filter(|_| open).ok_or(SendError::NotConnected)?;
        if packet_type < FIRST_GAME_TYPE {
            return Err(SendError::ReservedType);
        }
        if HEADER_LEN + payload.len() > MAX_PACKET_LEN {
            return Err(SendError::TooLarge);
        }
        let outbox = self.path.is_up().then_some(&mut self.outbox);
        if self.reliable_types.contains(&packet_type) {
            return self
                .reliable
                .send(now, (me, to), (packet_type, payload), outbox);
        }
        if let Some(outbox) = outbox {
            outbox.numbered(
                me,
                to,
                Body::Game {
                    packet_type,
                    payload,
                },
            );
        }
        Ok(())
    }

    /// Does what is due, and returns what the role must do, if anything.
    pub fn handle_timeout(&mut self, now: Time) -> Option<Chore> {
        self.reliable.give_up(Some(now), &mut self.events);
        if let Some(me) = self.seated_as() {
            self.reliable.transmit_due(now, me, &mut self.outbox);
        }
        loop {
            match self.path.take_due(now, &self.timing)? {
                Due::Request => return Some(Chore::Request),
                Due::Ping { overdue } => return Some(Chore::Ping { overdue }),
                Due::Dead => self.lose_path(now),
                Due::NewPath => {
                    self.outbox.clear();
                    self.wants_new_path = true;
                }
                Due::GiveUp => {
                    let reason = self.refusal.take();
                    self.close(reason.map_or(CloseReason::TimedOut, CloseReason::Denied));
                }
            }
        }
    }

    pub fn deadline(&self) -> Option<Time> {
        Time::earliest([
            self.path.deadline(),
            self.reliable.deadline(self.path.is_up()),
        ])
    }

    pub fn poll_transmit(&mut self) -> Option<Transmit<'_>> {
        if std::mem::take(&mut self.wants_new_path) {
            return Some(Transmit::NewPath);
        }
        if let Some(me) = self.seated_as() {
            self.reliable.write_acks(me, &mut self.outbox);
        }
        self.outbox.pop().map(Transmit::Packet)
    }
}
