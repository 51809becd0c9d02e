use std::path::Path;
use std::sync::Arc;
use std::{fmt, io};

use rustls::server::NoServerSessionStorage;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ServerConfig, SignatureAlgorithm};

use super::pem::Pem;
use super::{Fingerprint, PemError, RING};

/// A server's certificate chain and private key, for both DTLS and TLS. Clones share them.
#[derive(Clone)]
pub struct Identity {
    pub(super) certified: Arc<CertifiedKey>,
    pub(super) tls: Arc<ServerConfig>,
    fingerprint: Fingerprint,
}

impl Identity {
    /// Reads PEM files: a chain that starts with the server's own certificate, and its ECDSA or RSA
    /// key in PKCS#8, SEC1 or PKCS#1. One file may hold both.
    pub fn load(chain: impl AsRef<Path>, key: impl AsRef<Path>) -> Result<Self, PemError> {
        Self::new(&Pem::read(chain.as_ref())?, &Pem::read(key.as_ref())?)
    }

    /// As [`Identity::load`], from text in memory.
    pub fn from_pem(chain: impl AsRef<[u8]>, key: impl AsRef<[u8]>) -> Result<Self, PemError> {
        Self::new(
            &Pem::new("the certificate", chain.as_ref()),
            &Pem::new("the key", key.as_ref()),
        )
    }

    /// A new P-256 key with a self-signed certificate, which clients can trust only by pinning it.
    #[cfg(feature = "dtls")]
    pub fn generate() -> io::Result<Self> {
        let names = ["lanternfish.invalid".to_owned()];
        let made = rcgen::generate_simple_self_signed(names).map_err(io::Error::other)?;
        Self::from_pem(made.cert.pem(), made.signing_key.serialize_pem()).map_err(io::Error::other)
    }

    fn new(chain: &Pem, key: &Pem) -> Result<Self, PemError> {
        let certified = Arc::new(certify(chain, key)?);
        let mut tls = ServerConfig::builder_with_provider(RING.clone())
            .with_safe_default_protocol_versions()
            .expect("ring has suites for the default versions")
            .with_no_client_auth()
            .with_cert_resolver(Arc::new(SingleCertAndKey::from(certified.clone())));
        // A player connects once and stays, so resumption would cost more than it saves.
        tls.session_storage = Arc::new(NoServerSessionStorage {});
        tls.send_tls13_tickets = 0;
        Ok(Self {
            fingerprint: Fingerprint::of(&certified.cert[0]),
            certified,
            tls: Arc::new(tls),
        })
    }

    /// What clients pin to trust this server.
    pub fn fingerprint(&self) -> Fingerprint {
        self.fingerprint
    }
}

fn certify(chain: &Pem, key: &Pem) -> Result<CertifiedKey, PemError> {
    let certificates = chain.certificates()?;
    let signer = (RING.key_provider.load_private_key(key.private_key()?).ok())
        .filter(|signer| signer.algorithm() != SignatureAlgorithm::ED25519)
        .ok_or_else(|| {
            key.error("the key is not ECDSA P-256 or P-384, or RSA of 2,048 to 4,096 bits")
        })?;
    let certified = CertifiedKey::new(certificates, signer);
    match certified.keys_match() {
        Ok(()) => Ok(certified),
        Err(rustls::Error::InconsistentKeys(_)) => Err(key.error(format!(
            "the key does not belong to the first certificate in {}",
            chain.name
        ))),
        Err(error) => Err(chain.error(format!("is not an X.509 v3 certificate ({error})"))),
    }
}

impl fmt::Debug for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Identity")
            .field(&self.fingerprint())
            .finish()
    }
}
