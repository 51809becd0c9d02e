//! A game on a Neon host or client, ours or stock.

use std::collections::BTreeSet;

use super::post::{Address, Medium};
use super::stock::Stock;
use super::{Act, Life, Program, Role};
use crate::neon::{
    Client, ClientConfig, CloseReason, EVERYONE, Endpoint, Event, HOST, Host, HostConfig,
};
use crate::sim::check::{Verdict, ensure};
use crate::sim::node::{Input, Io, NeonLink, Node};
use crate::{Time, Transport};

const UNRELIABLE: u8 = 0x10;
pub(super) const RELIABLE: u8 = 0x20;

pub(super) struct NeonPeer {
    life: Life,
    end: Box<dyn Endpoint>,
    link: NeonLink,
    is_ours: bool,
    keeps_seat: bool,
    is_connected: bool,
    /// To a host: its clients.
    guests: BTreeSet<u8>,
}

impl NeonPeer {
    pub fn new(io: &mut Io<'_>, life: Life, role: Role, keeps_seat: bool) -> Self {
        let (session, seed) = (life.session(), io.dice().seed());
        let (end, transport): (Box<dyn Endpoint>, _) = match role {
            Role::Host(transport) => {
                let mut config = HostConfig::new(session);
                config.reliable_types = vec![RELIABLE];
                (
                    Box::new(Host::new(config, seed, io.now).expect("valid settings")),
                    Some(transport),
                )
            }
            Role::Client(transport) => {
                let mut config = ClientConfig::new(session, life.name());
                config.reliable_types = vec![RELIABLE];
                (
                    Box::new(Client::new(config, seed, io.now).expect("valid settings")),
                    Some(transport),
                )
            }
            Role::StockHost => (Box::new(Stock::host(session, seed, io.now)), None),
            _ => (Box::new(Stock::client(session, &life.name(), io.now)), None),
        };
        Self {
            life,
            end,
            link: NeonLink::new(transport.unwrap_or(Transport::Udp)),
            is_ours: transport.is_some(),
            keeps_seat,
            is_connected: false,
            guests: BTreeSet::new(),
        }
    }

    fn send(&mut self, now: Time, to: u8, reliable: bool, padding: usize) {
        let (Some(me), mut post) = (self.end.id(), self.life.post()) else {
            return;
        };
        let letter = post.write(
            &self.life,
            Address::Id(me),
            Medium::Session,
            reliable,
            padding,
        );
        let packet_type = if reliable { RELIABLE } else { UNRELIABLE };
        if self
            .end
            .send(now, to, packet_type, letter.as_bytes())
            .is_ok()
            && reliable
        {
            let is_addressed = |id| id == to || to == EVERYONE && self.guests.contains(&id);
            let ours = post
                .ours
                .values()
                .filter(|&&(group, id)| group == self.life.group && is_addressed(id));
            let recipients: Vec<_> = ours.map(|&(_, id)| Address::Id(id)).collect();
            post.owe(&letter, recipients);
        }
    }

    fn handle_event(&mut self, io: &mut Io<'_>, event: Event) -> Verdict {
        let mut post = self.life.post();
        if !matches!(event, Event::Packet { .. }) {
            io.note(|| format!("{event:?}"));
        }
        match event {
            Event::Connected { id } => {
                self.is_connected = true;
                post.ours.extend(
                    self.is_ours
                        .then_some((self.life.id(), (self.life.group, id))),
                );
            }
            Event::Interrupted => self.is_connected = false,
            Event::Joined { id, .. } | Event::Rejoined { id, .. } => _ = self.guests.insert(id),
            Event::Left { id } => _ = self.guests.remove(&id),
            Event::Packet { from, payload, .. } => {
                let me = self.end.id().unwrap_or(EVERYONE);
                post.read(&self.life, (Address::Id(from), Address::Id(me)), &payload)?;
            }
            Event::Undelivered { to, payload, .. } => post.give_up(&payload, Address::Id(to)),
            Event::Closed(reason @ (CloseReason::Denied(_) | CloseReason::TimedOut)) => {
                let had_seat = self.end.id().is_some();
                ensure!(
                    !(had_seat && self.keeps_seat),
                    Progress,
                    "{} lost its seat: {reason}",
                    self.life.name()
                );
            }
            _ => {}
        }
        Ok(())
    }
}

impl Node for NeonPeer {
    fn handle(&mut self, io: &mut Io<'_>, input: Input<'_>) -> Verdict {
        self.link.drive(io, &mut *self.end, input);
        while let Some(event) = self.end.poll_event() {
            self.handle_event(io, event)?;
        }
        Ok(())
    }

    fn poll_timeout(&self) -> Option<Time> {
        self.end.poll_timeout()
    }
}

impl Program for NeonPeer {
    fn act(&mut self, io: &mut Io<'_>, act: Act) {
        match act {
            Act::Chat(..) => {
                let dice = io.dice();
                let to = dice.pick(&[EVERYONE, HOST, HOST, 2, 3, 4]);
                let (reliable, padding) = (
                    self.is_ours && dice.one_in(2),
                    dice.pick(&[0, 0, 100, 1100]),
                );
                self.send(io.now, to, reliable, padding);
            }
            Act::CallRoll => self.send(io.now, EVERYONE, false, 0),
            Act::Quit => self.end.close(io.now),
            _ => {}
        }
    }

    fn is_playing(&self) -> bool {
        self.is_connected
    }

    fn is_over(&self) -> bool {
        self.end.is_closed()
    }
}
