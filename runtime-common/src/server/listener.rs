//! The TCP port. The first worker accepts, and deals the connections out in turn.

use std::io::{self, ErrorKind};
use std::net::{SocketAddr, TcpListener};
use std::time::Duration;

use lanternfish_core::Time;
use socket2::Type;

use super::Count;
use super::worker::Context;
use crate::reactor::Reactor;

/// The system lowers this to its own limit.
const BACKLOG: i32 = 65_535;
const ACCEPTS_IN_A_TURN: usize = 64;
/// How long clients wait in the backlog after the system ran out of something.
const PAUSE: Duration = Duration::from_millis(100);

pub(super) fn bind(address: SocketAddr, send_buffer: usize) -> io::Result<TcpListener> {
    let socket = crate::server_socket(address, Type::STREAM)?;
    // It lets a restart have the port at once; on Windows it would let another program have it too.
    socket.set_reuse_address(cfg!(unix))?;
    if send_buffer > 0 {
        // Connections inherit it. A small one shows early that a reader has fallen behind.
        socket.set_send_buffer_size(send_buffer)?;
    }
    socket.bind(&address.into())?;
    socket.listen(BACKLOG)?;
    Ok(socket.into())
}

pub(super) struct Listener<R: Reactor> {
    socket: R::Socket,
    next_worker: usize,
    pub paused_until: Option<Time>,
}

impl<R: Reactor> Listener<R> {
    pub fn new(socket: R::Socket) -> Self {
        Self {
            socket,
            next_worker: 0,
            paused_until: None,
        }
    }

    /// Accepts if the port was reported, or a pause has ended.
    pub fn accept(&mut self, reactor: &mut R, cx: &Context<'_>, was_reported: bool) {
        if !self.paused_until.map_or(was_reported, |at| at <= cx.now) {
            return;
        }
        self.paused_until = None;
        for _ in 0..ACCEPTS_IN_A_TURN {
            match reactor.accept(&mut self.socket) {
                Ok(accepted) => {
                    cx.count(Count::Accepted, 1);
                    cx.shared()
                        .hub
                        .add_mail(self.next_worker, |it| it.accepted.push(accepted));
                    self.next_worker = (self.next_worker + 1) % cx.shared().counts.len();
                }
                Err(error) if error.kind() == ErrorKind::WouldBlock => return,
                Err(error) if is_one_clients(&error) => {
                    // The reactor will not report the rest of the backlog, should this be the last.
                    self.paused_until = Some(cx.now);
                }
                Err(error) => {
                    tracing::warn!(%error, "cannot accept connections for now; check `ulimit -n`");
                    cx.count(Count::AcceptErrors, 1);
                    self.paused_until = Some(cx.now + PAUSE);
                    return;
                }
            }
        }
    }
}

fn is_one_clients(error: &io::Error) -> bool {
    use ErrorKind::{ConnectionAborted, ConnectionReset, Interrupted};
    matches!(
        error.kind(),
        ConnectionAborted | ConnectionReset | Interrupted
    )
}
