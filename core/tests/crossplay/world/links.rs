//! Stands in for WebRTC: a link opens when an offer has been answered.

use std::collections::BTreeMap;
use std::time::Duration;

use lanternfish_core::Time;
use lanternfish_core::crossplay::{LinkTransmit, PeerPath, Signal};
use lanternfish_core::rooms::wire::Uuid;

use super::World;

#[derive(Default)]
pub struct DirectNetwork {
    pub delay: Duration,
    /// The chance, of 256, that a packet is lost.
    pub loss: u8,
    /// The players whose packets are all lost.
    pub muted: Vec<usize>,
    pub offers_made: usize,
    pub offers_taken: usize,
    /// By arrival and order of sending: the sender, the recipient and the packet.
    in_flight: BTreeMap<(Time, u64), (Uuid, Uuid, Vec<u8>)>,
}

impl DirectNetwork {
    pub fn next_arrival(&self) -> Option<Time> {
        self.in_flight.keys().next().map(|it| it.0)
    }
}

impl World {
    pub(super) fn carry_links(&mut self) {
        let now = self.now;
        while let Some(due) = (self.direct.in_flight.first_entry()).filter(|it| it.key().0 <= now) {
            let (from, to, packet) = due.remove();
            let running = self.players.iter_mut().filter(|it| it.stopped.is_none());
            for player in running.filter(|it| it.client.me() == Some(to)) {
                player.client.handle_link_packet(now, from, &packet);
            }
        }
        for player in 0..self.players.len() {
            while self.take_link_transmit(player) {}
        }
    }

    fn take_link_transmit(&mut self, player: usize) -> bool {
        let (now, client) = (self.now, &mut self.players[player].client);
        let me = client.me().unwrap_or_default();
        match client.poll_link_transmit() {
            Some(LinkTransmit::Dial(peer)) => {
                self.direct.offers_made += 1;
                client.send_link_signal(peer, &Signal::Offer("".into()));
            }
            Some(LinkTransmit::Signal(peer, signal)) => {
                if matches!(signal, Signal::Offer(_)) {
                    self.direct.offers_taken += 1;
                    client.send_link_signal(peer, &Signal::Answer("".into()));
                }
                client.handle_link_open(now, peer, PeerPath::Direct);
            }
            Some(LinkTransmit::Packet(peer, packet)) => {
                let packet = (me, peer, packet.to_vec());
                if self.random_byte() >= self.direct.loss && !self.direct.muted.contains(&player) {
                    self.sent += 1;
                    (self.direct.in_flight).insert((now + self.direct.delay, self.sent), packet);
                }
            }
            Some(LinkTransmit::Abort(_)) => {}
            None => return false,
        }
        true
    }
}
