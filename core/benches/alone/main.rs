//! The core with no sockets: `cargo bench -p lanternfish-core [-- PEERS…]` prints a Markdown table.
//! With `-- lobby` it times lists and matches instead, and each peer has a public room.
#![expect(clippy::disallowed_types, reason = "a benchmark needs a clock")]

mod lobby;
mod neon;
mod rooms;

use std::hint::black_box;
use std::net::Ipv4Addr;
use std::time::{Duration, Instant};

use lanternfish_core::{Action, Actions, Config, Server, Time};
use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{RngCore, SeedableRng};

const RUNS: usize = 5;
const ROOM: usize = 8;
/// What a busy driver does. One message alone is not prefetched.
const BATCH: usize = Server::PREFETCH;
const MESSAGES: usize = 500_000;

/// What one run measured, by name.
type Figures = Vec<(&'static str, f64)>;

fn main() {
    let mut sizes: Vec<usize> = std::env::args().filter_map(|it| it.parse().ok()).collect();
    if sizes.is_empty() {
        sizes = vec![10_000, 100_000];
    }
    let titles: String = sizes.iter().map(|it| format!(" {it} peers |")).collect();
    println!("| Figure |{titles}\n|---|{}", "---:|".repeat(sizes.len()));
    let runs: &[fn(usize) -> Figures] = match std::env::args().any(|it| it == "lobby") {
        true => &[lobby::run],
        false => &[neon::run, rooms::run],
    };
    for run in runs {
        let rounds = (0..RUNS).map(|_| sizes.iter().map(|&peers| run(peers)).collect());
        let rounds: Vec<Vec<Figures>> = rounds.collect();
        for (row, (name, _)) in rounds[0][0].iter().enumerate() {
            let median = |column: usize| {
                let mut runs: Vec<f64> = rounds.iter().map(|it| it[column][row].1).collect();
                runs.sort_by(f64::total_cmp);
                format!(" {:.0} |", runs[RUNS / 2])
            };
            println!(
                "| {name} |{}",
                (0..sizes.len()).map(median).collect::<String>()
            );
        }
    }
}

/// A server on a clock of its own, and the time that calls into it take.
struct Rig {
    server: Server,
    now: Time,
    spent: Duration,
    longest: Duration,
}

impl Rig {
    fn new(config: Config) -> Self {
        Self {
            server: Server::new(config, [7; 32], Time::ZERO, Duration::ZERO).unwrap(),
            now: Time::ZERO,
            spent: Duration::ZERO,
            longest: Duration::ZERO,
        }
    }

    fn timed(&mut self, call: impl FnOnce(&mut Server, Time)) {
        let start = Instant::now();
        call(&mut self.server, self.now);
        let took = start.elapsed();
        (self.spent, self.longest) = (self.spent + took, self.longest.max(took));
    }

    /// The nanoseconds of calls and the heap bytes for each peer, and the longest call.
    fn seat(&mut self, peers: usize, mut seat: impl FnMut(&mut Self, usize)) -> [f64; 3] {
        let heap = allocation_counter::measure(|| (0..peers).for_each(|index| seat(self, index)));
        let each = |total: f64| total / peers as f64;
        let nanos = each(self.spent.as_nanos() as f64);
        [nanos, each(heap.bytes_current as f64), self.take_longest()]
    }

    /// The nanoseconds for each message, when senders come in random order and `batch` at a time.
    /// Each must reach `copies`.
    fn relay<T>(
        &mut self,
        (peers, batch, copies): (usize, usize, usize),
        input: impl Fn(usize) -> T,
        send: impl Fn(&mut Server, Time, &[T], &mut Actions<'_>),
    ) -> f64 {
        let mut random = ChaCha8Rng::seed_from_u64(self.now.as_nanos());
        let senders = (0..MESSAGES).map(|_| input(random.next_u32() as usize % peers));
        let (senders, mut delivered): (Vec<_>, _) = (senders.collect(), 0);
        let mut count = |action: Action<'_>| match black_box(action) {
            Action::Datagram { to, .. } => delivered += to.len(),
            Action::Frame { to, .. } => delivered += to.len(),
            _ => {}
        };
        let start = Instant::now();
        for senders in senders.chunks(batch) {
            self.now = Time::from_nanos(self.now.as_nanos() + 1000 * batch as u64);
            send(&mut self.server, self.now, senders, &mut count);
        }
        let took = start.elapsed();
        assert_eq!(delivered, MESSAGES * copies);
        took.as_nanos() as f64 / MESSAGES as f64
    }

    /// Lets everyone fall silent until nothing is left. Returns the longest call.
    fn time_out(&mut self) -> f64 {
        while let Some(due) = self.server.poll_timeout() {
            // Coming late makes many deadlines fall together.
            if due > self.now {
                self.now = due + Duration::from_secs(5);
            }
            self.timed(|server, now| server.handle_timeout(now, &mut |it| drop(black_box(it))));
        }
        assert_eq!(self.server.entries(), 0);
        self.take_longest()
    }

    /// In microseconds.
    fn take_longest(&mut self) -> f64 {
        std::mem::take(&mut self.longest).as_secs_f64() * 1e6
    }
}

/// Every peer has an address of its own.
fn address(index: usize) -> Ipv4Addr {
    Ipv4Addr::from_bits(0x0a00_0000 + index as u32)
}
