//! One turn of one event loop.

use std::convert::Infallible;
use std::io;
use std::net::TcpListener;
use std::ops::ControlFlow;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use lanternfish_core::Time;

use super::connection::LINGER;
use super::connections::Connections;
use super::hub::Status;
use super::inbox::Inbox;
use super::listener::Listener;
use super::mailbox::Mailbox;
use super::{Count, Handle, Shared, datagrams};
use crate::reactor::{Direction, Progress, Reactor, Ready, Source, Token};
use crate::udp::{Datagrams, UdpPort};
use crate::xdp::XdpQueues;

/// A connection's token is its slot.
const UDP: Token = Token(usize::MAX - 1);
const LISTENER: Token = Token(usize::MAX - 2);
/// The first AF_XDP queue's token. The others follow.
const QUEUES: usize = usize::MAX / 2;
/// How soon to offer an interface again what it had no room for.
const XDP_RETRY: Duration = Duration::from_millis(1);
/// How long close frames may take to leave when players are waiting for the next server.
const RESTART_LINGER: Duration = Duration::from_millis(100);
/// From this many datagrams, [`Reactor::send_burst`] saves more than it costs.
const BURST: usize = 16;
/// However many requests and floods are waiting, a turn serves this many and goes back to the games.
const QUEUED_READS_IN_A_TURN: usize = 128;

/// One of a server's event loops. A driver alternates [`Worker::turn`] with a wait on
/// [`Worker::reactor`]. Dropping a worker before its last turn stops the whole server.
pub struct Worker<R: Reactor> {
    index: usize,
    handle: Handle,
    inbox: Inbox,
    sockets: Sockets<R>,
    /// Once the server has ended, when the last close frames are given up.
    stop_at: Option<Time>,
    /// Dropped after the sockets, which tells waiting handles that the ports are free.
    _running: flume::Sender<Infallible>,
}

struct Sockets<R: Reactor> {
    reactor: R,
    port: UdpPort,
    /// The reactor's copy of the port's socket.
    watched_port: Option<R::Socket>,
    /// The reactor's copies of the port's AF_XDP sockets.
    watched_queues: Vec<R::Socket>,
    listener: Option<Listener<R>>,
    connections: Connections<R>,
    mailbox: Mailbox,
    replies: Datagrams,
}

/// What the parts of a worker share during a turn.
pub(super) struct Context<'a> {
    pub worker: usize,
    pub handle: &'a Handle,
    pub inbox: &'a mut Inbox,
    pub now: Time,
}

impl<'a> Context<'a> {
    pub fn shared(&self) -> &'a Shared {
        &self.handle.shared
    }

    pub fn count(&self, count: Count, amount: usize) {
        self.shared().counts[self.worker].add(count, amount);
    }
}

impl<R: Reactor> Worker<R> {
    pub(super) fn new(
        index: usize,
        handle: Handle,
        mut reactor: R,
        port: UdpPort,
        listener: Option<TcpListener>,
        running: flume::Sender<Infallible>,
    ) -> io::Result<Self> {
        let watch = || reactor.register(Source::Udp(port.socket().try_clone()?), UDP);
        let watched_port = (index == 0 || UdpPort::IS_SHARED_OUT).then(watch);
        let queues = port
            .xdp
            .as_ref()
            .map_or(Ok(Vec::new()), XdpQueues::sockets)?;
        let watch = |(queue, token)| reactor.register(Source::Udp(queue), Token(token));
        let watched_queues = queues.into_iter().zip(QUEUES..).map(watch);
        let watched_queues = watched_queues.collect::<io::Result<_>>()?;
        let listener = listener.map(|it| reactor.register(Source::Listener(it), LISTENER));
        let workers = handle.shared.counts.len();
        let connections = handle.inspect(|server| Connections::new(server.config(), workers));
        Ok(Self {
            index,
            handle,
            inbox: Inbox::default(),
            sockets: Sockets {
                reactor,
                port,
                watched_port: watched_port.transpose()?,
                watched_queues,
                listener: listener.transpose()?.map(Listener::new),
                connections,
                mailbox: Mailbox::default(),
                replies: Datagrams::default(),
            },
            stop_at: None,
            _running: running,
        })
    }

    /// What to wait on between turns.
    pub fn reactor(&mut self) -> &mut R {
        &mut self.sockets.reactor
    }

