use std::io::Write;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpStream, UdpSocket};
use std::ops::Deref;
use std::thread;

use lanternfish_runtime::server::{Count, Error, Handle, Settings};
use tokio::runtime::{Builder, Runtime};

use crate::{PATIENCE, Reply, wait_until};

/// tungstenite, on a blocking stream.
pub type WebSocket = tungstenite::WebSocket<TcpStream>;

/// An event loop.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Driver {
    /// `lanternfish-mio`.
    Mio,
    /// `lanternfish-tokio`.
    Tokio,
}

/// One way to run the server.
#[derive(Clone, Copy, Debug)]
pub struct Setup {
    /// The event loop.
    pub driver: Driver,
    /// How many of them.
    pub workers: usize,
    /// Whether to do without Linux's batched calls.
    pub portable_udp: bool,
}

/// Runs `test` on both drivers, with one worker and with several, all at once.
pub fn on_every_driver(test: impl Fn(Setup) + Sync) {
    run(&drivers(), test);
}

/// As [`on_every_driver`], and also on the portable UDP path.
pub fn on_every_udp_path(test: impl Fn(Setup) + Sync) {
    let portable = [Setup::new(Driver::Mio, 3), Setup::new(Driver::Tokio, 1)].map(|setup| Setup {
        portable_udp: true,
        ..setup
    });
    run(&[&drivers()[..], &portable].concat(), test);
}

fn drivers() -> Vec<Setup> {
    let with_workers = |driver| [1, 3].map(|workers| Setup::new(driver, workers));
    [Driver::Mio, Driver::Tokio].map(with_workers).concat()
}

/// Each thread is named for its setup, so a panic says which failed.
fn run(setups: &[Setup], test: impl Fn(Setup) + Sync) {
    thread::scope(|scope| {
        for &setup in setups {
            let (thread, test) = (thread::Builder::new().name(format!("{setup:?}")), &test);
            thread.spawn_scoped(scope, move || test(setup)).unwrap();
        }
    });
}

impl Setup {
    /// This driver with this many workers.
    pub fn new(driver: Driver, workers: usize) -> Self {
        Self {
            driver,
            workers,
            portable_udp: false,
        }
    }

    /// A server with the default settings, on free loopback ports.
    pub fn start(self) -> TestServer {
        self.start_with(|_| {})
    }

    /// As [`Setup::start`], with changes.
    pub fn start_with(self, change: impl FnOnce(&mut Settings)) -> TestServer {
        self.try_start(change).unwrap()
    }

    /// As [`Setup::start_with`], for a start that may fail.
    pub fn try_start(self, change: impl FnOnce(&mut Settings)) -> Result<TestServer, Error> {
        let mut settings = Settings::default();
        settings.udp.set_port(0);
        settings.http.set_port(0);
        settings.workers = self.workers;
        settings.portable_udp = self.portable_udp;
        change(&mut settings);
        let runtime = (self.driver == Driver::Tokio).then(|| {
            let mut builder = Builder::new_multi_thread();
            builder.worker_threads(2).enable_all().build().unwrap()
        });
        let handle = match runtime.as_ref().map(Runtime::enter) {
            Some(_inside) => lanternfish_tokio::spawn(settings),
            None => lanternfish_mio::spawn(settings),
        };
        handle.map(|handle| TestServer { handle, runtime })
    }
}

/// A running server, which stops when dropped. It dereferences to its [`Handle`].
pub struct TestServer {
    handle: Handle,
    runtime: Option<Runtime>,
}

impl TestServer {
    /// Where to send datagrams.
    pub fn udp_addr(&self) -> SocketAddr {
        dialable(self.handle.udp_addr())
    }

    /// Where to connect.
    pub fn http_addr(&self) -> SocketAddr {
        dialable(self.handle.http_addr())
    }

    /// The WebSocket URL of `path`: `wss` if the server has a certificate.
    pub fn url(&self, path: &str) -> String {
        let scheme = self.fingerprint().map_or("ws", |_| "wss");
        format!("{scheme}://{}{path}", self.http_addr())
    }

    /// A blocking UDP socket, connected to the server, with room for a burst.
    pub fn udp_socket(&self) -> UdpSocket {
        let socket = UdpSocket::bind((self.udp_addr().ip(), 0)).unwrap();
        socket.connect(self.udp_addr()).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        let _ = socket2::SockRef::from(&socket).set_recv_buffer_size(1 << 20);
        socket
    }

    /// A blocking connection to the server.
    pub fn tcp_stream(&self) -> TcpStream {
        let stream = TcpStream::connect(self.http_addr()).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream.set_write_timeout(Some(PATIENCE)).unwrap();
        stream.set_nodelay(true).unwrap();
        stream
    }

    /// A plain WebSocket on `path`.
    pub fn websocket(&self, path: &str) -> WebSocket {
        let url = format!("ws://{}{path}", self.http_addr());
        tungstenite::client(url, self.tcp_stream()).unwrap().0
    }

    /// Sends `request` as it is, and reads the response.
    pub fn request(&self, request: &str) -> Reply {
        let mut stream = self.tcp_stream();
        stream.write_all(request.as_bytes()).unwrap();
        Reply::read(&mut stream)
    }

    /// A plain GET.
    pub fn get(&self, path: &str) -> Reply {
        let host = self.http_addr();
        self.request(&format!("GET {path} HTTP/1.1\r\nHost: {host}\r\n\r\n"))
    }

    /// One of the driver's counts.
    pub fn count(&self, count: Count) -> u64 {
        self.counters().driver.get(count)
    }

    /// Waits until a count is at least `least`.
    #[track_caller]
    pub fn wait_for(&self, count: Count, least: u64) {
        let what = format!("{count} reaches {least}");
        wait_until(&what, || self.count(count) >= least);
    }
}

fn dialable(mut address: SocketAddr) -> SocketAddr {
    match address {
        _ if !address.ip().is_unspecified() => {}
        SocketAddr::V4(_) => address.set_ip(Ipv4Addr::LOCALHOST.into()),
        SocketAddr::V6(_) => address.set_ip(Ipv6Addr::LOCALHOST.into()),
    }
    address
}

impl Deref for TestServer {
    type Target = Handle;

    fn deref(&self) -> &Handle {
        &self.handle
    }
}

impl Drop for TestServer {
    /// A worker that panicked fails the test, whatever else the test saw.
    fn drop(&mut self) {
        self.shut_down();
        let outcome = (!thread::panicking()).then(|| self.wait());
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
        outcome.transpose().unwrap();
    }
}
