use std::ops::RangeInclusive;
use std::time::Duration;

use crate::Seed;
use crate::random::Random;

/// Every choice that the simulator makes.
pub(super) struct Rng {
    /// A fuzzer's bytes, used up before the generator is.
    fuzz_input: std::vec::IntoIter<u8>,
    random: Random,
}

impl Rng {
    /// Each `stream` of a seed is independent, so removing one peer does not change the others' choices.
    pub fn new(seed: u64, stream: u64) -> Self {
        let mut key = Seed::default();
        key[..8].copy_from_slice(&seed.to_le_bytes());
        key[8..16].copy_from_slice(&stream.to_le_bytes());
        Self {
            fuzz_input: Vec::new().into_iter(),
            random: Random::new(key),
        }
    }

    pub fn from_fuzz_input(fuzz_input: &[u8]) -> Self {
        Self {
            fuzz_input: Vec::from(fuzz_input).into_iter(),
            ..Self::new(0, 0)
        }
    }

    pub fn has_fuzz_input(&self) -> bool {
        self.fuzz_input.len() > 0
    }

    pub fn below(&mut self, bound: usize) -> usize {
        match self.fuzz_input.next() {
            Some(byte) => usize::from(byte) * bound / 256,
            None => (self.random.u64() % bound as u64) as usize,
        }
    }

    pub fn within(&mut self, range: RangeInclusive<usize>) -> usize {
        range.start() + self.below(range.end() - range.start() + 1)
    }

    pub fn one_in(&mut self, chances: usize) -> bool {
        self.below(chances) == chances - 1
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    pub fn millis(&mut self, range: RangeInclusive<usize>) -> Duration {
        Duration::from_millis(self.within(range) as u64)
    }

    /// From 0 up to 1.
    pub fn fraction(&mut self) -> f64 {
        (self.random.u64() >> 11) as f64 / (1_u64 << 53) as f64
    }

    pub fn happens(&mut self, probability: f64) -> bool {
        probability > 0.0 && self.fraction() < probability
    }

    pub fn u64(&mut self) -> u64 {
        self.random.u64()
    }

    pub fn seed(&mut self) -> Seed {
        self.random.bytes()
    }
}
