//! The other players, and all that passes between them and this one. None of it belongs to a path.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use super::receiver::Receiver;
use super::sender::Sender;
use super::wire::Piece;
use super::{Event, Peer, SendError};
use crate::Time;
use crate::neon::wire::{Body, EVERYONE, Packet};
use crate::neon::{Outbox, RoundTrip};
use crate::rooms::wire::{RelayPeer, Uuid};

const PING_INTERVAL: Duration = Duration::from_secs(1);
/// How long messages are kept for a player who left: the server's default reconnection window.
const ABSENCE: Duration = Duration::from_secs(300);

#[derive(Default)]
pub(super) struct Peers {
    me: u8,
    stream: u32,
    /// At most one for each client id.
    pairs: Vec<Pair>,
    /// When to ping next, while there is a path.
    ping_at: Option<Time>,
    outbox: Outbox,
    scratch: Vec<u8>,
    /// Whether a receiver may owe a receipt.
    heard_fragment: bool,
}

struct Pair {
    who: RelayPeer,
    presence: Presence,
    sender: Sender,
    receiver: Receiver,
    round_trip: RoundTrip,
    repeat_at: Option<Time>,
}

#[derive(Clone, Copy, PartialEq)]
enum Presence {
    Here,
    AwaySince(Time),
    /// Nothing more is kept for it.
    Gone,
}

impl Peers {
    /// Takes this player's client id and epoch. Only a new id starts afresh.
    pub fn identify(&mut self, me: u8, epoch: u32) {
        if self.me != me {
            *self = Self {
                me,
                stream: epoch,
                ..Self::default()
            };
        }
    }

    pub fn set_roster(&mut self, now: Time, roster: &[RelayPeer]) {
        for pair in &mut self.pairs {
            if pair.is_here() && !roster.iter().any(|it| it.player_id == pair.who.player_id) {
                (pair.presence, pair.repeat_at) = (Presence::AwaySince(now), None);
            }
        }
        for who in roster {
            if who.client_id == self.me {
                continue;
            }
            let index = self.pairs.iter().position(|pair| {
                (pair.who.player_id, pair.who.client_id) == (who.player_id, who.client_id)
            });
            let index = index.unwrap_or_else(|| self.add(who));
            let pair = &mut self.pairs[index];
            let is_back = std::mem::replace(&mut pair.who, *who).away && !who.away;
            if std::mem::replace(&mut pair.presence, Presence::Here) != Presence::Here || is_back {
                pair.sender.hurry(now);
                self.transmit(now, index);
            }
        }
    }

    fn add(&mut self, who: &RelayPeer) -> usize {
        self.pairs.retain(|pair| {
            pair.who.client_id != who.client_id && pair.who.player_id != who.player_id
        });
        self.pairs.push(Pair {
            who: *who,
            presence: Presence::Gone,
            sender: Sender::new(self.stream),
            receiver: Receiver::default(),
            round_trip: RoundTrip::default(),
            repeat_at: None,
        });
        self.pairs.len() - 1
    }

    pub fn present(&self) -> impl Iterator<Item = Peer> {
        let here = self.pairs.iter().filter(|pair| pair.is_here());
        here.map(|pair| Peer {
            id: pair.who.player_id,
            round_trip: pair.round_trip.smoothed(),
            unacknowledged: pair.sender.len(),
        })
    }

    /// Takes word of a new path, or of having none.
    pub fn set_connected(&mut self, now: Time, connected: bool) {
        self.ping_at = connected.then_some(now);
        if !connected {
            self.outbox.clear();
        }
        for index in 0..self.pairs.len() {
            self.pairs[index].sender.hurry(now);
            self.transmit(now, index);
        }
    }

    pub fn send_unreliable(&mut self, to: Option<Uuid>, message: &[u8]) -> Result<(), SendError> {
        let destination = match to {
            Some(player) => self.reachable(player)?.who.client_id,
            None => EVERYONE,
        };
        if self.ping_at.is_some() {
            let body = Piece::Unreliable(message).body(&mut self.scratch);
            self.outbox.push(Packet::new(self.me, destination, body));
        }
        Ok(())
    }

