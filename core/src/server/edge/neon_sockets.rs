//! WebSockets on `/neon`, whose peers the relay treats like any others.

use std::collections::VecDeque;
use std::net::IpAddr;
use std::time::Duration;

use super::socket_table::{self, SocketTable};
use crate::collections::{Key, Timers};
use crate::neon::wire::{Body, Packet};
use crate::random::Random;
use crate::{Action, Actions, Config, ConnId, Frame, Peer, Time};

/// What waits for a blocked socket. More would only be stale by the time it left.
const MAX_QUEUED_BYTES: usize = 128 * 1024;
/// Counted for each packet besides its bytes, so that tiny ones are bounded too.
const PACKET_OVERHEAD: usize = 48;
/// A socket is closed after this long with neither a seat nor a message.
const UNSEATED_TIMEOUT: Duration = Duration::from_secs(30);

struct Socket {
    peer: Peer,
    conn: ConnId,
    last_seen: Time,
    check_at: Option<Time>,
    /// Present while the driver reports the socket blocked.
    backlog: Option<Box<Backlog>>,
}

impl socket_table::Socket for Socket {
    fn id(&self) -> ConnId {
        self.conn
    }

    fn remote(&self) -> IpAddr {
        self.peer.remote().ip()
    }
}

#[derive(Default)]
struct Backlog {
    packets: VecDeque<Box<[u8]>>,
    bytes: usize,
}

pub(crate) struct NeonSockets {
    sockets: SocketTable<Socket>,
    /// In all backlogs.
    pub queued_bytes: usize,
    max_total_bytes: usize,
    timers: Timers<Key>,
    /// One entry for each packet dropped since the relay last counted them.
    pub dropped_for: Vec<Peer>,
    /// Recipients whose sockets had closed, as a joining client's may while the host is asked.
    pub found_closed: Vec<Peer>,
    datagram_recipients: Vec<Peer>,
    frame_recipients: Vec<ConnId>,
}

impl NeonSockets {
    pub fn new(config: &Config, random: &mut Random) -> Self {
        Self {
            sockets: SocketTable::new(random),
            queued_bytes: 0,
            max_total_bytes: (config.websocket.max_total_queue_bytes / 4).max(8 * MAX_QUEUED_BYTES),
            timers: Timers::default(),
            dropped_for: Vec::new(),
            found_closed: Vec::new(),
            datagram_recipients: Vec::new(),
            frame_recipients: Vec::new(),
        }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.sockets.len()
    }

    pub fn entries(&self) -> usize {
        self.sockets.entries() + self.timers.len() + self.queued_bytes
    }

    pub fn has(&self, conn: ConnId) -> bool {
        self.sockets.key_of(conn).is_some()
    }

