//! Follows each message from the game that sent it to the games that get it.

use std::collections::{BTreeMap, BTreeSet};

use super::Life;
use crate::rooms::wire::Uuid;
use crate::sim::check::{Verdict, broken, ensure};

type LifeId = (usize, u32);

/// What carries a message.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub(in crate::sim) enum Medium {
    Session,
    Room,
}

/// What games call each other.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub(super) enum Address {
    Id(u8),
    Player(Uuid),
}

struct Letter {
    author: LifeId,
    group: usize,
    from: Address,
    medium: Medium,
    len: usize,
    /// Kept only if it must not arrive twice.
    readers: Option<Vec<LifeId>>,
}

#[derive(Default)]
pub(in crate::sim) struct Post {
    letters: Vec<Letter>,
    /// Each reliable letter, with a recipient that has yet to get it.
    owed: BTreeSet<(usize, Address)>,
    /// Our own Neon peers. Others may acknowledge what they never got.
    pub(super) ours: BTreeMap<LifeId, (usize, u8)>,
    /// The cross-play clients that are running.
    pub(super) holders: BTreeMap<Uuid, LifeId>,
    /// The room that each group's code last led to.
    pub(super) rooms: BTreeMap<usize, Uuid>,
    /// Cross-play clients that were refused by a game that others had started without them.
    pub barred: BTreeSet<usize>,
    /// The first letter of this roll call, and who has since heard whom.
    roll_call: usize,
    heard: BTreeSet<(usize, usize, Medium)>,
}

/// The number at the start of a letter. A rule breaker's data has none.
pub(super) fn number(payload: &[u8]) -> Option<usize> {
    let start = payload.iter().take(4).position(|&byte| byte == b'#')? + 1;
    str::from_utf8(payload.get(start..start + 6)?)
        .ok()?
        .parse()
        .ok()
}

impl Post {
    /// The text of a new letter.
    pub(super) fn write(
        &mut self,
        author: &Life,
        from: Address,
        medium: Medium,
        reliable: bool,
        padding: usize,
    ) -> String {
        let text = format!("#{:06}{}", self.letters.len(), ".".repeat(padding));
        self.letters.push(Letter {
            author: author.id(),
            group: author.group,
            from,
            medium,
            len: text.len(),
            readers: reliable.then(Vec::new),
        });
        text
    }

    pub(super) fn owe(&mut self, letter: &str, to: impl IntoIterator<Item = Address>) {
        let number = number(letter.as_bytes());
        self.owed
            .extend(to.into_iter().filter_map(|to| Some((number?, to))));
    }

    /// The sender was told that the letter may not have arrived.
    pub(super) fn give_up(&mut self, letter: &[u8], to: Address) {
        number(letter).map(|number| self.owed.remove(&(number, to)));
    }

    pub(super) fn read(
        &mut self,
        reader: &Life,
        (from, to): (Address, Address),
        payload: &[u8],
    ) -> Verdict {
        let Some(number) = number(payload) else {
            return Ok(());
        };
        let letter = self.letters.get_mut(number);
        let letter = letter.ok_or_else(|| broken!(Delivery, "nobody wrote letter {number}"))?;
        ensure!(
            letter.group == reader.group,
            Isolation,
            "letter {number} reached {}",
            reader.name()
        );
        ensure!(
            letter.from == from,
            TrueSender,
            "letter {number} is not from {from:?}"
        );
        // JSON and MessagePack put up to three bytes around it.
        let is_whole = (letter.len..=letter.len + 3).contains(&payload.len());
        ensure!(
            is_whole,
            Delivery,
            "letter {number} has {} of {} bytes",
            payload.len(),
            letter.len
        );
        if let Some(readers) = &mut letter.readers {
            ensure!(
                !readers.contains(&reader.id()),
                Delivery,
                "{} got letter {number} twice",
                reader.name()
            );
            readers.push(reader.id());
            self.owed.remove(&(number, to));
        }
        if number >= self.roll_call {
            self.heard
                .insert((reader.actor, letter.author.0, letter.medium));
        }
        Ok(())
    }

    pub(super) fn is_reliable(&self, number: usize) -> bool {
        self.letters[number].readers.is_some()
    }

    /// The reliable letter that the same game wrote before this one, for the same medium.
    pub(super) fn reliable_before(&self, number: usize) -> Option<usize> {
        let letter = &self.letters[number];
        let is_like = |it: &Letter| {
            (it.author, it.medium) == (letter.author, letter.medium) && it.readers.is_some()
        };
        self.letters[..number].iter().rposition(is_like)
    }

    /// Nothing more is expected of or for a game that has ended.
    pub(super) fn bury(&mut self, life: &Life) {
        self.ours.remove(&life.id());
        // Unlike a Neon id, a player's is never used again.
        let player = self
            .holders
            .extract_if(.., |_, holder| *holder == life.id())
            .next();
        let player = player.map(|(player, _)| Address::Player(player));
        self.owed
            .retain(|&(number, to)| self.letters[number].author != life.id() && Some(to) != player);
    }

    pub fn start_roll_call(&mut self) {
        self.roll_call = self.letters.len();
        self.heard.clear();
    }

    pub fn has_heard(&self, reader: usize, author: usize, medium: Medium) -> bool {
        self.heard.contains(&(reader, author, medium))
    }

    pub fn check_nothing_is_owed(&self) -> Verdict {
        match self.owed.first() {
            Some((number, to)) => Err(broken!(
                Delivery,
                "letter {number} never reached {to:?}, and nobody was told"
            )),
            None => Ok(()),
        }
    }
}
