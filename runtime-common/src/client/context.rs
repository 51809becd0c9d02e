use std::io;
use std::time::{Duration, Instant};

use lanternfish_core::{Seed, Time};
use rand_chacha::ChaCha12Rng;
use rand_chacha::rand_core::{RngCore, SeedableRng};

/// What all the links of one reactor share: a clock, randomness, and buffers, so that an idle link
/// holds none.
pub struct Context<R> {
    /// Where their sockets are registered.
    pub reactor: R,
    pub(super) start: Instant,
    pub(super) now: Time,
    random: ChaCha12Rng,
    /// Takes one read.
    pub(super) input: Box<[u8]>,
    /// Takes what one call encrypts or decrypts.
    pub(super) scratch: Vec<u8>,
}

impl<R> Context<R> {
    /// A context whose clock starts now.
    pub fn new(reactor: R) -> io::Result<Self> {
        let mut seed = Seed::default();
        getrandom::fill(&mut seed).map_err(|error| io::Error::other(error.to_string()))?;
        Ok(Self {
            reactor,
            start: Instant::now(),
            now: Time::ZERO,
            random: ChaCha12Rng::from_seed(seed),
            input: vec![0; 64 << 10].into(),
            scratch: Vec::new(),
        })
    }

    /// Reads the clock. Links see the time of the last call, so make one after every wait.
    pub fn tick(&mut self) -> Time {
        self.now = self.start.elapsed().into();
        self.now
    }

    /// The time of the last [`Context::tick`].
    pub fn now(&self) -> Time {
        self.now
    }

    /// A time of this context on the system's clock, unless that cannot hold it.
    pub fn instant(&self, time: Time) -> Option<Instant> {
        (self.start).checked_add(Duration::from_nanos(time.as_nanos()))
    }

    /// Secure random bytes, such as a [`Seed`].
    pub fn random<const N: usize>(&mut self) -> [u8; N] {
        let mut bytes = [0; N];
        self.random.fill_bytes(&mut bytes);
        bytes
    }
}