    pub fn check_limits(&self, config: &Config, remote: IpAddr) -> Result<(), &'static str> {
        self.sockets.check_limits(config, remote)
    }

    pub fn open(&mut self, now: Time, conn: ConnId, peer: Peer) {
        let key = self.sockets.insert(Socket {
            peer,
            conn,
            last_seen: now,
            check_at: None,
            backlog: None,
        });
        self.check_later(key, now);
    }

    /// Forgets a socket, and returns its peer if it was one of these.
    pub fn remove(&mut self, conn: ConnId) -> Option<Peer> {
        let key = self.sockets.key_of(conn)?;
        let mut socket = self.sockets.remove(key)?;
        self.timers.set(key, &mut socket.check_at, None);
        self.queued_bytes -= socket.backlog.map_or(0, |it| it.bytes);
        Some(socket.peer)
    }

    /// Notes a frame, and returns the socket's peer if it is one of these.
    #[inline]
    pub fn touch(&mut self, now: Time, conn: ConnId) -> Option<Peer> {
        let socket = self.socket(conn)?;
        socket.last_seen = now;
        Some(socket.peer)
    }

    /// Returns whether the socket is one of these.
    pub fn block(&mut self, conn: ConnId) -> bool {
        self.socket(conn)
            .map(|socket| socket.backlog.get_or_insert_default())
            .is_some()
    }

    /// Returns whether the socket is one of these.
    pub fn unblock(&mut self, conn: ConnId, actions: &mut Actions<'_>) -> bool {
        let Some(socket) = self.socket(conn) else {
            return false;
        };
        let backlog = socket.backlog.take().unwrap_or_default();
        self.queued_bytes -= backlog.bytes;
        for packet in backlog.packets {
            actions(Action::Frame {
                to: &[conn],
                frame: Frame::Binary(&packet),
            });
        }
        true
    }

    /// Passes on one of the relay's actions, turning packets for WebSockets into frames.
    #[inline]
    pub fn divert(&mut self, action: Action<'_>, actions: &mut Actions<'_>) {
        match action {
            Action::Datagram { to, bytes } if to.iter().any(|peer| peer.conn().is_some()) => {
                self.split(to, bytes, actions)
            }
            _ => actions(action),
        }
    }

    fn split(&mut self, to: &[Peer], bytes: &[u8], actions: &mut Actions<'_>) {
        self.datagram_recipients.clear();
        self.frame_recipients.clear();
        for &peer in to {
            let Some(conn) = peer.conn() else {
                self.datagram_recipients.push(peer);
                continue;
            };
            match (self.sockets.find(conn)).map(|(_, socket)| socket.backlog.as_mut()) {
                Some(None) => self.frame_recipients.push(conn),
                Some(Some(backlog)) => {
                    // As with rooms, none may take more than half of what the others leave.
                    let others = self.queued_bytes - backlog.bytes;
                    let limit = MAX_QUEUED_BYTES.min((self.max_total_bytes - others) / 2);
                    let dropped = backlog.push(bytes, limit);
                    self.queued_bytes = others + backlog.bytes;
                    self.dropped_for.extend(std::iter::repeat_n(peer, dropped));
                }
                None => self.found_closed.push(peer),
            }
        }
        if !self.datagram_recipients.is_empty() {
            actions(Action::Datagram {
                to: &self.datagram_recipients,
                bytes,
            });
        }
        if !self.frame_recipients.is_empty() {
            actions(Action::Frame {
                to: &self.frame_recipients,
                frame: Frame::Binary(bytes),
            });
        }
    }

    pub fn poll_timeout(&self) -> Option<Time> {
        self.timers.next()
    }

    /// Checks one socket that is due, and returns it if it has been idle without a seat.
    pub fn take_idle(&mut self, now: Time, is_seated: impl Fn(&Peer) -> bool) -> Option<ConnId> {
        let key = self.timers.pop_due(now)?;
        let socket = self.sockets.get(key)?;
        let in_use_at = if is_seated(&socket.peer) {
            now
        } else {
            socket.last_seen
        };
        let conn = socket.conn;
        self.check_later(key, in_use_at);
        (in_use_at + UNSEATED_TIMEOUT <= now).then_some(conn)
    }

    pub fn any(&self) -> Option<ConnId> {
        self.sockets.next_after(None).map(|(_, socket)| socket.conn)
    }

    fn check_later(&mut self, key: Key, in_use_at: Time) {
        if let Some(socket) = self.sockets.get_mut(key) {
            self.timers.set(
                key,
                &mut socket.check_at,
                Some(in_use_at + UNSEATED_TIMEOUT),
            );
        }
    }

    #[inline]
    fn socket(&mut self, conn: ConnId) -> Option<&mut Socket> {
        Some(self.sockets.find(conn)?.1)
    }
}

impl Backlog {
    /// Queues a packet, and returns how many had to go for it. Lifecycle packets go only when
    /// nothing else is left.
    fn push(&mut self, packet: &[u8], limit: usize) -> usize {
        self.bytes += packet.len() + PACKET_OVERHEAD;
        self.packets.push_back(packet.into());
        let mut dropped = 0;
        while self.bytes > limit {
            let oldest = self
                .packets
                .iter()
                .position(|packet| is_expendable(packet))
                .unwrap_or(0);
            self.bytes -= self
                .packets
                .remove(oldest)
                .map_or(0, |packet| packet.len() + PACKET_OVERHEAD);
            dropped += 1;
        }
        dropped
    }
}

fn is_expendable(packet: &[u8]) -> bool {
    let body = Packet::parse(packet).map(|packet| packet.body);
    matches!(
        body,
        Ok(Body::Game { .. } | Body::Ping(_) | Body::Pong(_) | Body::Ack(_))
    )
}
