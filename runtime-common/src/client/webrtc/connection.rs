//! One WebRTC connection: ICE finds a route, DTLS secures it, and to a browser SCTP runs on top.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use is::stun::{StunMessage, StunPacket};
use is::{Candidate, CandidateKind, IceAgent, IceAgentEvent, IceCreds, Protocol};
use lanternfish_core::Time;
use lanternfish_core::crossplay::{PeerPath, Signal};
use serde_json::{Value, json};

use super::Route;
use super::channel::Channel;
use super::sdp::{self, Description};
use crate::client::Context;
use crate::secure::{DtlsClient, Fingerprint, Identity};

/// Of those that the peer names, and again of those that its checks come from.
const MAX_ADDRESSES: usize = 16;
/// Enough for a ClientHello with a post-quantum share, and its repeat.
const MAX_EARLY_DATAGRAMS: usize = 4;
/// Browsers refuse these too: other services listen there.
const FIRST_USER_PORT: u16 = 1024;

pub struct Connection {
    ice: IceAgent,
    ice_at: Option<Time>,
    identity: Identity,
    mid: String,
    /// From the peer's description: its certificate, and whether this end is the DTLS client.
    remote: Option<(Fingerprint, bool)>,
    /// The addresses that the peer's checks or answers have come from.
    sources: Vec<SocketAddr>,
    /// The route that ICE has nominated. The peer has answered a check on it.
    route: Option<Route>,
    /// The start of the peer's handshake, if that came before there was a route to answer on.
    early: Vec<Vec<u8>>,
    /// Whether the route leads through a TURN server.
    is_relayed: bool,
    dtls: Option<DtlsClient>,
    channel: Option<Channel>,
}

impl Connection {
    /// Starts to answer an offer or, with none, makes one. Returns the signal for the peer.
    pub fn new<R>(
        cx: &mut Context<R>,
        identity: &Identity,
        offer: Option<&Description>,
    ) -> (Self, Signal) {
        // The library's own would come from a generator that is not secure.
        let credentials = IceCreds {
            ufrag: hex::encode(cx.random::<4>()),
            pass: hex::encode(cx.random::<16>()),
        };
        let mut ice = IceAgent::new(credentials.clone());
        ice.set_controlling(offer.is_none());
        ice.set_timing_advance(Duration::from_millis(5));
        ice.set_initial_stun_rto(Duration::from_millis(100));
        let (setup, signal): (_, fn(_) -> _) = match offer.map(|it| it.setup) {
            None => ("actpass", Signal::Offer),
            Some("active") => ("passive", Signal::Answer),
            Some(_) => ("active", Signal::Answer),
        };
        let description = Description {
            credentials,
            fingerprint: identity.fingerprint(),
            setup,
            mid: offer.map_or("0", |it| &it.mid).into(),
            skips_sctp: offer.is_none_or(|it| it.skips_sctp),
        };
        let signal = signal(description.write());
        let connection = Self {
            ice,
            ice_at: None,
            identity: identity.clone(),
            mid: description.mid,
            remote: None,
            sources: Vec::new(),
            route: None,
            early: Vec::new(),
            is_relayed: false,
            dtls: None,
            channel: None,
        };
        (connection, signal)
    }

    /// Takes the peer's offer or answer. Only the first counts.
    pub fn set_remote(&mut self, description: Description, sdp: &str) {
        if self.remote.is_none() {
            self.remote = Some((description.fingerprint, description.setup != "active"));
            self.channel = (!description.skips_sctp).then(Channel::new);
            self.ice.set_remote_credentials(description.credentials);
            self.ice_at = Some(Time::ZERO);
            sdp::candidates(sdp).for_each(|it| self.add_remote_candidate(it));
        }
    }

    /// Returns the signal for the peer, unless the candidate adds nothing.
    pub fn add_local_candidate(&mut self, candidate: &Candidate) -> Option<Signal> {
        self.ice.add_local_candidate(candidate.clone())?;
        self.ice_at = Some(Time::ZERO);
        let init = json!({"candidate": candidate.to_sdp_string(), "sdpMid": self.mid});
        Some(Signal::IceCandidate(init.to_string()))
    }

    pub fn handle_candidate_signal(&mut self, json: &str) {
        let init: Value = serde_json::from_str(json).unwrap_or_default();
        self.add_remote_candidate(init["candidate"].as_str().unwrap_or_default());
    }

    /// A browser's `.local` name is skipped. Its checks then show the address behind the name.
    fn add_remote_candidate(&mut self, text: &str) {
        let Ok(candidate) = Candidate::from_sdp_string(text) else {
            return;
        };
        let (ip, port) = (
            candidate.addr().ip().to_canonical(),
            candidate.addr().port(),
        );
        let is_local_game = (self.ice.local_candidates()).any(|it| it.addr().ip().is_loopback());
        if candidate.proto() == Protocol::Udp
            && port >= FIRST_USER_PORT
            && !ip.is_multicast()
            && (is_local_game || !ip.is_loopback())
            && self.ice.remote_candidates().count() < MAX_ADDRESSES
        {
            self.ice.add_remote_candidate(candidate);
            self.ice_at = Some(Time::ZERO);
        }
    }

