//! The Neon wire format, version 1. Parsing borrows and never allocates.

use std::num::NonZeroU16;
use std::ops::RangeInclusive;

/// As a destination, everyone but the sender. As a sender, the relay or a peer with no id yet.
pub const EVERYONE: u8 = 0;
/// The host's id.
pub const HOST: u8 = 1;
/// The ids that clients may have.
pub const CLIENT_IDS: RangeInclusive<u8> = 2..=254;
/// The lowest packet type that belongs to the game.
pub const FIRST_GAME_TYPE: u8 = 0x10;
/// The length of every packet's header.
pub const HEADER_LEN: usize = 8;
/// The longest packet that UDP carries over both IPv4 and IPv6.
pub const MAX_PACKET_LEN: usize = 65_507;
/// The most bytes in a client's or a packet type's name.
pub const MAX_NAME_LEN: usize = 64;
/// The most bytes in a denial's reason.
pub const MAX_REASON_LEN: usize = 256;
/// The most entries in an acknowledgement or a registry.
pub const MAX_ENTRIES: usize = 100;

const MAGIC: [u8; 2] = 0x4E45_u16.to_le_bytes();
const VERSION: u8 = 1;
/// Sets our answer tag apart from other bytes that may follow a payload.
const TAG_MARK: [u8; 2] = *b"LF";

/// Why some bytes are not a Neon packet.
#[derive(Clone, Copy, Debug, Eq, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum WireError {
    /// The magic number or the version is wrong.
    #[error("not a Neon version 1 packet")]
    NotNeon,
    /// The type is reserved.
    #[error("unknown packet type {0:#04x}")]
    UnknownType(u8),
    /// The header or the payload is cut short.
    #[error("the packet is cut short")]
    Truncated,
    /// A length or count is out of range, or text is not UTF-8.
    #[error("a field is out of range or not UTF-8")]
    BadField,
}

/// One datagram.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Packet<'a> {
    /// The sender's counter, which wraps.
    pub sequence: u16,
    /// Who sent it.
    pub sender: u8,
    /// Whom it is for.
    pub destination: u8,
    /// Its type and payload.
    pub body: Body<'a>,
}

/// A packet's type and payload.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Body<'a> {
    /// A client asks to join `session` under `name`.
    ConnectRequest {
        /// The client's version of the protocol, for the host to judge.
        version: u8,
        /// From 1 to [`MAX_NAME_LEN`] bytes.
        name: &'a str,
        /// The id that the host registered.
        session: i32,
        /// The game's own id, for the host to judge.
        game: i32,
    },
    /// `client` has a seat.
    ConnectAccept {
        /// The seat's id; [`HOST`] in answer to a registration.
        client: u8,
        /// The session's id; negative if it belongs to a room.
        session: i32,
        /// The secret that takes the seat again.
        token: u64,
        /// The sequence of the request that it answers. Stock hosts send none.
        tag: Option<NonZeroU16>,
    },
    /// A request is refused.
    ConnectDeny {
        /// For people, in at most [`MAX_REASON_LEN`] bytes.
        reason: &'a str,
        /// The sequence of the request that it answers. Stock hosts send none.
        tag: Option<NonZeroU16>,
    },
    /// The host's settings, which a new client acknowledges.
    SessionConfig(SessionConfig),
    /// The game's packet types.
    Registry(Registry<'a>),
    /// A host claims `session`. The same `token` claims it again from elsewhere.
    HostRegister {
        /// Any positive id that is free.
        session: i32,
        /// A secret of the host's choosing.
        token: u64,
    },
    /// Asks for a pong with this timestamp.
    Ping(u64),
    /// Answers a ping.
    Pong(u64),
    /// The sender has left.
    DisconnectNotice,
    /// These sequences, each little-endian, have arrived.
    Ack(&'a [[u8; 2]]),
    /// `client` asks for its seat back.
    ReconnectRequest {
        /// That of the latest accept, or of a room's ticket.
        token: u64,
        /// The session's id; negative if it belongs to a room.
        session: i32,
        /// The id that it had.
        client: u8,
    },
    /// The game's own.
    Game {
        /// [`FIRST_GAME_TYPE`] or more.
        packet_type: u8,
        /// The relay does not read it.
        payload: &'a [u8],
    },
}

/// What a host advertises about its session. Nothing enforces it.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct SessionConfig {
    /// The version of these settings.
    pub version: u8,
    /// Updates a second.
    pub tick_rate: i16,
    /// The longest packet that the game means to send.
    pub max_packet_size: i16,
}

impl Default for SessionConfig {
    fn default() -> Self {
        Self {
            version: 1,
            tick_rate: 60,
            max_packet_size: 1200,
        }
    }
}

/// One entry of a registry.
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct PacketType {
    /// The type byte.
    pub id: u8,
    /// At most 64 bytes.
    pub name: String,
    /// At most 255 bytes.
    pub description: String,
}

