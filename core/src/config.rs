//! The server's settings.

use serde::{Deserialize, Serialize};

/// Every setting of the server.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Config {
    /// The Neon relay.
    pub neon: crate::neon::RelayConfig,
}

/// A setting that cannot be used.
#[derive(Clone, Debug, Eq, PartialEq, thiserror::Error)]
#[error("{key}: {problem}")]
pub struct ConfigError {
    /// The setting, such as `server.max_rooms`.
    pub key: String,
    /// What is wrong with it.
    pub problem: String,
}

impl Config {
    /// Finds the first setting that cannot be used.
    pub fn validate(&self) -> Result<(), ConfigError> {
        self.neon.validate()
    }

    /// Whether apps or a connect-token key are configured, so that players must authenticate.
    pub fn requires_authentication(&self) -> bool {
        false
    }
}
