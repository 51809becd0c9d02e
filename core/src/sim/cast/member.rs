//! A game on the rooms client.

use std::collections::BTreeMap;

use super::post::{self, Address, Medium};
use super::{Act, GAME, Life, Program};
use crate::Time;
use crate::rooms::wire::{
    ConnectionInfo, Delivery, DirectEndpoint, Encoding, ErrorCode, GameData, JoinAsSpectator,
    JoinRoom, Moderation, ServerMessage, Topology, Transport, Uuid,
};
use crate::rooms::{ClientConfig, ClientError, ClientEvent, RoomView};
use crate::sim::check::{Verdict, ensure};
use crate::sim::dice::Dice;
use crate::sim::node::{Input, Io, Node, RoomsPeer};

/// MessagePack's `bin`, which has no JSON form.
const UNREADABLE: &[u8] = &[0xC4, 0];

/// What a rooms client negotiates, and whether it only watches.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::sim) struct Abilities {
    pub version: u16,
    pub encoding: Encoding,
    pub topology: Topology,
    pub transport: Transport,
    pub spectator: bool,
}

pub(super) struct Member {
    life: Life,
    peer: RoomsPeer,
    abilities: Abilities,
    /// Each sender's latest reliable letter, since both were last seen to join.
    latest: BTreeMap<Uuid, usize>,
}

pub(super) fn join_request(life: &Life) -> JoinRoom {
    JoinRoom {
        room_code: Some(life.room_code()),
        max_players: Some(100),
        ..JoinRoom::create(GAME, &life.name())
    }
}

/// A new code or a restart can leave a group in two rooms. The one that its code leads to counts.
pub(super) fn is_astray(life: &Life, room: Option<&RoomView>) -> bool {
    room.is_some_and(|room| life.post().rooms.get(&life.group) != Some(&room.id))
}

pub(super) fn pick_player(dice: &mut Dice, room: &RoomView) -> Uuid {
    let player = room.players.get(dice.below(room.players.len() + 1));
    player.map_or(Uuid::nil(), |player| player.id)
}

pub(super) fn pick_moderation(dice: &mut Dice, player_id: Uuid) -> Moderation {
    match dice.below(6) {
        0 => Moderation::KickPlayer { player_id },
        1 => Moderation::BanPlayer { player_id },
        2 => Moderation::RegenerateRoomCode,
        _ => Moderation::TransferAuthority { player_id },
    }
}

impl Member {
    pub fn new(io: &mut Io<'_>, life: Life, abilities: Abilities) -> Self {
        let mut config = ClientConfig::new(GAME);
        (config.protocol_version, config.encoding) = (abilities.version, abilities.encoding);
        config.topologies = vec![abilities.topology, abilities.topology.min(Topology::Host)];
        config.transports = vec![abilities.transport];
        let peer = RoomsPeer::new(config, io.dice());
        let mut member = Self {
            life,
            peer,
            abilities,
            latest: BTreeMap::new(),
        };
        member.enter(abilities.spectator);
        member
    }

    fn enter(&mut self, as_spectator: bool) {
        let join = join_request(&self.life);
        // It fails only if a request is under way.
        _ = match as_spectator {
            false => self.peer.client.join(join),
            true => self.peer.client.spectate(JoinAsSpectator {
                game_name: join.game_name,
                room_code: self.life.room_code(),
                spectator_name: join.player_name,
                password: None,
            }),
        };
    }

    fn send(
        &mut self,
        me: Uuid,
        delivery: Delivery,
        binary: bool,
        padding: usize,
    ) -> Result<(), ClientError> {
        let reliable = delivery == Delivery::Reliable;
        let letter = self.life.post().write(
            &self.life,
            Address::Player(me),
            Medium::Room,
            reliable,
            padding,
        );
        match rmp_serde::to_vec(&letter)
            .ok()
            .filter(|_| binary && reliable)
        {
            Some(bytes) => self.peer.client.send_message_pack(&bytes),
            None => self
                .peer
                .client
                .send_json(&format!("\"{letter}\""), delivery),
        }
    }

