//! The two sides of the rooms server, when they are on different nodes.
//!
//! A connection in another node's room is a *visitor* here and a *guest* there.

mod entry;
mod guests;
mod parcel;

use std::collections::BTreeSet;

use entry::Wait;
pub(crate) use guests::Guests;
use parcel::Parcel;

use crate::cluster::{Line, NodeId};
use crate::collections::{Key, Table};
use crate::random::Random;
use crate::rooms::ServerCloseReason;
use crate::rooms::wire::{Moderation, Uuid};
use crate::server::Context;
use crate::server::Router;
use crate::server::messages::{Body, Command, ConnKey, Departure, Notice, Request, RoomRef};

const LINKS_PER_CALL: usize = 32;

pub(crate) struct Abroad {
    node: NodeId,
    /// Connections that have a seat, or have asked for one, at the far end of a line.
    visitors: BTreeSet<(Line, ConnKey)>,
    pub guests: Guests,
    waits: Table<ConnKey, Wait>,
    /// While guests remain to be warned of a drain: the last one who was.
    pub warned: Option<Option<ConnKey>>,
}

impl Abroad {
    pub fn entries(&self) -> usize {
        self.visitors.len() + self.guests.entries() + self.waits.len()
    }
}

/// Whether a request decides what the connection's next ones mean, so that those must wait for it.
fn is_awaited(body: &Body<'_>) -> bool {
    needs_name(body) || matches!(body, Body::Command(_, Command::Depart(Departure::Leave)))
}

#[inline]
fn needs_name(body: &Body<'_>) -> bool {
    matches!(
        body,
        Body::Enter(_) | Body::Command(_, Command::Moderate(Moderation::RegenerateRoomCode))
    ) || matches!(body, Body::Command(_, Command::Request(_, it)) if **it == crate::rooms::wire::Request::RegenerateCode)
}

impl Router {
    pub fn start_proxying(&mut self, node: NodeId, random: &mut Random) {
        self.abroad = Some(Box::new(Abroad {
            node,
            visitors: BTreeSet::new(),
            guests: Guests::default(),
            waits: Table::new(random),
            warned: None,
        }));
    }

    /// Takes a request to its room, wherever that is.
    #[inline]
    pub(crate) fn dispatch(&mut self, cx: &mut Context<'_, '_>, request: Request<'_>) {
        let here = self.abroad.as_ref().map(|abroad| abroad.node);
        match request.body {
            Body::Data { room, .. } | Body::Command(room, _)
                if Some(NodeId::of(room.id)) != here =>
            {
                let line = (self.cluster.as_ref()).and_then(|it| it.lines.to(NodeId::of(room.id)));
                // Without a line, the connection is about to be closed.
                line.and_then(|line| self.forward(cx, line, request));
            }
            _ if needs_name(&request.body) => _ = self.await_name(cx, request),
            _ => self.route_here(cx, request),
        }
    }

    fn forward(
        &mut self,
        cx: &mut Context<'_, '_>,
        line: Line,
        mut request: Request<'_>,
    ) -> Option<()> {
        let (abroad, link) = (self.abroad.as_mut()?, request.from);
        if is_awaited(&request.body) {
            abroad.visitors.insert((line, link));
            (abroad.waits).get_or_insert_with(link, || Wait::new(&request));
            self.connections.hold_input(link);
        } else if let Body::Command(_, Command::Depart(departure)) = &mut request.body {
            abroad.visitors.remove(&(line, link));
            // This node may be stopping, but the room is not.
            if matches!(departure, Departure::Final | Departure::Shutdown) {
                *departure = Departure::Closed;
            }
        }
        abroad
            .guests
            .send(cx, &mut self.cluster, line, &Parcel::Request(request));
        Some(())
    }

    /// Takes a reliable message from another node.
    pub fn take_parcel(&mut self, cx: &mut Context<'_, '_>, line: Line, bytes: &[u8]) {
        match Parcel::read(bytes) {
            Some(Parcel::Request(request)) => _ = self.take_request(cx, line, request),
            Some(Parcel::Notice(to, notice)) => _ = self.take_notice(cx, line, &to, notice),
            Some(Parcel::Done(link)) => _ = self.take_done(cx, line, link),
            None => {
                if let Some(cluster) = &mut self.cluster {
                    cluster.lines.take_gap(cx, line.node);
                }
            }
        }
        self.route_departures(cx);
    }

