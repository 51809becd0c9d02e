//! What has come from one peer, and the acks that it is owed.

use std::collections::VecDeque;
use std::time::Duration;

use super::ranges::Ranges;
use super::stream::Incoming;
use super::wire::{Ack, Fragment, Frame, Kind, MAX_ACK_RUNS, Reader, Urgency};
use super::{CHANNELS, Event, MAX_BACKLOG, MAX_UNRELIABLE_LEN, Progress};
use crate::Time;
use crate::rooms::wire::Uuid;

/// Packets older than this many runs of received ones count as duplicates.
const REMEMBERED_RUNS: usize = 256;
/// How many acks report each packet, in case some are lost.
const REPORTS: usize = 4;
const MAX_EARLY_BYTES: usize = 8 << 20;
const MAX_PARTIAL_MESSAGES: usize = 8;

impl Urgency {
    /// How long the ack may wait for other packets to share it, or for a datagram to ride in.
    pub fn ack_delay(self) -> Duration {
        Duration::from_millis(match self {
            Self::Lazy => 200,
            Self::Soon => 35,
            Self::Now => 0,
        })
    }
}

#[derive(Default)]
pub struct Receiver {
    generation: u64,
    /// Whether the game has been told of a gap since the last packet, so that it is told once.
    pub gap_is_reported: bool,
    received: Ranges,
    forgotten_below: u64,
    newest_at: Time,
    pub ack_at: Option<Time>,
    /// The lowest packet number that was news to the next ack, and to each of those before it.
    oldest_news: [u64; REPORTS],
    /// By channel, as far as any was used.
    streams: Vec<Incoming>,
    /// For each channel, the lowest `latest` message that may still be delivered.
    next_latest: [u64; CHANNELS],
    partial: VecDeque<PartialMessage>,
}

struct PartialMessage {
    message: u64,
    fragments: Vec<Option<Vec<u8>>>,
}

/// A numbered packet.
pub struct Arrival<'a> {
    pub generation: u64,
    pub number: u64,
    pub urgency: Urgency,
    pub offsets: Reader<'a>,
    pub body: Reader<'a>,
}

impl Receiver {
    pub fn handle(
        &mut self,
        now: Time,
        from: Uuid,
        mut packet: Arrival<'_>,
        events: &mut VecDeque<Event>,
    ) {
        let number = packet.number..packet.number + 1;
        let is_new = self.received.first_missing(number).is_some();
        if !is_new || packet.number < self.forgotten_below || packet.generation < self.generation {
            return;
        }
        if packet.generation > self.generation {
            self.generation = packet.generation;
            self.streams.clear();
            events.extend((!self.gap_is_reported).then_some(Event::Gap { from }));
        }
        self.gap_is_reported = false;
        let held = self.streams.iter().map(Incoming::held);
        let (early, partial) = held.fold((0, 0), |sum, it| (sum.0 + it.0, sum.1 + it.1));
        if partial > MAX_BACKLOG {
            return;
        }
        // A full receiver takes only what lets it drain. The sender repeats the rest, as if lost.
        let is_full = early > MAX_EARLY_BYTES;
        while let Some(frame) = Frame::read(&mut packet.body) {
            let mut deliver = |payload| {
                events.push_back(Event::Message {
                    from,
                    channel: frame.channel,
                    reliable: frame.kind == Kind::Segment,
                    payload,
                });
            };
            match frame.kind {
                Kind::Segment => {
                    let Some(offset) = packet.offsets.varint() else {
                        break;
                    };
                    let stream = super::channel_mut(&mut self.streams, frame.channel);
                    if !(is_full && stream.is_early(offset)) {
                        stream.insert(offset, frame.data, &mut deliver);
                    }
                }
                _ if is_full => {}
                Kind::Unreliable => deliver(frame.data.into()),
                Kind::Fragment(fragment) => {
                    if let Some(message) = self.assemble(frame, fragment) {
                        deliver(message);
                    }
                }
            }
        }
        if !is_full {
            self.record(now, packet.number, packet.urgency);
        }
    }

    fn record(&mut self, now: Time, number: u64, urgency: Urgency) {
        let expected = self.received.end();
        if number >= expected {
            self.newest_at = now;
        }
        self.received.insert(number..number + 1);
        if let Some(oldest) = self.received.pop_beyond(REMEMBERED_RUNS) {
            self.forgotten_below = oldest.end;
        }
        self.oldest_news[0] = self.oldest_news[0].min(number);
        let reveals_loss = number > expected && urgency != Urgency::Lazy;
        let urgency = if reveals_loss { Urgency::Now } else { urgency };
        self.ack_at = Time::earliest([self.ack_at, Some(now + urgency.ack_delay())]);
    }

    fn assemble(&mut self, frame: Frame<'_>, fragment: Fragment) -> Option<Vec<u8>> {
        let channel = usize::from(frame.channel);
        if fragment.latest && fragment.message < self.next_latest[channel] {
            return None;
        }
        let message = match fragment.count {
            1 => frame.data.into(),
            _ => self.join(fragment, frame.data)?,
        };
        if fragment.latest {
            self.next_latest[channel] = fragment.message + 1;
        }
        Some(message)
    }

    fn join(&mut self, fragment: Fragment, data: &[u8]) -> Option<Vec<u8>> {
        let known = (self.partial.iter()).position(|it| it.message == fragment.message);
        let at = known.unwrap_or_else(|| {
            if self.partial.len() == MAX_PARTIAL_MESSAGES {
                self.partial.pop_front();
            }
            self.partial.push_back(PartialMessage {
                message: fragment.message,
                fragments: vec![None; fragment.count.into()],
            });
            self.partial.len() - 1
        });
        let fragments = &mut self.partial[at].fragments;
        *fragments.get_mut(usize::from(fragment.index))? = Some(data.into());
        if fragments.contains(&None) {
            return None;
        }
        let parts = Vec::from_iter(self.partial.remove(at)?.fragments.into_iter().flatten());
        Some(parts.concat()).filter(|whole| whole.len() <= MAX_UNRELIABLE_LEN)
    }

    /// The ack that is owed, if any. Call [`Receiver::ack_sent`] if it goes out.
    pub fn ack(&self, now: Time) -> Option<Ack> {
        self.ack_at?;
        let oldest = *self.oldest_news.iter().min()?;
        let runs = self.received.newest_first();
        let news = runs.take_while(|run| run.end > oldest).take(MAX_ACK_RUNS);
        Some(Ack {
            delay: now.since(self.newest_at).as_micros() as u64 / 100,
            runs: news.cloned().collect(),
        })
    }

    pub fn ack_sent(&mut self) {
        self.ack_at = None;
        self.oldest_news.rotate_right(1);
        self.oldest_news[0] = u64::MAX;
    }

    pub fn progress(&self) -> Option<Progress> {
        self.streams.iter().find_map(Incoming::progress)
    }
}
