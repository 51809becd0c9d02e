//! Each rooms connection: its handshake, its requests, and the room that it is in.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use super::delivery::Reports;
use super::membership::Membership;
use super::plans::Offers;
use super::tickets::Tickets;
use super::versions::Negotiated;
use super::{Verdict, audit, broken, ensure};
use crate::rooms::wire::{
    Authenticate, ClientMessage, Encoding, ErrorCode, GameData, Json, Operation, Payload,
    Reconnect, ServerMessage, SpectatorReason, Stamp, Uuid,
};
use crate::{Config, ConnId, Frame, Route};

/// A request that has one answer.
#[derive(Debug, PartialEq)]
enum Request {
    Join,
    Leave,
    Reconnect(Reconnect),
    Spectate,
    StopSpectating,
    Moderate,
}

pub(super) struct Connection {
    pub negotiated: Negotiated,
    pub membership: Option<Membership>,
    /// The handshake that the connection began with, until it is answered.
    offer: Option<Authenticate>,
    has_spoken: bool,
    authenticated: bool,
    unanswered: VecDeque<(Request, Option<Uuid>)>,
    reports: Reports,
}

pub(super) struct RoomsChecks {
    pub tickets: Tickets,
    /// Whether one server does it all. In a cluster, news is always on its way.
    is_alone: bool,
    versions: (u16, u16),
    connections: BTreeMap<ConnId, Connection>,
    offers: Offers,
    tokens: BTreeSet<(Uuid, String)>,
    /// The connections for which frames may be queued, and whether each is still blocked.
    behind: BTreeMap<ConnId, bool>,
    changed: BTreeSet<Uuid>,
    checkpoints: BTreeMap<Uuid, Json>,
    /// The game data that the present call into the server is about.
    data_in: Option<(ConnId, Payload<'static>)>,
}

impl RoomsChecks {
    pub fn new(config: &Config, is_alone: bool) -> Self {
        Self {
            is_alone,
            tickets: Tickets::default(),
            versions: (
                config.protocol.min_protocol_version,
                config.protocol.max_protocol_version,
            ),
            connections: BTreeMap::new(),
            offers: Offers::default(),
            tokens: BTreeSet::new(),
            behind: BTreeMap::new(),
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
            unanswered: VecDeque::new(),
            reports: Reports::default(),
        };
        self.connections.insert(conn, connection);
    }

    pub fn set_blocked(&mut self, conn: ConnId, blocked: bool) {
        self.behind.insert(conn, blocked);
        self.tickets.is_current = false;
    }

    pub fn closed(&mut self, conn: ConnId) {
        self.end_membership(conn);
        self.connections.remove(&conn);
        self.behind.remove(&conn);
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
        let (operation, id) = match message {
            ClientMessage::Authenticate(offer) if is_first => {
                return connection.offer = Some(offer);
            }
            ClientMessage::GameData { data, .. } => {
                return self.data_in = Some((conn, Payload::Json(data.as_str().to_owned().into())));
            }
            ClientMessage::SetRoomState { state } => return self.save(conn, state),
            ClientMessage::RoomOperation {
                operation_id,
                operation,
            } => (operation, Some(operation_id)),
            ClientMessage::JoinRoom(join) => (Operation::JoinRoom(join), None),
            ClientMessage::LeaveRoom => (Operation::LeaveRoom, None),
            ClientMessage::Reconnect(back) => (Operation::Reconnect(back), None),
            ClientMessage::JoinAsSpectator(join) => (Operation::JoinAsSpectator(join), None),
            ClientMessage::LeaveSpectator => (Operation::LeaveSpectator, None),
            _ => return,
        };
        let request = match operation {
            Operation::JoinRoom(_) => Request::Join,
            Operation::LeaveRoom => Request::Leave,
            Operation::Reconnect(back) => Request::Reconnect(back),
            Operation::JoinAsSpectator(_) => Request::Spectate,
            Operation::LeaveSpectator => Request::StopSpectating,
            Operation::Moderation(_) => Request::Moderate,
        };
        connection.unanswered.push_back((request, id));
    }

    fn save(&mut self, conn: ConnId, state: Json) {
        let membership = self.connections[&conn].membership.as_ref();
        if !self.tickets.is_current {
            // Whether it counts depends on news that its sender has not had.
            self.checkpoints.clear();
        } else if let Some(membership) =
            membership.filter(|it| it.ticket.is_some() && it.authority == Some(it.me))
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
        self.tickets.is_current = self.is_alone && has_caught_up && self.behind.is_empty();
        match self.tickets.is_current {
            true => self.audit(),
            false => Ok(()),
        }
    }

