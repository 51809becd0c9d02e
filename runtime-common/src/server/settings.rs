//! What a server is started with, and why it may not start.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io, thread};

use lanternfish_core::config::{App, SecurityConfig};
use lanternfish_core::{Config, ConfigError};

use super::{Handle, Handoff, Hub, Store};
use crate::http::{Origins, Request, Response};
use crate::secure::{Identity, PemError};

/// The most workers that a server can have.
pub const MAX_WORKERS: usize = 64;

/// Answers a GET or HEAD request for a path that is not the server's own, or leaves it a 404. It
/// runs on a worker, so it must not block.
pub type Routes = Arc<dyn Fn(&Request, &Handle) -> Option<Response> + Send + Sync>;

/// How to run a server. Start from the default, which serves this machine only.
#[derive(Clone)]
#[non_exhaustive]
pub struct Settings {
    /// The protocols' settings. The files that they name are read at the start.
    pub config: Config,
    /// Where to serve Neon, DTLS and STUN. `[::]` also serves IPv4.
    pub udp: SocketAddr,
    /// Where to serve WebSockets and HTTP. Off loopback it needs a certificate, a trusted proxy or
    /// `allow_plaintext`.
    pub http: SocketAddr,
    /// How many threads or tasks do the I/O. The default is half the processors, and at most 8.
    pub workers: usize,
    /// Turns on DTLS and TLS, as `config.security.transport.tls` does from files.
    pub identity: Option<Identity>,
    /// Serves unencrypted players off loopback, and beside encrypted ones.
    pub allow_plaintext: bool,
    /// Requires a PROXY protocol header from `config.security.trusted_proxies`, and believes that
    /// in place of any `X-Forwarded-` header. It is for a TCP load balancer.
    pub proxy_protocol: bool,
    /// Where players reach the UDP port, if not at the host that they dial for WebSockets.
    pub public_udp_host: Option<String>,
    /// The UDP port as players see it, if a NAT or a container maps it.
    pub public_udp_port: Option<u16>,
    /// Makes the server a node of a cluster, whose broker is reached through [`Handle::broker`].
    pub cluster: bool,
    /// Where games are kept, so that they go on after a restart or a crash. A cluster keeps its games
    /// in its broker instead.
    pub store: Option<Arc<dyn Store>>,
    /// Makes one system call for each datagram even on Linux, as other systems always do.
    pub portable_udp: bool,
    /// Moves the UDP port's datagrams on this interface with AF_XDP, past the kernel's network stack
    /// and firewall. It needs Linux, privileges and the `xdp` feature.
    pub xdp: Option<String>,
    /// Uses generic XDP even if the interface's driver has its own.
    pub xdp_generic: bool,
    /// More HTTP routes.
    pub routes: Option<Routes>,
    /// Takes HTTP connections off the workers.
    pub handoff: Option<Handoff>,
}

impl Default for Settings {
    fn default() -> Self {
        let config = Config::default();
        let processors = thread::available_parallelism().map_or(1, usize::from);
        Self {
            udp: (Ipv4Addr::LOCALHOST, 7777).into(),
            http: (Ipv4Addr::LOCALHOST, config.port).into(),
            config,
            // The other half is left to the kernel's own network processing.
            workers: (processors / 2).clamp(1, 8),
            identity: None,
            allow_plaintext: false,
            proxy_protocol: false,
            public_udp_host: None,
            public_udp_port: None,
            cluster: false,
            store: None,
            portable_udp: false,
            xdp: None,
            xdp_generic: false,
            routes: None,
            handoff: None,
        }
    }
}

impl Settings {
    /// Makes every check that a start would, but binds no port and touches no interface.
    pub fn check(&self) -> Result<(), Error> {
        let settings = self.clone().resolve()?;
        if let Some(interface) = settings.xdp {
            crate::xdp::check_support().map_err(|cause| Error::Xdp { interface, cause })?;
        }
        Hub::new(settings.config, settings.cluster, Vec::new()).map(drop)
    }

    pub(super) fn resolve(mut self) -> Result<Self, Error> {
        self.identity = read_files(&mut self.config)?.or(self.identity);
        self.config.neon.allow_plaintext |= self.allow_plaintext;
        // Both ways must report the address that a peer dialled, or they would see two peers.
        self.portable_udp &= self.xdp.is_none();
        if !(1..=MAX_WORKERS).contains(&self.workers) {
            let problem = format!("must be from 1 to {MAX_WORKERS}");
            return Err(Error::setting("workers", problem));
        }
        self.check_public_names()?;
        if self.cluster && self.store.is_some() {
            return Err(Error::setting(
                "store",
                "a cluster keeps its games in its broker",
            ));
        }
        let has_proxy = !self.config.security.trusted_proxies.is_empty();
        if self.proxy_protocol && !has_proxy {
            let problem = "needs the balancer's address in security.trusted_proxies";
            return Err(Error::setting("proxy_protocol", problem));
        }
        let is_covered = self.identity.is_some() || has_proxy || self.allow_plaintext;
        if !is_covered && !self.http.ip().to_canonical().is_loopback() {
            return Err(Error::Plaintext(self.http));
        }
        Ok(self)
    }

