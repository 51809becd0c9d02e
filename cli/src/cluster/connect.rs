//! The `cluster` section, and the connections that it describes.

use std::error::Error;
use std::net::{IpAddr, SocketAddr};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use anyhow::{Context, Result, anyhow, bail, ensure};
use async_nats::rustls::pki_types::pem::PemObject;
use async_nats::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use async_nats::rustls::{ClientConfig, RootCertStore};
use async_nats::{Client, ConnectErrorKind, ConnectOptions, Event, ServerAddr};
use lanternfish_core::config::Secret;
use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};

/// Short, since the lease has only seconds to run.
const RETRY_DELAY: Duration = Duration::from_millis(200);
/// A server that misses three is given up for another.
const PING_INTERVAL: Duration = Duration::from_secs(1);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
/// Messages that may wait for this node's core. The senders' windows bound their bytes.
const INBOX: usize = 1 << 18;

#[derive(Clone, Deserialize, Serialize)]
#[serde(default)]
pub struct Settings {
    /// URLs with commas between. They may hold a password.
    nats: Option<Secret>,
    pub(super) name: String,
    pub(super) replicas: usize,
    /// Where the other nodes reach this one's UDP port.
    pub(super) address: Option<SocketAddr>,
    allow_plaintext: bool,
    credentials_path: Option<PathBuf>,
    ca_path: Option<PathBuf>,
    certificate_path: Option<PathBuf>,
    private_key_path: Option<PathBuf>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            nats: None,
            name: "lanternfish".into(),
            replicas: 1,
            address: None,
            allow_plaintext: false,
            credentials_path: None,
            ca_path: None,
            certificate_path: None,
            private_key_path: None,
        }
    }
}

impl Settings {
    pub fn is_on(&self) -> bool {
        self.nats.is_some()
    }

    /// Makes the checks that need no broker.
    pub fn check(&self) -> Result<()> {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_".contains(c);
        ensure!(
            !self.name.is_empty() && self.name.chars().all(is_plain),
            "cluster.name: must be ASCII letters, digits, - and _"
        );
        ensure!(
            (1..=5).contains(&self.replicas),
            "cluster.replicas: must be from 1 to 5"
        );
        ensure!(
            self.certificate_path.is_some() == self.private_key_path.is_some(),
            "cluster.certificate_path and cluster.private_key_path: need each other"
        );
        self.check_files()?;
        self.addresses().map(drop)
    }

    /// Reads them as the NATS client will, which it does only once a broker answers.
    fn check_files(&self) -> Result<()> {
        read(&self.credentials_path, |path| {
            Ok(ConnectOptions::new().credentials(&fs::read_to_string(path)?)?)
        })?;
        let mut roots = RootCertStore::empty();
        read(&self.ca_path, |path| {
            let mut authorities = certificates(path)?.into_iter();
            Ok(authorities.try_for_each(|it| roots.add(it))?)
        })?;
        let chain = read(&self.certificate_path, certificates)?.unwrap_or_default();
        read(&self.private_key_path, |path| {
            #[allow(deprecated, reason = "it is the call that the NATS client makes")]
            let tls = ClientConfig::builder().with_root_certificates(roots);
            Ok(tls.with_client_auth_cert(chain, PrivateKeyDer::from_pem_file(path)?)?)
        })?;
        Ok(())
    }

    pub(super) async fn connect(&self) -> Result<[Client; 2]> {
        let addresses = self.addresses()?;
        // The broker carries players' traffic decrypted, and whoever can publish can forge it.
        let needs_tls = !self.allow_plaintext && !addresses.iter().all(is_loopback);
        let options = async || Ok::<_, anyhow::Error>(self.options().await?.require_tls(needs_tls));
        let hint = match needs_tls {
            true => "; off loopback it needs TLS, or cluster.allow_plaintext",
            false => "",
        };
        let connect = async || {
            let error = match options().await?.connect(&addresses).await {
                Ok(client) => return Ok(client),
                Err(error) => error,
            };
            if is_refusal(&error) {
                bail!("cannot connect to NATS: {error}{hint}");
            }
            tracing::warn!(%error, "cannot reach NATS; admitting nobody until it answers");
            let retrying = options().await?.retry_on_initial_connect();
            Ok(retrying.connect(&addresses).await?)
        };
        Ok([connect().await?, connect().await?])
    }

    async fn options(&self) -> Result<ConnectOptions> {
        let mut options = ConnectOptions::new()
            .name(&self.name)
            .ignore_discovered_servers()
            .connection_timeout(CONNECT_TIMEOUT)
            .ping_interval(PING_INTERVAL)
            .subscription_capacity(INBOX)
            .reconnect_delay_callback(|attempts| RETRY_DELAY * u32::from(attempts > 1))
            .event_callback(|event| async move { log(&event) });
        let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let addresses = self.addresses()?;
        if let Some(address) = addresses.iter().find(|it| it.has_user_pass()) {
            let user = decode(address.username().unwrap_or_default());
            options = match address.password() {
                Some(password) => options.user_and_password(user, decode(password)),
                None => options.token(user),
            };
        }
        if let Some(path) = &self.credentials_path {
            let read = options.credentials_file(path).await;
            options = read.context("cluster.credentials_path")?;
        }
        if let Some(path) = self.ca_path.clone() {
            options = options.add_root_certificates(path);
        }
        if let Some((chain, key)) =
            (self.certificate_path.clone()).zip(self.private_key_path.clone())
        {
            options = options.add_client_certificate(chain, key);
        }
        Ok(options)
    }

    fn addresses(&self) -> Result<Vec<ServerAddr>> {
        let urls = self.nats.iter().flat_map(|urls| urls.expose().split(','));
        // The cause could quote a password.
        let unreadable = |_| anyhow!("--nats: expected nats://HOST:PORT or tls://HOST:PORT");
        urls.map(|url| url.trim().parse().map_err(unreadable))
            .collect()
    }
}

fn read<T>(path: &Option<PathBuf>, parse: impl FnOnce(&Path) -> Result<T>) -> Result<Option<T>> {
    let blame = |path: &Path| format!("cluster: cannot use {}", path.display());
    let read = path
        .as_deref()
        .map(|path| parse(path).with_context(|| blame(path)));
    read.transpose()
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let all = CertificateDer::pem_file_iter(path)?.collect::<Result<Vec<_>, _>>()?;
    ensure!(!all.is_empty(), "it holds no PEM certificate");
    Ok(all)
}

fn is_loopback(address: &ServerAddr) -> bool {
    let host = address.host();
    host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}

/// Whether trying again cannot help.
fn is_refusal(error: &async_nats::ConnectError) -> bool {
    use ConnectErrorKind::{Authentication, AuthorizationViolation, Tls};
    // That is how a failed TLS handshake comes.
    let cause = error.source().and_then(|it| it.downcast_ref::<io::Error>());
    cause.is_some_and(|it| it.kind() == io::ErrorKind::InvalidData)
        || matches!(error.kind(), Authentication | AuthorizationViolation | Tls)
}

fn log(event: &Event) {
    match event {
        Event::Connected => tracing::debug!("connected to NATS"),
        Event::Disconnected => tracing::warn!("disconnected from NATS"),
        event => tracing::warn!(%event, "trouble with NATS"),
    }
}
