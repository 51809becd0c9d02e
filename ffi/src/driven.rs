//! A client's state machine, with the engine's sockets or with ours.

use std::ffi::c_char;
use std::time::Duration;

use lanternfish_core::Time;
use lanternfish_mio::{Address, MioReactor, Polled, Trust};
use lanternfish_runtime::client::Connection;

use crate::arguments::{check_reserved, optional_text, required, text};
use crate::status::{Failure, Outcome, invalid};

/// A server, for a client that brings its own sockets.
#[repr(C)]
pub struct LfRemote {
    /// `host`, `host:port`, or a `udp://`, `dtls://`, `ws://` or `wss://` URL.
    pub address: *const c_char,
    /// The SHA-256 of the one certificate to accept, in hex; or NULL.
    pub pin: *const c_char,
    /// Authorities to trust in place of the system's, as PEM text; or NULL.
    pub ca_pem: *const c_char,
    /// Room for later fields.
    pub reserved: [u64; 4],
}

pub(crate) unsafe fn address(remote: Option<&LfRemote>) -> Outcome<Address> {
    let remote = required(remote, "remote")?;
    check_reserved(&remote.reserved, "remote")?;
    let address: Address = text(remote.address, "address")?.parse().map_err(invalid)?;
    match (
        optional_text(remote.pin, "pin")?,
        optional_text(remote.ca_pem, "ca_pem")?,
    ) {
        (None, None) => Ok(address),
        (Some(pin), None) => Ok(address.trusting(Trust::pin(pin.parse().map_err(invalid)?))),
        (None, Some(pem)) => Ok(address.trusting(Trust::ca_pem(pem).map_err(invalid)?)),
        (Some(_), Some(_)) => Err(invalid("give pin or ca_pem, not both")),
    }
}

pub(crate) fn has_own_sockets() -> Failure {
    invalid("this handle has sockets of its own")
}

pub(crate) fn millis(millis: u32) -> Duration {
    Duration::from_millis(millis.into())
}

#[expect(
    clippy::large_enum_variant,
    reason = "it lives in a handle, on the heap"
)]
pub(crate) enum Driven<C: Connection<Reactor = MioReactor>> {
    /// With the latest time that the engine gave.
    ByEngine(C::Core, Time),
    ByUs(Polled<C>),
}

impl<C: Connection<Reactor = MioReactor>> Driven<C> {
    pub fn core(&self) -> &C::Core {
        match self {
            Self::ByEngine(core, _) => core,
            Self::ByUs(polled) => polled,
        }
    }

    pub fn request<T>(&mut self, request: impl FnOnce(&mut C::Core, Time) -> T) -> T {
        match self {
            Self::ByEngine(core, now) => request(core, *now),
            Self::ByUs(polled) => polled.request_at(request),
        }
    }

    /// The state machine, for a call that only the owner of the sockets may make.
    pub fn engine_side(&mut self, now: Option<u64>) -> Outcome<(&mut C::Core, Time)> {
        let Self::ByEngine(core, latest) = self else {
            return Err(has_own_sockets());
        };
        *latest = now.map_or(*latest, Time::from_nanos);
        Ok((core, *latest))
    }

    /// The next event: from our sockets, or else from `poll`.
    pub fn next_event(
        &mut self,
        wait_ms: u32,
        poll: impl FnOnce(&mut C::Core) -> Option<C::Event>,
    ) -> Outcome<Option<C::Event>> {
        match self {
            Self::ByEngine(core, _) => Ok(poll(core)),
            Self::ByUs(polled) => Ok(polled.recv_timeout(millis(wait_ms))?),
        }
    }
}
