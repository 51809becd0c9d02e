use crate::backend::{Outcome, RoomEvent};
use crate::cluster::{ClusterEvent, NodeId, StoreRequest};
use crate::{ConnId, Frame, Peer, neon, rooms};

/// Receives the server's actions, in the order in which they must be carried out.
///
/// Actions borrow the input and the server's own buffers, so nothing is copied or allocated on the
/// way to the caller's socket or send queue.
pub type Actions<'a> = dyn FnMut(Action<'_>) + 'a;

/// Something that the server needs its driver to do.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Action<'a> {
    /// Send one datagram to each of these UDP or DTLS peers.
    Datagram {
        /// The recipients.
        to: &'a [Peer],
        /// The Neon packet.
        bytes: &'a [u8],
    },
    /// Send one frame on each of these WebSockets.
    Frame {
        /// The recipients.
        to: &'a [ConnId],
        /// The frame.
        frame: Frame<'a>,
    },
    /// Send a close frame behind what was sent before, give it a second to leave, and close the
    /// socket. The server has already forgotten the connection.
    Close {
        /// The WebSocket.
        conn: ConnId,
        /// The close code, if there is one.
        code: Option<u16>,
        /// The reason text.
        reason: &'static str,
    },
    /// Stop reading this WebSocket: it has caused more work than it may for now. The server holds
    /// what was read already, and closes the connection if much more follows.
    PauseReading {
        /// The WebSocket.
        conn: ConnId,
    },
    /// Read this WebSocket again.
    ResumeReading {
        /// The WebSocket.
        conn: ConnId,
    },
    /// In a cluster: send a message to another node, through the broker.
    Publish {
        /// The recipient, or [`NodeId::ALL`].
        to: NodeId,
        /// What it is to be given.
        message: &'a [u8],
    },
    /// In a cluster: put a request to the broker's store.
    Ask(&'a StoreRequest),
    /// After [`Server::keep_games`](crate::Server::keep_games): write a game to the store in place of
    /// what that has under its id, and then call [`Server::handle_saved`](crate::Server::handle_saved).
    Save {
        /// The key.
        id: crate::GameId,
        /// What [`Game::from_bytes`](crate::Game::from_bytes) reads, or `None` to delete the game.
        game: Option<&'a [u8]>,
    },
    /// After [`Server::keep_spent_tokens`](crate::Server::keep_spent_tokens): store this until it
    /// expires, no later than the next [`Action::Save`].
    SaveToken(crate::SpentToken),
    /// The end of a [`Server::call`](crate::Server::call).
    Answer {
        /// What the call was made with.
        id: u64,
        /// How it ended.
        outcome: Box<Outcome>,
    },
    /// Something happened that an operator may want to know. Nothing needs doing.
    Event(Event),
}

/// Something that an operator may want to know. No event shows a secret or a payload when it is printed.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Event {
    /// From the Neon relay.
    Neon(neon::RelayEvent),
    /// From the rooms server.
    Rooms(rooms::ServerEvent),
    /// From one room, for the game's backend.
    Room(Box<RoomEvent>),
    /// The store has begun to fail, or has caught up.
    Store {
        /// Whether games are being kept.
        is_healthy: bool,
    },
    /// From a node of a cluster.
    Cluster(ClusterEvent),
}
