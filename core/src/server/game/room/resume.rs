//! A member that still has its seat comes back on a new socket.

use super::state::Room;
use super::{Requester, RoomContext};
use crate::rooms::ServerCloseReason;
use crate::rooms::wire::{Replay, ServerMessage, Snapshot, Uuid};
use crate::server::messages::{Notice, Profile};
use crate::token::RotatingToken;

impl Room {
    /// The same process is back, and nobody else notices. `answer` wraps its snapshot.
    pub(super) fn resume(
        &mut self,
        cx: &mut RoomContext<'_>,
        requester: Requester,
        seat: usize,
        profile: Profile,
        answer: fn(Box<Snapshot>) -> ServerMessage,
    ) {
        // The request may be a late one from a socket that was given up, so the other must dial again.
        self.expel(cx, seat, ServerCloseReason::Resumed, None);
        let id = self.players[seat].record.id;
        let seated = &mut self.players[seat];
        // A stored token is only a digest, so one that was not shown must be replaced.
        let mut token = seated
            .record
            .token
            .as_mut()
            .filter(|it| it.current().is_none());
        if let Some(token) = &mut token {
            token.replace_unseen(cx.games.random.uuid().into_bytes());
        }
        let has_new_token = token.is_some();
        (seated.conn, seated.profile) = (Some(requester.conn), profile);
        if let Some(presence) = &mut seated.presence {
            presence.resume(cx.now);
        }
        if has_new_token {
            cx.note_change(self);
        }
        cx.hold_until_saved(self, requester.conn);
        self.announce_entry(cx, seat);
        let mut message = answer(self.snapshot(cx.config, &self.players[seat]));
        if let ServerMessage::Reconnected(snapshot) = &mut message {
            self.add_history(snapshot, Vec::new(), Replay::Unavailable);
        }
        cx.answer(requester, message);
        self.welcome_member(cx, seat);
        if self.members.host == Some(id) {
            self.send_checkpoint(cx, Some(requester.conn));
        }
        let rosters = self.members.rosters_sent;
        self.review_members(cx);
        if self.members.rosters_sent == rosters {
            cx.tell(Some(requester.conn), self.roster());
            self.send_link_plans(cx, Some(id));
        }
        if let Some(seat) = self.seat_with_id(id) {
            self.send_plan(cx, &self.players[seat]);
        }
    }

    /// A new process has the member's token. Only players without cross-play see it leave and join.
    pub(super) fn restart(
        &mut self,
        cx: &mut RoomContext<'_>,
        requester: Requester,
        seat: usize,
        profile: Profile,
        shown: Uuid,
    ) {
        // A repeat may be the late one, from a socket that was given up. Then the other socket has the
        // current token, and must be able to resume with it.
        let is_repeat =
            |it: &RotatingToken<16>| !it.is_current(shown.into_bytes()) && it.current().is_some();
        let kept_token = self.players[seat].record.token.filter(is_repeat);
        let reason = kept_token.map_or(ServerCloseReason::Replaced, |_| ServerCloseReason::Resumed);
        self.expel(cx, seat, reason, None);
        self.vacate_host(cx, seat);
        let old = self.players.remove(seat);
        let id = old.record.id;
        if let Some(client_id) = old.record.client_id {
            let (games, cx) = &mut cx.split();
            games.free_path(cx, self.key, client_id);
        }
        self.announce_to_non_members(cx, old.left());
        if self
            .authority
            .take_if(|authority| *authority == id)
            .is_some()
        {
            self.announce_authority(cx);
        }
        let mut record = old.record;
        record.member.requests = Default::default();
        let seat = self.seat(
            cx,
            requester.conn,
            profile,
            record,
            old.stamp.epoch,
            Some(shown),
        );
        let token = &mut self.players[seat].record.token;
        *token = kept_token.or(*token);
        let mut snapshot = self.snapshot(cx.config, &self.players[seat]);
        self.add_history(&mut snapshot, Vec::new(), Replay::Unavailable);
        cx.answer(requester, ServerMessage::Reconnected(snapshot));
        let player = self.describe(&self.players[seat]);
        self.announce_to_non_members(cx, ServerMessage::PlayerJoined { player });
        self.announce_return(cx, seat);
        self.welcome_member(cx, seat);
        self.review_host(cx);
        self.send_plans(cx);
    }

    fn announce_to_non_members(&mut self, cx: &mut RoomContext<'_>, event: ServerMessage) {
        self.absences.record(cx.config, &event);
        let players = self
            .players
            .iter()
            .filter(|it| !it.is_member())
            .filter_map(|it| it.conn);
        let spectators = self.spectators.iter().map(|it| it.conn);
        cx.multicast(players.chain(spectators), Notice::Event(event));
    }
}
