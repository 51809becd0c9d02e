//! The core's output, sorted by the worker that must write it.

use std::mem;
use std::net::{SocketAddr, TcpStream};
use std::ops::Range;

use lanternfish_core::backend::Outcome;
use lanternfish_core::{Action, ConnId, Event, Peer, Transport};
use slab::Slab;

use super::broker::Outbox;
use super::connections::Address;
use super::events::Subscriber;
use super::store::WriteQueue;
use crate::udp::Datagrams;
use crate::websocket::{self, Message};

/// What one worker has to do.
#[derive(Default)]
pub(super) struct Mailbox {
    pub plain: Datagrams,
    /// Packets that are still to be encrypted.
    pub for_dtls: Datagrams,
    pub writes: Writes,
    pub accepted: Vec<(TcpStream, SocketAddr)>,
    /// Connections whose reading is to pause, or to resume, in order.
    pub pauses: Vec<(ConnId, bool)>,
    /// Connections whose TLS handshake has taken the step that they queued.
    pub handshake_steps: Vec<ConnId>,
}

impl Mailbox {
    fn is_empty(&self) -> bool {
        let has_datagrams = !self.plain.is_empty() || !self.for_dtls.is_empty();
        let has_changes = !self.accepted.is_empty()
            || !self.pauses.is_empty()
            || !self.handshake_steps.is_empty();
        !has_datagrams && self.writes.entries.is_empty() && !has_changes
    }
}

/// Bytes for connections, in order. Recipients of the same frame share it.
#[derive(Default)]
pub(super) struct Writes {
    pub bytes: Vec<u8>,
    pub entries: Vec<Write>,
    /// Where the frame that was encoded last lies.
    latest: Range<usize>,
}

pub(super) struct Write {
    pub conn: ConnId,
    pub range: Range<usize>,
    pub closes: bool,
    /// The index of the connection's next entry, once its worker has linked them; else 0.
    pub next: u32,
}

impl Writes {
    fn append(&mut self, write: impl FnOnce(&mut Vec<u8>)) {
        let start = self.bytes.len();
        write(&mut self.bytes);
        self.latest = start..self.bytes.len();
    }

    fn address_latest(&mut self, conn: ConnId, closes: bool) {
        self.entries.push(Write {
            conn,
            range: self.latest.clone(),
            closes,
            next: 0,
        });
    }

    pub fn clear(&mut self) {
        crate::recycle(&mut self.bytes);
        crate::recycle(&mut self.entries);
    }
}

/// Every worker's mailbox, and the subscribers to events.
pub(super) struct Mailboxes {
    mailboxes: Vec<Mailbox>,
    /// One bit for each worker that has been sent something since this was last cleared.
    pub filled: u64,
    pub subscribers: Vec<Subscriber>,
    /// Those who wait for the outcome of a call, by its id.
    pub callers: Slab<flume::Sender<Outcome>>,
    pub events_missed: u64,
    pub broker: Option<Outbox>,
    pub store: Option<WriteQueue>,
}

impl Mailboxes {
    pub fn new(workers: usize) -> Self {
        Self {
            mailboxes: (0..workers).map(|_| Mailbox::default()).collect(),
            filled: 0,
            subscribers: Vec::new(),
            callers: Slab::new(),
            events_missed: 0,
            broker: None,
            store: None,
        }
    }

    /// A worker's mailbox, which the worker will be woken to collect.
    pub fn mailbox(&mut self, worker: usize) -> &mut Mailbox {
        self.filled |= 1 << worker;
        &mut self.mailboxes[worker]
    }

    pub fn collect(&mut self, worker: usize, empty: &mut Mailbox) {
        self.filled &= !(1 << worker);
        if !self.mailboxes[worker].is_empty() {
            mem::swap(&mut self.mailboxes[worker], empty);
        }
    }

    /// Ends the subscriptions, and has every worker come and see why.
    pub fn close(&mut self) {
        self.subscribers.clear();
        self.callers.clear();
        self.broker = None;
        self.store = None;
        self.filled = u64::MAX >> (u64::BITS as usize - self.mailboxes.len());
    }

    /// Takes an action that `worker` caused. Any socket can send a datagram, so that worker does.
    pub fn take(&mut self, worker: usize, action: Action<'_>) {
        match action {
            Action::Datagram { to, bytes } => {
                let mailbox = self.mailbox(worker);
                let is_dtls = |peer: &Peer| peer.transport() == Transport::Dtls;
                for run in to.chunk_by(|a, b| is_dtls(a) == is_dtls(b)) {
                    let datagrams = match is_dtls(&run[0]) {
                        true => &mut mailbox.for_dtls,
                        false => &mut mailbox.plain,
                    };
                    datagrams.push(run.iter().copied(), bytes);
                }
            }
            Action::Frame { to, frame } => self.send(to, Message::Frame(frame)),
            Action::Close { conn, code, reason } => {
                self.send(&[conn], Message::Close { code, reason });
            }
            Action::PauseReading { conn } => self.set_paused(conn, true),
            Action::ResumeReading { conn } => self.set_paused(conn, false),
            Action::Publish { to, message } => {
                self.broker.iter().for_each(|it| it.publish(to, message));
            }
            Action::Ask(question) => self.broker.iter().for_each(|it| it.ask(question)),
            Action::Save { id, game } => self.store.iter().for_each(|it| it.save_game(id, game)),
            Action::SaveToken(token) => self.store.iter().for_each(|it| it.save_token(token)),
            Action::Answer { id, outcome } => {
                if let Some(caller) = self.callers.try_remove(id as usize) {
                    let _ = caller.try_send(*outcome);
                }
            }
            Action::Event(event) => self.publish(&event),
            _ => {}
        }
    }

    /// Encodes `message` once for each worker that has a recipient.
    pub fn send(&mut self, to: &[ConnId], message: Message<'_>) {
        let closes = matches!(message, Message::Close { .. });
        let mut encoded = 0_u64;
        for &conn in to {
            let worker = Address::of(conn).worker;
            let writes = &mut self.mailbox(worker).writes;
            if encoded & 1 << worker == 0 {
                encoded |= 1 << worker;
                writes.append(|bytes| websocket::encode(message, None, bytes));
            }
            writes.address_latest(conn, closes);
        }
    }

    /// Sends bytes that are not a frame.
    pub fn send_raw(&mut self, conn: ConnId, raw: &[u8]) {
        let writes = &mut self.mailbox(Address::of(conn).worker).writes;
        writes.append(|bytes| bytes.extend_from_slice(raw));
        writes.address_latest(conn, false);
    }

    fn set_paused(&mut self, conn: ConnId, is_paused: bool) {
        let mailbox = self.mailbox(Address::of(conn).worker);
        mailbox.pauses.push((conn, is_paused));
    }

    fn publish(&mut self, event: &Event) {
        (self.subscribers).retain(|it| it.offer(event, &mut self.events_missed));
    }
}
