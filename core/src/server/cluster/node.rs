//! The server as one node of a cluster.

use super::Abroad;
use super::neon_routes::Routes;
use crate::cluster::{
    self, Answer, Cluster, ClusterCounters, DropReason, Header, Loss, Name, NodeId, Outcome,
    Settled, Waiter,
};
use crate::neon::Refusal;
use crate::neon::wire::{Body, Packet};
use crate::random::Random;
use crate::server::Context;
use crate::server::game::Games;
use crate::server::{Router, Server};
use crate::{Action, Actions, ConfigError, Peer, Seed, Time};

/// No request needs more, and what follows one is ignored.
const MAX_REQUEST_LEN: usize = 128;

impl Server {
    /// Makes this server a node of a [cluster](crate::cluster), and returns the id that its messages
    /// will be sent to. Call it once, before any input. Each run needs a new `seed`.
    pub fn join_cluster(&mut self, seed: Seed, now: Time) -> Result<NodeId, ConfigError> {
        let most = Games::MAX_ROOMS_IN_RANGE;
        let problem = format!("must be at most {most} on a node of a cluster");
        let fits = self.config().server.max_rooms <= most;
        ConfigError::require(fits, "server.max_rooms", &problem)?;
        let (random, router) = (&mut Random::new(seed), &mut self.router);
        let node = router
            .cluster
            .insert(Box::new(Cluster::new(now, random)))
            .node();
        router.routes = Some(Box::new(Routes::new(
            node,
            &self.environment.config.neon,
            &router.games,
            random,
        )));
        router.games.draw_ticket_range();
        router.games.directory.run = node.0;
        router.start_proxying(node, random);
        Ok(node)
    }

    /// Whether new players should be sent here: it is not draining, and in a cluster has its lease.
    pub fn is_ready(&self) -> bool {
        let can_admit = |cluster: &Cluster| {
            cluster.lease.until().is_some() && cluster.names.holds(&self.router.ticket_range())
        };
        !self.is_draining() && self.router.cluster.as_deref().is_none_or(can_admit)
    }

    /// Takes the store's answer to the [`Action::Ask`](crate::Action::Ask) with this id.
    pub fn handle_answer(&mut self, now: Time, id: u64, answer: Answer, actions: &mut Actions<'_>) {
        let (router, cx) = &mut self.split(now, actions);
        if let Some(cluster) = &mut router.cluster {
            cluster.handle_answer(cx, id, answer);
            router.follow_up(cx);
            router.claim_ticket_range(cx);
        }
    }

    /// Takes a message that another node published to this one.
    pub fn handle_message(&mut self, now: Time, message: &[u8], actions: &mut Actions<'_>) {
        let (router, cx) = &mut self.split(now, actions);
        let outcome = router.take_message(cx, message);
        if let Some(cluster) = &mut router.cluster {
            let counters = &mut cluster.lines.counters;
            counters.messages_in += 1;
            outcome.unwrap_or_else(|reason| counters.drops.add(reason, 1));
        }
    }
}

impl Router {
    /// Calls the routes to other nodes, if there are any.
    pub(crate) fn with_routes<T>(
        &mut self,
        cx: &mut Context<'_, '_>,
        call: impl FnOnce(&mut Routes, &mut Context<'_, '_>) -> T,
    ) -> Option<T> {
        let actions = &mut |action: Action<'_>| self.neon_sockets.divert(action, cx.actions);
        let result = call(
            self.routes.as_mut()?,
            &mut Context {
                now: cx.now,
                config: cx.config,
                clock: cx.clock,
                udp: cx.udp,
                actions,
            },
        );
        self.note_undelivered(cx);
        Some(result)
    }

