//! One STUN or TURN server: this player's address as it sees it, and an address that it relays.

use std::net::SocketAddr;
use std::time::Duration;

use lanternfish_core::Time;
use lanternfish_core::rooms::wire::IceServer;
use stun_types::TransportType::Udp;
use stun_types::attribute::XorMappedAddress;
use stun_types::message::{
    BINDING, Message, MessageWrite, MessageWriteExt, MessageWriteVec, TransactionId,
};
use turn_client_proto::api::{SendError, Transmit, TurnConfig, TurnPollRet, TurnRecvRet};
use turn_client_proto::prelude::*;
use turn_client_proto::stun::Instant;
use turn_client_proto::types::TurnCredentials;
use turn_client_proto::udp::TurnClientUdp;

const DEFAULT_PORT: u16 = 3478;
const FIRST_WAIT: Duration = Duration::from_millis(250);
/// A NAT forgets a mapping that is unused for as little as 30 s.
const KEEPALIVE: Duration = Duration::from_secs(15);
/// An allocation that nothing comes through is freed before the next offer, which makes a new one.
/// That is also how one that the server has forgotten is replaced.
const UNUSED_AFTER: Duration = Duration::from_secs(8);
/// The library renews each for as long as the allocation lasts.
const MAX_PERMISSIONS: usize = 256;

/// The host and port of a `stun:` or `turn:` URL, if it is reached over UDP.
pub fn parse_url(url: &str) -> Option<(&str, u16)> {
    let rest = (url.strip_prefix("stun:")).or(url.strip_prefix("turn:"))?;
    let authority = rest.strip_suffix("?transport=udp").unwrap_or(rest);
    let (host, port) = match authority.rsplit_once(':') {
        Some((host, port)) if !port.ends_with(']') => (host, port.parse().ok()?),
        _ => (authority, DEFAULT_PORT),
    };
    (!host.contains('?')).then(|| (host.trim_matches(['[', ']']), port))
}

fn instant(now: Time) -> Instant {
    Instant::from_nanos(now.as_nanos() as i64)
}

pub struct Server {
    pub url: String,
    pub address: SocketAddr,
    pub mapped: Option<SocketAddr>,
    request: Vec<u8>,
    transaction: TransactionId,
    request_at: Time,
    wait: Duration,
    allocation: Option<Allocation>,
}

struct Allocation {
    client: TurnClientUdp,
    due_at: Time,
    used_at: Time,
    /// The peers for which a channel was asked, whose header is 4 bytes in place of 36.
    channels: Vec<SocketAddr>,
}

impl Server {
    pub fn new(url: String, address: SocketAddr) -> Self {
        let request = Message::builder_request(BINDING, MessageWriteVec::new());
        Self {
            url,
            address,
            mapped: None,
            transaction: request.transaction_id(),
            request: request.finish(),
            request_at: Time::ZERO,
            wait: FIRST_WAIT,
            allocation: None,
        }
    }

    /// Asks for the mapped address now, and for an allocation if it is a TURN server and has none.
    pub fn gather(&mut self, now: Time, local: SocketAddr, configured: &[IceServer]) {
        (self.request_at, self.wait) = (now, FIRST_WAIT);
        let entry = configured.iter().find(|it| it.urls.contains(&self.url));
        let login = entry.and_then(|it| it.username.as_ref().zip(it.credential.as_ref()));
        if let Some((user, password)) = login.filter(|_| self.url.starts_with("turn:")) {
            let config = TurnConfig::new(TurnCredentials::new(user, password));
            let allocation = self.allocation.get_or_insert_with(|| Allocation {
                client: TurnClientUdp::allocate(local, self.address, config),
                due_at: now,
                used_at: now,
                channels: Vec::new(),
            });
            allocation.used_at = now;
        }
    }

    pub fn relayed(&self) -> Option<SocketAddr> {
        Some(
            self.allocation
                .as_ref()?
                .client
                .relayed_addresses()
                .next()?
                .1,
        )
    }