/// A checked list of packet types, as it is on the wire.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Registry<'a>(&'a [u8]);

impl<'a> Registry<'a> {
    /// Writes `types` into `buffer`, in place of what it held.
    pub fn encode(types: &[PacketType], buffer: &'a mut Vec<u8>) -> Result<Self, WireError> {
        buffer.clear();
        buffer.extend(saturated_len(types.len()));
        for entry in types {
            buffer.push(entry.id);
            for text in [&entry.name, &entry.description] {
                buffer.push(u8::try_from(text.len()).map_err(|_| WireError::BadField)?);
                buffer.extend(text.as_bytes());
            }
        }
        Self::read(buffer, |_, _, _| ())
    }

    /// The entries.
    pub fn to_vec(self) -> Vec<PacketType> {
        let mut types = Vec::new();
        // The bytes were checked when `self` was made.
        let _ = Self::read(self.0, |id, name, description| {
            types.push(PacketType {
                id,
                name: name.into(),
                description: description.into(),
            });
        });
        types
    }

    fn read(bytes: &'a [u8], mut entry: impl FnMut(u8, &str, &str)) -> Result<Self, WireError> {
        let mut reader = Reader(bytes);
        for _ in 0..reader.count(0..=MAX_ENTRIES)? {
            let [id, name_len] = reader.array()?;
            if usize::from(name_len) > MAX_NAME_LEN {
                return Err(WireError::BadField);
            }
            let name = reader.text(name_len.into())?;
            let description_len = reader.u8()?;
            entry(id, name, reader.text(description_len.into())?);
        }
        Ok(Self(&bytes[..bytes.len() - reader.0.len()]))
    }
}

impl<'a> Packet<'a> {
    /// A packet with sequence 0.
    pub const fn new(sender: u8, destination: u8, body: Body<'a>) -> Self {
        Self {
            sequence: 0,
            sender,
            destination,
            body,
        }
    }

    /// Reads a datagram. Bytes after a known payload are ignored.
    #[inline]
    pub fn parse(bytes: &'a [u8]) -> Result<Self, WireError> {
        let mut reader = Reader(bytes);
        let [m0, m1, version, packet_type, s0, s1, sender, destination] = reader.array()?;
        if [m0, m1] != MAGIC || version != VERSION {
            return Err(WireError::NotNeon);
        }
        let body = match packet_type {
            FIRST_GAME_TYPE.. => Body::Game {
                packet_type,
                payload: reader.0,
            },
            _ => reader.control(packet_type)?,
        };
        Ok(Self {
            sequence: u16::from_le_bytes([s0, s1]),
            sender,
            destination,
            body,
        })
    }

    /// Appends the datagram to `out`. Fields past their limits make one that no peer will parse.
    pub fn write(&self, out: &mut Vec<u8>) {
        let ([m0, m1], [s0, s1]) = (MAGIC, self.sequence.to_le_bytes());
        out.extend([m0, m1, VERSION, self.body.packet_type(), s0, s1]);
        out.extend([self.sender, self.destination]);
        self.body.write(out);
    }

    /// The datagram.
    pub fn to_vec(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        self.write(&mut bytes);
        bytes
    }
}

impl Body<'_> {
    /// The session in which this asks for a seat, if it is one of the three requests.
    #[inline]
    pub(crate) fn requested_session(&self) -> Option<i32> {
        match *self {
            Self::HostRegister { session, .. }
            | Self::ConnectRequest { session, .. }
            | Self::ReconnectRequest { session, .. } => Some(session),
            _ => None,
        }
    }

    /// The header's type byte.
    pub fn packet_type(&self) -> u8 {
        match *self {
            Self::ConnectRequest { .. } => 0x01,
            Self::ConnectAccept { .. } => 0x02,
            Self::ConnectDeny { .. } => 0x03,
            Self::SessionConfig(_) => 0x04,
            Self::Registry(_) => 0x05,
            Self::HostRegister { .. } => 0x06,
            Self::Ping(_) => 0x0B,
            Self::Pong(_) => 0x0C,
            Self::DisconnectNotice => 0x0D,
            Self::Ack(_) => 0x0E,
            Self::ReconnectRequest { .. } => 0x0F,
            Self::Game { packet_type, .. } => packet_type,
        }
    }

    fn write(&self, out: &mut Vec<u8>) {
        let mut put = |parts: &[&[u8]]| parts.iter().for_each(|part| out.extend_from_slice(part));
        match *self {
            Self::ConnectRequest {
                version,
                name,
                session,
                game,
            } => {
                put(&[&[version], &saturated_len(name.len()), name.as_bytes()]);
                put(&[&session.to_le_bytes(), &game.to_le_bytes()]);
            }
            Self::ConnectAccept {
                client,
                session,
                token,
                ..
            } => {
                put(&[&[client], &session.to_le_bytes(), &token.to_le_bytes()]);
            }
            Self::ConnectDeny { reason, .. } => {
                put(&[&saturated_len(reason.len()), reason.as_bytes()]);
            }
            Self::SessionConfig(SessionConfig {
                version,
                tick_rate,
                max_packet_size,
            }) => {
                put(&[
                    &[version],
                    &tick_rate.to_le_bytes(),
                    &max_packet_size.to_le_bytes(),
                ]);
            }
            Self::HostRegister { session, token } => {
                put(&[&session.to_le_bytes(), &token.to_le_bytes()]);
            }
            Self::Ping(timestamp) | Self::Pong(timestamp) => put(&[&timestamp.to_le_bytes()]),
            Self::DisconnectNotice => {}
            Self::Ack(sequences) => {
                put(&[&saturated_len(sequences.len()), sequences.as_flattened()])
            }
            Self::ReconnectRequest {
                token,
                session,
                client,
            } => {
                put(&[&token.to_le_bytes(), &session.to_le_bytes(), &[client]]);
            }
            Self::Registry(Registry(payload)) | Self::Game { payload, .. } => put(&[payload]),
        }
        if let Self::ConnectAccept { tag: Some(tag), .. }
        | Self::ConnectDeny { tag: Some(tag), .. } = *self
        {
            put(&[&TAG_MARK, &tag.get().to_le_bytes()]);
        }
    }
}

