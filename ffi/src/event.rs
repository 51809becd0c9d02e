//! What every client tells its game.

use std::ffi::c_char;
use std::fmt::Display;

use lanternfish_core::rooms::wire::Uuid;

use crate::output::{Described, id_text};
use crate::player::{LfMemberHandle, LfPath};
use crate::reason::LfReason;
use crate::room::LfPeerPath;

/// What happened to a client. "Data" is what the buffer holds. Skip kinds that you do not know.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[repr(C)]
pub enum LfEventKind {
    /// Neon: this end is in the session, as `peer`. Rooms: a handshake succeeded.
    Connected,
    /// The connection is lost, and is being restored.
    Interrupted,
    /// It is over, for `reason`. Data: the words for that.
    Closed,
    /// This client has its place in the room, newly or again, as `player`. Data: the room's code.
    Joined,
    /// The rooms server refused something, for `reason`. Data: its message, as JSON.
    Refused,
    /// `peer` or `player` has come. Data: its name. In Neon only a host is told.
    PeerJoined,
    /// Neon and rooms: `peer` or `player` is back. Data: its name.
    PeerRejoined,
    /// `peer` or `player` has left, and may come back.
    PeerLeft,
    /// Data: a Neon packet of `packet_type` from `peer`, or a cross-play message from `player`.
    Message,
    /// Neon: a reliable packet of `packet_type` may not have reached `peer`. Data: its payload.
    Undelivered,
    /// Neon: the host's settings have come. See `lf_neon_info`.
    Config,
    /// Neon: the game's packet types. Data: a JSON array of `{"id", "name", "description"}`.
    Registry,
    /// Game data from `player`, through the room. Data: JSON.
    Json,
    /// Game data from `player`, through the room. Data: MessagePack.
    MessagePack,
    /// Any other message of the rooms server. Data: the message, as JSON.
    Room,
    /// A connect token works only once: set a new one.
    TokenNeeded,
    /// Cross-play: `player` is now the host.
    HostChanged,
    /// Cross-play: this player is about to become the host. Data: the last checkpoint, as JSON.
    Checkpoint,
    /// Cross-play: reliable messages from `player` are missing.
    Gap,
    /// Cross-play: messages now take `path`. Data: `udp`, `dtls`, `websocket`, or nothing.
    PathChanged,
    /// The server closed the socket to restart or to move the room. `LF_EVENT_KIND_INTERRUPTED` follows.
    ServerRestarting,
    /// Cross-play: the server will stop at `deadline_ms`.
    ServerDraining,
    /// Cross-play: `member` is not responding. It keeps its seat, and reliable messages wait for it.
    PeerAway,
    /// Cross-play: `member` is responding again.
    PeerBack,
    /// Cross-play: `member` has taken its seat back from a new process, and needs the game's whole state.
    PeerRestarted,
    /// Cross-play: stop acting as the host. The role has moved, or cannot be confirmed for the moment.
    HostSuspended,
    /// Cross-play: this player is still the host, and may act as it again.
    HostResumed,
    /// Cross-play: `member` has taken a seat, with cross-play or without. Data: its name.
    PlayerJoined,
    /// Cross-play: `member` has given up its seat, with cross-play or without.
    PlayerLeft,
    /// Cross-play: `member` has started to watch. Data: its name.
    SpectatorJoined,
    /// Cross-play: `member` has stopped watching.
    SpectatorLeft,
    /// Cross-play: `member` is now `ready`, or no longer.
    ReadyChanged,
    /// Cross-play: the match has started.
    Started,
    /// Cross-play: the match has ended, and everyone is in the lobby again.
    Ended,
    /// Cross-play: the room's properties have changed. Data: a JSON object, with `null` for a removed key.
    PropertiesChanged,
    /// Cross-play: the same for those of `member`.
    PlayerPropertiesChanged,
    /// Cross-play: the room's lock, privacy, late joins or listed keys have changed.
    OptionsChanged,
    /// Cross-play: the room has a new code. Data: the code.
    CodeChanged,
    /// Cross-play: `member`, or nobody, is now the room's authority.
    AuthorityChanged,
    /// Cross-play: `request` has taken effect, or else failed for `reason`. Data: the words for that.
    Response,
    /// Rooms: a page has come for `lf_rooms_listed_room`. Data: the next page's `after`, or nothing.
    RoomList,
    /// Cross-play: messages to `member` now take `peer_path`.
    PeerPathChanged,
}

/// An event. Fields that its kind does not name are zero.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct LfEvent {
    /// What happened.
    pub kind: LfEventKind,
    /// A Neon id.
    pub peer: u8,
    /// A Neon packet type.
    pub packet_type: u8,
    /// Whether a cross-play message was sent reliably.
    pub reliable: bool,
    /// A player's id, as text.
    pub player: [c_char; 37],
    /// A cross-play message's channel.
    pub channel: u8,
    /// A ready flag.
    pub ready: bool,
    /// Cross-play: the handle of `player`. Each is set whenever the other is.
    pub member: LfMemberHandle,
    /// Why something ended or failed.
    pub reason: LfReason,
    /// A request's number.
    pub request: u32,
    /// A path.
    pub path: LfPath,
    /// A path to a peer.
    pub peer_path: LfPeerPath,
    /// A time, in milliseconds since 1970.
    pub deadline_ms: u64,
    /// Room for later fields.
    pub reserved: [u64; 4],
}

impl LfEventKind {
    pub(crate) fn bare(self) -> LfEvent {
        LfEvent {
            kind: self,
            peer: 0,
            packet_type: 0,
            reliable: false,
            player: id_text(None),
            channel: 0,
            ready: false,
            member: 0,
            reason: LfReason::None,
            request: 0,
            path: LfPath::None,
            peer_path: LfPeerPath::Relay,
            deadline_ms: 0,
            reserved: [0; 4],
        }
    }

    pub(crate) fn because(self, reason: LfReason, words: impl Display) -> Described {
        let event = LfEvent {
            reason,
            ..self.bare()
        };
        Some((event, words.to_string().into()))
    }

    pub(crate) fn about(self, player: Uuid) -> LfEvent {
        LfEvent {
            player: id_text(Some(player)),
            ..self.bare()
        }
    }
}
