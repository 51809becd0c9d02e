//! The events that the game has yet to take, and their size.

use std::collections::VecDeque;

use super::Event;

/// Past this, packets are not read, so their senders keep them.
const FULL_BYTES: usize = 8 << 20;
/// What comes on the room's socket cannot be left with its sender. Past this, the client closes.
const OVERFLOW_BYTES: usize = 64 << 20;

#[derive(Default)]
pub(super) struct Inbox {
    events: VecDeque<Event>,
    bytes: usize,
    /// Of `bytes`, those of messages from peers, which `is_full` holds back.
    message_bytes: usize,
}

impl Inbox {
    pub fn push(&mut self, event: Event) {
        self.bytes += size(&event);
        self.message_bytes += message_size(&event);
        self.events.push_back(event);
    }

    pub fn pop(&mut self) -> Option<Event> {
        let event = self.events.pop_front()?;
        self.bytes -= size(&event);
        self.message_bytes -= message_size(&event);
        Some(event)
    }

    pub fn contains(&self, event: &Event) -> bool {
        self.events.contains(event)
    }

    pub fn is_full(&self) -> bool {
        self.message_bytes > FULL_BYTES
    }

    pub fn has_overflowed(&self) -> bool {
        self.bytes - self.message_bytes > OVERFLOW_BYTES
    }
}

impl Extend<Event> for Inbox {
    fn extend<I: IntoIterator<Item = Event>>(&mut self, events: I) {
        events.into_iter().for_each(|event| self.push(event));
    }
}

fn message_size(event: &Event) -> usize {
    match event {
        Event::Message { .. } => size(event),
        _ => 0,
    }
}

fn size(event: &Event) -> usize {
    size_of::<Event>()
        + match event {
            Event::Message { payload, .. } => payload.len(),
            Event::Data(data) => data.payload.as_bytes().len(),
            Event::Room(message) => message.to_text().len(),
            Event::PropertiesChanged(changes) | Event::PlayerPropertiesChanged { changes, .. } => {
                serde_json::to_string(changes).map_or(0, |text| text.len())
            }
            _ => 0,
        }
}