    /// Serves the sockets that are `ready` and whatever is due. Continues with the time by which the
    /// next turn is needed, or breaks when the server has stopped.
    pub fn turn(&mut self, ready: &[Ready]) -> ControlFlow<(), Option<Instant>> {
        let (sockets, shared) = (&mut self.sockets, &*self.handle.shared);
        let started = shared.hub.now();
        let cx = &mut Context {
            worker: self.index,
            handle: &self.handle,
            inbox: &mut self.inbox,
            now: started,
        };
        sockets.read(cx, ready);
        let status = sockets.exchange(cx);
        let dtls_deadline = shared.dtls.as_ref().and_then(|dtls| {
            dtls.handle_timeout(started);
            dtls.poll_timeout()
        });
        if status.has_ended && self.stop_at.is_none() {
            let keeps_games = self.handle.inspect(|it| it.counters().store.is_some());
            self.stop_at = Some(started + if keeps_games { RESTART_LINGER } else { LINGER });
            sockets.listener = None;
            sockets.connections.keep_only_closing(cx);
        }
        let has_unsent = sockets.port.xdp.as_mut().is_some_and(|xdp| !xdp.flush());
        let ended = shared.hub.now();
        let buffered_bytes = &shared.counts[self.index].buffered_bytes;
        buffered_bytes.store(sockets.connections.buffered_bytes() as u64, Relaxed);
        cx.count(Count::Turns, 1);
        cx.count(Count::BusyNanoseconds, ended.since(started).as_nanos() as _);
        if (self.stop_at).is_some_and(|at| at <= ended || sockets.connections.is_empty()) {
            return ControlFlow::Break(());
        }
        let deadline = Time::earliest([
            // Writing may have found sockets blocked, which the core must hear at once.
            (!cx.inbox.is_empty()).then_some(ended),
            has_unsent.then(|| ended + XDP_RETRY),
            status.deadline,
            dtls_deadline,
            sockets.connections.deadline(),
            sockets.listener.as_ref().and_then(|it| it.paused_until),
            self.stop_at,
        ]);
        ControlFlow::Continue(deadline.and_then(|deadline| shared.hub.instant(deadline)))
    }
}

impl<R: Reactor> Drop for Worker<R> {
    fn drop(&mut self) {
        self.handle.shared.handshakes.stop();
        self.handle.shared.hub.leave(self.index);
    }
}

impl<R: Reactor> Sockets<R> {
    fn read(&mut self, cx: &mut Context<'_>, ready: &[Ready]) {
        let mut has_backlog = false;
        for &ready in ready {
            self.make_room(cx);
            match ready.token {
                UDP => {
                    // Queues first, so that a large datagram does not overtake earlier small ones.
                    (0..self.watched_queues.len()).for_each(|it| self.receive(cx, Some(it)));
                    self.receive(cx, None);
                }
                LISTENER => has_backlog = true,
                Token(token @ QUEUES..) => self.receive(cx, Some(token - QUEUES)),
                _ => (self.connections).handle_ready(&mut self.reactor, cx, ready),
            }
        }
        for _ in 0..self.connections.queued_reads().min(QUEUED_READS_IN_A_TURN) {
            self.make_room(cx);
            self.connections.read_queued(&mut self.reactor, cx);
        }
        if let Some(listener) = &mut self.listener {
            listener.accept(&mut self.reactor, cx, has_backlog);
        }
        self.connections.expire(cx);
    }

    /// Keeps what one turn holds bounded, however many sockets it reads.
    #[inline]
    fn make_room(&mut self, cx: &mut Context<'_>) {
        if cx.inbox.is_full() {
            self.exchange(cx);
            cx.now = cx.shared().hub.now();
        }
        self.connections.enforce_memory_limits(cx);
    }

    /// Reads an AF_XDP queue, or else the socket.
    fn receive(&mut self, cx: &mut Context<'_>, queue: Option<usize>) {
        let watched_queue = queue.map(|queue| &mut self.watched_queues[queue]);
        let Some(watched) = watched_queue.or(self.watched_port.as_mut()) else {
            return;
        };
        let _ = self.reactor.try_io(watched, Direction::Read, |_| {
            let exhausted = datagrams::receive(&mut self.port, queue, cx, &mut self.replies);
            Ok(Progress {
                value: (),
                exhausted,
            })
        });
        datagrams::send(&mut self.port, cx, &mut self.replies);
    }

    /// Trades the inbox for mail, and carries that out.
    fn exchange(&mut self, cx: &mut Context<'_>) -> Status {
        let hub = &cx.shared().hub;
        let status = hub.exchange(cx.worker, cx.inbox, &mut self.mailbox);
        if let Some(xdp) = &self.port.xdp {
            xdp.learn(&mut cx.inbox.arrivals);
        }
        let is_burst = self.mailbox.plain.len() + self.mailbox.for_dtls.len() >= BURST;
        let mut send = || datagrams::send_mail(&mut self.port, cx, &mut self.mailbox);
        match self.watched_port.as_mut().filter(|_| is_burst) {
            Some(watched) => self.reactor.send_burst(watched, send),
            None => send(),
        }
        (self.connections).flush(&mut self.reactor, cx, &mut self.mailbox.writes);
        for conn in self.mailbox.handshake_steps.drain(..) {
            (self.connections).finish_handshake_step(&mut self.reactor, cx, conn);
        }
        for (conn, is_paused) in self.mailbox.pauses.drain(..) {
            self.connections.set_paused(cx, conn, is_paused);
        }
        self.connections.enforce_memory_limits(cx);
        for accepted in self.mailbox.accepted.drain(..) {
            self.connections.adopt(&mut self.reactor, cx, accepted);
        }
        status
    }
}
