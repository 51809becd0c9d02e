//! An address to listen on, as people type it.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// An IP address, a port or both. What is left out keeps its default.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
#[serde(try_from = "Written", into = "String")]
pub enum Address {
    Whole(SocketAddr),
    Ip(IpAddr),
    Port(u16),
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected an address such as \"0.0.0.0:7777\"")]
enum Written {
    Number(i64),
    Text(String),
}

impl Address {
    pub fn over(self, default: SocketAddr) -> SocketAddr {
        match self {
            Self::Whole(address) => address,
            Self::Ip(ip) => (ip, default.port()).into(),
            Self::Port(port) => (default.ip(), port).into(),
        }
    }
}

impl FromStr for Address {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let loopback = Ipv4Addr::LOCALHOST.to_string();
        let text = text.trim().to_lowercase().replace("localhost", &loopback);
        (text.parse().map(Self::Whole).ok())
            .or(text.trim_matches(['[', ']']).parse().map(Self::Ip).ok())
            .or(text.parse().map(Self::Port).ok())
            .ok_or("give an IP address, a port or both, such as 0.0.0.0:7777 or [::]:7777")
    }
}

impl TryFrom<Written> for Address {
    type Error = &'static str;

    fn try_from(written: Written) -> Result<Self, Self::Error> {
        match written {
            Written::Number(port) => port.to_string().parse(),
            Written::Text(text) => text.parse(),
        }
    }
}

impl From<Address> for String {
    fn from(address: Address) -> Self {
        match address {
            Address::Whole(address) => address.to_string(),
            Address::Ip(ip) => ip.to_string(),
            Address::Port(port) => port.to_string(),
        }
    }
}
