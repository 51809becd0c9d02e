//! The open WebSockets of one protocol, and the limits on their number.

use std::net::IpAddr;

use crate::collections::{Key, Slab, Table};
use crate::limits::Network;
use crate::random::Random;
use crate::{Config, ConnId};

pub(super) trait Socket {
    fn id(&self) -> ConnId;
    fn remote(&self) -> IpAddr;
}

pub(super) struct SocketTable<T> {
    sockets: Slab<T>,
    keys: Table<ConnId, Key>,
    per_network: Table<Network, usize>,
}

impl<T: Socket> SocketTable<T> {
    pub fn new(random: &mut Random) -> Self {
        Self {
            sockets: Slab::default(),
            keys: Table::new(random),
            per_network: Table::new(random),
        }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.sockets.len()
    }

    pub fn entries(&self) -> usize {
        self.sockets.len() + self.keys.len() + self.per_network.len()
    }

    /// Whether `remote` may open another, and if not, why.
    pub fn check_limits(&self, config: &Config, remote: IpAddr) -> Result<(), &'static str> {
        let neighbours = self.per_network.get(&Network::from(remote));
        if neighbours.is_some_and(|&count| count >= config.security.max_connections_per_ip) {
            Err("this address has too many connections")
        } else if self.len() >= config.security.max_connections {
            Err("the server has too many connections")
        } else {
            Ok(())
        }
    }

    pub fn insert(&mut self, socket: T) -> Key {
        let (id, network) = (socket.id(), socket.remote().into());
        let key = self.sockets.insert(socket);
        self.keys.insert(id, key);
        *self.per_network.get_or_insert_with(network, || 0) += 1;
        key
    }

    pub fn remove(&mut self, key: Key) -> Option<T> {
        let socket = self.sockets.remove(key)?;
        self.keys.remove(&socket.id());
        self.per_network.count_down(&Network::from(socket.remote()));
        Some(socket)
    }

    #[inline]
    pub fn key_of(&self, id: ConnId) -> Option<Key> {
        // Every frame is looked up in the table of `/neon` first, which is often empty.
        if self.len() == 0 {
            return None;
        }
        self.keys.get(&id).copied()
    }

    #[inline]
    pub fn find(&mut self, id: ConnId) -> Option<(Key, &mut T)> {
        let key = self.key_of(id)?;
        Some((key, self.sockets.get_mut(key)?))
    }

    #[inline]
    pub fn get(&self, key: Key) -> Option<&T> {
        self.sockets.get(key)
    }

    #[inline]
    pub fn get_mut(&mut self, key: Key) -> Option<&mut T> {
        self.sockets.get_mut(key)
    }

    /// The socket after `cursor`, or the first, so that all can be visited in steps.
    pub fn next_after(&self, cursor: Option<Key>) -> Option<(Key, &T)> {
        self.sockets.iter_after(cursor).next()
    }
}
