//! Packets between members. One of three forges them, while the other two play.
//!
//! Each piece of the input is a byte that picks a pause and a message for the victim to send, then
//! a forged entry's length, that entry from its generation on, and a body. The first byte of the
//! entry is its flags. A piece whose first byte is odd is instead a whole payload.

use std::time::Duration;

use lanternfish_core::Time;
use lanternfish_core::crossplay::transport::*;
use lanternfish_core::rooms::wire::{RelayPeer, Uuid};

/// From client 4, with its tag, to client 2.
const HEADER: [u8; 8] = [0x45, 0x4E, 1, 0x13, 4, 0, 4, 2];

struct Room {
    /// The victim, and the honest member.
    ends: [Transport; 2],
    now: Time,
    /// The lengths of the reliable messages that each has had from the other.
    received: [Vec<usize>; 2],
}

/// The victim and the honest member must exchange all their messages whatever the forger sends.
pub fn run(input: &[u8]) {
    let roster = [2, 3, 4].map(|client_id| RelayPeer {
        player_id: Uuid::from_u128(client_id.into()),
        client_id,
        epoch: 0,
        away: false,
    });
    let ends = [0, 1].map(|index| {
        let mut end = Transport::default();
        end.set_roster(Time::ZERO, roster[index].player_id, &roster);
        end.set_relay(Time::ZERO, true);
        end
    });
    let mut room = Room {
        ends,
        now: Time::ZERO,
        received: Default::default(),
    };
    let mut sent = Vec::new();
    for (&choice, bytes) in crate::pieces(input)
        .filter_map(<[u8]>::split_first)
        .take(40)
    {
        let len = [0, 100, 1500, 17_000][usize::from(choice >> 1 & 3)];
        for end in &mut room.ends {
            (end.send(
                room.now,
                Recipients::Everyone,
                SendOptions::RELIABLE,
                &vec![7; len],
            ))
            .expect("within the limits");
        }
        sent.push(len);
        room.run(Duration::from_millis(u64::from(choice >> 3).pow(2)));
        let payload = match bytes {
            [len, flags, rest @ ..] if choice & 1 == 0 => {
                let (entry, body) = rest.split_at(rest.len().min(usize::from(len & 127)));
                let body = &body[..body.len().min(127)];
                let head = [1, 2, entry.len() as u8 + 3, *flags, 2, 0];
                [&head, entry, &[body.len() as u8], body].concat()
            }
            _ => bytes.into(),
        };
        room.ends[0].handle_datagram(room.now, Route::Relay, &[&HEADER, &payload[..]].concat());
    }
    room.run(Duration::from_secs(30));
    assert_eq!(room.received, [sent.clone(), sent]);
}

impl Room {
    fn run(&mut self, duration: Duration) {
        let end = self.now + duration;
        while let Some(at) = Time::earliest(self.ends.iter().map(Transport::poll_timeout))
            && at <= end
        {
            self.now = self.now.max(at);
            (0..2).for_each(|index| self.serve(index));
        }
        self.now = end;
    }

    fn serve(&mut self, index: usize) {
        let [end, other] = self
            .ends
            .get_disjoint_mut([index, 1 - index])
            .expect("two ends");
        end.handle_timeout(self.now);
        assert!(
            end.poll_timeout().is_none_or(|at| at > self.now),
            "a timer stays due"
        );
        assert_eq!(end.peers().count(), 2);
        while let Some((route, datagram)) = end.poll_transmit() {
            assert!(datagram.len() <= MAX_DATAGRAM_LEN);
            other.handle_datagram(self.now, route, datagram);
        }
        while let Some(event) = end.poll_event() {
            let Event::Message {
                from,
                reliable,
                payload,
                ..
            } = event
            else {
                continue;
            };
            assert!(reliable || payload.len() <= MAX_UNRELIABLE_LEN);
            self.received[index].extend((from.as_u128() != 4).then_some(payload.len()));
        }
    }
}
