use serde::{Deserialize, Serialize};

use crate::rooms::wire::{LinkConsent, Topology, Uuid};

/// Where a player links directly with the peers that also agree to it.
///
/// A link shows this player's IP address to the other end.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
pub enum Direct {
    /// Everything goes through the server.
    #[default]
    Never,
    /// Only in rooms that have never been public.
    InPrivateRooms,
    /// In public rooms too, so with strangers.
    Always,
}

impl Direct {
    pub(in crate::crossplay) fn consent(self) -> Option<LinkConsent> {
        (self != Self::Never).then_some(LinkConsent {
            topology: Topology::Mesh,
            public_rooms: self == Self::Always,
        })
    }
}

/// What the two ends of a link tell each other through the server.
#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
pub enum Signal {
    /// SDP that starts a new connection.
    Offer(String),
    /// SDP that answers the latest offer.
    Answer(String),
    /// An `RTCIceCandidateInit`, as JSON.
    IceCandidate(String),
}

/// Something to do with the WebRTC connection to a peer.
#[derive(Clone, Debug, Eq, PartialEq)]
pub enum LinkTransmit<'a> {
    /// Drop any connection, start a new one, and signal its offer.
    Dial(Uuid),
    /// Take this signal from the peer. An offer replaces any connection. It is untrusted input.
    Signal(Uuid, Signal),
    /// Send this packet, or drop it if the connection is not open.
    Packet(Uuid, &'a [u8]),
    /// Drop the connection, and all that is known of the peer.
    Abort(Uuid),
}
