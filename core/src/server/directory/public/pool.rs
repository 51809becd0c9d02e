//! The public rooms of one version of one game, with a column for each property.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use ahash::RandomState;

use super::Listing;
use super::column::{Column, Slot, SlotSet, Span};
use crate::rooms::wire::{Filter, Json};
use crate::server::filter::{Condition, bounds};
use crate::server::properties::Scalar;

/// In the column of seats, a room that can be matched has its free seats. These follow them.
const NEEDS_PASSWORD: u64 = 256;
const CLOSED: u64 = 257;

#[derive(Default)]
pub(super) struct PoolIndex {
    rooms: Vec<Option<Listing>>,
    /// The lowest is used first, so that sets of slots stay short.
    unused: BTreeSet<Slot>,
    seats: Column,
    sizes: Column,
    properties: BTreeMap<String, Column>,
}

/// Numbers keep their order. Any other value is a keyed hash, in the range that NaNs leave unused.
fn encode(hasher: &RandomState, value: Scalar<'_>) -> u64 {
    let hash = match value {
        Scalar::Number(number) => {
            // Adding zero makes -0 the same as 0.
            let bits = (number + 0.0).to_bits();
            return if number < 0.0 { !bits } else { bits | 1 << 63 };
        }
        Scalar::Bool(flag) => hasher.hash_one((0, flag)),
        Scalar::LargeInteger(whole) => hasher.hash_one((1, whole)),
        Scalar::Text(text) => hasher.hash_one((2, text)),
    };
    0xFFF8 << 48 | hash >> 13
}

fn encode_all(hasher: &RandomState, properties: Option<&Json>) -> BTreeMap<String, u64> {
    let properties = properties.into_iter().flat_map(Json::to_properties);
    properties
        .filter_map(|(key, value)| Some((key, encode(hasher, Scalar::of(&value)?))))
        .collect()
}

/// They do not overlap.
fn intervals(hasher: &RandomState, condition: Condition<'_>) -> Vec<RangeInclusive<u64>> {
    match condition {
        Condition::Between(min, max) => {
            let (min, max) = bounds(min, max);
            vec![encode(hasher, Scalar::Number(min))..=encode(hasher, Scalar::Number(max))]
        }
        Condition::OneOf(values) => {
            let values = values.iter().filter_map(Scalar::of);
            let codes: BTreeSet<_> = values.map(|value| encode(hasher, value)).collect();
            codes.into_iter().map(|code| code..=code).collect()
        }
    }
}

fn seats_value(listing: &Listing) -> u64 {
    let room = &listing.room;
    let free = room.max_players.saturating_sub(room.players);
    if free == 0 || room.locked || room.started && !listing.late_joins {
        CLOSED
    } else if room.has_password {
        NEEDS_PASSWORD
    } else {
        free.into()
    }
}

impl PoolIndex {
    pub fn is_empty(&self) -> bool {
        self.seats.is_empty()
    }

    pub fn get(&self, slot: Slot) -> Option<&Listing> {
        self.rooms.get(slot as usize)?.as_ref()
    }

    pub fn take_slot(&mut self) -> Slot {
        self.unused.pop_first().unwrap_or_else(|| {
            self.rooms.push(None);
            self.rooms.len() as Slot - 1
        })
    }

    /// Fills a slot or gives it back, and returns what was in it.
    pub fn replace(
        &mut self,
        hasher: &RandomState,
        slot: Slot,
        new: Option<Listing>,
    ) -> Option<Listing> {
        let old = self.rooms[slot as usize].take();
        let both = [old.as_ref(), new.as_ref()];
        let [from, to] = both.map(|it| it.map(seats_value));
        self.seats.replace(slot, from, to);
        let [from, to] = both.map(|it| Some(it?.room.max_players.into()));
        self.sizes.replace(slot, from, to);
        let [from, to] = both.map(|it| Some(&it?.room.properties));
        if from != to {
            self.replace_properties(slot, encode_all(hasher, from), encode_all(hasher, to));
        }
        if new.is_none() {
            self.unused.insert(slot);
        }
        self.rooms[slot as usize] = new;
        old
    }

    fn replace_properties(
        &mut self,
        slot: Slot,
        mut old: BTreeMap<String, u64>,
        new: BTreeMap<String, u64>,
    ) {
        for (key, value) in new {
            let from = old.remove(&key);
            let column = self.properties.entry(key).or_default();
            column.replace(slot, from, Some(value));
        }
        for (key, value) in old {
            let column = self.properties.entry(key.clone()).or_default();
            column.replace(slot, Some(value), None);
            if column.is_empty() {
                self.properties.remove(&key);
            }
        }
    }

    /// The rooms in `seats` that fit, or `None` if there are none.
    fn select(
        &self,
        hasher: &RandomState,
        filter: &Filter,
        size: Option<u8>,
        seats: &Span,
    ) -> Option<SlotSet> {
        let mut terms = Vec::new();
        for (key, value) in filter {
            let column = self.properties.get(key)?;
            let intervals = intervals(hasher, Condition::of(value)).into_iter();
            let spans: Vec<_> = intervals.filter_map(|it| column.span(it)).collect();
            terms.push((column, Some(spans).filter(|it| !it.is_empty())?));
        }
        if let Some(size) = size.map(u64::from) {
            terms.push((&self.sizes, vec![self.sizes.span(size..=size)?]));
        }
        let [mut fitting, mut term] = [(); 2].map(|()| SlotSet::with_capacity(self.rooms.len()));
        self.seats.add_to(&mut fitting, seats);
        for (column, spans) in terms {
            spans.iter().for_each(|span| column.add_to(&mut term, span));
            fitting.intersect_and_clear(&mut term);
            if fitting.is_empty() {
                return None;
            }
        }
        Some(fitting)
    }

    /// Of the rooms that fit and have `seats` free, the one with the fewest.
    pub fn fullest(
        &self,
        hasher: &RandomState,
        filter: &Filter,
        (size, seats): (Option<u8>, u8),
        skip: impl Iterator<Item = Slot>,
    ) -> Option<&Listing> {
        let seats = self.seats.span(seats.into()..=u8::MAX.into())?;
        let mut fitting = self.select(hasher, filter, size, &seats)?;
        for slot in skip {
            if fitting.contains(slot) {
                fitting.toggle(slot);
            }
        }
        self.get(self.seats.first_of(&fitting, &seats)?)
    }

    pub fn listed(&self, hasher: &RandomState, filter: &Filter, all: bool) -> Option<SlotSet> {
        let seats = self
            .seats
            .span(0..=if all { CLOSED } else { NEEDS_PASSWORD })?;
        self.select(hasher, filter, None, &seats)
    }
}
