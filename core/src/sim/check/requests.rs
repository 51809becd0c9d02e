//! Requests to enter and leave a room, their answers, and the tokens that they show.

use super::membership::Membership;
use super::rooms::RoomsChecks;
use super::{Verdict, broken, ensure};
use crate::ConnId;
use crate::rooms::wire::{
    ClientMessage, Operation, Reconnect, ServerMessage, Snapshot, SpectatorReason, Uuid,
};

/// A request that has one answer.
#[derive(Debug, PartialEq)]
pub(super) enum Request {
    Join,
    Leave,
    Reconnect(Reconnect),
    Resume(Reconnect),
    Spectate,
    StopSpectating,
    Moderate,
}

/// One player's tokens, oldest first, and how many of them are spent.
#[derive(Default)]
pub(super) struct Tokens {
    all: Vec<String>,
    spent: usize,
}

impl Request {
    /// The request that a message makes, and its operation id.
    pub fn of(message: ClientMessage) -> Option<(Self, Option<Uuid>)> {
        let (operation, id) = match message {
            ClientMessage::RoomOperation {
                operation_id,
                operation,
            } => (operation, Some(operation_id)),
            ClientMessage::JoinRoom(join) => (Operation::JoinRoom(join), None),
            ClientMessage::LeaveRoom => (Operation::LeaveRoom, None),
            ClientMessage::Reconnect(back) => (Operation::Reconnect(back), None),
            ClientMessage::JoinAsSpectator(join) => (Operation::JoinAsSpectator(join), None),
            ClientMessage::LeaveSpectator => (Operation::LeaveSpectator, None),
            ClientMessage::Resume(back) => return Some((Self::Resume(back), None)),
            _ => return None,
        };
        let request = match operation {
            Operation::JoinRoom(_) => Self::Join,
            Operation::LeaveRoom => Self::Leave,
            Operation::Reconnect(back) => Self::Reconnect(back),
            Operation::JoinAsSpectator(_) => Self::Spectate,
            Operation::LeaveSpectator => Self::StopSpectating,
            Operation::Moderation(_) => Self::Moderate,
        };
        Some((request, id))
    }
}

impl RoomsChecks {
    pub(super) fn check_answer(
        &mut self,
        conn: ConnId,
        answer: &ServerMessage,
        id: Option<Uuid>,
    ) -> Verdict {
        use ServerMessage::*;
        let connection = self.connection(conn)?;
        let suits = |request: &Request| match (request, answer) {
            (Request::Join, RoomJoined(_) | RoomJoinFailed { .. })
            | (Request::Leave, RoomLeft)
            | (
                Request::Reconnect(_) | Request::Resume(_),
                Reconnected(_) | ReconnectionFailed { .. },
            )
            | (Request::Spectate, SpectatorJoined(_) | SpectatorJoinFailed { .. })
            | (Request::StopSpectating, SpectatorLeft { .. })
            | (_, OperationFailed { .. }) => true,
            (request, _) => *request == Request::Moderate,
        };
        let asked = connection
            .unanswered
            .iter()
            .position(|(request, asked)| *asked == id && suits(request));
        let request = asked.and_then(|index| connection.unanswered.remove(index));
        // Earlier requests without an id were refused with a plain error. Those with one are answered by it.
        let mut earlier = asked.filter(|_| id.is_none()).unwrap_or(0);
        connection.unanswered.retain(|(_, id)| {
            let is_later = earlier == 0;
            earlier = earlier.saturating_sub(1);
            is_later || id.is_some()
        });
        let may_be_unasked = matches!(answer, SpectatorLeft { reason, .. } if *reason != SpectatorReason::VoluntaryLeave);
        ensure!(
            request.is_some() || may_be_unasked,
            OfficialClient,
            "nobody asked for {answer:?}"
        );

        match (request, answer) {
            (Some((Request::Reconnect(back), _)), Reconnected(it)) => {
                self.check_return(&back, it, true)?
            }
            (Some((Request::Resume(back), _)), Reconnected(it)) => {
                self.check_return(&back, it, false)?
            }
            _ => {}
        }
        let membership = match answer {
            RoomJoined(snapshot) | Reconnected(snapshot) => {
                let tokens = self.tokens.entry(snapshot.player_id).or_default();
                tokens.all.extend(snapshot.reconnection_token.clone());
                self.gone.remove(&snapshot.player_id);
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

    /// A token is spent once a later one has been shown.
    fn check_return(
        &mut self,
        back: &Reconnect,
        snapshot: &Snapshot,
        must_rotate: bool,
    ) -> Verdict {
        let player = back.player_id;
        let has_rotated = snapshot.reconnection_token.as_ref() != Some(&back.auth_token);
        ensure!(
            (player, back.room_id) == (snapshot.player_id, snapshot.room_id)
                && (has_rotated || !must_rotate),
            OfficialClient,
            "Reconnected does not match {back:?}"
        );
        let tokens = self.tokens.entry(player).or_default();
        let shown = tokens
            .all
            .iter()
            .position(|it| *it == back.auth_token)
            .filter(|&it| it >= tokens.spent || self.may_lose_writes);
        tokens.spent = shown.ok_or_else(|| {
            broken!(
                Seating,
                "{player} came back with a token that is spent or false"
            )
        })?;

        Ok(())
    }
}
