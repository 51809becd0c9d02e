//! What the system says about a network interface.

use std::io;
use std::net::IpAddr;

use nix::ifaddrs::getifaddrs;
use nix::net::if_::InterfaceFlags;
use nix::sys::socket::SockaddrStorage;

use super::{Mac, kernel};

/// The program compares them one by one. Any more are served by the socket.
const MOST_ADDRESSES: usize = 256;

pub(super) struct Interface {
    pub index: u32,
    pub mac: Mac,
    pub mtu: usize,
    pub queues: u32,
    /// Those of its addresses that the UDP port is bound to.
    pub addresses: Vec<IpAddr>,
}

impl Interface {
    pub fn find(name: &str, bound: IpAddr) -> io::Result<Self> {
        // An IPv4 alias is listed as `eth0:1`.
        let entries = getifaddrs()?.filter(|it| it.interface_name.split(':').next() == Some(name));
        let entries: Vec<_> = entries.collect();
        // A bond's frames arrive on its members' queues, and the kernel drops any that are
        // redirected to a socket of another device (`xsk_rcv_check`).
        if (entries.iter()).any(|it| it.flags.contains(InterfaceFlags::IFF_MASTER)) {
            let problem = "it is a bond, whose packets AF_XDP cannot receive: leave out --xdp";
            return Err(io::Error::other(problem));
        }
        let entries: Vec<_> = entries.into_iter().filter_map(|it| it.address).collect();
        let link = entries.iter().find_map(SockaddrStorage::as_link_addr);
        let link = link.ok_or_else(|| io::Error::other("no Ethernet interface has that name"))?;
        let mac = link.addr().filter(|_| link.hatype() == libc::ARPHRD_ETHER);
        let mac = mac.ok_or_else(|| io::Error::other("it is not an Ethernet interface"))?;

        let addresses = entries.iter().filter_map(ip_of);
        let addresses = addresses.filter(|&ip| serves(bound.to_canonical(), ip));
        let addresses: Vec<_> = addresses.take(MOST_ADDRESSES).collect();
        if addresses.is_empty() {
            return Err(io::Error::other(format!(
                "the UDP port is bound to {bound}, which is none of its addresses: \
                 give --udp one of them, or [::] for all"
            )));
        }
        let index = link.ifindex() as u32;
        Ok(Self {
            index,
            mac,
            mtu: kernel::mtu(name)?,
            queues: kernel::receive_queues(name),
            addresses,
        })
    }
}

fn ip_of(address: &SockaddrStorage) -> Option<IpAddr> {
    let ipv4 = address.as_sockaddr_in().map(|it| it.ip().into());
    ipv4.or_else(|| address.as_sockaddr_in6().map(|it| it.ip().into()))
}

fn serves(bound: IpAddr, ip: IpAddr) -> bool {
    bound == ip || bound.is_unspecified() && (bound.is_ipv6() || ip.is_ipv4())
}
