//! The threads that do the public-key cryptography of TLS and DTLS, so that no worker does.

use std::io;
use std::net::IpAddr;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Weak};
use std::thread;

use lanternfish_core::{ConnId, Peer};
use parking_lot::{Condvar, Mutex};

use super::Shared;
use super::connections::Address;
use crate::secure::{FairQueue, Tls};

/// One address may have half of these TLS handshakes waiting.
const MAX_QUEUED: usize = 8192;

/// A connection's TLS while its handshake reads some input. The queue holds only a weak reference,
/// so closing the connection frees it and saves the work.
pub(super) struct TlsStep {
    conn: ConnId,
    pub tls: Box<Tls>,
    input: Vec<u8>,
    pub decrypted: Vec<u8>,
    pub reply: Vec<u8>,
    pub outcome: io::Result<()>,
}

pub(super) struct Handshakes {
    state: Mutex<State>,
    changed: Condvar,
}

struct State {
    tls: FairQueue<Weak<Mutex<TlsStep>>>,
    /// Counts arrivals here and in the DTLS server's own queue.
    arrivals: u64,
    is_stopped: bool,
}

impl Handshakes {
    pub fn new() -> Self {
        Self {
            state: Mutex::new(State {
                tls: FairQueue::new(MAX_QUEUED),
                arrivals: 0,
                is_stopped: false,
            }),
            changed: Condvar::new(),
        }
    }

    /// Queues a step, of which the connection's worker hears in its mailbox. Returns `None` if it
    /// would start a handshake for which there is no room.
    pub fn queue_tls(
        &self,
        conn: ConnId,
        from: IpAddr,
        tls: Box<Tls>,
        input: &[u8],
        is_first: bool,
    ) -> Option<Arc<Mutex<TlsStep>>> {
        let from = Peer::udp((from, 0).into());
        let step = Arc::new(Mutex::new(TlsStep {
            conn,
            tls,
            input: input.to_vec(),
            decrypted: Vec::new(),
            reply: Vec::new(),
            outcome: Ok(()),
        }));
        match (&mut self.state.lock().tls, is_first) {
            (queue, true) if !queue.has_room(from) => return None,
            (queue, true) => queue.push_first_step(from, Arc::downgrade(&step)),
            (queue, false) => queue.push_later_step(from, Arc::downgrade(&step)),
        }
        self.wake();
        Some(step)
    }

    /// Has a thread look at both queues.
    pub fn wake(&self) {
        self.state.lock().arrivals += 1;
        self.changed.notify_one();
    }

    pub fn stop(&self) {
        self.state.lock().is_stopped = true;
        self.changed.notify_all();
    }
}

/// Starts one thread for each worker, if the server encrypts.
pub(super) fn spawn(shared: &Arc<Shared>) -> io::Result<()> {
    for index in (0..shared.counts.len()).filter(|_| shared.dtls.is_some()) {
        let (shared, name) = (shared.clone(), format!("handshakes-{index}"));
        (thread::Builder::new().name(name)).spawn(move || run(&shared, index))?;
    }
    Ok(())
}

fn run(shared: &Shared, index: usize) {
    let Handshakes { state, changed } = &shared.handshakes;
    let mut state = state.lock();
    while !state.is_stopped {
        let (arrivals, tls) = (state.arrivals, state.tls.pop());
        let steps =
            || tls.map(|it| advance_tls(shared, &it)).is_some() | advance_dtls(shared, index);
        // A panic loses one handshake, which times out. It must not end all the later ones.
        let guarded = || catch_unwind(AssertUnwindSafe(steps)).unwrap_or(true);
        let has_worked = parking_lot::MutexGuard::unlocked(&mut state, guarded);
        if !has_worked && state.arrivals == arrivals && !state.is_stopped {
            changed.wait(&mut state);
        }
    }
}

fn advance_tls(shared: &Shared, step: &Weak<Mutex<TlsStep>>) {
    // This reference is dropped before the worker is told, so that the worker can take the step.
    let done = step.upgrade().map(|step| {
        let step = &mut *step.lock();
        step.outcome = (step.tls).receive(&mut step.input, &mut step.decrypted, &mut step.reply);
        step.conn
    });
    if let Some(conn) = done {
        let worker = Address::of(conn).worker;
        shared
            .hub
            .add_mail(worker, |it| it.handshake_steps.push(conn));
    }
}

/// Any worker can send a datagram, so each thread uses its own.
fn advance_dtls(shared: &Shared, worker: usize) -> bool {
    let mut flight = Vec::new();
    let send = |to, datagram: &[u8]| flight.push((to, datagram.to_vec()));
    let dtls = shared.dtls.as_ref();
    let has_worked = dtls.is_some_and(|dtls| dtls.advance_handshake(shared.hub.now(), send));
    if !flight.is_empty() {
        shared.hub.add_mail(worker, |mailbox| {
            (flight.iter()).for_each(|(to, datagram)| mailbox.plain.push([*to], datagram));
        });
    }
    has_worked
}
