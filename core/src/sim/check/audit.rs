//! What must hold whenever the server has nothing left to send.

use std::collections::{BTreeMap, BTreeSet};

use super::membership::Membership;
use super::rooms::Connection;
use super::{Verdict, broken, ensure};
use crate::rooms::wire::Uuid;
use crate::{ConnId, Server};

/// Who is in a room follows from each connection's own snapshot and `RoomLeft`. The events that the
/// others were sent must add up to the same, but for members that have lost their socket.
pub(super) fn room(
    room: Uuid,
    connections: &BTreeMap<ConnId, Connection>,
    gone: &BTreeSet<Uuid>,
) -> Verdict {
    let present = connections
        .values()
        .filter_map(|it| Some((it.negotiated, it.membership.as_ref()?)));
    let present: Vec<_> = present.filter(|(_, it)| it.room == room).collect();
    let Some(&(_, first)) = present.first() else {
        return Ok(());
    };
    let ids = |spectating: bool| -> BTreeSet<Uuid> {
        let matching = present.iter().filter(|(_, it)| it.spectating == spectating);
        matching.map(|(_, it)| it.me).collect()
    };
    let (mut players, spectators) = (ids(false), ids(true));
    ensure!(
        players.len() + spectators.len() == present.len(),
        Seating,
        "two sockets have one id in {room}"
    );
    players.extend(first.players.keys().filter(|id| !gone.contains(id)));
    let without_socket = players.len() + spectators.len() - present.len();
    let generation = present
        .iter()
        .find_map(|(_, it)| Some(it.plan.as_ref()?.generation));

    for &(negotiated, membership) in &present {
        let (me, seen) = (membership.me, membership.players.keys());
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
        if membership.started && !membership.spectating {
            let plan = membership.plan.as_ref();
            let is_current = plan.is_some_and(|plan| {
                Some(plan.generation) == generation
                    && plan.host.is_none_or(|host| players.contains(&host))
            });
            ensure!(
                is_current == negotiated.v3,
                Roster,
                "{me} is left with {plan:?}"
            );
        }
    }
    let members = present
        .iter()
        .filter(|(negotiated, it)| negotiated.crossplay && !it.spectating);
    agree_as_members(
        &members.map(|&(_, it)| it).collect::<Vec<_>>(),
        without_socket,
    )
}

/// The members have one roster and one set of properties.
fn agree_as_members(members: &[&Membership], without_socket: usize) -> Verdict {
    let Some(first) = members.first() else {
        return Ok(());
    };
    let roster = first.relay_roster.as_ref();
    let roster = roster.ok_or_else(|| broken!(Roster, "{} has no roster", first.me))?;
    let id_of = |player| {
        roster
            .peers
            .iter()
            .find(|it| it.player_id == player)
            .map(|it| it.client_id)
    };
    for member in members {
        let (me, own) = (member.me, member.relay_roster.as_ref());
        let is_true = own == Some(roster) && id_of(me) == member.ticket.map(|(_, id)| id);
        ensure!(
            is_true,
            Roster,
            "{me} has {own:?}, and {} has {roster:?}",
            first.me
        );
        let (own, other) = (&member.lobby, &first.lobby);
        ensure!(
            own == other,
            Properties,
            "{me} has {own:?}, and {} has {other:?}",
            first.me
        );
    }

    let is_complete = roster.peers.len() == members.len() + without_socket;
    let has_host = roster.host == 0 || roster.peers.iter().any(|it| it.client_id == roster.host);
    ensure!(
        is_complete && has_host,
        Roster,
        "{} members have {roster:?}",
        members.len()
    );
    Ok(())
}

pub(super) fn bounds(server: &Server, has_store: bool) -> Verdict {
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
            size <= bound || has_store && ["sessions", "peers", "rooms"].contains(&table),
            Bounds,
            "{size} {table}, where {bound} are allowed"
        );
    }
    Ok(())
}
