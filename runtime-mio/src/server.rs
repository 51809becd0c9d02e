//! The server's event loops, on threads.

use std::ops::ControlFlow;
use std::thread;
use std::time::{Duration, Instant};

use lanternfish_runtime::reactor::Ready;
use lanternfish_runtime::server::{self, Error, Handle, Settings, Worker};

use crate::MioReactor;

/// Starts a server on threads of its own.
///
/// ```
/// let mut settings = lanternfish_mio::Settings::default();
/// settings.udp.set_port(0);
/// settings.http.set_port(0);
/// let server = lanternfish_mio::spawn(settings)?;
/// println!("relaying on {}", server.udp_addr());
/// server.shut_down();
/// server.wait()?;
/// # Ok::<(), lanternfish_mio::ServerError>(())
/// ```
pub fn spawn(settings: Settings) -> Result<Handle, Error> {
    let (handle, workers) = server::start(settings, MioReactor::new)?;
    spawn_threads(workers)?;
    Ok(handle)
}

fn spawn_threads(workers: Vec<Worker<MioReactor>>) -> Result<(), Error> {
    for worker in workers {
        let mut event_loop = EventLoop::new(worker);
        let run = move || while event_loop.step(None) {};
        thread::Builder::new()
            .name("lanternfish".into())
            .spawn(run)?;
    }
    Ok(())
}

/// A server whose first worker runs on the caller's thread. Any others get threads.
pub struct LocalServer {
    handle: Handle,
    event_loop: Option<EventLoop>,
}

impl LocalServer {
    /// Binds the ports. Players are served from the first call to `run` or `poll`.
    pub fn bind(settings: Settings) -> Result<Self, Error> {
        let (handle, mut workers) = server::start(settings, MioReactor::new)?;
        spawn_threads(workers.split_off(1))?;
        let event_loop = workers.pop().map(EventLoop::new);
        Ok(Self { handle, event_loop })
    }

    /// The means to watch and stop the server.
    pub fn handle(&self) -> &Handle {
        &self.handle
    }

    /// Waits at most `timeout` for work, and does one turn of it. Returns false once the server has
    /// stopped.
    pub fn poll(&mut self, timeout: Option<Duration>) -> bool {
        self.event_loop.take_if(|it| !it.step(timeout));
        self.event_loop.is_some()
    }

    /// Serves until the server is stopped through its handle.
    pub fn run(mut self) -> Result<(), Error> {
        while self.poll(None) {}
        self.handle.wait()
    }
}

struct EventLoop {
    worker: Worker<MioReactor>,
    ready: Vec<Ready>,
    deadline: Option<Instant>,
}

impl EventLoop {
    fn new(worker: Worker<MioReactor>) -> Self {
        Self {
            worker,
            ready: Vec::new(),
            deadline: Some(Instant::now()),
        }
    }

    /// Returns whether there will be another.
    fn step(&mut self, longest: Option<Duration>) -> bool {
        let due = self.deadline.map(|at| at - Instant::now());
        let timeout = [due, longest].into_iter().flatten().min();
        if let Err(error) = self.worker.reactor().wait(timeout, &mut self.ready) {
            tracing::error!(%error, "cannot wait for sockets");
            return false;
        }
        let ControlFlow::Continue(deadline) = self.worker.turn(&self.ready) else {
            return false;
        };
        self.deadline = deadline;
        true
    }
}
