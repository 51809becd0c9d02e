//! What only the room's host or authority may do.

use super::RoomContext;
use super::password::Password;
use super::state::{Room, SeatedPlayer};
use crate::rooms::ServerCloseReason;
use crate::rooms::wire::{ErrorCode, Moderation, ServerMessage, Uuid};
use crate::server::messages::{Checked, Departure, Refusal, check_password, ensure};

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
                self.check_other(seat, player_id)?;
                self.kick(cx, player_id, ErrorCode::Kicked, None)?;
                ServerMessage::PlayerKicked { player_id }
            }
            Moderation::BanPlayer { player_id } => {
                self.check_other(seat, player_id)?;
                self.ban(cx, Some(seat), player_id, None, false)?;
                ServerMessage::PlayerBanned { player_id }
            }
            Moderation::UnbanPlayer { player_id } => {
                self.bans.lift(player_id);
                ServerMessage::PlayerUnbanned { player_id }
            }
            Moderation::TransferAuthority { player_id } => {
                self.transfer_authority(cx, seat, player_id)?;
                ServerMessage::AuthorityTransferred { player_id }
            }
            Moderation::RegenerateRoomCode => {
                self.regenerate_code(cx)?;
                ServerMessage::RoomCodeRegenerated {
                    room_code: self.code.clone(),
                }
            }
            Moderation::SetRoomAccess { password } => {
                self.set_password(password)?;
                ServerMessage::RoomAccessUpdated {
                    requires_password: self.password.is_some(),
                }
            }
        })
    }

    /// The host has every power of the authority.
    pub fn check_authority(&self, seat: usize) -> Checked {
        let seated = &self.players[seat];
        ensure!(
            self.is_authority(seated) || self.is_host(seated),
            NotRoomAuthority,
            "only the room's host or authority may do that"
        );
        Ok(())
    }

    pub(super) fn check_other(&self, seat: usize, target: Uuid) -> Checked {
        ensure!(
            self.players[seat].record.id != target,
            InvalidInput,
            "the target must be another player"
        );
        Ok(())
    }

    pub(super) fn check_may_remove(&self, seat: usize, target: Uuid) -> Checked {
        self.check_authority(seat)?;
        self.check_other(seat, target)
    }

    /// From the host to another member, the host's role goes too.
    fn transfer_authority(&mut self, cx: &mut RoomContext<'_>, seat: usize, to: Uuid) -> Checked {
        self.check_other(seat, to)?;
        let target = self.seat_with_id(to).map(|seat| &self.players[seat]);
        ensure!(
            target.is_some(),
            TransferTargetNotFound,
            "that player has no seat in the room"
        );
        if self.is_host(&self.players[seat]) && target.is_some_and(SeatedPlayer::is_member) {
            return self.transfer_host(cx, seat, to);
        }
        ensure!(
            self.supports_authority,
            AuthorityNotSupported,
            "this room has no authority"
        );
        self.authority = Some(to);
        self.announce_authority(cx);
        Ok(())
    }

    pub(super) fn regenerate_code(&mut self, cx: &mut RoomContext<'_>) -> Checked {
        let games = &mut *cx.games;
        let code = (games.directory).unused_code(cx.config, &mut games.random, &self.game)?;
        games.directory.remove_room(self.names());
        self.code = code;
        self.listing.is_stale = true;
        games.directory.add_room(self.key, self.names());
        self.members.roster_changed = true;
        self.share_roster(cx);
        Ok(())
    }

    pub(super) fn set_password(&mut self, password: Option<String>) -> Checked {
        check_password(password.as_deref())?;
        self.listing.is_stale = true;
        self.password = password.map(|password| Password::new(self.id, &password));
        Ok(())
    }

    /// Removes a player. A member is told the `code`, now and if it tries to resume.
    pub(super) fn kick(
        &mut self,
        cx: &mut RoomContext<'_>,
        target: Uuid,
        code: ErrorCode,
        reason: Option<String>,
    ) -> Checked {
        let seat = self.seat_with_id(target);
        let is_member = match seat {
            Some(seat) => self.players[seat].is_member(),
            None => self
                .absences
                .get(target)
                .is_some_and(|it| it.record.client_id.is_some()),
        };
        let text = reason.unwrap_or_else(|| "the room's host removed you".into());
        let refusal = Refusal::new(if is_member { code } else { ErrorCode::Kicked }, text);
        if let Some(seat) = seat {
            self.expel(cx, seat, ServerCloseReason::Kicked, Some(refusal.clone()));
            self.depart(
                cx,
                seat,
                if is_member {
                    Departure::Closed
                } else {
                    Departure::Final
                },
                None,
            );
        }
        let was_absent = self.absences.kick(cx.now, target, refusal);
        ensure!(
            seat.is_some() || was_absent,
            KickTargetNotFound,
            "that player is not in the room"
        );
        Ok(())
    }
}
