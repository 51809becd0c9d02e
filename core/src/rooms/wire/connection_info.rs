use std::net::IpAddr;

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::Json;

/// How a player says that it can be reached.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(remote = "Self", tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
pub enum ConnectionInfo {
    Direct(DirectEndpoint),
    UnityRelay {
        allocation_id: String,
        connection_data: String,
        key: String,
    },
    Relay {
        host: String,
        port: u16,
        #[serde(default)]
        transport: RelayProtocol,
        allocation_id: String,
        token: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        client_id: Option<u16>,
    },
    Webrtc {
        sdp: Option<String>,
        ice_candidates: Vec<String>,
    },
    Custom {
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
    Tcp,
    Udp,
    Websocket,
    #[default]
    Auto,
}

/// Where a host listens.
#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
pub struct DirectEndpoint {
    pub host: String,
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