    /// Returns whether the message was for this connection.
    pub fn handle_stun<R>(&mut self, cx: &Context<R>, by: Route, message: StunMessage<'_>) -> bool {
        let is_known = self.knows(by.remote);
        let packet = StunPacket {
            proto: Protocol::Udp,
            source: by.remote,
            destination: by.local,
            message,
        };
        let is_accepted = (is_known || self.sources.len() < MAX_ADDRESSES)
            && self.ice.handle_packet(cx.instant_now(), packet);
        if is_accepted {
            self.sources.extend((!is_known).then_some(by.remote));
            self.ice_at = Some(Time::ZERO);
        }
        is_accepted
    }

    pub fn knows(&self, source: SocketAddr) -> bool {
        self.sources.contains(&source)
    }

    /// Passes `deliver` each packet in a datagram. An error ends the connection.
    pub fn handle_dtls<R>(
        &mut self,
        cx: &Context<R>,
        datagram: &mut [u8],
        mut deliver: impl FnMut(&[u8]),
    ) -> io::Result<()> {
        let Some(dtls) = &mut self.dtls else {
            if self.early.len() < MAX_EARLY_DATAGRAMS {
                self.early.push(datagram.into());
            }
            return Ok(());
        };
        let mut outcome = Ok(());
        dtls.open(cx.now, datagram, |packet| match &mut self.channel {
            Some(channel) if outcome.is_ok() => {
                outcome = channel.read(cx.instant_now(), packet, &mut deliver);
            }
            Some(_) => {}
            None => deliver(packet),
        })?;
        outcome
    }

    fn start_dtls(&mut self, now: Time) -> io::Result<()> {
        if let (None, Some(_), Some((peer, is_client))) = (&self.dtls, self.route, self.remote) {
            let mut dtls = DtlsClient::with_peer(now, &self.identity, peer, is_client)?;
            for mut datagram in std::mem::take(&mut self.early) {
                dtls.open(now, &mut datagram, |_| ())?;
            }
            self.dtls = Some(dtls);
        }
        Ok(())
    }

    /// The path, once packets can be sent.
    pub fn path(&self) -> Option<PeerPath> {
        let is_open = self.dtls.as_ref().is_some_and(DtlsClient::is_ready)
            && self.channel.as_ref().is_none_or(Channel::is_open);
        is_open.then_some(match self.is_relayed {
            true => PeerPath::Turn,
            false => PeerPath::Direct,
        })
    }

    /// Sends a packet, at the latest in the next [`Connection::flush`].
    pub fn send<R>(&mut self, cx: &mut Context<R>, packet: &[u8], send: impl FnOnce(Route, &[u8])) {
        if let Some(channel) = &mut self.channel {
            channel.send(cx.instant_now(), packet);
        } else if let (Some(dtls), Some(route)) = (&mut self.dtls, self.route) {
            cx.scratch.clear();
            if dtls.seal(packet, &mut cx.scratch) {
                send(route, &cx.scratch);
            }
        }
    }

    /// Does what is due, and passes `send` each datagram. An error ends the connection.
    pub fn flush<R>(
        &mut self,
        cx: &mut Context<R>,
        mut send: impl FnMut(Route, &[u8]),
    ) -> io::Result<()> {
        if self.ice_at.is_some_and(|at| at <= cx.now) {
            self.run_ice(cx, &mut send);
        }
        self.start_dtls(cx.now)?;
        let (Some(dtls), Some(route)) = (&mut self.dtls, self.route) else {
            return Ok(());
        };
        dtls.handle_timeout(cx.now)?;
        std::iter::from_fn(|| dtls.poll_transmit()).for_each(|datagram| send(route, &datagram));
        if let Some(channel) = &mut self.channel {
            channel.flush(cx.instant_now(), |packet| {
                cx.scratch.clear();
                if dtls.seal(packet, &mut cx.scratch) {
                    send(route, &cx.scratch);
                }
            });
        }
        Ok(())
    }

    fn run_ice<R>(&mut self, cx: &Context<R>, send: &mut impl FnMut(Route, &[u8])) {
        // One call either answers a check or makes one.
        for _ in 0..2 {
            self.ice.handle_timeout(cx.instant_now());
        }
        while let Some(it) = self.ice.poll_transmit() {
            send(Route::new(it.source, it.destination), &it.contents);
        }
        while let Some(event) = self.ice.poll_event() {
            if let IceAgentEvent::NominatedSend {
                source,
                destination,
                ..
            } = event
            {
                self.route = Some(Route::new(source, destination));
            }
        }
        let candidates = self
            .ice
            .local_candidates()
            .chain(self.ice.remote_candidates());
        let mut relayed = candidates.filter(|it| it.kind() == CandidateKind::Relayed);
        self.is_relayed = (self.route).is_some_and(|route| {
            relayed.any(|it| [route.local, route.remote].contains(&it.addr()))
        });
        drop(relayed);
        self.ice_at = self.ice.poll_timeout().map(|at| cx.time(at));
    }

    pub fn poll_timeout<R>(&self, cx: &Context<R>) -> Option<Time> {
        let channel = self.channel.as_ref().and_then(Channel::poll_timeout);
        let dtls = self.dtls.as_ref().and_then(DtlsClient::poll_timeout);
        Time::earliest([self.ice_at, dtls, channel.map(|at| cx.time(at))])
    }
}
