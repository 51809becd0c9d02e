//! The [`Reactor`] on tokio. Each socket has a waker that puts its token in a queue, so one task
//! serves any number of sockets and looks only at those that are ready.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::io;
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::time::Instant;

use lanternfish_runtime::reactor::{Direction, Progress, Reactor, Ready, Source, Token};
use parking_lot::Mutex;
use socket2::SockRef;
use tokio::io::Interest;
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Handle;
use tokio::time::Sleep;

const REPORTS_PER_WAIT: usize = 1024;

/// Tokio's own UDP socket also asks for writability, which wakes the runtime after every send.
#[cfg(unix)]
type UdpSocket = tokio::io::unix::AsyncFd<std::net::UdpSocket>;
#[cfg(not(unix))]
type UdpSocket = tokio::net::UdpSocket;

/// A set of sockets that one task waits on.
#[derive(Debug)]
pub struct TokioReactor {
    runtime: Handle,
    queue: Arc<Queue>,
    timer: Pin<Box<Sleep>>,
}

/// A socket that a [`TokioReactor`] watches.
#[derive(Debug)]
pub struct TokioSocket {
    kind: Kind,
    token: Token,
    on_readable: Waker,
}

#[derive(Debug)]
enum Kind {
    Udp(UdpSocket),
    Listener(TcpListener),
    Stream(TcpStream),
}

#[derive(Debug, Default)]
struct Queue(Mutex<Queued>);

#[derive(Debug, Default)]
struct Queued {
    ready: VecDeque<Ready>,
    woken: bool,
    task: Option<Waker>,
}

impl Queue {
    fn push(&self, ready: Option<Ready>) {
        let mut queued = self.0.lock();
        queued.ready.extend(ready);
        queued.woken = true;
        let task = queued.task.take();
        drop(queued);
        if let Some(task) = task {
            task.wake();
        }
    }

    fn waker(self: &Arc<Self>, ready: Option<Ready>) -> Waker {
        let queue = Arc::clone(self);
        Arc::new(Report { queue, ready }).into()
    }
}

struct Report {
    queue: Arc<Queue>,
    ready: Option<Ready>,
}

impl Wake for Report {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.queue.push(self.ready);
    }
}

impl TokioReactor {
    /// An empty set, on the current runtime.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime that has I/O and time enabled.
    #[expect(clippy::new_without_default, reason = "it needs a runtime")]
    pub fn new() -> Self {
        Self {
            runtime: Handle::current(),
            queue: Arc::default(),
            timer: Box::pin(tokio::time::sleep_until(tokio::time::Instant::now())),
        }
    }

    /// Waits until a socket is ready, the waker is used or `deadline` passes, and replaces the
    /// contents of `ready`. Other tasks always get a turn first. Cancelling it loses nothing.
    pub async fn wait(&mut self, deadline: Option<Instant>, ready: &mut Vec<Ready>) {
        ready.clear();
        let overdue = deadline.is_some_and(|deadline| deadline <= Instant::now());
        if overdue || self.queue.0.lock().woken {
            tokio::task::yield_now().await;
        } else {
            poll_fn(|cx| self.poll_wait(cx, deadline)).await;
        }
        self.queue.0.lock().task = None;
        self.take_reports(ready);
    }

    /// As [`TokioReactor::wait`], for a caller that must not borrow the reactor while it waits.
    pub(crate) fn poll_reports(
        &mut self,
        cx: &mut Context<'_>,
        deadline: Option<Instant>,
        ready: &mut Vec<Ready>,
    ) -> Poll<()> {
        if deadline.is_none_or(|deadline| Instant::now() < deadline) {
            std::task::ready!(self.poll_wait(cx, deadline));
        }
        self.take_reports(ready);
        Poll::Ready(())
    }

    pub(crate) fn take_reports(&mut self, ready: &mut Vec<Ready>) {
        let mut queued = self.queue.0.lock();
        let taken = queued.ready.len().min(REPORTS_PER_WAIT);
        ready.extend(queued.ready.drain(..taken));
        queued.woken = !queued.ready.is_empty();
    }

    fn poll_wait(&mut self, cx: &mut Context<'_>, deadline: Option<Instant>) -> Poll<()> {
        let mut queued = self.queue.0.lock();
        if queued.woken {
            return Poll::Ready(());
        }
        queued.task = Some(cx.waker().clone());
        drop(queued);
        let Some(deadline) = deadline else {
            return Poll::Pending;
        };
        if self.timer.deadline() != deadline.into() {
            self.timer.as_mut().reset(deadline.into());
        }
        self.timer.as_mut().poll(cx)
    }

