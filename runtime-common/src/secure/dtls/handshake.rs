//! One handshake, of either side, on `rtc-dtls`.

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::{Arc, LazyLock};
use std::time::Instant;

use parking_lot::Mutex;
use rtc_dtls::cipher_suite::CipherSuiteId;
use rtc_dtls::config::ConfigBuilder;
use rtc_dtls::crypto::Certificate;
use rtc_dtls::endpoint::{Endpoint, EndpointEvent};
use rtc_shared::TransportProtocol;
use rtc_shared::error::Error;
use rustls::AlertDescription;

use super::hello::{self, Hello};
use super::provider::{Provider, Signer};
use super::record::{self, ALERT, CHANGE_CIPHER_SPEC, FIRST_ENCRYPTED, HANDSHAKE, Record};
use super::rewrite::Rewrite;
use super::session::Session;
use crate::secure::trust::{explain, server_name};
use crate::secure::{Fingerprint, Identity, Trust};

/// The library leaves the record and message headers out of its count.
const MTU: usize = 1200 - record::HEADER - hello::MESSAGE_HEADER;

/// How often one flight may be repeated.
const MAX_REPEATS: usize = 64;

/// What a handshake may be fed, repeats included. The library would keep 2 MB of fragments.
const CLIENT_BYTES: usize = 16 << 10;
const SERVER_BYTES: usize = 512 << 10;

/// The library files a handshake under an address, and here each has an endpoint to itself.
const OTHER_SIDE: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 1);

/// The library's clock stands still: callers decide when a flight is repeated.
static NOW: LazyLock<Instant> = LazyLock::new(Instant::now);

pub struct Handshake {
    endpoint: Endpoint,
    provider: Arc<Provider>,
    /// Why the server's certificate was refused, which the library would flatten to text.
    refusal: Arc<Mutex<Option<io::Error>>>,
    budget: usize,
    /// Added to the numbers of unencrypted records, to pass those of the cookie exchange.
    first_number: u64,
    /// A client's state until the server's first message. What comes before that was meant for an
    /// earlier user of the port, and the library would keep it and read it as the answer.
    awaits_first_message: bool,
    complete: bool,
}

impl Handshake {
    pub fn connect(trust: &Trust, host: &str) -> io::Result<Self> {
        let mut handshake = Self::new(Provider::new(false), SERVER_BYTES);
        handshake.awaits_first_message = true;
        let asked_name = trust
            .pinned()
            .map_or(host.to_owned(), Fingerprint::server_name);
        let (trust, name) = (trust.clone(), server_name(host)?);
        let refusal = handshake.refusal.clone();
        let config = (handshake.config().with_server_name(asked_name))
            .with_verify_peer_certificate(Some(Arc::new(move |chain, _| {
                trust.verify(chain, &name).map_err(|error| {
                    *refusal.lock() = Some(explain(error));
                    Error::ErrInvalidCertificate
                })
            })))
            .build(true, None)
            .map_err(failure)?;
        (handshake.endpoint)
            .connect(*NOW, OTHER_SIDE, Arc::new(config), None)
            .map_err(failure)?;
        Ok(handshake)
    }

    /// A server's handshake, which waits for [`Handshake::accept`].
    pub fn listen(identity: &Identity) -> io::Result<Self> {
        let mut handshake = Self::new(Provider::new(true), CLIENT_BYTES);
        let config = (handshake.config_as(identity))
            .build(false, None)
            .map_err(failure)?;
        handshake.endpoint.set_server_config(Some(Arc::new(config)));
        Ok(handshake)
    }

    /// Either side of a WebRTC connection. Each shows the certificate that its signals named.
    #[cfg(feature = "webrtc")]
    pub fn with_peer(identity: &Identity, peer: Fingerprint, is_client: bool) -> io::Result<Self> {
        use rtc_dtls::config::ClientAuthType::RequireAnyClientCert;
        use rtc_dtls::extension::extension_use_srtp::SrtpProtectionProfile as Srtp;

        let mut handshake = Self::new(Provider::new(!is_client), SERVER_BYTES);
        handshake.awaits_first_message = true;
        // Browsers ask for SRTP even with no media, and the library must then agree to a profile.
        let profiles = vec![
            Srtp::Srtp_Aead_Aes_128_Gcm,
            Srtp::Srtp_Aes128_Cm_Hmac_Sha1_80,
        ];
        let config = (handshake.config_as(identity))
            .with_srtp_protection_profiles(profiles)
            .with_client_auth(RequireAnyClientCert)
            .with_verify_peer_certificate(Some(Arc::new(move |chain, _| match chain.first() {
                Some(certificate) if Fingerprint::of(certificate) == peer => Ok(()),
                _ => Err(Error::ErrInvalidCertificate),
            })))
            .build(is_client, None);
        let (endpoint, config) = (&mut handshake.endpoint, Arc::new(config.map_err(failure)?));
        match is_client {
            true => (endpoint.connect(*NOW, OTHER_SIDE, config, None)).map_err(failure)?,
            false => endpoint.set_server_config(Some(config)),
        }
        Ok(handshake)
    }

    fn new(provider: Provider, budget: usize) -> Self {
        Self {
            endpoint: Endpoint::new(OTHER_SIDE, TransportProtocol::UDP, None),
            provider: Arc::new(provider),
            refusal: Arc::default(),
            budget,
            first_number: 0,
            awaits_first_message: false,
            complete: false,
        }
    }

