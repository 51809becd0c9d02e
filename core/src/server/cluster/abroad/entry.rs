//! Requests that must wait: for the owner of a name to be found, and then for that owner's answer.

use super::Abroad;
use crate::cluster::{Name, NodeId, Outcome, Waiter};
use crate::collections::Key;
use crate::rooms::wire::{ErrorCode, Uuid};
use crate::server::Context;
use crate::server::Router;
use crate::server::messages::{
    Body, Checked, ConnKey, Entry, Notice, Refusal, ReplyKind, Request, ensure, may_create,
};

/// How many codes may turn out to be another node's.
const MAX_DRAWS: u8 = 8;

pub(crate) struct Wait {
    operation: Option<Uuid>,
    kind: ReplyKind,
    /// Until its name is settled.
    request: Option<Request<'static>>,
    /// The game and the new code, if the request needs one.
    drawn: Option<(Box<str>, Box<str>)>,
    draws: u8,
}

impl Wait {
    pub fn new(request: &Request<'_>) -> Self {
        let kind = match &request.body {
            Body::Enter(entry) => match entry.1 {
                Entry::Join(..) => ReplyKind::Join,
                Entry::Spectate(_) => ReplyKind::Spectate,
                Entry::Reconnect { .. } => ReplyKind::Reconnect,
            },
            _ => ReplyKind::Operation,
        };
        Self {
            operation: request.operation,
            kind,
            request: None,
            drawn: None,
            draws: 0,
        }
    }
}

pub(crate) fn unavailable() -> Refusal {
    let text = "this server cannot reach the rest of its cluster; try again shortly";
    Refusal::new(ErrorCode::ServiceUnavailable, text)
}

impl Abroad {
    /// Forgets guests who have neither a seat nor a request.
    #[inline]
    pub fn sweep(&mut self) {
        while let Some(link) = self.guests.unseated.pop() {
            if self.guests.room_of(link).is_none() && self.waits.get(&link).is_none() {
                self.guests.remove(link);
            }
        }
    }
}

impl Router {
    pub(crate) fn await_name(
        &mut self,
        cx: &mut Context<'_, '_>,
        request: Request<'_>,
    ) -> Option<()> {
        let (link, mut wait) = (request.from, Wait::new(&request));
        let body = match request.body {
            Body::Enter(entry) => Body::Enter(entry),
            Body::Command(room, act) => Body::Command(room, act),
            Body::Data { .. } | Body::List(_) => return None,
        };
        wait.request = Some(Request {
            from: link,
            operation: request.operation,
            body,
        });
        self.abroad.as_mut()?.waits.insert(link, wait);
        self.connections.hold_input(link);
        self.seek(cx, link)
    }

    fn seek(&mut self, cx: &mut Context<'_, '_>, link: ConnKey) -> Option<()> {
        let (name, claim) = match self.name_for(cx, link)? {
            Ok(wanted) => wanted,
            Err(refusal) => {
                self.refuse_wait(cx, link, refusal);
                return self.finish(cx, link);
            }
        };
        let waiter = Waiter::ConnKey(link.0);
        let outcome = self.cluster.as_mut()?.find(cx, name, claim, waiter)?;
        self.settle(cx, link, outcome)
    }

