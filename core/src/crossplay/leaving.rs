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
/// The same for peers that are away. One whose game is only blocked still acknowledges.
const AWAY_STALL_TIMEOUT: Duration = Duration::from_millis(500);
/// So that a peer cannot put off its own removal by acknowledging slowly.
const MAX_WAIT: Duration = Duration::from_secs(30);

/// A wait that lasts while a backlog shrinks.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Wait {
    pub deadline: Time,
    last_deadline: Time,
    progress_at: Time,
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
            progress_at: now,
            backlog: usize::MAX,
        }
    }

    fn has_expired(&mut self, now: Time, backlog: usize, only_away_remain: bool) -> bool {
        if backlog < std::mem::replace(&mut self.backlog, backlog) {
            self.progress_at = now;
        }
        let timeout = if only_away_remain {
            AWAY_STALL_TIMEOUT
        } else {
            STALL_TIMEOUT
        };
        self.deadline = (self.progress_at + timeout).min(self.last_deadline);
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
        let is_held = self.transport.backlog(wait.mark, peer) > 0;
        let id = self.rooms.submit_held(request, is_held)?;
        self.held
            .extend(is_held.then_some(HeldRequest { id, peer, wait }));
        Ok(id)
    }

    pub(super) fn update_waits(&mut self, now: Time) {
        let mut held = std::mem::take(&mut self.held);
        held.retain_mut(|request| {
            let backlog = self.transport.backlog(request.wait.mark, request.peer);
            let only_away = self
                .transport
                .is_acknowledged(request.wait.mark, request.peer);
            let is_over = backlog == 0 || request.wait.has_expired(now, backlog, only_away);
            if is_over {
                self.rooms.release(request.id);
            }
            !is_over
        });
        self.held = held;
        if let Phase::Leaving(mut wait) = self.phase {
            // A goodbye needs the room's socket.
            let is_interrupted = self.room().is_some() && !self.is_connected();
            let for_server = self.rooms.open_requests() + usize::from(is_interrupted);
            let backlog = self.transport.backlog(wait.mark, None) + for_server;
            let only_away = for_server == 0 && self.transport.is_acknowledged(wait.mark, None);
            if backlog == 0 || wait.has_expired(now, backlog, only_away) {
                return self.stop(CloseReason::Connection(ClientCloseReason::Local));
            }
            self.phase = Phase::Leaving(wait);
        }
    }
}