    fn take_request(
        &mut self,
        cx: &mut Context<'_, '_>,
        line: Line,
        mut request: Request<'_>,
    ) -> Option<()> {
        let (abroad, theirs) = (self.abroad.as_mut()?, request.from);
        let is_awaited = is_awaited(&request.body);
        let guest = match request.body {
            Body::Enter(_) => Some(abroad.guests.admit(line, theirs)),
            _ => abroad.guests.find(line, theirs),
        };
        let seat = guest.and_then(|link| abroad.guests.room_of(link));
        let is_free = guest.is_some_and(|link| !is_awaited || abroad.waits.get(&link).is_none());
        let is_in_order = match (&mut request.body, seat) {
            (Body::Data { room, .. } | Body::Command(room, _), Some(seat)) => {
                *room = seat;
                true
            }
            (body, seat) => matches!(body, Body::Enter(_)) && seat.is_none(),
        };
        let Some(link) = guest.filter(|_| is_free && is_in_order) else {
            return is_awaited.then(|| {
                abroad
                    .guests
                    .send(cx, &mut self.cluster, line, &Parcel::Done(theirs))
            });
        };
        request.from = link;
        if needs_name(&request.body) {
            return self.await_name(cx, request);
        }
        let departs = matches!(request.body, Body::Command(_, Command::Depart(_)));
        self.route_here(cx, request);
        let guests = &mut self.abroad.as_mut()?.guests;
        if is_awaited {
            guests.send(cx, &mut self.cluster, line, &Parcel::Done(theirs));
        }
        departs.then(|| guests.remove(link))
    }

    fn take_notice(
        &mut self,
        cx: &mut Context<'_, '_>,
        line: Line,
        to: &[ConnKey],
        notice: Notice<'_>,
    ) -> Option<()> {
        let abroad = self.abroad.as_mut()?;
        let is_sound = match (&notice, to) {
            (Notice::Data(data), _) => data.stamp?.seq < u64::MAX / 2,
            (Notice::Event(_), _) => true,
            (Notice::Entered { seat, .. }, &[link]) => {
                NodeId::of(seat.room.id) == line.node && abroad.visitors.contains(&(line, link))
            }
            (Notice::Left | Notice::Expel(..), &[link]) if abroad.waits.get(&link).is_none() => {
                abroad.visitors.remove(&(line, link))
            }
            (_, to) => to.len() == 1,
        };
        is_sound.then(|| self.fan_out.deliver(cx, &mut self.connections, to, notice))
    }

    fn take_done(&mut self, cx: &mut Context<'_, '_>, line: Line, link: ConnKey) -> Option<()> {
        let visitors = &mut self.abroad.as_mut()?.visitors;
        match self.connections.room_of(link) {
            // It closed before it could learn of its seat.
            None => _ = self.forward(cx, line, departure(link, Departure::Closed)),
            Some(None) => _ = visitors.remove(&(line, link)),
            Some(Some(_)) => {}
        }
        self.finish(cx, link)
    }

    pub(crate) fn warn_next_guest(&mut self, cx: &mut Context<'_, '_>) -> Option<()> {
        let abroad = self.abroad.as_mut()?;
        let link = abroad.guests.after(abroad.warned.take()?)?;
        abroad.warned = Some(Some(link));
        let warning = Notice::Event(self.connections.drain_warning()?);
        self.with_games(cx, |_, cx| cx.out.notify(&[link], warning));
        Some(())
    }

    /// Ends some of the visits that a broken line carried. Returns whether any may be left.
    pub fn clear_line(&mut self, cx: &mut Context<'_, '_>, line: Line) -> bool {
        (0..LINKS_PER_CALL).all(|_| self.clear_one(cx, line).is_some())
    }

    fn clear_one(&mut self, cx: &mut Context<'_, '_>, line: Line) -> Option<()> {
        let abroad = self.abroad.as_mut()?;
        if let Some(link) = abroad.guests.first_on(line) {
            let room = abroad.guests.room_of(link);
            abroad.guests.remove(link);
            if let Some(room) = room {
                let body = Body::Command(room, Command::Depart(Departure::Lost));
                let request = departure(link, Departure::Lost);
                self.route_here(cx, Request { body, ..request });
            }
        } else {
            let next = abroad.visitors.range((line, ConnKey(Key::MIN))..).next();
            let &(_, link) = next.filter(|entry| entry.0 == line)?;
            abroad.visitors.remove(&(line, link));
            // Without a seat it has missed nothing but an answer.
            if self.connections.room_of(link) == Some(None) {
                self.refuse_wait(cx, link, entry::unavailable());
            } else {
                let reason = ServerCloseReason::RoomUnreachable;
                (self.connections).dismiss(cx, link, entry::unavailable(), reason);
            }
            self.finish(cx, link);
        }
        self.route_departures(cx);
        Some(())
    }
}

/// The owner knows which room its guest is in.
fn departure(from: ConnKey, how: Departure) -> Request<'static> {
    Request {
        from,
        operation: None,
        body: Body::Command(
            RoomRef {
                id: Uuid::nil(),
                game: Key::MIN,
            },
            Command::Depart(how),
        ),
    }
}
