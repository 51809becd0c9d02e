//! The comparison across a veth pair, which AF_XDP needs.
//!
//! On loopback a sender's core also does the receiver's work in the kernel. Here each end's goes to
//! its own core, where it runs in interrupts that no process is charged for. So a server's cost is
//! all the time that its core takes from a loop that would otherwise have it.

use std::fs;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::Result;

use crate::network::{Link, isolate, shell};
use crate::process::{LOAD_CORE, SERVER_CORE};

/// Far longer than a turn of the loop, and shorter than any interrupt.
const SHORTEST_GAP: Duration = Duration::from_nanos(300);

/// When a core is told of packets.
#[derive(Clone, Copy)]
pub enum Wire {
    /// At once. The interrupt costs a virtual machine more than the packet does.
    Immediate,
    /// Every 100 µs under load, as by a network card.
    Moderated,
}

/// Whether this is the machine's own root, not only a user namespace's.
pub fn is_permitted() -> bool {
    fs::read_to_string("/proc/self/uid_map").is_ok_and(|map| map.contains("4294967295"))
}

/// Runs `load` in a network of its own, which the link joins to a server's.
pub fn across<T: Send>(wire: Wire, load: impl FnOnce(&Link) -> T + Send) -> T {
    let run = || {
        isolate();
        let link = Link::new(1);
        wire.set_up(&link.players_interface(), LOAD_CORE);
        link.inside(|| wire.set_up(Link::INTERFACE, SERVER_CORE));
        load(&link)
    };
    thread::scope(|scope| scope.spawn(run).join().expect("the load does not panic"))
}

impl Wire {
    fn set_up(self, interface: &str, core: &str) {
        let steer = format!("printf %x $((1 << {core})) > queues/rx-0/rps_cpus");
        // A veth batches only with GRO on at this end and TSO off at the other. UDP segmentation
        // stays on, for the servers that use it. With a queue before it, a full ring holds a
        // sender back instead of dropping.
        let moderate = match self {
            Self::Immediate => String::new(),
            Self::Moderated => format!(
                "ethtool -K {interface} gro on tso off
                 tc qdisc add dev {interface} root pfifo limit 10000
                 echo 2 > napi_defer_hard_irqs; echo 100000 > gro_flush_timeout"
            ),
        };
        let enter = format!("mount -t sysfs sysfs /sys; cd /sys/class/net/{interface}");
        shell(&format!(
            "unshare --mount sh -ec '{enter}; {steer}; {moderate}'"
        ));
    }
}

/// A loop on the server's core that adds up the gaps between its readings of the clock.
pub struct Witness {
    stop: Arc<AtomicBool>,
    thread: JoinHandle<Duration>,
}

impl Witness {
    /// It competes for the core, so input piles up for the server while the loop has its turn.
    pub fn start() -> Result<Self> {
        let (stop, (began, has_begun)) = (Arc::new(AtomicBool::new(false)), mpsc::channel());
        let stopped = Arc::clone(&stop);
        let thread = thread::spawn(move || {
            take_server_core();
            let _ = began.send(());
            let (mut last, mut away) = (Instant::now(), Duration::ZERO);
            while !stopped.load(Relaxed) {
                let now = Instant::now();
                if now - last > SHORTEST_GAP {
                    away += now - last;
                }
                last = now;
            }
            away + last.elapsed()
        });
        has_begun.recv()?;
        Ok(Self { stop, thread })
    }

    /// The microseconds that the core has spent on anything else.
    pub fn finish(self) -> f64 {
        self.stop.store(true, Relaxed);
        let away = self.thread.join().expect("the loop does not panic");
        away.as_secs_f64() * 1e6
    }
}

fn take_server_core() {
    let own = fs::read_link("/proc/thread-self").expect("/proc is mounted");
    let id = own.file_name().unwrap_or_default().display();
    shell(&format!("taskset -pc {SERVER_CORE} {id}"));
}
