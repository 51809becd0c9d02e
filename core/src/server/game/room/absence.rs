//! Players who may reconnect, and the events that they are missing.

use std::collections::VecDeque;
use std::time::Duration;

use super::RoomContext;
use super::state::PlayerRecord;
use crate::collections::Key;
use crate::rooms::wire::{Replay, ServerMessage, Uuid};
use crate::server::messages::Refusal;
use crate::{Config, Time};

/// How long a late player is told that it is late, rather than that it is unknown.
const EXPIRED_MEMORY: Duration = Duration::from_secs(60);
/// More than any room has seats, so one without a held seat can always make way.
const MAX_ABSENT: usize = 256;

pub(crate) struct Absent {
    pub record: PlayerRecord,
    pub epoch: u32,
    pub had_authority: bool,
    /// What it is told if it returns, once it has been kicked.
    pub kicked: Option<Refusal>,
    pub window_ends: Time,
    pub seat_held_until: Time,
    /// The number of the first event that it missed.
    pub first_missed: u64,
}

#[derive(Default)]
pub(crate) struct Absences {
    /// In the order of leaving.
    absent: Vec<Absent>,
    /// The latest events, while anyone is absent.
    events: VecDeque<ServerMessage>,
    /// How many were ever recorded.
    recorded: u64,
}

impl Absences {
    pub fn new(absent: Vec<Absent>) -> Self {
        Self {
            absent,
            ..Self::default()
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &Absent> {
        self.absent.iter()
    }

    /// Makes everyone's replay count as cut short.
    pub fn forget_events(&mut self) {
        self.events.clear();
        self.recorded += u64::from(!self.absent.is_empty());
    }

    pub fn get(&self, id: Uuid) -> Option<&Absent> {
        self.absent.iter().find(|absent| absent.record.id == id)
    }

    pub fn get_mut(&mut self, id: Uuid) -> Option<&mut Absent> {
        self.absent.iter_mut().find(|absent| absent.record.id == id)
    }

    pub fn records(&self) -> impl Iterator<Item = &PlayerRecord> {
        self.absent.iter().map(|absent| &absent.record)
    }

    pub fn records_mut(&mut self) -> impl Iterator<Item = &mut PlayerRecord> {
        self.absent.iter_mut().map(|absent| &mut absent.record)
    }

    pub fn holding_seats(&self, now: Time) -> impl Iterator<Item = &PlayerRecord> {
        let holding = self
            .absent
            .iter()
            .filter(move |absent| now < absent.seat_held_until);
        holding.map(|absent| &absent.record)
    }

    pub fn add(
        &mut self,
        cx: &mut RoomContext<'_>,
        room: Key,
        record: PlayerRecord,
        epoch: u32,
        had_authority: bool,
        hold_seat: bool,
    ) {
        let (now, server) = (cx.now, &cx.config.server);
        if self.absent.len() >= MAX_ABSENT {
            let oldest = self
                .absent
                .iter()
                .find(|absent| absent.seat_held_until <= now);
            let oldest = oldest.map(|absent| absent.record.id);
            self.forget(cx, room, |absent| Some(absent.record.id) == oldest);
        }
        let hold = if hold_seat {
            server.seat_hold_secs.min(server.reconnection_window)
        } else {
            0
        };
        self.absent.push(Absent {
            record,
            epoch,
            had_authority,
            kicked: None,
            window_ends: now + Duration::from_secs(server.reconnection_window),
            seat_held_until: now + Duration::from_secs(hold),
            first_missed: self.recorded,
        });
    }

    pub fn remove(&mut self, id: Uuid) -> Option<Absent> {
        let index = self
            .absent
            .iter()
            .position(|absent| absent.record.id == id)?;
        let absent = self.absent.remove(index);
        self.free_if_empty();
        Some(absent)
    }

    /// Bars a player who could still have returned, and says whether there was one.
    pub fn kick(&mut self, now: Time, id: Uuid, refusal: Refusal) -> bool {
        let could_return = |absent: &&mut Absent| {
            absent.record.id == id && absent.kicked.is_none() && now < absent.window_ends
        };
        let found = self.absent.iter_mut().find(could_return);
        found
            .map(|absent| (absent.kicked, absent.seat_held_until) = (Some(refusal), Time::ZERO))
            .is_some()
    }

    pub fn forget(&mut self, cx: &mut RoomContext<'_>, room: Key, which: impl Fn(&Absent) -> bool) {
        for absent in self.absent.extract_if(.., |absent| which(absent)) {
            cx.games.directory.forget_player(absent.record.id, room);
        }
        self.free_if_empty();
    }

    pub fn forget_expired(&mut self, cx: &mut RoomContext<'_>, room: Key) {
        let now = cx.now;
        self.forget(cx, room, |absent| {
            absent.window_ends + EXPIRED_MEMORY <= now
        });
    }

    fn free_if_empty(&mut self) {
        if self.absent.is_empty() {
            *self = Self::default();
        }
    }

    pub fn next_expiry(&self) -> Option<Time> {
        self.absent
            .first()
            .map(|absent| absent.window_ends + EXPIRED_MEMORY)
    }

    pub fn last_window(&self) -> Time {
        self.absent
            .last()
            .map_or(Time::ZERO, |absent| absent.window_ends)
    }

    pub fn record(&mut self, config: &Config, event: &ServerMessage) {
        if !self.absent.is_empty() {
            self.recorded += 1;
            self.events.push_back(event.clone());
            if self.events.len() > config.server.event_buffer_size {
                self.events.pop_front();
            }
        }
    }

    /// What happened since `absent` left, without what is about itself or no longer true.
    pub fn missed_by(
        &self,
        config: &Config,
        absent: &Absent,
        shown: Uuid,
        authority: Option<Uuid>,
    ) -> (Vec<ServerMessage>, Replay) {
        let me = absent.record.id;
        let oldest_kept = self.recorded - self.events.len() as u64;
        let since = self
            .events
            .iter()
            .skip(absent.first_missed.saturating_sub(oldest_kept) as usize);
        let relevant = |event: &ServerMessage| match *event {
            ServerMessage::PlayerJoined { ref player } if player.id == me => None,
            ServerMessage::PlayerLeft { player_id, .. }
            | ServerMessage::PlayerReconnected { player_id, .. }
                if player_id == me =>
            {
                None
            }
            ServerMessage::AuthorityChanged {
                authority_player, ..
            } => (authority_player == authority).then_some(ServerMessage::AuthorityChanged {
                authority_player,
                you_are_authority: authority == Some(me),
            }),
            _ => Some(event.clone()),
        };
        let replay = match config.server.event_buffer_size {
            0 => Replay::Unavailable,
            _ if absent.first_missed < oldest_kept => Replay::Truncated,
            // Earlier events were lost with the answer that held the newer token.
            _ if absent
                .record
                .token
                .is_none_or(|it| !it.is_current(shown.into_bytes())) =>
            {
                Replay::Truncated
            }
            _ => Replay::Complete,
        };
        (since.filter_map(relevant).collect(), replay)
    }
}
