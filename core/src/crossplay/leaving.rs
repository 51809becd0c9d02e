//! What must wait until earlier reliable messages have arrived: a leave, a kick and a match's end.

use std::time::Duration;

use super::client::Phase;
use super::transport::Mark;
use super::{Client, CloseReason};
use crate::Time;
use crate::rooms::wire::{Request, Uuid};
use crate::rooms::{ClientCloseReason, ClientError, RequestId};

/// How long to wait with nothing being acknowledged.
const STALL_TIMEOUT: Duration = Duration::from_secs(2);
/// So that a peer cannot put off its own removal by acknowledging slowly.
const MAX_WAIT: Duration = Duration::from_secs(30);

/// A wait that lasts while a backlog shrinks.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Wait {
    pub deadline: Time,
    last_deadline: Time,
    /// Later messages are not waited for.
    mark: Mark,
    backlog: usize,
}

impl Wait {
    fn new(now: Time, mark: Mark) -> Self {
        Self {
            mark,
            deadline: now + STALL_TIMEOUT,
            last_deadline: now + MAX_WAIT,
            backlog: usize::MAX,
        }
    }

    fn has_expired(&mut self, now: Time, backlog: usize) -> bool {
        if backlog < std::mem::replace(&mut self.backlog, backlog) {
            self.deadline = (now + STALL_TIMEOUT).min(self.last_deadline);
        }
        self.deadline <= now
    }
}

pub(super) struct HeldRequest {
    id: RequestId,
    /// Whose acknowledgements it waits for; `None` is everyone.
    peer: Option<Uuid>,
    pub wait: Wait,
}

impl Client {
    /// Leaves the room, once the reliable messages are acknowledged and the requests answered. It
    /// gives up on them after 2 s with no progress.
    pub fn close(&mut self, now: Time) {
        if self.phase == Phase::Open {
            self.transport.flush(now);
            self.phase = Phase::Leaving(Wait::new(now, self.transport.mark(now)));
            self.update(now);
        }
    }

    pub(super) fn submit_after_messages(
        &mut self,
        request: Request,
        peer: Option<Uuid>,
    ) -> Result<RequestId, ClientError> {
        let wait = Wait::new(self.now, self.transport.mark(self.now));
        let is_held = !self.transport.is_acknowledged(wait.mark, peer);
        let id = self.rooms.submit_held(request, is_held)?;
        self.held
            .extend(is_held.then_some(HeldRequest { id, peer, wait }));
        Ok(id)
    }

    pub(super) fn update_waits(&mut self, now: Time) {
        let mut held = std::mem::take(&mut self.held);
        held.retain_mut(|request| {
            let backlog = self.transport.backlog(request.wait.mark, request.peer);
            let is_over = backlog == 0 || request.wait.has_expired(now, backlog);
            if is_over {
                self.rooms.release(request.id);
            }
            !is_over
        });
        self.held = held;
        if let Phase::Leaving(mut wait) = self.phase {
            // A goodbye needs the room's socket.
            let is_interrupted = self.room().is_some() && !self.is_connected();
            let backlog = self.transport.backlog(wait.mark, None) + self.rooms.open_requests();
            if backlog == 0 && !is_interrupted || wait.has_expired(now, backlog) {
                return self.stop(CloseReason::Connection(ClientCloseReason::Local));
            }
            self.phase = Phase::Leaving(wait);
        }
    }
}
