//! A second way to move the UDP port's datagrams on Linux: AF_XDP, which bypasses the kernel's
//! network stack. The socket stays open for all that this way cannot carry.

// Public only for its fuzzer.
#[cfg(feature = "xdp")]
#[doc(hidden)]
pub mod frame;

cfg_select! {
    all(feature = "xdp", target_os = "linux") => {
        mod interface;
        mod queues;
        mod next_hops;
        mod program;
        mod kernel;
        mod start;
        pub(crate) use queues::XdpQueues;
        pub(crate) use start::{attach, check_support};
    }
    _ => {
        mod absent;
        pub(crate) use absent::{XdpQueues, attach, check_support};
    }
}

use std::fmt;

use lanternfish_core::Peer;

/// An Ethernet address.
pub(crate) type Mac = [u8; 6];

/// How far into the network driver AF_XDP reaches.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub enum XdpMode {
    /// The kernel runs the program after the driver, on any interface.
    Generic,
    /// The driver runs the program, and copies frames.
    Native,
    /// The card reads and writes the server's memory.
    ZeroCopy,
}

impl fmt::Display for XdpMode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Generic => "generic",
            Self::Native => "native",
            Self::ZeroCopy => "zero-copy",
        })
    }
}

/// The neighbour that a datagram came through, or `None` if it came through the socket.
pub(crate) type Via = Option<Mac>;

/// Follows a batch through the core, so that only accepted packets decide where answers go.
#[derive(Default)]
pub(crate) struct Arrivals {
    /// One for each datagram of the batch. It stays empty without AF_XDP.
    pub via: Vec<Via>,
    pub accepted: Vec<(Peer, Via)>,
}

impl Arrivals {
    /// The core has accepted the batch's datagram `index`.
    #[inline]
    pub fn accept(&mut self, index: usize, from: Peer) {
        if let Some(&via) = self.via.get(index) {
            self.accepted.push((from, via));
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::server::Settings;

    #[test]
    fn a_check_of_the_settings_refuses_xdp_only_where_it_is_not_built() {
        let settings = Settings {
            xdp: Some("eth9".into()),
            ..Settings::default()
        };
        let is_built = cfg!(all(feature = "xdp", target_os = "linux"));
        assert_eq!(settings.check().is_ok(), is_built);
    }
}
