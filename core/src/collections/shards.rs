use hashbrown::HashTable;

/// A shard splits rather than grow past 1,024 buckets.
const SHARD_CAPACITY: usize = 896;
const MAX_DEPTH: u32 = 24;

/// Entries found by their hashes. It grows by splitting one small shard (extendible hashing), so
/// that no insert rehashes it all.
pub(super) struct Shards<T> {
    /// Hash bits to shard. Its length is a power of two.
    directory: Vec<u32>,
    shards: Vec<Shard<T>>,
    len: usize,
}

struct Shard<T> {
    /// How many directory bits all of the entries share.
    depth: u32,
    entries: HashTable<T>,
}

/// Bits that `HashTable` uses neither for its buckets (the lowest) nor its tags (the highest).
#[inline]
fn directory_bits(hash: u64) -> usize {
    (hash >> 32) as usize
}

impl<T> Shards<T> {
    pub fn new() -> Self {
        Self {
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
    pub fn find(&self, hash: u64, is_wanted: impl Fn(&T) -> bool) -> Option<&T> {
        self.shards[self.locate(hash)].entries.find(hash, is_wanted)
    }

    #[inline(always)]
    pub fn find_mut(&mut self, hash: u64, is_wanted: impl Fn(&T) -> bool) -> Option<&mut T> {
        let shard = self.locate(hash);
        self.shards[shard].entries.find_mut(hash, is_wanted)
    }

    /// Finds the entry that has `key`, or adds the one that `make` builds from it.
    pub fn find_or_insert<K>(
        &mut self,
        (hash, key): (u64, K),
        has_key: impl Fn(&T, &K) -> bool,
        make: impl FnOnce(K) -> T,
        hash_of: impl Fn(&T) -> u64,
    ) -> &mut T {
        if self.shards[self.locate(hash)].entries.len() >= SHARD_CAPACITY {
            self.split(hash, &hash_of);
        }
        let shard = self.locate(hash);
        let entry = (self.shards[shard].entries).entry(hash, |it| has_key(it, &key), hash_of);
        let entry = entry.or_insert_with(|| {
            self.len += 1;
            make(key)
        });
        entry.into_mut()
    }

    pub fn remove(&mut self, hash: u64, is_wanted: impl Fn(&T) -> bool) -> Option<T> {
        let shard = self.locate(hash);
        let entries = &mut self.shards[shard].entries;
        let (entry, _) = entries.find_entry(hash, is_wanted).ok()?.remove();
        // Memory taken at a peak goes back as the table empties.
        if entries.is_empty() {
            *entries = HashTable::new();
        }
        self.len -= 1;
        Some(entry)
    }

    #[inline(always)]
    fn locate(&self, hash: u64) -> usize {
        self.directory[directory_bits(hash) & (self.directory.len() - 1)] as usize
    }

    /// Moves half of the shard in which `hash` falls to a new one.
    fn split(&mut self, hash: u64, hash_of: &impl Fn(&T) -> u64) {
        let shard = self.locate(hash);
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
        let mut moved = HashTable::with_capacity(SHARD_CAPACITY);
        let old = &mut self.shards[shard];
        let must_move = |entry: &mut T| directory_bits(hash_of(entry)) & bit != 0;
        for entry in old.entries.extract_if(must_move) {
            moved.insert_unique(hash_of(&entry), entry, hash_of);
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
    use crate::random::Random;

    #[test]
    fn entries_survive_splits_and_no_shard_outgrows_its_bound() {
        let (mut table, hasher) = (Shards::new(), Random::new([1; 32]).hasher());
        let hash_of = |entry: &u32| hasher.hash_one(entry);
        for entry in 0..20_000 {
            table.find_or_insert((hash_of(&entry), entry), u32::eq, |it| it, hash_of);
        }
        assert_eq!(table.len(), 20_000);
        assert!((table.shards.iter()).all(|shard| shard.entries.len() <= SHARD_CAPACITY));
        for entry in 0..20_000 {
            assert_eq!(
                table.remove(hash_of(&entry), |&it| it == entry),
                Some(entry)
            );
        }
        assert!((table.shards.iter()).all(|shard| shard.entries.capacity() == 0));
    }
}
