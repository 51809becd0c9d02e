//! Members joined by a relay that passes each datagram to all the others.

use std::collections::BTreeMap;
use std::time::Duration;

use lanternfish_core::Time;
use lanternfish_core::crossplay::transport::{Event, Recipients, Route, SendOptions, Transport};
use lanternfish_core::rooms::wire::{RelayPeer, Uuid};
use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{RngCore, SeedableRng};

pub const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

#[derive(Default)]
pub struct Member {
    pub transport: Transport,
    pub events: Vec<(Time, Event)>,
    pub is_cut: bool,
    /// Whether it misses every datagram of over 200 bytes, and so never gets a large message.
    pub loses_large: bool,
    /// Of its uplink, which has a buffer of 200 ms.
    pub bits_per_second: Option<u64>,
    uplink_free_at: Time,
    /// What it has sent to the relay.
    pub datagrams: usize,
    pub bytes: usize,
}

pub struct Network {
    pub now: Time,
    pub members: Vec<Member>,
    pub roster: Vec<RelayPeer>,
    pub delay: Duration,
    pub jitter: Duration,
    pub loss_percent: u32,
    pub duplicate_percent: u32,
    random: ChaCha8Rng,
    in_transit: BTreeMap<(Time, u64), (usize, Route, Vec<u8>)>,
    count: u64,
}

impl Network {
    pub fn new(size: u8, seed: u64) -> Self {
        let member = |n: u8| RelayPeer {
            player_id: Uuid::from_u128(u128::from(n + 2) * 0x101),
            client_id: n + 2,
            epoch: 0,
            away: false,
        };
        let mut network = Self {
            now: Time::from(ms(1000)),
            members: (0..size).map(|_| Member::default()).collect(),
            roster: (0..size).map(member).collect(),
            delay: ms(30),
            jitter: Duration::ZERO,
            loss_percent: 0,
            duplicate_percent: 0,
            random: ChaCha8Rng::seed_from_u64(seed),
            in_transit: BTreeMap::new(),
            count: 0,
        };
        network.announce();
        for member in &mut network.members {
            member.transport.set_relay(network.now, true);
        }
        network
    }

    pub fn id(&self, member: usize) -> Uuid {
        self.roster[member].player_id
    }

    pub fn announce(&mut self) {
        for (member, me) in self.members.iter_mut().zip(&self.roster) {
            (member.transport).set_roster(self.now, me.player_id, &self.roster);
        }
    }

    pub fn broadcast(&mut self, from: usize, options: SendOptions, message: &[u8]) {
        let transport = &mut self.members[from].transport;
        (transport.send(self.now, Recipients::Everyone, options, message)).unwrap();
    }

    pub fn send(&mut self, from: usize, to: &[usize], options: SendOptions, message: &[u8]) {
        let to = Vec::from_iter(to.iter().map(|&member| self.id(member)));
        let transport = &mut self.members[from].transport;
        (transport.send(self.now, Recipients::Players(&to), options, message)).unwrap();
    }

    /// The messages that a member has received, each with its time, that `filter` accepts by
    /// channel and by whether it was reliable.
    pub fn timed(&self, member: usize, filter: impl Fn(u8, bool) -> bool) -> Vec<(Time, &[u8])> {
        let events = self.members[member].events.iter();
        Vec::from_iter(events.filter_map(|(at, event)| match event {
            Event::Message {
                channel,
                reliable,
                payload,
                ..
            } if filter(*channel, *reliable) => Some((*at, payload.as_slice())),
            _ => None,
        }))
    }

    pub fn received(&self, member: usize) -> Vec<&[u8]> {
        Vec::from_iter(self.timed(member, |_, _| true).into_iter().map(|it| it.1))
    }

    pub fn gaps(&self, member: usize) -> usize {
        let events = self.members[member].events.iter();
        (events.filter(|it| matches!(it.1, Event::Gap { .. }))).count()
    }

    pub fn run(&mut self, duration: Duration) {
        let end = self.now + duration;
        loop {
            while let Some(first) =
                (self.in_transit.first_entry()).filter(|it| it.key().0 <= self.now)
            {
                let (to, route, datagram) = first.remove();
                (self.members[to].transport).handle_datagram(self.now, route, &datagram);
            }
            (0..self.members.len()).for_each(|member| self.serve(member));
            let timers = self.members.iter().map(|it| it.transport.poll_timeout());
            let arrival = self.in_transit.first_key_value().map(|(key, _)| key.0);
            let next = Time::earliest(timers.chain([arrival])).unwrap_or(end + ms(1));
            assert!(next > self.now, "a timer stays due");
            self.now = next.min(end);
            if next > end {
                return;
            }
        }
    }

    fn serve(&mut self, from: usize) {
        let member = &mut self.members[from];
        member.transport.handle_timeout(self.now);
        while let Some(event) = member.transport.poll_event() {
            member.events.push((self.now, event));
        }
        while let Some((route, datagram)) = self.members[from].transport.poll_transmit() {
            assert!(datagram.len() <= 1160);
            let datagram = datagram.to_vec();
            self.carry(from, route, datagram);
        }
    }

    fn carry(&mut self, from: usize, route: Route, datagram: Vec<u8>) {
        let member = &mut self.members[from];
        if route == Route::Relay {
            member.datagrams += 1;
            member.bytes += datagram.len() + 28;
        }
        if member.is_cut || member.uplink_free_at.since(self.now) > ms(200) {
            return;
        }
        let bits = (datagram.len() as u64 + 28) * 8;
        let nanos = (member.bits_per_second).map_or(0, |rate| bits * 1_000_000_000 / rate);
        member.uplink_free_at = member.uplink_free_at.max(self.now) + Duration::from_nanos(nanos);
        let arrives = member.uplink_free_at + self.delay;
        for to in (0..self.members.len()).filter(|&to| to != from) {
            let route = match route {
                _ if self.members[to].is_cut => continue,
                _ if self.members[to].loses_large && datagram.len() > 200 => continue,
                Route::Relay => Route::Relay,
                Route::Direct(id) if id == self.roster[to].player_id => {
                    Route::Direct(self.id(from))
                }
                Route::Direct(_) => continue,
            };
            let mut chance = |percent| u32::from(self.random.next_u32() % 100 < percent);
            for _ in 0..1 + chance(self.duplicate_percent) - chance(self.loss_percent) {
                let jitter = self.jitter * (self.random.next_u32() % 1000) / 1000;
                self.count += 1;
                let key = (arrives + jitter, self.count);
                self.in_transit.insert(key, (to, route, datagram.clone()));
            }
        }
    }
}
