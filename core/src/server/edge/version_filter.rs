//! The version filter: every message passes here, and leaves in the form that its recipient can read.
//!
//! Rooms fill in the fields of every version. `lowest_level` names each message, so a new one does not
//! compile until it has been given its place.

use crate::rooms::wire::{GameData, Player, ProtocolInfo, ServerMessage, Snapshot, Spectator};
use crate::server::messages::ProtocolLevel;

/// `None` if the message is not for this level at all.
pub(crate) fn message(mut message: ServerMessage, level: ProtocolLevel) -> Option<ServerMessage> {
    (level >= lowest_level(&message)).then(|| {
        trim(&mut message, level);
        message
    })
}

#[inline]
pub(crate) fn game_data<'a>(data: &GameData<'a>, level: ProtocolLevel) -> GameData<'a> {
    let v3 = level >= ProtocolLevel::V3;
    GameData {
        stamp: data.stamp.filter(|_| v3),
        delivery: data.delivery.filter(|_| v3),
        ..data.clone()
    }
}

fn lowest_level(message: &ServerMessage) -> ProtocolLevel {
    use ServerMessage::*;
    match message {
        Authenticated { .. }
        | ProtocolInfo(_)
        | AuthenticationError { .. }
        | RoomJoined(_)
        | RoomJoinFailed { .. }
        | Reconnected(_)
        | ReconnectionFailed { .. }
        | RoomLeft
        | Pong
        | PlayerJoined { .. }
        | PlayerLeft { .. }
        | PlayerReconnected { .. }
        | GameData { .. }
        | AuthorityChanged { .. }
        | AuthorityResponse { .. }
        | LobbyStateChanged { .. }
        | GameStarting { .. }
        | Error { .. }
        | SpectatorJoined(_)
        | SpectatorJoinFailed { .. }
        | SpectatorLeft { .. }
        | NewSpectatorJoined { .. }
        | SpectatorDisconnected { .. } => ProtocolLevel::V2,
        SessionPlan(_)
        | Signal { .. }
        | PeerTransportStatus { .. }
        | NewPeer { .. }
        | DeliveryReport { .. }
        | GoingAway { .. }
        | RoomOperationResult { .. }
        | OperationFailed { .. }
        | PlayerKicked { .. }
        | PlayerBanned { .. }
        | PlayerUnbanned { .. }
        | AuthorityTransferred { .. }
        | RoomCodeRegenerated { .. }
        | RoomAccessUpdated { .. } => ProtocolLevel::V3,
        RelayTicket(_)
        | RelayRoster(_)
        | LinkPlan(_)
        | RoomState { .. }
        | HeartbeatRequest
        | HeartbeatAck { .. }
        | Response { .. }
        | Lobby(_)
        | MemberInfo(_)
        | RoomInfo(_)
        | PropertiesChanged { .. }
        | RoomList { .. }
        | RoomListFailed { .. } => ProtocolLevel::Crossplay,
    }
}

/// Removes the fields that belong to the other version.
fn trim(message: &mut ServerMessage, level: ProtocolLevel) {
    use ServerMessage::*;
    let v2 = level == ProtocolLevel::V2;
    match message {
        ProtocolInfo(info) if v2 => trim_protocol_info(info),
        RoomJoined(snapshot) | Reconnected(snapshot) => trim_snapshot(snapshot, level),
        SpectatorJoined(snapshot) => {
            trim_players(&mut snapshot.current_players, v2);
            trim_spectators(&mut snapshot.current_spectators, v2);
        }
        SpectatorLeft {
            current_spectators, ..
        } => trim_spectators(current_spectators, v2),
        PlayerJoined { player } => trim_players([player], v2),
        PlayerReconnected { epoch, player, .. } => {
            epoch.take_if(|_| v2);
            trim_players([player], v2);
        }
        PlayerLeft {
            epoch, final_seq, ..
        } if v2 => (*epoch, *final_seq) = (None, None),
        NewSpectatorJoined {
            spectator_count, ..
        }
        | SpectatorDisconnected {
            spectator_count, ..
        } if v2 => {
            *spectator_count = None;
        }
        NewSpectatorJoined {
            spectator,
            current_spectators,
            ..
        } => {
            trim_spectators([spectator], v2);
            current_spectators.clear();
        }
        SpectatorDisconnected {
            current_spectators, ..
        } => current_spectators.clear(),
        RoomOperationResult { result, .. } => trim(result, level),
        _ => {}
    }
}

fn trim_protocol_info(info: &mut ProtocolInfo) {
    let all = std::mem::take(info);
    *info = ProtocolInfo {
        platform: all.platform,
        sdk_version: all.sdk_version,
        capabilities: all.capabilities,
        game_data_formats: all.game_data_formats,
        player_name_rules: all.player_name_rules,
        ..ProtocolInfo::default()
    };
}

fn trim_snapshot(snapshot: &mut Snapshot, level: ProtocolLevel) {
    let v2 = level == ProtocolLevel::V2;
    trim_players(&mut snapshot.current_players, v2);
    trim_spectators(&mut snapshot.current_spectators, v2);
    for event in snapshot.missed_events.iter_mut().flatten() {
        trim(event, level);
    }
    if v2 {
        snapshot.ice_servers.clear();
        snapshot.sender_watermarks.clear();
        (snapshot.replay, snapshot.reconnection_token) = (None, None);
    }
}

fn trim_players<'a>(players: impl IntoIterator<Item = &'a mut Player>, v2: bool) {
    for player in players {
        if v2 {
            (player.epoch, player.seq) = (None, None);
        } else {
            (player.connected_at, player.connection_info) = (None, None);
        }
    }
}

fn trim_spectators<'a>(spectators: impl IntoIterator<Item = &'a mut Spectator>, v2: bool) {
    for spectator in spectators {
        spectator.connected_at.take_if(|_| !v2);
    }
}
