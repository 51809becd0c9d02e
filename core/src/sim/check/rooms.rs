//! Each rooms connection: its handshake, its requests, and the room that it is in.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use super::delivery::Reports;
use super::membership::Membership;
use super::plans::Offers;
use super::requests::{Request, Tokens};
use super::tickets::Tickets;
use super::versions::Negotiated;
use super::{Verdict, audit, broken, ensure, lobby};
use crate::rooms::wire::{
    self, Authenticate, ClientMessage, Encoding, ErrorCode, GameData, Json, Payload, ServerMessage,
    Stamp, Uuid,
};
use crate::{Closure, Config, ConnId, Frame, Route};

pub(super) struct Connection {
    pub negotiated: Negotiated,
    pub membership: Option<Membership>,
    /// The handshake that the connection began with, until it is answered.
    offer: Option<Authenticate>,
    has_spoken: bool,
    authenticated: bool,
    /// Checkpoints that await their response, by request id.
    saving: BTreeMap<u32, Json>,
    pub unanswered: VecDeque<(Request, Option<Uuid>)>,
    reports: Reports,
}

pub(super) struct RoomsChecks {
    pub tickets: Tickets,
    /// Whether an input has its whole effect at once, without waiting for another node or a disk.
    is_immediate: bool,
    versions: (u16, u16),
    connections: BTreeMap<ConnId, Connection>,
    offers: Offers,
    pub tokens: BTreeMap<Uuid, Tokens>,
    pub may_lose_writes: bool,
    /// The players that are known to have no seat now. With a store, a crash can give it back.
    pub gone: BTreeSet<Uuid>,
    /// The connections for which frames may be queued, and whether each is still blocked.
    behind: BTreeMap<ConnId, bool>,
    /// The connections whose input the server may be holding.
    paused: BTreeSet<ConnId>,
    pub changed: BTreeSet<Uuid>,
    checkpoints: BTreeMap<Uuid, Json>,
    /// The game data that the present call into the server is about.
    data_in: Option<(ConnId, Payload<'static>)>,
}

impl RoomsChecks {
    pub fn new(config: &Config, is_immediate: bool) -> Self {
        Self {
            is_immediate,
            tickets: Tickets::default(),
            versions: (
                config.protocol.min_protocol_version,
                config.protocol.max_protocol_version,
            ),
            connections: BTreeMap::new(),
            offers: Offers::default(),
            tokens: BTreeMap::new(),
            may_lose_writes: false,
            gone: BTreeSet::new(),
            behind: BTreeMap::new(),
            paused: BTreeSet::new(),
            changed: BTreeSet::new(),
            checkpoints: BTreeMap::new(),
            data_in: None,
        }
    }

    pub fn forget_rooms(&mut self) {
        self.tickets = Tickets::default();
        self.tokens.clear();
    }

    pub fn opened(&mut self, conn: ConnId, route: Route) {
        let connection = Connection {
            negotiated: Negotiated::of_route(route, self.versions),
            membership: None,
            offer: None,
            has_spoken: false,
            authenticated: false,
            saving: BTreeMap::new(),
            unanswered: VecDeque::new(),
            reports: Reports::default(),
        };
        self.connections.insert(conn, connection);
    }

    pub fn set_blocked(&mut self, conn: ConnId, blocked: bool) {
        self.behind.insert(conn, blocked);
        self.tickets.is_current = false;
    }

    pub fn set_paused(&mut self, conn: ConnId, paused: bool) {
        match paused {
            true => self.paused.insert(conn),
            false => self.paused.remove(&conn),
        };
        // What it has sent may take effect at any time.
        self.checkpoints.clear();
    }

    /// Returns whether the server may still hold some of its input.
    pub fn closed(&mut self, conn: ConnId, closure: Closure) -> bool {
        let membership = self.end_membership(conn);
        let is_member = self
            .connections
            .get(&conn)
            .is_some_and(|it| it.negotiated.crossplay);
        if let Some(member) = membership.filter(|_| is_member && closure != Closure::Clean) {
            self.gone.remove(&member.me);
        }
        self.connections.remove(&conn);
        if self.behind.remove(&conn).is_some() {
            // Its queue may have held the answer to a join.
            self.gone.clear();
        }
        self.paused.remove(&conn)
    }

