//! A member's requests, from the call until the answer, over any number of sockets.

use std::collections::VecDeque;

use super::{ClientError, RequestId};
use crate::rooms::wire::{ClientMessage, MAX_OPEN_REQUESTS, MemberLimits, Request};

/// A checkpoint behind this many unanswered requests waits, so that a newer one can replace it.
const MAX_AHEAD_OF_CHECKPOINT: usize = 4;

#[derive(Default)]
pub(super) struct RequestQueue {
    open: VecDeque<OpenRequest>,
    /// How many of them were sent on this socket.
    sent: usize,
    last_id: u32,
}

pub(super) struct OpenRequest {
    id: RequestId,
    pub text: String,
    pub gives_up_lease: bool,
    /// A checkpoint that no socket has carried.
    is_replaceable: bool,
    /// It and those after it wait for `release`.
    is_held: bool,
}

impl RequestQueue {
    pub fn push(
        &mut self,
        request: Request,
        is_held: bool,
        limits: MemberLimits,
    ) -> Result<RequestId, ClientError> {
        let checkpoint = match &request {
            Request::SaveCheckpoint(state) => Some(state.as_str().len()),
            _ => None,
        };
        let gives_up_lease = matches!(request, Request::TransferHost { .. });
        let last = self.open.back();
        let replaced = last.filter(|last| last.is_replaceable && checkpoint.is_some());
        let id = replaced.map_or(self.last_id.wrapping_add(1), |last| last.id.0);
        let text = ClientMessage::Request { id, request }.to_text();
        let (len, limit) = match checkpoint {
            Some(len) => (len, limits.max_checkpoint_bytes),
            None => (text.len(), limits.max_message_bytes),
        };
        if len > limit {
            return Err(ClientError::RequestTooLarge { len, limit });
        } else if replaced.is_some() {
            self.open.pop_back();
        } else if self.open.len() == MAX_OPEN_REQUESTS as usize {
            return Err(ClientError::Backlog);
        }
        self.last_id = id;
        self.open.push_back(OpenRequest {
            id: RequestId(id),
            text,
            gives_up_lease,
            is_replaceable: checkpoint.is_some(),
            is_held,
        });
        Ok(RequestId(id))
    }

    pub fn release(&mut self, id: RequestId) {
        (self.open.iter_mut()).for_each(|open| open.is_held &= open.id != id);
    }

    /// The next to put on the socket.
    pub fn next_to_send(&mut self) -> Option<&OpenRequest> {
        let may_wait = self.sent + 1 == self.open.len() && self.sent >= MAX_AHEAD_OF_CHECKPOINT;
        let next = self.open.get_mut(self.sent)?;
        if next.is_held || next.is_replaceable && may_wait {
            return None;
        }
        next.is_replaceable = false;
        self.sent += 1;
        Some(next)
    }

    /// Makes all of them go again.
    pub fn on_new_socket(&mut self) {
        self.sent = 0;
    }

    /// Returns whether that request was waiting for its answer.
    pub fn on_response(&mut self, id: RequestId) -> bool {
        let index = (self.open.iter().take(self.sent)).position(|open| open.id == id);
        self.sent -= usize::from(index.is_some());
        index.and_then(|index| self.open.remove(index)).is_some()
    }

    pub fn len(&self) -> usize {
        self.open.len()
    }

    /// Forgets them all, and starts the ids again.
    pub fn abandon(&mut self) -> impl Iterator<Item = RequestId> + use<> {
        std::mem::take(self).open.into_iter().map(|open| open.id)
    }
}
