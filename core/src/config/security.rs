use std::collections::BTreeMap;
use std::net::IpAddr;
use std::path::PathBuf;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use ed25519_dalek::VerifyingKey;
use ipnet::IpNet;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use crate::rooms::wire::Encoding;
use crate::secret::Secret;

section! {
    /// Who may connect, and how much they may send.
    #[serde(deny_unknown_fields)]
    pub struct SecurityConfig {
        /// `*`, or exact origins separated by commas. Unset: the server's own, and `localhost` and
        /// `127.0.0.1` on any port. For the driver.
        cors_origins: Option<String> = None,
        /// Proxies whose forwarded addresses are believed. For the driver.
        trusted_proxies: Vec<TrustedProxy> = Vec::new(),
        /// Whether only `allowed_apps` may connect. Unset: once there are any.
        #[serde(alias = "require_websocket_auth")]
        enforce_app_id_allowlist: Option<bool> = None,
        /// The apps.
        #[serde(alias = "authorized_apps")]
        allowed_apps: Vec<App> = Vec::new(),
        /// A JSON file, `{"apps":[…]}`, that the driver appends to `allowed_apps`.
        app_auth_path: Option<PathBuf> = None,
        /// Signed tokens from the game's own backend.
        #[serde(deserialize_with = "null_as_default")]
        connect_token: ConnectTokenConfig = Default::default(),
        /// Whether metrics need the bearer token. For the driver.
        require_metrics_auth: bool = true,
        /// The bearer token. Unset: the driver generates one.
        metrics_auth_token: Option<Secret> = None,
        /// The bearer token of the backend's API. Unset: there is no API. For the driver.
        api_token: Option<Secret> = None,
        /// Bytes in a client's message.
        max_message_size: usize = 65_536,
        /// Bytes in a checkpoint, the state that a room's next host inherits.
        max_checkpoint_bytes: usize = 256 << 10,
        /// Bytes in a message to a client.
        max_outbound_message_size: usize = 8 << 20,
        /// Bytes in a signal.
        max_signal_bytes: usize = 16_384,
        /// Bytes in a player's connection info.
        max_connection_info_bytes: usize = 8192,
        /// Bytes of game data in one message, by encoding.
        #[serde(deserialize_with = "null_as_default")]
        max_game_data_bytes: BTreeMap<Encoding, usize> = BTreeMap::new(),
        /// WebSockets on the server.
        max_connections: usize = 100_000,
        /// WebSockets from one IPv4 address or IPv6 /64.
        max_connections_per_ip: usize = 2048,
        /// Encryption.
        transport: TransportConfig = Default::default(),
    }
}

impl SecurityConfig {
    pub(crate) fn enforces_allowlist(&self) -> bool {
        let has_apps = !self.allowed_apps.is_empty() || self.app_auth_path.is_some();
        self.enforce_app_id_allowlist.unwrap_or(has_apps)
    }

    /// Whether an app with no `require_connect_token` of its own needs a token.
    pub(crate) fn requires_tokens(&self) -> bool {
        let token = &self.connect_token;
        let by_default = || token.is_configured() && !self.some_app_requires_tokens();
        token.required.unwrap_or_else(by_default)
    }

    pub(super) fn some_app_requires_tokens(&self) -> bool {
        let mut apps = self.allowed_apps.iter();
        apps.any(|app| app.require_connect_token == Some(true))
    }

    pub(crate) fn app(&self, id: &str) -> Option<&App> {
        self.allowed_apps.iter().find(|app| app.app_id == id)
    }
}

section! {
    /// A game, or a studio, that may use the server. Its rooms are hidden from the others.
    #[serde(deny_unknown_fields)]
    pub struct App {
        /// A public label, not a secret.
        app_id: String = String::new(),
        /// Shown to its clients.
        app_name: String = String::new(),
        /// Rooms of this app.
        max_rooms: Option<usize> = None,
        /// Seats in each.
        max_players_per_room: Option<u8> = None,
        /// Handshakes a minute; half as many from one address.
        rate_limit_per_minute: Option<u32> = None,
        /// Replaces `rate_limit.max_relay_bytes`.
        max_relay_bytes: Option<u64> = None,
        /// Replaces `connect_token.required`.
        require_connect_token: Option<bool> = None,
        /// Accepted and dropped: old files have one.
        #[serde(skip_serializing)]
        app_secret: IgnoredAny = IgnoredAny,
    }
}

section! {
    /// Signed tokens from the game's own backend.
    #[serde(deny_unknown_fields)]
    pub struct ConnectTokenConfig {
        /// The Ed25519 public key, in base64.
        public_key: Option<String> = None,
        /// A file that the driver reads into `public_key`.
        public_key_path: Option<PathBuf> = None,
        /// Whether every client needs a token. Unset: once there is a key, unless apps ask for
        /// tokens one by one.
        required: Option<bool> = None,
    }
}

impl ConnectTokenConfig {
    pub(crate) fn is_configured(&self) -> bool {
        self.public_key.is_some() || self.public_key_path.is_some()
    }

    pub(crate) fn key(&self) -> Option<VerifyingKey> {
        let bytes = BASE64_STANDARD.decode(self.public_key.as_ref()?.trim());
        bytes.ok()?.as_slice().try_into().ok()
    }
}

section! {
    /// Encryption.
    #[serde(deny_unknown_fields)]
    pub struct TransportConfig {
        /// TLS and DTLS.
        tls: TlsConfig = Default::default(),
        /// Read only in order to refuse it.
        token_binding: TokenBindingConfig = Default::default(),
    }
}

section! {
    /// TLS and DTLS. For the driver.
    #[serde(deny_unknown_fields)]
    pub struct TlsConfig {
        /// Whether to use the two files.
        enabled: bool = false,
        /// The certificate chain, in PEM.
        certificate_path: Option<PathBuf> = None,
        /// Its key, in PEM.
        private_key_path: Option<PathBuf> = None,
        /// Unused: this server does not check client certificates.
        client_ca_cert_path: Option<PathBuf> = None,
        /// Must be `none`.
        client_auth: String = "none".into(),
    }
}

section! {
    /// Token binding, which this server lacks.
    pub struct TokenBindingConfig {
        /// Must be false.
        enabled: bool = false,
        /// Must be false.
        required: bool = false,
        /// Must be false.
        require_client_fingerprint: bool = false,
    }
}

fn null_as_default<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: serde::Deserializer<'de>,
    T: Deserialize<'de> + Default,
{
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

/// An address, or a network in CIDR form.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
#[serde(try_from = "String")]
pub struct TrustedProxy(IpNet);

impl TrustedProxy {
    /// Whether `ip` is, or is in, this. An IPv4 address and its IPv6-mapped form are the same.
    pub fn contains(&self, ip: IpAddr) -> bool {
        self.0.contains(&ip.to_canonical())
    }
}

impl TryFrom<String> for TrustedProxy {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let address = text.parse().map(|ip: IpAddr| ip.to_canonical().into());
        let network = address.or_else(|_| text.parse());
        network
            .map(Self)
            .map_err(|_| format!("`{text}` is neither an IP address nor a network like 10.0.0.0/8"))
    }
}
