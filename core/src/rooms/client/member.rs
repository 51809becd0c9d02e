//! What the client does only as a member: with a seat, and with `crossplay` granted.

use std::time::Duration;

use super::{Client, ClientError, ClientEvent, Phase, RequestError, RequestId};
use crate::Time;
use crate::rooms::wire::{self, Activity, ErrorCode, Request};

impl Client {
    /// With `crossplay`: makes a request that outlives the socket. It ends in one
    /// [`ClientEvent::Response`]. A checkpoint that replaces one that is still waiting takes its id.
    pub fn submit(&mut self, request: Request) -> Result<RequestId, ClientError> {
        self.submit_held(request, false)
    }

    /// With `crossplay`: tells the room that the game is blocked, or is running again.
    pub fn set_activity(&mut self, now: Time, activity: Activity) {
        self.now = now;
        if std::mem::replace(&mut self.heartbeats.activity, activity) == activity {
            return;
        }
        self.heartbeats.give_up_lease();
        if activity == Activity::Active && self.phase == Phase::Suspended {
            self.phase = Phase::DialAt(now);
        }
        self.send_member_messages();
    }

    /// What [`Client::set_activity`] last said.
    pub fn activity(&self) -> Activity {
        self.heartbeats.activity
    }

    /// With `crossplay`: until when this member may act as the host, if the roster names it.
    pub fn lease_end(&self) -> Time {
        self.heartbeats.lease_end()
    }

    /// With `crossplay`: the room's clock, as the time since 1970. It never runs backwards.
    pub fn time(&self, now: Time) -> Option<Duration> {
        self.clock.read(now)
    }

    /// As [`Client::submit`]. If `is_held`, it and later requests wait for [`Client::release`].
    pub(crate) fn submit_held(
        &mut self,
        request: Request,
        is_held: bool,
    ) -> Result<RequestId, ClientError> {
        match self.seat() {
            Ok(_) | Err(ClientError::Reconnecting) => {}
            Err(error) => return Err(error),
        }
        let limits = self.protocol().and_then(|info| info.member_limits);
        let limits = limits.ok_or(ClientError::NotNegotiated(wire::CROSSPLAY))?;
        if let Request::SaveCheckpoint(state) = &request {
            wire::validate_json(state.as_str(), wire::MAX_REQUEST_DEPTH)?;
        }
        let id = self.requests.push(request, is_held, limits)?;
        self.send_member_messages();
        Ok(id)
    }

    pub(crate) fn release(&mut self, request: RequestId) {
        self.requests.release(request);
        self.send_member_messages();
    }

    pub(crate) fn handle_system_wake(&mut self) {
        self.heartbeats.give_up_lease();
        self.clock.forget_samples();
    }

    pub(crate) fn open_requests(&self) -> usize {
        self.requests.len()
    }

    /// Takes the relay's answer to a ping on the member's path.
    pub(crate) fn handle_ping_answered(&mut self, now: Time, sent: Time) {
        self.heartbeats.on_ping_answered(now, sent);
    }

    pub(super) fn is_member(&self) -> bool {
        self.room().is_some_and(|room| !room.spectating)
            && self.protocol().is_some_and(|it| it.member_limits.is_some())
    }

    pub(super) fn heartbeat_due_at(&self) -> Option<Time> {
        let is_seated = self.phase == Phase::Ready && self.pending.is_none();
        (is_seated && self.is_member()).then(|| self.heartbeats.due_at())
    }

    /// Queues the requests that may go now, and then the heartbeat if it is due.
    pub(super) fn send_member_messages(&mut self) {
        if self.heartbeat_due_at().is_none() {
            return;
        }
        while let Some(request) = self.requests.next_to_send() {
            if request.gives_up_lease {
                self.heartbeats.give_up_lease();
            }
            self.outbox.push_text(|out| out.push_str(&request.text));
        }
        if self.heartbeats.due_at() <= self.now {
            self.send_heartbeat();
        }
    }

    pub(super) fn send_heartbeat(&mut self) {
        let heartbeat = self.heartbeats.next(self.now);
        self.queue(&heartbeat);
    }

    pub(super) fn handle_heartbeat_ack(&mut self, id: u32, time_us: u64) {
        if let Some(sent) = self.heartbeats.on_ack(id) {
            (self.clock).measure(self.now, sent, time_us);
        }
    }

    pub(super) fn handle_response(
        &mut self,
        request: RequestId,
        code: Option<ErrorCode>,
        reason: Option<String>,
    ) {
        if self.requests.on_response(request) {
            let reason = reason.unwrap_or_default();
            let result = code.map_or(Ok(()), |code| Err(RequestError::Refused { code, reason }));
            (self.events).push_back(ClientEvent::Response { request, result });
            self.send_member_messages();
        }
    }

    /// Forgets the room, and all that belonged to the seat in it.
    pub(super) fn forget_room(&mut self) {
        (self.room, self.clock) = (None, Default::default());
        self.heartbeats.give_up_lease();
        let unanswered = self
            .requests
            .abandon()
            .map(|request| ClientEvent::Response {
                request,
                result: Err(RequestError::Unanswered),
            });
        self.events.extend(unanswered);
    }
}