    pub fn audit(&mut self) -> Verdict {
        while let Some(&room) = self.changed.first() {
            audit::room(room, &self.connections)?;
            self.changed.remove(&room);
            let memberships = self
                .connections
                .values()
                .filter_map(|connection| connection.membership.as_ref());
            let mut hosts = memberships
                .filter(|membership| membership.room == room)
                .filter_map(Membership::session_host);
            self.tickets.hosts.extend(hosts.next());
        }
        Ok(())
    }

    fn connection(&mut self, conn: ConnId) -> Result<&mut Connection, super::Violation> {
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
            self.is_alone && !self.behind.contains_key(from) && !self.behind.contains_key(&to)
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
        let (versions, connection) = (self.versions, self.connection(conn)?);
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
            AuthorityResponse { .. } | GoingAway { .. } => Ok(()),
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

    fn check_answer(&mut self, conn: ConnId, answer: &ServerMessage, id: Option<Uuid>) -> Verdict {
        use ServerMessage::*;
        let connection = self.connection(conn)?;
        let suits = |request: &Request| match (request, answer) {
            (Request::Join, RoomJoined(_) | RoomJoinFailed { .. })
            | (Request::Leave, RoomLeft)
            | (Request::Reconnect(_), Reconnected(_) | ReconnectionFailed { .. })
            | (Request::Spectate, SpectatorJoined(_) | SpectatorJoinFailed { .. })
            | (Request::StopSpectating, SpectatorLeft { .. })
            | (_, OperationFailed { .. }) => true,
            (request, _) => *request == Request::Moderate,
        };
        let asked = connection
            .unanswered
            .iter()
            .position(|(request, asked)| *asked == id && suits(request));
        let request = asked.and_then(|index| connection.unanswered.drain(..=index).next_back());
        let may_be_unasked = matches!(answer, SpectatorLeft { reason, .. } if *reason != SpectatorReason::VoluntaryLeave);
        ensure!(
            request.is_some() || may_be_unasked,
            OfficialClient,
            "nobody asked for {answer:?}"
        );

        if let (Some((Request::Reconnect(back), _)), Reconnected(snapshot)) = (request, answer) {
            let is_as_asked = (back.player_id, back.room_id)
                == (snapshot.player_id, snapshot.room_id)
                && snapshot.reconnection_token.as_ref() != Some(&back.auth_token);
            ensure!(
                is_as_asked,
                OfficialClient,
                "Reconnected does not match {back:?}"
            );
            let had_token = self.tokens.contains(&(back.player_id, back.auth_token));
            ensure!(
                had_token,
                Seating,
                "{conn:?} became {} without its token",
                back.player_id
            );
        }
        let membership = match answer {
            RoomJoined(snapshot) | Reconnected(snapshot) => {
                self.tokens.extend(
                    snapshot
                        .reconnection_token
                        .clone()
                        .map(|token| (snapshot.player_id, token)),
                );
                Membership::playing(snapshot)?
            }
            SpectatorJoined(snapshot) => Membership::watching(snapshot)?,
            RoomLeft | SpectatorLeft { .. } => {
                let membership = self.end_membership(conn);
                return membership
                    .ok_or_else(|| broken!(OfficialClient, "{answer:?} outside a room"))?
                    .check_end(answer);
            }
            _ => return Ok(()),
        };
        self.changed.insert(membership.room);
        ensure!(
            self.connection(conn)?
                .membership
                .replace(membership)
                .is_none(),
            Isolation,
            "{conn:?} is in two rooms"
        );
        Ok(())
    }

    fn check_event(&mut self, conn: ConnId, event: &ServerMessage) -> Verdict {
        let membership = self
            .connections
            .get_mut(&conn)
            .and_then(|connection| connection.membership.as_mut());
        let membership = membership
            .ok_or_else(|| broken!(Isolation, "{conn:?} is in no room and got {event:?}"))?;
        self.changed.insert(membership.room);
        membership.apply(event)?;
        match event {
            ServerMessage::SessionPlan(plan) => self.offers.check(membership.me, plan)?,
            ServerMessage::AuthorityChanged {
                you_are_authority: true,
                ..
            } if membership.ticket.is_some() => {
                let saved = self
                    .checkpoints
                    .get(&membership.room)
                    .filter(|_| self.tickets.is_current);
                let has_it = saved.is_none() || saved == membership.checkpoint.as_ref();
                ensure!(
                    has_it,
                    Delivery,
                    "{} gained authority without {saved:?}",
                    membership.me
                );
            }
            ServerMessage::RelayTicket(ticket) => {
                self.tickets.held.insert(
                    (ticket.session_id, ticket.client_id),
                    (conn, vec![ticket.token]),
                );
            }
            _ => {}
        }
        Ok(())
    }

    fn end_membership(&mut self, conn: ConnId) -> Option<Membership> {
        let membership = self.connections.get_mut(&conn)?.membership.take()?;
        self.changed.insert(membership.room);
        self.tickets.held.retain(|_, (holder, _)| *holder != conn);
        Some(membership)
    }
}
