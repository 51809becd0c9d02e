//! Takes each call of the game's backend to the node that can carry it out.

use std::collections::BTreeMap;

use super::Node;
use super::calls::{self, Caller};
use super::lookup::{Found, IfFree, Name};
use super::ownership::Waiter;
use crate::GameId;
use crate::backend::{Answer, Call, Cursor, Outcome, Page};
use crate::server::backend::{carry_out, is_read, unavailable};
use crate::server::delivery::RemoteOutput;
use crate::server::game::code_in_use;
use crate::server::messages::{Asker, Refusal};

/// How often a code may turn out to be taken, or a game to have moved.
const MAX_ATTEMPTS: u8 = 16;

/// The calls that wait for the store or for another node.
#[derive(Default)]
pub(super) struct PendingCalls {
    calls: BTreeMap<u64, PendingCall>,
    next_key: u64,
}

struct PendingCall {
    asker: Asker,
    call: Call,
    /// Whether a new room's code is this node's choice.
    is_drawn: bool,
    attempts: u8,
}

impl PendingCalls {
    pub fn len(&self) -> usize {
        self.calls.len()
    }
}

impl Node<'_, '_, '_> {
    /// Takes a well-formed call, from the driver or from another node.
    pub fn start_call(&mut self, asker: Asker, call: Call) {
        let is_remote = matches!(asker, Asker::Remote(..));
        match &call {
            Call::Bans | Call::Ban(_) | Call::Unban(_) => return self.take_ban_call(asker, call),
            Call::List(query) if is_remote || query.this_node => return self.run_call(asker, call),
            // It is refused here, so it needs no code.
            Call::CreateRoom(_) if self.edge.connections.check_not_draining().is_err() => {
                return self.run_call(asker, call);
            }
            _ => {}
        }
        let pending = &mut self.cluster.backend;
        pending.next_key += 1;
        let key = pending.next_key;
        let call = PendingCall {
            is_drawn: matches!(&call, Call::CreateRoom(room) if room.code.is_none()),
            asker,
            call,
            attempts: 0,
        };
        pending.calls.insert(key, call);
        self.route_call(key);
    }

    fn route_call(&mut self, key: u64) {
        let cluster = &mut *self.cluster;
        let Some(pending) = cluster.backend.calls.get_mut(&key) else {
            return;
        };
        pending.attempts += 1;
        let (name, if_free) = match &mut pending.call {
            _ if pending.attempts > MAX_ATTEMPTS => {
                return self.finish_backend_call(key, Err(Refusal::unavailable().into()));
            }
            Call::CreateRoom(room) => {
                if pending.is_drawn {
                    let directory = &self.games.directory;
                    match directory.unused_code(self.cx.config, &mut cluster.random, &room.game) {
                        Ok(code) => room.code = Some(code),
                        Err(refusal) => return self.finish_backend_call(key, Err(refusal.into())),
                    }
                }
                let code = room.code.as_deref().unwrap_or_default();
                (Name::code(&room.game, code), IfFree::Claim)
            }
            Call::Room { game, code, .. } => (Name::code(game, code), IfFree::Leave),
            Call::Session(id) | Call::EndSession(id) => (Name::Game(GameId(*id)), IfFree::Leave),
            Call::List(query) => {
                let from = query.cursor.unwrap_or_default();
                let others = cluster.forwarder.nodes.living();
                let nodes = others.map(|it| (it.node.0, Some(it)));
                let nodes = nodes.chain([(cluster.me.0, None)]);
                let Some((node, channel)) = nodes.filter(|it| it.0 >= from.node).min() else {
                    return self.finish_backend_call(key, Ok(Answer::Page(Page::default())));
                };
                let after = if node == from.node { from.after } else { 0 };
                query.cursor = Some(Cursor { node, after });
                let call = calls::Call::Backend(pending.call.clone());
                return match channel {
                    Some(_) => self.call(channel, call, Caller::Backend(key)),
                    None => self.run_pending_call(key, None),
                };
            }
            Call::Bans | Call::Ban(_) | Call::Unban(_) => return,
        };
        self.find(name, if_free, Waiter::Call(key));
    }

    /// Takes what a call's name leads to.
    pub(super) fn take_found_call(&mut self, key: u64, found: Found) {
        let cluster = &mut *self.cluster;
        let Some(pending) = cluster.backend.calls.get(&key) else {
            return;
        };
        let creates = matches!(pending.call, Call::CreateRoom(_));
        match (found, pending.asker) {
            (Found::Unavailable, _) => {
                self.finish_backend_call(key, Err(Refusal::unavailable().into()));
            }
            (Found::Claimed(game), _) if creates && !self.games.has(game) => {
                self.run_pending_call(key, Some(game));
            }
            // It joined a lookup that had already settled for leaving the name free.
            (Found::Nobody, _) if creates => self.route_call(key),
            _ if pending.is_drawn => self.route_call(key),
            _ if creates => self.finish_backend_call(key, Err(code_in_use().into())),
            (Found::Elsewhere(..), Asker::Remote(node, id)) => {
                cluster.backend.calls.remove(&key);
                cluster.forwarder.answer_call(node, id, None);
            }
            (Found::Elsewhere(_, node), _) => {
                let call = calls::Call::Backend(pending.call.clone());
                match cluster.forwarder.nodes.channel_to(self.cx.now, node) {
                    None => self.finish_backend_call(key, Err(Refusal::unavailable().into())),
                    channel => self.call(channel, call, Caller::Backend(key)),
                }
            }
            _ => self.run_pending_call(key, None),
        }
    }

    /// Takes another node's answer: none if the channel ended, and an empty one if the game has moved.
    pub(super) fn take_call_outcome(&mut self, key: u64, answer: Option<Option<Outcome>>) {
        let pending = self.cluster.backend.calls.get(&key);
        match answer {
            Some(Some(outcome)) => self.finish_backend_call(key, outcome),
            None if pending.is_some_and(|it| !is_read(&it.call)) => {
                let reason = "the game's node was lost, perhaps after it had made the change";
                self.finish_backend_call(key, Err(unavailable(reason)));
            }
            _ => self.route_call(key),
        }
    }

    /// Carries a call out here, with the id that was claimed for a new room.
    fn run_pending_call(&mut self, key: u64, id: Option<GameId>) {
        if let Some(PendingCall { asker, call, .. }) = self.cluster.backend.calls.remove(&key) {
            self.games.directory.reserved_id = id;
            self.run_call(asker, call);
            self.games.directory.reserved_id = None;
        }
    }

    pub(super) fn run_call(&mut self, asker: Asker, call: Call) {
        let remote = Some(&mut self.cluster.forwarder);
        carry_out(self.cx, &mut self.edge, self.games, remote, asker, call);
    }

    fn finish_backend_call(&mut self, key: u64, outcome: Outcome) {
        if let Some(PendingCall { asker, .. }) = self.cluster.backend.calls.remove(&key) {
            self.answer_asker(asker, outcome);
        }
    }

    pub(super) fn answer_asker(&mut self, asker: Asker, outcome: Outcome) {
        self.with_games(|_, cx| cx.out.answer(asker, Box::new(outcome)));
    }
}
