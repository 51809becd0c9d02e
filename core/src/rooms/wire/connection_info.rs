use std::net::IpAddr;

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::Json;

/// How a player says that it can be reached.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(remote = "Self", tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
pub enum ConnectionInfo {
    /// At an address of its own. A player needs this to host a `direct` plan.
    Direct(DirectEndpoint),
    /// Through Unity's relay service. The server only passes this on.
    UnityRelay {
        /// The allocation's id.
        allocation_id: String,
        /// The allocation's connection data.
        connection_data: String,
        /// The allocation's key.
        key: String,
    },
    /// Through a relay of the game's own. The server only passes this on.
    Relay {
        /// The relay's name or address.
        host: String,
        /// Its port.
        port: u16,
        /// How to reach it. Absent means `auto`.
        #[serde(default)]
        transport: RelayProtocol,
        /// The game's session there.
        allocation_id: String,
        /// What admits to that session.
        token: String,
        /// The player's id there, if it has one.
        #[serde(skip_serializing_if = "Option::is_none")]
        client_id: Option<u16>,
    },
    /// By WebRTC, for clients that do not use `Signal`. The server only passes this on.
    Webrtc {
        /// A session description, or null.
        sdp: Option<String>,
        /// The candidates gathered so far.
        ice_candidates: Vec<String>,
    },
    /// In a way of the game's own.
    Custom {
        /// Any JSON, nested at most 120 levels.
        data: Json,
    },
}

impl Serialize for ConnectionInfo {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Self::serialize(self, serializer)
    }
}

/// The derived form buffers its input, which loses the text of custom data.
impl<'de> Deserialize<'de> for ConnectionInfo {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Custom {
            r#type: String,
            data: Json,
        }
        let json = <Json as Deserialize>::deserialize(deserializer)?;
        match serde_json::from_str(json.as_str()) {
            Ok(Custom { r#type, data }) if r#type == "custom" => Ok(Self::Custom { data }),
            _ => Self::deserialize(&mut serde_json::Deserializer::from_str(json.as_str()))
                .map_err(D::Error::custom),
        }
    }
}

/// What carries traffic to a game's own relay.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum RelayProtocol {
    /// A TCP connection.
    Tcp,
    /// UDP datagrams.
    Udp,
    /// A WebSocket.
    Websocket,
    /// The choice is the client's.
    #[default]
    Auto,
}

/// Where a host listens.
#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
pub struct DirectEndpoint {
    /// A DNS name or an IP address, with no brackets.
    pub host: String,
    /// With 0 the player cannot host.
    pub port: u16,
}

impl DirectEndpoint {
    /// Whether another player could dial it.
    pub fn is_usable(&self) -> bool {
        let address = self.host.parse::<IpAddr>();
        self.port != 0
            && address.map_or_else(|_| is_dns_name(&self.host), |ip| !ip.is_unspecified())
    }
}

fn is_dns_name(host: &str) -> bool {
    let is_label = |label: &str| {
        (1..=63).contains(&label.len())
            && label.trim_matches('-') == label
            && label
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
    };
    let name = host.strip_suffix('.').unwrap_or(host);
    // Clients do not take an address with a trailing dot for a name.
    host.len() <= 253 && name.split('.').all(is_label) && name != "0.0.0.0"
}
