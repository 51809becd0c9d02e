use std::path::Path;
use std::sync::{Arc, LazyLock};
use std::{fmt, io};

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{Resumption, verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
};

use super::pem::Pem;
use super::{Fingerprint, PemError, RING};

/// Which servers a client believes, over both DTLS and TLS. Clones share their roots.
///
/// The default is [`Trust::system`].
#[derive(Clone, Default)]
pub struct Trust(Option<Arc<Loaded>>);

struct Loaded {
    rule: Arc<Rule>,
    tls: Arc<ClientConfig>,
}

/// Read at the first encrypted connection, and only then.
static SYSTEM: LazyLock<Loaded> = LazyLock::new(|| Loaded::new(system_rule()));

#[cfg(not(target_os = "android"))]
fn system_rule() -> Rule {
    // It fails on a system with no roots, where every certificate has an unknown issuer.
    let no_roots = |_| Rule::Roots(RootCertStore::empty(), Vec::new());
    let verifier = rustls_platform_verifier::Verifier::new(RING.clone());
    verifier.map_or_else(no_roots, |verifier| Rule::Platform(Box::new(verifier)))
}

/// Android's verifier panics unless the app has given it a JVM and a Kotlin class.
#[cfg(target_os = "android")]
fn system_rule() -> Rule {
    let roots = webpki_roots::TLS_SERVER_ROOTS.iter().cloned();
    Rule::Roots(roots.collect(), Vec::new())
}

impl Trust {
    /// Believes a certificate for the dialled name that the platform's verifier accepts. On
    /// Android, one that leads to Mozilla's roots.
    pub fn system() -> Self {
        Self(None)
    }

    /// Believes a certificate for the dialled name that leads to, or is, one in this PEM file.
    pub fn ca_file(path: impl AsRef<Path>) -> Result<Self, PemError> {
        Self::ca(&Pem::read(path.as_ref())?)
    }

    /// As [`Trust::ca_file`], from text in memory.
    pub fn ca_pem(pem: impl AsRef<[u8]>) -> Result<Self, PemError> {
        Self::ca(&Pem::new("the CA", pem.as_ref()))
    }

    /// Believes this one certificate, whatever its names, dates and issuer.
    pub fn pin(fingerprint: Fingerprint) -> Self {
        Self::by(Rule::Pin(fingerprint))
    }

    /// Believes anyone, so whoever is on the path can read and change everything.
    pub fn dangerously_accept_any_certificate() -> Self {
        Self::by(Rule::Anyone)
    }

    fn ca(pem: &Pem) -> Result<Self, PemError> {
        let given = pem.certificates()?;
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(given.iter().cloned());
        if roots.is_empty() {
            return Err(pem.error("holds no usable X.509 certificate"));
        }
        Ok(Self::by(Rule::Roots(roots, given)))
    }

    fn by(rule: Rule) -> Self {
        Self(Some(Arc::new(Loaded::new(rule))))
    }

    fn loaded(&self) -> &Loaded {
        self.0.as_deref().unwrap_or_else(|| &SYSTEM)
    }

    /// Does now whatever reading of files the first handshake would.
    pub(crate) fn preload(&self) {
        self.loaded();
    }

    pub(super) fn pinned(&self) -> Option<Fingerprint> {
        match *self.0.as_deref()?.rule {
            Rule::Pin(pin) => Some(pin),
            _ => None,
        }
    }

    pub(super) fn tls(&self) -> Arc<ClientConfig> {
        self.loaded().tls.clone()
    }

    /// Judges a chain that starts with the server's own certificate.
    pub(super) fn verify(&self, chain: &[Vec<u8>], name: &ServerName<'_>) -> Result<(), Error> {
        let chain: Vec<_> = chain.iter().map(|der| der.as_slice().into()).collect();
        let (leaf, rest) = chain.split_first().ok_or(Error::NoCertificatesPresented)?;
        (self.loaded().rule).verify_server_cert(leaf, rest, name, &[], UnixTime::now())?;
        Ok(())
    }
}

