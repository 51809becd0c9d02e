//! The application's hold on a running server.

use std::convert::Infallible;
use std::fmt;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use lanternfish_core::neon::Inspected;
use lanternfish_core::{Config, Event, Server};

use super::counters::Counts;
use super::settings::read_files;
use super::{Count, Counters, Error, Events, Shared};
use crate::secure::{Fingerprint, Identity};
use crate::xdp::XdpMode;

/// Watches and controls a running server, from any thread or task. Dropping it stops nothing.
#[derive(Clone)]
pub struct Handle {
    pub(super) shared: Arc<Shared>,
    /// Disconnects when the last worker has closed its sockets.
    pub(super) stopped: flume::Receiver<Infallible>,
}

impl Handle {
    /// The address of the UDP port.
    pub fn udp_addr(&self) -> SocketAddr {
        self.shared.udp_address
    }

    /// The address of the TCP port.
    pub fn http_addr(&self) -> SocketAddr {
        self.shared.http_address
    }

    /// How AF_XDP runs, if the settings asked for it.
    pub fn xdp_mode(&self) -> Option<XdpMode> {
        self.shared.xdp_mode
    }

    /// What clients pin, if the server has a certificate.
    pub fn fingerprint(&self) -> Option<Fingerprint> {
        Some(self.shared.certificate()?.fingerprint())
    }

    /// The counters as they stand.
    pub fn counters(&self) -> Counters {
        let mut driver = Counts::sum(&self.shared.counts);
        driver.add(Count::EventsMissed, self.shared.hub.events_missed());
        let workers = self.shared.counts.iter();
        Counters {
            core: self.inspect(Server::counters),
            driver,
            buffered_bytes: workers.map(|it| it.buffered_bytes.load(Relaxed)).sum(),
            dtls: self.shared.dtls.as_ref().map(|dtls| dtls.counters()),
        }
    }

    /// Reads the core. All traffic waits meanwhile, and `read` must not use a handle.
    pub fn inspect<T>(&self, read: impl FnOnce(&Server) -> T) -> T {
        self.shared.hub.with_server(|server| read(server))
    }

    /// Shows each Neon packet to `filter` before it is acted on, and drops it if that returns false.
    /// All traffic waits while it runs, and it must not use a handle.
    pub fn set_packet_filter(&self, filter: impl FnMut(&Inspected<'_>) -> bool + Send + 'static) {
        (self.shared.hub).with_server(|server| server.set_packet_filter(filter));
    }

    /// Subscribes to the events from now on, other than those of [`Handle::room_events`].
    pub fn events(&self) -> Events {
        (self.shared.hub).subscribe(|event| !matches!(event, Event::Room(_)))
    }

    /// Subscribes to [`Event::Room`] alone, which has room codes and users. No flood of other
    /// events can crowd those out.
    pub fn room_events(&self) -> Events {
        (self.shared.hub).subscribe(|event| matches!(event, Event::Room(_)))
    }

    /// Takes the apps, the connect-token key and the certificate from `config` and the files that it
    /// names. Nobody is dropped. After an error nothing has changed.
    pub fn reload(&self, mut config: Config) -> Result<(), Error> {
        let identity = read_files(&mut config)?;
        if identity.is_some() && !self.shared.has_certificate {
            return Err(needs_restart());
        }
        (self.shared.hub).with_server(|server| server.reload(config))?;
        identity.map_or(Ok(()), |identity| self.set_identity(identity))
    }

    /// Replaces the certificate of a server that was started with one. Nobody is dropped.
    pub fn set_identity(&self, identity: Identity) -> Result<(), Error> {
        let dtls = (self.shared.dtls.as_ref()).filter(|_| self.shared.has_certificate);
        dtls.ok_or_else(needs_restart)?.set_identity(identity);
        self.shared.announce_udp_endpoint();
        Ok(())
    }

    /// Lets running games go on until they are empty or `server.drain_grace_secs` have passed, and
    /// then stops. Nothing new is created meanwhile, and `/readyz` fails.
    pub fn drain(&self) {
        self.shared.hub.command(Server::drain);
    }

    /// Tells every player that the server is going, and stops. With a store it first writes what has
    /// changed, and leaves the games for the next server.
    pub fn shut_down(&self) {
        self.shared.hub.command(Server::shut_down);
    }

    /// Blocks until the server has stopped and its ports are free.
    pub fn wait(&self) -> Result<(), Error> {
        let Err(_) = self.stopped.recv();
        self.shared.hub.outcome()
    }

    /// Completes when the server has stopped and its ports are free. It is safe to cancel.
    pub async fn stopped(&self) -> Result<(), Error> {
        let Err(_) = self.stopped.recv_async().await;
        self.shared.hub.outcome()
    }
}

fn needs_restart() -> Error {
    let problem = "a server that started without a certificate must restart to use one";
    Error::setting("security.transport.tls", problem)
}

impl fmt::Debug for Handle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Handle")
            .field("udp", &self.udp_addr())
            .field("http", &self.http_addr())
            .finish_non_exhaustive()
    }
}
