//! What must hold whenever the server has nothing left to send.

use std::collections::{BTreeMap, BTreeSet};

use super::rooms::Connection;
use super::{Verdict, ensure};
use crate::rooms::wire::Uuid;
use crate::{ConnId, Server};

/// Who is in a room follows from each connection's own snapshot and `RoomLeft`. The events that the
/// others were sent must add up to the same.
pub(super) fn room(room: Uuid, connections: &BTreeMap<ConnId, Connection>) -> Verdict {
    let members = connections
        .values()
        .filter_map(|connection| Some((connection.negotiated, connection.membership.as_ref()?)));
    let members: Vec<_> = members
        .filter(|(_, membership)| membership.room == room)
        .collect();
    let ids = |spectating: bool| -> BTreeSet<Uuid> {
        let memberships = members
            .iter()
            .filter(|(_, membership)| membership.spectating == spectating);
        memberships.map(|(_, membership)| membership.me).collect()
    };
    let (players, spectators) = (ids(false), ids(true));
    ensure!(
        players.len() + spectators.len() == members.len(),
        Seating,
        "two sockets have one id in {room}"
    );
    let ticketed = members
        .iter()
        .filter_map(|(_, membership)| Some((membership.me, membership.ticket?.1)));
    let ticketed: BTreeMap<Uuid, u8> = ticketed.collect();
    let generation = members
        .iter()
        .find_map(|(_, membership)| Some(membership.plan.as_ref()?.generation));

    for &(negotiated, membership) in &members {
        let (me, first) = (membership.me, members[0].1);
        let seen = membership.players.keys();
        ensure!(
            seen.clone().eq(&players),
            Roster,
            "{me} has {seen:?} where the players are {players:?}"
        );
        ensure!(
            membership.spectators == spectators,
            Roster,
            "{me} has the wrong spectators"
        );
        let agrees = (membership.authority, membership.started) == (first.authority, first.started);
        ensure!(
            agrees,
            Roster,
            "{me} and {} differ on the authority or the start",
            first.me
        );
        if membership.spectating {
            continue;
        }
        let plan = membership.plan.as_ref();
        let is_current = plan.is_some_and(|plan| {
            Some(plan.generation) == generation
                && plan.host.is_none_or(|host| players.contains(&host))
        });
        ensure!(
            is_current == (negotiated.v3 && membership.started),
            Roster,
            "{me} is left with {plan:?}"
        );
        let roster = membership.relay_roster.as_ref();
        let is_true = roster.is_some_and(|roster| {
            let listed: BTreeMap<Uuid, u8> = roster
                .peers
                .iter()
                .map(|it| (it.player_id, it.client_id))
                .collect();
            let authority = membership
                .authority
                .and_then(|authority| ticketed.get(&authority));
            listed == ticketed
                && ticketed.values().any(|&id| id == roster.host)
                && authority.is_none_or(|&id| id == roster.host)
        });
        ensure!(
            is_true == negotiated.crossplay,
            Roster,
            "{me} has {roster:?} where the ticketed are {ticketed:?}"
        );
    }
    Ok(())
}

pub(super) fn bounds(server: &Server) -> Verdict {
    let (config, counters) = (server.config(), server.counters());
    let (neon, max_connections) = (&config.neon, config.security.max_connections);
    let hosted: Vec<_> = server.sessions().filter(|session| session.id > 0).collect();
    let seats = || hosted.iter().map(|session| session.seats.len());
    let tables = [
        ("sessions", hosted.len(), neon.max_sessions as usize),
        ("peers", seats().sum(), neon.max_peers as usize),
        (
            "seats in a session",
            seats().max().unwrap_or(0),
            usize::from(neon.max_clients_per_session) + 1,
        ),
        ("Neon sockets", counters.neon_sockets, max_connections),
        ("connections", counters.rooms.connections, max_connections),
        ("rooms", counters.rooms.rooms, config.server.max_rooms),
        (
            "queued bytes",
            counters.rooms.queued_bytes,
            config.websocket.max_total_queue_bytes,
        ),
    ];
    for (table, size, bound) in tables {
        ensure!(
            size <= bound,
            Bounds,
            "{size} {table}, where {bound} are allowed"
        );
    }
    Ok(())
}
