//! A player's events, as C sees them.

use std::io;

use lanternfish_core::crossplay::{Event, RoomView};
use lanternfish_core::rooms::wire::Uuid;
use serde_json::Value;

use super::Driver;
use super::members::Members;
use crate::event::LfEventKind as Kind;
use crate::output::{Described, id_text};
use crate::reason::LfReason;
use crate::room;
use crate::status::Outcome;

pub(super) fn describe(event: Event, room: Option<&RoomView>, members: &mut Members) -> Described {
    if let Event::PlayerLeft(id) | Event::SpectatorLeft(id) = event {
        members.note_departure(id, room);
    }
    let (mut out, mut data) = (Kind::Message.bare(), Vec::new());
    let mut put = |text: String| data = text.into();
    let name = |id: Uuid| {
        let name = room.and_then(|room| room::name(room, id));
        name.unwrap_or_default().to_owned()
    };
    let (kind, about) = match event {
        Event::Message {
            from,
            channel,
            reliable,
            payload,
        } => {
            (out.channel, out.reliable, data) = (channel, reliable, payload);
            (Kind::Message, Some(from))
        }
        Event::Data(game_data) => {
            let from = game_data.from;
            (out, data) = room::describe_data(game_data)?;
            (out.kind, Some(from))
        }
        Event::Room(message) => return room::describe_other(&message),
        Event::Gap { from } => (Kind::Gap, Some(from)),
        Event::Joined { me, code } => {
            put(code);
            (Kind::Joined, Some(me))
        }
        Event::Interrupted => (Kind::Interrupted, None),
        Event::ServerRestarting => (Kind::ServerRestarting, None),
        Event::ServerDraining { deadline_ms } => {
            out.deadline_ms = deadline_ms;
            (Kind::ServerDraining, None)
        }
        Event::PathChanged(path) => {
            put(path.map(|path| path.to_string()).unwrap_or_default());
            out.path = path.into();
            (Kind::PathChanged, None)
        }
        Event::PeerPathChanged { peer, path } => {
            out.peer_path = path.into();
            (Kind::PeerPathChanged, Some(peer))
        }
        Event::PeerJoined(id) => {
            put(name(id));
            (Kind::PeerJoined, Some(id))
        }
        Event::PlayerJoined(id) => {
            put(name(id));
            (Kind::PlayerJoined, Some(id))
        }
        Event::SpectatorJoined(id) => {
            put(name(id));
            (Kind::SpectatorJoined, Some(id))
        }
        Event::PeerAway(id) => (Kind::PeerAway, Some(id)),
        Event::PeerBack(id) => (Kind::PeerBack, Some(id)),
        Event::PeerRestarted(id) => (Kind::PeerRestarted, Some(id)),
        Event::PeerLeft(id) => (Kind::PeerLeft, Some(id)),
        Event::PlayerLeft(id) => (Kind::PlayerLeft, Some(id)),
        Event::SpectatorLeft(id) => (Kind::SpectatorLeft, Some(id)),
        Event::HostChanged(id) => (Kind::HostChanged, Some(id)),
        Event::HostSuspended => (Kind::HostSuspended, None),
        Event::HostResumed => (Kind::HostResumed, None),
        Event::AuthorityChanged(id) => (Kind::AuthorityChanged, id),
        Event::Checkpoint(state) => {
            put(state.as_str().into());
            (Kind::Checkpoint, None)
        }
        Event::ReadyChanged { player, ready } => {
            out.ready = ready;
            (Kind::ReadyChanged, Some(player))
        }
        Event::Started => (Kind::Started, None),
        Event::Ended => (Kind::Ended, None),
        Event::PropertiesChanged(changes) => {
            put(Value::Object(changes).to_string());
            (Kind::PropertiesChanged, None)
        }
        Event::PlayerPropertiesChanged { player, changes } => {
            put(Value::Object(changes).to_string());
            (Kind::PlayerPropertiesChanged, Some(player))
        }
        Event::OptionsChanged => (Kind::OptionsChanged, None),
        Event::CodeChanged(code) => {
            put(code);
            (Kind::CodeChanged, None)
        }
        Event::Response { request, result } => {
            if let Err(error) = result {
                put(error.to_string());
                out.reason = (&error).into();
            }
            out.request = request.0;
            (Kind::Response, None)
        }
        Event::ConnectTokenNeeded => (Kind::TokenNeeded, None),
        Event::Closed(reason) => return Kind::Closed.because((&reason).into(), reason),
        _ => return None,
    };
    (out.kind, out.player) = (kind, id_text(about));
    out.member = about.map_or(0, |id| members.handle(id));
    Some((out, data))
}

/// `Player` reports a server that it cannot reach as an error, to give the cause. In C that is an event,
/// as every other end is.
pub(super) fn describe_failure(error: io::Error, driver: &mut Driver) -> Outcome<Described> {
    let reason = driver.request(|client, _| client.close_reason().map(LfReason::from));
    match (reason, error.kind()) {
        (_, io::ErrorKind::NotConnected) | (None, _) => Err(error.into()),
        (Some(reason), _) => Ok(Kind::Closed.because(reason, error)),
    }
}
