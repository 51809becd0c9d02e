//! Forwarding, on the node that a client dialled.
//!
//! The owner decides everything. A connection's handshake, budgets and queues stay here, and a Neon
//! peer's route only learns from the packets that it carries whether the peer has a seat.

use std::time::Duration;

use super::lookup::{Found, IfFree, Name};
use super::nodes::ChannelId;
use super::ownership::Waiter;
use super::remote::{CREDIT_LIMIT, weight};
use super::routes::{Client, RouteState};
use super::wire::{Message, RoomMessage};
use super::{Hold, Node, entry};
use crate::GameId;
use crate::Peer;
use crate::cluster::{DropReason, NodeId};
use crate::collections::Key;
use crate::neon::wire::{Body as NeonBody, EVERYONE, HOST, Packet};
use crate::server::edge::Cost;
use crate::server::messages::{Body, Command, ConnKey, Departure, Notice, Request, RoomRef};

/// How long a Neon peer's game may have no known owner. By then any owner has given the peer up.
const ORPHAN_TIMEOUT: Duration = Duration::from_secs(15);

impl Node<'_, '_, '_> {
    /// Takes a request of one of this node's connections to its room, wherever that is.
    #[inline]
    pub fn handle_request(&mut self, request: Request<'_>) {
        match self.cluster.routes.of(&Client::Conn(request.from)) {
            Some(key) if !matches!(request.body, Body::Enter(_) | Body::List(_)) => {
                self.forward_request(key, request)
            }
            _ => self.run_request(request),
        }
    }

    fn forward_request(&mut self, key: Key, mut request: Request<'_>) {
        let Some(route) = self.cluster.routes.get(key) else {
            return;
        };
        let mut is_last = false;
        if let Body::Command(_, Command::Depart(departure)) = &mut request.body
            && *departure != Departure::Leave
        {
            // This node may be stopping, but the room is not.
            if matches!(departure, Departure::Shutdown | Departure::Final) {
                *departure = Departure::Lost;
            }
            if let RouteState::Moving(kept) = &mut route.state {
                return *kept = Some(*departure);
            }
            is_last = true;
        }
        self.send_request(key, &request);
        if is_last {
            self.close_route(key);
            // The owner's answer to a request to leave will find no route.
            if self.awaits_owner(request.from) {
                self.finish_entry(request.from, true);
            }
        } else if entry::is_awaited(&request.body) {
            self.await_owner(request);
        }
    }

    #[inline]
    pub(super) fn send_request(&mut self, key: Key, request: &Request<'_>) {
        let Some(route) = self.cluster.routes.get(key) else {
            return;
        };
        let forwarder = &mut self.cluster.forwarder;
        request.write(&mut forwarder.body);
        if let Some(owner) = route.owner() {
            let input = Message::Input(route.game, route.origin(key));
            forwarder.nodes.send_for(0, owner, &input, &forwarder.body);
        }
        route.in_flight += weight(request, forwarder.body.len());
        if route.in_flight >= CREDIT_LIMIT {
            self.hold(request.from, Hold::Credit);
        }
    }

    /// Passes on a packet from a peer with a seat, and returns whether it gave that seat's id.
    #[inline]
    pub(super) fn forward_packet(&mut self, key: Key, bytes: &[u8]) -> bool {
        let routes = &mut self.cluster.routes;
        let allowances = routes.allowances;
        let (Some(route), Ok(packet)) = (routes.get(key), Packet::parse(bytes)) else {
            return false;
        };
        // The owner has the exact limit. This one keeps a flood off the broker.
        let may_host = route.seat == Some(HOST) || route.game.is_room();
        if !(route.traffic).charge(self.cx.now, allowances[usize::from(may_host)], bytes.len()) {
            self.count_drop(DropReason::RateLimited);
            return false;
        }
        let is_genuine = route.seat == Some(packet.sender);
        self.send_packet(key, bytes);
        if is_genuine && packet.body == NeonBody::DisconnectNotice {
            self.cluster.routes.unseat(key);
        }
        is_genuine
    }

    #[inline]
    pub(super) fn send_packet(&mut self, key: Key, bytes: &[u8]) {
        let Some(route) = self.cluster.routes.get(key) else {
            return;
        };
        route.used_at = self.cx.now;
        match route.owner() {
            Some(owner) => {
                let (input, nodes) = (
                    Message::Input(route.game, route.origin(key)),
                    &mut self.cluster.forwarder.nodes,
                );
                nodes.send_unreliable(route.game.0 as u64, owner.node, &input, bytes);
            }
            None => self.count_drop(DropReason::Stale),
        }
    }

    /// Takes word that a peer has closed its socket, or has a seat here.
    pub fn withdraw_peer(&mut self, peer: Peer) {
        if let Some(key) = self.cluster.routes.of(&Client::Peer(peer)) {
            self.withdraw(key);
        }
    }

    /// Ends a route, and tells the owner.
    pub(super) fn withdraw(&mut self, key: Key) {
        if let Some(route) = self.cluster.routes.get(key)
            && let Some(owner) = route.owner()
        {
            let gone = Message::Gone(route.origin(key));
            self.send(owner, &gone);
        }
        self.close_route(key);
    }

    pub(super) fn close_route(&mut self, key: Key) {
        if let Some(Client::Conn(conn)) = self.cluster.routes.get(key).map(|it| it.client) {
            self.release(conn, Hold::Credit);
            self.release(conn, Hold::Move);
        }
        self.cluster.routes.close(key);
    }

    /// Gives an owner's output to the clients of some of its routes.
    #[inline]
    pub(super) fn deliver(
        &mut self,
        owner: ChannelId,
        to: &[Key],
        sender: Option<ConnKey>,
        body: &[u8],
    ) {
        let routes = &mut self.cluster.routes;
        let (mut conns, mut peers) = std::mem::take(&mut routes.recipients);
        for &key in to {
            if let Some(route) = routes.led_by(owner, key) {
                route.used_at = self.cx.now;
                match route.client {
                    Client::Conn(conn) => conns.push(conn),
                    Client::Peer(peer) => peers.push(peer),
                }
            }
        }
        if !conns.is_empty() {
            self.edge.connections.cost = Cost::default();
            self.deliver_notice(owner, to, &conns, body);
            if let (Some(sender), bytes @ 1..) = (sender, self.edge.connections.cost.queued) {
                self.send(owner, &Message::Behind { sender, bytes });
            }
        } else if let (false, Ok(packet)) = (peers.is_empty(), Packet::parse(body)) {
            self.edge.send_packet(self.cx, &peers, body);
            self.follow_seats(owner, to, packet);
        }
        conns.clear();
        peers.clear();
        self.cluster.routes.recipients = (conns, peers);
    }

    fn deliver_notice(&mut self, owner: ChannelId, to: &[Key], conns: &[ConnKey], body: &[u8]) {
        let is_sound = |notice: &Notice<'_>| match notice {
            Notice::Data(data) => data.stamp.is_some_and(|it| it.seq < u64::MAX / 2),
            Notice::Event(_) => true,
            _ => to.len() == 1,
        };
        let Some(mut notice) = Notice::read(body).filter(is_sound) else {
            // These connections have missed something, so they must come back for a snapshot.
            self.count_drop(DropReason::Malformed);
            return to.iter().for_each(|&key| self.abandon(owner, key));
        };
        if let Notice::Entered { seat, .. } = &mut notice {
            seat.room = seat.room.elsewhere();
        }
        let is_last = matches!(notice, Notice::Left | Notice::Expel(..));
        self.edge.notify(self.cx, conns, notice);
        if is_last && !self.awaits_owner(conns[0]) {
            self.close_route(to[0]);
            self.edge.connections.end_output_holds(self.cx, conns[0]);
        }
    }

    fn abandon(&mut self, owner: ChannelId, key: Key) {
        if let Some(route) = self.cluster.routes.led_by(owner, key) {
            let gone = Message::Gone(route.origin(key));
            self.send(owner, &gone);
            self.lose_owner(key);
        }
    }

    #[inline]
    fn follow_seats(&mut self, owner: ChannelId, to: &[Key], packet: Packet<'_>) {
        let id = match packet.body {
            NeonBody::ConnectAccept { client, .. } => Some(client),
            NeonBody::DisconnectNotice if packet.sender <= HOST => None,
            _ => return,
        };
        for &key in to {
            match (
                self.cluster.routes.led_by(owner, key).map(|it| it.client),
                id,
            ) {
                (Some(Client::Peer(peer)), Some(id)) => self.seat_route(key, peer, id),
                (Some(Client::Peer(_)), None) => self.cluster.routes.unseat(key),
                _ => {}
            }
        }
    }

    /// A peer has one seat, so this ends any other.
    pub(super) fn seat_route(&mut self, key: Key, peer: Peer, id: u8) {
        if let Some(old) = self.cluster.routes.seat(key, id) {
            self.withdraw(old);
        }
        self.with_games(|games, cx| games.handle_peer_gone(cx, &peer));
    }

    pub(super) fn take_credit(&mut self, owner: ChannelId, key: Key, weight: u32, cost: Cost) {
        if let Some(route) = self.cluster.routes.led_by(owner, key)
            && let Client::Conn(conn) = route.client
        {
            route.in_flight = route.in_flight.saturating_sub(weight);
            let has_credit = route.in_flight < CREDIT_LIMIT;
            self.edge.connections.charge(self.cx.now, conn, cost);
            if has_credit {
                self.release(conn, Hold::Credit);
            }
        }
    }

    pub(super) fn take_no_seat(&mut self, owner: ChannelId, key: Key, has_game: bool) {
        match self
            .cluster
            .routes
            .led_by(owner, key)
            .map(|it| (it.client, it.state))
        {
            Some((Client::Peer(_), RouteState::Open)) if has_game => {
                self.cluster.routes.unseat(key)
            }
            Some((Client::Peer(_), RouteState::Open)) => {
                let now = self.cx.now;
                self.cluster
                    .routes
                    .lead(now, key, None, RouteState::Orphaned(now));
            }
            Some((Client::Conn(_), _)) => self.lose_owner(key),
            _ => {}
        }
    }

    /// Takes word that a route no longer leads to its game. A seated connection has missed what was
    /// on its way, so it is closed, and comes back for a snapshot. A peer has only lost packets.
    pub(super) fn lose_owner(&mut self, key: Key) {
        let (now, routes) = (self.cx.now, &mut self.cluster.routes);
        match routes.get(key).map(|it| (it.client, it.seat)) {
            Some((Client::Peer(_), Some(_))) => {
                routes.lead(now, key, None, RouteState::Orphaned(now));
                self.find_owner(key);
            }
            Some((Client::Conn(conn), _)) => {
                self.close_route(key);
                if self.edge.connections.room_of(conn) != Some(None) {
                    self.edge.connections.close_unreachable(self.cx, conn);
                }
                self.repeat_entry(conn);
            }
            _ => routes.close(key),
        }
    }

    fn find_owner(&mut self, key: Key) {
        if let Some(game) = self.cluster.routes.get(key).map(|it| it.game) {
            self.find(Name::Game(game), IfFree::Leave, Waiter::Route(key));
        }
    }

    /// Takes the owner of the game of a peer that had none.
    pub(super) fn reroute(&mut self, key: Key, found: Found) {
        let (now, cluster) = (self.cx.now, &mut *self.cluster);
        let Some(route) = cluster.routes.get(key) else {
            return;
        };
        let (Client::Peer(peer), RouteState::Orphaned(since)) = (route.client, route.state) else {
            return;
        };
        let (origin, seat, game) = (route.origin(key), route.seat, route.game);
        match found {
            Found::Elsewhere(_, node)
                if let Some(owner) = cluster.forwarder.nodes.channel_to(now, node) =>
            {
                cluster.routes.lead(now, key, Some(owner), RouteState::Open);
                self.send(owner, &Message::Rebind(game, origin));
            }
            Found::Unavailable if now < since + ORPHAN_TIMEOUT => {
                cluster
                    .routes
                    .lead(now, key, None, RouteState::Orphaned(since));
            }
            _ => {
                cluster.routes.close(key);
                if !self.rebind(game, peer)
                    && let Some(id) = seat
                {
                    self.tell_session_is_over(game, peer, id);
                }
            }
        }
    }

    /// As the game's relay would have on stopping.
    fn tell_session_is_over(&mut self, game: GameId, peer: Peer, id: u8) {
        let gone = if id == HOST || game.is_room() {
            EVERYONE
        } else {
            HOST
        };
        let notice = Packet::new(gone, EVERYONE, NeonBody::DisconnectNotice).to_vec();
        self.edge.send_packet(self.cx, &[peer], &notice);
    }

    pub(super) fn pause_routes(&mut self, owner: ChannelId, keys: &[Key]) {
        for &key in keys {
            if self.cluster.routes.led_by(owner, key).is_some() {
                self.await_move(key, Some(owner));
            }
        }
    }

    pub(super) fn redirect_routes(&mut self, owner: ChannelId, keys: &[Key], to: NodeId) {
        let (now, cluster) = (self.cx.now, &mut *self.cluster);
        let next = (to != cluster.me).then(|| cluster.forwarder.nodes.channel_to(now, to));
        for &key in keys {
            if self.cluster.routes.led_by(owner, key).is_some() {
                self.await_move(key, next.flatten());
            }
        }
    }

    pub(super) fn await_move(&mut self, key: Key, owner: Option<ChannelId>) {
        let Some(route) = self.cluster.routes.get(key) else {
            return;
        };
        let (client, state) = match route.state {
            RouteState::Moving(_) => (route.client, route.state),
            _ => (route.client, RouteState::Moving(None)),
        };
        self.cluster.routes.lead(self.cx.now, key, owner, state);
        if let Client::Conn(conn) = client {
            self.hold(conn, Hold::Move);
        }
    }

    pub(super) fn resume_routes(&mut self, owner: ChannelId, keys: &[Key]) {
        for &key in keys {
            let Some(route) = self.cluster.routes.led_by(owner, key) else {
                self.send(owner, &Message::Gone(super::wire::Origin::Conn(key)));
                continue;
            };
            let (client, state) = (route.client, route.state);
            route.in_flight = 0;
            self.cluster
                .routes
                .lead(self.cx.now, key, Some(owner), RouteState::Open);
            if let Client::Conn(conn) = client {
                self.release(conn, Hold::Credit);
                self.release(conn, Hold::Move);
                if let RouteState::Moving(Some(departure)) = state {
                    self.forward_request(key, departure_of(conn, RoomRef::UNKNOWN, departure));
                }
            }
        }
    }

    /// Fires one route's timer, if one is due.
    pub(super) fn step_routes(&mut self) -> bool {
        let Some(key) = self.cluster.routes.pop_due(self.cx.now) else {
            return false;
        };
        match self.cluster.routes.get(key).map(|it| it.state) {
            Some(RouteState::Moving(_)) => self.lose_owner(key),
            Some(RouteState::Orphaned(_)) => self.find_owner(key),
            _ => {}
        }
        true
    }
}

pub(super) fn departure_of(from: ConnKey, room: RoomRef, how: Departure) -> Request<'static> {
    Request {
        from,
        operation: None,
        body: Body::Command(room, Command::Depart(how)),
    }
}
