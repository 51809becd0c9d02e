//! Where each Neon packet goes.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::seating::{Grant, Registration, SeatRequest};
use super::tickets::Tickets;
use super::{Verdict, broken, ensure};
use crate::collections::Table;
use crate::crossplay::transport::wire as members;
use crate::neon::RelayConfig;
use crate::neon::wire::{Body, EVERYONE, HOST, Packet};
use crate::random::Random;
use crate::sim::trace::describe_packet;
use crate::{Peer, Time, Transport};

const SECOND: Duration = Duration::from_secs(1);

/// A session, and an id in it.
pub(super) type Seat = (i32, u8);

/// What is known of one address.
#[derive(Default)]
pub(super) struct Path {
    pub seat: Option<Seat>,
    pub requests: Vec<SeatRequest>,
    /// When it last spoke under its own id, and last answered the relay's ping.
    pub heard_at: Time,
    pub answered_at: Option<Time>,
    pub pinged_at: Time,
    /// Each unanswered ping, and whether it was sent to the present seat.
    pub pings: Vec<(u64, bool)>,
    /// Whether it has shown, in this seat, that it receives.
    pub proved: bool,
    ever_proved: bool,
    bytes_from: usize,
    relay_bytes_to: usize,
    /// The start of the second being counted, and its packets and bytes.
    usage: (Time, u64, u64),
    /// Until then its packets may have been dropped for its rate.
    pub flooding_until: Time,
    /// What comes out of a blocked socket's queue was decided earlier.
    pub queues: bool,
}

pub(in crate::sim) struct NeonChecks {
    pub(super) config: RelayConfig,
    pub(super) dtls: bool,
    pub(super) is_shutting_down: bool,
    pub(super) paths: Table<Peer, Path>,
    pub(super) seats: BTreeMap<Seat, Peer>,
    pub(super) hosts: BTreeMap<i32, Registration>,
    /// By seat and token. Hosts remember them across a restart of the relay.
    pub(super) grants: BTreeMap<(Seat, u64), Grant>,
    /// Each seat that was asked for again, with the token shown.
    pub(super) reclaims: BTreeSet<(Seat, u64)>,
    /// Hosts' packets for ids with no seat, which the relay may keep for a newcomer.
    early: Vec<(i32, Vec<u8>)>,
    /// The rest concerns the present call into the server.
    pub(super) source: Option<(Peer, Option<Seat>)>,
    pub(super) input: Vec<u8>,
    pub(super) unseated: Vec<(Peer, Seat)>,
    owed: Vec<Peer>,
    unblocked: Option<Peer>,
}

impl NeonChecks {
    pub(super) fn new(config: &RelayConfig, dtls: bool) -> Self {
        Self {
            config: config.clone(),
            dtls,
            is_shutting_down: false,
            paths: Table::new(&mut Random::new([0; 32])),
            seats: BTreeMap::new(),
            hosts: BTreeMap::new(),
            grants: BTreeMap::new(),
            reclaims: BTreeSet::new(),
            early: Vec::new(),
            source: None,
            input: Vec::new(),
            unseated: Vec::new(),
            owed: Vec::new(),
            unblocked: None,
        }
    }

    pub(super) fn forget_seats(&mut self) {
        *self = Self {
            grants: std::mem::take(&mut self.grants),
            ..Self::new(&self.config, self.dtls)
        };
    }

    /// The seats are in a new server, which reaches only those on plain UDP.
    pub(super) fn keep_seats(&mut self, now: Time) {
        for peer in self.seats.values() {
            let path = self.paths.get_or_insert_with(*peer, Path::default);
            (path.heard_at, path.answered_at) = (now, None);
            path.queues |= peer.transport() != Transport::Udp;
            path.pings
                .iter_mut()
                .for_each(|(_, is_for_seat)| *is_for_seat = false);
        }
    }

    pub(super) fn path(&mut self, peer: Peer) -> &mut Path {
        self.paths.get_or_insert_with(peer, Path::default)
    }

    pub(super) fn set_blocked(&mut self, peer: Peer, blocked: bool) {
        self.path(peer).queues = true;
        self.unblocked = Some(peer).filter(|_| !blocked);
    }

    pub(super) fn socket_closed(&mut self, peer: Peer) {
        self.owed.retain(|&owed| owed != peer);
    }

