//! What a room's members all know: its options, its properties and theirs, and who each of them is.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::RoomContext;
use super::state::{PlayerRecord, Room};
use crate::Config;
use crate::limits::Rate;
use crate::rooms::wire::{
    JoinOptions, LobbySnapshot, MemberInfo, PropertyWrite, RoomInfo, RoomOptions, ServerMessage,
};
use crate::server::filter;
use crate::server::messages::{Checked, ConnKey, Notice, ensure};
use crate::server::properties::{PropertyLimits, PropertyStore, check_listed};

#[derive(Clone, Default, Deserialize, Serialize)]
pub(super) struct SharedState {
    pub info: RoomInfo,
    /// Absent until a member has given one, which may be empty.
    pub version: Option<SmolStr>,
    pub properties: PropertyStore,
    /// Whether the backend created the room or has set its options.
    #[serde(default)]
    pub is_managed: bool,
    /// In seconds, if the backend chose it.
    pub empty_timeout: Option<u32>,
    /// How many events the backend has been told of.
    #[serde(default)]
    pub events: u64,
    /// Strangers may have entered, so a host cannot get their addresses by making it private.
    #[serde(default)]
    pub was_public: bool,
}

impl SharedState {
    pub fn is_ever_public(&self) -> bool {
        self.info.public || self.was_public
    }

    pub fn new(config: &Config, options: Option<&JoinOptions>) -> Checked<Self> {
        let Some(options) = options else {
            return Ok(Self::default());
        };
        let mut properties = options.properties.clone();
        if let Some(wanted) = &options.quick_match {
            filter::satisfy(wanted, &mut properties);
        }
        let properties = PropertyStore::new(&properties, PropertyLimits::room(&config.protocol))?;
        let info = RoomInfo {
            public: options.public || options.quick_match.is_some(),
            late_joins: options.late_joins,
            listed: properties.keys().map(String::from).collect(),
            ..RoomInfo::default()
        };
        let version = options.version.as_deref().map(SmolStr::from);
        Ok(Self {
            info,
            version,
            properties,
            ..Self::default()
        })
    }

    pub fn is_listed(&self, key: &str) -> bool {
        self.info.listed.iter().any(|listed| listed == key)
    }

    pub fn check_version(&self, version: &str) -> Checked {
        let describe = |version: &str| match version {
            "" => "no version".into(),
            _ => format!("version {version:?}"),
        };
        let ours = self.version.as_deref().unwrap_or(version);
        ensure!(
            ours == version,
            VersionMismatch,
            "the room's game has {}, and yours has {}",
            describe(ours),
            describe(version)
        );
        Ok(())
    }
}

impl PlayerRecord {
    fn member_info(&self) -> MemberInfo {
        MemberInfo {
            player_id: self.id,
            user: self.identity.shown_user(self.id).into(),
            properties: self.member.properties.to_json(),
        }
    }
}

impl Room {
    /// The room's clock, in microseconds.
    pub(super) fn time_us(&self, cx: &RoomContext<'_>) -> u64 {
        self.clock
            .read(cx.now)
            .as_micros()
            .try_into()
            .unwrap_or(u64::MAX)
    }

    /// Whether everyone has left a room that players made. Its lock and its version then keep nobody
    /// out, or friends could not use their code again until it expires.
    pub(super) fn is_abandoned(&self) -> bool {
        self.players.is_empty() && !self.shared.is_managed
    }

    /// Takes the version of a member that is about to be seated, and the lock off an abandoned room.
    pub(super) fn prepare_for(&mut self, cx: &mut RoomContext<'_>, version: Option<&str>) {
        self.shared.info.locked &= !self.is_abandoned();
        let former = version.and_then(|version| self.shared.version.replace(version.into()));
        if former.is_some_and(|former| Some(former.as_str()) != version) {
            self.absences.forget(cx, self.key, |_| true);
        }
    }