    fn take_message(&mut self, cx: &mut Context<'_, '_>, message: &[u8]) -> Result<(), DropReason> {
        let cluster = self.cluster.as_mut().filter(|it| it.lease.is_valid(cx.now));
        let cluster = cluster.ok_or(DropReason::NoLease)?;
        let opened = cluster::open(message).filter(|opened| opened.0 != cluster.node());
        let (node, header, body) = opened.ok_or(DropReason::Malformed)?;
        cluster.lines.hear(cx.now, node)?;
        match header {
            Header::From(peer) => _ = self.handle_datagram(cx, Peer::of(node, peer), body),
            Header::Gone(peer) => self.with_games(cx, |relay, cx| {
                relay.handle_peer_gone(cx, &Peer::of(node, peer));
            }),
            Header::To(routes) => {
                let seated = self.with_routes(cx, |all, cx| all.deliver(cx, node, &routes, body));
                if let Some(peer) = seated.flatten() {
                    self.with_games(cx, |it, cx| it.handle_peer_gone(cx, &peer));
                }
            }
            Header::Line {
                epoch,
                sequence,
                continues,
            } => {
                let place = (epoch, sequence, continues);
                if let Some((line, body)) = cluster.lines.receive(cx, node, place, body) {
                    self.take_parcel(cx, line, &body);
                }
            }
            Header::Bye => cluster.lines.lose(cx, node),
        }
        Ok(())
    }

    /// Takes a packet that may be for another node. With `None` it is the relay's.
    #[inline]
    pub(crate) fn divert_packet(
        &mut self,
        cx: &mut Context<'_, '_>,
        from: Peer,
        bytes: &[u8],
    ) -> Option<bool> {
        let routes = self.routes.as_mut()?;
        if let Some((request, ..)) = request(bytes) {
            (!self.games.answers_alone(&from, request)).then_some(())?;
            self.seek_owner(cx, from, bytes);
            return Some(false);
        }
        routes.is_seated(&from).then_some(())?;
        // A seat on another node ends one here, so of the two, the one here is the newer.
        if self.games.is_seated(&from) {
            routes.withdraw(cx, &from);
        }
        routes.forward(cx, &from, bytes)
    }

    fn seek_owner(&mut self, cx: &mut Context<'_, '_>, from: Peer, bytes: &[u8]) {
        let (Some(cluster), Some(routes), Some((request, session, name))) =
            (&mut self.cluster, &mut self.routes, request(bytes))
        else {
            return;
        };
        if !cluster.owns(cx.now, &name) && !routes.may_look_up(cx.now, &from) {
            return self.with_games(cx, |relay, cx| {
                relay.refuse(cx, from, session, Refusal::TooManyJoins);
            });
        }
        let claim = matches!(request, Body::HostRegister { .. }) && !self.games.relay.draining;
        let waiter = Waiter::Packet(from, bytes[..bytes.len().min(MAX_REQUEST_LEN)].into());
        if let Some(outcome) = cluster.find(cx, name, claim, waiter) {
            self.settle_request(cx, (from, bytes), outcome);
        }
    }

    fn settle_request(
        &mut self,
        cx: &mut Context<'_, '_>,
        (from, bytes): (Peer, &[u8]),
        outcome: Outcome,
    ) -> Option<()> {
        let (request, session, _) = request(bytes)?;
        let refusal = match outcome {
            // Its WebSocket has closed meanwhile.
            _ if from.conn().is_some_and(|conn| !self.neon_sockets.has(conn)) => return None,
            Outcome::Mine | Outcome::Nobody => None,
            Outcome::Unavailable if self.games.is_return(request) => None,
            Outcome::Elsewhere(owner) if from.route().is_none() => {
                let routes = self.routes.as_mut()?;
                let line = self.cluster.as_mut()?.lines.meet(cx.now, owner);
                if line.is_some() && routes.apply(cx, from, owner, bytes) {
                    return None;
                }
                Some(Refusal::ServerFull)
            }
            _ => Some(Refusal::Unavailable),
        };
        self.with_games(cx, |relay, cx| match refusal {
            Some(cause) => relay.refuse(cx, from, session, cause),
            None => _ = relay.handle_packet(cx, from, bytes),
        });
        Some(())
    }

    /// Whether any player is here for the sake of another node, or the reverse.
    pub(crate) fn forwards(&self) -> bool {
        let seated = self.routes.as_ref().map_or(0, |it| it.seated());
        seated + self.abroad.as_ref().map_or(0, |it| it.guests.len()) > 0
    }

    /// The range of tickets and the neighbours stay for good, so they do not count.
    pub(crate) fn cluster_entries(&self) -> usize {
        let (Some(cluster), Some(routes)) = (&self.cluster, &self.routes) else {
            return 0;
        };
        let range = usize::from(cluster.names.knows(&self.ticket_range()));
        cluster.names.len() - range
            + cluster.lines.losses.len()
            + routes.entries()
            + self.abroad.as_deref().map_or(0, Abroad::entries)
    }

