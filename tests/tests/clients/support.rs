//! Blocking stand-ins for both drivers' clients, and a NAT.

use std::io;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, OnceLock, mpsc};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use lanternfish_core::Transport;
use lanternfish_core::neon::{self, ClientConfig, Event, HOST, HostConfig};
use lanternfish_mio::{Address, MioReactor, Polled, Trust};
use lanternfish_runtime::client::{Connection, Entry, NeonConnection, RoomsConnection};
use lanternfish_tests::{Certificate, Driver, PATIENCE, Setup, TestServer};
use lanternfish_tokio::{Async, TokioReactor};
use tokio::runtime::{Builder, Runtime};

pub const GLANCE: Duration = Duration::from_millis(5);

pub enum Peer<M: Connection<Reactor = MioReactor>, T: Connection<Reactor = TokioReactor>> {
    Mio(Polled<M>),
    Tokio(Async<T>, Runtime),
}

pub type Neon<E> = Peer<NeonConnection<MioReactor, E>, NeonConnection<TokioReactor, E>>;
pub type Client = Neon<neon::Client>;
pub type Rooms = Peer<RoomsConnection<MioReactor>, RoomsConnection<TokioReactor>>;

/// Evaluates an expression on either driver's client.
macro_rules! either {
    ($player:expr, $it:ident => $body:expr) => {
        match $player {
            $crate::support::Peer::Mio($it) => $body,
            $crate::support::Peer::Tokio($it, _) => $body,
        }
    };
}
pub(crate) use either;

impl<M, T> Peer<M, T>
where
    M: Connection<Reactor = MioReactor>,
    T: Connection<Reactor = TokioReactor, Config = M::Config, Event = M::Event, Core = M::Core>,
    T: 'static,
{
    pub fn connect(driver: Driver, address: &Address, config: impl Into<M::Config>) -> Self {
        if driver == Driver::Mio {
            return Self::Mio(Polled::connect(address, config).unwrap());
        }
        let runtime = Builder::new_current_thread().enable_all().build().unwrap();
        let player = runtime.block_on(Async::connect(address, config)).unwrap();
        Self::Tokio(player, runtime)
    }

    pub fn next(&mut self, timeout: Duration) -> io::Result<Option<M::Event>> {
        match self {
            Self::Mio(player) => player.recv_timeout(timeout),
            Self::Tokio(player, runtime) => runtime.block_on(async {
                (tokio::time::timeout(timeout, player.recv()).await.ok()).transpose()
            }),
        }
    }

    /// Skips events until `pick` takes one.
    #[track_caller]
    pub fn until<V>(&mut self, mut pick: impl FnMut(M::Event) -> Option<V>) -> V {
        let deadline = Instant::now() + PATIENCE;
        loop {
            let event = self.next(deadline - Instant::now()).unwrap();
            if let Some(value) = pick(event.expect("the event did not come")) {
                return value;
            }
        }
    }

    /// Skips events until the error that ends them.
    #[track_caller]
    pub fn failure(&mut self) -> io::Error {
        loop {
            match self.next(PATIENCE) {
                Ok(event) => assert!(event.is_some(), "no error came"),
                Err(error) => return error,
            }
        }
    }

    pub fn request<V>(&mut self, request: impl FnOnce(&mut M::Core) -> V) -> V {
        either!(self, player => player.request(request))
    }

    pub fn close(self) {
        match self {
            Self::Mio(player) => player.close(),
            Self::Tokio(player, runtime) => runtime.block_on(player.close()),
        }
    }
}

impl Client {
    /// A client that has a seat.
    #[track_caller]
    pub fn seated(driver: Driver, address: &Address, entry: impl Into<Entry>) -> Self {
        let mut client = Self::connect(driver, address, entry);
        client.until_connected();
        client
    }

    #[track_caller]
    pub fn until_connected(&mut self) -> u8 {
        self.until(|event| match event {
            Event::Connected { id } => Some(id),
            _ => None,
        })
    }

    /// Sends a packet to an [`EchoHost`], and checks that the next to arrive is its copy.
    #[track_caller]
    pub fn echo(&mut self, sent: &[u8]) {
        either!(self, client => client.send(HOST, 0x10, sent)).unwrap();
        let received = self.until(|event| match event {
            Event::Packet { payload, .. } => Some(payload),
            _ => None,
        });
        assert!(received == sent);
    }
}

/// Settings for session 1.
pub fn named(name: &str) -> ClientConfig {
    ClientConfig::new(1, name)
}

/// A thread that repeats a step until it is dropped.
struct Background(Arc<AtomicBool>, Option<JoinHandle<()>>);