impl fmt::Debug for Trust {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.as_deref().map(|loaded| &*loaded.rule) {
            None | Some(Rule::Platform(_)) => f.write_str("Trust::system"),
            Some(Rule::Roots(..)) => f.write_str("Trust::ca"),
            Some(Rule::Pin(pin)) => write!(f, "Trust::pin({pin})"),
            Some(Rule::Anyone) => f.write_str("Trust::dangerously_accept_any_certificate"),
        }
    }
}

pub(super) fn server_name(host: &str) -> io::Result<ServerName<'static>> {
    ServerName::try_from(host.to_owned()).map_err(|_| {
        let cause = format!("{host:?} is not a name that a certificate can hold");
        io::Error::new(io::ErrorKind::InvalidInput, cause)
    })
}

/// A failed handshake in words for a user. A refused certificate is `PermissionDenied`.
pub(super) fn explain(error: Error) -> io::Error {
    let cause = match error {
        Error::InvalidCertificate(CertificateError::UnknownIssuer) => {
            "no trusted CA signed it; give its CA or pin its fingerprint".to_owned()
        }
        Error::InvalidCertificate(CertificateError::Other(other)) => other.to_string(),
        Error::InvalidCertificate(cause) => cause.to_string(),
        other => return io::Error::new(io::ErrorKind::InvalidData, other),
    };
    let message = format!("the server's certificate is refused: {cause}");
    io::Error::new(io::ErrorKind::PermissionDenied, message)
}

impl Loaded {
    fn new(rule: Rule) -> Self {
        let rule = Arc::new(rule);
        let mut tls = ClientConfig::builder_with_provider(RING.clone())
            .with_safe_default_protocol_versions()
            .expect("ring has suites for the default versions")
            .dangerous()
            .with_custom_certificate_verifier(rule.clone())
            .with_no_client_auth();
        tls.resumption = Resumption::disabled();
        Self {
            rule,
            tls: Arc::new(tls),
        }
    }
}

#[derive(Debug)]
enum Rule {
    #[cfg_attr(target_os = "android", allow(dead_code))]
    Platform(Box<dyn ServerCertVerifier>),
    /// Roots, and the certificates that the user gave for them.
    Roots(RootCertStore, Vec<CertificateDer<'static>>),
    Pin(Fingerprint),
    Anyone,
}

#[derive(Debug, thiserror::Error)]
#[error("its fingerprint is {0}, not the pinned one")]
struct WrongPin(Fingerprint);

/// `openssl req -x509` marks what it makes as a CA, which webpki refuses in a server's own
/// certificate. It does so after checking the dates.
fn is_ca_as_leaf(error: &Error) -> bool {
    matches!(error, Error::InvalidCertificate(CertificateError::Other(other))
        if other.0.downcast_ref() == Some(&webpki::Error::CaUsedAsEndEntity))
}

impl ServerCertVerifier for Rule {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        rest: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        match self {
            Self::Platform(verifier) => {
                let verdict = verifier.verify_server_cert(leaf, rest, name, ocsp, now);
                verdict.map_err(|error| match is_ca_as_leaf(&error) {
                    true => CertificateError::UnknownIssuer.into(),
                    false => error,
                })?;
            }
            Self::Roots(roots, given) => {
                let parsed = ParsedCertificate::try_from(leaf)?;
                let algorithms = RING.signature_verification_algorithms.all;
                verify_server_cert_signed_by_trust_anchor(&parsed, roots, rest, now, algorithms)
                    .or_else(|error| match is_ca_as_leaf(&error) {
                        true if given.contains(leaf) => Ok(()),
                        true => Err(CertificateError::UnknownIssuer.into()),
                        false => Err(error),
                    })?;
                verify_server_name(&parsed, name)?;
            }
            Self::Pin(pin) if *pin != Fingerprint::of(leaf) => {
                let wrong = rustls::OtherError(Arc::new(WrongPin(Fingerprint::of(leaf))));
                return Err(CertificateError::Other(wrong).into());
            }
            Self::Pin(_) | Self::Anyone => {}
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let algorithms = &RING.signature_verification_algorithms;
        verify_tls12_signature(message, leaf, signature, algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let algorithms = &RING.signature_verification_algorithms;
        verify_tls13_signature(message, leaf, signature, algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        RING.signature_verification_algorithms.supported_schemes()
    }
}
