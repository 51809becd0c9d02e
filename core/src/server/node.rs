//! The server as one node of a cluster.

use super::neon_routes::Routes;
use super::{Phase, Server};
use crate::action::Io;
use crate::cluster::{
    self, Answer, Cluster, ClusterCounters, DropReason, Header, Loss, Name, NodeId, Outcome,
    Settled, Waiter,
};
use crate::neon::wire::{Body, Packet};
use crate::neon::{Refusal, Relay};
use crate::random::Random;
use crate::{Actions, ConfigError, Peer, Seed, Time};

/// No request needs more, and what follows one is ignored.
const MAX_REQUEST_LEN: usize = 128;

impl Server {
    /// Makes this server a node of a [cluster](crate::cluster), and returns the id that its messages
    /// will be sent to. Call it once, before any input. Each run needs a new `seed`.
    pub fn join_cluster(&mut self, seed: Seed, now: Time) -> Result<NodeId, ConfigError> {
        let most = Relay::MAX_ROOMS_IN_RANGE;
        let problem = format!("must be at most {most} on a node of a cluster");
        let fits = self.config.server.max_rooms <= most;
        ConfigError::require(fits, "server.max_rooms", &problem)?;
        let (random, relay) = (&mut Random::new(seed), &mut self.neon.relay);
        let node = self.cluster.insert(Box::new(Cluster::new(now, random)));
        let routes = Routes::new(node.node(), &self.config.neon, relay, random);
        relay.draw_ticket_range();
        self.neon.routes = Some(Box::new(routes));
        self.rooms.join_cluster(node.node(), random);
        Ok(node.node())
    }

    /// Whether new players should be sent here: it is not draining, and in a cluster has its lease.
    pub fn is_ready(&self) -> bool {
        let can_admit = |cluster: &Cluster| {
            cluster.lease.until().is_some() && cluster.names.holds(&self.ticket_range())
        };
        !self.is_draining() && self.cluster.as_deref().is_none_or(can_admit)
    }

    /// Takes the store's answer to the [`Action::Ask`](crate::Action::Ask) with this id.
    pub fn handle_answer(&mut self, now: Time, id: u64, answer: Answer, actions: &mut Actions<'_>) {
        if let Some(cluster) = &mut self.cluster {
            cluster.handle_answer(&mut Io { now, actions }, id, answer);
            self.follow_up(now, actions);
            self.claim_ticket_range(now, actions);
        }
    }

    /// Takes a message that another node published to this one.
    pub fn handle_message(&mut self, now: Time, message: &[u8], actions: &mut Actions<'_>) {
        let outcome = self.take_message(now, message, actions);
        if let Some(cluster) = &mut self.cluster {
            let counters = &mut cluster.lines.counters;
            counters.messages_in += 1;
            outcome.unwrap_or_else(|reason| counters.drops.add(reason, 1));
        }
    }

    fn take_message(
        &mut self,
        now: Time,
        message: &[u8],
        actions: &mut Actions<'_>,
    ) -> Result<(), DropReason> {
        let cluster = self.cluster.as_mut().filter(|it| it.lease.is_valid(now));
        let cluster = cluster.ok_or(DropReason::NoLease)?;
        let opened = cluster::open(message).filter(|opened| opened.0 != cluster.node());
        let (node, header, body) = opened.ok_or(DropReason::Malformed)?;
        cluster.lines.hear(now, node)?;
        match header {
            Header::From(peer) => {
                _ = self.handle_datagram(now, Peer::of(node, peer), body, actions)
            }
            Header::Gone(peer) => self.neon.with_relay(now, actions, |relay, io| {
                relay.handle_peer_gone(io, &Peer::of(node, peer));
            }),
            Header::To(routes) => {
                let seated = (self.neon)
                    .with_routes(now, actions, |all, io| all.deliver(io, node, &routes, body));
                if let Some(peer) = seated.flatten() {
                    (self.neon).with_relay(now, actions, |it, io| it.handle_peer_gone(io, &peer));
                }
            }
            Header::Line {
                epoch,
                sequence,
                continues,
            } => {
                let (io, place) = (&mut Io { now, actions }, (epoch, sequence, continues));
                if let Some((line, body)) = cluster.lines.receive(io, node, place, body) {
                    self.with_rooms(now, actions, |rooms, cx| rooms.take_parcel(cx, line, &body));
                }
            }
            Header::Bye => cluster.lines.lose(&mut Io { now, actions }, node),
        }
        Ok(())
    }

