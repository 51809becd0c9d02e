//! What a call into the server may use besides the server's state.

use std::time::Duration;

use super::{Action, Actions, Event};
use crate::rooms::ServerEvent;
use crate::{Config, Time};

/// How players reach the server's UDP port. It goes into their tickets and ICE server lists.
#[derive(Clone, Debug, Default, Eq, PartialEq)]
pub struct UdpEndpoint {
    /// The public name or address, if it is not the one that players dial for WebSockets.
    pub host: Option<String>,
    /// The public port.
    pub port: u16,
    /// Whether all players must use DTLS. Those whose WebSocket is encrypted always must.
    pub dtls: bool,
    /// The SHA-256 of the server's certificate, for players to pin. Without `dtls`, it says
    /// that DTLS is there for those who need it.
    pub certificate_sha256: Option<[u8; 32]>,
}

/// One moment on both the monotonic clock and the wall clock.
#[derive(Clone, Copy)]
pub(crate) struct WallClock {
    then: Time,
    unix_time: Duration,
}

impl WallClock {
    pub fn new(then: Time, unix_time: Duration) -> Self {
        Self { then, unix_time }
    }

    /// The time since the Unix epoch.
    pub fn at(&self, now: Time) -> Duration {
        self.unix_time.saturating_add(now.since(self.then))
    }
}

/// What the driver has told the server about its surroundings.
pub(crate) struct Environment {
    pub config: Config,
    pub clock: WallClock,
    pub udp: Option<UdpEndpoint>,
}

impl Environment {
    #[inline]
    pub fn context<'a, 'b>(&'a self, now: Time, actions: &'a mut Actions<'b>) -> Context<'a, 'b> {
        Context {
            now,
            config: &self.config,
            clock: &self.clock,
            udp: self.udp.as_ref(),
            actions,
        }
    }
}

/// The time of one call, the settings, and where its actions go.
pub(crate) struct Context<'a, 'b> {
    pub now: Time,
    pub config: &'a Config,
    pub clock: &'a WallClock,
    /// Absent if the server has no UDP port.
    pub udp: Option<&'a UdpEndpoint>,
    pub actions: &'a mut Actions<'b>,
}

impl Context<'_, '_> {
    pub fn unix_time(&self) -> Duration {
        self.clock.at(self.now)
    }

    pub fn report(&mut self, event: ServerEvent) {
        (self.actions)(Action::Event(Event::Rooms(event)));
    }
}
