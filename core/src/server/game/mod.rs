//! Games. Each has a room, a Neon session or both, and knows nothing of sockets or clusters.

mod bans;
mod room;
mod saves;
mod session;
mod stored;
mod table;
mod transfer;

use std::time::Duration;

use bans::Unchecked;
pub(crate) use bans::{BANS_ID, ServerBans};
pub(crate) use room::{Room, code_in_use, first_listing};
pub(crate) use saves::Saves;
pub use saves::StoreCounters;
use session::Relay;
pub(crate) use stored::Attachments;
pub use stored::{Game, GameError};
use table::GameTable;
pub(crate) use transfer::Attachment;

use super::WallClock;
use super::directory::Directory;
use super::messages::{Asker, ConnKey, Notice};
use crate::backend::Outcome;
use crate::collections::{Key, Timers};
use crate::limits::Rate;
use crate::neon::RelayEvent;
use crate::random::Random;
use crate::rooms::PlanKind;
use crate::{Config, CounterSet, Event, GameId, Peer, Time};

/// Where a game's output goes, in order. No call comes back into a game.
pub(crate) trait Output {
    /// A room's notice.
    fn notify(&mut self, to: &[ConnKey], notice: Notice<'_>);
    /// A Neon packet.
    fn send(&mut self, to: &[Peer], packet: &[u8]);
    fn report(&mut self, event: Event);
    fn answer(&mut self, to: Asker, outcome: Box<Outcome>);
    /// A game for the store, or `None` to delete it. The outcome goes to [`Games::handle_saved`].
    fn save(&mut self, id: GameId, game: Option<&[u8]>);
}

/// What a game may use while it handles one input or timer.
pub(crate) struct GameContext<'a> {
    pub now: Time,
    pub config: &'a Config,
    pub clock: &'a WallClock,
    pub out: &'a mut dyn Output,
}

impl GameContext<'_> {
    fn report(&mut self, event: RelayEvent) {
        self.out.report(Event::Neon(event));
    }
}

/// Every game on this server, and what they share.
pub(crate) struct Games {
    pub table: GameTable,
    pub directory: Directory,
    pub relay: Relay,
    pub random: Random,
    pub plans: CounterSet<PlanKind>,
    /// If games are kept in a store.
    pub saves: Option<Box<Saves>>,
    pub bans: ServerBans,
    unchecked: Unchecked,
    timers: Timers<Key>,
    /// How much game data one room may carry.
    room_rate: Rate,
    /// Kept from one notice to the next.
    recipients: Vec<ConnKey>,
}

impl Games {
    pub fn new(config: &Config, mut random: Random) -> Self {
        let limits = &config.rate_limit;
        let mut relay = Relay::new(config.neon.clone(), &mut random);
        relay.open_by_default = !config.requires_authentication();
        Self {
            table: GameTable::default(),
            directory: Directory::new(&mut random),
            relay,
            random,
            plans: CounterSet::default(),
            saves: None,
            bans: ServerBans::default(),
            unchecked: Unchecked::default(),
            timers: Timers::default(),
            room_rate: Rate::new(
                limits.max_room_relay_bytes,
                Duration::from_secs(limits.time_window),
            ),
            recipients: Vec::new(),
        }
    }

    pub fn entries(&self) -> usize {
        let saves = self.saves.as_ref().map_or(0, |saves| saves.len());
        saves + self.table.len() + self.directory.len() + self.relay.entries() + self.timers.len()
    }

    /// The server is stopping. Kept games stay as they are, and the others' sessions are ended.
    pub fn shut_down(&mut self, now: Time) {
        match &mut self.saves {
            Some(saves) => saves.is_flushing = true,
            None => self.shut_down_sessions(now),
        }
    }

    /// Whether the games are being left for the next server.
    pub fn are_handed_on(&self) -> bool {
        self.saves.as_ref().is_some_and(|saves| saves.is_flushing)
    }

    /// Whether stopping now would cut no Neon peer off and lose no change.
    pub fn is_at_rest(&self) -> bool {
        match &self.saves {
            Some(saves) if saves.is_flushing => saves.len() == 0 || saves.is_given_up,
            _ => self.relay.peers() == 0,
        }
    }

    pub fn poll_timeout(&self) -> Option<Time> {
        let saves = self.saves.as_ref().and_then(|saves| saves.poll_timeout());
        let bans = self.has_unchecked().then_some(Time::ZERO);
        Time::earliest([self.timers.next(), self.relay_deadline(), saves, bans])
    }

    /// Does one piece of the work that is due, if any is. Returns how many Neon seats it touched.
    pub fn step(&mut self, cx: &mut GameContext<'_>) -> Option<usize> {
        if self.step_saves(cx) {
            return Some(0);
        }
        let Some(key) = self.timers.pop_due(cx.now) else {
            let stepped = self.step_relay(cx);
            return stepped.or_else(|| self.has_unchecked().then(|| self.step_bans(cx)));
        };
        *self.table.timer(key)? = None;
        let seats = self.seats_in(key);
        self.tick_session(cx, key);
        self.tick_room(cx, key);
        Some(seats)
    }

    /// Brings a game's timer forward if need be. One that fires early is just set again.
    fn wake_by(&mut self, key: Key, deadline: Option<Time>) {
        if let Some((timer, deadline)) = self.table.timer(key).zip(deadline)
            && timer.is_none_or(|set_for| deadline < set_for)
        {
            self.timers.set(key, timer, Some(deadline));
        }
    }

    /// Forgets a game that has ended.
    fn remove(&mut self, key: Key) {
        if let Some(mut game) = self.table.remove(key) {
            self.timers.set(key, &mut game.timer, None);
        }
    }
}
