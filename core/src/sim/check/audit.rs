//! What must hold whenever the server has nothing left to send.

use std::collections::{BTreeMap, BTreeSet};

use super::rooms::Link;
use super::{Verdict, ensure};
use crate::rooms::wire::Uuid;
use crate::{ConnId, Server};

/// Who is in a room follows from each connection's own snapshot and farewell. The events that the
/// others were sent must add up to the same.
pub(super) fn room(room: Uuid, links: &BTreeMap<ConnId, Link>) -> Verdict {
    let members = links
        .values()
        .filter_map(|link| Some((link.terms, link.visit.as_ref()?)));
    let members: Vec<_> = members.filter(|(_, visit)| visit.room == room).collect();
    let ids = |spectating: bool| -> BTreeSet<Uuid> {
        let visits = members
            .iter()
            .filter(|(_, visit)| visit.spectating == spectating);
        visits.map(|(_, visit)| visit.me).collect()
    };
    let (players, spectators) = (ids(false), ids(true));
    ensure!(
        players.len() + spectators.len() == members.len(),
        Seating,
        "two sockets have one id in {room}"
    );
    let holders = members
        .iter()
        .filter_map(|(_, visit)| Some((visit.me, visit.ticket?.1)));
    let holders: BTreeMap<Uuid, u8> = holders.collect();
    let generation = members
        .iter()
        .find_map(|(_, visit)| Some(visit.plan.as_ref()?.generation));

    for &(terms, visit) in &members {
        let (me, first) = (visit.me, members[0].1);
        let seen = visit.players.keys();
        ensure!(
            seen.clone().eq(&players),
            Roster,
            "{me} has {seen:?} where the players are {players:?}"
        );
        ensure!(
            visit.spectators == spectators,
            Roster,
            "{me} has the wrong spectators"
        );
        let agrees = (visit.authority, visit.started) == (first.authority, first.started);
        ensure!(
            agrees,
            Roster,
            "{me} and {} differ on the authority or the start",
            first.me
        );
        if visit.spectating {
            continue;
        }
        let plan = visit.plan.as_ref();
        let is_current = plan.is_some_and(|plan| {
            Some(plan.generation) == generation
                && plan.host.is_none_or(|host| players.contains(&host))
        });
        ensure!(
            is_current == (terms.v3 && visit.started),
            Roster,
            "{me} is left with {plan:?}"
        );
        let roster = visit.relay_roster.as_ref();
        let is_true = roster.is_some_and(|roster| {
            let listed: BTreeMap<Uuid, u8> = roster
                .peers
                .iter()
                .map(|it| (it.player_id, it.client_id))
                .collect();
            let authority = visit
                .authority
                .and_then(|authority| holders.get(&authority));
            listed == holders
                && holders.values().any(|&id| id == roster.host)
                && authority.is_none_or(|&id| id == roster.host)
        });
        ensure!(
            is_true == terms.crossplay,
            Roster,
            "{me} has {roster:?} where the holders are {holders:?}"
        );
    }
    Ok(())
}

pub(super) fn bounds(server: &Server) -> Verdict {
    let (config, counters) = (server.config(), server.counters());
    let (neon, connections) = (&config.neon, config.security.max_connections);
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
        ("Neon sockets", counters.neon_sockets, connections),
        ("connections", counters.rooms.connections, connections),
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
