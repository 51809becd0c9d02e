//! A game on the cross-play client.

use std::collections::BTreeMap;

use super::member::{is_astray, join_request, pick_moderation, pick_player};
use super::post::{self, Address, Medium};
use super::{Act, GAME, Life, Program};
use crate::Time;
use crate::crossplay::{ClientConfig, CloseReason, Event, Path, To};
use crate::rooms::ClientError;
use crate::rooms::wire::{Delivery, ErrorCode, Uuid};
use crate::sim::check::{Verdict, broken, ensure};
use crate::sim::dice::Dice;
use crate::sim::node::{Input, Io, Node, Player};

pub(super) struct Holder {
    life: Life,
    player: Player,
    udp: bool,
    me: Option<Uuid>,
    /// Each sender's latest reliable letter.
    latest: BTreeMap<Uuid, usize>,
}

impl Holder {
    pub fn new(io: &mut Io<'_>, life: Life, udp: bool) -> Self {
        let mut config = ClientConfig::create(GAME, "");
        (config.join, config.udp) = (join_request(&life), udp);
        config.rooms.app_id = GAME.into();
        let now = io.now;
        let player = Player::new(config, io.dice(), now).expect("a short request");
        Self {
            life,
            player,
            udp,
            me: None,
            latest: BTreeMap::new(),
        }
    }

    fn write(&self, me: Uuid, medium: Medium, reliable: bool, padding: usize) -> String {
        self.life
            .post()
            .write(&self.life, Address::Player(me), medium, reliable, padding)
    }

    fn chat(&mut self, now: Time, dice: &mut Dice, me: Uuid, other: Uuid) {
        let to = dice.pick(&[To::Everyone, To::Host, To::Player(other)]);
        if dice.one_in(3) {
            let letter = self.write(me, Medium::Session, false, 0);
            _ = self.player.client.send_unreliable(to, letter.as_bytes());
            return;
        }
        let letter = self.write(me, Medium::Session, true, dice.pick(&[0, 0, 100, 3000]));
        let client = &mut self.player.client;
        let recipients: Vec<Uuid> = match to {
            To::Everyone => client.peers().map(|peer| peer.id).collect(),
            To::Host => client.host().into_iter().collect(),
            To::Player(player) => vec![player],
        };
        if client.send_reliable(now, to, letter.as_bytes()).is_ok() {
            let mut post = self.life.post();
            let alive: Vec<_> = recipients
                .into_iter()
                .filter(|player| post.holders.contains_key(player))
                .collect();
            post.owe(&letter, alive.into_iter().map(Address::Player));
        }
    }

    fn try_act(&mut self, now: Time, dice: &mut Dice, act: Act) -> Result<(), ClientError> {
        let client = &mut self.player.client;
        let room = client.room().ok_or(ClientError::NotInRoom)?;
        let (me, other, is_authority) = (
            room.me,
            pick_player(dice, room),
            room.authority() == Some(room.me),
        );
        match act {
            Act::Chat(..) => self.chat(now, dice, me, other),
            Act::CallRoll => {
                let letters =
                    [Medium::Session, Medium::Room].map(|medium| self.write(me, medium, false, 0));
                _ = self
                    .player
                    .client
                    .send_unreliable(To::Everyone, letters[0].as_bytes());
                self.player
                    .client
                    .send_data(&format!("\"{}\"", letters[1]), Delivery::Reliable)?;
            }
            Act::Ready => client.set_ready(true)?,
            Act::Start => client.start_game()?,
            Act::ToggleAuthority => client.request_authority(!is_authority)?,
            Act::Moderate => client.moderate(pick_moderation(dice, other))?,
            Act::SaveCheckpoint => client.save_checkpoint(&now.as_nanos().to_string())?,
            _ => {}
        }
        Ok(())
    }

    fn handle_event(&mut self, io: &mut Io<'_>, event: Event) -> Verdict {
        let mut post = self.life.post();
        let me = Address::Player(self.me.unwrap_or_default());
        match event {
            Event::Joined { me, .. } => {
                post.holders.insert(me, self.life.id());
                let room = self
                    .player
                    .client
                    .room()
                    .filter(|_| self.me.replace(me).is_none());
                post.rooms
                    .extend(room.map(|room| (self.life.group, room.id)));
            }
            Event::Message {
                from,
                reliable,
                payload,
            } => {
                post.read(&self.life, (Address::Player(from), me), &payload)?;
                if let Some(number) = post::number(&payload).filter(|_| reliable) {
                    let latest = self.latest.insert(from, number);
                    ensure!(
                        latest < Some(number),
                        Delivery,
                        "letter {number} came after {latest:?}"
                    );
                }
            }
            Event::Data(data) => post.read(
                &self.life,
                (Address::Player(data.from), me),
                data.payload.as_bytes(),
            )?,
            // Nobody is away for long enough to excuse one.
            Event::Gap { from } if post.holders.contains_key(&from) => {
                return Err(broken!(
                    Delivery,
                    "{} missed letters from {from}",
                    self.life.name()
                ));
            }
            Event::Closed(CloseReason::NoSeat {
                code: ErrorCode::RoomSessionIncompatible,
                ..
            }) => _ = post.barred.insert(self.life.actor),
            Event::Room(_) => {}
            event => io.note(|| format!("{event:?}")),
        }
        Ok(())
    }
}

impl Node for Holder {
    fn handle(&mut self, io: &mut Io<'_>, input: Input<'_>) -> Verdict {
        self.player.handle(io, input)?;
        while let Some(event) = self.player.client.poll_event() {
            self.handle_event(io, event)?;
        }
        Ok(())
    }

    fn poll_timeout(&self) -> Option<Time> {
        self.player.poll_timeout()
    }
}

impl Program for Holder {
    fn act(&mut self, io: &mut Io<'_>, act: Act) {
        let (now, client) = (io.now, &mut self.player.client);
        match act {
            Act::Quit => client.close(now),
            Act::CallRoll if is_astray(&self.life, client.room()) => client.close(now),
            // A refusal is an answer like any other.
            _ => _ = self.try_act(now, io.dice(), act),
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
