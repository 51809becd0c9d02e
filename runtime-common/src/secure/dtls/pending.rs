//! A server's handshakes under way, all with clients that have proved their address.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;
use std::{io, mem};

use lanternfish_core::{Peer, Time};

use super::handshake::Handshake;
use super::hello::{Cookie, Fragment, Hello};
use super::record::Record;
use super::{DtlsDrop, DtlsLimits};
use crate::secure::{FairQueue, Identity, Quota};

const MAX_PENDING: usize = 2048;
const MAX_PENDING_PER_IP: usize = 512;
/// Well under [`MAX_PENDING`], so that a handshake has time to end before it is the oldest.
const MAX_QUEUED: usize = 512;
/// What one handshake may have waiting to be read. The longest hello fits.
const MAX_UNREAD: usize = 8 << 10;

/// Lets a client that doubles its wait from 1 s repeat itself five times.
const LIFETIME: Duration = Duration::from_secs(40);

/// However often a hello is repeated, its answer is repeated no faster than this.
const REPEAT_GAP: Duration = Duration::from_millis(100);

pub enum Stage {
    /// The start of the hello, which has `total` bytes.
    Gathering {
        hello: Vec<u8>,
        total: usize,
    },
    Answered(Time, Box<Handshake>),
}

impl Stage {
    /// Takes a record. `identity` picks the certificate for the name that the hello asks for.
    pub fn read(
        &mut self,
        now: Time,
        record: Record<'_>,
        identity: impl Fn(Option<&[u8]>) -> Identity,
    ) -> io::Result<()> {
        if !Fragment::is_in(record) {
            return self.handshake().map_or(Ok(()), |it| it.read(record));
        }
        let mut body = record.body();
        while let Some(piece) = Fragment::take(&mut body) {
            match self {
                // A piece that leaves a gap is ignored: the client repeats them all.
                Self::Gathering { hello, total } if piece.total == *total => {
                    let known = hello.len().checked_sub(piece.offset);
                    hello.extend(known.and_then(|at| piece.bytes.get(at..)).unwrap_or(&[]));
                    if let Some(whole) = Hello::parse(hello).filter(|_| hello.len() == *total) {
                        let mut handshake = Handshake::listen(&identity(whole.server_name()))?;
                        let accepted = handshake.accept(&whole, piece.sequence, record.number);
                        *self = Self::Answered(now, Box::new(handshake));
                        accepted?;
                    }
                }
                Self::Answered(at, it) if piece.offset == 0 && now.since(*at) >= REPEAT_GAP => {
                    *at = now;
                    it.repeat()?;
                }
                _ => {}
            }
        }
        Ok(())
    }

    pub fn handshake(&mut self) -> Option<&mut Handshake> {
        match self {
            Self::Gathering { .. } => None,
            Self::Answered(_, handshake) => Some(handshake),
        }
    }
}

/// A handshake that a thread has taken out of the table, with the records that it is to read.
pub struct Step {
    pub path: Peer,
    /// No other handshake has had this number.
    pub number: u64,
    pub cookie: Cookie,
    pub stage: Stage,
    pub records: Vec<u8>,
}

/// It is in the queue exactly when it has a stage and unread records.
struct Entry {
    number: u64,
    cookie: Cookie,
    /// `None` while a thread has it.
    stage: Option<Stage>,
    unread: Vec<u8>,
}

pub struct PendingTable {
    by_path: HashMap<Peer, Entry>,
    by_age: BTreeMap<u64, (Time, Peer)>,
    queue: FairQueue<(Peer, u64)>,
    quota: Quota,
    started: u64,
    /// The handshakes started in the second that ends at this time.
    recent: (Quota, Time),
    max_per_ip_and_second: usize,
}

impl PendingTable {
    pub fn new(limits: DtlsLimits) -> Self {
        Self {
            by_path: HashMap::new(),
            by_age: BTreeMap::new(),
            queue: FairQueue::new(MAX_QUEUED),
            quota: Quota::default(),
            started: 0,
            recent: Default::default(),
            max_per_ip_and_second: MAX_PENDING_PER_IP.max(limits.associations_per_ip / 8),
        }
    }

