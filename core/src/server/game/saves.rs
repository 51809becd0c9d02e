//! Which games have changed since the store last had them, and what waits for the store.
//!
//! A game has at most one write under way. Nothing is confirmed to a player before the write that
//! holds it has succeeded, unless the store is failing: then games go on from memory.

use std::mem;
use std::time::Duration;

use super::{GameContext, Games};
use crate::backend::Outcome;
use crate::collections::{Table, Timers};
use crate::limits::Rate;
use crate::random::Random;
use crate::server::backend::unavailable;
use crate::server::messages::{Asker, ConnKey, Notice};
use crate::{Event, GameId, Peer, Time};

/// How long a change that nobody waits for may gather others.
const GATHER: Duration = Duration::from_millis(750);
/// Such changes go to the store at multiples of this, so that many games share one commit.
const GATHER_STEP_NANOS: u64 = 250_000_000;
/// A store that takes longer than this is failing.
const TIMEOUT: Duration = Duration::from_secs(1);
/// How long a failing store is left alone.
const RETRY: Duration = Duration::from_millis(500);
const MAX_WRITES: usize = 1024;
const MAX_BYTES_IN_WRITES: usize = 32 << 20;
/// What one game may write in a second, so that a large one cannot keep the store busy.
const GAME_BYTES_PER_SECOND: u64 = 4 << 20;

/// How well games are being kept.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct StoreCounters {
    /// Whether every change reaches the store in time.
    pub is_healthy: bool,
    /// Games whose changes are overdue.
    pub games_behind: usize,
    /// Writes that succeeded.
    pub writes: u64,
    /// Their bytes.
    pub bytes: u64,
    /// Writes that failed.
    pub failures: u64,
}

/// What waits until a game is saved.
pub(crate) enum Waiter {
    /// One answer.
    Reply(ConnKey, Box<Notice<'static>>),
    /// All that is sent to a connection.
    Connection(ConnKey),
    /// All that is sent to a Neon peer.
    Peer(Peer),
    /// The outcome of a call of the game's backend.
    Call(Asker, Box<Outcome>),
}

/// Changes that go to the store together.
struct Batch {
    due: Time,
    waiters: Vec<Waiter>,
}

#[derive(Default)]
struct Unsaved {
    /// With the number of its bytes.
    writing: Option<(Batch, usize)>,
    next: Option<Batch>,
    not_before: Time,
    is_behind: bool,
    start_timer: Option<Time>,
    overdue_timer: Option<Time>,
}

pub(crate) struct Saves {
    games: Table<GameId, Unsaved>,
    starts: Timers<GameId>,
    overdue: Timers<GameId>,
    writes: usize,
    bytes_in_writes: usize,
    /// While the store is failing: when to try it again, with one write.
    retry_at: Option<Time>,
    /// Set when the server is stopping, so that nothing gathers.
    pub is_flushing: bool,
    /// Set once it no longer waits for the store.
    pub is_given_up: bool,
    counters: StoreCounters,
    buffer: Vec<u8>,
}

impl Saves {
    pub fn new(random: &mut Random) -> Self {
        Self {
            games: Table::new(random),
            starts: Timers::default(),
            overdue: Timers::default(),
            writes: 0,
            bytes_in_writes: 0,
            retry_at: None,
            is_flushing: false,
            is_given_up: false,
            counters: StoreCounters {
                is_healthy: true,
                ..StoreCounters::default()
            },
            buffer: Vec::new(),
        }
    }

    /// How many games the store does not have as they are, or had a moment ago.
    pub fn len(&self) -> usize {
        self.games.len()
    }

    pub fn counters(&self) -> StoreCounters {
        self.counters
    }

    pub fn poll_timeout(&self) -> Option<Time> {
        Time::earliest([self.overdue.next(), self.next_start()])
    }

    fn next_start(&self) -> Option<Time> {
        let most = if self.retry_at.is_some() {
            1
        } else {
            MAX_WRITES
        };
        let has_room = self.writes < most && self.bytes_in_writes < MAX_BYTES_IN_WRITES;
        let at = self.starts.next().filter(|_| has_room)?;
        Some(if self.is_flushing { Time::ZERO } else { at }.max(self.retry_at.unwrap_or_default()))
    }

    fn note_change(&mut self, id: GameId, due: Time) {
        let game = self.games.get_or_insert_with(id, Unsaved::default);
        if game.next.as_ref().is_none_or(|batch| due < batch.due) {
            let waiters = game.next.take().map_or(Vec::new(), |batch| batch.waiters);
            game.next = Some(Batch { due, waiters });
            self.set_timers(id);
        }
    }

