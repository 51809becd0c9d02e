use std::fmt;
use std::str::FromStr;

use serde_with::{DeserializeFromStr, SerializeDisplay};

use crate::rooms::wire::{Reconnect, Uuid};

/// What takes a seat back in a new process. Save it as text, with `to_string` or serde, and keep it
/// secret.
#[derive(Clone, DeserializeFromStr, PartialEq, SerializeDisplay)]
pub struct Credentials(pub(super) Reconnect);

/// The text is not saved [`Credentials`].
#[derive(Clone, Copy, Debug, Eq, PartialEq, thiserror::Error)]
#[error("saved credentials have the form ROOM_ID.PLAYER_ID.TOKEN")]
pub struct CredentialsError;

impl Credentials {
    /// The player whose seat it is.
    pub fn player_id(&self) -> Uuid {
        self.0.player_id
    }
}

impl fmt::Display for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let seat = &self.0;
        write!(f, "{}.{}.{}", seat.room_id, seat.player_id, seat.auth_token)
    }
}

/// The token is left out.
impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Credentials")
            .field("player_id", &self.0.player_id)
            .finish_non_exhaustive()
    }
}

/// White space around the text is ignored, as is a file's byte order mark.
impl FromStr for Credentials {
    type Err = CredentialsError;

    fn from_str(text: &str) -> Result<Self, CredentialsError> {
        let mut parts = text.trim_start_matches('\u{feff}').trim().splitn(3, '.');
        let mut id = || parts.next().and_then(|id| id.parse().ok());
        let (room_id, player_id) = id().zip(id()).ok_or(CredentialsError)?;
        let token = parts.next().filter(|token| !token.is_empty());
        Ok(Self(Reconnect {
            player_id,
            room_id,
            auth_token: token.ok_or(CredentialsError)?.into(),
        }))
    }
}