    /// Takes a datagram from the server. If a peer sent it, returns who and what.
    pub fn read(&mut self, now: Time, datagram: &[u8]) -> Option<(SocketAddr, Vec<u8>)> {
        if datagram.starts_with(&[1, 1]) {
            let answer = Message::from_bytes(datagram).ok();
            let answer = answer.filter(|it| it.transaction_id() == self.transaction)?;
            let mapped = answer.attribute::<XorMappedAddress>().ok()?;
            let mapped = mapped.addr(self.transaction);
            // The server knows an allocation by the address that made it.
            if self.mapped.replace(mapped).is_some_and(|old| old != mapped) {
                self.allocation = None;
            }
            (self.request_at, self.wait) = (now + KEEPALIVE, FIRST_WAIT);
            return None;
        }
        let Allocation {
            client,
            due_at,
            used_at,
            ..
        } = self.allocation.as_mut()?;
        let received = Transmit::new(datagram, Udp, self.address, client.local_addr());
        match client.recv(received, instant(now)) {
            TurnRecvRet::PeerData(data) => {
                *used_at = now;
                return Some((data.peer, data.data().into()));
            }
            _ => *due_at = now,
        }
        None
    }

    /// The datagram for the server that relays this one. The first to a new host only asks for
    /// the permission, and ICE repeats it.
    pub fn relay(&mut self, now: Time, to: SocketAddr, datagram: &[u8]) -> Option<Vec<u8>> {
        let relayed = self.relayed()?;
        let Allocation {
            client,
            due_at,
            channels,
            ..
        } = self.allocation.as_mut()?;
        if crate::secure::is_dtls(datagram) && !channels.contains(&to) {
            channels.push(to);
            let _ = client.bind_channel(Udp, to, instant(now));
            *due_at = now;
        }
        match client.send_to(Udp, to, datagram, instant(now)) {
            Ok(transmit) => return Some(transmit?.data.build()),
            Err(SendError::NoPermission)
                if client.permissions(Udp, relayed).count() < MAX_PERMISSIONS =>
            {
                let _ = client.create_permission(Udp, to.ip(), instant(now));
                *due_at = now;
            }
            Err(_) => {}
        }
        None
    }

    /// Does what is due, and passes `send` each datagram for the server.
    pub fn handle_timeout(&mut self, now: Time, mut send: impl FnMut(&[u8])) {
        if self.request_at <= now {
            send(&self.request);
            self.request_at = now + self.wait;
            self.wait = (self.wait * 2).min(KEEPALIVE);
        }
        if (self.allocation.as_ref()).is_some_and(|it| it.used_at + UNUSED_AFTER <= now) {
            self.release(now).into_iter().for_each(|it| send(&it));
        }
        let Some(Allocation { client, due_at, .. }) = &mut self.allocation else {
            return;
        };
        client.poll(instant(now));
        while let Some(transmit) = client.poll_transmit(instant(now)) {
            send(transmit.data.as_ref());
        }
        while client.poll_event().is_some() {}
        match client.poll(instant(now)) {
            TurnPollRet::WaitUntil(at) => {
                *due_at =
                    Time::from_nanos(at.as_nanos() as u64).max(now + Duration::from_millis(5));
            }
            _ => self.allocation = None,
        }
    }

    pub fn poll_timeout(&self) -> Time {
        let allocation = self.allocation.as_ref();
        let due_at = allocation.map(|it| it.due_at.min(it.used_at + UNUSED_AFTER));
        due_at.map_or(self.request_at, |at| at.min(self.request_at))
    }

    /// The datagram that frees the allocation, which would otherwise last for minutes.
    pub fn release(&mut self, now: Time) -> Option<Vec<u8>> {
        let mut client = self.allocation.take()?.client;
        client.delete(instant(now)).ok()?;
        // The library spaces its requests, and this is the last.
        let later = instant(now + FIRST_WAIT);
        Some(client.poll_transmit(later)?.data.as_ref().into())
    }
}
