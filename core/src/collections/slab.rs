use std::num::NonZeroU32;

use serde::{Deserialize, Serialize};

const PAGE: usize = 64;

/// Names a value in a [`Slab`]. Once that is removed the key finds nothing, even if the slot is
/// used again.
#[derive(Clone, Copy, Debug, Deserialize, Eq, Hash, Ord, PartialEq, PartialOrd, Serialize)]
pub(crate) struct Key {
    index: u32,
    generation: NonZeroU32,
}

impl Key {
    pub const MIN: Self = Self {
        index: 0,
        generation: NonZeroU32::MIN,
    };

    /// Marks a key, or takes its mark off. A marked key finds nothing, so the keys of two slabs can
    /// be told apart.
    #[inline]
    pub const fn toggled(self) -> Self {
        let index = self.index ^ 1 << 31;
        Self { index, ..self }
    }

    pub fn to_bits(self) -> u64 {
        u64::from(self.index) << 32 | u64::from(self.generation.get())
    }

    pub fn from_bits(bits: u64) -> Option<Self> {
        Some(Self {
            index: (bits >> 32) as u32,
            generation: NonZeroU32::new(bits as u32)?,
        })
    }
}

/// Values under small keys, stored in pages so that growing moves nothing.
pub(crate) struct Slab<T> {
    /// A page has no memory while it is empty.
    pages: Vec<Page<T>>,
    with_room: Vec<u32>,
    generation: NonZeroU32,
    len: usize,
}

struct Page<T> {
    taken: u64,
    slots: Vec<Option<(NonZeroU32, T)>>,
}

impl<T> Default for Slab<T> {
    fn default() -> Self {
        Self {
            pages: Vec::new(),
            with_room: Vec::new(),
            generation: NonZeroU32::MIN,
            len: 0,
        }
    }
}

impl<T> Slab<T> {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn insert(&mut self, value: T) -> Key {
        let number = self.with_room.pop().unwrap_or_else(|| {
            self.pages.push(Page {
                taken: 0,
                slots: Vec::new(),
            });
            self.pages.len() as u32 - 1
        });
        self.generation = self.generation.checked_add(1).unwrap_or(NonZeroU32::MIN);
        let page = &mut self.pages[number as usize];
        let slot = page.taken.trailing_ones();
        page.slots.resize_with(PAGE, || None);
        page.slots[slot as usize] = Some((self.generation, value));
        page.taken |= 1 << slot;
        if page.taken != u64::MAX {
            self.with_room.push(number);
        }
        self.len += 1;
        Key {
            index: number * PAGE as u32 + slot,
            generation: self.generation,
        }
    }

    #[inline]
    pub fn get(&self, key: Key) -> Option<&T> {
        let index = key.index as usize;
        let (generation, value) = self
            .pages
            .get(index / PAGE)?
            .slots
            .get(index % PAGE)?
            .as_ref()?;
        (*generation == key.generation).then_some(value)
    }

    #[inline]
    pub fn get_mut(&mut self, key: Key) -> Option<&mut T> {
        let index = key.index as usize;
        let page = self.pages.get_mut(index / PAGE)?;
        let (generation, value) = page.slots.get_mut(index % PAGE)?.as_mut()?;
        (*generation == key.generation).then_some(value)
    }

    pub fn remove(&mut self, key: Key) -> Option<T> {
        self.get(key)?;
        let index = key.index as usize;
        let page = &mut self.pages[index / PAGE];
        if page.taken == u64::MAX {
            self.with_room.push((index / PAGE) as u32);
        }
        page.taken &= !(1 << (index % PAGE));
        let (_, value) = page.slots[index % PAGE].take()?;
        if page.taken == 0 {
            page.slots = Vec::new();
        }
        self.len -= 1;
        Some(value)
    }

    /// The values that follow `cursor`, or all of them, so that a long walk can be made in steps.
    pub fn iter_after(&self, cursor: Option<Key>) -> impl Iterator<Item = (Key, &T)> {
        let start = cursor.map_or(0, |key| key.index as usize + 1);
        let pages = self.pages.iter().enumerate().skip(start / PAGE);
        pages.flat_map(move |(number, page)| {
            (number * PAGE..)
                .zip(&page.slots)
                .filter_map(move |(index, slot)| {
                    let (generation, value) = slot.as_ref().filter(|_| index >= start)?;
                    Some((
                        Key {
                            index: index as u32,
                            generation: *generation,
                        },
                        value,
                    ))
                })
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stale_key_does_not_find_the_slots_next_value() {
        let mut slab = Slab::default();
        let old = slab.insert("old");
        assert_eq!(slab.remove(old), Some("old"));
        let new = slab.insert("new");
        assert_eq!((slab.get(old), slab.get(new)), (None, Some(&"new")));
        assert_eq!(slab.remove(old), None);
    }

    #[test]
    fn a_walk_resumes_after_its_cursor_across_pages() {
        let mut slab = Slab::default();
        let keys: Vec<_> = (0..200).map(|value| slab.insert(value)).collect();
        slab.remove(keys[62]);
        let rest: Vec<_> = slab
            .iter_after(Some(keys[62]))
            .map(|(_, &value)| value)
            .collect();
        assert_eq!(rest, (63..200).collect::<Vec<_>>());
    }
}
