//! What players send to each other, and the room passes on unread.

use std::hint::black_box;

use super::RoomContext;
use super::state::{Room, SeatedPlayer};
use crate::collections::{Key, Step};
use crate::rooms::wire::{
    Delivery, ErrorCode, GameData, Json, Payload, ServerMessage, Transport, Uuid,
};
use crate::server::game::Games;
use crate::server::messages::{Checked, ConnKey, Notice, Refusal, ensure};

/// In a larger room, fanning out overlaps its own waits for memory.
const PLAYERS_PREFETCHED: usize = 8;

impl Games {
    /// Reads what [`Room::relay`] will, and passes on the recipients.
    pub fn prefetch_rooms(&self, rooms: &[Key], recipient: impl Fn(ConnKey)) {
        let rooms: Step<&Room> = rooms
            .iter()
            .filter_map(|&key| self.table.room(key))
            .collect();
        for room in &rooms {
            black_box((
                room.players.len(),
                room.spectators.len(),
                room.relay_bytes,
                room.last_active,
            ));
        }
        let players = || {
            rooms
                .iter()
                .flat_map(|room| room.players.iter().take(PLAYERS_PREFETCHED))
        };
        players().for_each(|seated| _ = black_box((seated.conn, seated.stamp, seated.record.id)));
        players()
            .filter_map(|seated| seated.conn)
            .for_each(recipient);
    }
}

impl Room {
    /// Stamps game data and sends it to the rest of the room, whatever the plan.
    #[inline]
    pub fn relay(
        &mut self,
        cx: &mut RoomContext<'_>,
        from: ConnKey,
        payload: Payload<'_>,
        delivery: Option<Delivery>,
    ) -> Checked {
        let Some(seat) = self.seat_of(from) else {
            return Ok(());
        };
        self.last_active = cx.now;
        self.hear(cx, seat);
        if self.players[seat].is_away() {
            cx.games.wake_by(self.key, Some(cx.now));
        }
        self.spend_bytes(cx, payload.as_bytes().len())?;
        let sender = &mut self.players[seat];
        sender.stamp.seq += 1;
        let data = GameData {
            from: sender.record.id,
            payload,
            stamp: Some(sender.stamp),
            delivery,
        };
        cx.multicast(self.everyone_but(Some(from)), Notice::Data(data));
        Ok(())
    }

    #[inline]
    pub fn spend_bytes(&mut self, cx: &RoomContext<'_>, len: usize) -> Checked {
        let within = self
            .relay_bytes
            .take(cx.now, cx.games.room_rate, len as u64);
        ensure!(
            within,
            RateLimitExceeded,
            "this room has carried too much game data"
        );
        Ok(())
    }

    pub fn signal(
        &self,
        cx: &mut RoomContext<'_>,
        seat: usize,
        to: Uuid,
        generation: Option<Uuid>,
        signal: Json,
        within_budget: bool,
    ) -> Checked {
        let Some(target) = self.seat_with_id(to).filter(|&target| target != seat) else {
            return Err(Refusal::new(
                ErrorCode::SignalTargetNotFound,
                "no other player in the room has that id",
            ));
        };
        let (sender, target) = (&self.players[seat], &self.players[target]);
        let generation = generation
            .or(self.plan.map(|plan| plan.generation))
            // Clients keep the plan of a match that has ended, and the room does not.
            .filter(|_| self.plan.is_some() || self.shared.info.matches == 0)
            .unwrap_or_default();
        let ends = [sender, target];
        if ends.iter().all(|it| it.is_member()) && ends.iter().any(|it| it.profile.links.is_some())
        {
            ensure!(
                self.are_linked(cx.config, ends.map(|it| it.record.id)),
                SignalTargetNotFound,
                "the link plan has no link to that player"
            );
        } else {
            self.check_session_link(ends, generation)?;
        }
        ensure!(within_budget, SignalRateLimited, "too many signals");
        cx.tell(
            target.conn,
            ServerMessage::Signal {
                from: sender.record.id,
                generation,
                signal,
            },
        );
        Ok(())
    }

    fn check_session_link(
        &self,
        [sender, target]: [&SeatedPlayer; 2],
        generation: Uuid,
    ) -> Checked {
        ensure!(
            sender.profile.has_transport(Transport::Webrtc),
            UnsupportedTransport,
            "signals need version 3 and the webrtc transport"
        );
        ensure!(
            target.profile.has_transport(Transport::Webrtc),
            SignalTargetNotFound,
            "that player lacks the webrtc transport"
        );
        // A client ignores a signal of another generation, but distrusts the server over this.
        if let Some(plan) = self.plan.filter(|plan| plan.generation == generation) {
            let are_peers =
                plan.kind.transport() == Transport::Webrtc && plan.pairs(sender, target);
            ensure!(
                are_peers,
                SignalTargetNotFound,
                "the plan has no WebRTC link to that player"
            );
        }
        Ok(())
    }

    pub fn share_status(
        &self,
        cx: &mut RoomContext<'_>,
        seat: usize,
        transport: Transport,
        connected: bool,
    ) {
        let peer_id = self.players[seat].record.id;
        let others = self
            .players
            .iter()
            .filter(|seated| seated.record.id != peer_id);
        let status = ServerMessage::PeerTransportStatus {
            peer_id,
            transport,
            connected,
        };
        cx.multicast(
            others.filter_map(|seated| seated.conn),
            Notice::Event(status),
        );
    }
}
