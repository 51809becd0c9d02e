//! Takes a game's output to each recipient, by its transport.

use super::edge::{Connections, Cost, FanOut, NeonSockets};
use super::game::{GameContext, Output};
use super::messages::{Asker, ConnKey, Notice};
use super::{Action, Context, Event};
use crate::backend::Outcome;
use crate::cluster::NodeId;
use crate::{GameId, Peer};

/// The way to recipients whose sockets are not on this server.
pub(crate) trait RemoteOutput {
    /// Passes a notice on to those of `to` that are elsewhere, and returns what that costs.
    fn notify(&mut self, to: &[ConnKey], notice: &Notice<'_>) -> Cost;
    /// The same for a Neon packet. Returns the other recipients.
    fn send<'p>(&'p mut self, to: &'p [Peer], packet: &[u8]) -> &'p [Peer];
    /// A game for the store that the servers share.
    fn save(&mut self, id: GameId, game: Option<&[u8]>);
    /// The outcome of a call that another server passed on, or `None` if its game is not here.
    fn answer_call(&mut self, to: NodeId, id: u64, outcome: Option<&Outcome>);
}

/// All that belongs to this server's sockets.
pub(crate) struct Edge<'e> {
    pub connections: &'e mut Connections,
    pub fan_out: &'e mut FanOut,
    pub neon_sockets: &'e mut NeonSockets,
}

struct Delivery<'d, 'e, 'a, 'b, R> {
    cx: &'d mut Context<'a, 'b>,
    edge: &'d mut Edge<'e>,
    remote: Option<&'d mut R>,
}

impl Edge<'_> {
    #[inline]
    pub fn notify(&mut self, cx: &mut Context<'_, '_>, to: &[ConnKey], notice: Notice<'_>) {
        self.fan_out.deliver(cx, self.connections, to, notice);
    }

    #[inline]
    pub fn send_packet(&mut self, cx: &mut Context<'_, '_>, to: &[Peer], bytes: &[u8]) {
        if !to.is_empty() {
            (self.neon_sockets).divert(Action::Datagram { to, bytes }, cx.actions);
        }
    }

    /// Makes a call to the games, with their output going here and to `remote`.
    #[inline]
    pub fn with_games<T>(
        &mut self,
        cx: &mut Context<'_, '_>,
        remote: Option<&mut impl RemoteOutput>,
        call: impl FnOnce(&mut GameContext<'_>) -> T,
    ) -> T {
        let (now, config, clock) = (cx.now, cx.config, cx.clock);
        let out = &mut Delivery {
            cx,
            edge: self,
            remote,
        };
        call(&mut GameContext {
            now,
            config,
            clock,
            out,
        })
    }
}

impl<R: RemoteOutput> Output for Delivery<'_, '_, '_, '_, R> {
    fn notify(&mut self, to: &[ConnKey], notice: Notice<'_>) {
        if let Some(remote) = &mut self.remote {
            self.edge.connections.cost += remote.notify(to, &notice);
        }
        self.edge.notify(self.cx, to, notice);
    }

    fn send(&mut self, to: &[Peer], bytes: &[u8]) {
        let to = self.remote.as_mut().map_or(to, |it| it.send(to, bytes));
        self.edge.send_packet(self.cx, to, bytes);
    }

    fn save(&mut self, id: GameId, game: Option<&[u8]>) {
        match &mut self.remote {
            Some(remote) => remote.save(id, game),
            None => (self.cx.actions)(Action::Save { id, game }),
        }
    }

    fn answer(&mut self, to: Asker, outcome: Box<Outcome>) {
        match (to, &mut self.remote) {
            (Asker::Local(id), _) => (self.cx.actions)(Action::Answer { id, outcome }),
            (Asker::Remote(node, id), Some(remote)) => remote.answer_call(node, id, Some(&outcome)),
            (Asker::Remote(..), None) => {}
        }
    }

    fn report(&mut self, event: Event) {
        (self.cx.actions)(Action::Event(event));
    }
}
