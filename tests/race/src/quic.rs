//! quinn on its defaults: a stream for reliable messages, one for the transfer, and datagrams.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use quinn_proto::rustls::RootCertStore;
use quinn_proto::rustls::pki_types::PrivatePkcs8KeyDer;
use quinn_proto::{ClientConfig, Connection, DatagramEvent, Dir, Endpoint, ServerConfig, StreamId};

use crate::libraries::{ADDRESS, End, Kind, Output};

pub struct Quic {
    endpoint: Endpoint,
    connection: Option<Connection>,
    start: Instant,
    /// The stream of messages and that of the transfer, with what each has yet to take.
    outgoing: Vec<(StreamId, Vec<u8>, usize)>,
    incoming: Vec<StreamId>,
    /// Reliable messages, each behind a length of two bytes.
    unparsed: Vec<u8>,
}

pub fn connect() -> [Quic; 2] {
    let identity = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
    let certificate = identity.cert.der().clone();
    let key = PrivatePkcs8KeyDer::from(identity.signing_key.serialize_der());
    let server = ServerConfig::with_single_cert(vec![certificate.clone()], key.into()).unwrap();
    let mut roots = RootCertStore::empty();
    roots.add(certificate).unwrap();
    let config = ClientConfig::with_root_certificates(Arc::new(roots)).unwrap();

    let start = Instant::now();
    let [mut client, server] = [None, Some(Arc::new(server))].map(|server| Quic {
        endpoint: Endpoint::new(Arc::default(), server, false, Some([1; 32])),
        connection: None,
        start,
        outgoing: Vec::new(),
        incoming: Vec::new(),
        unparsed: Vec::new(),
    });
    let dialled = client.endpoint.connect(start, config, ADDRESS, "localhost");
    client.connection = Some(dialled.unwrap().1);
    [client, server]
}

impl End for Quic {
    fn send(&mut self, _: u64, kind: Kind, message: &[u8]) {
        let connection = self.connection.as_mut().unwrap();
        while self.outgoing.len() < 2 {
            let stream = connection.streams().open(Dir::Uni).unwrap();
            self.outgoing.push((stream, Vec::new(), 0));
        }
        match kind {
            Kind::Unreliable => {
                let message = Bytes::copy_from_slice(message);
                connection.datagrams().send(message, true).unwrap();
            }
            Kind::Reliable => {
                self.outgoing[0]
                    .1
                    .extend((message.len() as u16).to_le_bytes());
                self.outgoing[0].1.extend_from_slice(message);
            }
            Kind::Transfer => self.outgoing[1].1.extend_from_slice(message),
        }
    }

    fn receive(&mut self, now: u64, datagram: &[u8]) {
        let (now, buffer) = (self.start + Duration::from_millis(now), &mut Vec::new());
        match (self.endpoint).handle(now, ADDRESS, None, None, datagram.into(), buffer) {
            Some(DatagramEvent::NewConnection(incoming)) => {
                let accepted = self.endpoint.accept(incoming, now, buffer, None);
                self.connection = Some(accepted.unwrap().1);
            }
            Some(DatagramEvent::ConnectionEvent(_, event)) => {
                self.connection.as_mut().unwrap().handle_event(event);
            }
            Some(DatagramEvent::Response(_)) | None => {}
        }
    }

    fn pump(&mut self, now: u64, output: &mut Output) {
        let now = self.start + Duration::from_millis(now);
        let Some(connection) = &mut self.connection else {
            return;
        };
        if connection.poll_timeout().is_some_and(|at| at <= now) {
            connection.handle_timeout(now);
        }
        while connection.poll().is_some() {}
        for (stream, bytes, taken) in &mut self.outgoing {
            if *taken < bytes.len() {
                *taken += (connection.send_stream(*stream).write(&bytes[*taken..])).unwrap_or(0);
            }
        }
        (self.incoming).extend(std::iter::from_fn(|| connection.streams().accept(Dir::Uni)));
        for &id in &self.incoming {
            let mut stream = connection.recv_stream(id);
            let mut chunks = stream.read(true).unwrap();
            while let Ok(Some(chunk)) = chunks.next(usize::MAX) {
                match id.index() {
                    0 => self.unparsed.extend_from_slice(&chunk.bytes),
                    _ => output.transferred += chunk.bytes.len(),
                }
            }
            let _ = chunks.finalize();
        }
        while let Some((len, rest)) = self.unparsed.split_first_chunk()
            && let Some(message) = rest.get(..u16::from_le_bytes(*len).into())
        {
            output.messages.push(message.into());
            self.unparsed.drain(..2 + message.len());
        }
        while let Some(message) = connection.datagrams().recv() {
            output.messages.push(message.into());
        }
        let mut buffer = Vec::new();
        while connection.poll_transmit(now, 1, &mut buffer).is_some() {
            output.datagrams.push(std::mem::take(&mut buffer));
        }
    }
}
