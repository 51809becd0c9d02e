use std::net::SocketAddr;

use anyhow::Result;
use lanternfish_core::Frame;
use lanternfish_load::{Context, Payload, Player, Seat};
use lanternfish_mio::{Address, MioReactor};
use lanternfish_runtime::client::WebSocketLink;
use lanternfish_runtime::reactor::Ready;

/// A player of `pubsub.js`, which names its room in the query.
pub struct Subscriber(WebSocketLink<MioReactor>);

impl Player for Subscriber {
    type Server = SocketAddr;
    type Id = ();

    fn connect(
        cx: &mut Context,
        server: &SocketAddr,
        seat: Seat,
        _: Option<&Self>,
    ) -> Result<Self> {
        let address: Address = format!("ws://{server}?{}", seat.room).parse()?;
        Ok(Self(WebSocketLink::dial(
            cx,
            &address.resolve_rooms()?,
            seat.token,
        )?))
    }

    fn id(&self) -> Option<()> {
        self.0.is_open().then_some(())
    }

    fn send(&mut self, cx: &mut Context, _: Option<()>, payload: &Payload) -> Result<()> {
        self.0.queue(cx, Frame::Text(payload.json()));
        Ok(self.0.flush(cx)?)
    }

    fn handle_ready(
        &mut self,
        cx: &mut Context,
        ready: Ready,
        mut deliver: impl FnMut(&[u8]),
    ) -> Result<()> {
        Ok(self
            .0
            .handle_ready(cx, ready, |frame| deliver(frame.payload()))?)
    }
}