    pub fn frame_in(&mut self, conn: ConnId, frame: Frame<'_>) {
        let Some(connection) = self.connections.get_mut(&conn) else {
            return;
        };
        let message = match frame {
            Frame::Text(text) => text.parse().ok(),
            Frame::Binary(bytes) => {
                return self.data_in = Some((conn, Payload::MessagePack(bytes.to_vec().into())));
            }
            Frame::Ping(_) | Frame::Pong(_) => None,
        };
        let Some(message) = message else { return };
        let is_first = !std::mem::replace(&mut connection.has_spoken, true);
        match message {
            ClientMessage::Authenticate(offer) if is_first => {
                connection.offer = Some(offer);
            }
            ClientMessage::GameData { data, .. } => {
                self.data_in = Some((conn, Payload::Json(data.as_str().to_owned().into())));
            }
            ClientMessage::SetRoomState { state } => self.save(conn, state),
            ClientMessage::Request {
                request: wire::Request::SaveCheckpoint(state),
                id,
            } => {
                connection.saving.insert(id, state);
                // It may take effect, and its response be lost.
                self.checkpoints.clear();
            }
            message => connection.unanswered.extend(Request::of(message)),
        }
    }

    fn save(&mut self, conn: ConnId, state: Json) {
        let connection = &self.connections[&conn];
        if !self.tickets.is_current {
            // Whether it counts depends on news that its sender has not had.
            self.checkpoints.clear();
        } else if let Some(membership) = &connection.membership
            && connection.negotiated.crossplay
            && (membership.is_host() || membership.authority == Some(membership.me))
        {
            self.checkpoints.insert(membership.room, state);
        }
    }

    pub fn frame_out(&mut self, to: &[ConnId], frame: Frame<'_>) -> Verdict {
        let unreadable = || broken!(OfficialClient, "cannot read {frame:?}");
        let message: ServerMessage = match frame {
            Frame::Text(text) => text.parse().map_err(|_| unreadable())?,
            Frame::Binary(bytes) => {
                let data = GameData::from_binary(bytes).ok_or_else(unreadable)?;
                return to.iter().try_for_each(|&conn| self.check_data(conn, &data));
            }
            Frame::Ping(_) | Frame::Pong(_) => return Ok(()),
        };
        to.iter().try_for_each(|&conn| {
            self.connection(conn)?.negotiated.check(&message)?;
            match message {
                ServerMessage::GameData {
                    from_player,
                    ref data,
                    seq,
                    epoch,
                    ..
                } => {
                    let stamp = epoch.zip(seq).map(|(epoch, seq)| Stamp { epoch, seq });
                    let payload = Payload::Json(data.as_str().into());
                    self.check_data(
                        conn,
                        &GameData {
                            from: from_player,
                            payload,
                            stamp,
                            delivery: None,
                        },
                    )
                }
                ServerMessage::RoomOperationResult {
                    operation_id,
                    ref result,
                } => self.check_answer(conn, result, Some(operation_id)),
                _ => self.check_message(conn, &message),
            }
        })
    }

    pub fn call_ended(&mut self, has_caught_up: bool) -> Verdict {
        self.data_in = None;
        if has_caught_up {
            self.behind.retain(|_, &mut blocked| blocked);
        }
        self.tickets.is_current = self.is_immediate && has_caught_up && self.behind.is_empty();
        match self.tickets.is_current {
            true => self.audit(),
            false => Ok(()),
        }
    }

    pub fn audit(&mut self) -> Verdict {
        while let Some(&room) = self.changed.first() {
            audit::room(room, &self.connections, &self.gone)?;
            self.changed.remove(&room);
            let mut members = memberships(&self.connections).filter(|it| it.room == room);
            if let Some(((session, _), roster)) =
                members.find_map(|it| it.ticket.zip(it.relay_roster.as_ref()))
            {
                self.tickets.set_roster(session, roster);
            }
        }
        Ok(())
    }

    pub fn connection(&mut self, conn: ConnId) -> Result<&mut Connection, super::Violation> {
        self.connections
            .get_mut(&conn)
            .ok_or_else(|| broken!(Isolation, "a frame for {conn:?}, which is closed"))
    }

    fn check_data(&mut self, to: ConnId, data: &GameData<'_>) -> Verdict {
        let connection = self.connection(to)?;
        ensure!(
            data.stamp.is_some() == connection.negotiated.v3,
            Versions,
            "{to:?} got data stamped {:?}",
            data.stamp
        );
        let readable = data.payload.encoding() == Encoding::Json || connection.negotiated.binary;
        ensure!(
            readable,
            OfficialClient,
            "{to:?} reads JSON and got a binary frame"
        );
        let membership = connection
            .membership
            .as_mut()
            .ok_or_else(|| broken!(Isolation, "{to:?} got data outside a room"))?;
        membership.stream(data.from)?.deliver(data.stamp)?;

        let room = membership.room;
        let is_direct = |from| {
            self.is_immediate && !self.behind.contains_key(from) && !self.behind.contains_key(&to)
        };
        let Some((from, sent)) = self.data_in.as_ref().filter(|(from, _)| is_direct(from)) else {
            return Ok(());
        };
        let sender = self
            .connections
            .get(from)
            .and_then(|connection| connection.membership.as_ref());
        ensure!(
            sender.is_some_and(|it| it.room == room),
            Isolation,
            "{to:?} got data from another room"
        );
        ensure!(
            sender.is_some_and(|it| it.me == data.from),
            TrueSender,
            "{from:?} is not {}",
            data.from
        );
        let is_converted = sent.encoding() != data.payload.encoding();
        ensure!(
            is_converted || *sent == data.payload,
            Delivery,
            "{sent:?} became {:?}",
            data.payload
        );
        Ok(())
    }

