//! How C says who is calling, and which room it wants.

use std::ffi::c_char;

use lanternfish_core::crossplay::{ClientConfig, Direct};
use lanternfish_core::rooms;
use lanternfish_core::rooms::wire::JoinRoom;

use crate::arguments::{check_reserved, choice, optional_text, required, text};
use crate::driven::millis;
use crate::status::{Outcome, invalid};

/// Who is calling the rooms server.
#[repr(C)]
pub struct LfApp {
    /// The app, or NULL for `default`. Only clients of one app find each other's rooms.
    pub app_id: *const c_char,
    /// A token from the game's backend, or NULL.
    pub connect_token: *const c_char,
    /// How long the server may be silent before its socket counts as lost: 6,000 for an `LfPlayer`, and
    /// 10,000 for an `LfRooms`.
    pub silence_timeout_ms: u32,
    /// How long to keep dialling after a socket is lost: 300,000.
    pub resume_timeout_ms: u32,
    /// Room for later fields.
    pub reserved: [u64; 4],
}

/// When a player opens WebRTC links to its peers. A link shows its IP address to the other end.
#[repr(C)]
pub enum LfDirect {
    /// Everything goes through the server.
    Never,
    /// Only in rooms that have never been public.
    InPrivateRooms,
    /// In public rooms too, so with strangers.
    Always,
}

/// A request for a seat. Any text but `game` and `name` may be NULL. The fields after `or_create` are
/// only for an `LfPlayer`.
#[repr(C)]
pub struct LfJoin {
    /// The game's name.
    pub game: *const c_char,
    /// The code of the room to join. Without one, a room is created.
    pub code: *const c_char,
    /// The player's name.
    pub name: *const c_char,
    /// The room's password.
    pub password: *const c_char,
    /// The seats of a new room.
    pub max_players: u8,
    /// Whether to create the room with `code` if there is none.
    pub or_create: bool,
    /// Whether to join the fullest public room that is open, or else create one. It takes no `code`.
    pub quick_match: bool,
    /// For a new room: whether it is listed and matched.
    pub is_public: bool,
    /// For a new room: whether it is still matched after the start.
    pub late_joins: bool,
    /// Whether to keep to WebSockets, and never try UDP or DTLS.
    pub no_udp: bool,
    /// How many friends are seated together.
    pub party_size: u8,
    /// The secret that each of them gives.
    pub party: *const c_char,
    /// The game's version. Only equal versions meet.
    pub version: *const c_char,
    /// A random secret that the game makes once and keeps. It gives the player the same user in every
    /// room, which is what a ban bars.
    pub identity: *const c_char,
    /// For a quick match: what the room's listed properties must be, as a JSON object.
    pub filter: *const c_char,
    /// For a new room: its properties, all of which are listed, as a JSON object.
    pub properties: *const c_char,
    /// This player's first properties, as a JSON object.
    pub player_properties: *const c_char,
    /// What `lf_player_credentials` gave, to take that seat back. Only `version` is needed beside it.
    pub credentials: *const c_char,
    /// For a new room: how long a host whose game is blocked keeps the role: 30,000.
    pub host_timeout_ms: u32,
    /// An `LfDirect`. Links need our sockets.
    pub direct: u32,
    /// Room for later fields.
    pub reserved: [u64; 8],
}

pub(crate) unsafe fn apply_app(app: Option<&LfApp>, config: &mut rooms::ClientConfig) -> Outcome {
    let Some(app) = app else { return Ok(()) };
    check_reserved(&app.reserved, "app")?;
    if let Some(app_id) = optional_text(app.app_id, "app_id")? {
        config.app_id = app_id.into();
    }
    let token = optional_text(app.connect_token, "connect_token")?;
    config.connect_token = token.map(|token| String::from(token).into());
    if app.silence_timeout_ms != 0 {
        config.silence_timeout = millis(app.silence_timeout_ms);
    }
    if app.resume_timeout_ms != 0 {
        config.resume_timeout = millis(app.resume_timeout_ms);
    }
    Ok(())
}

pub(crate) unsafe fn rooms_request(join: Option<&LfJoin>) -> Outcome<JoinRoom> {
    let config = player_config(None, join)?;
    let is_plain = config.credentials.is_none() && config.direct == Direct::Never;
    match is_plain && config.join.member_options.is_none() {
        true => Ok(config.join),
        false => Err(invalid("join has a field that is only for an LfPlayer")),
    }
}

pub(crate) unsafe fn player_config(
    app: Option<&LfApp>,
    join: Option<&LfJoin>,
) -> Outcome<ClientConfig> {
    type Setter = fn(ClientConfig, &str) -> ClientConfig;
    let join = required(join, "join")?;
    check_reserved(&join.reserved, "join")?;
    let mut config = join.entry()?;
    let texts: [(_, _, Setter); 6] = [
        (join.password, "password", ClientConfig::password),
        (join.version, "version", ClientConfig::version),
        (join.identity, "identity", ClientConfig::identity),
        (join.filter, "filter", |it, json| it.filter(json)),
        (join.properties, "properties", |it, json| {
            it.properties(json)
        }),
        (join.player_properties, "player_properties", |it, json| {
            it.player_properties(json)
        }),
    ];
    for (given, name, set) in texts {
        if let Some(given) = optional_text(given, name)? {
            config = set(config, given);
        }
    }
    if let Some(party) = optional_text(join.party, "party")? {
        config = config.party(party, join.party_size);
    }
    if join.is_public {
        config = config.public();
    }
    if join.late_joins {
        config = config.late_joins();
    }
    if join.host_timeout_ms != 0 {
        config = config.host_timeout(millis(join.host_timeout_ms));
    }
    config.join.max_players = (join.max_players != 0).then_some(join.max_players);
    config.udp = !join.no_udp;
    let choices = [Direct::Never, Direct::InPrivateRooms, Direct::Always];
    config.direct = choice(join.direct, choices, "direct")?;
    apply_app(app, &mut config.rooms)?;
    Ok(config)
}

impl LfJoin {
    unsafe fn entry(&self) -> Outcome<ClientConfig> {
        if let Some(saved) = optional_text(self.credentials, "credentials")? {
            return Ok(ClientConfig::resume(saved.parse().map_err(invalid)?));
        }
        let (game, name) = (text(self.game, "game")?, text(self.name, "name")?);
        match (optional_text(self.code, "code")?, self.quick_match) {
            (Some(_), true) => Err(invalid("a quick match takes no code")),
            (None, true) => Ok(ClientConfig::quick_match(game, name)),
            _ if !self.filter.is_null() => Err(invalid("filter needs quick_match")),
            (None, _) => Ok(ClientConfig::create(game, name)),
            (Some(code), _) if self.or_create => Ok(ClientConfig::join_or_create(game, code, name)),
            (Some(code), _) => Ok(ClientConfig::join(game, code, name)),
        }
    }
}