impl Background {
    fn spawn(mut step: impl FnMut() + Send + 'static) -> Self {
        let stop = Arc::new(AtomicBool::new(false));
        let stopped = stop.clone();
        let thread = thread::spawn(move || {
            while !stopped.load(SeqCst) {
                step();
            }
        });
        Self(stop, Some(thread))
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        self.0.store(true, SeqCst);
        let outcome = self.1.take().unwrap().join();
        assert!(outcome.is_ok() || thread::panicking());
    }
}

/// The host of session 1, which sends every packet back.
pub struct EchoHost {
    events: mpsc::Receiver<Event>,
    _thread: Background,
}

impl EchoHost {
    #[track_caller]
    pub fn start(driver: Driver, address: &Address) -> Self {
        let mut host = Neon::<neon::Host>::connect(driver, address, HostConfig::new(1));
        host.until(|event| (event == Event::Connected { id: HOST }).then_some(()));
        let (sender, events) = mpsc::channel();
        let _thread = Background::spawn(move || match host.next(GLANCE).unwrap() {
            Some(Event::Packet { from, payload, .. }) => {
                either!(&mut host, host => host.send(from, 0x10, &payload)).unwrap();
            }
            Some(event) => _ = sender.send(event),
            None => {}
        });
        Self { events, _thread }
    }

    /// Skips the host's events up to this one.
    #[track_caller]
    pub fn expect(&self, wanted: &Event) {
        while self.events.recv_timeout(PATIENCE).unwrap() != *wanted {}
    }
}

/// A server on which `transport` can be used.
pub fn server_for(setup: Setup, transport: Transport) -> TestServer {
    let identity = (transport.is_encrypted()).then(|| Certificate::generate().identity());
    setup.start_with(|settings| settings.identity = identity)
}

/// The server's address on `transport`, pinned if that is encrypted.
pub fn address_of(server: &TestServer, transport: Transport) -> Address {
    match transport {
        Transport::Udp | Transport::Dtls => address_at(server, transport, server.udp_addr()),
        _ => address_at(server, transport, server.http_addr()),
    }
}

pub fn address_at(server: &TestServer, transport: Transport, at: SocketAddr) -> Address {
    let address: Address = format!("{transport}://{at}").parse().unwrap();
    match server.fingerprint().filter(|_| transport.is_encrypted()) {
        Some(fingerprint) => address.trusting(Trust::pin(fingerprint)),
        None => address,
    }
}

/// Shows a server one UDP port, behind which is whichever client sent last.
pub struct Nat {
    pub inside: SocketAddr,
    pub state: Arc<NatState>,
    _thread: Background,
}

#[derive(Default)]
pub struct NatState {
    /// Nothing is forwarded until it is set.
    pub server: OnceLock<SocketAddr>,
    /// Set it to have the server shown a new port.
    pub rebind: AtomicBool,
    /// Every so many datagrams, one is lost: all at 1, and none at 0.
    pub lose_one_in: AtomicUsize,
    /// The longest datagram from the server.
    pub longest: AtomicUsize,
}

impl Nat {
    pub fn before(server: SocketAddr) -> Self {
        let nat = Self::unconnected();
        nat.state.server.set(server).unwrap();
        nat
    }

    pub fn unconnected() -> Self {
        let bind = |towards| {
            let socket = lanternfish_tests::socket_towards(towards);
            socket.set_nonblocking(true).unwrap();
            socket
        };
        let inner = bind(([127, 0, 0, 1], 0).into());
        let (mut outer, state) = (None, Arc::<NatState>::default());
        let (inside, shared) = (inner.local_addr().unwrap(), state.clone());
        let (mut client, mut count, mut buffer) = (inside, 0_usize, vec![0; 65_536]);
        let _thread = Background::spawn(move || {
            let Some(&server) = shared.server.get() else {
                return thread::sleep(GLANCE);
            };
            if shared.rebind.swap(false, SeqCst) {
                outer = Some(bind(server));
            }
            let outer = &*outer.get_or_insert_with(|| bind(server));
            let (length, socket, to) = if let Ok((length, from)) = inner.recv_from(&mut buffer) {
                client = from;
                (length, outer, server)
            } else if let Ok(length) = outer.recv(&mut buffer) {
                shared.longest.fetch_max(length, SeqCst);
                (length, &inner, client)
            } else {
                return thread::sleep(Duration::from_millis(1));
            };
            count += 1;
            if !count.is_multiple_of(shared.lose_one_in.load(SeqCst)) {
                socket.send_to(&buffer[..length], to).unwrap();
            }
        });
        Self {
            inside,
            state,
            _thread,
        }
    }
}
