//! What passes between the server and the engine that owns its sockets.

use std::ffi::{c_char, c_void};
use std::net::{IpAddr, Ipv6Addr, SocketAddr, SocketAddrV6};

use lanternfish_core::{Action, Frame, Peer};

use crate::observe::LfOnPacket;

/// Where a datagram came from, or is to go. Write an IPv4 address as `::ffff:a.b.c.d`, as a dual-stack
/// socket does.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
#[repr(C)]
pub struct LfPeer {
    /// The remote address.
    pub ip: [u8; 16],
    /// Its port, in this machine's byte order.
    pub port: u16,
    /// Its IPv6 scope, or 0.
    pub scope: u32,
    /// The local address that it dialled, to answer from on a wildcard socket; or zeros.
    pub local_ip: [u8; 16],
    /// If you decrypted it, a number of yours for the DTLS association, new for each; or 0.
    pub association: u64,
}

/// The route that a WebSocket was opened on.
#[repr(C)]
pub enum LfRoute {
    /// `/v2/ws`.
    RoomsV2,
    /// `/v3/ws`.
    RoomsV3,
    /// `/neon`.
    Neon,
}

/// An accepted WebSocket upgrade.
#[repr(C)]
pub struct LfUpgrade {
    /// An `LfRoute`.
    pub route: u32,
    /// The client's address, as in `LfPeer`.
    pub ip: [u8; 16],
    /// The name or address that it dialled, without a port; IPv6 in brackets.
    pub host: *const c_char,
    /// Whether its side of the connection is TLS.
    pub encrypted: bool,
    /// Room for later fields.
    pub reserved: [u64; 4],
}

/// What the server needs done.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[repr(C)]
pub enum LfActionKind {
    /// Send the data to `peer`.
    Datagram,
    /// Send the data on `connection`, as a text message.
    Text,
    /// The same, as a binary message.
    Binary,
    /// The same, as a ping.
    Ping,
    /// The same, as a pong.
    Pong,
    /// Send a close frame, with `close_code` unless that is 0 and the data as its reason. Then close
    /// `connection`, which the server has already forgotten.
    Close,
    /// Stop reading `connection`, which has caused too much work for now. If you read on, the server
    /// holds what comes, and closes the connection once that is over 1 MiB.
    PauseReading,
    /// Read it again.
    ResumeReading,
}

/// One action. It and its data last only until the callback returns.
#[repr(C)]
pub struct LfAction {
    /// What to do.
    pub kind: LfActionKind,
    /// A datagram's recipient.
    pub peer: LfPeer,
    /// A WebSocket.
    pub connection: u64,
    /// A close frame's code.
    pub close_code: u16,
    /// The bytes, with no NUL after them.
    pub data: *const u8,
    /// How many.
    pub length: usize,
}

/// Carries out an action. It must not throw, and calls on the server fail while it runs.
pub type LfOnAction = Option<unsafe extern "C" fn(user: *mut c_void, action: *const LfAction)>;

/// Takes a line for a log, which holds no secret or payload. Its wording may change.
pub type LfOnLog = Option<unsafe extern "C" fn(user: *mut c_void, line: *const c_char)>;

/// A server's settings.
#[repr(C)]
pub struct LfServerConfig {
    /// The settings of a configuration file, as JSON; or NULL. Keys that name files are refused.
    pub json: *const c_char,
    /// The wall clock at `now`, in milliseconds since 1970.
    pub unix_time_ms: u64,
    /// Called for each action, in order, inside the call that caused it.
    pub on_action: LfOnAction,
    /// Called for each event, or NULL.
    pub on_log: LfOnLog,
    /// Called for each Neon packet before it is acted on, or NULL. Malformed, forged and rate-limited
    /// packets are dropped before.
    pub on_packet: LfOnPacket,
    /// Passed to all three.
    pub user: *mut c_void,
    /// Room for later fields.
    pub reserved: [u64; 8],
}

impl From<LfPeer> for Peer {
    fn from(it: LfPeer) -> Self {
        let remote = SocketAddrV6::new(it.ip.into(), it.port, 0, it.scope);
        let peer = Self::udp(remote.into()).with_local(it.local_ip.into());
        match it.association {
            0 => peer,
            association => peer.with_dtls(association),
        }
    }
}

impl From<Peer> for LfPeer {
    fn from(peer: Peer) -> Self {
        let widen = |ip| match ip {
            IpAddr::V4(ip) => ip.to_ipv6_mapped().octets(),
            IpAddr::V6(ip) => ip.octets(),
        };
        let remote = peer.remote();
        Self {
            ip: widen(remote.ip()),
            port: remote.port(),
            scope: match remote {
                SocketAddr::V4(_) => 0,
                SocketAddr::V6(remote) => remote.scope_id(),
            },
            local_ip: widen(peer.local().unwrap_or(Ipv6Addr::UNSPECIFIED.into())),
            association: peer.association().unwrap_or(0),
        }
    }
}

/// Passes on one action for each recipient.
pub(crate) fn split(action: &Action<'_>, mut each: impl FnMut(LfAction)) {
    let of = |kind, bytes: &[u8]| LfAction {
        kind,
        peer: LfPeer::default(),
        connection: 0,
        close_code: 0,
        data: bytes.as_ptr(),
        length: bytes.len(),
    };
    match *action {
        Action::Datagram { to, bytes } => {
            for peer in to.iter().map(|&peer| peer.into()) {
                each(LfAction {
                    peer,
                    ..of(LfActionKind::Datagram, bytes)
                });
            }
        }
        Action::Frame { to, frame } => {
            let kind = match frame {
                Frame::Text(_) => LfActionKind::Text,
                Frame::Binary(_) => LfActionKind::Binary,
                Frame::Ping(_) => LfActionKind::Ping,
                Frame::Pong(_) => LfActionKind::Pong,
            };
            for connection in to.iter().map(|conn| conn.0) {
                each(LfAction {
                    connection,
                    ..of(kind, frame.payload())
                });
            }
        }
        Action::Close { conn, code, reason } => each(LfAction {
            connection: conn.0,
            close_code: code.unwrap_or(0),
            ..of(LfActionKind::Close, reason.as_bytes())
        }),
        Action::PauseReading { conn } => each(LfAction {
            connection: conn.0,
            ..of(LfActionKind::PauseReading, &[])
        }),
        Action::ResumeReading { conn } => each(LfAction {
            connection: conn.0,
            ..of(LfActionKind::ResumeReading, &[])
        }),
        _ => {}
    }
}
