//! What a connection has negotiated, and so what it may be sent.

use super::{Verdict, ensure};
use crate::Route;
use crate::rooms::wire::{
    Authenticate, CROSSPLAY, Encoding, Player, ProtocolInfo, ROOM_OPERATION_IDS, ServerMessage,
    Snapshot,
};

#[derive(Clone, Copy, Default)]
pub(super) struct Negotiated {
    pub v3: bool,
    pub binary: bool,
    pub crossplay: bool,
    operation_ids: bool,
}

impl Negotiated {
    pub fn of_route(route: Route, (lowest, highest): (u16, u16)) -> Self {
        let version = if route == Route::RoomsV3 {
            highest
        } else {
            lowest
        };
        Self {
            v3: version >= 3,
            ..Self::default()
        }
    }

    pub fn agree(
        &mut self,
        offer: &Authenticate,
        info: &ProtocolInfo,
        (lowest, highest): (u16, u16),
    ) -> Verdict {
        self.v3 = offer
            .protocol_version
            .map_or(self.v3, |version| version.clamp(lowest, highest) >= 3);
        let v3_fields = [
            info.protocol_version == Some(3),
            info.min_protocol_version.is_some(),
            info.max_protocol_version.is_some(),
            info.transports.is_some(),
            info.max_outbound_message_size.is_some(),
        ];
        ensure!(
            v3_fields == [self.v3; 5],
            Versions,
            "{info:?} answers {offer:?}"
        );
        let formats = &info.game_data_formats[..];
        let is_known = matches!(
            formats,
            [Encoding::Json] | [Encoding::Json, Encoding::MessagePack]
        );
        ensure!(is_known, OfficialClient, "the formats are {formats:?}");
        self.binary = formats.len() == 2 && offer.game_data_format == Some(Encoding::MessagePack);
        for (name, granted) in [
            (CROSSPLAY, &mut self.crossplay),
            (ROOM_OPERATION_IDS, &mut self.operation_ids),
        ] {
            *granted = info.capabilities.iter().any(|it| it == name);
            let asked = offer
                .requested_capabilities
                .iter()
                .flatten()
                .any(|it| it == name);
            ensure!(
                *granted == (asked && self.v3),
                Versions,
                "{name}: asked {asked}, granted {granted}"
            );
        }
        Ok(())
    }

    pub fn check(self, message: &ServerMessage) -> Verdict {
        let version = if self.v3 { 3 } else { 2 };
        ensure!(
            self.allow(message),
            Versions,
            "a v{version} connection got {message:?}"
        );
        Ok(())
    }

    fn allow(self, message: &ServerMessage) -> bool {
        use ServerMessage::*;
        let v3 = self.v3;
        match message {
            SessionPlan(_)
            | Signal { .. }
            | PeerTransportStatus { .. }
            | NewPeer { .. }
            | DeliveryReport { .. }
            | GoingAway { .. } => v3,
            RelayTicket(_)
            | RelayRoster(_)
            | RoomState { .. }
            | HeartbeatRequest
            | HeartbeatAck { .. }
            | Response { .. }
            | Lobby(_)
            | MemberInfo(_)
            | RoomInfo(_)
            | PropertiesChanged { .. }
            | RoomList { .. } => self.crossplay,
            RoomOperationResult { result, .. } => self.operation_ids && self.allow(result),
            RoomJoined(snapshot) => self.allow_snapshot(snapshot),
            Reconnected(snapshot) => {
                let v3_fields = [
                    snapshot.replay.is_some(),
                    snapshot.reconnection_token.is_some(),
                    !snapshot.sender_watermarks.is_empty(),
                ];
                v3_fields == [v3; 3]
                    && self.allow_snapshot(snapshot)
                    && snapshot
                        .missed_events
                        .iter()
                        .flatten()
                        .all(|event| self.allow(event))
            }
            SpectatorJoined(snapshot) => snapshot
                .current_players
                .iter()
                .all(|it| self.allow_player(it)),
            PlayerJoined { player } => self.allow_player(player),
            PlayerReconnected { epoch, player, .. } => {
                epoch.is_some() == v3 && self.allow_player(player)
            }
            PlayerLeft {
                epoch, final_seq, ..
            } => [epoch.is_some(), final_seq.is_some()] == [v3; 2],
            GameData {
                seq,
                epoch,
                class,
                key,
                ..
            } => v3 || (*seq, *epoch, *class, *key) == (None, None, None, None),
            NewSpectatorJoined {
                spectator_count, ..
            }
            | SpectatorDisconnected {
                spectator_count, ..
            } => spectator_count.is_some() == v3,
            _ => true,
        }
    }

    fn allow_snapshot(self, snapshot: &Snapshot) -> bool {
        (self.v3 || snapshot.reconnection_token.is_none() && snapshot.ice_servers.is_empty())
            && snapshot
                .current_players
                .iter()
                .all(|player| self.allow_player(player))
    }

    fn allow_player(self, player: &Player) -> bool {
        [
            player.epoch.is_some(),
            player.seq.is_some(),
            player.connected_at.is_none(),
        ] == [self.v3; 3]
    }
}