    pub(super) fn packet_in(&mut self, now: Time, from: Peer, bytes: &[u8]) {
        let path = self.paths.get_or_insert_with(from, Path::default);
        let within_rate = path.count(now, bytes.len(), &self.config);
        self.source = Some((from, path.seat));
        self.input.extend_from_slice(bytes);
        let Ok(packet) = Packet::parse(bytes) else {
            return;
        };
        if let Some(request) = SeatRequest::of(packet.body) {
            if let SeatRequest::Reconnect { seat, token } = request {
                self.reclaims.insert((seat, token));
            }
            path.requests.retain(|earlier| *earlier != request);
            return path.requests.push(request);
        }
        let seat = path.seat.filter(|&(_, id)| id == packet.sender);
        if let Body::Pong(timestamp) = packet.body {
            path.note_pong(now, timestamp, seat.is_some() && within_rate);
        }
        let Some((session, id)) = seat else { return };
        path.heard_at = now;
        match packet.body {
            Body::ConnectAccept { client, token, .. } if id == HOST => {
                self.grants
                    .entry(((session, client), token))
                    .or_default()
                    .reached_relay = true;
            }
            Body::Game {
                packet_type: members::PACKET_TYPE,
                ..
            } if session < 0 => {
                for (recipient, ..) in member_parts(bytes).into_iter().filter(|_| within_rate) {
                    if recipient != EVERYONE {
                        self.expect_copies((session, id), recipient);
                    }
                }
            }
            Body::Game { .. } if within_rate => {
                self.expect_copies((session, id), packet.destination)
            }
            _ => {}
        }
        if id == HOST
            && packet.destination > HOST
            && !self.seats.contains_key(&(session, packet.destination))
        {
            self.early.push((session, bytes.into()));
        }
    }

    fn expect_copies(&mut self, (session, sender): Seat, destination: u8) {
        let ids = match destination {
            EVERYONE => (session, 0)..=(session, u8::MAX),
            id => (session, id)..=(session, id),
        };
        for (&(_, id), peer) in self.seats.range(ids) {
            let reachable = self
                .paths
                .get(peer)
                .is_some_and(|path| path.proved && !path.queues);
            if reachable && (id != sender || destination == id) {
                self.owed.push(*peer);
            }
        }
    }

    pub(super) fn packet_out(
        &mut self,
        now: Time,
        to: &[Peer],
        bytes: &[u8],
        tickets: &mut Tickets,
    ) -> Verdict {
        let packet = Packet::parse(bytes).map_err(|error| broken!(Delivery, "{error}"))?;
        for &peer in to {
            self.count_reflected(peer, packet, bytes.len())?;
            match packet.body {
                Body::ConnectAccept {
                    client,
                    session,
                    token,
                    ..
                } => self.check_accept(now, peer, (session, client), token, tickets),
                Body::ConnectDeny { .. } => self.check_denial(peer),
                Body::Ping(timestamp) if packet.sender == EVERYONE => {
                    let path = self.path(peer);
                    path.pings.push((timestamp, true));
                    path.pinged_at = now;
                    Ok(())
                }
                _ if self.path(peer).queues => Ok(()),
                Body::DisconnectNotice => self.check_notice(peer, packet.sender),
                Body::ConnectRequest { session, .. } | Body::ReconnectRequest { session, .. } => {
                    let to_host = self.seats.get(&(session, HOST)) == Some(&peer);
                    ensure!(
                        to_host,
                        Isolation,
                        "{peer} got a request for session {session}"
                    );
                    Ok(())
                }
                _ => self.check_forwarded(peer, packet, bytes, tickets),
            }?;
        }
        Ok(())
    }

    fn check_forwarded(
        &mut self,
        to: Peer,
        packet: Packet<'_>,
        bytes: &[u8],
        tickets: &Tickets,
    ) -> Verdict {
        let what = || describe_packet(bytes);
        let seat = self.path(to).seat;
        let (session, id) =
            seat.ok_or_else(|| broken!(Isolation, "{to} has no seat and got {}", what()))?;
        let is_split = session < 0 && members::is_joinable(bytes);
        let part = member_parts(bytes).pop().filter(|_| is_split);
        let is_part = part.is_some_and(|part| member_parts(&self.input).contains(&part));
        let packet = match part {
            Some((destination, ..)) => Packet {
                sender: packet.destination,
                destination,
                ..packet
            },
            None => packet,
        };
        let addressed =
            packet.destination == id || packet.destination == EVERYONE && packet.sender != id;
        ensure!(addressed, Isolation, "id {id} got {}", what());
        let host_only = matches!(packet.body, Body::SessionConfig(_) | Body::Registry(_));
        ensure!(
            packet.sender == HOST || !host_only,
            TrueSender,
            "a client sent {}",
            what()
        );

        let sent = Packet::parse(&self.input).ok();
        let to_acting_host = session < 0 && tickets.may_be_host((session, id));
        let is_copy = is_part
            || self.input == bytes
            || to_acting_host
                && sent
                    == Some(Packet {
                        destination: HOST,
                        ..packet
                    });
        let Some((from, seat)) = self.source.filter(|_| is_copy) else {
            let kept = self
                .early
                .iter()
                .position(|(of, early)| *of == session && early == bytes);
            self.early
                .swap_remove(kept.ok_or_else(|| broken!(Delivery, "nobody sent {}", what()))?);
            return Ok(());
        };
        ensure!(
            seat.is_some_and(|(of, _)| of == session),
            Isolation,
            "{from} is not in session {session}: {}",
            what()
        );
        ensure!(
            seat == Some((session, packet.sender)),
            TrueSender,
            "{from} forged {}",
            what()
        );
        self.owed.retain(|&owed| owed != to);
        Ok(())
    }

