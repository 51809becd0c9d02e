//! The cryptography that `rtc-dtls` is given for one handshake: ring's, with two additions.
//!
//! It remembers the record keys, which the library does not hand out. And on a server it hashes
//! and encrypts the messages that cross the network, not those that the library sees (see `rewrite`).

use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use ring::aead::{AES_128_GCM, LessSafeKey, UnboundKey};
use rtc_crypto::providers::{RingCrypto, RingRandom};
use rtc_crypto::{
    ActiveKeyExchange, AeadAlgorithm, AeadCipher, CryptoAlgorithm, CryptoError, HashAlgorithm,
    HmacAlgorithm, KeyExchangeAlgorithm, Mac, PublicKey, PublicKeyEncoding, RTCCrypto,
    RTCCryptoProvider, RTCRandom, SignatureScheme, SigningKey,
};

use super::record::HANDSHAKE;
use super::rewrite::Rewrite;
use super::session::{Direction, Session};
use crate::secure::Identity;

type Result<T> = std::result::Result<T, CryptoError>;

pub struct Provider {
    is_server: bool,
    keys: Arc<Mutex<Keys>>,
    /// Set once a server has the hello.
    pub rewrite: OnceLock<Arc<Rewrite>>,
}

#[derive(Default)]
struct Keys {
    sending: Option<Direction>,
    receiving: Option<Direction>,
}

impl Provider {
    pub fn new(is_server: bool) -> Self {
        Self {
            is_server,
            keys: Arc::default(),
            rewrite: OnceLock::new(),
        }
    }

    /// Takes over from the library, which must not encrypt again: a nonce would be used twice.
    pub fn take_session(&self) -> Option<Session> {
        let mut keys = self.keys.lock();
        Some(Session::new(keys.sending.take()?, keys.receiving.take()?))
    }
}

impl RTCCryptoProvider for Provider {
    fn name(&self) -> &'static str {
        "lanternfish"
    }

    fn crypto(&self) -> &dyn RTCCrypto {
        self
    }

    fn random(&self) -> &dyn RTCRandom {
        &RingRandom
    }
}

impl RTCCrypto for Provider {
    fn supports(&self, algorithm: CryptoAlgorithm) -> bool {
        // The library takes the client's favourite curve, and this one is many times the work.
        let is_costly = algorithm == CryptoAlgorithm::KeyExchange(KeyExchangeAlgorithm::P384);
        RingCrypto.supports(algorithm) && !(self.is_server && is_costly)
    }

    /// The library hashes nothing but transcripts.
    fn hash(&self, algorithm: HashAlgorithm, data: &[u8]) -> Result<Vec<u8>> {
        match self.rewrite.get() {
            Some(rewrite) => RingCrypto.hash(algorithm, &rewrite.transcript(data)),
            None => RingCrypto.hash(algorithm, data),
        }
    }

    fn new_hmac(&self, algorithm: HmacAlgorithm, key: &[u8]) -> Result<Box<dyn Mac>> {
        RingCrypto.new_hmac(algorithm, key)
    }

    fn new_aead(&self, algorithm: AeadAlgorithm, key: &[u8]) -> Result<Box<dyn AeadCipher>> {
        let copy = (UnboundKey::new(&AES_128_GCM, key).ok())
            .filter(|_| algorithm == AeadAlgorithm::Aes128Gcm)
            .ok_or(CryptoError::UnsupportedAlgorithm(CryptoAlgorithm::Aead(
                algorithm,
            )))?;
        Ok(Box::new(Cipher {
            inner: RingCrypto.new_aead(algorithm, key)?,
            key: LessSafeKey::new(copy),
            keys: self.keys.clone(),
            rewrite: self.rewrite.get().cloned(),
        }))
    }

    fn start_key_exchange(&self, kind: KeyExchangeAlgorithm) -> Result<Box<dyn ActiveKeyExchange>> {
        RingCrypto.start_key_exchange(kind)
    }

