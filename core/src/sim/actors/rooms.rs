//! A game on the rooms client.

use std::collections::BTreeMap;

use super::messages::{self, Address, Via};
use super::{Command, GAME, Game, Process};
use crate::Time;
use crate::rooms::wire::{
    ConnectionInfo, Delivery, DirectEndpoint, Encoding, ErrorCode, GameData, JoinAsSpectator,
    JoinRoom, Moderation, ServerMessage, Topology, Transport, Uuid,
};
use crate::rooms::{ClientConfig, ClientError, ClientEvent, RoomView};
use crate::sim::check::{Verdict, ensure};
use crate::sim::program::{Context, Input, Program, RoomsPeer};
use crate::sim::random::Rng;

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

pub(super) struct RoomsGame {
    process: Process,
    peer: RoomsPeer,
    abilities: Abilities,
    /// Each sender's latest reliable message, since both were last seen to join.
    latest: BTreeMap<Uuid, usize>,
}

pub(super) fn join_request(process: &Process) -> JoinRoom {
    JoinRoom {
        room_code: Some(process.room_code()),
        max_players: Some(100),
        ..JoinRoom::create(GAME, &process.name())
    }
}

/// A new code or a restart can leave a group in two rooms. The one that its code leads to counts.
pub(super) fn is_in_stale_room(process: &Process, room: Option<&RoomView>) -> bool {
    let current = process.log().rooms.get(&process.group).copied();
    room.zip(current)
        .is_some_and(|(room, current)| room.id != current)
}

pub(super) fn pick_player(rng: &mut Rng, room: &RoomView) -> Uuid {
    let player = room.players.get(rng.below(room.players.len() + 1));
    player.map_or(Uuid::nil(), |player| player.id)
}

pub(super) fn pick_moderation(rng: &mut Rng, player_id: Uuid) -> Moderation {
    match rng.below(6) {
        0 => Moderation::KickPlayer { player_id },
        1 => Moderation::BanPlayer { player_id },
        2 => Moderation::RegenerateRoomCode,
        _ => Moderation::TransferAuthority { player_id },
    }
}

impl RoomsGame {
    pub fn new(cx: &mut Context<'_>, process: Process, abilities: Abilities) -> Self {
        let mut config = ClientConfig::new(GAME);
        (config.protocol_version, config.encoding) = (abilities.version, abilities.encoding);
        config.topologies = vec![abilities.topology, abilities.topology.min(Topology::Host)];
        config.transports = vec![abilities.transport];
        let peer = RoomsPeer::new(config, cx.rng());
        let mut game = Self {
            process,
            peer,
            abilities,
            latest: BTreeMap::new(),
        };
        game.enter(abilities.spectator);
        game
    }

    fn enter(&mut self, as_spectator: bool) {
        let join = join_request(&self.process);
        // It fails only if a request is under way.
        _ = match as_spectator {
            false => self.peer.client.join(join),
            true => self.peer.client.spectate(JoinAsSpectator {
                game_name: join.game_name,
                room_code: self.process.room_code(),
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
        let message = self.process.log().write(
            &self.process,
            Address::Player(me),
            Via::Room,
            reliable,
            padding,
        );
        match rmp_serde::to_vec(&message)
            .ok()
            .filter(|_| binary && reliable)
        {
            Some(bytes) => self.peer.client.send_message_pack(&bytes),
            None => self
                .peer
                .client
                .send_json(&format!("\"{message}\""), delivery),
        }
    }

    fn try_perform(&mut self, rng: &mut Rng, command: Command) -> Result<(), ClientError> {
        let client = &mut self.peer.client;
        let room = client
            .room()
            .filter(|room| !room.spectating && client.is_connected());
        let room = room.ok_or(ClientError::NotInRoom)?;
        let (me, other, is_authority) = (
            room.me,
            pick_player(rng, room),
            room.authority() == Some(room.me),
        );
        let binary = self.abilities.encoding == Encoding::MessagePack;
        match command {
            Command::Chat(..) if binary && rng.one_in(8) => client.send_message_pack(UNREADABLE),
            Command::Chat(..) => {
                let classes = [
                    Delivery::Reliable,
                    Delivery::Latest(rng.below(2) as u32),
                    Delivery::Volatile,
                ];
                self.send(me, rng.pick(&classes), binary, rng.pick(&[0, 0, 100, 1500]))
            }
            Command::Probe => self.send(me, Delivery::Reliable, binary, 0),
            Command::Ready => {
                let endpoint = DirectEndpoint {
                    host: "game.test".into(),
                    port: rng.below(4) as u16,
                };
                client.provide_connection_info(ConnectionInfo::Direct(endpoint))?;
                client.set_ready(true)
            }
            Command::Start => client.start_game(),
            Command::ToggleAuthority => client.request_authority(!is_authority),
            Command::Moderate => client.moderate(pick_moderation(rng, other)),
            Command::Signal => {
                client.report_transport(self.abilities.transport, rng.one_in(2))?;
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
        self.process.log().rooms.insert(self.process.group, room);
    }

    /// While both stay connected, no reliable message is skipped.
    fn read(&mut self, data: &GameData<'_>) -> Verdict {
        let (payload, mut log) = (data.payload.as_bytes(), self.process.log());
        let me = self.peer.client.room().map_or(Uuid::nil(), |room| room.me);
        log.read(
            &self.process,
            (Address::Player(data.from), Address::Player(me)),
            payload,
        )?;
        if let Some(number) = messages::number(payload).filter(|&number| log.is_reliable(number))
            && let Some(latest) = self.latest.insert(data.from, number)
        {
            let is_next = log.reliable_before(number) == Some(latest);
            ensure!(
                is_next,
                Delivery,
                "{} got message {number} after {latest}",
                self.process.name()
            );
        }
        Ok(())
    }
}

impl Program for RoomsGame {
    fn handle(&mut self, cx: &mut Context<'_>, input: Input<'_>) -> Verdict {
        self.peer.handle(cx, input)?;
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
                event => cx.note(|| format!("{event:?}")),
            }
        }
        self.peer.handle(cx, Input::Poke)
    }

    fn poll_timeout(&self) -> Option<Time> {
        self.peer.poll_timeout()
    }
}

impl Game for RoomsGame {
    fn perform(&mut self, cx: &mut Context<'_>, command: Command) {
        let client = &mut self.peer.client;
        // A refusal is an answer like any other.
        match command {
            Command::Quit => client.close(),
            Command::ChangeRoom => _ = client.leave(),
            Command::Probe if is_in_stale_room(&self.process, client.room()) => client.close(),
            _ => _ = self.try_perform(cx.rng(), command),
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
