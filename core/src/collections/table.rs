use std::borrow::Borrow;
use std::hash::Hash;

use super::shards::Shards;
use crate::random::Random;

/// A map with a keyed hash. It cannot be iterated.
pub(crate) struct Table<K, V> {
    hasher: ahash::RandomState,
    entries: Shards<(K, V)>,
}

impl<K: Hash + Eq, V> Table<K, V> {
    pub fn new(random: &mut Random) -> Self {
        Self {
            hasher: random.hasher(),
            entries: Shards::new(),
        }
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    #[inline(always)]
    pub fn get<Q: Hash + Eq + ?Sized>(&self, key: &Q) -> Option<&V>
    where
        K: Borrow<Q>,
    {
        let hash = self.hasher.hash_one(key);
        Some(&self.entries.find(hash, |(k, _)| k.borrow() == key)?.1)
    }

    #[inline]
    pub fn get_mut<Q: Hash + Eq + ?Sized>(&mut self, key: &Q) -> Option<&mut V>
    where
        K: Borrow<Q>,
    {
        let hash = self.hasher.hash_one(key);
        Some(&mut self.entries.find_mut(hash, |(k, _)| k.borrow() == key)?.1)
    }

    pub fn get_or_insert_with(&mut self, key: K, make: impl FnOnce() -> V) -> &mut V {
        let hashed = (self.hasher.hash_one(&key), key);
        let hash_of = |(k, _): &(K, V)| self.hasher.hash_one(k);
        let has_key = |(k, _): &(K, V), key: &K| k == key;
        &mut (self.entries)
            .find_or_insert(hashed, has_key, |key| (key, make()), hash_of)
            .1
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
        let hash = self.hasher.hash_one(key);
        Some(self.entries.remove(hash, |(k, _)| k.borrow() == key)?.1)
    }
}

impl<K: Hash + Eq> Table<K, usize> {
    /// Lowers a count, and forgets it at zero.
    pub fn count_down(&mut self, key: &K) {
        match self.get_mut(key) {
            Some(count) if *count > 1 => *count -= 1,
            _ => _ = self.remove(key),
        }
    }
}
