//! A room's password, of which only a salted and stretched digest is kept.

use serde::{Deserialize, Serialize};
use sha2::Sha256;
use subtle::ConstantTimeEq;

use crate::rooms::wire::Uuid;

/// Few, since the digest is made on a thread that forwards packets.
const ROUNDS: u32 = 1000;

#[derive(Clone, Deserialize, Serialize)]
#[serde(transparent)]
pub(crate) struct Password(#[serde(with = "hex")] [u8; 32]);

impl Password {
    pub fn new(room: Uuid, text: &str) -> Box<Self> {
        Box::new(Self(pbkdf2::pbkdf2_hmac_array::<Sha256, 32>(
            text.as_bytes(),
            room.as_bytes(),
            ROUNDS,
        )))
    }

    pub fn is(&self, room: Uuid, text: &str) -> bool {
        self.0.ct_eq(&Self::new(room, text).0).into()
    }
}
