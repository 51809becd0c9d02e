//! The data channel to a browser: SCTP stream 0, unordered and never retransmitted.

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use lanternfish_core::crossplay::transport::MAX_DATAGRAM_LEN;
use rtc_sctp::PayloadProtocolIdentifier::Binary;
use rtc_sctp::{
    Association, DatagramEvent, Endpoint, EndpointConfig, Event, Payload, ReliabilityType,
    RtoConfig, ServerConfig, TransportConfig,
};
use rtc_shared::TransportProtocol;

const STREAM: u16 = 0;
/// Packets beyond this are dropped, as a full link would drop them.
const MAX_BACKLOG: usize = 256 << 10;
/// The library files an association under an address, and here each has an endpoint to itself.
const OTHER_END: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 1);

/// It waits for the other end's INIT, which WebRTC has both ends send.
pub struct Channel {
    endpoint: Endpoint,
    association: Option<Association>,
    is_open: bool,
}

impl Channel {
    pub fn new() -> Self {
        // Nothing new is sent during a timeout. A shorter one would take a delayed ack for a loss.
        let [least, most] = [250, 1000].map(Duration::from_millis);
        let transport = TransportConfig::default().with_rto(RtoConfig::new(least, least, most));
        let server = Some(Arc::new(ServerConfig::new(transport)));
        let config = Arc::new(EndpointConfig::new());
        Self {
            endpoint: Endpoint::new(OTHER_END, TransportProtocol::UDP, config, server),
            association: None,
            is_open: false,
        }
    }

    pub fn is_open(&self) -> bool {
        self.is_open
    }

    /// Takes an SCTP packet, and passes `deliver` the messages that it completes.
    pub fn read(
        &mut self,
        now: Instant,
        packet: &[u8],
        mut deliver: impl FnMut(&[u8]),
    ) -> io::Result<()> {
        let packet = Bytes::copy_from_slice(packet);
        let event = self.endpoint.handle(now, OTHER_END, None, packet);
        match (event.map(|it| it.1), &mut self.association) {
            (Some(DatagramEvent::NewAssociation(new)), none) => {
                *none = Some(new);
                self.endpoint.reject_new_associations();
            }
            (Some(DatagramEvent::AssociationEvent(event)), Some(it)) => it.handle_event(event),
            _ => {}
        }
        let Some(association) = &mut self.association else {
            return Ok(());
        };
        while let Some(event) = association.poll() {
            if matches!(event, Event::Connected) {
                // It fails if a message has opened the stream already.
                let _ = association.open_stream(STREAM, Binary);
                (association.stream(STREAM))
                    .and_then(|mut it| it.set_reliability_params(true, ReliabilityType::Rexmit, 0))
                    .map_err(io::Error::other)?;
                self.is_open = true;
            }
        }
        while let Ok(Some(message)) = association.stream(STREAM).and_then(|mut it| it.read()) {
            if let Ok(message) = message.to_payload(MAX_DATAGRAM_LEN) {
                deliver(&message);
            }
        }
        Ok(())
    }

    pub fn send(&mut self, now: Instant, message: &[u8]) {
        if let Some(Ok(mut stream)) = self.association.as_mut().map(|it| it.stream(STREAM))
            && stream.buffered_amount().is_ok_and(|it| it < MAX_BACKLOG)
        {
            let _ = stream.write_with_ppi(now, message, Binary);
        }
    }

    /// Does what is due, and passes `send` each SCTP packet.
    pub fn flush(&mut self, now: Instant, mut send: impl FnMut(&[u8])) {
        let Some(association) = &mut self.association else {
            return;
        };
        if association.poll_timeout().is_some_and(|at| at <= now) {
            association.handle_timeout(now);
        }
        while let Some(transmit) = association.poll_transmit(now) {
            if let Payload::RawEncode(packets) = transmit.message {
                packets.iter().for_each(|packet| send(packet));
            }
        }
    }

    pub fn poll_timeout(&self) -> Option<Instant> {
        self.association.as_ref()?.poll_timeout()
    }
}