    fn check_message(&mut self, conn: ConnId, message: &ServerMessage) -> Verdict {
        use ServerMessage::*;
        let (versions, is_current) = (self.versions, self.tickets.is_current);
        let connection = self.connection(conn)?;
        match message {
            Error {
                error_code: ErrorCode::UnsupportedGameDataFormat,
                ..
            } if connection.negotiated.v3 && connection.offer.is_none() => {
                return connection.reports.check_warning();
            }
            AuthenticationError { .. } | Error { .. } | Pong => return Ok(()),
            Authenticated { .. } => {
                ensure!(
                    !std::mem::replace(&mut connection.authenticated, true),
                    OfficialClient,
                    "a second Authenticated"
                );
                return Ok(());
            }
            ProtocolInfo(info) => {
                let offer = connection.offer.take().filter(|_| connection.authenticated);
                let offer =
                    offer.ok_or_else(|| broken!(OfficialClient, "ProtocolInfo out of turn"))?;
                return connection.negotiated.agree(&offer, info, versions);
            }
            _ => {}
        }
        ensure!(
            connection.offer.is_none(),
            OfficialClient,
            "{message:?} came before ProtocolInfo"
        );
        match message {
            AuthorityResponse { .. }
            | GoingAway { .. }
            | HeartbeatRequest
            | HeartbeatAck { .. }
            | RoomListFailed { .. } => Ok(()),
            Response { id, error_code, .. } => {
                let state = connection
                    .saving
                    .remove(id)
                    .filter(|_| error_code.is_none());
                state.into_iter().for_each(|state| self.save(conn, state));
                Ok(())
            }
            RoomList { rooms, .. } if is_current => rooms
                .iter()
                .try_for_each(|listed| lobby::check_listed(listed, memberships(&self.connections))),
            RoomList { .. } => Ok(()),
            DeliveryReport { per_class, gaps } => {
                connection
                    .reports
                    .check(per_class, gaps, connection.membership.as_mut())
            }
            RoomJoined(_)
            | RoomJoinFailed { .. }
            | Reconnected(_)
            | ReconnectionFailed { .. }
            | RoomLeft
            | SpectatorJoined(_)
            | SpectatorJoinFailed { .. }
            | SpectatorLeft { .. } => self.check_answer(conn, message, None),
            _ => self.check_event(conn, message),
        }
    }

    fn check_event(&mut self, conn: ConnId, event: &ServerMessage) -> Verdict {
        let membership = self
            .connections
            .get_mut(&conn)
            .and_then(|connection| connection.membership.as_mut());
        let membership = membership
            .ok_or_else(|| broken!(Isolation, "{conn:?} is in no room and got {event:?}"))?;
        self.changed.insert(membership.room);
        let (was_host, is_current) = (membership.is_host(), self.tickets.is_current);
        membership.apply(event)?;
        match event {
            ServerMessage::SessionPlan(plan) => self.offers.check(membership.me, plan)?,
            ServerMessage::RelayTicket(ticket) => self.tickets.issue(membership.me, ticket),
            ServerMessage::RelayRoster(roster) => {
                let (_, id) = membership
                    .ticket
                    .ok_or_else(|| broken!(Roster, "a roster came before the ticket"))?;

                let saved = self.checkpoints.get(&membership.room);
                let saved = saved.filter(|_| is_current && roster.host == id && !was_host);
                ensure!(
                    saved.is_none() || saved == membership.checkpoint.as_ref(),
                    Delivery,
                    "{} became the host without {saved:?}",
                    membership.me
                );
            }
            _ => {}
        }
        Ok(())
    }

    pub fn end_membership(&mut self, conn: ConnId) -> Option<Membership> {
        let membership = self.connections.get_mut(&conn)?.membership.take()?;
        self.changed.insert(membership.room);
        if let Some((session, _)) = membership.ticket {
            self.tickets.forget_host(session);
        }
        self.gone.extend(self.is_immediate.then_some(membership.me));
        Some(membership)
    }
}

fn memberships(connections: &BTreeMap<ConnId, Connection>) -> impl Iterator<Item = &Membership> {
    connections.values().filter_map(|it| it.membership.as_ref())
}
