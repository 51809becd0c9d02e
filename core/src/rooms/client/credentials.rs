use std::fmt;
use std::str::FromStr;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_with::{DeserializeFromStr, SerializeDisplay};

use crate::rooms::wire::{Reconnect, Uuid};

/// What takes a seat back in a new process. Save it as text, with `to_string` or serde, and keep it
/// secret.
#[derive(Clone, DeserializeFromStr, PartialEq, SerializeDisplay)]
pub struct Credentials {
    pub(super) seat: Reconnect,
    pub(super) version: String,
}

/// The text is not saved [`Credentials`].
#[derive(Clone, Copy, Debug, Eq, PartialEq, thiserror::Error)]
#[error("saved credentials have the form ROOM_ID.PLAYER_ID.VERSION.TOKEN")]
pub struct CredentialsError;

impl Credentials {
    /// The player whose seat it is.
    pub fn player_id(&self) -> Uuid {
        self.seat.player_id
    }

    /// The version of the game that joined, or an empty text.
    pub fn version(&self) -> &str {
        &self.version
    }
}

impl fmt::Display for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let seat = &self.seat;
        let version = URL_SAFE_NO_PAD.encode(&self.version);
        write!(
            f,
            "{}.{}.{version}.{}",
            seat.room_id, seat.player_id, seat.auth_token
        )
    }
}

/// The token is left out.
impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Credentials")
            .field("player_id", &self.seat.player_id)
            .finish_non_exhaustive()
    }
}

/// White space around the text is ignored, as is a file's byte order mark.
impl FromStr for Credentials {
    type Err = CredentialsError;

    fn from_str(text: &str) -> Result<Self, CredentialsError> {
        let mut parts = text.trim_start_matches('\u{feff}').trim().splitn(4, '.');
        let mut id = || parts.next().and_then(|id| id.parse().ok());
        let (room_id, player_id) = id().zip(id()).ok_or(CredentialsError)?;
        let version = parts
            .next()
            .and_then(|text| URL_SAFE_NO_PAD.decode(text).ok());
        let version = version.and_then(|bytes| String::from_utf8(bytes).ok());
        let token = parts.next().filter(|token| !token.is_empty());
        let (version, token) = version.zip(token).ok_or(CredentialsError)?;
        let seat = Reconnect {
            player_id,
            room_id,
            auth_token: token.into(),
        };
        Ok(Self { seat, version })
    }
}