    /// A mistake in these would show only as players who cannot connect.
    fn check_public_names(&self) -> Result<(), Error> {
        let origins = Origins::new(self.config.security.cors_origins.as_deref());
        if let Some(entry) = origins.impossible() {
            let problem = format!(
                "`{entry}` is no origin: write each as https://game.example, with no path or \
                 wildcard, and with commas between"
            );
            return Err(Error::setting("security.cors_origins", problem));
        }
        if self
            .public_udp_host
            .as_deref()
            .is_some_and(|it| !is_host(it))
        {
            let problem = "must be an ASCII name or an IP address, with no scheme or port";
            return Err(Error::setting("public_udp_host", problem));
        }
        if self.public_udp_port == Some(0) {
            return Err(Error::setting("public_udp_port", "must not be 0"));
        }
        Ok(())
    }
}

fn is_host(text: &str) -> bool {
    let is_in_name = |byte: u8| byte.is_ascii_alphanumeric() || b"-._".contains(&byte);
    let is_name = !text.is_empty() && text.bytes().all(is_in_name);
    is_name || text.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
}

/// Reads the files that `config` names into it, validates it, and returns its certificate.
pub(super) fn read_files(config: &mut Config) -> Result<Option<Identity>, Error> {
    #[derive(serde::Deserialize)]
    struct AppFile {
        apps: Vec<App>,
    }

    let security = &mut config.security;
    refuse_empty_paths(security)?;
    if let Some(path) = &security.app_auth_path {
        let file = serde_json::from_str::<AppFile>(&read_text(path)?);
        let file = file.map_err(|cause| Error::file(path, cause.into()))?;
        security.allowed_apps.extend(file.apps);
    }
    config.validate()?;
    let token = &mut config.security.connect_token;
    if let Some(path) = token.public_key_path.take() {
        token.public_key = Some(read_text(&path)?);
        (config.validate()).map_err(|cause| Error::file(&path, io::Error::other(cause)))?;
    }
    let tls = &config.security.transport.tls;
    match (&tls.certificate_path, &tls.private_key_path) {
        (Some(chain), Some(key)) if tls.enabled => Ok(Some(Identity::load(chain, key)?)),
        _ => Ok(None),
    }
}

/// The error from opening one would name nothing.
fn refuse_empty_paths(security: &SecurityConfig) -> Result<(), Error> {
    let (token, tls) = (&security.connect_token, &security.transport.tls);
    for (key, path, is_read) in [
        ("app_auth_path", &security.app_auth_path, true),
        (
            "connect_token.public_key_path",
            &token.public_key_path,
            true,
        ),
        (
            "transport.tls.certificate_path",
            &tls.certificate_path,
            tls.enabled,
        ),
        (
            "transport.tls.private_key_path",
            &tls.private_key_path,
            tls.enabled,
        ),
    ] {
        if is_read && path.as_deref() == Some(Path::new("")) {
            return Err(Error::setting(&format!("security.{key}"), "is empty"));
        }
    }
    Ok(())
}

fn read_text(path: &Path) -> Result<String, Error> {
    let bytes = fs::read(path).map_err(|cause| Error::file(path, cause))?;
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}

/// Why a server did not start, reload or end well. It prints as one line.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A setting cannot be used.
    #[error(transparent)]
    Config(#[from] ConfigError),
    /// The certificate or its key cannot be used.
    #[error(transparent)]
    Certificate(#[from] PemError),
    /// A file that the settings name cannot be used.
    #[error("{}: {cause}", path.display())]
    File {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        cause: io::Error,
    },
    /// Signaling would cross a network unencrypted.
    #[error(
        "{0} is not loopback, and whoever can rewrite plain ws:// can break WebRTC's encryption: \
         give a certificate (--cert and --key), name the TLS proxy in front \
         (security.trusted_proxies), or pass --allow-plaintext"
    )]
    Plaintext(SocketAddr),
    /// A port cannot be had.
    #[error("cannot listen on {protocol} {address}: {cause}{}", bind_advice(cause))]
    Bind {
        /// `UDP` or `TCP`.
        protocol: &'static str,
        /// What was asked for.
        address: SocketAddr,
        /// The system's answer.
        cause: io::Error,
    },
    /// The store of games cannot be opened or read. It has been left as it was.
    #[error("cannot use the store {name}: {cause}")]
    Store {
        /// Which store.
        name: String,
        /// What is wrong with it.
        cause: io::Error,
    },
    /// An interface cannot be served with AF_XDP.
    #[error("cannot use XDP on {interface}: {cause}")]
    Xdp {
        /// Its name.
        interface: String,
        /// What is missing.
        cause: io::Error,
    },
    /// The system refused something else, such as a thread.
    #[error(transparent)]
    System(#[from] io::Error),
    /// A worker panicked or was dropped, which stops the others too.
    #[error("a worker ended before the server was shut down")]
    Aborted,
}

fn bind_advice(cause: &io::Error) -> &'static str {
    match cause.kind() {
        io::ErrorKind::AddrNotAvailable => {
            "; no interface has that address, so behind a NAT listen on 0.0.0.0"
        }
        io::ErrorKind::PermissionDenied => "; a port under 1024 needs CAP_NET_BIND_SERVICE",
        _ => "",
    }
}

impl Error {
    pub(super) fn setting(key: &str, problem: impl Into<String>) -> Self {
        let (key, problem) = (key.into(), problem.into());
        ConfigError { key, problem }.into()
    }

    pub(super) fn bind(protocol: &'static str, address: SocketAddr, cause: io::Error) -> Self {
        Self::Bind {
            protocol,
            address,
            cause,
        }
    }

    fn file(path: &Path, cause: io::Error) -> Self {
        let path = path.to_owned();
        Self::File { path, cause }
    }
}
