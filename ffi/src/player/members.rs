//! The small numbers that stand for players' ids.

use std::collections::{BTreeMap, VecDeque};

use lanternfish_core::crossplay::{RoomView, To};
use lanternfish_core::rooms::wire::Uuid;

use crate::status::{Outcome, invalid};

/// Someone in the room. An `LfPlayer` counts them from 1 as it meets them and gives no number twice; 0
/// is nobody. Other players count for themselves, so put ids in messages. A handle lasts until 1,024
/// more have left after its member.
pub type LfMemberHandle = u32;

/// As a recipient, every other player who has cross-play.
pub const LF_TO_EVERYONE: LfMemberHandle = 0xFFFF_FFFF;
/// As a recipient, whoever is the host now, even if that is this player.
pub const LF_TO_HOST: LfMemberHandle = 0xFFFF_FFFE;

const KEPT_DEPARTED: usize = 1024;

#[derive(Default)]
pub(super) struct Members {
    handles: BTreeMap<Uuid, LfMemberHandle>,
    ids: BTreeMap<LfMemberHandle, Uuid>,
    departed: VecDeque<Uuid>,
    latest: LfMemberHandle,
}

impl Members {
    pub fn handle(&mut self, id: Uuid) -> LfMemberHandle {
        *self.handles.entry(id).or_insert_with(|| {
            self.latest += 1;
            self.ids.insert(self.latest, id);
            self.latest
        })
    }

    pub fn id(&self, handle: LfMemberHandle) -> Outcome<Uuid> {
        let id = self.ids.get(&handle).copied();
        id.ok_or_else(|| invalid(format_args!("no member has the handle {handle}")))
    }

    pub fn destination(&self, handle: LfMemberHandle) -> Outcome<To> {
        match handle {
            LF_TO_EVERYONE => Ok(To::Everyone),
            LF_TO_HOST => Ok(To::Host),
            _ => self.id(handle).map(To::Player),
        }
    }

    pub fn note_departure(&mut self, id: Uuid, room: Option<&RoomView>) {
        self.departed.retain(|&earlier| earlier != id);
        self.departed.push_back(id);
        if self.departed.len() > KEPT_DEPARTED
            && let Some(oldest) = self.departed.pop_front()
            && room.is_none_or(|room| room.player(oldest).is_none())
            && let Some(handle) = self.handles.remove(&oldest)
        {
            self.ids.remove(&handle);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn handles_are_never_reused_and_only_old_departures_are_forgotten() {
        let mut members = Members::default();
        for number in 1..=5000 {
            let id = Uuid::from_u128(number.into());
            assert_eq!(members.handle(id), number);
            if number > 1 {
                members.note_departure(id, None);
            }
        }
        let is_known = [1, 2, 3976, 3977].map(|handle| members.id(handle).is_ok());
        assert_eq!(is_known, [true, false, false, true]);
        assert_eq!(members.handles.len(), 1 + KEPT_DEPARTED);
    }
}
