//! The room side: which rooms exist, and who may enter them. What happens inside is in [`Room`].

mod absence;
mod admission;
mod codes;
mod crossplay;
mod directory;
mod lobby;
mod membership;
mod moderation;
mod plan;
mod relay;
mod room;
mod status;

use std::time::Duration;

use directory::Directory;
use room::Room;

use super::link::{Act, Body, Carrier, Checked, Courier, Entry, Link, Notice, Refusal, Request};
use super::wire::{ErrorCode, ServerMessage, Uuid};
use super::{Context, Rung, ServerEvent};
use crate::collections::{Table, Timers};
use crate::limits::Rate;
use crate::random::Random;
use crate::{Config, Tally, Time};

type Rooms = Table<Uuid, Box<Room>>;

pub(super) struct Registry {
    rooms: Rooms,
    timers: Timers<Uuid>,
    shared: Shared,
}

/// What all rooms have in common.
struct Shared {
    directory: Directory,
    random: Random,
    relay_rate: Rate,
    plans: Tally<Rung>,
    /// Kept from one message to the next.
    recipients: Vec<Link>,
}

/// What a room may use while it handles one request or timer.
struct Env<'e, 'a, 'b> {
    cx: &'e mut Context<'a, 'b>,
    courier: &'e mut dyn Courier,
    shared: &'e mut Shared,
}

/// Who asked, and the id that the answer must carry.
#[derive(Clone, Copy)]
struct Asker {
    link: Link,
    operation: Option<Uuid>,
}

impl Env<'_, '_, '_> {
    fn notify(&mut self, link: Link, notice: Notice<'_>) {
        self.courier.deliver(self.cx, &[link], notice);
    }

    fn answer(&mut self, Asker { link, operation }: Asker, message: ServerMessage) {
        self.notify(link, Notice::Reply { operation, message });
    }

    fn tell(&mut self, link: Link, message: ServerMessage) {
        self.answer(
            Asker {
                link,
                operation: None,
            },
            message,
        );
    }

    #[inline]
    fn multicast(&mut self, to: impl Iterator<Item = Link>, notice: Notice<'_>) {
        let recipients = &mut self.shared.recipients;
        recipients.clear();
        to.for_each(|link| recipients.push(link));
        self.courier.deliver(self.cx, recipients, notice);
    }

    #[inline]
    fn refuse_on_error(&mut self, asker: Asker, carrier: Carrier, outcome: Checked) {
        if let Err(refusal) = outcome {
            self.answer(asker, refusal.carried_by(carrier));
        }
    }
}

impl Registry {
    pub fn new(config: &Config, mut random: Random) -> Self {
        let limits = &config.rate_limit;
        Self {
            rooms: Table::new(&mut random),
            timers: Timers::default(),
            shared: Shared {
                directory: Directory::new(&mut random),
                random,
                relay_rate: Rate::new(
                    limits.max_room_relay_bytes,
                    Duration::from_secs(limits.time_window),
                ),
                plans: Tally::default(),
                recipients: Vec::new(),
            },
        }
    }

    pub fn len(&self) -> usize {
        self.rooms.len()
    }

    pub fn entries(&self) -> usize {
        self.rooms.len() + self.timers.len() + self.shared.directory.len()
    }

    pub fn plans(&self) -> &Tally<Rung> {
        &self.shared.plans
    }

    #[inline]
    pub fn handle(
        &mut self,
        cx: &mut Context<'_, '_>,
        courier: &mut dyn Courier,
        request: Request<'_>,
    ) {
        let asker = Asker {
            link: request.from,
            operation: request.operation,
        };
        let env = &mut Env {
            cx,
            courier,
            shared: &mut self.shared,
        };
        let room_id = match request.body {
            Body::Data {
                room,
                payload,
                delivery,
            } => {
                if let Some(room) = self.rooms.get_mut(&room) {
                    let outcome = room.relay(env, asker.link, payload, delivery);
                    env.refuse_on_error(asker, Carrier::Error, outcome);
                }
                return;
            }
            Body::Act(room, Act::Signal { to, .. }) if is_elsewhere(&self.rooms, env, to, room) => {
                let refusal =
                    Refusal::new(ErrorCode::CrossRoomSignal, "that player is in another room");
                return env.notify(asker.link, Notice::SignalRefused(refusal));
            }
            Body::Act(room_id, act) => {
                let Some(room) = self.rooms.get_mut(&room_id) else {
                    return;
                };
                room.act(env, asker, act);
                room_id
            }
            Body::Enter(entry) => {
                let (entrant, entry) = *entry;
                let rooms = &mut self.rooms;
                let (outcome, carrier) = match entry {
                    Entry::Join(join, creation) => (
                        admission::join(rooms, env, asker, entrant, join, creation),
                        Carrier::Join,
                    ),
                    Entry::Spectate(join) => (
                        admission::spectate(rooms, env, asker, entrant, join),
                        Carrier::Spectate,
                    ),
                    Entry::Reconnect(back) => (
                        admission::reconnect(rooms, env, asker, entrant, &back),
                        Carrier::Reconnect,
                    ),
                };
                match outcome {
                    Ok(room_id) => room_id,
                    Err(refusal) => return env.answer(asker, refusal.carried_by(carrier)),
                }
            }
        };
        self.arm(cx, room_id);
    }