    /// Takes a packet that may be for another node. With `None` it is the relay's.
    #[inline]
    pub(super) fn divert_packet(
        &mut self,
        now: Time,
        from: Peer,
        bytes: &[u8],
        actions: &mut Actions<'_>,
    ) -> Option<bool> {
        let routes = self.neon.routes.as_mut()?;
        if let Some((request, ..)) = request(bytes) {
            (!self.neon.relay.answers_alone(&from, request)).then_some(())?;
            self.seek_owner(now, from, bytes, actions);
            return Some(false);
        }
        let io = &mut Io { now, actions };
        routes.is_seated(&from).then_some(())?;
        // A seat on another node ends one here, so of the two, the one here is the newer.
        if self.neon.relay.is_seated(&from) {
            routes.withdraw(io, &from);
        }
        routes.forward(io, &from, bytes)
    }

    fn seek_owner(&mut self, now: Time, from: Peer, bytes: &[u8], actions: &mut Actions<'_>) {
        let (Some(cluster), Some(routes), Some((request, session, name))) =
            (&mut self.cluster, &mut self.neon.routes, request(bytes))
        else {
            return;
        };
        if !cluster.owns(now, &name) && !routes.may_look_up(now, &from) {
            return self.neon.with_relay(now, actions, |relay, io| {
                relay.refuse(io, from, session, Refusal::TooManyJoins);
            });
        }
        let claim = matches!(request, Body::HostRegister { .. }) && !self.neon.relay.draining;
        let waiter = Waiter::Packet(from, bytes[..bytes.len().min(MAX_REQUEST_LEN)].into());
        if let Some(outcome) = cluster.find(&mut Io { now, actions }, name, claim, waiter) {
            self.settle_request(now, (from, bytes), outcome, actions);
        }
    }

    fn settle_request(
        &mut self,
        now: Time,
        (from, bytes): (Peer, &[u8]),
        outcome: Outcome,
        actions: &mut Actions<'_>,
    ) -> Option<()> {
        let (request, session, _) = request(bytes)?;
        let refusal = match outcome {
            // Its WebSocket has closed meanwhile.
            _ if from.conn().is_some_and(|conn| !self.neon.sockets.has(conn)) => return None,
            Outcome::Mine | Outcome::Nobody => None,
            Outcome::Unavailable if self.neon.relay.is_return(request) => None,
            Outcome::Elsewhere(owner) if from.route().is_none() => {
                let (io, routes) = (&mut Io { now, actions }, self.neon.routes.as_mut()?);
                let line = self.cluster.as_mut()?.lines.meet(now, owner);
                if line.is_some() && routes.apply(io, from, owner, bytes) {
                    return None;
                }
                Some(Refusal::ServerFull)
            }
            _ => Some(Refusal::Unavailable),
        };
        self.neon
            .with_relay(now, actions, |relay, io| match refusal {
                Some(cause) => relay.refuse(io, from, session, cause),
                None => _ = relay.handle_packet(io, from, bytes),
            });
        Some(())
    }

    /// Whether any player is here for the sake of another node, or the reverse.
    pub(super) fn forwards(&self) -> bool {
        let seated = self.neon.routes.as_ref().map_or(0, |it| it.seated());
        !matches!(self.phase, Phase::ShuttingDown { .. }) && seated + self.rooms.guests() > 0
    }

    /// The range of tickets and the neighbours stay for good, so they do not count.
    pub(super) fn cluster_entries(&self) -> usize {
        let (Some(cluster), Some(routes)) = (&self.cluster, &self.neon.routes) else {
            return 0;
        };
        let range = usize::from(cluster.names.knows(&self.ticket_range()));
        cluster.names.len() - range + cluster.lines.losses.len() + routes.entries()
    }

    #[inline]
    pub(super) fn poll_cluster_timeout(&self) -> Option<Time> {
        let (cluster, routes) = (self.cluster.as_ref()?, self.neon.routes.as_ref()?);
        Time::earliest([cluster.poll_timeout(), routes.poll_timeout()])
    }

