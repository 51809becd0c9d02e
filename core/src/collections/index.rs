use std::hash::Hash;

use super::shards::Shards;
use crate::random::Random;

/// A map for large keys that its values already lead to. It keeps only a digest of each, so more of
/// it stays in the cache, and the caller tells apart values whose digests are the same.
pub(crate) struct Index<V> {
    hasher: ahash::RandomState,
    entries: Shards<(u32, V)>,
}

/// Spreads a digest over all the bits of a hash.
#[inline(always)]
fn spread(digest: u32) -> u64 {
    u64::from(digest).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

impl<V: Copy + Eq> Index<V> {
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
    pub fn find(&self, key: &impl Hash, has_key: impl Fn(V) -> bool) -> Option<V> {
        let digest = self.digest(key);
        let is_wanted = |entry: &(u32, V)| entry.0 == digest && has_key(entry.1);
        Some(self.entries.find(spread(digest), is_wanted)?.1)
    }

    pub fn insert(&mut self, key: &impl Hash, value: V) {
        let entry = (self.digest(key), value);
        let hash_of = |entry: &(u32, V)| spread(entry.0);
        (self.entries).find_or_insert((hash_of(&entry), entry), PartialEq::eq, |it| it, hash_of);
    }

    pub fn remove(&mut self, key: &impl Hash, value: V) {
        let entry = (self.digest(key), value);
        self.entries.remove(spread(entry.0), |it| *it == entry);
    }

    #[inline(always)]
    fn digest(&self, key: &impl Hash) -> u32 {
        self.hasher.hash_one(key) as u32
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_with_one_digest_are_told_apart() {
        let mut index = Index::new(&mut Random::new([1; 32]));
        (1..=3).for_each(|value| index.insert(&"same", value));
        index.remove(&"same", 2);
        let found = [1, 2, 3].map(|value| index.find(&"same", |it| it == value));
        assert_eq!((found, index.len()), ([Some(1), None, Some(3)], 2));
    }
}
