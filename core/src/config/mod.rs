//! The server's settings. Those of rooms keep Signal Fish Server's names, so its files load.

/// Defines a section of the settings, with each default beside its key.
macro_rules! section {
    (
        $(#[$meta:meta])*
        pub struct $name:ident { $($(#[$key_meta:meta])* $key:ident: $type:ty = $default:expr,)+ }
    ) => {
        #[derive(Clone, Debug, serde::Deserialize, serde::Serialize)]
        $(#[$meta])*
        #[serde(default)]
        #[non_exhaustive]
        pub struct $name { $($(#[$key_meta])* pub $key: $type,)+ }

        impl Default for $name {
            fn default() -> Self {
                Self { $($key: $default,)+ }
            }
        }
    };
}

mod rooms;
mod security;
mod validate;

pub use rooms::{
    ProtocolConfig, RateLimitConfig, RelayTypesConfig, SdkCompatibility, ServerConfig,
    SessionConfig, TurnConfig, WebSocketConfig,
};
pub use security::{
    App, ConnectTokenConfig, SecurityConfig, TlsConfig, TokenBindingConfig, TransportConfig,
    TrustedProxy,
};
use serde_json::Value;

pub use crate::config_error::ConfigError;
pub use crate::secret::Secret;

section! {
    /// Every setting of the server. Times are in seconds unless a key ends in `_ms`.
    pub struct Config {
        /// The TCP port, where no address is given. For the driver.
        port: u16 = 3536,
        /// The Neon relay.
        neon: crate::neon::RelayConfig = Default::default(),
        /// Rooms: how many, and for how long.
        server: ServerConfig = Default::default(),
        /// Budgets.
        rate_limit: RateLimitConfig = Default::default(),
        /// Versions, names and codes.
        protocol: ProtocolConfig = Default::default(),
        /// Who may connect, and how much they may send.
        security: SecurityConfig = Default::default(),
        /// Session plans.
        session: SessionConfig = Default::default(),
        /// STUN and TURN servers.
        turn: TurnConfig = Default::default(),
        /// Timeouts and queues.
        websocket: WebSocketConfig = Default::default(),
        /// The `relay_type` label.
        relay_types: RelayTypesConfig = Default::default(),
    }
}

impl Config {
    /// Whether players must authenticate: by default, once apps or a connect-token key are
    /// configured.
    pub fn requires_authentication(&self) -> bool {
        self.security.enforces_allowlist() || self.security.requires_tokens()
    }

    /// Takes the apps and the connect-token key from `new`, and nothing else.
    pub fn reload_from(&mut self, new: Self) {
        let security = &mut self.security;
        // Removing the last app or the key must not open a running server to everyone.
        if security.enforces_allowlist() {
            security.enforce_app_id_allowlist = Some(true);
        }
        if security.requires_tokens() {
            security.connect_token.required = Some(true);
        }
        security.allowed_apps = new.security.allowed_apps;
        security.connect_token.public_key = new.security.connect_token.public_key;
    }

    /// The keys of `given`, the document that these settings were read from, that have no effect:
    /// misspelt ones, and those of features that this server lacks.
    pub fn keys_without_effect(&self, given: &Value) -> Vec<String> {
        let mut keys = Vec::new();
        let known = serde_json::to_value(self).unwrap_or_default();
        collect_unknown("", given, &known, &mut keys);
        keys
    }
}

fn collect_unknown(prefix: &str, given: &Value, known: &Value, keys: &mut Vec<String>) {
    for (key, value) in given.as_object().into_iter().flatten() {
        let path = format!("{prefix}{key}");
        match known.get(key) {
            // An unknown key under `security` is an error instead.
            Some(_) if path == "security" => {}
            Some(known) => collect_unknown(&format!("{path}."), value, known, keys),
            None => keys.push(path),
        }
    }
}
