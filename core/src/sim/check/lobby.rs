//! A room's properties as one member knows them, and what a list may show of them.

use std::collections::BTreeMap;

use super::membership::Membership;
use super::{Verdict, Violation, broken, ensure};
use crate::rooms::wire::{
    Json, ListedRoom, LobbySnapshot, MemberInfo, Properties, RelayRoster, RoomInfo, Uuid,
};

#[derive(Debug, PartialEq)]
pub(super) struct Lobby {
    pub info: RoomInfo,
    properties: Properties,
    /// Each member's user and properties.
    members: BTreeMap<Uuid, (String, Properties)>,
}

impl Lobby {
    pub fn new(snapshot: &LobbySnapshot) -> Result<Self, Violation> {
        let mut lobby = Self {
            info: snapshot.info.clone(),
            properties: parse(&snapshot.properties)?,
            members: BTreeMap::new(),
        };
        snapshot
            .members
            .iter()
            .try_for_each(|member| lobby.add(member))?;
        Ok(lobby)
    }

    pub fn add(&mut self, member: &MemberInfo) -> Verdict {
        self.members.insert(
            member.player_id,
            (member.user.clone(), parse(&member.properties)?),
        );
        Ok(())
    }

    pub fn set_roster(&mut self, roster: &RelayRoster) -> Verdict {
        self.members
            .retain(|id, _| roster.peers.iter().any(|it| it.player_id == *id));
        ensure!(
            self.members.len() == roster.peers.len(),
            Properties,
            "a member is listed before its properties"
        );
        Ok(())
    }

    pub fn change(&mut self, player: Option<Uuid>, changes: &Json) -> Verdict {
        let properties = match player.map(|id| self.members.get_mut(&id)) {
            None => &mut self.properties,
            Some(Some((_, properties))) => properties,
            Some(None) => return Err(broken!(Properties, "{player:?} is no member")),
        };
        properties.extend(parse(changes)?);
        properties.retain(|_, value| !value.is_null());
        Ok(())
    }
}

pub(super) fn check_listed<'a>(
    listed: &ListedRoom,
    mut memberships: impl Iterator<Item = &'a Membership>,
) -> Verdict {
    let code = &listed.code;
    let has_code = |it: &&Membership| it.relay_roster.iter().any(|it| it.room_code == *code);
    let Some(lobby) = memberships.find(has_code).and_then(|it| it.lobby.as_ref()) else {
        return Ok(());
    };
    ensure!(
        lobby.info.public,
        Privacy,
        "{code} is private, and was listed"
    );
    for (key, value) in &parse(&listed.properties)? {
        ensure!(
            lobby.info.listed.contains(key),
            Privacy,
            "a list shows the key {key} of {code}"
        );
        ensure!(
            lobby.properties.get(key) == Some(value),
            Properties,
            "a list shows an old {key} of {code}"
        );
    }
    Ok(())
}

fn parse(json: &Json) -> Result<Properties, Violation> {
    serde_json::from_str(json.as_str()).map_err(|_| broken!(Properties, "{json:?} is no object"))
}
