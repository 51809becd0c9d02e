//! Follows each message from the game that sent it to the games that get it.

use std::collections::{BTreeMap, BTreeSet};

use super::Process;
use super::player::PropertyId;
use crate::rooms::RoomView;
use crate::rooms::wire::Uuid;
use crate::sim::check::{Verdict, broken, ensure};

type ProcessId = (usize, u32);

/// What carries a message.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub(in crate::sim) enum Via {
    Session,
    Room,
}

/// What games call each other.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub(super) enum Address {
    Id(u8),
    Player(Uuid),
}

struct Message {
    sender: ProcessId,
    group: usize,
    from: Address,
    via: Via,
    len: usize,
    /// Kept only if it must not arrive twice.
    recipients: Option<Vec<ProcessId>>,
}

#[derive(Default)]
pub(in crate::sim) struct MessageLog {
    messages: Vec<Message>,
    /// Each reliable message, with a recipient that has yet to get it.
    owed: BTreeSet<(usize, Address)>,
    /// Our own Neon peers. Others may acknowledge what they never got.
    pub(super) ours: BTreeMap<ProcessId, (usize, u8)>,
    /// The cross-play clients that are running.
    pub(super) players: BTreeMap<Uuid, ProcessId>,
    /// Those that a new process has tried to resume.
    pub(super) restarted: BTreeSet<Uuid>,
    /// The room that each group's code last led to.
    pub(super) rooms: BTreeMap<usize, Uuid>,
    /// Cross-play clients that were refused by a game that others had started without them.
    pub refused: BTreeSet<usize>,
    /// The latest value of each property whose write the server has confirmed.
    pub(super) confirmed: BTreeMap<PropertyId, u64>,
    /// The first message of this round of probes, and who has since heard whom.
    first_probe: usize,
    heard: BTreeSet<(usize, usize, Via)>,
}

/// The number at the start of a message. A rule breaker's data has none.
pub(super) fn number(payload: &[u8]) -> Option<usize> {
    let start = payload.iter().take(4).position(|&byte| byte == b'#')? + 1;
    str::from_utf8(payload.get(start..start + 6)?)
        .ok()?
        .parse()
        .ok()
}

impl MessageLog {
    /// The text of a new message.
    pub(super) fn write(
        &mut self,
        sender: &Process,
        from: Address,
        via: Via,
        arrives_once: bool,
        padding: usize,
    ) -> String {
        let text = format!("#{:06}{}", self.messages.len(), ".".repeat(padding));
        self.messages.push(Message {
            sender: sender.id(),
            group: sender.group,
            from,
            via,
            len: text.len(),
            recipients: arrives_once.then(Vec::new),
        });
        text
    }

    pub(super) fn owe(&mut self, message: &str, to: impl IntoIterator<Item = Address>) {
        let number = number(message.as_bytes());
        self.owed
            .extend(to.into_iter().filter_map(|to| Some((number?, to))));
    }

    /// The sender was told that the message may not have arrived.
    pub(super) fn give_up(&mut self, message: &[u8], to: Address) {
        number(message).map(|number| self.owed.remove(&(number, to)));
    }

    /// The sender was told that the recipient has left.
    pub(super) fn give_up_all(&mut self, sender: &Process, to: Address) {
        self.owed.retain(|&(number, owed_to)| {
            (self.messages[number].sender, owed_to) != (sender.id(), to)
        });
    }

    /// The recipient was told of a gap, after which the sender starts its unacknowledged messages again.
    pub(super) fn allow_repeats(&mut self, recipient: &Process, from: Address) {
        let messages = self.messages.iter_mut().filter(|it| it.from == from);
        for recipients in messages.filter_map(|it| it.recipients.as_mut()) {
            recipients.retain(|&it| it != recipient.id());
        }
    }

    pub(super) fn read(
        &mut self,
        recipient: &Process,
        (from, to): (Address, Address),
        payload: &[u8],
    ) -> Verdict {
        let Some(number) = number(payload) else {
            return Ok(());
        };
        let message = self.messages.get_mut(number);
        let message = message.ok_or_else(|| broken!(Delivery, "nobody wrote message {number}"))?;
        ensure!(
            message.group == recipient.group,
            Isolation,
            "message {number} reached {}",
            recipient.name()
        );
        ensure!(
            message.from == from,
            TrueSender,
            "message {number} is not from {from:?}"
        );
        // JSON and MessagePack put up to three bytes around it.
        let is_whole = (message.len..=message.len + 3).contains(&payload.len());
        ensure!(
            is_whole,
            Delivery,
            "message {number} has {} of {} bytes",
            payload.len(),
            message.len
        );
        if let Some(recipients) = &mut message.recipients {
            ensure!(
                !recipients.contains(&recipient.id()),
                Delivery,
                "{} got message {number} twice",
                recipient.name()
            );
            recipients.push(recipient.id());
            self.owed.remove(&(number, to));
        }
        if number >= self.first_probe {
            self.heard
                .insert((recipient.actor, message.sender.0, message.via));
        }
        Ok(())
    }

    pub(super) fn is_reliable(&self, number: usize) -> bool {
        self.messages[number].recipients.is_some()
    }

    /// The reliable message that the same game wrote before this one, to be carried the same way.
    pub(super) fn reliable_before(&self, number: usize) -> Option<usize> {
        let message = &self.messages[number];
        let is_like = |it: &Message| {
            (it.sender, it.via) == (message.sender, message.via) && it.recipients.is_some()
        };
        self.messages[..number].iter().rposition(is_like)
    }

    /// Nothing more is expected of or for a game that has ended.
    pub(super) fn on_process_ended(&mut self, process: &Process) {
        self.ours.remove(&process.id());
        // Unlike a Neon id, a player's is never used again.
        let player = self
            .players
            .extract_if(.., |_, id| *id == process.id())
            .next();
        let player = player.map(|(player, _)| Address::Player(player));
        self.owed.retain(|&(number, to)| {
            self.messages[number].sender != process.id() && Some(to) != player
        });
    }

    pub fn start_probe(&mut self) {
        self.first_probe = self.messages.len();
        self.heard.clear();
    }

    pub fn has_heard(&self, recipient: usize, sender: usize, via: Via) -> bool {
        self.heard.contains(&(recipient, sender, via))
    }

    /// A member has every write that was confirmed to anyone in its room.
    pub fn check_confirmed(&self, view: &RoomView) -> Verdict {
        for ((_, owner, key), &value) in self
            .confirmed
            .iter()
            .filter(|((room, ..), _)| *room == view.id)
        {
            let properties = match owner {
                Some(owner) => view.members.get(owner).map(|it| &it.properties),
                None => Some(&view.properties),
            };
            let seen = properties.map(|it| it.get(key).and_then(|it| it.as_u64()));
            ensure!(
                seen.is_none_or(|seen| seen >= Some(value)),
                Durability,
                "{key} was confirmed as {value}, and {} has {seen:?}",
                view.me
            );
        }
        Ok(())
    }

    pub fn check_nothing_is_owed(&self) -> Verdict {
        match self.owed.first() {
            Some((number, to)) => Err(broken!(
                Delivery,
                "message {number} never reached {to:?}, and nobody was told"
            )),
            None => Ok(()),
        }
    }
}
