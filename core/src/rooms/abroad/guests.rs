//! Other nodes' connections in this node's rooms, and the courier that reaches them.

use std::collections::BTreeMap;

use super::parcel::Parcel;
use crate::action::Io;
use crate::cluster::Line;
use crate::collections::{Key, Slab};
use crate::rooms::Context;
use crate::rooms::link::{Courier, Link, Notice};
use crate::rooms::wire::Uuid;

/// More than this is not kept from one parcel to the next.
const BUFFER_LEN: usize = 128 << 10;

struct Guest {
    line: Line,
    /// What its own node calls it.
    theirs: Link,
    room: Option<Uuid>,
}

/// Rooms know a guest by a marked key, which finds no connection here.
#[derive(Default)]
pub(in crate::rooms) struct Guests {
    guests: Slab<Guest>,
    links: BTreeMap<(Line, Link), Link>,
    /// Those who have lost their seats, and may still be told why.
    pub(super) unseated: Vec<Link>,
    pending: Vec<(Line, Link)>,
    addressees: Vec<Link>,
    buffer: Vec<u8>,
}

struct Everywhere<'a, C> {
    guests: Option<&'a mut Guests>,
    here: C,
}

impl Guests {
    /// Extends a courier to the guests, if there are any.
    #[inline]
    pub fn and<'a>(guests: Option<&'a mut Self>, here: impl Courier + 'a) -> impl Courier + 'a {
        let guests = guests.filter(|guests| guests.len() > 0);
        Everywhere { guests, here }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.guests.len()
    }

    pub(super) fn entries(&self) -> usize {
        self.guests.len() + self.links.len() + self.unseated.len()
    }

    pub(super) fn find(&self, line: Line, theirs: Link) -> Option<Link> {
        self.links.get(&(line, theirs)).copied()
    }

    pub(super) fn admit(&mut self, line: Line, theirs: Link) -> Link {
        let room = None;
        let new = || Link(self.guests.insert(Guest { line, theirs, room }).toggled());
        *self.links.entry((line, theirs)).or_insert_with(new)
    }

    pub(super) fn has(&self, link: Link) -> bool {
        self.guests.get(link.0.toggled()).is_some()
    }

    pub(super) fn room_of(&self, link: Link) -> Option<Uuid> {
        self.guests.get(link.0.toggled())?.room
    }

    pub(super) fn first_on(&self, line: Line) -> Option<Link> {
        let (&(found, _), &link) = self.links.range((line, Link(Key::MIN))..).next()?;
        (found == line).then_some(link)
    }

    /// The guest whose key follows that of `cursor`, or the first.
    pub(super) fn after(&self, cursor: Option<Link>) -> Option<Link> {
        let (key, _) = (self.guests.iter_after(cursor.map(|link| link.0.toggled()))).next()?;
        Some(Link(key.toggled()))
    }

    pub(super) fn remove(&mut self, link: Link) {
        if let Some(guest) = self.guests.remove(link.0.toggled()) {
            self.links.remove(&(guest.line, guest.theirs));
        }
    }

    /// If `link` is a guest's, tells its node that its request has been dealt with.
    pub(super) fn release(&mut self, cx: &mut Context<'_, '_>, link: Link) {
        if let Some(&Guest { line, theirs, .. }) = self.guests.get(link.0.toggled()) {
            self.send(cx, line, &Parcel::Done(theirs));
            self.unseated.push(link);
        }
    }

    pub(super) fn send(
        &mut self,
        cx: &mut Context<'_, '_>,
        line: Line,
        parcel: &Parcel<'_, &Notice<'_>>,
    ) {
        parcel.write(&mut self.buffer);
        if let Some(cluster) = &mut cx.cluster {
            let (now, actions) = (cx.now, &mut *cx.actions);
            cluster.send(&mut Io { now, actions }, line, &self.buffer);
        }
        self.buffer.clear();
        self.buffer.shrink_to(BUFFER_LEN);
    }

    /// Sends a notice once to each node that has a recipient.
    fn deliver(&mut self, cx: &mut Context<'_, '_>, to: &[Link], notice: &Notice<'_>) {
        for &link in to {
            let Some(guest) = self.guests.get_mut(link.0.toggled()) else {
                continue;
            };
            self.pending.push((guest.line, guest.theirs));
            match notice {
                Notice::Entered { seat, .. } => guest.room = Some(seat.room),
                Notice::Left | Notice::Expel(_) => {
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
            self.send(cx, line, &Parcel::Notice(links.as_slice().into(), notice));
            links.clear();
            self.addressees = links;
        }
    }
}

impl<C: Courier> Courier for Everywhere<'_, C> {
    #[inline]
    fn deliver(&mut self, cx: &mut Context<'_, '_>, to: &[Link], notice: Notice<'_>) {
        if let Some(guests) = &mut self.guests {
            guests.deliver(cx, to, &notice);
        }
        self.here.deliver(cx, to, notice);
    }
}
