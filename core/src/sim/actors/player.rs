//! A game on the cross-play client.

use std::collections::BTreeMap;

use serde_json::json;

use super::messages::{self, Address, Via};
use super::rooms::{is_in_stale_room, pick_player};
use super::{Command, GAME, Game, Process};
use crate::Time;
use crate::crossplay::{ClientConfig, CloseReason, Credentials, Event, Path, SendOptions, To};
use crate::rooms::wire::{Activity, Delivery, ErrorCode, Request, Uuid};
use crate::rooms::{ClientCloseReason, ClientError, RequestId, RoomView};
use crate::sim::Fault;
use crate::sim::check::{Verdict, ensure};
use crate::sim::program::{Context, Input, Player, Program};
use crate::sim::random::Rng;

/// The listed key that every public room is created with, and no private one.
pub(super) const PUBLIC_KEY: &str = "public";
/// A key that is never listed.
pub(super) const SECRET_KEY: &str = "secret";

/// The one channel of the messages that are sent as `latest`.
const LATEST_CHANNEL: u8 = 2;

/// How a player finds its room.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::sim) enum Entry {
    Code { public: bool },
    QuickMatch { seats: u8, in_party: bool },
}

/// A property: its room, its member unless it is the room's, and its key. Its value only rises.
pub(super) type PropertyId = (Uuid, Option<Uuid>, String);

pub(super) struct PlayerGame {
    process: Process,
    player: Player,
    udp: bool,
    /// Whether it entered by its group's code, and so shows where that leads.
    used_code: bool,
    keeps_seat: bool,
    me: Option<Uuid>,
    /// The latest message of each sender and ordered channel.
    latest: BTreeMap<(Uuid, u8), usize>,
    /// Requests that await their response, with what each writes.
    requests: BTreeMap<RequestId, Option<(PropertyId, u64)>>,
    /// Until then the game takes no events, and sends nothing.
    blocked_until: Option<Time>,
}

fn join_config(process: &Process, entry: Entry) -> ClientConfig {
    let (name, listed) = (process.name(), json!({PUBLIC_KEY: process.group}));
    let config = match entry {
        Entry::Code { public } => {
            let config =
                ClientConfig::join_or_create(GAME, &process.room_code(), &name).max_players(100);
            if public {
                config.public().properties(listed)
            } else {
                config
            }
        }
        Entry::QuickMatch { seats, in_party } => {
            let config = ClientConfig::quick_match(GAME, &name)
                .filter(listed)
                .max_players(seats);
            if in_party {
                config.party(&process.room_code(), 2)
            } else {
                config
            }
        }
    };
    config.player_properties(json!({"name": name}))
}

/// Mostly a new process takes its seat back. Now and then it has only a token from long ago.
fn pick_credentials(rng: &mut Rng, saved: &[Credentials]) -> Option<Credentials> {
    match rng.below(8) {
        0 => None,
        1 | 2 => saved.first().cloned(),
        _ => saved.last().cloned(),
    }
}

impl PlayerGame {
    pub fn new(
        cx: &mut Context<'_>,
        process: Process,
        (udp, entry): (bool, Entry),
        keeps_seat: bool,
    ) -> Self {
        let saved = pick_credentials(cx.rng(), &process.saved.borrow());
        process
            .log()
            .restarted
            .extend(saved.as_ref().map(Credentials::player_id));
        let used_code = saved.is_none() && matches!(entry, Entry::Code { .. });
        let mut config = saved.map_or_else(|| join_config(&process, entry), ClientConfig::resume);
        (config.udp, config.rooms.app_id) = (udp, GAME.into());
        let now = cx.now;
        Self {
            player: Player::new(config, cx.rng(), now).expect("a short request"),
            process,
            udp,
            used_code,
            keeps_seat,
            me: None,
            latest: BTreeMap::new(),
            requests: BTreeMap::new(),
            blocked_until: None,
        }
    }

    fn write(&self, me: Uuid, via: Via, arrives_once: bool, padding: usize) -> String {
        self.process.log().write(
            &self.process,
            Address::Player(me),
            via,
            arrives_once,
            padding,
        )
    }