    pub fn len(&self) -> usize {
        self.quota.total()
    }

    /// The cookie that started the handshake on this path.
    pub fn cookie(&self, path: Peer) -> Option<Cookie> {
        self.by_path.get(&path).map(|entry| entry.cookie)
    }

    /// Queues a handshake whose hello of `total` bytes starts in `record`. Says whether another
    /// gave way: the one on its path or, in a full table, the oldest.
    pub fn insert(
        &mut self,
        now: Time,
        path: Peer,
        cookie: Cookie,
        total: usize,
        record: Record<'_>,
    ) -> Result<bool, DtlsDrop> {
        if self.recent.1 <= now {
            self.recent = (Quota::default(), now + Duration::from_secs(1));
        }
        if record.bytes.len() > MAX_UNREAD {
            return Err(DtlsDrop::TooLarge);
        }
        if self.recent.0.held_by(path) >= self.max_per_ip_and_second || !self.queue.has_room(path) {
            return Err(DtlsDrop::Full);
        }
        let displaced = match self.by_path.get(&path) {
            Some(old) => Some(old.number),
            None if self.quota.held_by(path) >= MAX_PENDING_PER_IP => return Err(DtlsDrop::Full),
            None if self.len() >= MAX_PENDING => self.by_age.keys().next().copied(),
            None => None,
        };
        let displaced = displaced.is_some_and(|number| self.remove(number));
        self.started += 1;
        let hello = Vec::new();
        let entry = Entry {
            number: self.started,
            cookie,
            stage: Some(Stage::Gathering { hello, total }),
            unread: record.bytes.to_vec(),
        };
        self.by_path.insert(path, entry);
        self.by_age.insert(self.started, (now, path));
        self.queue.push_first_step(path, (path, self.started));
        self.quota.take(path);
        self.recent.0.take(path);
        Ok(displaced)
    }

    /// Keeps a record for the next step of the handshake on this path.
    pub fn push_record(&mut self, path: Peer, record: Record<'_>) -> Result<(), DtlsDrop> {
        let entry = self.by_path.get_mut(&path).ok_or(DtlsDrop::NoHandshake)?;
        if entry.unread.len() + record.bytes.len() > MAX_UNREAD {
            return Err(DtlsDrop::Full);
        }
        if entry.unread.is_empty() && entry.stage.is_some() {
            self.queue.push_later_step(path, (path, entry.number));
        }
        entry.unread.extend_from_slice(record.bytes);
        Ok(())
    }

    /// Takes out the handshake whose turn it is.
    pub fn next_step(&mut self) -> Option<Step> {
        loop {
            let (path, number) = self.queue.pop()?;
            if let Some(entry) = self.entry(path, number) {
                return Some(Step {
                    path,
                    number,
                    cookie: entry.cookie,
                    stage: entry.stage.take()?,
                    records: mem::take(&mut entry.unread),
                });
            }
        }
    }

    /// Returns a handshake that has more steps to go.
    pub fn put_back(&mut self, step: Step) {
        if let Some(entry) = self.entry(step.path, step.number) {
            entry.stage = Some(step.stage);
            if !entry.unread.is_empty() {
                (self.queue).push_later_step(step.path, (step.path, step.number));
            }
        }
    }

    fn entry(&mut self, path: Peer, number: u64) -> Option<&mut Entry> {
        self.by_path.get_mut(&path).filter(|it| it.number == number)
    }

    pub fn remove(&mut self, number: u64) -> bool {
        let Some((_, path)) = self.by_age.remove(&number) else {
            return false;
        };
        self.by_path.remove(&path);
        self.quota.give_back(path);
        true
    }

    /// Forgets the handshakes that have run too long, and counts them.
    pub fn expire(&mut self, now: Time) -> usize {
        let before = self.len();
        while let Some((&number, &(started, _))) = self.by_age.first_key_value()
            && now.since(started) >= LIFETIME
        {
            self.remove(number);
        }
        before - self.len()
    }
}
