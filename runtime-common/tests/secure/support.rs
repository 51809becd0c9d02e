use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use lanternfish_core::{Peer, Time};
use lanternfish_runtime::secure::{
    DtlsClient, DtlsDrop, DtlsLimits, DtlsOutput, DtlsServer, Identity, Trust,
};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

pub const NAME: &str = "relay.test";

/// A certificate for [`NAME`], an intermediate and their root, as PEM.
pub struct Pki {
    pub root: String,
    pub chain: String,
    pub key: String,
}

pub fn authority(name: &str) -> CertificateParams {
    let mut params = CertificateParams::new([name.to_owned()]).unwrap();
    params.distinguished_name.push(DnType::CommonName, name);
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params
}

impl Pki {
    pub fn new() -> Self {
        Self::with(|_| {})
    }

    pub fn with(adjust: impl FnOnce(&mut CertificateParams)) -> Self {
        let new_key = || KeyPair::generate().unwrap();
        let root = CertifiedIssuer::self_signed(authority("root.test"), new_key()).unwrap();
        let middle =
            CertifiedIssuer::signed_by(authority("middle.test"), new_key(), &root).unwrap();
        // Enough names that the chain needs several datagrams.
        let aliases = (0..80).map(|n| format!("alias-{n}.{NAME}"));
        let names: Vec<_> = aliases.chain([NAME.to_owned()]).collect();
        let (mut params, key) = (CertificateParams::new(names).unwrap(), new_key());
        adjust(&mut params);
        Self {
            root: root.pem(),
            chain: params.signed_by(&key, &middle).unwrap().pem() + &middle.pem(),
            key: key.serialize_pem(),
        }
    }

    pub fn identity(&self) -> Identity {
        Identity::from_pem(&self.chain, &self.key).unwrap()
    }
}

pub fn address(ip: u32, port: u16) -> Peer {
    Peer::udp(SocketAddr::new(std::net::Ipv4Addr::from(ip).into(), port))
}

/// A DTLS server and the clock.
pub struct Net {
    pub server: DtlsServer,
    pub trust: Trust,
    pub now: Time,
}

pub struct Caller {
    pub dtls: DtlsClient,
    pub path: Peer,
}

impl Caller {
    pub fn seal(&mut self, packet: &[u8]) -> Vec<u8> {
        let mut datagram = Vec::new();
        assert!(self.dtls.seal(packet, &mut datagram));
        datagram
    }

    pub fn open(&mut self, datagram: &[u8]) -> io::Result<Option<Vec<u8>>> {
        let mut packet = None;
        (self.dtls).open(Time::ZERO, &mut datagram.to_vec(), |it| {
            packet = Some(it.to_vec())
        })?;
        Ok(packet)
    }
}

impl Net {
    pub fn new() -> Self {
        Self::with(Pki::new().identity(), DtlsLimits::default())
    }

    pub fn with(identity: Identity, limits: DtlsLimits) -> Self {
        Self {
            trust: Trust::pin(identity.fingerprint()),
            server: DtlsServer::new(identity, limits),
            now: Time::ZERO,
        }
    }

    pub fn dial(&self, path: Peer) -> Caller {
        let dtls = DtlsClient::new(self.now, &self.trust, NAME).unwrap();
        Caller { dtls, path }
    }

    /// What the server answers to a datagram that must not yield a packet.
    pub fn answers(&self, from: Peer, datagram: &[u8]) -> Vec<Vec<u8>> {
        let mut answers = Vec::new();
        (self.server).open(
            self.now,
            from,
            &mut datagram.to_vec(),
            |output| match output {
                DtlsOutput::Packet(..) => panic!("{output:?}"),
                DtlsOutput::Reply(answer) => answers.push(answer.to_vec()),
                DtlsOutput::HandshakeQueued => {}
            },
        );
        while (self.server).advance_handshake(self.now, |_, it| answers.push(it.to_vec())) {}
        answers
    }

    /// The packets in a datagram. Any step of a handshake is left waiting.
    pub fn packets(&self, from: Peer, datagram: &[u8]) -> Vec<(Peer, Vec<u8>)> {
        let mut packets = Vec::new();
        (self.server).open(self.now, from, &mut datagram.to_vec(), |output| {
            if let DtlsOutput::Packet(peer, packet) = output {
                packets.push((peer, packet.to_vec()));
            }
        });
        packets
    }

    pub fn open(&self, from: Peer, datagram: &[u8]) -> Option<(Peer, Vec<u8>)> {
        self.packets(from, datagram).pop()
    }

    /// The client's second hello, which holds the cookie, not yet delivered.
    pub fn second_hello(&self, caller: &mut Caller) -> Vec<u8> {
        let first = caller.dtls.poll_transmit().unwrap();
        caller.open(&self.answers(caller.path, &first)[0]).unwrap();
        caller.dtls.poll_transmit().unwrap()
    }

    /// Runs a handshake to its end, delivering the datagrams that `passes` lets through.
    pub fn shake(
        &mut self,
        caller: &mut Caller,
        mut passes: impl FnMut(&[u8]) -> bool,
    ) -> io::Result<()> {
        loop {
            while let Some(datagram) = caller.dtls.poll_transmit() {
                if passes(&datagram) {
                    for mut answer in self.answers(caller.path, &datagram) {
                        if passes(&answer) {
                            caller.dtls.open(self.now, &mut answer, |_| {})?;
                        }
                    }
                }
            }
            let Some(at) = caller.dtls.poll_timeout() else {
                return Ok(());
            };
            self.wait(at.since(self.now));
            caller.dtls.handle_timeout(at)?;
        }
    }

    /// A client that has shaken hands, and the name that the server knows it by.
    pub fn connect(&mut self, path: Peer) -> (Caller, Peer) {
        let mut caller = self.dial(path);
        self.shake(&mut caller, |_| true).unwrap();
        let peer = self.round_trip(&mut caller);
        (caller, peer)
    }

    #[track_caller]
    pub fn round_trip(&self, caller: &mut Caller) -> Peer {
        let (peer, packet) = self.open(caller.path, &caller.seal(b"up")).unwrap();
        assert_eq!(packet, b"up");
        let mut datagram = Vec::new();
        assert!(self.server.seal(peer, b"down", &mut datagram));
        assert_eq!(caller.open(&datagram).unwrap().unwrap(), b"down");
        peer
    }

    /// Lets time pass, waking the server only when it asks.
    pub fn wait(&mut self, duration: Duration) {
        self.now = self.now + duration;
        while let Some(at) = self.server.poll_timeout().filter(|&at| at <= self.now) {
            self.server.handle_timeout(at);
        }
    }

    pub fn drops(&self, reason: DtlsDrop) -> u64 {
        self.server.counters().drops.get(reason)
    }
}

/// An unencrypted record that holds one fragment of a handshake message.
pub fn fragment(kind: u8, sequence: u8, total: usize, offset: usize, bytes: &[u8]) -> Vec<u8> {
    let three = |n: usize| n.to_be_bytes()[5..].to_vec();
    let mut record = vec![22, 0xFE, 0xFD, 0, 0, 0, 0, 0, 0];
    record.extend((offset as u16 + 9).to_be_bytes());
    record.extend((bytes.len() as u16 + 12).to_be_bytes());
    record.push(kind);
    record.extend(three(total));
    record.extend([0, sequence]);
    record.extend([three(offset), three(bytes.len()), bytes.to_vec()].concat());
    record
}