    fn verify_signature(
        &self,
        scheme: SignatureScheme,
        key: PublicKey<'_>,
        message: &[u8],
        signature: &[u8],
    ) -> Result<()> {
        RingCrypto.verify_signature(scheme, key, message, signature)
    }
}

/// Learns its direction, salt and position from the records that it protects.
struct Cipher {
    inner: Box<dyn AeadCipher>,
    key: LessSafeKey,
    keys: Arc<Mutex<Keys>>,
    rewrite: Option<Arc<Rewrite>>,
}

impl Cipher {
    /// The rewrite, if the record with this associated data holds handshake messages.
    fn rewrite(&self, aad: &[u8]) -> Option<&Rewrite> {
        (self.rewrite.as_deref()).filter(|_| aad.get(8) == Some(&HANDSHAKE))
    }

    fn after(&self, nonce: &[u8], aad: &[u8]) -> Option<Direction> {
        Some(Direction {
            key: self.key.clone(),
            salt: *nonce.first_chunk()?,
            newest: u64::from_be_bytes(*aad.first_chunk()?),
        })
    }
}

impl AeadCipher for Cipher {
    fn tag_len(&self) -> usize {
        self.inner.tag_len()
    }

    fn seal_in_place(
        &mut self,
        nonce: &[u8],
        aad: &[u8],
        text: &mut [u8],
        tag: &mut [u8],
    ) -> Result<()> {
        self.keys.lock().sending = self.after(nonce, aad);
        if let Some(rewrite) = self.rewrite(aad) {
            rewrite.outgoing(text);
        }
        self.inner.seal_in_place(nonce, aad, text, tag)
    }

    fn open_in_place(
        &mut self,
        nonce: &[u8],
        aad: &[u8],
        text: &mut [u8],
        tag: &[u8],
    ) -> Result<()> {
        self.inner.open_in_place(nonce, aad, text, tag)?;
        if let Some(rewrite) = self.rewrite(aad) {
            rewrite.incoming(text);
        }
        self.keys.lock().receiving = self.after(nonce, aad);
        Ok(())
    }
}

/// Signs with the key that rustls loaded, since the library itself reads only PKCS#8.
pub struct Signer {
    key: Arc<dyn rustls::sign::SigningKey>,
    public_key: Vec<u8>,
}

impl Signer {
    pub fn new(identity: &Identity) -> Self {
        let key = identity.certified.key.clone();
        let public_key = key.public_key().map(|der| der.to_vec()).unwrap_or_default();
        Self { key, public_key }
    }

    fn signer(&self, scheme: SignatureScheme) -> Option<Box<dyn rustls::sign::Signer>> {
        use rustls::SignatureScheme as Rustls;
        self.key.choose_scheme(&[match scheme {
            SignatureScheme::EcdsaP256Sha256 => Rustls::ECDSA_NISTP256_SHA256,
            SignatureScheme::EcdsaP384Sha384 => Rustls::ECDSA_NISTP384_SHA384,
            SignatureScheme::RsaPkcs1Sha256 => Rustls::RSA_PKCS1_SHA256,
            _ => return None,
        }])
    }
}

impl SigningKey for Signer {
    fn supports(&self, scheme: SignatureScheme) -> bool {
        self.signer(scheme).is_some()
    }

    fn public_key(&self) -> PublicKey<'_> {
        PublicKey {
            encoding: PublicKeyEncoding::SubjectPublicKeyInfoDer,
            bytes: &self.public_key,
        }
    }

    fn sign(&self, scheme: SignatureScheme, message: &[u8]) -> Result<Vec<u8>> {
        let unsupported = CryptoError::UnsupportedAlgorithm(CryptoAlgorithm::Signature(scheme));
        (self.signer(scheme).ok_or(unsupported)?.sign(message))
            .map_err(|error| CryptoError::Provider(error.to_string()))
    }
}
