//! Keeps a session between the host and each of its peers.
//!
//! The layer above numbers its packets from a session's start, so both ends must start together, and
//! no packet may cross from one session into the next. The host therefore gives each session a number.
//! A message on [`CHANNEL`] is that number, with [`FROM_HOST`] if the host sends it, and then:
//!
//! | Sent | Rest |
//! |---|---|
//! | Unreliably | A packet |
//! | Reliably | [`OPEN`], from the host; or [`CLOSE`] and a reason, from either end |

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::time::Instant;

use aeronet_io::Session;
use aeronet_io::bytes::{Buf, Bytes};
use aeronet_io::connection::{DROP_DISCONNECT_REASON, DisconnectReason, Disconnected};
use aeronet_io::packet::{IP_MTU, RecvPacket};
use aeronet_io::server::{Close, Server};
use bevy_ecs::prelude::*;
use bevy_ecs::system::SystemState;
use bevy_ecs::world::DeferredWorld;

use crate::crossplay::{Event, SendOptions, To};
use crate::{CHANNEL, HostSession, LocalPlayer, PeerId, RoomError, RoomEvent, RoomServer, Uuid};

/// When two players swap roles, each may give its session the same number. This bit tells them apart.
const FROM_HOST: u8 = 0x80;
const OPEN: u8 = 0;
const CLOSE: u8 = 1;

#[derive(Default, Resource)]
pub struct Sessions {
    me: Option<Uuid>,
    host: Option<Uuid>,
    peers: BTreeSet<Uuid>,
    server: Option<Entity>,
    /// With the first byte of what this end sends in each.
    open: BTreeMap<Uuid, (u8, Entity)>,
    /// Sessions that a peer has opened. One may come ahead of the news that the peer is the host.
    offers: BTreeMap<Uuid, u8>,
    last_number: u8,
    /// The layer above resets itself only in a frame with no server and no session with a host. So
    /// once either has closed, the next events wait for the next frame.
    is_resetting: bool,
}

type Receiving<'w, 's> = (
    ResMut<'w, LocalPlayer>,
    Res<'w, Sessions>,
    Query<'w, 's, &'static mut Session>,
);

pub fn poll(world: &mut World, receiving: &mut SystemState<Receiving<'static, 'static>>) {
    let now = Instant::now();
    let player = world.get_resource_mut::<LocalPlayer>();
    if player.is_none_or(|mut player| std::mem::take(&mut player.is_new)) {
        return end(world);
    }
    if std::mem::take(&mut world.resource_mut::<Sessions>().is_resetting) {
        follow_host(world, now);
    }
    while let Ok(receiving) = receiving.get_mut(world)
        && !receiving.1.is_resetting
    {
        match receive(receiving, now) {
            Ok(None) => break,
            Ok(Some(Event::Message {
                from,
                channel: CHANNEL,
                payload,
                ..
            })) => handle_control(world, now, from, &payload),
            Ok(Some(event)) => {
                handle_event(world, now, &event);
                world.write_message(RoomEvent(event));
            }
            Err(error) => {
                world.remove_resource::<LocalPlayer>();
                end(world);
                world.write_message(RoomError(error));
            }
        }
    }
}

/// Gives packets to their sessions, up to the next event that is not one.
fn receive(receiving: Receiving<'_, '_>, recv_at: Instant) -> io::Result<Option<Event>> {
    let (mut player, sessions, mut entities) = receiving;
    loop {
        let (from, mut payload) = match player.poll()? {
            Some(Event::Message {
                from,
                channel: CHANNEL,
                reliable: false,
                payload,
            }) => (from, Bytes::from(payload)),
            event => return Ok(event),
        };
        if let Some(&(number, entity)) = sessions.open.get(&from)
            && payload.try_get_u8() == Ok(number ^ FROM_HOST)
            && let Ok(session) = entities.get_mut(entity).map(Mut::into_inner)
        {
            session.stats.packets_recv += 1;
            session.stats.bytes_recv += payload.len();
            session.recv.push(RecvPacket { recv_at, payload });
        }
    }
}

fn handle_control(world: &mut World, now: Instant, from: Uuid, message: &[u8]) {
    let mut sessions = world.resource_mut::<Sessions>();
    match *message {
        [number, OPEN] => {
            sessions.offers.insert(from, number);
            if sessions.host == Some(from) {
                disconnect(world, from, "the host opened a new session");
                follow_host(world, now);
            }
        }
        [number, CLOSE, ref reason @ ..] => {
            sessions
                .offers
                .retain(|&id, &mut it| (id, it) != (from, number));
            if sessions
                .open
                .get(&from)
                .is_some_and(|it| it.0 == number ^ FROM_HOST)
            {
                // Another player wrote it, and it may go to a log.
                let reason = String::from_utf8_lossy(reason).replace(char::is_control, " ");
                disconnect(world, from, &reason);
            }
        }
        _ => {}
    }
}

