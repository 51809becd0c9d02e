use std::fs::File;
use std::io::Read;
use std::path::Path;

use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

/// Several times the size of a system's whole bundle of roots.
const MAX_FILE: u64 = 4 << 20;

/// A certificate or key that cannot be used. It prints as one line: the file, then the cause.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{name}: {cause}")]
pub struct PemError {
    name: String,
    cause: String,
}

/// PEM text, and what to call it in an error.
pub(super) struct Pem {
    pub name: String,
    text: String,
}

impl Pem {
    pub fn new(name: &str, bytes: &[u8]) -> Self {
        let text = String::from_utf8_lossy(bytes);
        Self {
            name: name.to_owned(),
            text: text.trim_start_matches('\u{feff}').to_owned(),
        }
    }

    pub fn read(path: &Path) -> Result<Self, PemError> {
        let mut bytes = Vec::new();
        let read = File::open(path).and_then(|file| file.take(MAX_FILE).read_to_end(&mut bytes));
        let pem = Self::new(&path.display().to_string(), &bytes);
        match read {
            Ok(length) if length as u64 == MAX_FILE => Err(pem.error("is larger than 4 MiB")),
            Ok(_) => Ok(pem),
            Err(error) => Err(pem.error(format!("cannot be read: {error}"))),
        }
    }

    pub fn error(&self, cause: impl Into<String>) -> PemError {
        PemError {
            name: self.name.clone(),
            cause: cause.into(),
        }
    }

    /// At least one certificate.
    pub fn certificates(&self) -> Result<Vec<CertificateDer<'static>>, PemError> {
        let certificates = CertificateDer::pem_slice_iter(self.text.as_bytes())
            .collect::<Result<Vec<_>, _>>()
            .map_err(|_| self.damaged())?;
        if !certificates.is_empty() {
            Ok(certificates)
        } else if self.text.contains("PRIVATE KEY-----") {
            Err(self.error("holds a private key where a certificate is expected"))
        } else {
            Err(self.error("holds no PEM certificate (\"BEGIN CERTIFICATE\")"))
        }
    }

    pub fn private_key(&self) -> Result<PrivateKeyDer<'static>, PemError> {
        if self.text.contains("BEGIN ENCRYPTED") || self.text.contains("Proc-Type: 4,ENCRYPTED") {
            return Err(self.error("the key is encrypted; decrypt it with `openssl pkey`"));
        }
        PrivateKeyDer::from_pem_slice(self.text.as_bytes()).map_err(|error| match error {
            pem::Error::NoItemsFound if self.text.contains("BEGIN CERTIFICATE") => {
                self.error("holds a certificate where a private key is expected")
            }
            pem::Error::NoItemsFound => {
                self.error("holds no PEM private key (PKCS#8, SEC1 or PKCS#1)")
            }
            _ => self.damaged(),
        })
    }

    fn damaged(&self) -> PemError {
        self.error("the PEM text is damaged or cut short")
    }
}
