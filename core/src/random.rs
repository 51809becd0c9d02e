use rand_chacha::ChaCha12Rng;
use rand_chacha::rand_core::{RngCore, SeedableRng};

/// The source of all of a state machine's randomness: tokens, ids, codes and hash keys.
///
/// In production take it from the operating system, and keep it secret.
pub type Seed = [u8; 32];

/// A cryptographically secure generator.
pub(crate) struct Random(ChaCha12Rng);

impl Random {
    pub fn new(seed: Seed) -> Self {
        Self(ChaCha12Rng::from_seed(seed))
    }

    /// An independent generator.
    pub fn fork(&mut self) -> Self {
        Self::new(self.bytes())
    }

    /// A hash function whose key outsiders cannot guess.
    pub fn hasher(&mut self) -> ahash::RandomState {
        ahash::RandomState::with_seeds(self.u64(), self.u64(), self.u64(), self.u64())
    }

    pub fn u64(&mut self) -> u64 {
        self.0.next_u64()
    }

    /// A version 4 UUID.
    pub fn uuid(&mut self) -> uuid::Uuid {
        uuid::Builder::from_random_bytes(self.bytes()).into_uuid()
    }

    pub fn bytes<const N: usize>(&mut self) -> [u8; N] {
        let mut bytes = [0; N];
        self.0.fill_bytes(&mut bytes);
        bytes
    }
}