    /// The batch that holds a game's latest change, if one must be waited for.
    fn batch_to_await(&mut self, now: Time, id: GameId) -> Option<&mut Batch> {
        let game = self
            .games
            .get(&id)
            .filter(|it| self.retry_at.is_none() && !it.is_behind)?;
        if game.next.is_some() {
            self.note_change(id, now);
        }
        let game = self.games.get_mut(&id)?;
        (game.next.as_mut()).or(game.writing.as_mut().map(|(batch, _)| batch))
    }

    fn set_timers(&mut self, id: GameId) {
        let Some(game) = self.games.get_mut(&id) else {
            return;
        };
        let due = game.next.as_ref().map(|batch| batch.due);
        let start = due.unwrap_or_default().max(game.not_before);
        (self.starts).set(
            id,
            &mut game.start_timer,
            game.writing.is_none().then_some(start),
        );
        let oldest = game
            .writing
            .as_ref()
            .map(|(batch, _)| batch.due)
            .or(due.and(Some(start)));
        let overdue = oldest.filter(|_| !game.is_behind).map(|due| due + TIMEOUT);
        self.overdue.set(id, &mut game.overdue_timer, overdue);
    }

    /// Stops waiting for a game's writes, and returns those who were.
    fn fall_behind(&mut self, now: Time, id: GameId) -> Vec<Waiter> {
        self.retry_at.get_or_insert(now);
        let Some(game) = self.games.get_mut(&id) else {
            return Vec::new();
        };
        self.counters.games_behind += usize::from(!mem::replace(&mut game.is_behind, true));
        let batches = game
            .writing
            .iter_mut()
            .map(|(batch, _)| batch)
            .chain(&mut game.next);
        batches
            .flat_map(|batch| mem::take(&mut batch.waiters))
            .collect()
    }
}

impl Games {
    /// Has a game written soon, or deleted if it has ended by then.
    #[inline]
    pub fn note_change(&mut self, now: Time, id: GameId) {
        if let Some(saves) = &mut self.saves {
            let latest = (now + GATHER).as_nanos();
            saves.note_change(id, Time::from_nanos(latest - latest % GATHER_STEP_NANOS));
        }
    }

    /// Hurries a game's unsaved changes, and has `waiter` wait for them. Gives it back if there is
    /// nothing to wait for.
    pub fn await_save(&mut self, now: Time, id: GameId, waiter: Waiter) -> Result<(), Waiter> {
        match self
            .saves
            .as_mut()
            .and_then(|saves| saves.batch_to_await(now, id))
        {
            Some(batch) => batch.waiters.push(waiter),
            None => return Err(waiter),
        }
        Ok(())
    }

    pub fn answer_when_saved(
        &mut self,
        cx: &mut GameContext<'_>,
        id: GameId,
        to: Asker,
        outcome: Box<Outcome>,
    ) {
        if let Err(Waiter::Call(_, outcome)) =
            self.await_save(cx.now, id, Waiter::Call(to, outcome))
        {
            cx.out.answer(to, outcome);
        }
    }

    /// Has a game written as soon as it can be.
    pub fn hurry_save(&mut self, now: Time, id: GameId) {
        if let Some(saves) = &mut self.saves {
            saves.note_change(id, now);
        }
    }

    /// Whether anything, or anything for this connection, waits for a game's write.
    pub fn awaits_save(&self, id: GameId, conn: Option<ConnKey>) -> bool {
        let game = self.saves.as_ref().and_then(|saves| saves.games.get(&id));
        let batches = game
            .into_iter()
            .flat_map(|it| it.writing.iter().map(|it| &it.0).chain(&it.next));
        batches
            .flat_map(|batch| &batch.waiters)
            .any(|waiter| match *waiter {
                Waiter::Reply(key, _) | Waiter::Connection(key) => {
                    conn.is_none_or(|conn| conn == key)
                }
                Waiter::Peer(_) | Waiter::Call(..) => conn.is_none(),
            })
    }

    /// Forgets the writes of a game that has been taken out, and confirms nothing that waited for them.
    pub fn forget_saves(&mut self, cx: &mut GameContext<'_>, id: GameId) {
        let Some((mut game, saves)) = self
            .saves
            .as_mut()
            .and_then(|it| Some((it.games.remove(&id)?, it)))
        else {
            return;
        };
        saves.starts.set(id, &mut game.start_timer, None);
        saves.overdue.set(id, &mut game.overdue_timer, None);
        saves.counters.games_behind -= usize::from(game.is_behind);
        if let Some((_, len)) = game.writing {
            (saves.writes, saves.bytes_in_writes) = (saves.writes - 1, saves.bytes_in_writes - len);
        }
        let batches = game
            .writing
            .map(|(batch, _)| batch)
            .into_iter()
            .chain(game.next);
        for waiter in batches.flat_map(|batch| batch.waiters) {
            match waiter {
                Waiter::Peer(peer) => self.relay.out.discard_held(&peer),
                Waiter::Call(asker, _) => {
                    let error = unavailable("the game left its node before the change was stored");
                    cx.out.answer(asker, Box::new(Err(error)));
                }
                Waiter::Reply(..) | Waiter::Connection(_) => {}
            }
        }
        self.finish_waiting(cx, Vec::new());
    }