    pub fn poll_timeout(&self) -> Option<Time> {
        self.timers.next()
    }

    /// Fires one timer, if one is due.
    pub fn step(&mut self, cx: &mut Context<'_, '_>, courier: &mut dyn Courier) -> bool {
        let Some(room_id) = self.timers.pop_due(cx.now) else {
            return false;
        };
        let env = &mut Env {
            cx,
            courier,
            shared: &mut self.shared,
        };
        let Some(room) = self.rooms.get_mut(&room_id) else {
            return true;
        };
        room.timer = None;
        room.absences.forget_expired(env);
        if env.cx.now < room.expires_at(env.cx.config) {
            self.arm(cx, room_id);
        } else if let Some(room) = self.rooms.remove(&room_id) {
            env.cx.report(ServerEvent::RoomClosed { room: room.id });
            room.close(env);
        }
        true
    }

    /// Brings the room's timer forward if need be. One that fires early is just set again.
    fn arm(&mut self, cx: &Context<'_, '_>, room_id: Uuid) {
        let Some(room) = self.rooms.get_mut(&room_id) else {
            return;
        };
        let at = Time::earliest([
            Some(room.expires_at(cx.config)),
            room.absences.next_expiry(),
        ]);
        if room.timer.is_none() || at < room.timer {
            self.timers.set(room_id, &mut room.timer, at);
        }
    }
}

/// Whether `player` is seated in another room of the same app. Other apps' players stay unknown.
fn is_elsewhere(rooms: &Rooms, env: &Env<'_, '_, '_>, player: Uuid, here: Uuid) -> bool {
    let there = env
        .shared
        .directory
        .players
        .get(&player)
        .filter(|&&room| room != here);
    let both = there.and_then(|there| rooms.get(there).zip(rooms.get(&here)));
    both.is_some_and(|(there, here)| there.app == here.app && there.seat_with_id(player).is_some())
}

impl Room {
    fn act(&mut self, env: &mut Env<'_, '_, '_>, asker: Asker, act: Act) {
        let Some(seat) = self.seat_of(asker.link) else {
            return match act {
                Act::Depart(departure) => self.remove_spectator(env, asker, departure),
                // Spectators keep a room with players alive, but not an empty one.
                _ if self.players.is_empty() => {}
                _ => self.last_active = env.cx.now,
            };
        };
        self.last_active = env.cx.now;
        self.players[seat].hear(&act);
        let (outcome, carrier) = match act {
            Act::Alive => return,
            Act::Depart(departure) => return self.depart(env, seat, departure, asker.operation),
            Act::ConnectionInfo(info) => return self.set_connection_info(env, seat, info),
            Act::TransportStatus(transport, connected) => {
                return self.share_status(env, seat, transport, connected);
            }
            Act::Signal {
                to,
                generation,
                signal,
                within_budget,
            } => {
                let notice = match self.signal(env, seat, to, generation, signal, within_budget) {
                    Ok(()) => Notice::ChargeSignal,
                    Err(refusal) => Notice::SignalRefused(refusal),
                };
                return env.notify(asker.link, notice);
            }
            Act::ToggleReady => (self.toggle_ready(env, seat), Carrier::Error),
            Act::Start => (self.start(env, seat), Carrier::Error),
            Act::SetState(state) => (self.set_checkpoint(env, seat, state), Carrier::Error),
            Act::Authority(claim) => (self.request_authority(env, seat, claim), Carrier::Authority),
            Act::Moderate(moderation) => {
                let result = self.moderate(env, seat, moderation);
                (
                    result.map(|result| env.answer(asker, result)),
                    Carrier::Operation,
                )
            }
        };
        env.refuse_on_error(asker, carrier, outcome);
    }
}
