use std::fs;
use std::path::PathBuf;

use lanternfish_runtime::secure::Identity;
use lanternfish_runtime::server::Settings;
use tempfile::TempDir;

/// A self-signed certificate for loopback and the first veth pair, in files of its own.
pub struct Certificate(TempDir);

impl Certificate {
    /// A new key and certificate.
    pub fn generate() -> Self {
        let certificate = Self(TempDir::new().unwrap());
        certificate.renew();
        certificate
    }

    /// Overwrites the files with another key and certificate.
    pub fn renew(&self) {
        let names = ["localhost", "127.0.0.1", "::1", "198.18.0.1"].map(String::from);
        let made = rcgen::generate_simple_self_signed(names).unwrap();
        fs::write(self.chain_path(), made.cert.pem()).unwrap();
        fs::write(self.key_path(), made.signing_key.serialize_pem()).unwrap();
    }

    /// The certificate's PEM file.
    pub fn chain_path(&self) -> PathBuf {
        self.0.path().join("cert.pem")
    }

    /// The key's PEM file.
    pub fn key_path(&self) -> PathBuf {
        self.0.path().join("key.pem")
    }

    /// What the files hold now.
    pub fn identity(&self) -> Identity {
        Identity::load(self.chain_path(), self.key_path()).unwrap()
    }

    /// Turns on DTLS and TLS with these files.
    pub fn install(&self, settings: &mut Settings) {
        let tls = &mut settings.config.security.transport.tls;
        tls.enabled = true;
        tls.certificate_path = Some(self.chain_path());
        tls.private_key_path = Some(self.key_path());
    }
}
