use std::net::SocketAddr;

use anyhow::Result;
use lanternfish_load::{Context, Payload, Plan, Player, Seat};
use lanternfish_runtime::reactor::Ready;

use super::Datagrams;
use crate::bare::EVERYONE;

const HEADER: usize = 8;

/// A player of the bare loop. It is seated once a packet to itself has come back.
pub struct BarePlayer {
    link: Datagrams,
    number: u32,
    is_seated: bool,
}

impl Player for BarePlayer {
    type Server = (SocketAddr, Plan);
    type Id = u32;

    fn connect(
        cx: &mut Context,
        &(address, plan): &Self::Server,
        seat: Seat,
        _: Option<&Self>,
    ) -> Result<Self> {
        let number = (seat.room * (plan.players + plan.spectators) + seat.position) as u32;
        let socket = Datagrams::dial(address)?;
        let mut link = Datagrams::watch(cx, socket, seat.token, HEADER + plan.size)?;
        link.send(&[&number.to_le_bytes(), &number.to_le_bytes()])?;
        Ok(Self {
            link,
            number,
            is_seated: false,
        })
    }

    fn id(&self) -> Option<u32> {
        self.is_seated.then_some(self.number)
    }

    fn send(&mut self, _: &mut Context, to: Option<u32>, payload: &Payload) -> Result<()> {
        let [from, to] = [self.number, to.unwrap_or(EVERYONE)].map(u32::to_le_bytes);
        self.link.send(&[&from, &to, payload.json().as_bytes()])
    }

    fn handle_ready(
        &mut self,
        cx: &mut Context,
        _: Ready,
        mut deliver: impl FnMut(&[u8]),
    ) -> Result<()> {
        self.link.read(cx, |packet| {
            self.is_seated = true;
            deliver(&packet[HEADER..]);
        })
    }
}