    /// A notice is true if its subject has no seat, or is on its way to another.
    fn check_notice(&mut self, to: Peer, gone: u8) -> Verdict {
        let former = self
            .unseated
            .iter()
            .find(|(peer, _)| *peer == to)
            .map(|&(_, seat)| seat);
        let seat = former.or(self.path(to).seat);
        let (session, id) =
            seat.ok_or_else(|| broken!(Isolation, "{to} has no seat and got a notice"))?;
        let is_true = !self.seats.contains_key(&(session, gone))
            || id == HOST && (self.is_shutting_down || self.is_reclaimed((session, gone)));
        ensure!(
            is_true,
            Seating,
            "id {id} of session {session} was told that {gone} left"
        );
        Ok(())
    }

    fn check_denial(&mut self, to: Peer) -> Verdict {
        ensure!(
            !self.path(to).requests.is_empty(),
            Seating,
            "{to} asked nothing and got a denial"
        );
        Ok(())
    }

    fn count_reflected(&mut self, to: Peer, packet: Packet<'_>, len: usize) -> Verdict {
        let path = self.path(to);
        let is_own = match packet.body {
            Body::ConnectAccept { .. } => true,
            Body::ConnectRequest { .. } | Body::ReconnectRequest { .. } | Body::Game { .. } => {
                false
            }
            _ => packet.sender == EVERYONE,
        };
        if is_own && !path.ever_proved && to.transport() == Transport::Udp {
            path.relay_bytes_to += len;
            let (sent, got) = (path.bytes_from, path.relay_bytes_to);
            ensure!(
                got <= 3 * sent,
                Reflection,
                "{to} sent {sent} bytes and got {got}"
            );
        }
        Ok(())
    }

    pub(super) fn call_ended(&mut self) -> Verdict {
        if let Some(peer) = self.owed.first() {
            return Err(broken!(
                Delivery,
                "{peer} did not get {}",
                describe_packet(&self.input)
            ));
        }
        if let Some(peer) = self.unblocked.take() {
            self.path(peer).queues = false;
        }
        self.source = None;
        self.input.clear();
        self.unseated.clear();
        Ok(())
    }
}

impl Path {
    /// Returns whether the packet is so far within the limits that it cannot be dropped for them.
    fn count(&mut self, now: Time, len: usize, limits: &RelayConfig) -> bool {
        self.bytes_from += len;
        if now.since(self.usage.0) >= SECOND {
            self.usage = (now, 0, 0);
        }
        let (_, packets, bytes) = &mut self.usage;
        (*packets, *bytes) = (*packets + 1, *bytes + len as u64);
        if *packets * 2 > limits.packets_per_second.into()
            || *bytes * 2 > limits.bytes_per_second.into()
        {
            self.flooding_until = now + 2 * SECOND;
        }
        self.flooding_until <= now
    }

    fn note_pong(&mut self, now: Time, timestamp: u64, counts: bool) {
        let Some(index) = self.pings.iter().position(|&(sent, _)| sent == timestamp) else {
            return;
        };
        self.ever_proved = true;
        if self.pings.swap_remove(index).1 && counts {
            (self.proved, self.answered_at) = (true, Some(now));
        }
    }
}

/// Each recipient of a member's packet, with its entry and body, up to the first that is repeated.
fn member_parts(bytes: &[u8]) -> Vec<(u8, &[u8], &[u8])> {
    let mut parts: Vec<(u8, &[u8], &[u8])> = Vec::new();
    let mut sections = members::parse(bytes).filter(|_| bytes.len() <= members::MAX_DATAGRAM_LEN);
    while let Some(section) = sections.as_mut().and_then(|(_, rest)| rest.section()) {
        for (recipient, entry) in section.entries() {
            if parts.iter().any(|part| part.0 == recipient) {
                return parts;
            }
            parts.push((recipient, entry, section.body));
        }
    }
    parts
}