    fn chat(&mut self, now: Time, rng: &mut Rng, me: Uuid, other: Uuid) {
        let reliable = SendOptions::RELIABLE.on_channel(rng.below(2) as u8);
        let latest = SendOptions::LATEST.on_channel(LATEST_CHANNEL);
        let options = rng.pick(&[
            reliable,
            reliable,
            reliable,
            reliable,
            latest,
            SendOptions::UNRELIABLE,
        ]);
        let message = self.write(me, Via::Session, true, rng.pick(&[0, 0, 100, 3000]));
        let (client, bytes) = (&mut self.player.client, message.as_bytes());
        let everyone: Vec<_> = client.peers().map(|peer| peer.id).collect();
        let (sent, mut recipients) = match rng.below(4) {
            0 => (client.send(now, To::Everyone, options, bytes), everyone),
            1 => (
                client.send(now, To::Host, options, bytes),
                client.host().into_iter().collect(),
            ),
            2 => (
                client.send(now, To::Player(other), options, bytes),
                vec![other],
            ),
            _ => {
                let some: Vec<_> = everyone.into_iter().filter(|_| rng.one_in(2)).collect();
                (client.send_to_players(now, &some, options, bytes), some)
            }
        };
        if sent.is_ok() && options == reliable {
            let mut log = self.process.log();
            recipients.retain(|player| log.players.contains_key(player));
            log.owe(&message, recipients.into_iter().map(Address::Player));
        }
    }

    fn try_perform(
        &mut self,
        now: Time,
        rng: &mut Rng,
        command: Command,
    ) -> Result<(), ClientError> {
        let client = &mut self.player.client;
        let room = client.room().ok_or(ClientError::NotInRoom)?;
        let (room_id, me, other) = (room.id, room.me, pick_player(rng, room));
        let is_authority = room.authority() == Some(me);
        let (key, value, mut written) = (self.process.name(), now.as_nanos(), None);
        let request = match command {
            Command::Chat(..) => {
                self.chat(now, rng, me, other);
                return Ok(());
            }
            Command::Probe => {
                let messages = [Via::Session, Via::Room].map(|via| self.write(me, via, false, 0));
                let client = &mut self.player.client;
                _ = client.send_unreliable(To::Everyone, messages[0].as_bytes());
                return client.send_data(&format!("\"{}\"", messages[1]), Delivery::Reliable);
            }
            Command::Ready => client.set_ready(true),
            Command::Start if rng.one_in(4) => client.start_game_now(),
            Command::Start => client.start_game(),
            Command::End => client.submit(Request::End),
            Command::ToggleAuthority => client.request_authority(!is_authority),
            Command::Moderate => match rng.below(6) {
                0 => client.kick(other, "test"),
                1 => client.ban(other, "test"),
                2 => client.regenerate_code(),
                _ => client.transfer_host(other),
            },
            Command::SaveCheckpoint => client.save_checkpoint(&value.to_string()),
            Command::SetProperty if client.is_host() || rng.one_in(8) => {
                written = Some(((room_id, None, key.clone()), value));
                client.set_properties(
                    json!({key: value, SECRET_KEY: (!rng.one_in(4)).then_some(value)}),
                )
            }
            Command::SetProperty => {
                written = Some(((room_id, Some(me), key.clone()), value));
                client.set_player_properties(json!({key: value}))
            }
            _ => return Ok(()),
        };
        self.requests.insert(request?, written);
        Ok(())
    }

