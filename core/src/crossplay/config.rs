//! Which room a player enters, and how.

use std::fmt::Display;
use std::time::Duration;

use super::lobby::parse_object;
use super::{CloseReason, Direct};
use crate::rooms::wire::{ErrorCode, JoinOptions, JoinRoom, Party, Properties};
use crate::rooms::{self, ClientError, Credentials};

/// Which room a [`Client`](super::Client) enters, and how.
///
/// ```
/// use lanternfish_core::crossplay::ClientConfig;
///
/// let config = ClientConfig::quick_match("coop", "Ada")
///     .version("1.2.0")
///     .max_players(8)
///     .filter(r#"{"mode": "horde"}"#);
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ClientConfig {
    /// The request for a seat, which also takes a password and the size of a new room.
    pub join: JoinRoom,
    /// A seat to take back instead.
    pub credentials: Option<Credentials>,
    /// The app, its connect token and timeouts. The app is `default`, as in the browser client.
    pub rooms: rooms::ClientConfig,
    /// Whether to try UDP and DTLS at all. On by default.
    pub udp: bool,
    /// Where to link directly with peers. Nowhere by default.
    pub direct: Direct,
    /// The first JSON that a method could not take. Connecting fails with it.
    pub(super) mistake: Option<ClientError>,
}

impl ClientConfig {
    /// Creates a room with a random code, with this player as its host.
    pub fn create(game_name: &str, player_name: &str) -> Self {
        Self::from(JoinRoom::create(game_name, player_name))
    }

    /// Joins the room with this code. If there is none, the client closes.
    pub fn join(game_name: &str, room_code: &str, player_name: &str) -> Self {
        Self::from(JoinRoom::with_code(
            game_name,
            room_code.trim(),
            player_name,
        ))
    }

    /// Joins the room with this code, or creates it. The code has 1 to 64 ASCII letters, digits, `-`
    /// and `_`.
    pub fn join_or_create(game_name: &str, room_code: &str, player_name: &str) -> Self {
        let mut config = Self::join(game_name, room_code, player_name);
        config.join.join_only = None;
        config
    }

    /// Joins the fullest public room that is open, or else creates one.
    pub fn quick_match(game_name: &str, player_name: &str) -> Self {
        Self::create(game_name, player_name).filter("{}")
    }

    /// Takes back the seat that an earlier process had. If it is gone, the client closes. Give the
    /// [`version`](Self::version) and the app again.
    pub fn resume(credentials: Credentials) -> Self {
        Self::from((Self::from(JoinRoom::default()), credentials))
    }

    /// The game's version. Only equal versions meet.
    #[must_use]
    pub fn version(self, version: &str) -> Self {
        self.with(|options| options.version = Some(version.into()))
    }

    /// A random secret that the game makes once and keeps. It gives the player the same user in every
    /// room, which is what a ban bars. A connect token's `sub` takes its place.
    #[must_use]
    pub fn identity(self, secret: &str) -> Self {
        self.with(|options| options.identity = Some(secret.into()))
    }

    /// Links directly with the peers that also agree to it, which shows them this player's IP
    /// address. A driver needs its `webrtc` feature for this.
    #[must_use]
    pub fn direct(self, direct: Direct) -> Self {
        Self { direct, ..self }
    }

    /// The room's password.
    #[must_use]
    pub fn password(mut self, password: &str) -> Self {
        self.join.password = Some(password.into());
        self
    }

    /// This player's first properties: a JSON object, as text or as `json!`.
    #[must_use]
    pub fn player_properties(self, json: impl Display) -> Self {
        self.with_object(json, |options, it| options.player_properties = it)
    }

    /// For a quick match: what the room's listed properties must be. See
    /// [`Filter`](crate::rooms::wire::Filter).
    #[must_use]
    pub fn filter(self, json: impl Display) -> Self {
        self.with_object(json, |options, it| options.quick_match = Some(it))
    }

    /// Seats `size` friends together. Each of them gives the same secret `id`.
    #[must_use]
    pub fn party(self, id: &str, size: u8) -> Self {
        let id = id.into();
        self.with(|options| options.party = Some(Party { id, size }))
    }

    /// For a new room, or a quick match: how many seats the room has.
    #[must_use]
    pub fn max_players(mut self, seats: u8) -> Self {
        self.join.max_players = Some(seats);
        self
    }

    /// For a new room: has it listed and matched.
    #[must_use]
    pub fn public(self) -> Self {
        self.with(|options| options.public = true)
    }

    /// For a new room: has it matched after the start too.
    #[must_use]
    pub fn late_joins(self) -> Self {
        self.with(|options| options.late_joins = true)
    }

    /// For a new room: its properties, all of which are listed.
    #[must_use]
    pub fn properties(self, json: impl Display) -> Self {
        self.with_object(json, |options, it| options.properties = it)
    }

    /// For a new room: how long a host whose game is blocked keeps the role. The default is 30 s.
    #[must_use]
    pub fn host_timeout(self, timeout: Duration) -> Self {
        let millis = timeout.as_millis().try_into().unwrap_or(u32::MAX);
        self.with(|options| options.host_timeout_ms = Some(millis))
    }

    /// The server is not told the version of a process that resumes, so it cannot refuse a new build.
    pub(super) fn version_mismatch(&self) -> Option<CloseReason> {
        let saved = self.credentials.as_ref()?.version();
        let options = self.join.member_options.as_ref();
        let version = options
            .and_then(|it| it.version.as_deref())
            .unwrap_or_default();
        (saved != version).then(|| CloseReason::NoSeat {
            code: ErrorCode::VersionMismatch,
            reason: format!("the room runs version {saved:?}, and this is version {version:?}"),
        })
    }

    fn with(mut self, change: impl FnOnce(&mut JoinOptions)) -> Self {
        change(self.join.member_options.get_or_insert_default());
        self
    }

    fn with_object(mut self, json: impl Display, set: fn(&mut JoinOptions, Properties)) -> Self {
        match parse_object(json) {
            Ok(object) => return self.with(|options| set(options, object)),
            Err(error) => self.mistake.get_or_insert(error),
        };
        self
    }
}

impl From<JoinRoom> for ClientConfig {
    fn from(join: JoinRoom) -> Self {
        // TCP would sit out its own backoff long after a cut has ended.
        let rooms = rooms::ClientConfig {
            silence_timeout: Duration::from_secs(6),
            max_backoff: Duration::from_millis(250),
            ..Default::default()
        };
        Self {
            join,
            credentials: None,
            rooms,
            udp: true,
            direct: Direct::Never,
            mistake: None,
        }
    }
}

/// Takes a seat back, with the app and the timeouts of the config.
impl From<(ClientConfig, Credentials)> for ClientConfig {
    fn from((mut config, credentials): (ClientConfig, Credentials)) -> Self {
        config.credentials = Some(credentials);
        config
    }
}
