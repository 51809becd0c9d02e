//! A room's side of lists and quick matches.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::RoomContext;
use super::state::{PlayerRecord, Room};
use crate::rooms::wire::{Filter, JoinRoom, ListedRoom};
use crate::server::directory::JoinKey;
use crate::server::directory::public::{Listing, MAX_MATCH_ATTEMPTS, Match, Pool};
use crate::server::filter;
use crate::server::game::{GameContext, Games};
use crate::server::messages::{Checked, Joiner, ensure};

/// How long a match passes over a room that the user has left.
const JUST_LEFT_US: u64 = 30_000_000;
const MAX_LEAVERS: usize = 256;

#[derive(Clone, Default, Deserialize, Serialize)]
pub(super) struct ListingState {
    /// Users, oldest first, and when on the room's clock they left.
    leavers: VecDeque<(SmolStr, u64)>,
    /// The taken seats that the index has, if it has the room.
    #[serde(skip)]
    published: Option<u8>,
    /// Whether anything else in the listing has changed.
    #[serde(skip)]
    pub is_stale: bool,
}

impl ListingState {
    pub fn unpublished(&self) -> Self {
        Self {
            leavers: self.leavers.clone(),
            ..Self::default()
        }
    }
}

/// The code of the best room that would take the player, if this is a quick match and there is one.
pub(super) fn find_room(cx: &RoomContext<'_>, joiner: &Joiner, join: &JoinRoom) -> Option<String> {
    let mut wanted = Match::of(joiner, join)?;
    let directory = &cx.games.directory;
    while wanted.skip.len() < MAX_MATCH_ATTEMPTS {
        let listing = directory.public.best(&wanted)?;
        let key = directory.find(&join.game_name, &listing.room.code);
        let room = key.and_then(|key| cx.games.table.room(key));
        if room.is_some_and(|room| room.check_newcomer(cx, joiner, join).is_ok()) {
            return Some(listing.room.code.clone());
        }
        wanted.skip.push(listing.id);
    }
    None
}

/// The listing of the room that a quick match would create, before it has an id, a code or a player.
pub(crate) fn first_listing(
    config: &crate::Config,
    joiner: &Joiner,
    join: &JoinRoom,
) -> Checked<Listing> {
    let shared = super::shared::SharedState::new(config, join.member_options.as_deref())?;
    Ok(Listing {
        id: Default::default(),
        pool: Pool::of(joiner, join),
        room: ListedRoom {
            code: String::new(),
            players: 0,
            max_players: join
                .max_players
                .unwrap_or(config.server.default_max_players),
            properties: shared.properties.to_json(),
            started: false,
            locked: false,
            has_password: join.password.is_some(),
        },
        late_joins: shared.info.late_joins,
        parties: Vec::new(),
    })
}

impl Games {
    /// Whether the room with a join's code would take the player, or has seated it already.
    pub fn would_take(
        &mut self,
        cx: &mut GameContext<'_>,
        joiner: &Joiner,
        join: &JoinRoom,
    ) -> bool {
        let cx = &RoomContext::new(self, cx);
        let join_key = join
            .member_options
            .as_ref()
            .and_then(|it| it.key)
            .map(JoinKey::new);
        let key = (join.room_code.as_ref())
            .and_then(|code| cx.games.directory.find(&join.game_name, code));
        let room = key
            .and_then(|key| cx.games.table.room(key))
            .filter(|room| room.app == joiner.app);
        join_key.is_some_and(|key| cx.games.joined_with(key).is_some())
            || room.is_some_and(|room| room.check_newcomer(cx, joiner, join).is_ok())
    }
}

impl Room {
    /// What a quick match asks of a room beyond what a join by code does. In a cluster the index
    /// may be behind the room.
    pub(super) fn check_match(
        &self,
        cx: &RoomContext<'_>,
        joiner: &Joiner,
        wanted: &Filter,
    ) -> Checked {
        if self.keeps_seat_for(cx, joiner) {
            return Ok(());
        }
        let (shared, now) = (&self.shared, self.time_us(cx));
        let listed = |key: &str| shared.properties.get(key).filter(|_| shared.is_listed(key));
        let mut leavers = self.listing.leavers.iter();
        let just_left =
            leavers.any(|(user, at)| joiner.identity.is_user(user) && now < at + JUST_LEFT_US);
        let is_open = shared.info.public && (self.plan.is_none() || shared.info.late_joins);
        ensure!(
            is_open && !just_left && filter::fits(wanted, listed),
            RoomNotFound,
            "the room does not fit the match"
        );
        Ok(())
    }

    pub(super) fn note_leaver(&mut self, cx: &RoomContext<'_>, record: &PlayerRecord) {
        let now = self.time_us(cx);
        if let Some(user) = record
            .identity
            .user
            .clone()
            .filter(|_| self.shared.info.public)
        {
            let leavers = &mut self.listing.leavers;
            leavers.retain(|(_, at)| now < at + JUST_LEFT_US);
            if leavers.len() == MAX_LEAVERS {
                leavers.pop_front();
            }
            leavers.push_back((user, now));
        }
    }

    /// Brings the index up to date. It follows every call to the room but game data.
    pub(super) fn publish(&mut self, cx: &mut RoomContext<'_>) {
        self.release_party_seats(cx);
        let is_alive = || self.joins == 0 || self.players.iter().any(|it| !it.is_away());
        let is_shown = self.shared.info.public && is_alive();
        let taken = is_shown.then(|| self.seats_taken(cx).try_into().unwrap_or(u8::MAX));
        let is_stale = std::mem::take(&mut self.listing.is_stale) && is_shown;
        if std::mem::replace(&mut self.listing.published, taken) != taken || is_stale {
            let listing = taken.map(|taken| self.describe_listing(taken));
            cx.games.directory.publish(self.id, listing);
        }
    }

    fn describe_listing(&self, players: u8) -> Listing {
        let (shared, info) = (&self.shared, &self.shared.info);
        Listing {
            id: self.id,
            pool: Pool::new(self.app.as_deref(), &self.game, shared.version.as_deref()),
            room: ListedRoom {
                code: self.code.clone(),
                players,
                max_players: self.max_players,
                properties: (shared.properties)
                    .select(info.listed.iter().map(String::as_str), false),
                started: self.plan.is_some(),
                locked: info.locked,
                has_password: self.password.is_some(),
            },
            late_joins: info.late_joins,
            parties: self
                .reservations
                .parties
                .iter()
                .map(|party| party.id)
                .collect(),
        }
    }
}
