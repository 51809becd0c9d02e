//! Limits what a peer can make this player send to addresses that do not answer.

use std::net::SocketAddr;
use std::time::Duration;

use lanternfish_core::Time;

use crate::secure::is_dtls;

/// An address that has not answered gets this many STUN messages, and then one in each interval.
const BURST: u32 = 8;
const INTERVAL: Duration = Duration::from_secs(5);
/// How long an answer to a check lets anything be sent (RFC 7675 allows twice this).
const CONSENT: Duration = Duration::from_secs(15);
const MAX_ADDRESSES: usize = 32;
/// So that naming many ports of one host gains little.
const MAX_SILENT_PORTS: usize = 4;

type TransactionId = [u8; 12];

struct Address {
    address: SocketAddr,
    /// When all that it was sent would have been sent at the steady rate.
    paid_at: Time,
    consent_until: Time,
    /// The latest checks. Only someone at the address has seen their ids.
    checks: [Option<TransactionId>; 4],
}

/// The addresses of one peer. It outlives connections, so that a new offer starts nothing afresh.
#[derive(Default)]
pub struct Probes(Vec<Address>);

/// The id of a STUN Binding message whose type has this first byte: 0 asks, and 1 answers.
fn binding_id(datagram: &[u8], class: u8) -> Option<TransactionId> {
    let id = datagram.get(8..20)?.try_into().ok();
    id.filter(|_| datagram[..2] == [class, 1])
}

impl Probes {
    /// Whether a datagram may be sent, which it then counts.
    pub fn allow(&mut self, now: Time, to: SocketAddr, datagram: &[u8]) -> bool {
        let Some(known) = self.entry(now, to, MAX_SILENT_PORTS) else {
            return false;
        };
        if known.consent_until <= now {
            // Anything else would use up the checks, and only they can earn consent.
            if is_dtls(datagram) || known.paid_at > now + (BURST - 1) * INTERVAL {
                return false;
            }
            known.paid_at = known.paid_at.max(now) + INTERVAL;
        }
        if let Some(id) = binding_id(datagram, 0) {
            known.checks.rotate_right(1);
            known.checks[0] = Some(id);
        }
        true
    }

    /// Takes a STUN message that ICE accepted. Its source may be forged, so a request earns only
    /// the answer and one check.
    pub fn on_accepted(&mut self, now: Time, from: SocketAddr, datagram: &[u8]) {
        let Some(known) = self.entry(now, from, MAX_ADDRESSES) else {
            return;
        };
        if binding_id(datagram, 1).is_some_and(|id| known.checks.contains(&Some(id))) {
            (known.consent_until, known.paid_at) = (now + CONSENT, now);
        } else if binding_id(datagram, 0).is_some() {
            known.paid_at = known.paid_at.since((2 * INTERVAL).into()).into();
        }
    }

    fn entry(&mut self, now: Time, address: SocketAddr, ports: usize) -> Option<&mut Address> {
        if let Some(at) = self.0.iter().position(|it| it.address == address) {
            return self.0.get_mut(at);
        }
        self.0.retain(|it| it.paid_at.max(it.consent_until) >= now);
        let is_silent = |it: &&Address| it.address.ip() == address.ip() && it.consent_until <= now;
        if self.0.len() == MAX_ADDRESSES || self.0.iter().filter(is_silent).count() >= ports {
            return None;
        }
        self.0.push(Address {
            address,
            paid_at: now,
            consent_until: Time::ZERO,
            checks: [None; 4],
        });
        self.0.last_mut()
    }
}
