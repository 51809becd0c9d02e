//! Other nodes' connections in this node's rooms, and the courier that reaches them.

use std::collections::BTreeMap;

use super::parcel::Parcel;
use crate::cluster::{Cluster, Line};
use crate::collections::{Key, Slab};
use crate::server::Context;
use crate::server::messages::RoomRef;
use crate::server::messages::{ConnKey, Notice};

/// More than this is not kept from one parcel to the next.
const BUFFER_LEN: usize = 128 << 10;

struct Guest {
    line: Line,
    /// What its own node calls it.
    theirs: ConnKey,
    room: Option<RoomRef>,
}

/// Rooms know a guest by a marked key, which finds no connection here.
#[derive(Default)]
pub(crate) struct Guests {
    guests: Slab<Guest>,
    links: BTreeMap<(Line, ConnKey), ConnKey>,
    /// Those who have lost their seats, and may still be told why.
    pub(crate) unseated: Vec<ConnKey>,
    pending: Vec<(Line, ConnKey)>,
    addressees: Vec<ConnKey>,
    buffer: Vec<u8>,
}

impl Guests {
    #[inline]
    pub fn len(&self) -> usize {
        self.guests.len()
    }

    pub(crate) fn entries(&self) -> usize {
        self.guests.len() + self.links.len() + self.unseated.len()
    }

    pub(crate) fn find(&self, line: Line, theirs: ConnKey) -> Option<ConnKey> {
        self.links.get(&(line, theirs)).copied()
    }

    pub(crate) fn admit(&mut self, line: Line, theirs: ConnKey) -> ConnKey {
        let room = None;
        let new = || ConnKey(self.guests.insert(Guest { line, theirs, room }).toggled());
        *self.links.entry((line, theirs)).or_insert_with(new)
    }

    pub(crate) fn has(&self, link: ConnKey) -> bool {
        self.guests.get(link.0.toggled()).is_some()
    }

    pub(crate) fn room_of(&self, link: ConnKey) -> Option<RoomRef> {
        self.guests.get(link.0.toggled())?.room
    }

    pub(crate) fn first_on(&self, line: Line) -> Option<ConnKey> {
        let (&(found, _), &link) = self.links.range((line, ConnKey(Key::MIN))..).next()?;
        (found == line).then_some(link)
    }

    /// The guest whose key follows that of `cursor`, or the first.
    pub(crate) fn after(&self, cursor: Option<ConnKey>) -> Option<ConnKey> {
        let (key, _) = (self.guests.iter_after(cursor.map(|link| link.0.toggled()))).next()?;
        Some(ConnKey(key.toggled()))
    }

    pub(crate) fn remove(&mut self, link: ConnKey) {
        if let Some(guest) = self.guests.remove(link.0.toggled()) {
            self.links.remove(&(guest.line, guest.theirs));
        }
    }

    /// If `link` is a guest's, tells its node that its request has been dealt with.
    pub(crate) fn release(
        &mut self,
        cx: &mut Context<'_, '_>,
        cluster: &mut Option<Box<Cluster>>,
        link: ConnKey,
    ) {
        if let Some(&Guest { line, theirs, .. }) = self.guests.get(link.0.toggled()) {
            self.send(cx, cluster, line, &Parcel::Done(theirs));
            self.unseated.push(link);
        }
    }

    pub(crate) fn send(
        &mut self,
        cx: &mut Context<'_, '_>,
        cluster: &mut Option<Box<Cluster>>,
        line: Line,
        parcel: &Parcel<'_, &Notice<'_>>,
    ) {
        parcel.write(&mut self.buffer);
        if let Some(cluster) = cluster {
            cluster.send(cx, line, &self.buffer);
        }
        self.buffer.clear();
        self.buffer.shrink_to(BUFFER_LEN);
    }

    /// Sends a notice once to each node that has a recipient.
    pub fn deliver(
        &mut self,
        cx: &mut Context<'_, '_>,
        cluster: &mut Option<Box<Cluster>>,
        to: &[ConnKey],
        notice: &Notice<'_>,
    ) {
        for &link in to {
            let Some(guest) = self.guests.get_mut(link.0.toggled()) else {
                continue;
            };
            self.pending.push((guest.line, guest.theirs));
            match notice {
                Notice::Entered { seat, .. } => guest.room = Some(seat.room),
                Notice::Left | Notice::Expel(..) => {
                    guest.room = None;
                    self.unseated.push(link);
                }
                _ => {}
            }
        }
        while let Some(&(line, _)) = self.pending.first() {
            let mut links = std::mem::take(&mut self.addressees);
            let on_line = self.pending.extract_if(.., |entry| entry.0 == line);
            links.extend(on_line.map(|(_, theirs)| theirs));
            self.send(
                cx,
                cluster,
                line,
                &Parcel::Notice(links.as_slice().into(), notice),
            );
            links.clear();
            self.addressees = links;
        }
    }
}