    pub fn send_reliable(
        &mut self,
        now: Time,
        to: Option<Uuid>,
        message: &[u8],
    ) -> Result<(), SendError> {
        let is_full = |pair: &Pair| !pair.sender.has_room_for(message);
        let refused = match to {
            Some(player) => is_full(self.reachable(player)?),
            None => (self.pairs.iter()).any(|pair| pair.is_here() && is_full(pair)),
        };
        if refused {
            return Err(SendError::Backlog);
        }
        let shared = Arc::from(message);
        for index in 0..self.pairs.len() {
            let pair = &mut self.pairs[index];
            if pair.presence == Presence::Gone || to.is_some_and(|to| to != pair.who.player_id) {
                continue;
            } else if is_full(pair) {
                pair.abandon();
            } else {
                pair.sender.push(now, &shared);
                self.transmit(now, index);
            }
        }
        Ok(())
    }

    fn reachable(&self, player: Uuid) -> Result<&Pair, SendError> {
        let pair = self.pairs.iter().find(|pair| pair.who.player_id == player);
        let pair = pair.filter(|pair| pair.presence != Presence::Gone);
        pair.ok_or(SendError::UnknownPlayer)
    }

    pub fn handle(&mut self, now: Time, packet: Packet<'_>, events: &mut VecDeque<Event>) {
        // A new process may get the port of an old one, whose seat is still held.
        if ![self.me, EVERYONE].contains(&packet.destination) {
            return;
        }
        let sent_it = |pair: &Pair| pair.who.client_id == packet.sender && pair.is_here();
        let Some(index) = self.pairs.iter().position(sent_it) else {
            return;
        };
        let pair = &mut self.pairs[index];
        let from = pair.who.player_id;
        let message = |reliable, payload| Event::Message {
            from,
            reliable,
            payload,
        };
        match (packet.body, Piece::parse(packet.body)) {
            (Body::Pong(sent_at), _) => {
                let sent_at = Time::from_nanos(sent_at);
                pair.round_trip.measure(now.since(sent_at));
            }
            (_, Some(Piece::Unreliable(payload))) => {
                events.push_back(message(false, payload.into()));
            }
            (_, Some(Piece::Fragment(fragment))) => {
                let gap = pair.receiver.handle(fragment);
                events.extend(gap.then_some(Event::Gap { from }));
                let whole = std::iter::from_fn(|| pair.receiver.poll_message());
                events.extend(whole.map(|payload| message(true, payload)));
                self.heard_fragment = true;
            }
            (_, Some(Piece::Receipt(receipt))) => {
                pair.sender.handle_receipt(receipt);
                self.transmit(now, index);
            }
            (_, None) => {}
        }
    }

    pub fn handle_timeout(&mut self, now: Time) {
        if self.ping_at.is_some_and(|at| at <= now) {
            self.ping_at = Some(now + PING_INTERVAL);
            let ping = Body::Ping(now.as_nanos());
            self.outbox.push(Packet::new(self.me, EVERYONE, ping));
        }
        for index in 0..self.pairs.len() {
            let pair = &mut self.pairs[index];
            if matches!(pair.presence, Presence::AwaySince(since) if since + ABSENCE <= now) {
                pair.abandon();
            } else if pair.repeat_at.is_some_and(|at| at <= now) {
                self.transmit(now, index);
            }
        }
    }

    pub fn poll_timeout(&self) -> Option<Time> {
        let repeats = self.pairs.iter().map(|pair| pair.repeat_at);
        Time::earliest(repeats.chain([self.ping_at]))
    }

    /// Receipts are written only now, so that one answers all that came in a batch.
    pub fn poll_transmit(&mut self) -> Option<&[u8]> {
        if self.ping_at.is_some() && std::mem::take(&mut self.heard_fragment) {
            for pair in &mut self.pairs {
                if let Some(receipt) = pair.receiver.poll_receipt() {
                    let body = Piece::Receipt(receipt).body(&mut self.scratch);
                    (self.outbox).push(Packet::new(self.me, pair.who.client_id, body));
                }
            }
        }
        self.outbox.pop()
    }

    fn transmit(&mut self, now: Time, index: usize) {
        let pair = &mut self.pairs[index];
        pair.repeat_at = None;
        if self.ping_at.is_some() && pair.is_here() {
            pair.repeat_at = pair.sender.transmit(now, pair.round_trip, |fragment| {
                let body = Piece::Fragment(fragment).body(&mut self.scratch);
                (self.outbox).push(Packet::new(self.me, pair.who.client_id, body));
            });
        }
    }
}

impl Pair {
    fn is_here(&self) -> bool {
        self.presence == Presence::Here
    }

    fn abandon(&mut self) {
        self.presence = Presence::Gone;
        self.sender.abandon();
    }
}