    fn try_act(&mut self, dice: &mut Dice, act: Act) -> Result<(), ClientError> {
        let client = &mut self.peer.client;
        let room = client
            .room()
            .filter(|room| !room.spectating && client.is_connected());
        let room = room.ok_or(ClientError::NotInRoom)?;
        let (me, other, is_authority) = (
            room.me,
            pick_player(dice, room),
            room.authority() == Some(room.me),
        );
        let binary = self.abilities.encoding == Encoding::MessagePack;
        match act {
            Act::Chat(..) if binary && dice.one_in(8) => client.send_message_pack(UNREADABLE),
            Act::Chat(..) => {
                let classes = [
                    Delivery::Reliable,
                    Delivery::Latest(dice.below(2) as u32),
                    Delivery::Volatile,
                ];
                self.send(
                    me,
                    dice.pick(&classes),
                    binary,
                    dice.pick(&[0, 0, 100, 1500]),
                )
            }
            Act::CallRoll => self.send(me, Delivery::Reliable, binary, 0),
            Act::Ready => {
                let endpoint = DirectEndpoint {
                    host: "game.test".into(),
                    port: dice.below(4) as u16,
                };
                client.provide_connection_info(ConnectionInfo::Direct(endpoint))?;
                client.set_ready(true)
            }
            Act::Start => client.start_game(),
            Act::ToggleAuthority => client.request_authority(!is_authority),
            Act::Moderate => client.moderate(pick_moderation(dice, other)),
            Act::Signal => {
                client.report_transport(self.abilities.transport, dice.one_in(2))?;
                client.signal(other, r#"{"Offer":"sdp"}"#.parse()?)
            }
            _ => Ok(()),
        }
    }

    fn handle_message(&mut self, message: ServerMessage) {
        use ServerMessage::*;
        match message {
            RoomJoined(snapshot) => self.note_room(snapshot.room_id),
            SpectatorJoined(snapshot) => self.note_room(snapshot.room_id),
            PlayerLeft { player_id, .. } => _ = self.latest.remove(&player_id),
            RoomJoinFailed {
                error_code: ErrorCode::RoomSessionIncompatible,
                ..
            } => self.enter(true),
            SpectatorJoinFailed { .. } if self.abilities.spectator => self.enter(false),
            RoomJoinFailed { .. } | SpectatorJoinFailed { .. } => self.peer.client.close(),
            RoomLeft | SpectatorLeft { .. } | ReconnectionFailed { .. } => {
                self.latest.clear();
                self.enter(self.abilities.spectator);
            }
            _ => {}
        }
    }

    fn note_room(&self, room: Uuid) {
        self.life.post().rooms.insert(self.life.group, room);
    }

    /// While both stay connected, no reliable letter is skipped.
    fn read(&mut self, data: &GameData<'_>) -> Verdict {
        let (payload, mut post) = (data.payload.as_bytes(), self.life.post());
        let me = self.peer.client.room().map_or(Uuid::nil(), |room| room.me);
        post.read(
            &self.life,
            (Address::Player(data.from), Address::Player(me)),
            payload,
        )?;
        if let Some(number) = post::number(payload).filter(|&number| post.is_reliable(number))
            && let Some(latest) = self.latest.insert(data.from, number)
        {
            let is_next = post.reliable_before(number) == Some(latest);
            ensure!(
                is_next,
                Delivery,
                "{} got letter {number} after {latest}",
                self.life.name()
            );
        }
        Ok(())
    }
}

impl Node for Member {
    fn handle(&mut self, io: &mut Io<'_>, input: Input<'_>) -> Verdict {
        self.peer.handle(io, input)?;
        while let Some(data) = self.peer.inbox.pop_front() {
            self.read(&data)?;
        }
        while let Some(event) = self.peer.client.poll_event() {
            match event {
                ClientEvent::Message(message) => self.handle_message(message),
                ClientEvent::Connected => {
                    self.latest.clear();
                    self.enter(self.abilities.spectator);
                }
                event => io.note(|| format!("{event:?}")),
            }
        }
        self.peer.handle(io, Input::Poke)
    }

    fn poll_timeout(&self) -> Option<Time> {
        self.peer.poll_timeout()
    }
}

impl Program for Member {
    fn act(&mut self, io: &mut Io<'_>, act: Act) {
        let client = &mut self.peer.client;
        // A refusal is an answer like any other.
        match act {
            Act::Quit => client.close(),
            Act::ChangeRoom => _ = client.leave(),
            Act::CallRoll if is_astray(&self.life, client.room()) => client.close(),
            _ => _ = self.try_act(io.dice(), act),
        }
    }

    fn is_playing(&self) -> bool {
        self.peer.client.is_connected() && self.peer.client.room().is_some()
    }

    fn is_silent(&self) -> bool {
        self.peer.client.room().is_some_and(|room| room.spectating)
    }

    fn is_over(&self) -> bool {
        self.peer.client.is_closed()
    }
}
