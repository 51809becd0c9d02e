use std::io::Write;
use std::net::{SocketAddr, TcpStream, UdpSocket};
use std::ops::Deref;
use std::thread;

use lanternfish_runtime::server::{Count, Error, Handle, Settings};
use lanternfish_runtime::xdp::XdpMode;
use tokio::runtime::{Builder, Runtime};

use crate::place::Place;
use crate::{PATIENCE, Reply, socket_towards, wait_until};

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
    /// How to use AF_XDP, if at all.
    pub xdp: Option<XdpMode>,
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

/// Runs `test` through AF_XDP in each mode that veth has. With `LANTERNFISH_TEST_XDP` set, as by
/// `tests/xdp/run`, so do the functions above.
pub fn on_xdp(test: impl Fn(Setup) + Sync) {
    run(&xdp_setups(), test);
}

fn xdp_setups() -> [Setup; 2] {
    [(1, XdpMode::Generic), (3, XdpMode::Native)].map(|(workers, mode)| Setup {
        xdp: Some(mode),
        ..Setup::new(Driver::Mio, workers)
    })
}

fn drivers() -> Vec<Setup> {
    let with_workers = |driver| [1, 3].map(|workers| Setup::new(driver, workers));
    [Driver::Mio, Driver::Tokio].map(with_workers).concat()
}

/// Each thread is named for its setup, so a panic says which failed.
fn run(setups: &[Setup], test: impl Fn(Setup) + Sync) {
    let through_xdp = std::env::var_os("LANTERNFISH_TEST_XDP").map(|_| xdp_setups());
    thread::scope(|scope| {
        for &setup in through_xdp.as_ref().map_or(setups, |it| it) {
            let (thread, test) = (thread::Builder::new().name(format!("{setup:?}")), &test);
            let run = move || {
                Place::prepare(setup.xdp);
                test(setup);
            };
            thread.spawn_scoped(scope, run).unwrap();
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
            xdp: None,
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
        let place = Place::new(self.xdp, &mut settings);
        let runtime = (self.driver == Driver::Tokio).then(|| {
            let mut builder = Builder::new_multi_thread();
            builder.worker_threads(2).enable_all().build().unwrap()
        });
        let handle = place.run(|| match runtime.as_ref().map(Runtime::enter) {
            Some(_inside) => lanternfish_tokio::spawn(settings),
            None => lanternfish_mio::spawn(settings),
        })?;
        assert_eq!(handle.xdp_mode(), self.xdp);
        Ok(TestServer {
            handle,
            runtime,
            place,
        })
    }
}

/// A running server, which stops when dropped. It dereferences to its [`Handle`].
pub struct TestServer {
    handle: Handle,
    runtime: Option<Runtime>,
    place: Place,
}

impl TestServer {
    /// Where to send datagrams.
    pub fn udp_addr(&self) -> SocketAddr {
        self.place.dialable(self.handle.udp_addr())
    }

    /// The UDP port at the machine's first, second or third IPv4 address.
    pub fn udp_alias(&self, host: u8) -> SocketAddr {
        (self.place.ipv4(host), self.handle.udp_addr().port()).into()
    }

    /// The veth pair of a server that uses AF_XDP.
    #[cfg(target_os = "linux")]
    pub fn link(&self) -> &crate::network::Link {
        match &self.place {
            Place::Veth(link) => link,
            Place::Loopback => panic!("it is on loopback"),
        }
    }

    /// Where to connect.
    pub fn http_addr(&self) -> SocketAddr {
        self.place.dialable(self.handle.http_addr())
    }

    /// The WebSocket URL of `path`: `wss` if the server has a certificate.
    pub fn url(&self, path: &str) -> String {
        let scheme = self.fingerprint().map_or("ws", |_| "wss");
        format!("{scheme}://{}{path}", self.http_addr())
    }

    /// A blocking UDP socket, connected to the server, with room for a burst.
    pub fn udp_socket(&self) -> UdpSocket {
        let socket = socket_towards(self.udp_addr());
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
        if self.xdp_mode().is_some() && !thread::panicking() {
            let [all, xdp] =
                [Count::DatagramsReceived, Count::XdpReceived].map(|it| self.count(it));
            assert!(
                2 * xdp >= all,
                "only {xdp} of {all} datagrams came through AF_XDP"
            );
        }
    }
}
