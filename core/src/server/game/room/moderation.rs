//! What only the room's authority may do.

use super::RoomContext;
use super::state::Room;
use crate::rooms::ServerCloseReason;
use crate::rooms::wire::{Moderation, ServerMessage, Uuid};
use crate::server::messages::{Checked, Departure, Notice, check_password, ensure};
use crate::server::sha256;

/// The oldest ban lapses after this many. Its connection is long closed, and the id with it.
const MAX_BANS: usize = 1024;

impl Room {
    /// Returns the operation's result.
    pub fn moderate(
        &mut self,
        cx: &mut RoomContext<'_>,
        seat: usize,
        moderation: Moderation,
    ) -> Checked<ServerMessage> {
        self.check_authority(seat)?;
        Ok(match moderation {
            Moderation::KickPlayer { player_id } => {
                self.kick(cx, player_id)?;
                ServerMessage::PlayerKicked { player_id }
            }
            Moderation::BanPlayer { player_id } => {
                self.kick(cx, player_id)?;
                self.banned.truncate(MAX_BANS - 1);
                self.banned.push_front(player_id);
                ServerMessage::PlayerBanned { player_id }
            }
            Moderation::UnbanPlayer { player_id } => {
                self.banned.retain(|&banned| banned != player_id);
                ServerMessage::PlayerUnbanned { player_id }
            }
            Moderation::TransferAuthority { player_id } => {
                self.check_not_self(player_id)?;
                ensure!(
                    self.seat_with_id(player_id).is_some(),
                    TransferTargetNotFound,
                    "that player has no seat in the room"
                );
                self.authority = Some(player_id);
                self.announce_authority(cx);
                ServerMessage::AuthorityTransferred { player_id }
            }
            Moderation::RegenerateRoomCode => {
                let shared = &mut *cx.games;
                let room_code =
                    shared
                        .directory
                        .unused_code(cx.config, &mut shared.random, &self.game)?;
                shared.directory.remove_room(self.names());
                self.code.clone_from(&room_code);
                shared.directory.add_room(self.key, self.names());
                ServerMessage::RoomCodeRegenerated { room_code }
            }
            Moderation::SetRoomAccess { password } => {
                check_password(password.as_deref())?;
                self.password = password.map(|password| sha256(password.as_bytes()));
                ServerMessage::RoomAccessUpdated {
                    requires_password: self.password.is_some(),
                }
            }
        })
    }

    pub fn check_authority(&self, seat: usize) -> Checked {
        ensure!(
            self.is_authority(&self.players[seat]),
            NotRoomAuthority,
            "only the room's authority may do that"
        );
        Ok(())
    }

    fn check_not_self(&self, target: Uuid) -> Checked {
        ensure!(
            self.authority != Some(target),
            InvalidInput,
            "the target must be another player"
        );
        Ok(())
    }

    fn kick(&mut self, cx: &mut RoomContext<'_>, target: Uuid) -> Checked {
        self.check_not_self(target)?;
        let Some(seat) = self.seat_with_id(target) else {
            ensure!(
                self.absences.kick(cx.now, target),
                KickTargetNotFound,
                "that player is not in the room"
            );
            return Ok(());
        };
        cx.notify(
            self.players[seat].conn,
            Notice::Expel(ServerCloseReason::Kicked),
        );
        self.depart(cx, seat, Departure::Final, None);
        Ok(())
    }
}
