//! The server's I/O, for any [`Reactor`].
//!
//! Each [`Worker`] has a UDP socket and a share of the TCP connections. In each turn it reads,
//! decrypts and decodes what is ready; locks the one core, feeds it that batch and collects its
//! mailbox; then encrypts and writes. The core's output goes into mailboxes under the lock, and only
//! a connection's own worker writes to it, so order holds from each sender to each recipient.
//! TLS and DTLS handshakes run on other threads, and answer through the same mailboxes.

mod backend;
mod broker;
mod connection;
mod connections;
mod counters;
mod datagrams;
mod events;
mod handle;
mod handoff;
mod handshakes;
mod hub;
mod inbox;
mod listener;
mod mailbox;
mod memory;
mod ring;
mod settings;
#[cfg(feature = "state")]
mod state_folder;
mod store;
mod worker;

pub use broker::Broker;
pub use counters::{Count, Counters};
pub use events::Events;
pub use handle::Handle;
pub use handoff::{Claim, Detached, Handoff};
pub use settings::{Error, MAX_WORKERS, Routes, Settings};
#[cfg(feature = "state")]
pub use state_folder::StateFolder;
pub use store::{Change, Store};
pub use worker::Worker;

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use lanternfish_core::{Config, UdpEndpoint};

use crate::http::Site;
use crate::reactor::Reactor;
use crate::secure::{DtlsLimits, DtlsServer, Identity};
use crate::udp::UdpPort;
use crate::xdp::{self, XdpMode};
use counters::Counts;
use handshakes::Handshakes;
use hub::Hub;

/// What the workers and handles of one server share.
struct Shared {
    hub: Hub,
    /// Present with a certificate, and also behind a proxy, where it has a key of its own making.
    dtls: Option<DtlsServer>,
    has_certificate: bool,
    handshakes: Handshakes,
    site: Site,
    routes: Option<Routes>,
    handoff: Option<Handoff>,
    /// One for each worker.
    counts: Box<[Counts]>,
    udp_address: SocketAddr,
    xdp_mode: Option<XdpMode>,
    http_address: SocketAddr,
    udp_endpoint: UdpEndpoint,
    request_timeout: Duration,
    max_connections_per_ip: usize,
    proxy_protocol: bool,
}

impl Shared {
    /// The certificate that the operator gave.
    fn certificate(&self) -> Option<Identity> {
        let dtls = self.dtls.as_ref().filter(|_| self.has_certificate);
        dtls.map(DtlsServer::identity)
    }

    /// Tells the core how players reach the UDP port, and which certificate they will find there.
    fn announce_udp_endpoint(&self) {
        let identity = self.dtls.as_ref().map(DtlsServer::identity);
        let endpoint = UdpEndpoint {
            certificate_sha256: identity.map(|identity| identity.fingerprint().into()),
            ..self.udp_endpoint.clone()
        };
        (self.hub).with_server(|server| server.set_udp_endpoint(endpoint));
    }
}

/// Room for each Neon peer and its successor, for longer than the relay waits for either.
fn dtls_limits(config: &Config) -> DtlsLimits {
    let neon = &config.neon;
    DtlsLimits {
        associations: (neon.max_peers as usize).saturating_mul(2),
        associations_per_ip: (neon.max_peers_per_ip as usize).saturating_mul(2),
        idle: Duration::from_secs(neon.peer_timeout_secs.max(15).into()) * 4,
    }
}

fn attach_xdp(
    settings: &Settings,
    address: SocketAddr,
    ports: &mut [UdpPort],
) -> Result<Option<XdpMode>, Error> {
    let Some(interface) = settings.xdp.clone() else {
        return Ok(None);
    };
    let attached = xdp::attach(&interface, address, settings);
    let (mode, shared_out) = attached.map_err(|cause| Error::Xdp { interface, cause })?;
    (ports.iter_mut().zip(shared_out)).for_each(|(port, xdp)| port.xdp = Some(xdp));
    Ok(Some(mode))
}

/// Binds the ports and makes the workers, each with a reactor of its own. A driver runs them.
pub fn start<R: Reactor>(
    settings: Settings,
    mut new_reactor: impl FnMut() -> io::Result<R>,
) -> Result<(Handle, Vec<Worker<R>>), Error> {
    let settings = settings.resolve()?;
    let config = &settings.config;
    let ports = UdpPort::bind(settings.udp, settings.workers, settings.portable_udp);
    let mut ports = ports.map_err(|cause| Error::bind("UDP", settings.udp, cause))?;
    let listener = listener::bind(settings.http, config.websocket.socket_send_buffer_bytes);
    let listener = listener.map_err(|cause| Error::bind("TCP", settings.http, cause))?;
    let reactors = ports.iter().map(|_| new_reactor());
    let reactors = reactors.collect::<io::Result<Vec<R>>>()?;

    let udp_address = ports[0].socket().local_addr()?;
    let xdp_mode = attach_xdp(&settings, udp_address, &mut ports)?;
    let has_certificate = settings.identity.is_some();
    // Players whose WebSocket a proxy encrypts need an encrypted path for datagrams too.
    let needs_key = !has_certificate && !config.security.trusted_proxies.is_empty();
    let identity = (needs_key.then(Identity::generate).transpose()?).or(settings.identity);
    let shared = Shared {
        site: Site::new(config, has_certificate, settings.allow_plaintext),
        dtls: identity.map(|identity| DtlsServer::new(identity, dtls_limits(config))),
        has_certificate,
        handshakes: Handshakes::new(),
        routes: settings.routes,
        handoff: settings.handoff,
        counts: ports.iter().map(|_| Counts::default()).collect(),
        udp_address,
        xdp_mode,
        http_address: listener.local_addr()?,
        udp_endpoint: UdpEndpoint {
            host: settings.public_udp_host,
            port: settings.public_udp_port.unwrap_or(udp_address.port()),
            dtls: has_certificate,
            certificate_sha256: None,
        },
        request_timeout: Duration::from_secs(config.websocket.http_header_read_timeout_secs),
        max_connections_per_ip: config.security.max_connections_per_ip,
        proxy_protocol: settings.proxy_protocol,
        hub: Hub::new(
            settings.config,
            settings.cluster,
            reactors.iter().map(R::waker).collect(),
        )?,
    };
    shared.announce_udp_endpoint();

    let (running, stopped) = flume::bounded(0);
    let shared = Arc::new(shared);
    let handle = Handle { shared, stopped };
    let mut listener = Some(listener);
    let parts = reactors.into_iter().zip(ports).enumerate();
    let workers = parts.map(|(index, (reactor, port))| {
        let (handle, running) = (handle.clone(), running.clone());
        Worker::new(index, handle, reactor, port, listener.take(), running)
    });
    let workers = workers.collect::<io::Result<_>>()?;
    if let Some(store) = settings.store {
        store::start(store, &handle.shared)?;
    }
    handshakes::spawn(&handle.shared)?;
    Ok((handle, workers))
}