/// Whether sequence `a` comes before `b`, allowing for wrapping.
pub(crate) fn precedes(a: u16, b: u16) -> bool {
    b.wrapping_sub(a).cast_signed() > 0
}

fn saturated_len(len: usize) -> [u8; 2] {
    u16::try_from(len).unwrap_or(u16::MAX).to_le_bytes()
}

struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn control(&mut self, packet_type: u8) -> Result<Body<'a>, WireError> {
        Ok(match packet_type {
            0x01 => Body::ConnectRequest {
                version: self.u8()?,
                name: self.counted_text(MAX_NAME_LEN)?,
                session: self.i32()?,
                game: self.i32()?,
            },
            0x02 => Body::ConnectAccept {
                client: self.u8()?,
                session: self.i32()?,
                token: self.u64()?,
                tag: self.tag(),
            },
            0x03 => Body::ConnectDeny {
                reason: self.counted_text(MAX_REASON_LEN)?,
                tag: self.tag(),
            },
            0x04 => Body::SessionConfig(SessionConfig {
                version: self.u8()?,
                tick_rate: self.array().map(i16::from_le_bytes)?,
                max_packet_size: self.array().map(i16::from_le_bytes)?,
            }),
            0x05 => Body::Registry(Registry::read(self.0, |_, _, _| ())?),
            0x06 => Body::HostRegister {
                session: self.i32()?,
                token: self.u64()?,
            },
            0x0B => Body::Ping(self.u64()?),
            0x0C => Body::Pong(self.u64()?),
            0x0D => Body::DisconnectNotice,
            0x0E => {
                let count = self.count(0..=MAX_ENTRIES)?;
                Body::Ack(self.bytes(count * 2)?.as_chunks().0)
            }
            0x0F => Body::ReconnectRequest {
                token: self.u64()?,
                session: self.i32()?,
                client: self.u8()?,
            },
            _ => return Err(WireError::UnknownType(packet_type)),
        })
    }

    #[inline]
    fn array<const N: usize>(&mut self) -> Result<[u8; N], WireError> {
        let (head, rest) = self.0.split_first_chunk().ok_or(WireError::Truncated)?;
        self.0 = rest;
        Ok(*head)
    }

    fn bytes(&mut self, len: usize) -> Result<&'a [u8], WireError> {
        self.0.split_off(..len).ok_or(WireError::Truncated)
    }

    fn u8(&mut self) -> Result<u8, WireError> {
        self.array().map(u8::from_le_bytes)
    }

    fn i32(&mut self) -> Result<i32, WireError> {
        self.array().map(i32::from_le_bytes)
    }

    fn u64(&mut self) -> Result<u64, WireError> {
        self.array().map(u64::from_le_bytes)
    }

    fn count(&mut self, allowed: RangeInclusive<usize>) -> Result<usize, WireError> {
        let count = usize::from(u16::from_le_bytes(self.array()?));
        allowed
            .contains(&count)
            .then_some(count)
            .ok_or(WireError::BadField)
    }

    fn text(&mut self, len: usize) -> Result<&'a str, WireError> {
        str::from_utf8(self.bytes(len)?).map_err(|_| WireError::BadField)
    }

    fn counted_text(&mut self, max_len: usize) -> Result<&'a str, WireError> {
        let len = self.count(1..=max_len)?;
        self.text(len)
    }

    fn tag(&self) -> Option<NonZeroU16> {
        let tag = self.0.strip_prefix(&TAG_MARK)?.try_into().ok()?;
        NonZeroU16::new(u16::from_le_bytes(tag))
    }
}