    /// Stops waiting for the games' writes, so that the server can stop.
    pub fn give_up_saves(&mut self) {
        if let Some(saves) = &mut self.saves {
            saves.is_given_up = true;
        }
    }

    /// Starts one write or notes that one is overdue. Returns whether either was due.
    pub(super) fn step_saves(&mut self, cx: &mut GameContext<'_>) -> bool {
        let Some(saves) = &mut self.saves else {
            return false;
        };
        if let Some(id) = saves.overdue.pop_due(cx.now) {
            let waiters = saves.fall_behind(cx.now, id);
            self.finish_waiting(cx, waiters);
            return true;
        }
        let is_due = saves.next_start().is_some_and(|at| at <= cx.now);
        let Some(id) = is_due.then(|| saves.starts.pop_first()).flatten() else {
            return false;
        };
        let Some(batch) = saves.games.get_mut(&id).and_then(|game| game.next.take()) else {
            saves.games.remove(&id);
            return true;
        };
        let mut buffer = mem::take(&mut saves.buffer);
        buffer.clear();
        let game = (self.export(cx.now, cx.clock, id)).filter(|_| self.may_store(id));
        cx.out.save(
            id,
            game.map(|game| {
                game.write(&mut buffer);
                buffer.as_slice()
            }),
        );
        if let Some(saves) = &mut self.saves {
            let (game, len) = (
                saves.games.get_or_insert_with(id, Unsaved::default),
                buffer.len(),
            );
            game.not_before = cx.now
                + Rate::new(GAME_BYTES_PER_SECOND, Duration::from_secs(1)).time_for(len as u64);
            game.writing = Some((
                Batch {
                    due: batch.due.max(cx.now),
                    ..batch
                },
                len,
            ));
            (saves.writes, saves.bytes_in_writes) = (saves.writes + 1, saves.bytes_in_writes + len);
            saves.buffer = buffer;
            saves.set_timers(id);
        }
        true
    }

    /// Takes the outcome of a game's write.
    pub fn handle_saved(&mut self, cx: &mut GameContext<'_>, id: GameId, succeeded: bool) {
        let Some(saves) = &mut self.saves else { return };
        let Some(game) = saves.games.get_mut(&id) else {
            return;
        };
        let Some((mut batch, len)) = game.writing.take() else {
            return;
        };
        (saves.writes, saves.bytes_in_writes) = (saves.writes - 1, saves.bytes_in_writes - len);
        if succeeded {
            // What changed during a slow write is overdue too.
            let is_current = game
                .next
                .as_ref()
                .is_none_or(|next| cx.now < next.due + TIMEOUT);
            if is_current && mem::take(&mut game.is_behind) {
                saves.counters.games_behind -= 1;
            }
            saves.retry_at = None;
            saves.counters.writes += 1;
            saves.counters.bytes += len as u64;
        } else {
            batch.waiters.extend(saves.fall_behind(cx.now, id));
            saves.retry_at = Some(cx.now + RETRY);
            saves.counters.failures += 1;
            // It goes behind the others, in case the fault is this game's alone.
            saves.note_change(id, cx.now);
            saves
                .games
                .get_or_insert_with(id, Unsaved::default)
                .not_before = cx.now + RETRY;
        }
        saves.set_timers(id);
        self.finish_waiting(cx, batch.waiters);
    }

    /// A change in the store's health is reported before anything is confirmed without it.
    fn finish_waiting(&mut self, cx: &mut GameContext<'_>, waiters: Vec<Waiter>) {
        if let Some(saves) = &mut self.saves {
            let is_healthy = saves.retry_at.is_none() && saves.counters.games_behind == 0;
            if mem::replace(&mut saves.counters.is_healthy, is_healthy) != is_healthy {
                cx.out.report(Event::Store { is_healthy });
            }
        }
        for waiter in waiters {
            match waiter {
                Waiter::Reply(conn, notice) => cx.out.notify(&[conn], *notice),
                Waiter::Connection(conn) => cx.out.notify(&[conn], Notice::ReleaseOutput),
                Waiter::Peer(peer) => self.release_peer(cx, peer),
                Waiter::Call(asker, outcome) => cx.out.answer(asker, outcome),
            }
        }
    }
}
