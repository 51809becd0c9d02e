//! The bearer token that guards metrics and status.

use anyhow::{Result, anyhow};
use lanternfish_core::Config;
use lanternfish_core::config::Secret;

pub enum Token {
    NotRequired,
    Configured(Secret),
    Generated(Secret),
}

impl Token {
    pub fn new(config: &Config) -> Result<Self> {
        if !config.security.require_metrics_auth {
            return Ok(Self::NotRequired);
        }
        if let Some(token) = &config.security.metrics_auth_token {
            // One read from a file ends in a newline, which no header can carry.
            return Ok(Self::Configured(token.expose().trim().to_owned().into()));
        }
        let mut bytes = [0; 16];
        getrandom::fill(&mut bytes).map_err(|error| anyhow!("cannot make a token: {error}"))?;
        Ok(Self::Generated(hex::encode(bytes).into()))
    }

    pub fn secret(&self) -> Option<Secret> {
        match self {
            Self::NotRequired => None,
            Self::Configured(secret) | Self::Generated(secret) => Some(secret.clone()),
        }
    }
}