fn handle_event(world: &mut World, now: Instant, event: &Event) {
    let mut sessions = world.resource_mut::<Sessions>();
    match *event {
        Event::Joined { me, .. } => sessions.me = Some(me),
        Event::HostChanged(host) if sessions.host != Some(host) => {
            close_all(world, "the host changed");
            world.resource_mut::<Sessions>().host = Some(host);
            follow_host(world, now);
        }
        Event::PeerJoined(peer) | Event::PeerBack(peer) => {
            sessions.peers.insert(peer);
            open_as_host(world, now, peer);
        }
        // Either end is a new process, or had lost its seat.
        Event::Gap { from: peer } if sessions.server.is_some() => {
            disconnect(world, peer, "a player restarted");
            open_as_host(world, now, peer);
        }
        Event::PeerLeft(peer) => {
            sessions.peers.remove(&peer);
            sessions.offers.remove(&peer);
            disconnect(world, peer, "the player left the room");
        }
        Event::Closed(ref reason) => {
            world.remove_resource::<LocalPlayer>();
            close_all(world, &reason.to_string());
        }
        _ => {}
    }
}

/// Opens the server if this player is the host, or else the session that the host has offered.
fn follow_host(world: &mut World, now: Instant) {
    let mut sessions = world.resource_mut::<Sessions>();
    let Some(host) = sessions.host.filter(|_| !sessions.is_resetting) else {
        return;
    };
    if let Some(number) = sessions.offers.remove(&host) {
        let entity = world.spawn(HostSession).id();
        open(world, now, host, number ^ FROM_HOST, entity);
    } else if sessions.me == Some(host) && sessions.server.is_none() {
        let peers = sessions.peers.clone();
        let server = world.spawn((RoomServer, Server::new(now))).id();
        world.resource_mut::<Sessions>().server = Some(server);
        for peer in peers {
            open_as_host(world, now, peer);
        }
    }
}

fn open_as_host(world: &mut World, now: Instant, peer: Uuid) {
    let sessions = world.resource::<Sessions>();
    // The game may have closed the server.
    if let Some(server) = sessions.server.filter(|&it| world.get_entity(it).is_ok())
        && !sessions.open.contains_key(&peer)
    {
        let number = sessions.last_number.wrapping_add(1) | FROM_HOST;
        world.resource_mut::<Sessions>().last_number = number;
        send_control(&mut world.into(), peer, &[number, OPEN]);
        let entity = world.spawn(ChildOf(server)).id();
        open(world, now, peer, number, entity);
    }
}

fn open(world: &mut World, now: Instant, peer: Uuid, number: u8, entity: Entity) {
    (world.resource_mut::<Sessions>().open).insert(peer, (number, entity));
    (world.entity_mut(entity)).insert((PeerId(peer), Session::new(now, IP_MTU)));
}

/// Ends a session whose other end needs no telling.
fn disconnect(world: &mut World, peer: Uuid, reason: &str) {
    let mut sessions = world.resource_mut::<Sessions>();
    if let Some((_, entity)) = sessions.open.remove(&peer) {
        sessions.is_resetting |= sessions.server.is_none();
        let reason = DisconnectReason::by_peer(reason);
        world.trigger(Disconnected { entity, reason });
        world.flush();
    }
}

fn close_all(world: &mut World, reason: &str) {
    let mut sessions = world.resource_mut::<Sessions>();
    if let Some(server) = sessions.server.take() {
        sessions.is_resetting = true;
        world.trigger(Close::new(server, reason));
        world.flush();
    } else if let Some(host) = sessions.host {
        disconnect(world, host, reason);
    }
}

/// Forgets a player that is gone.
fn end(world: &mut World) {
    if world.resource::<Sessions>().me.is_some() {
        close_all(world, "left the room");
        *world.resource_mut::<Sessions>() = Sessions::default();
    }
}

pub fn on_disconnected(event: On<Disconnected>, mut world: DeferredWorld) {
    let reason = match &event.reason {
        DisconnectReason::ByUser(reason) | DisconnectReason::ByPeer(reason) => reason.clone(),
        DisconnectReason::ByError(error) => error.to_string(),
    };
    send_close(&mut world, event.entity, &reason);
}

pub fn on_despawn(event: On<Remove, PeerId>, mut world: DeferredWorld) {
    send_close(&mut world, event.entity, DROP_DISCONNECT_REASON);
}

/// Tells the other end of a session that this end has closed it.
fn send_close(world: &mut DeferredWorld<'_>, entity: Entity, reason: &str) {
    if let Some(&PeerId(peer)) = world.get(entity)
        && let Some((number, _)) = world.resource_mut::<Sessions>().open.remove(&peer)
    {
        send_control(world, peer, &[&[number, CLOSE], reason.as_bytes()].concat());
    }
}

fn send_control(world: &mut DeferredWorld<'_>, peer: Uuid, message: &[u8]) {
    if let Some(mut player) = world.get_resource_mut::<LocalPlayer>() {
        // It is refused if either player is leaving, and the other then hears of that.
        let options = SendOptions::RELIABLE.on_channel(CHANNEL);
        _ = player.send(To::Player(peer), options, message);
    }
}

pub fn flush(
    mut player: If<ResMut<LocalPlayer>>,
    sessions: Res<Sessions>,
    mut entities: Query<&mut Session>,
    mut message: Local<Vec<u8>>,
) {
    let options = SendOptions::UNRELIABLE.on_channel(CHANNEL);
    for (&peer, &(number, entity)) in &sessions.open {
        let Ok(session) = entities.get_mut(entity).map(Mut::into_inner) else {
            continue;
        };
        for packet in session.send.drain(..) {
            session.stats.packets_sent += 1;
            session.stats.bytes_sent += packet.len();
            message.clear();
            message.push(number);
            message.extend_from_slice(&packet);
            // A refusal is a loss, which the layer above repairs.
            _ = player.send(To::Player(peer), options, &message);
        }
    }
    player.flush();
}
