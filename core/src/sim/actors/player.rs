//! A game on the cross-play client.

use std::collections::BTreeMap;

use super::messages::{self, Address, Via};
use super::rooms::{is_in_stale_room, join_request, pick_moderation, pick_player};
use super::{Command, GAME, Game, Process};
use crate::Time;
use crate::crossplay::{ClientConfig, CloseReason, Event, Path, To};
use crate::rooms::ClientError;
use crate::rooms::wire::{Delivery, ErrorCode, Uuid};
use crate::sim::check::{Verdict, broken, ensure};
use crate::sim::program::{Context, Input, Player, Program};
use crate::sim::random::Rng;

pub(super) struct PlayerGame {
    process: Process,
    player: Player,
    udp: bool,
    me: Option<Uuid>,
    /// Each sender's latest reliable message.
    latest: BTreeMap<Uuid, usize>,
}

impl PlayerGame {
    pub fn new(cx: &mut Context<'_>, process: Process, udp: bool) -> Self {
        let mut config = ClientConfig::create(GAME, "");
        (config.join, config.udp) = (join_request(&process), udp);
        config.rooms.app_id = GAME.into();
        let now = cx.now;
        let player = Player::new(config, cx.rng(), now).expect("a short request");
        Self {
            process,
            player,
            udp,
            me: None,
            latest: BTreeMap::new(),
        }
    }

    fn write(&self, me: Uuid, via: Via, reliable: bool, padding: usize) -> String {
        self.process
            .log()
            .write(&self.process, Address::Player(me), via, reliable, padding)
    }

    fn chat(&mut self, now: Time, rng: &mut Rng, me: Uuid, other: Uuid) {
        let to = rng.pick(&[To::Everyone, To::Host, To::Player(other)]);
        if rng.one_in(3) {
            let message = self.write(me, Via::Session, false, 0);
            _ = self.player.client.send_unreliable(to, message.as_bytes());
            return;
        }
        let message = self.write(me, Via::Session, true, rng.pick(&[0, 0, 100, 3000]));
        let client = &mut self.player.client;
        let recipients: Vec<Uuid> = match to {
            To::Everyone => client.peers().map(|peer| peer.id).collect(),
            To::Host => client.host().into_iter().collect(),
            To::Player(player) => vec![player],
        };
        if client.send_reliable(now, to, message.as_bytes()).is_ok() {
            let mut log = self.process.log();
            let alive: Vec<_> = recipients
                .into_iter()
                .filter(|player| log.players.contains_key(player))
                .collect();
            log.owe(&message, alive.into_iter().map(Address::Player));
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
        let (me, other, is_authority) = (
            room.me,
            pick_player(rng, room),
            room.authority() == Some(room.me),
        );
        match command {
            Command::Chat(..) => self.chat(now, rng, me, other),
            Command::Probe => {
                let messages = [Via::Session, Via::Room].map(|via| self.write(me, via, false, 0));
                _ = self
                    .player
                    .client
                    .send_unreliable(To::Everyone, messages[0].as_bytes());
                self.player
                    .client
                    .send_data(&format!("\"{}\"", messages[1]), Delivery::Reliable)?;
            }
            Command::Ready => _ = client.set_ready(true)?,
            Command::Start => _ = client.start_game()?,
            Command::ToggleAuthority => _ = client.request_authority(!is_authority)?,
            Command::Moderate => client.moderate(pick_moderation(rng, other))?,
            Command::SaveCheckpoint => _ = client.save_checkpoint(&now.as_nanos().to_string())?,
            _ => {}
        }
        Ok(())
    }

    fn handle_event(&mut self, cx: &mut Context<'_>, event: Event) -> Verdict {
        let mut log = self.process.log();
        let me = Address::Player(self.me.unwrap_or_default());
        match event {
            Event::Joined { me, .. } => {
                log.players.insert(me, self.process.id());
                let room = self
                    .player
                    .client
                    .room()
                    .filter(|_| self.me.replace(me).is_none());
                log.rooms
                    .extend(room.map(|room| (self.process.group, room.id)));
            }
            Event::Message {
                from,
                reliable,
                payload,
                ..
            } => {
                log.read(&self.process, (Address::Player(from), me), &payload)?;
                if let Some(number) = messages::number(&payload).filter(|_| reliable) {
                    let latest = self.latest.insert(from, number);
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
            // Nobody is away for long enough to excuse one.
            Event::Gap { from } if log.players.contains_key(&from) => {
                return Err(broken!(
                    Delivery,
                    "{} missed messages from {from}",
                    self.process.name()
                ));
            }
            Event::Closed(CloseReason::NoSeat {
                code: ErrorCode::RoomSessionIncompatible,
                ..
            }) => _ = log.refused.insert(self.process.actor),
            Event::Room(_) => {}
            event => cx.note(|| format!("{event:?}")),
        }
        Ok(())
    }
}

impl Program for PlayerGame {
    fn handle(&mut self, cx: &mut Context<'_>, input: Input<'_>) -> Verdict {
        self.player.handle(cx, input)?;
        while let Some(event) = self.player.client.poll_event() {
            self.handle_event(cx, event)?;
        }
        Ok(())
    }

    fn poll_timeout(&self) -> Option<Time> {
        self.player.poll_timeout()
    }
}

impl Game for PlayerGame {
    fn perform(&mut self, cx: &mut Context<'_>, command: Command) {
        let (now, client) = (cx.now, &mut self.player.client);
        match command {
            Command::Quit => client.close(now),
            Command::Probe if is_in_stale_room(&self.process, client.room()) => client.close(now),
            // A refusal is an answer like any other.
            _ => _ = self.try_perform(now, cx.rng(), command),
        }
    }

    /// Only the best path counts: a player that fell back must return to datagrams.
    fn is_playing(&self) -> bool {
        let client = &self.player.client;
        client.is_connected()
            && client
                .path()
                .is_some_and(|path| (path != Path::WebSocket) == self.udp)
    }

    fn is_over(&self) -> bool {
        self.player.client.is_closed()
    }
}
