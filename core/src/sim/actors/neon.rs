//! A game on a Neon host or client, ours or stock.

use std::collections::BTreeSet;

use super::messages::{Address, Via};
use super::stock::Stock;
use super::{Command, Game, Process, Role};
use crate::neon::{
    Client, ClientConfig, CloseReason, EVERYONE, Endpoint, Event, HOST, Host, HostConfig,
};
use crate::sim::check::{Verdict, ensure};
use crate::sim::program::{Context, Input, NeonLink, Program};
use crate::{Time, Transport};

const UNRELIABLE: u8 = 0x10;
pub(super) const RELIABLE: u8 = 0x20;

pub(super) struct NeonPeer {
    process: Process,
    end: Box<dyn Endpoint>,
    link: NeonLink,
    is_ours: bool,
    keeps_seat: bool,
    is_connected: bool,
    /// To a host: its clients.
    clients: BTreeSet<u8>,
}

impl NeonPeer {
    pub fn new(cx: &mut Context<'_>, process: Process, role: Role, keeps_seat: bool) -> Self {
        let (session, seed) = (process.session(), cx.rng().seed());
        let (end, transport): (Box<dyn Endpoint>, _) = match role {
            Role::Host(transport) => {
                let mut config = HostConfig::new(session);
                config.reliable_types = vec![RELIABLE];
                (
                    Box::new(Host::new(config, seed, cx.now).expect("valid settings")),
                    Some(transport),
                )
            }
            Role::Client(transport) => {
                let mut config = ClientConfig::new(session, process.name());
                config.reliable_types = vec![RELIABLE];
                (
                    Box::new(Client::new(config, seed, cx.now).expect("valid settings")),
                    Some(transport),
                )
            }
            Role::StockHost => (Box::new(Stock::host(session, seed, cx.now)), None),
            _ => (
                Box::new(Stock::client(session, &process.name(), cx.now)),
                None,
            ),
        };
        Self {
            process,
            end,
            link: NeonLink::new(transport.unwrap_or(Transport::Udp)),
            is_ours: transport.is_some(),
            keeps_seat,
            is_connected: false,
            clients: BTreeSet::new(),
        }
    }

    fn send(&mut self, now: Time, to: u8, reliable: bool, padding: usize) {
        let (Some(me), mut log) = (self.end.id(), self.process.log()) else {
            return;
        };
        let message = log.write(
            &self.process,
            Address::Id(me),
            Via::Session,
            reliable,
            padding,
        );
        let packet_type = if reliable { RELIABLE } else { UNRELIABLE };
        if self
            .end
            .send(now, to, packet_type, message.as_bytes())
            .is_ok()
            && reliable
        {
            let is_addressed = |id| id == to || to == EVERYONE && self.clients.contains(&id);
            let ours = log
                .ours
                .values()
                .filter(|&&(group, id)| group == self.process.group && is_addressed(id));
            let recipients: Vec<_> = ours.map(|&(_, id)| Address::Id(id)).collect();
            log.owe(&message, recipients);
        }
    }

    fn handle_event(&mut self, cx: &mut Context<'_>, event: Event) -> Verdict {
        let mut log = self.process.log();
        if !matches!(event, Event::Packet { .. }) {
            cx.note(|| format!("{event:?}"));
        }
        match event {
            Event::Connected { id } => {
                self.is_connected = true;
                log.ours.extend(
                    self.is_ours
                        .then_some((self.process.id(), (self.process.group, id))),
                );
            }
            Event::Interrupted => self.is_connected = false,
            Event::Joined { id, .. } | Event::Rejoined { id, .. } => _ = self.clients.insert(id),
            Event::Left { id } => _ = self.clients.remove(&id),
            Event::Packet { from, payload, .. } => {
                let me = self.end.id().unwrap_or(EVERYONE);
                log.read(
                    &self.process,
                    (Address::Id(from), Address::Id(me)),
                    &payload,
                )?;
            }
            Event::Undelivered { to, payload, .. } => log.give_up(&payload, Address::Id(to)),
            Event::Closed(reason @ (CloseReason::Denied(_) | CloseReason::TimedOut)) => {
                let had_seat = self.end.id().is_some();
                ensure!(
                    !(had_seat && self.keeps_seat),
                    Progress,
                    "{} lost its seat: {reason}",
                    self.process.name()
                );
            }
            _ => {}
        }
        Ok(())
    }
}

impl Program for NeonPeer {
    fn handle(&mut self, cx: &mut Context<'_>, input: Input<'_>) -> Verdict {
        self.link.drive(cx, &mut *self.end, input);
        while let Some(event) = self.end.poll_event() {
            self.handle_event(cx, event)?;
        }
        Ok(())
    }

    fn poll_timeout(&self) -> Option<Time> {
        self.end.poll_timeout()
    }
}

impl Game for NeonPeer {
    fn perform(&mut self, cx: &mut Context<'_>, command: Command) {
        match command {
            Command::Chat(..) => {
                let rng = cx.rng();
                let to = rng.pick(&[EVERYONE, HOST, HOST, 2, 3, 4]);
                let (reliable, padding) =
                    (self.is_ours && rng.one_in(2), rng.pick(&[0, 0, 100, 1100]));
                self.send(cx.now, to, reliable, padding);
            }
            Command::Probe => self.send(cx.now, EVERYONE, false, 0),
            Command::Quit => self.end.close(cx.now),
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
