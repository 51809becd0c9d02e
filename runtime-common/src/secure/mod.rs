//! Encryption, with no I/O: a server's [`Identity`], a client's [`Trust`], DTLS and TLS.

#[cfg_attr(not(feature = "dtls"), path = "dtls/absent.rs")]
mod dtls;
#[cfg(feature = "server")]
mod fair_queue;
mod fingerprint;
mod identity;
mod pem;
#[cfg(feature = "server")]
mod quota;
mod tls;
mod trust;

pub use dtls::*;
#[cfg(feature = "server")]
pub(crate) use fair_queue::FairQueue;
pub use fingerprint::{Fingerprint, FingerprintError};
pub use identity::Identity;
pub use pem::PemError;
#[cfg(feature = "server")]
pub(crate) use quota::Quota;
pub use tls::Tls;
pub use trust::Trust;

use std::sync::{Arc, LazyLock};

use rustls::crypto::CryptoProvider;

/// Named in every configuration, so that it never matters what else a program links.
#[allow(
    deprecated,
    reason = "it lacks post-quantum groups, as does the DTLS beside it"
)]
static RING: LazyLock<Arc<CryptoProvider>> =
    LazyLock::new(|| Arc::new(rustls::crypto::ring::default_provider()));
