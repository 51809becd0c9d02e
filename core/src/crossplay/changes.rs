//! The events that tell one state of a room from the next. They are the same whether the change came
//! as news or in the snapshot after an outage.

use std::sync::Arc;

use serde_json::Value;

use super::Event;
use super::inbox::Inbox;
use crate::rooms::RoomView;
use crate::rooms::wire::{Properties, RelayPeer, RoomInfo, Uuid};

/// With no `old`, only the peers are news.
pub(super) fn report(old: Option<&RoomView>, new: &RoomView, events: &mut Inbox) {
    let lobby_before = old.unwrap_or(new);
    report_players(lobby_before, new, events);
    report_peers(old.map_or(&[], peers), new, events);
    report_properties(lobby_before, new, events);
    report_lobby(lobby_before, new, events);
}

fn peers(room: &RoomView) -> &[RelayPeer] {
    (room.relay_roster.as_ref()).map_or(&[], |roster| &roster.peers)
}

fn report_players(old: &RoomView, new: &RoomView, events: &mut Inbox) {
    let left = old.players.iter().filter(|it| new.player(it.id).is_none());
    events.extend(left.map(|it| Event::PlayerLeft(it.id)));
    for player in &new.players {
        let before = old.player(player.id);
        events.extend(before.is_none().then_some(Event::PlayerJoined(player.id)));
        if before.is_some_and(|it| it.is_ready) != player.is_ready {
            let (player, ready) = (player.id, player.is_ready);
            events.push(Event::ReadyChanged { player, ready });
        }
    }
    let only_in = |room: &RoomView, other: &RoomView| -> Vec<Uuid> {
        let ids = room.spectators.iter().map(|it| it.id);
        ids.filter(|&id| other.spectators.iter().all(|it| it.id != id))
            .collect()
    };
    events.extend(only_in(old, new).into_iter().map(Event::SpectatorLeft));
    events.extend(only_in(new, old).into_iter().map(Event::SpectatorJoined));
}

fn report_peers(old: &[RelayPeer], room: &RoomView, events: &mut Inbox) {
    let new = peers(room);
    if old == new {
        return;
    }
    let find = |peers: &[RelayPeer], id| peers.iter().find(|it| it.player_id == id).copied();
    let left = old.iter().filter(|it| find(new, it.player_id).is_none());
    events.extend(left.map(|it| Event::PeerLeft(it.player_id)));
    for peer in new.iter().filter(|peer| peer.player_id != room.me) {
        let (id, before) = (peer.player_id, find(old, peer.player_id));
        events.extend(before.is_none().then_some(Event::PeerJoined(id)));
        match (before.is_some_and(|it| it.away), peer.away) {
            (false, true) => events.push(Event::PeerAway(id)),
            (true, false) => events.push(Event::PeerBack(id)),
            _ => {}
        }
        let has_restarted = before.is_some_and(|it| it.epoch != peer.epoch);
        events.extend(has_restarted.then_some(Event::PeerRestarted(id)));
    }
}

fn report_lobby(old: &RoomView, new: &RoomView, events: &mut Inbox) {
    if old.code != new.code {
        events.push(Event::CodeChanged(new.code.clone()));
    }
    if old.authority() != new.authority() {
        events.push(Event::AuthorityChanged(new.authority()));
    }
    let options = |it: &RoomInfo| (it.public, it.locked, it.late_joins);
    if options(&old.info) != options(&new.info) || old.info.listed != new.info.listed {
        events.push(Event::OptionsChanged);
    }
    // An outage may hide the end of one match and the start of the next.
    let is_another_match = old.info.matches != new.info.matches;
    let has_started = is_another_match || new.started && !old.started;
    events.extend((old.started && (is_another_match || !new.started)).then_some(Event::Ended));
    events.extend(has_started.then_some(Event::Started));
    events.extend((has_started && !new.started).then_some(Event::Ended));
}

fn report_properties(old: &RoomView, new: &RoomView, events: &mut Inbox) {
    events.extend(difference(&old.properties, &new.properties).map(Event::PropertiesChanged));
    for (&player, member) in &new.members {
        let before = old.member(player);
        let changes = before.and_then(|it| difference(&it.properties, &member.properties));
        events.extend(changes.map(|changes| Event::PlayerPropertiesChanged { player, changes }));
    }
}

fn difference(old: &Arc<Properties>, new: &Arc<Properties>) -> Option<Properties> {
    if Arc::ptr_eq(old, new) {
        return None;
    }
    let removed = old.keys().filter(|&key| !new.contains_key(key));
    let written = new
        .iter()
        .filter(|&(key, value)| old.get(key) != Some(value));
    let changes = removed.map(|key| (key, &Value::Null)).chain(written);
    let changes = Properties::from_iter(changes.map(|(key, value)| (key.clone(), value.clone())));
    (!changes.is_empty()).then_some(changes)
}
