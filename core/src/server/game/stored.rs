//! A game as a value that outlasts its server.
//!
//! The stored form is JSON with a version. It names no connection, worker or monotonic time, and has
//! only digests of tokens and passwords. A field may be added with a default; any other change needs
//! a new `FORMAT`, and a way to read the old ones.

use std::num::NonZeroU32;

use serde::{Deserialize, Serialize};

use super::room::StoredRoom;
use super::session::StoredSession;
use super::{BANS_ID, GameContext, Games, ServerBans};
use crate::rooms::wire::Uuid;
use crate::server::WallClock;
use crate::server::messages::ConnKey;
use crate::token::{RotatingToken, Token, digest};
use crate::{GameId, Peer, Time};

const FORMAT: u32 = 1;

/// One game, with a room, a Neon session or both, taken out of a [`Server`](crate::Server).
/// The one with id 0 holds the server's bans instead.
#[serde_with::skip_serializing_none]
#[derive(Clone, Deserialize, Serialize)]
pub struct Game {
    format: u32,
    id: GameId,
    room: Option<Box<StoredRoom>>,
    session: Option<StoredSession>,
    bans: Option<ServerBans>,
}

/// Why a game could not be read, or put into a server.
#[derive(Clone, Debug, Eq, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum GameError {
    /// A later version of Lanternfish wrote it.
    #[error("the game is in format {0}, and this version reads up to {FORMAT}")]
    Newer(u32),
    /// It is not a game, or contradicts itself.
    #[error("the game is damaged: {0}")]
    Damaged(String),
    /// The server has a game with its id.
    #[error("the server already has a game with that id")]
    InUse,
}

impl Game {
    /// What the game is stored under.
    pub fn id(&self) -> GameId {
        self.id
    }

    /// The stored form.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        self.write(&mut bytes);
        bytes
    }

    /// Reads the stored form of this version or an earlier one.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, GameError> {
        #[derive(Deserialize)]
        struct Header {
            format: u32,
        }
        let damaged = |error: &dyn std::error::Error| GameError::Damaged(error.to_string());
        let text = str::from_utf8(bytes).map_err(|error| damaged(&error))?;
        match serde_json::from_str::<Self>(text) {
            Ok(game) => game.check().map(|()| game),
            Err(error) => Err(match serde_json::from_str(text) {
                Ok(Header { format }) if format > FORMAT => GameError::Newer(format),
                _ => damaged(&error),
            }),
        }
    }

    pub(super) fn write(&self, out: &mut Vec<u8>) {
        // It fails only for a map whose keys are not text, and there is none.
        _ = serde_json::to_writer(out, self);
    }

    fn check(&self) -> Result<(), GameError> {
        if self.format > FORMAT {
            return Err(GameError::Newer(self.format));
        }
        let flaw = match (&self.room, &self.session) {
            (Some(room), _) if self.id.0 < 0 => room.flaw(self.id),
            (None, None) if self.id == BANS_ID && self.bans.is_some() => None,
            (None, Some(_)) if self.id.0 > 0 => None,
            _ => Some("its id does not suit its parts"),
        };
        let flaw = flaw.or_else(|| self.session.as_ref()?.flaw(self.id));
        flaw.map_or(Ok(()), |flaw| Err(GameError::Damaged(flaw.into())))
    }
}

/// Which of a game's connections and paths still lead to it, on the server that takes it.
pub(crate) struct Attachments<'a> {
    /// The connection of a player or a spectator.
    pub conn: &'a dyn Fn(Uuid) -> Option<ConnKey>,
    /// The peer in a Neon seat, given the seat's id and its address if it was on plain UDP.
    pub peer: &'a dyn Fn(u8, Option<Peer>) -> Option<Peer>,
}

impl Attachments<'static> {
    /// After a restart only plain UDP, which has no connection to lose, is as it was.
    pub const RESTART: Self = Self {
        conn: &|_| None,
        peer: &|_, udp| udp,
    };
}

impl Games {
    pub fn export(&self, now: Time, clock: &WallClock, id: GameId) -> Option<Game> {
        if id == BANS_ID {
            return (!self.bans.is_empty()).then(|| Game {
                format: FORMAT,
                id,
                room: None,
                session: None,
                bans: Some(self.bans.clone()),
            });
        }
        let key = *self.directory.sessions.get(&id.0)?;
        Some(Game {
            format: FORMAT,
            id,
            room: (self.table.room(key)).map(|room| Box::new(room.export(now, clock))),
            session: self.table.session(key).map(|session| session.export()),
            bans: None,
        })
    }

    pub fn import(
        &mut self,
        cx: &mut GameContext<'_>,
        game: Game,
        attached: &Attachments<'_>,
    ) -> Result<(), GameError> {
        game.check()?;
        if game.id == BANS_ID {
            self.replace_bans(game.bans.unwrap_or_default());
            return Ok(());
        }
        if self.has(game.id) {
            return Err(GameError::InUse);
        }
        // The store has the game as it is, so taking it in is no change.
        let saves = self.saves.take();
        let key = self.table.insert();
        self.directory.sessions.insert(game.id.0, key);
        if let Some(session) = game.session {
            self.import_session(cx.now, key, game.id.0, session, attached);
        }
        if let Some(room) = game.room {
            self.import_room(cx, key, *room, attached);
        }
        self.saves = saves;
        self.check_arrival(key);
        Ok(())
    }
}

#[serde_with::skip_serializing_none]
#[derive(Clone, Deserialize, Serialize)]
#[serde(bound = "[u8; N]: hex::FromHex<Error: std::fmt::Display>")]
pub(super) struct StoredToken<const N: usize> {
    salt: NonZeroU32,
    #[serde(with = "hex")]
    digest: [u8; N],
    previous: Option<Hex<N>>,
    confirmed: bool,
}

#[derive(Clone, Deserialize, Serialize)]
#[serde(transparent, bound = "[u8; N]: hex::FromHex<Error: std::fmt::Display>")]
struct Hex<const N: usize>(#[serde(with = "hex")] [u8; N]);

impl<const N: usize> StoredToken<N> {
    /// `seat` names the seat, and so gives each token of that seat the same salt.
    pub fn new(token: &RotatingToken<N>, seat: &[u8]) -> Self {
        let salt = token
            .current
            .salt
            .or(token.previous[0].and_then(|it| it.salt));
        let salt = salt.unwrap_or_else(|| NonZeroU32::MIN | u32::from_le_bytes(digest(&[seat])));
        Self {
            salt,
            digest: token.current.hashed(salt).bytes,
            previous: token.previous[0].map(|it| Hex(it.hashed(salt).bytes)),
            confirmed: token.is_confirmed,
        }
    }

    pub fn into_token(self) -> RotatingToken<N> {
        let token = |bytes| Token {
            bytes,
            salt: Some(self.salt),
        };
        RotatingToken {
            current: token(self.digest),
            previous: [self.previous.map(|Hex(bytes)| token(bytes))],
            is_confirmed: self.confirmed,
        }
    }
}
