use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::ConfigError;
use crate::limits::Rate;
use crate::neon::wire::{CLIENT_IDS, MAX_PACKET_LEN};

/// The `neon` section: the relay's settings.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(default)]
#[non_exhaustive]
pub struct RelayConfig {
    /// Whether anyone may register a session. If not, the only sessions are those of rooms. Unset,
    /// it is true until apps or connect tokens are configured.
    pub open: Option<bool>,
    /// Whether to take unencrypted packets although DTLS is on.
    pub allow_plaintext: bool,
    /// Clients in one session, besides its host.
    pub max_clients_per_session: u8,
    /// Registered sessions on the server.
    pub max_sessions: u32,
    /// Hosts and clients on the server.
    pub max_peers: u32,
    /// Sessions hosted from one IP address or IPv6 /64.
    pub max_sessions_per_ip: u32,
    /// Hosts and clients at one IP address or IPv6 /64; as many again may be waiting to join.
    pub max_peers_per_ip: u32,
    /// Packets that a client may send in a second, or at once. A host has this for each client.
    pub packets_per_second: u32,
    /// Bytes that a client may send in a second, or at once. A host has this for each client.
    pub bytes_per_second: u32,
    /// Seconds of silence, with pings unanswered, after which a peer is evicted.
    pub peer_timeout_secs: u32,
}

impl Default for RelayConfig {
    fn default() -> Self {
        Self {
            open: None,
            allow_plaintext: false,
            max_clients_per_session: 32,
            max_sessions: 100_000,
            max_peers: 1_000_000,
            max_sessions_per_ip: 256,
            max_peers_per_ip: 2048,
            packets_per_second: 1000,
            bytes_per_second: 8 << 20,
            peer_timeout_secs: 15,
        }
    }
}

impl RelayConfig {
    pub(crate) fn validate(&self) -> Result<(), ConfigError> {
        let ranges = [
            (
                "max_clients_per_session",
                self.max_clients_per_session.into(),
                1,
                CLIENT_IDS.len() as u32,
            ),
            ("max_sessions", self.max_sessions, 1, u32::MAX),
            ("max_peers", self.max_peers, 2, u32::MAX),
            ("max_sessions_per_ip", self.max_sessions_per_ip, 1, u32::MAX),
            ("max_peers_per_ip", self.max_peers_per_ip, 1, u32::MAX),
            ("packets_per_second", self.packets_per_second, 10, u32::MAX),
            (
                "bytes_per_second",
                self.bytes_per_second,
                MAX_PACKET_LEN as u32,
                u32::MAX,
            ),
            ("peer_timeout_secs", self.peer_timeout_secs, 3, 120),
        ];
        ranges.into_iter().try_for_each(|(key, value, min, max)| {
            let problem = format!("must be from {min} to {max}, not {value}");
            ConfigError::require(
                (min..=max).contains(&value),
                &format!("neon.{key}"),
                &problem,
            )
        })
    }

    pub(crate) fn peer_timeout(&self) -> Duration {
        Duration::from_secs(self.peer_timeout_secs.into())
    }

    /// The packet and byte rates of a source, indexed by how many clients it serves.
    pub(crate) fn allowances(&self) -> Box<[[Rate; 2]]> {
        let rates = |clients: u64| {
            [self.packets_per_second, self.bytes_per_second]
                .map(|amount| Rate::new(u64::from(amount) * clients.max(1), Duration::from_secs(1)))
        };
        (0..=u64::from(u8::MAX)).map(rates).collect()
    }
}
