//! One direction of a path.

use std::collections::BTreeMap;

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

/// IPv4 and UDP.
const HEADERS: usize = 28;

#[derive(Clone, Copy)]
pub enum Loss {
    /// Each datagram has this chance.
    Random(f64),
    /// That share of datagrams, in runs of this mean length.
    Runs(f64, f64),
    /// That share of the time, in outages of this mean length in milliseconds.
    Outages(f64, f64),
}

#[derive(Clone, Copy)]
pub struct Conditions {
    pub delay_ms: u64,
    /// Each datagram is delayed by up to this much more, so they overtake each other.
    pub jitter_ms: u64,
    pub loss: Loss,
    /// The sender's uplink: Mbit/s, and its buffer in milliseconds.
    pub uplink: Option<(f64, u64)>,
}

pub struct Link {
    conditions: Conditions,
    random: SmallRng,
    /// Drawn from once a millisecond, so that every library meets the same outages.
    outages: SmallRng,
    is_losing: bool,
    free_at_us: u64,
    in_transit: BTreeMap<(u64, usize), (usize, Vec<u8>)>,
    pub datagrams: usize,
    pub bytes: usize,
}

/// The next state of a chain that is losing for `share` of its steps, `length` at a time.
fn step(random: &mut SmallRng, is_losing: bool, share: f64, length: f64) -> bool {
    random.random_bool(match is_losing {
        true => 1.0 - 1.0 / length,
        false => share / (1.0 - share) / length,
    })
}

impl Link {
    pub fn new(conditions: Conditions, seed: u64) -> Self {
        Self {
            conditions,
            random: SmallRng::seed_from_u64(seed),
            outages: SmallRng::seed_from_u64(!seed),
            is_losing: false,
            free_at_us: 0,
            in_transit: BTreeMap::new(),
            datagrams: 0,
            bytes: 0,
        }
    }

    /// Starts to lose datagrams, and to count them afresh.
    pub fn begin(&mut self, loss: Loss) {
        (self.conditions.loss, self.datagrams, self.bytes) = (loss, 0, 0);
    }

    pub fn send(&mut self, now_ms: u64, flow: usize, datagram: Vec<u8>) {
        let (now_us, len) = (now_ms * 1000, datagram.len() + HEADERS);
        self.datagrams += 1;
        self.bytes += len;
        self.free_at_us = self.free_at_us.max(now_us);
        if let Some((megabits, buffer_ms)) = self.conditions.uplink {
            if self.free_at_us - now_us > buffer_ms * 1000 {
                return;
            }
            self.free_at_us += (len as f64 * 8.0 / megabits) as u64;
        }
        self.is_losing = match self.conditions.loss {
            Loss::Random(chance) => self.random.random_bool(chance),
            Loss::Runs(share, length) => step(&mut self.random, self.is_losing, share, length),
            Loss::Outages(..) => self.is_losing,
        };
        if !self.is_losing {
            let jitter_us = (self.random).random_range(0..=self.conditions.jitter_ms * 1000);
            let at = self.free_at_us + self.conditions.delay_ms * 1000 + jitter_us;
            let order = self.bytes;
            self.in_transit.insert((at, order), (flow, datagram));
        }
    }

    /// Call it once a millisecond. Returns what has arrived, each with its flow.
    pub fn advance(&mut self, now_ms: u64) -> Vec<(usize, Vec<u8>)> {
        if let Loss::Outages(share, length) = self.conditions.loss {
            self.is_losing = step(&mut self.outages, self.is_losing, share, length);
        }
        let later = self.in_transit.split_off(&(now_ms * 1000 + 1, 0));
        Vec::from_iter(std::mem::replace(&mut self.in_transit, later).into_values())
    }
}