    #[inline]
    pub(crate) fn poll_cluster_timeout(&self) -> Option<Time> {
        let (cluster, routes) = (self.cluster.as_ref()?, self.routes.as_ref()?);
        let warning = (self.abroad.as_ref()).and_then(|abroad| abroad.warned.and(Some(Time::ZERO)));
        Time::earliest([cluster.poll_timeout(), routes.poll_timeout(), warning])
    }

    pub(crate) fn handle_cluster_timeout(&mut self, cx: &mut Context<'_, '_>) {
        let (Some(cluster), Some(routes)) = (&mut self.cluster, &mut self.routes) else {
            return;
        };
        routes.handle_timeout(cx.now);
        let relay = &self.games;
        cluster.handle_timeout(cx, |name| match name {
            Name::Room { game, code } => relay.directory.find(game, code).is_some(),
            Name::Session(id) => relay.has_session(*id),
            Name::Tickets(_) | Name::Node(_) => true,
        });
        if let Some(loss) = cluster.lines.losses.pop_front() {
            self.clear_up(cx, loss);
        }
        self.follow_up(cx);
    }

    fn clear_up(&mut self, cx: &mut Context<'_, '_>, loss: Loss) {
        let mut is_unfinished = false;
        match loss {
            Loss::Line(line) => {
                is_unfinished = self.clear_line(cx, line);
            }
            Loss::Node(node) => {
                self.with_routes(cx, |it, cx| is_unfinished = it.mourn(cx, node));
            }
        }
        if let Some(cluster) = self.cluster.as_mut().filter(|_| is_unfinished) {
            cluster.lines.losses.push_front(loss);
        }
    }

    pub(crate) fn leave_cluster(&mut self, cx: &mut Context<'_, '_>) {
        if let Some(cluster) = &mut self.cluster {
            cluster.leave(cx);
            self.follow_up(cx);
        }
    }

    pub(crate) fn cluster_counters(&self) -> Option<ClusterCounters> {
        let (mut counters, routes) = (self.cluster.as_ref()?.counters(), self.routes.as_ref()?);
        counters.messages_out += routes.postbox.sent;
        (routes.drops.iter()).for_each(|(reason, count)| counters.drops.add(reason, count));
        Some(counters)
    }

    /// Acts on what the cluster has learned.
    fn follow_up(&mut self, cx: &mut Context<'_, '_>) {
        if let Some((cluster, routes)) = self.cluster.as_ref().zip(self.routes.as_mut()) {
            routes.lease_ends = cluster.lease.until().unwrap_or_default();
        }
        while let Some(settled) = self.cluster.as_mut().and_then(|it| it.names.poll_settled()) {
            self.give_up_if_taken(&settled);
            for waiter in settled.waiters {
                match waiter {
                    Waiter::Packet(from, bytes) => {
                        self.settle_request(cx, (from, &bytes), settled.outcome);
                    }
                    Waiter::ConnKey(key) => {
                        self.take_outcome(cx, key, settled.outcome);
                    }
                    Waiter::Node => {}
                }
            }
        }
    }

    fn give_up_if_taken(&mut self, settled: &Settled) {
        match (&settled.name, settled.outcome) {
            (Name::Room { game, code }, _) if settled.is_lost => {
                self.games.directory.forget_code(game, code)
            }
            (Name::Session(id), _) if settled.is_lost => self.games.forget_id(*id),
            (name, Outcome::Elsewhere(_)) if *name == self.ticket_range() => {
                self.games.draw_ticket_range();
            }
            _ => {}
        }
    }

    fn claim_ticket_range(&mut self, cx: &mut Context<'_, '_>) {
        let name = self.ticket_range();
        if let Some(cluster) = self.cluster.as_mut().filter(|it| !it.names.knows(&name)) {
            cluster.find(cx, name, true, Waiter::Node);
        }
    }

    fn ticket_range(&self) -> Name {
        Name::Tickets(self.games.relay.ticket_range.unwrap_or_default())
    }
}

/// If a packet is one of the three requests: that, its session, and the name that leads there.
#[inline]
fn request(bytes: &[u8]) -> Option<(Body<'_>, i32, Name)> {
    let body = Packet::parse(bytes).ok()?.body;
    let session = body.requested_session()?;
    let name = match session {
        ..0 => Name::Tickets(Games::range_of(session)),
        _ => Name::Session(session),
    };
    Some((body, session, name))
}
