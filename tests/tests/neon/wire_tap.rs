//! A NAT between one peer and the relay, which can delay and lose packets.

use std::net::{SocketAddr, UdpSocket};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Sender, channel};
use std::thread;
use std::time::{Duration, Instant};

use lanternfish_core::neon::wire::{Body, Packet};
use lanternfish_tests::socket_towards;

/// Stops when dropped.
pub struct Tap {
    /// What the peer dials in place of the relay.
    pub address: SocketAddr,
    alive: Arc<AtomicBool>,
}

impl Tap {
    /// Delays each way by `delay`. `lost` sees each packet, and whether it is for the relay.
    pub fn new(
        relay: SocketAddr,
        delay: Duration,
        lost: impl Fn(Body<'_>, bool) -> bool + Send + Sync + 'static,
    ) -> Self {
        let inner = Arc::new(UdpSocket::bind("127.0.0.1:0").unwrap());
        let outer = Arc::new(socket_towards(relay));
        let tap = Self {
            address: inner.local_addr().unwrap(),
            alive: Arc::new(AtomicBool::new(true)),
        };
        let (lost, peer) = (Arc::new(lost), Arc::new(std::sync::Mutex::new(relay)));
        for (from, to, to_relay) in [(inner.clone(), outer.clone(), true), (outer, inner, false)] {
            let (alive, lost, peer, line) = (
                tap.alive.clone(),
                lost.clone(),
                peer.clone(),
                delay_line(to),
            );
            from.set_read_timeout(Some(Duration::from_millis(200)))
                .unwrap();
            thread::spawn(move || {
                let mut buffer = [0; 2048];
                while alive.load(Ordering::Relaxed) {
                    let Ok((len, source)) = from.recv_from(&mut buffer) else {
                        continue;
                    };
                    let mut peer = peer.lock().unwrap();
                    if to_relay {
                        *peer = source;
                    }
                    let destination = if to_relay { relay } else { *peer };
                    if !lost(Packet::parse(&buffer[..len]).unwrap().body, to_relay) {
                        line.send((Instant::now() + delay, destination, buffer[..len].to_vec()))
                            .unwrap();
                    }
                }
            });
        }
        tap
    }
}

fn delay_line(socket: Arc<UdpSocket>) -> Sender<(Instant, SocketAddr, Vec<u8>)> {
    let (line, packets) = channel::<(Instant, SocketAddr, Vec<u8>)>();
    thread::spawn(move || {
        for (at, to, bytes) in packets {
            thread::sleep(at.saturating_duration_since(Instant::now()));
            let _ = socket.send_to(&bytes, to);
        }
    });
    line
}

impl Drop for Tap {
    fn drop(&mut self) {
        self.alive.store(false, Ordering::Relaxed);
    }
}