    fn config(&self) -> ConfigBuilder {
        ConfigBuilder::default()
            .with_crypto_provider(self.provider.clone())
            .with_cipher_suites(vec![
                CipherSuiteId::Tls_Ecdhe_Ecdsa_With_Aes_128_Gcm_Sha256,
                CipherSuiteId::Tls_Ecdhe_Rsa_With_Aes_128_Gcm_Sha256,
            ])
            .with_mtu(MTU)
            .with_maximum_retransmit_number(MAX_REPEATS)
            // Turns off only the library's own check of the chain: `Trust` makes that one.
            .with_insecure_skip_verify(true)
    }

    fn config_as(&self, identity: &Identity) -> ConfigBuilder {
        let chain = identity.certified.cert.clone();
        let certificate = Certificate::from_signing_key(chain, Arc::new(Signer::new(identity)));
        self.config().with_certificates(vec![certificate])
    }

    /// Answers a hello whose cookie is good, and which came as message `sequence` in record
    /// `number`. The library is first led through its own cookie exchange.
    pub fn accept(&mut self, hello: &Hello<'_>, sequence: u16, number: u64) -> io::Result<()> {
        (self.provider.rewrite).get_or_init(|| Arc::new(Rewrite::new(hello, sequence)));
        self.first_number = number.saturating_sub(1);
        self.feed(&plain_record(0, &hello.without_session(0, &[])))?;
        let challenge = self.endpoint.poll_transmit();
        let cookie = (challenge.as_ref())
            .and_then(|challenge| hello::cookie_in_challenge(&challenge.message))
            .ok_or_else(|| failure(Error::ErrLengthMismatch))?;
        self.feed(&plain_record(1, &hello.without_session(1, cookie)))
    }

    /// Takes a record from the other side. An error ends the handshake, perhaps with an alert left
    /// to send. Records that could have no part in it are ignored.
    pub fn read(&mut self, record: Record<'_>) -> io::Result<()> {
        match (record.kind, record.body()) {
            _ if self.complete => Ok(()),
            (ALERT, &[2, code]) => Err(io::Error::new(
                io::ErrorKind::InvalidData,
                format!(
                    "the DTLS handshake was refused: {:?}",
                    AlertDescription::from(code)
                ),
            )),
            (HANDSHAKE, body @ [_, ..]) if !record.is_encrypted() => {
                self.awaits_first_message &= body.get(4..6) != Some(&[0, 0]);
                let mut bytes = record.bytes.to_vec();
                if let Some(rewrite) = self.provider.rewrite.get() {
                    rewrite.incoming(&mut bytes[record::HEADER..]);
                }
                self.feed(&bytes)
            }
            (CHANGE_CIPHER_SPEC, [1]) | (HANDSHAKE, [_, ..]) => self.feed(record.bytes),
            _ => Ok(()),
        }
    }

    fn feed(&mut self, record: &[u8]) -> io::Result<()> {
        if self.awaits_first_message {
            return Ok(());
        }
        self.budget = (self.budget.checked_sub(record.len()))
            .ok_or_else(|| io::Error::other("the DTLS handshake is too long"))?;
        let events = (self.endpoint.read(*NOW, OTHER_SIDE, None, record.into()))
            .map_err(|error| self.refusal.lock().take().unwrap_or_else(|| failure(error)))?;
        self.complete = (events.iter()).any(|e| matches!(e, EndpointEvent::HandshakeComplete));
        Ok(())
    }

    /// Queues the last flight again.
    pub fn repeat(&mut self) -> io::Result<()> {
        let Some(due) = self.endpoint.poll_timeout(&OTHER_SIDE) else {
            return Ok(());
        };
        (self.endpoint.handle_timeout(OTHER_SIDE, due))
            .map_err(|_| io::Error::new(io::ErrorKind::TimedOut, "the DTLS handshake timed out"))
    }

    pub fn poll_transmit(&mut self) -> Option<Vec<u8>> {
        let queued = self.endpoint.poll_transmit()?.message;
        let mut datagram = Vec::with_capacity(queued.len());
        for record in Record::all(&queued) {
            let number = match record.is_encrypted() {
                true => record.number,
                false => (self.first_number + record.number) % FIRST_ENCRYPTED,
            };
            let body = match self.provider.rewrite.get() {
                Some(rewrite) if record.kind == HANDSHAKE && !record.is_encrypted() => {
                    rewrite.as_sent(record.body())
                }
                _ => record.body().to_vec(),
            };
            datagram.extend(record::header(record.kind, number, body.len()));
            datagram.extend(body);
        }
        Some(datagram)
    }

    /// The keys, once both sides have proved that they hold them. After this it encrypts no more.
    pub fn take_session(&mut self) -> Option<Session> {
        self.complete.then(|| self.provider.take_session())?
    }
}

fn plain_record(number: u64, message: &[u8]) -> Vec<u8> {
    [&record::header(HANDSHAKE, number, message.len()), message].concat()
}

fn failure(error: Error) -> io::Error {
    let message = format!("the DTLS handshake failed: {error}");
    io::Error::new(io::ErrorKind::InvalidData, message)
}
