//! Forwarding, on a game's owner: other nodes' input is handled as this node's own is.

use super::calls::{Call, Caller};
use super::dialled::departure_of;
use super::nodes::ChannelId;
use super::remote::{CREDIT_LIMIT, RemoteConn, weight};
use super::wire::{Message, Origin, RoomMessage};
use super::{Hold, Node, entry};
use crate::GameId;
use crate::Peer;
use crate::cluster::{DropReason, NodeId};
use crate::collections::Key;
use crate::server::edge::Cost;
use crate::server::messages::{Body, Command, ConnKey, Departure, Request};

/// The peer that a game knows a client of another node as.
pub(super) fn remote_peer(node: NodeId, origin: Origin) -> Option<Peer> {
    match origin {
        Origin::Peer(route, remote, transport) => {
            Some(Peer::proxied(remote, transport, node.0, route))
        }
        Origin::Conn(_) => None,
    }
}

impl Node<'_, '_, '_> {
    /// Takes a request that does not go to another node, from a connection here or elsewhere.
    #[inline]
    pub(super) fn run_request(&mut self, request: Request<'_>) {
        match entry::needs_name(&request.body) || matches!(request.body, Body::List(_)) {
            true => self.start_entry(request),
            false => self.play(request),
        }
    }

    /// Gives a request to the games here. A sender that crowds a channel waits until it is clear.
    #[inline]
    pub(super) fn play(&mut self, request: Request<'_>) {
        let conn = request.from;
        if let Body::Command(room, _) = request.body {
            self.review_suspension(GameId::of(room.id));
        }
        self.cluster.forwarder.start_input(conn);
        self.cluster.forwarder.sending_conn = Some(conn);
        self.with_games(|games, cx| games.handle_request(cx, request));
        self.cluster.forwarder.sending_conn = None;
        if let Some(channel) = self.cluster.forwarder.crowded.take()
            && !self.is_waiting_for_channel(conn)
        {
            self.hold(conn, Hold::Share);
            self.call(Some(channel), Call::Ping, Caller::Sender(conn));
        }
    }

    fn is_waiting_for_channel(&self, conn: ConnKey) -> bool {
        (self.cluster.holds.get(&conn)).is_some_and(|it| it & 1 << Hold::Share as u8 != 0)
    }

    pub(super) fn release_sender(&mut self, conn: ConnKey) {
        self.release(conn, Hold::Share);
        self.give_credit(conn);
    }

    #[inline]
    pub(super) fn take_request(&mut self, from: ChannelId, route: Key, body: &[u8]) {
        let Some(mut request) = Request::read(body) else {
            self.count_drop(DropReason::Malformed);
            self.take_gone(from, Origin::Conn(route));
            return self.send(
                from,
                &Message::NoSeat {
                    route,
                    has_game: false,
                },
            );
        };
        let forwarder = &mut self.cluster.forwarder;
        let conn = match request.body {
            Body::Enter(_) => Some(forwarder.find_or_add(from, route)),
            _ => forwarder.find(from, route),
        };
        let (is_awaited, weight) = (
            entry::is_awaited(&request.body),
            weight(&request, body.len()),
        );
        let is_free = |conn: &ConnKey| !is_awaited || self.cluster.entries.get(conn).is_none();
        let seat = conn.and_then(|conn| forwarder.get(conn)?.room);
        let is_in_order = match (&mut request.body, seat) {
            (Body::Data { room, .. } | Body::Command(room, _), Some(seat)) => {
                *room = seat;
                true
            }
            (body, seat) => matches!(body, Body::Enter(_)) && seat.is_none(),
        };
        let Some(conn) = conn.filter(|conn| is_in_order && is_free(conn)) else {
            // It has just been removed from its room, and will hear so.
            if is_awaited {
                self.send(
                    from,
                    &Message::Done {
                        route,
                        has_game: true,
                        cost: Cost::default(),
                    },
                );
            }
            return;
        };
        request.from = conn;
        let departs = matches!(request.body, Body::Command(_, Command::Depart(_)));
        self.edge.connections.cost = Cost::default();
        self.run_request(request);
        if let Some(remote) = self.cluster.forwarder.get(conn) {
            remote.weight = remote.weight.saturating_add(weight);
            remote.cost += self.edge.connections.cost;
        }
        match seat.filter(|_| departs) {
            Some(room) if is_awaited => self.cluster.leavers.push((conn, GameId::of(room.id))),
            Some(_) => _ = self.cluster.forwarder.remove(conn),
            None => self.give_credit(conn),
        }
    }

    pub(super) fn charge_for_slow_reader(&mut self, sender: ConnKey, queued: u64) {
        let cost = Cost {
            work: 0,
            queued: queued.min(u32::MAX.into()),
        };
        match self.cluster.forwarder.get(sender) {
            Some(remote) => remote.cost += cost,
            None => self.edge.connections.charge(self.cx.now, sender, cost),
        }
    }

    /// Lets another node's connection send more, and passes on what its input has cost.
    #[inline]
    fn give_credit(&mut self, conn: ConnKey) {
        let is_due =
            (self.cluster.forwarder.get(conn)).is_some_and(|it| it.weight >= CREDIT_LIMIT / 4);
        if is_due
            && !self.is_waiting_for_channel(conn)
            && let Some(remote) = self.cluster.forwarder.get(conn)
        {
            let (weight, cost) = (
                std::mem::take(&mut remote.weight),
                std::mem::take(&mut remote.cost),
            );
            let (channel, route) = (remote.channel, remote.route);
            self.send(
                channel,
                &Message::Credit {
                    route,
                    weight,
                    cost,
                },
            );
        }
    }

    #[inline]
    pub(super) fn take_packet(
        &mut self,
        from: ChannelId,
        game: GameId,
        origin: Origin,
        bytes: &[u8],
    ) {
        if let Some(peer) = remote_peer(from.node, origin)
            && !self.handle_request_packet(peer, bytes)
            && !self.play_packet(peer, bytes)
            && !self.games.knows_peer(&peer)
        {
            self.take_rebind(from, game, origin);
        }
    }

    #[inline]
    pub(super) fn play_packet(&mut self, from: Peer, bytes: &[u8]) -> bool {
        self.cluster.forwarder.start_input(from);
        self.with_games(|games, cx| games.handle_packet(cx, from, bytes))
    }

    pub(super) fn take_rebind(&mut self, from: ChannelId, game: GameId, origin: Origin) {
        if !remote_peer(from.node, origin).is_some_and(|peer| self.rebind(game, peer)) {
            let (route, has_game) = (origin.route(), self.games.has(game));
            (self.cluster.forwarder.nodes).send_unreliable(
                0,
                from.node,
                &Message::NoSeat { route, has_game },
                &[],
            );
            if !has_game {
                self.adopt(game, None);
            }
        }
    }

    /// Gives `peer` the seat that its address has in a game, if that seat's path has ended with a
    /// node. Returns whether the peer has a seat now.
    pub(super) fn rebind(&mut self, game: GameId, peer: Peer) -> bool {
        let (now, nodes) = (self.cx.now, &self.cluster.forwarder.nodes);
        let is_stranded = |old: &Peer, was_heard: bool| match old.proxy() {
            Some((node, _)) => {
                !nodes.is_heard(now, NodeId(node)) || peer.proxy().is_some_and(|it| it.0 == node)
            }
            None => !was_heard,
        };
        let seat = self.games.seat_at_address(game, &peer, is_stranded);
        if let Some(id) = seat {
            self.with_games(|games, cx| games.attach_peer(cx, game, id, peer));
        }
        seat.is_some() || self.games.is_seated(&peer)
    }

    pub(super) fn take_gone(&mut self, from: ChannelId, origin: Origin) {
        if let Some(peer) = remote_peer(from.node, origin) {
            return self.with_games(|games, cx| games.handle_peer_gone(cx, &peer));
        }
        let forwarder = &mut self.cluster.forwarder;
        if let Some(conn) = forwarder.find(from, origin.route())
            && let Some(room) = forwarder.remove(conn).and_then(|it| it.room)
        {
            self.play(departure_of(conn, room, Departure::Lost));
        }
    }

    /// Forgets other nodes' connections that have neither a seat nor a request.
    #[inline]
    pub(super) fn forget_unseated(&mut self) {
        let cluster = &mut *self.cluster;
        let is_answered = |&mut (conn, game): &mut _| !self.games.awaits_save(game, Some(conn));
        for (conn, _) in cluster.leavers.extract_if(.., is_answered) {
            if let Some(RemoteConn {
                channel,
                route,
                cost,
                ..
            }) = cluster.forwarder.remove(conn)
            {
                (cluster.forwarder.nodes).send(
                    channel,
                    &Message::Done {
                        route,
                        has_game: true,
                        cost,
                    },
                );
            }
        }
        while let Some(conn) = cluster.forwarder.unseated.pop() {
            let is_unseated = cluster
                .forwarder
                .get(conn)
                .is_some_and(|it| it.room.is_none());
            let is_leaver = cluster.leavers.iter().any(|it| it.0 == conn);
            if is_unseated && !is_leaver && cluster.entries.get(&conn).is_none() {
                cluster.forwarder.remove(conn);
            }
        }
    }
}
