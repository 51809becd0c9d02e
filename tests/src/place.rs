//! Where a test's server runs: on loopback, or with AF_XDP at the far end of a veth pair.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};

use lanternfish_runtime::server::Settings;
use lanternfish_runtime::xdp::XdpMode;

#[cfg(target_os = "linux")]
use crate::network::{self, Link};

/// More than some setups have workers, and no multiple of the others'.
#[cfg(target_os = "linux")]
const QUEUES: usize = 4;

pub(crate) enum Place {
    Loopback,
    #[cfg(target_os = "linux")]
    Veth(Link),
}

impl Place {
    /// Readies a test's thread for servers with this mode.
    pub fn prepare(xdp: Option<XdpMode>) {
        if xdp.is_some() {
            #[cfg(target_os = "linux")]
            network::isolate();
        }
    }

    /// Changes `settings` to suit.
    pub fn new(xdp: Option<XdpMode>, settings: &mut Settings) -> Self {
        let Some(mode) = xdp else {
            return Self::Loopback;
        };
        settings.xdp_generic = mode == XdpMode::Generic;
        cfg_select! {
                   target_os = "linux" => {
                       let link = Link::new(QUEUES);
                       for address in [&mut settings.udp, &mut settings.http] {
                           if address.ip().is_loopback() {
                               address.set_ip(link.ipv4(1).into());
                           }
                       }
                       // This permits plain HTTP off loopback and, unlike `allow_plaintext`, nothing else.
                       let players = link.ipv4(Link::PLAYERS).to_string();
        let players = serde_json::from_value(players.into()).unwrap();
                       settings.config.security.trusted_proxies.push(players);
                       settings.xdp = Some(Link::INTERFACE.into());
                       Self::Veth(link)
                   }
                   _ => panic!("XDP needs Linux"),
               }
    }

    pub fn run<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        match self {
            Self::Loopback => work(),
            #[cfg(target_os = "linux")]
            Self::Veth(link) => link.inside(work),
        }
    }

    pub fn ipv4(&self, host: u8) -> IpAddr {
        match self {
            Self::Loopback => Ipv4Addr::new(127, 0, 0, host).into(),
            #[cfg(target_os = "linux")]
            Self::Veth(link) => link.ipv4(host).into(),
        }
    }

    pub fn dialable(&self, address: SocketAddr) -> SocketAddr {
        let ip = match (self, address.ip()) {
            (_, ip) if !ip.is_unspecified() => ip,
            (_, IpAddr::V4(_)) => self.ipv4(1),
            (Self::Loopback, _) => Ipv6Addr::LOCALHOST.into(),
            #[cfg(target_os = "linux")]
            (Self::Veth(link), _) => link.ipv6(1).into(),
        };
        (ip, address.port()).into()
    }
}

/// A socket that can reach `server`, and is on loopback if that is.
pub fn socket_towards(server: SocketAddr) -> UdpSocket {
    let local: IpAddr = match (server.ip().is_loopback(), server.is_ipv4()) {
        (true, true) => Ipv4Addr::LOCALHOST.into(),
        (true, false) => Ipv6Addr::LOCALHOST.into(),
        (false, true) => Ipv4Addr::UNSPECIFIED.into(),
        (false, false) => Ipv6Addr::UNSPECIFIED.into(),
    };
    UdpSocket::bind((local, 0)).unwrap()
}