    pub(super) fn handle_cluster_timeout(&mut self, now: Time, actions: &mut Actions<'_>) {
        let (Some(cluster), Some(routes)) = (&mut self.cluster, &mut self.neon.routes) else {
            return;
        };
        routes.handle_timeout(now);
        let (relay, rooms) = (&self.neon.relay, &self.rooms);
        cluster.handle_timeout(&mut Io { now, actions }, |name| match name {
            Name::Room { game, code } => rooms.has_room(game, code),
            Name::Session(id) => relay.has_session(*id),
            Name::Tickets(_) | Name::Node(_) => true,
        });
        if let Some(loss) = cluster.lines.losses.pop_front() {
            self.clear_up(now, loss, actions);
        }
        self.follow_up(now, actions);
    }

    fn clear_up(&mut self, now: Time, loss: Loss, actions: &mut Actions<'_>) {
        let mut is_unfinished = false;
        match loss {
            Loss::Line(line) => self.with_rooms(now, actions, |rooms, cx| {
                is_unfinished = rooms.clear_line(cx, line);
            }),
            Loss::Node(node) => {
                (self.neon).with_routes(now, actions, |it, io| is_unfinished = it.mourn(io, node));
            }
        }
        if let Some(cluster) = self.cluster.as_mut().filter(|_| is_unfinished) {
            cluster.lines.losses.push_front(loss);
        }
    }

    pub(super) fn leave_cluster(&mut self, now: Time, actions: &mut Actions<'_>) {
        if let Some(cluster) = &mut self.cluster {
            cluster.leave(&mut Io { now, actions });
            self.follow_up(now, actions);
        }
    }

    pub(super) fn cluster_counters(&self) -> Option<ClusterCounters> {
        let (mut counters, routes) = (
            self.cluster.as_ref()?.counters(),
            self.neon.routes.as_ref()?,
        );
        counters.messages_out += routes.postbox.sent;
        (routes.drops.iter()).for_each(|(reason, count)| counters.drops.add(reason, count));
        Some(counters)
    }

    /// Acts on what the cluster has learned.
    fn follow_up(&mut self, now: Time, actions: &mut Actions<'_>) {
        if let Some((cluster, routes)) = self.cluster.as_ref().zip(self.neon.routes.as_mut()) {
            routes.lease_ends = cluster.lease.until().unwrap_or_default();
        }
        while let Some(settled) = self.cluster.as_mut().and_then(|it| it.names.poll_settled()) {
            self.give_up_if_taken(&settled);
            for waiter in settled.waiters {
                match waiter {
                    Waiter::Packet(from, bytes) => {
                        self.settle_request(now, (from, &bytes), settled.outcome, actions);
                    }
                    Waiter::Link(key) => self.with_rooms(now, actions, |rooms, cx| {
                        rooms.take_outcome(cx, key, settled.outcome);
                    }),
                    Waiter::Node => {}
                }
            }
        }
    }

    fn give_up_if_taken(&mut self, settled: &Settled) {
        match (&settled.name, settled.outcome) {
            (Name::Room { game, code }, _) if settled.is_lost => self.rooms.forget_code(game, code),
            (Name::Session(id), _) if settled.is_lost => self.neon.relay.forget_id(*id),
            (name, Outcome::Elsewhere(_)) if *name == self.ticket_range() => {
                self.neon.relay.draw_ticket_range();
            }
            _ => {}
        }
    }

    fn claim_ticket_range(&mut self, now: Time, actions: &mut Actions<'_>) {
        let name = self.ticket_range();
        if let Some(cluster) = self.cluster.as_mut().filter(|it| !it.names.knows(&name)) {
            cluster.find(&mut Io { now, actions }, name, true, Waiter::Node);
        }
    }

    fn ticket_range(&self) -> Name {
        Name::Tickets(self.neon.relay.ticket_range.unwrap_or_default())
    }
}

/// If a packet is one of the three requests: that, its session, and the name that leads there.
#[inline]
fn request(bytes: &[u8]) -> Option<(Body<'_>, i32, Name)> {
    let body = Packet::parse(bytes).ok()?.body;
    let session = body.requested_session()?;
    let name = match session {
        ..0 => Name::Tickets(Relay::range_of(session)),
        _ => Name::Session(session),
    };
    Some((body, session, name))
}