    fn tell_members(
        &self,
        cx: &mut RoomContext<'_>,
        except: Option<ConnKey>,
        event: ServerMessage,
    ) {
        let members = self
            .players
            .iter()
            .filter(|it| it.is_member() && it.conn != except);
        cx.multicast(members.filter_map(|it| it.conn), Notice::Event(event));
    }

    pub(super) fn send_lobby(&self, cx: &mut RoomContext<'_>, to: Option<ConnKey>) {
        let members = self.players.iter().filter(|it| it.is_member());
        let lobby = LobbySnapshot {
            info: self.shared.info.clone(),
            properties: self.shared.properties.to_json(),
            members: members.map(|it| it.record.member_info()).collect(),
            time_us: self.time_us(cx),
        };
        cx.tell(to, ServerMessage::Lobby(Box::new(lobby)));
    }

    /// Reports a player that has got a seat, and tells the members who it is if it is one of them.
    pub(super) fn introduce(&mut self, cx: &mut RoomContext<'_>, seat: usize) {
        self.report(cx, self.players[seat].record.joined());
        let seated = &self.players[seat];
        let record = &seated.record;
        if seated.is_member() {
            self.tell_members(
                cx,
                seated.conn,
                ServerMessage::MemberInfo(record.member_info()),
            );
        }
    }

    pub(super) fn share_info(&mut self, cx: &mut RoomContext<'_>) {
        self.listing.is_stale = true;
        self.tell_members(cx, None, ServerMessage::RoomInfo(self.shared.info.clone()));
    }

    pub(super) fn set_options(
        &mut self,
        cx: &mut RoomContext<'_>,
        options: RoomOptions,
    ) -> Checked {
        let mut info = self.shared.info.clone();
        if let Some(mut listed) = options.listed {
            check_listed(&cx.config.protocol, &mut listed)?;
            info.listed = listed;
        }
        info.public = options.public.unwrap_or(info.public);
        info.locked = options.locked.unwrap_or(info.locked);
        info.late_joins = options.late_joins.unwrap_or(info.late_joins);
        if info.public {
            // Its version decides which lists have it, so no later member may choose that.
            self.shared.version.get_or_insert_default();
        }
        if info != self.shared.info {
            let is_first_public = info.public && !self.shared.is_ever_public();
            self.shared.was_public |= self.shared.info.public;
            self.shared.info = info;
            self.share_info(cx);
            if is_first_public {
                self.send_link_plans(cx, None);
            }
        }
        Ok(())
    }

    /// Writes the properties of the player in `seat`, or else the room's.
    pub(super) fn write_properties(
        &mut self,
        cx: &mut RoomContext<'_>,
        seat: Option<usize>,
        write: &PropertyWrite,
    ) -> Checked {
        let protocol = &cx.config.protocol;
        let keys = || write.changes.keys().map(String::as_str);
        let is_listed = seat.is_none() && keys().any(|key| self.shared.is_listed(key));
        let (player_id, store, limits) = match seat.map(|seat| &mut self.players[seat].record) {
            Some(record) => (
                Some(record.id),
                &mut record.member.properties,
                PropertyLimits::player(protocol),
            ),
            None => (
                None,
                &mut self.shared.properties,
                PropertyLimits::room(protocol),
            ),
        };
        store.write(write, limits)?;
        let changes = store.select(keys(), true);
        self.listing.is_stale |= is_listed;
        self.tell_members(
            cx,
            None,
            ServerMessage::PropertiesChanged { player_id, changes },
        );
        Ok(())
    }

    /// Counts a write, whether or not it then succeeds.
    pub(super) fn charge_write(&mut self, cx: &RoomContext<'_>, seat: usize) -> Checked {
        let limits = &cx.config.rate_limit;
        let rate = Rate::new(
            limits.max_property_writes,
            Duration::from_secs(limits.time_window),
        );
        ensure!(
            self.players[seat].writes.take(cx.now, rate, 1),
            RateLimitExceeded,
            "too many writes to properties or options (max_property_writes); try again shortly"
        );
        Ok(())
    }
}