    /// The name that a waiting request leads to, and whether it may take that name.
    fn name_for(&mut self, cx: &Context<'_, '_>, link: ConnKey) -> Option<Checked<(Name, bool)>> {
        let abroad = self.abroad.as_mut()?;
        let guests = abroad.guests.has(link).then(|| abroad.guests.len());
        let wait = abroad.waits.get_mut(&link)?;
        let room = |game: &str, code: &str| Name::Room {
            game: game.into(),
            code: code.into(),
        };
        let game: Box<str> = match &mut wait.request.as_mut()?.body {
            Body::Enter(entry) => {
                let draining = self.connections.check_not_draining();
                if let Some(Err(refusal)) = guests.map(|it| check_guest(cx, it, entry, draining)) {
                    return Some(Err(refusal));
                }
                match &entry.1 {
                    Entry::Join(join, creation) => match &join.room_code {
                        Some(code) => {
                            let claim = creation.is_ok() && may_create(cx.config, join);
                            return Some(Ok((room(&join.game_name, code), claim)));
                        }
                        None => join.game_name.as_str().into(),
                    },
                    Entry::Spectate(it) => {
                        return Some(Ok((room(&it.game_name, &it.room_code), false)));
                    }
                    Entry::Reconnect { request: back, .. } => {
                        return Some(Ok((Name::Node(NodeId::of(back.room_id)), false)));
                    }
                }
            }
            Body::List(_) => return None,
            Body::Command(id, _) | Body::Data { room: id, .. } => self
                .games
                .table
                .room(id.game)
                .map_or("", |room| &room.game)
                .into(),
        };
        wait.draws += 1;
        Some(
            self.games
                .directory
                .unused_code(cx.config, &mut self.games.random, &game)
                .map(|code| {
                    let name = room(&game, &code);
                    wait.drawn = Some((game, code.into()));
                    (name, true)
                }),
        )
    }

    /// Takes word of who has the name that a request was waiting for.
    pub fn take_outcome(&mut self, cx: &mut Context<'_, '_>, key: Key, outcome: Outcome) {
        self.settle(cx, ConnKey(key), outcome);
        self.route_departures(cx);
    }

    fn settle(&mut self, cx: &mut Context<'_, '_>, link: ConnKey, outcome: Outcome) -> Option<()> {
        let abroad = self.abroad.as_mut()?;
        let is_own = self.connections.room_of(link).is_some();
        if !is_own && !abroad.guests.has(link) {
            return self.finish(cx, link);
        }
        let wait = abroad.waits.get_mut(&link)?;
        let drawn = wait.drawn.take();
        let is_taken = drawn.as_ref().is_some_and(|(game, code)| {
            matches!(outcome, Outcome::Elsewhere(_))
                || self.games.directory.find(game, code).is_some()
        });
        if is_taken && wait.draws < MAX_DRAWS {
            return self.seek(cx, link);
        }
        let request = wait.request.take()?;
        let line = match outcome {
            Outcome::Elsewhere(node) if is_own && !is_taken => {
                self.cluster.as_mut()?.lines.meet(cx.now, node)
            }
            _ => None,
        };
        if let Some(line) = line {
            return self.forward(cx, line, request);
        } else if matches!(outcome, Outcome::Mine | Outcome::Nobody) && !is_taken {
            self.games.directory.reserved = drawn.map(|(_, code)| code);
            self.route_here(cx, request);
            self.games.directory.reserved = None;
        } else {
            self.refuse_wait(cx, link, unavailable());
        }
        self.finish(cx, link)
    }

    pub(crate) fn refuse_wait(
        &mut self,
        cx: &mut Context<'_, '_>,
        link: ConnKey,
        refusal: Refusal,
    ) -> Option<()> {
        let wait = self.abroad.as_ref()?.waits.get(&link)?;
        let notice = Notice::Reply {
            operation: wait.operation,
            message: refusal.into_reply(wait.kind),
        };
        self.with_games(cx, |_, cx| cx.out.notify(&[link], notice));
        Some(())
    }

    /// Ends a wait, and lets the connection go on.
    pub(crate) fn finish(&mut self, cx: &mut Context<'_, '_>, link: ConnKey) -> Option<()> {
        let abroad = self.abroad.as_mut()?;
        abroad.waits.remove(&link)?;
        abroad.guests.release(cx, &mut self.cluster, link);
        self.connections.release_input(cx, link);
        Some(())
    }
}

/// The checks that depend on the owner, which the guest's own node has made only for itself.
fn check_guest<T>(
    cx: &Context<'_, '_>,
    guests: usize,
    (_, entry): &mut (T, Entry),
    draining: Checked,
) -> Checked {
    ensure!(
        guests <= cx.config.security.max_connections,
        TooManyConnections,
        "the room's server has too many players"
    );
    match entry {
        Entry::Join(_, creation) if draining.is_err() => *creation = draining,
        Entry::Join(..)
        | Entry::Reconnect {
            same_process: true, ..
        } => {}
        _ => draining?,
    }
    Ok(())
}
