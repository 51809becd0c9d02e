use std::borrow::Borrow;
use std::hash::Hash;

use hashbrown::HashTable;

use crate::random::Random;

/// A shard splits rather than grow past 1,024 buckets.
const SHARD_CAPACITY: usize = 896;
const MAX_DEPTH: u32 = 24;

/// A map with a keyed hash that grows by splitting one small shard (extendible hashing), so that
/// no insert rehashes it all. It cannot be iterated.
pub(crate) struct Table<K, V> {
    hasher: ahash::RandomState,
    /// Hash bits to shard. Its length is a power of two.
    directory: Vec<u32>,
    shards: Vec<Shard<K, V>>,
    len: usize,
}

struct Shard<K, V> {
    /// How many directory bits all of the entries share.
    depth: u32,
    entries: HashTable<(K, V)>,
}

/// Bits that `HashTable` uses neither for its buckets (the lowest) nor its tags (the highest).
#[inline]
fn directory_bits(hash: u64) -> usize {
    (hash >> 32) as usize
}

impl<K: Hash + Eq, V> Table<K, V> {
    pub fn new(random: &mut Random) -> Self {
        Self {
            hasher: random.hasher(),
            directory: vec![0],
            shards: vec![Shard {
                depth: 0,
                entries: HashTable::new(),
            }],
            len: 0,
        }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    #[inline(always)]
    pub fn get<Q: Hash + Eq + ?Sized>(&self, key: &Q) -> Option<&V>
    where
        K: Borrow<Q>,
    {
        let (hash, shard) = self.locate(key);
        let entry = self.shards[shard]
            .entries
            .find(hash, |(k, _)| k.borrow() == key)?;
        Some(&entry.1)
    }

    #[inline]
    pub fn get_mut<Q: Hash + Eq + ?Sized>(&mut self, key: &Q) -> Option<&mut V>
    where
        K: Borrow<Q>,
    {
        let (hash, shard) = self.locate(key);
        let entry = self.shards[shard]
            .entries
            .find_mut(hash, |(k, _)| k.borrow() == key)?;
        Some(&mut entry.1)
    }

    pub fn get_or_insert_with(&mut self, key: K, make: impl FnOnce() -> V) -> &mut V {
        let (hash, mut shard) = self.locate(&key);
        if self.shards[shard].entries.len() >= SHARD_CAPACITY {
            self.split(shard, hash);
            shard = self.locate(&key).1;
        }
        let rehash = |(k, _): &(K, V)| self.hasher.hash_one(k);
        let entry = self.shards[shard]
            .entries
            .entry(hash, |(k, _)| *k == key, rehash);
        let entry = entry.or_insert_with(|| {
            self.len += 1;
            (key, make())
        });
        &mut entry.into_mut().1
    }

    /// Inserts, or replaces and returns the old value.
    pub fn insert(&mut self, key: K, value: V) -> Option<V> {
        let old = self.remove(&key);
        self.get_or_insert_with(key, || value);
        old
    }

    pub fn remove<Q: Hash + Eq + ?Sized>(&mut self, key: &Q) -> Option<V>
    where
        K: Borrow<Q>,
    {
        let (hash, shard) = self.locate(key);
        let entries = &mut self.shards[shard].entries;
        let ((_, value), _) = entries
            .find_entry(hash, |(k, _)| k.borrow() == key)
            .ok()?
            .remove();
        // Memory taken at a peak goes back as the table empties.
        if entries.is_empty() {
            *entries = HashTable::new();
        }
        self.len -= 1;
        Some(value)
    }

    #[inline]
    fn locate<Q: Hash + ?Sized>(&self, key: &Q) -> (u64, usize) {
        let hash = self.hasher.hash_one(key);
        let slot = directory_bits(hash) & (self.directory.len() - 1);
        (hash, self.directory[slot] as usize)
    }

    /// Moves half of a shard, in which `hash` falls, to a new one.
    fn split(&mut self, shard: usize, hash: u64) {
        let depth = self.shards[shard].depth;
        if depth == MAX_DEPTH {
            return;
        }
        let bit = 1 << depth;
        if self.directory.len() == bit {
            self.directory.extend_from_within(..);
        }
        let first_moved = directory_bits(hash) & (bit - 1) | bit;
        for slot in self.directory[first_moved..].iter_mut().step_by(bit * 2) {
            *slot = self.shards.len() as u32;
        }
        let rehash = |(k, _): &(K, V)| self.hasher.hash_one(k);
        let mut moved = HashTable::with_capacity(SHARD_CAPACITY);
        let old = &mut self.shards[shard];
        for entry in old
            .entries
            .extract_if(|entry| directory_bits(rehash(entry)) & bit != 0)
        {
            moved.insert_unique(rehash(&entry), entry, rehash);
        }
        old.depth += 1;
        self.shards.push(Shard {
            depth: depth + 1,
            entries: moved,
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn entries_survive_splits_and_no_shard_outgrows_its_bound() {
        let mut table = Table::new(&mut Random::new([1; 32]));
        for key in 0..20_000_u32 {
            assert_eq!(table.insert(key, key * 2), None);
        }
        assert!(
            table
                .shards
                .iter()
                .all(|shard| shard.entries.len() <= SHARD_CAPACITY)
        );
        assert_eq!(table.insert(7, 14), Some(14));
        assert_eq!(table.len(), 20_000);
        for key in 0..20_000_u32 {
            assert_eq!(table.remove(&key), Some(key * 2));
        }
        assert!(
            table
                .shards
                .iter()
                .all(|shard| shard.entries.capacity() == 0)
        );
    }
}
