//! All that this player knows of one other: both directions, and the paths between them.

use std::collections::VecDeque;

use super::packer::Packer;
use super::path::Path;
use super::queue::Content;
use super::receiver::{Arrival, Receiver};
use super::sender::Sender;
use super::wire::{Entry, Reader};
use super::{Event, Peer, PeerPath, Route};
use crate::Time;
use crate::rooms::wire::RelayPeer;

/// Tells a member's process from an earlier one, and from an earlier owner of its client id.
pub fn tag(member: &RelayPeer) -> u16 {
    let [.., high, low] = *member.player_id.as_bytes();
    u16::from_be_bytes([high, low]).wrapping_add(member.epoch as u16)
}

/// The paths that are up. Packets take the direct one if there is one.
#[derive(Default)]
pub struct Paths {
    pub direct: Option<Path>,
    pub relay: Option<Path>,
}

impl Paths {
    pub fn best(&self) -> Option<&Path> {
        self.direct.as_ref().or(self.relay.as_ref())
    }

    pub fn best_mut(&mut self) -> Option<&mut Path> {
        self.direct.as_mut().or(self.relay.as_mut())
    }
}

pub struct Pair {
    pub member: RelayPeer,
    pub paths: Paths,
    pub sender: Sender,
    pub receiver: Receiver,
    /// Until when a large broadcast waits for it.
    pub waited_for_until: Time,
}

impl Pair {
    pub fn new(now: Time, member: RelayPeer, has_relay: bool, sender: Sender) -> Self {
        Self {
            member,
            paths: Paths {
                direct: None,
                relay: has_relay.then(|| Path::new(now)),
            },
            sender,
            receiver: Receiver::default(),
            waited_for_until: now,
        }
    }

    pub fn handle(
        &mut self,
        now: Time,
        entry: Entry,
        [offsets, body]: [Reader<'_>; 2],
        transfers: usize,
        events: &mut VecDeque<Event>,
    ) {
        if let (Some(ack), Some(path)) = (&entry.ack, self.paths.best_mut()) {
            self.sender.handle_ack(now, ack, path, transfers);
        }
        self.sender.on_heard(now);
        if let Some((number, urgency)) = entry.number {
            let packet = Arrival {
                generation: entry.generation,
                number,
                urgency,
                offsets,
                body,
            };
            (self.receiver).handle(now, self.member.player_id, packet, events);
        }
    }

    /// When the next packet of a large message may go, if one waits and no ack is needed first.
    pub fn next_bulk_at(&self) -> Option<Time> {
        let path = self.paths.best().filter(|_| self.sender.queue.has_bulk())?;
        self.sender.next_bulk_at(path)
    }

    /// Hands the packer a numbered packet with this content, or with none only an ack.
    pub fn emit(&mut self, now: Time, content: Option<&Content>, bulk: bool, packer: &mut Packer) {
        let route = match self.paths.direct {
            Some(_) => Route::Direct(self.member.player_id),
            None => Route::Relay,
        };
        let Some(path) = self.paths.best_mut() else {
            return;
        };
        let (offsets, body) = packer.start();
        let number = content.map(|content| {
            self.sender.queue.write(content, offsets, body);
            self.sender.on_sent(now, path, content, body.len(), bulk)
        });
        let entry = Entry {
            tag: tag(&self.member),
            generation: self.sender.generation,
            ack: self.receiver.ack(now),
            number,
        };
        if packer.add(route, self.member.client_id, entry) {
            self.receiver.ack_sent();
        }
    }

    pub fn report(&self) -> Peer {
        let path = self.paths.best();
        Peer {
            id: self.member.player_id,
            path: (self.paths.direct.as_ref()).map_or(PeerPath::Relay, |_| PeerPath::Direct),
            round_trip: path.and_then(Path::round_trip),
            loss: path.map_or(0.0, Path::loss),
            unacknowledged: self.sender.queue.unacknowledged(),
            sending: self.sender.queue.progress(),
            receiving: self.receiver.progress(),
        }
    }
}
