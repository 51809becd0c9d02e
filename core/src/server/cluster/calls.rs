//! A question to another node, and its answer.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::Node;
use super::matching::MatchRequest;
use super::nodes::ChannelId;
use super::wire::Message;
use crate::cluster::DropReason;
use crate::rooms::wire::{ListRooms, validate_json};
use crate::server::directory::public::Pool;
use crate::server::game::ServerBans;
use crate::server::messages::{Asker, ConnKey, ReplyKind};

#[derive(Deserialize, Serialize)]
pub(super) enum Call {
    /// Its answer is empty. It shows that the node has taken all that was sent to it before, and
    /// that all which that caused has come back.
    Ping,
    /// To a pool's node. The answer is an `Assignment`.
    Match(MatchRequest),
    /// To a pool's node. The answer is the message for the client.
    List(Pool, ListRooms),
    /// To a game's owner. The answer may come later, and is an `Option<Outcome>`.
    Backend(crate::backend::Call),
    /// To every node, with their revision in the store. The answer is empty.
    Bans(ServerBans, u64),
}

/// What takes an answer.
#[derive(Clone, Copy)]
pub(super) enum Caller {
    /// A connection that has had its share of a channel.
    Sender(ConnKey),
    Move,
    Match(ConnKey),
    List(ConnKey),
    Backend(u64),
    Bans(u64),
}

pub(super) fn to_json(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).unwrap_or_default()
}

/// Raw JSON in it may go to players as it is, so it gets the checks that a player's does.
pub(super) fn from_json<T: DeserializeOwned>(bytes: &[u8]) -> Option<T> {
    let text = str::from_utf8(bytes).ok()?;
    validate_json(text, u8::MAX).ok()?;
    serde_json::from_str(text).ok()
}

impl Node<'_, '_, '_> {
    /// Calls the node at the end of a channel, or with `None` this one. The caller gets an empty
    /// answer if the channel ends first, or if that node does not know the call.
    pub(super) fn call(&mut self, to: Option<ChannelId>, call: Call, caller: Caller) {
        match to {
            None => {
                let answer = self.answer(call);
                self.give_answer(caller, &answer);
            }
            Some(to) if self.cluster.forwarder.nodes.is_open(to) => {
                let cluster = &mut *self.cluster;
                cluster.next_call += 1;
                cluster.calls.insert((to, cluster.next_call), caller);
                let message = Message::Call(cluster.next_call);
                cluster
                    .forwarder
                    .nodes
                    .send_for(0, to, &message, &to_json(&call));
            }
            Some(_) => self.give_answer(caller, &[]),
        }
    }

    pub(super) fn take_call(&mut self, from: ChannelId, id: u64, body: &[u8]) {
        let answer = match from_json(body) {
            Some(Call::Backend(call)) => {
                return self.start_call(Asker::Remote(from.node, id), call);
            }
            call => call.map(|call| self.answer(call)),
        };
        if answer.is_none() {
            self.count_drop(DropReason::Malformed);
        }
        let nodes = &mut self.cluster.forwarder.nodes;
        nodes.send_for(0, from, &Message::Answer(id), &answer.unwrap_or_default());
    }

    pub(super) fn take_answer(&mut self, from: ChannelId, id: u64, answer: &[u8]) {
        if let Some(caller) = self.cluster.calls.remove(&(from, id)) {
            self.give_answer(caller, answer);
        }
    }

    fn answer(&mut self, call: Call) -> Vec<u8> {
        match call {
            Call::Ping | Call::Backend(_) => Vec::new(),
            Call::Bans(bans, revision) => {
                self.take_sent_bans(bans, revision);
                Vec::new()
            }
            Call::Match(request) => to_json(&self.assign(request)),
            Call::List(pool, request) => {
                let page = self.games.directory.public.page(&pool, &request);
                to_json(&page.unwrap_or_else(|it| it.into_reply(ReplyKind::List(request.id))))
            }
        }
    }

    fn give_answer(&mut self, caller: Caller, answer: &[u8]) {
        match caller {
            Caller::Sender(conn) => self.release_sender(conn),
            Caller::Backend(key) => self.take_call_outcome(key, from_json(answer)),
            Caller::Bans(revision) => self.take_bans_confirmation(revision),
            Caller::Move => self.cluster.moves.awaited_answers -= 1,
            Caller::Match(conn) => self.take_assignment(conn, from_json(answer)),
            Caller::List(conn) => self.take_list(conn, from_json(answer)),
        }
    }
}
