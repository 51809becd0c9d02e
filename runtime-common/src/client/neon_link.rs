use std::io;

use lanternfish_core::{Frame, Time};

use super::datagram::DatagramLink;
use super::{Context, Remote, WebSocketLink};
use crate::reactor::{Reactor, Ready, Token};

/// One path to a Neon relay, over UDP, DTLS or a WebSocket. Only the relay's packets arrive on it,
/// and any packet may be lost.
///
/// Any error ends it: drop it then. For a new path, on any transport, dial another.
pub struct NeonLink<R: Reactor>(Kind<R>);

enum Kind<R: Reactor> {
    Datagram(DatagramLink<R>),
    WebSocket(WebSocketLink<R>),
}

impl<R: Reactor> NeonLink<R> {
    /// Opens a new socket, which the reactor will report as `token`.
    pub fn dial(cx: &mut Context<R>, remote: &Remote, token: Token) -> io::Result<Self> {
        Ok(Self(match remote.is_websocket() {
            true => Kind::WebSocket(WebSocketLink::dial(cx, remote, token)?),
            false => Kind::Datagram(DatagramLink::dial(cx, remote, token)?),
        }))
    }

    /// Whether its handshakes have ended. The first few packets sent before then wait for that.
    pub fn is_ready(&self) -> bool {
        match &self.0 {
            Kind::Datagram(link) => link.is_ready(),
            Kind::WebSocket(link) => link.is_open(),
        }
    }

    /// Sends a packet, at the latest with the next [`NeonLink::flush`].
    pub fn send(&mut self, cx: &mut Context<R>, packet: &[u8]) -> io::Result<()> {
        match &mut self.0 {
            Kind::Datagram(link) => return link.send(cx, packet),
            Kind::WebSocket(link) if link.is_behind() => {}
            Kind::WebSocket(link) => link.queue(cx, Frame::Binary(packet)),
        }
        Ok(())
    }

    /// Ends a run of sends.
    pub fn flush(&mut self, cx: &mut Context<R>) -> io::Result<()> {
        match &mut self.0 {
            Kind::Datagram(_) => Ok(()),
            Kind::WebSocket(link) => link.flush(cx),
        }
    }

    /// Acts on a report of its socket, and passes each packet that arrived to `deliver`.
    pub fn handle_ready(
        &mut self,
        cx: &mut Context<R>,
        ready: Ready,
        mut deliver: impl FnMut(&[u8]),
    ) -> io::Result<()> {
        match &mut self.0 {
            Kind::Datagram(link) => link.read(cx, deliver),
            Kind::WebSocket(link) => link.handle_ready(cx, ready, |frame| {
                if let Frame::Binary(packet) = frame {
                    deliver(packet);
                }
            }),
        }
    }

    /// When to call [`NeonLink::handle_timeout`].
    pub fn poll_timeout(&self) -> Option<Time> {
        match &self.0 {
            Kind::Datagram(link) => link.poll_timeout(),
            Kind::WebSocket(link) => link.poll_timeout(),
        }
    }

    /// Repeats a handshake, or tries the relay's next address. Does nothing if early.
    pub fn handle_timeout(&mut self, cx: &mut Context<R>) -> io::Result<()> {
        match &mut self.0 {
            Kind::Datagram(link) => link.handle_timeout(cx),
            Kind::WebSocket(link) => link.handle_timeout(cx),
        }
    }

    /// Tells the relay that this path ends. A WebSocket is returned: serve it until it ends, to be
    /// sure that all has arrived.
    pub fn close(mut self, cx: &mut Context<R>) -> Option<Self> {
        match &mut self.0 {
            Kind::Datagram(link) => {
                link.close();
                None
            }
            Kind::WebSocket(link) => (link.is_open() && link.close(cx).is_ok()).then_some(self),
        }
    }
}
