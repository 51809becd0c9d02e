//! What the client does with the news on the room's socket.

use std::sync::Arc;

use super::client::Phase;
use super::paths::Paths;
use super::{Client, CloseReason, Event, changes};
use crate::Time;
use crate::rooms::ClientEvent;
use crate::rooms::wire::{ErrorCode, RelayRoster, RelayTicket, ServerMessage};

impl Client {
    pub(super) fn handle_room_events(&mut self, now: Time) {
        while self.phase != Phase::Closed
            && let Some(event) = self.rooms.poll_event()
        {
            self.handle_room_event(now, event);
        }
    }

    fn handle_room_event(&mut self, now: Time, event: ClientEvent) {
        match event {
            ClientEvent::Message(message) => self.handle_message(now, message),
            ClientEvent::Connected => {
                if (self.rooms.protocol()).is_none_or(|info| info.member_limits.is_none()) {
                    self.stop(CloseReason::Unsupported);
                }
            }
            ClientEvent::Reconnecting if self.ticket.is_some() && self.room().is_none() => {
                self.stop(CloseReason::SeatLost);
            }
            ClientEvent::Reconnecting => {
                (self.paths.iter_mut()).for_each(|paths| paths.handle_room_lost(now));
                if std::mem::take(&mut self.has_roster) {
                    self.events.push(Event::Interrupted);
                }
            }
            ClientEvent::ServerRestarting => self.events.push(Event::ServerRestarting),
            ClientEvent::Response { request, result } => {
                self.events.push(Event::Response { request, result });
            }
            ClientEvent::ConnectTokenNeeded => self.events.push(Event::ConnectTokenNeeded),
            ClientEvent::Closed(cause) => self.stop(CloseReason::Connection(cause)),
            ClientEvent::Undecodable(_) => {}
        }
    }

    fn handle_message(&mut self, now: Time, message: ServerMessage) {
        use ServerMessage::*;
        if let Some(reason) = self.close_reason_in(&message) {
            return self.stop(reason);
        }
        match message {
            RelayTicket(ticket) => self.handle_ticket(now, ticket),
            RelayRoster(roster) => self.handle_roster(now, &roster),
            LinkPlan(plan) => self.handle_link_plan(now, plan),
            Signal { from, signal, .. } if self.links.has(from) => {
                self.links.handle_signal(now, from, &signal);
                self.update_links(now);
            }
            // A signal that crossed its recipient's departure is nobody's fault.
            Error {
                error_code: ErrorCode::SignalTargetNotFound,
                ..
            } if self.links.has_signalled => {}
            RoomState { state } => self.host.handle_checkpoint(state),
            RoomJoined(_) | Reconnected(_) | Lobby(_) | MemberInfo(_) => {}
            RoomInfo(_) | PropertiesChanged { .. } => self.report_changes(),
            GoingAway { deadline_ms, .. } => {
                self.events.push(Event::ServerDraining { deadline_ms });
            }
            // The room already shows it to a game that has yet to hear of joining.
            other if self.reported.is_none() && other.error_code().is_none() => {}
            other => {
                self.events.push(Event::Room(other));
                self.report_changes();
            }
        }
    }

    fn close_reason_in(&self, message: &ServerMessage) -> Option<CloseReason> {
        use ServerMessage::*;
        let (code, reason) = match message {
            RoomLeft => return Some(CloseReason::SeatLost),
            RoomJoinFailed { reason, error_code }
            | ReconnectionFailed { reason, error_code }
            | AuthenticationError {
                error: reason,
                error_code,
            }
            | Error {
                message: reason,
                error_code,
            } => (*error_code, reason.clone()),
            _ => return None,
        };
        let (was_seated, is_error) = (self.reported.is_some(), matches!(message, Error { .. }));
        Some(match code {
            ErrorCode::Kicked => CloseReason::Kicked { reason },
            ErrorCode::Banned if was_seated => CloseReason::Banned { reason },
            ErrorCode::RoomNotFound | ErrorCode::RoomClosed if was_seated => {
                CloseReason::RoomClosed { reason }
            }
            _ if is_error && !self.rooms.is_closed() => return None,
            _ => CloseReason::NoSeat { code, reason },
        })
    }

    fn handle_ticket(&mut self, now: Time, mut ticket: RelayTicket) {
        if self.requires_encryption {
            ticket.require_encryption();
        }
        if let Some(limits) = self.rooms.protocol().and_then(|it| it.member_limits) {
            (self.transport).set_relay_limits(limits.packets_per_second, limits.bytes_per_second);
        }
        // After a reconnection, another node may serve the session.
        let is_same_relay = |old: &RelayTicket| {
            (&old.udp_host, old.udp_port, old.dtls)
                == (&ticket.udp_host, ticket.udp_port, ticket.dtls)
                && old.certificate_sha256 == ticket.certificate_sha256
        };
        match &mut self.paths {
            Some(paths) if self.ticket.as_ref().is_some_and(is_same_relay) => {
                paths.renew(now, &ticket);
            }
            paths => {
                let (timeout, random) = (self.rooms.dial_timeout(), self.random.fork());
                *paths = Some(Paths::new(now, &ticket, self.udp, timeout, random));
            }
        }
        self.ticket = Some(ticket);
    }

    fn handle_roster(&mut self, now: Time, roster: &RelayRoster) {
        let Some(me) = self.me() else { return };
        if !std::mem::replace(&mut self.has_roster, true) {
            let code = roster.room_code.clone();
            self.events.push(Event::Joined { me, code });
        }
        self.report_changes();
        self.handle_roster_for_links(now, me, roster);
        self.transport.set_roster(now, me, &roster.peers);
        self.take_messages();
        let host = roster.peers.iter().find(|it| it.client_id == roster.host);
        let change = (self.host).handle_roster(now, me, host.map(|host| host.player_id));
        self.events.extend(change);
    }

    /// After a snapshot, the room is whole only with its roster.
    fn report_changes(&mut self) {
        if let Some(room) = self.rooms.shared_room().filter(|_| self.has_roster) {
            let before = self.reported.replace(Arc::clone(room));
            changes::report(before.as_deref(), room, &mut self.events);
        }
    }
}