    fn handle_event(&mut self, cx: &mut Context<'_>, event: Event) -> Verdict {
        let (mut log, room) = (self.process.log(), self.player.client.room());
        let me = Address::Player(self.me.unwrap_or_default());
        if !matches!(
            event,
            Event::Message { .. } | Event::Data(_) | Event::Room(_)
        ) {
            cx.note(|| format!("{event:?}"));
        }
        match event {
            Event::Joined { me, .. } => {
                log.players.insert(me, self.process.id());
                let is_new = self.me.replace(me).is_none() && self.used_code;
                log.rooms.extend(
                    room.filter(|_| is_new)
                        .map(|room| (self.process.group, room.id)),
                );
                self.process
                    .saved
                    .borrow_mut()
                    .extend(self.player.client.credentials());
            }
            Event::Message {
                from,
                channel,
                reliable,
                payload,
            } => {
                log.read(&self.process, (Address::Player(from), me), &payload)?;
                if let Some(number) =
                    messages::number(&payload).filter(|_| reliable || channel == LATEST_CHANNEL)
                {
                    let latest = self.latest.insert((from, channel), number);
                    ensure!(
                        latest < Some(number),
                        Delivery,
                        "message {number} came after {latest:?}"
                    );
                }
            }
            Event::Data(data) => log.read(
                &self.process,
                (Address::Player(data.from), me),
                data.payload.as_bytes(),
            )?,
            Event::PeerLeft(player) => log.give_up_all(&self.process, Address::Player(player)),
            // A server that has lost writes may take a process for an earlier one.
            Event::Gap { from } if !self.keeps_seat => {
                log.allow_repeats(&self.process, Address::Player(from));
                self.latest.retain(|&(sender, _), _| sender != from);
            }
            // Only a new process excuses one: nobody is away for long enough.
            Event::Gap { from } if log.players.contains_key(&from) => {
                ensure!(
                    log.restarted
                        .iter()
                        .any(|&it| it == from || Some(it) == self.me),
                    Delivery,
                    "{} missed messages from {from}",
                    self.process.name()
                );
            }
            Event::Response { request, result } => {
                let asked = self.requests.remove(&request);
                ensure!(asked.is_some(), Delivery, "{request:?} was answered twice");
                log.confirmed
                    .extend(asked.flatten().filter(|_| result.is_ok()));
            }
            Event::Closed(reason) => {
                self.process.saved.borrow_mut().clear();
                let is_rightful = match reason {
                    CloseReason::NoSeat {
                        code: ErrorCode::RoomSessionIncompatible,
                        ..
                    } => {
                        log.refused.insert(self.process.actor);
                        self.me.is_none()
                    }
                    CloseReason::Connection(ClientCloseReason::Local)
                    | CloseReason::Kicked { .. }
                    | CloseReason::Banned { .. } => true,
                    _ => self.me.is_none(),
                };
                ensure!(
                    is_rightful || !self.keeps_seat,
                    Durability,
                    "{} lost its seat: {reason}",
                    self.process.name()
                );
            }
            _ => {}
        }
        Ok(())
    }
}

impl Program for PlayerGame {
    fn handle(&mut self, cx: &mut Context<'_>, input: Input<'_>) -> Verdict {
        if self
            .blocked_until
            .take_if(|until| *until <= cx.now)
            .is_some()
        {
            self.player.client.set_activity(cx.now, Activity::Active);
        }
        self.player.handle(cx, input)?;
        while self.blocked_until.is_none()
            && let Some(event) = self.player.client.poll_event()
        {
            self.handle_event(cx, event)?;
        }
        Ok(())
    }

    fn poll_timeout(&self) -> Option<Time> {
        Time::earliest([self.player.poll_timeout(), self.blocked_until])
    }

    fn hosted_room(&self, now: Time) -> Option<Uuid> {
        self.player.hosted_room(now)
    }
}

impl Game for PlayerGame {
    fn perform(&mut self, cx: &mut Context<'_>, command: Command) {
        let (now, client) = (cx.now, &mut self.player.client);
        match command {
            Command::Quit => client.close(now),
            _ if self.blocked_until.is_some() => {}
            Command::Block(time) => {
                client.set_activity(now, Activity::Paused);
                self.blocked_until = Some(now + time);
            }
            Command::FreezePage(time) => {
                client.set_activity(now, Activity::Frozen);
                cx.net.inject(cx.machine, Fault::Freeze(time));
                self.blocked_until = Some(now + time);
            }
            Command::Probe if is_in_stale_room(&self.process, client.room()) => client.close(now),
            // A refusal is an answer like any other.
            _ => _ = self.try_perform(now, cx.rng(), command),
        }
    }

    /// Only the best path counts: a player that fell back must return to datagrams.
    fn is_playing(&self) -> bool {
        let client = &self.player.client;
        let has_best_path = client
            .path()
            .is_some_and(|path| (path != Path::WebSocket) == self.udp);
        let has_host = client
            .host()
            .is_some_and(|host| client.is_host() == (Some(host) == self.me));
        client.is_connected()
            && has_best_path
            && has_host
            && self.requests.is_empty()
            && self.blocked_until.is_none()
    }

    fn is_over(&self) -> bool {
        self.player.client.is_closed() && self.blocked_until.is_none()
    }

    fn member_view(&self) -> Option<&RoomView> {
        self.player.client.room()
    }
}