    /// Has the socket reported when tokio finds it ready, or at once if tokio thinks it is.
    fn watch(&self, socket: &TokioSocket, direction: Direction) {
        let cx = &mut Context::from_waker(&socket.on_readable);
        let is_ready = match (&socket.kind, direction) {
            (Kind::Stream(stream), Direction::Read) => stream.poll_read_ready(cx).is_ready(),
            (Kind::Stream(stream), Direction::Write) => {
                let waker = self.queue.waker(Some(Ready::new(socket.token, direction)));
                let cx = &mut Context::from_waker(&waker);
                stream.poll_write_ready(cx).is_ready()
            }
            #[cfg(unix)]
            (Kind::Udp(udp), Direction::Read) => udp.poll_read_ready(cx).is_ready(),
            #[cfg(not(unix))]
            (Kind::Udp(udp), Direction::Read) => udp.poll_recv_ready(cx).is_ready(),
            // Only accepting can watch a listener.
            (Kind::Listener(_), Direction::Read) => true,
            (Kind::Udp(_) | Kind::Listener(_), Direction::Write) => false,
        };
        if is_ready {
            self.queue.push(Some(Ready::new(socket.token, direction)));
        }
    }
}

impl Reactor for TokioReactor {
    type Socket = TokioSocket;

    fn register(&mut self, source: Source, token: Token) -> io::Result<TokioSocket> {
        let _inside = self.runtime.enter();
        let kind = match source {
            #[cfg(unix)]
            #[expect(
                deprecated,
                reason = "it is sound for a socket that owns its descriptor"
            )]
            Source::Udp(udp) => Kind::Udp(UdpSocket::with_interest(udp, Interest::READABLE)?),
            #[cfg(not(unix))]
            Source::Udp(udp) => Kind::Udp(UdpSocket::from_std(udp)?),
            Source::Listener(listener) => Kind::Listener(TcpListener::from_std(listener)?),
            Source::Stream(stream) => Kind::Stream(TcpStream::from_std(stream)?),
        };
        let socket = TokioSocket {
            kind,
            token,
            on_readable: self.queue.waker(Some(Ready::new(token, Direction::Read))),
        };
        self.watch(&socket, Direction::Read);
        self.watch(&socket, Direction::Write);
        Ok(socket)
    }

    fn release(&mut self, socket: TokioSocket) -> io::Result<std::net::TcpStream> {
        match socket.kind {
            Kind::Stream(stream) => stream.into_std(),
            _ => Err(io::ErrorKind::InvalidInput.into()),
        }
    }

    fn accept(
        &mut self,
        socket: &mut TokioSocket,
    ) -> io::Result<(std::net::TcpStream, SocketAddr)> {
        let Kind::Listener(listener) = &socket.kind else {
            return Err(io::ErrorKind::InvalidInput.into());
        };
        let cx = &mut Context::from_waker(&socket.on_readable);
        let Poll::Ready(accepted) = listener.poll_accept(cx) else {
            return Err(io::ErrorKind::WouldBlock.into());
        };
        let (stream, remote) = accepted?;
        socket.on_readable.wake_by_ref();
        Ok((stream.into_std()?, remote))
    }

    fn try_io<T>(
        &mut self,
        socket: &mut TokioSocket,
        direction: Direction,
        operation: impl FnOnce(SockRef<'_>) -> io::Result<Progress<T>>,
    ) -> io::Result<T> {
        let (mut operation, mut outcome) = (Some(operation), None);
        let mut run = || {
            if let Some(operation) = operation.take() {
                outcome = Some(Progress::split(operation(Self::socket(socket))));
            }
            match outcome {
                Some((_, true)) => Err(io::Error::from(io::ErrorKind::WouldBlock)),
                _ => Ok(()),
            }
        };
        let interest = match direction {
            Direction::Read => Interest::READABLE,
            Direction::Write => Interest::WRITABLE,
        };
        // Tokio forgets a socket's readiness on `WouldBlock`, unless it has been renewed meanwhile.
        let _ = match &socket.kind {
            Kind::Stream(stream) => stream.try_io(interest, &mut run),
            #[cfg(unix)]
            Kind::Udp(udp) => udp.try_io(interest, |_| run()),
            #[cfg(not(unix))]
            Kind::Udp(udp) => udp.try_io(interest, &mut run),
            Kind::Listener(_) => Ok(()),
        };
        // It skips the operation on a socket that it does not yet know to be ready.
        let exhausted = run().is_err();
        if exhausted || direction == Direction::Read {
            self.watch(socket, direction);
        }
        outcome.expect("the operation has run").0
    }

    fn socket(socket: &TokioSocket) -> SockRef<'_> {
        match &socket.kind {
            Kind::Udp(udp) => udp.into(),
            Kind::Listener(listener) => listener.into(),
            Kind::Stream(stream) => stream.into(),
        }
    }

    fn waker(&self) -> Waker {
        self.queue.waker(None)
    }
}
