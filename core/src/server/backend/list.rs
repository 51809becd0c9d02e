//! Goes through the games in slices, each short enough that no player notices it.

use super::search::Search;
use crate::backend::{Cursor, GameKind, Page, Query};
use crate::collections::Key;
use crate::rooms::RoomStatus;
use crate::server::edge::Connections;
use crate::server::filter::Condition;
use crate::server::game::{Games, Room};
use crate::{GameId, Time};

/// The work of one slice. Looking at one game or one player is 1.
const SLICE: usize = 256;
/// Copying a room or a player, beside looking at it.
const COPY: usize = 4;
/// Reading this many bytes of properties is 1.
const BYTES: usize = 64;

pub(super) fn slice(now: Time, games: &Games, connections: &Connections, query: &Query) -> Page {
    let search = query.search.as_deref().and_then(Search::new);
    let only_rooms = query.kind == Some(GameKind::Room)
        || query.game.is_some()
        || query.app.is_some()
        || query.started.is_some()
        || query.occupied.is_some()
        || !query.filter.is_empty();
    let Cursor { node, after } = query.cursor.unwrap_or_default();
    let (mut page, mut work) = (Page::default(), 0);
    for key in games.table.keys_after(Key::from_bits(after)) {
        work += 1;
        match games.table.room(key) {
            Some(_) if query.kind == Some(GameKind::Session) => {}
            Some(room) => {
                work += room.players.len();
                if fits(query, room, &mut work)
                    && search.as_ref().is_none_or(|it| it.finds_room(room))
                {
                    let status = room_status(now, games, connections, room, false);
                    work += COPY * (1 + status.players.len() + status.users.len());
                    work += status.properties.as_str().len() / BYTES;
                    page.rooms.push(status);
                }
            }
            None if only_rooms => {}
            None => {
                let session = games.session_at(now, key);
                work += session.as_ref().map_or(0, |it| it.seats.len());
                let is_found = |it: &_| search.as_ref().is_none_or(|s| s.finds_session(it));
                page.sessions.extend(session.filter(is_found));
            }
        }
        if work >= SLICE || page.count() == query.page_size() {
            let after = key.to_bits();
            let has_more = games.table.keys_after(Some(key)).next().is_some();
            page.next = has_more.then_some(Cursor { node, after });
            break;
        }
    }
    if page.next.is_none() && !query.this_node {
        page.next = node.checked_add(1).map(|node| Cursor { node, after: 0 });
    }
    page
}

fn fits(query: &Query, room: &Room, work: &mut usize) -> bool {
    let has_property = |(key, wanted): (&String, _)| {
        let text = room.properties().text(key).unwrap_or_default();
        *work += 2 + text.len() / BYTES;
        (text.parse()).is_ok_and(|value| Condition::of(wanted).accepts(&value))
    };
    (query.game.as_ref()).is_none_or(|game| **game == *room.game)
        && (query.app.as_deref()).is_none_or(|app| room.app.as_deref() == Some(app))
        && query.started.is_none_or(|it| it == room.plan.is_some())
        && query
            .occupied
            .is_none_or(|it| it != room.players.is_empty())
        && query.filter.iter().all(has_property)
}

pub(in crate::server) fn room_status(
    now: Time,
    games: &Games,
    connections: &Connections,
    room: &Room,
    with_player_properties: bool,
) -> RoomStatus {
    let session = games.session(now, GameId::of(room.id).0);
    let seats = session.as_ref().map_or(&[][..], |it| &it.seats);
    room.status(
        |conn| connections.status(now, conn),
        seats,
        |client| games.missed_by(room.key, client),
        with_player_properties,
    )
}
