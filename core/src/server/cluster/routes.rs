//! The clients of this node whose games are on others.

use std::collections::BTreeSet;
use std::time::Duration;

use super::nodes::ChannelId;
use super::wire::Origin;
use crate::GameId;
use crate::collections::{Key, Slab, Table, Timers};
use crate::limits::{Rate, Traffic};
use crate::neon::RelayConfig;
use crate::random::Random;
use crate::server::messages::{ConnKey, Departure};
use crate::{Peer, Time};

/// How long a peer's route waits for an accept. The owner gives up sooner.
const UNSEATED_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Eq, Hash, PartialEq)]
pub(super) enum Client {
    Conn(ConnKey),
    Peer(Peer),
}

/// Joins a client to one game.
pub(super) struct Route {
    pub client: Client,
    pub game: GameId,
    /// Absent while the owner is being looked for, and while the game is moving to this node.
    owner: Option<ChannelId>,
    pub state: RouteState,
    pub used_at: Time,
    timer: Option<Time>,
    /// A peer's id in the session, as far as the packets for it tell.
    pub seat: Option<u8>,
    pub traffic: Traffic,
    /// The weight of a connection's input that the owner has not credited yet.
    pub in_flight: u32,
}

#[derive(Clone, Copy)]
pub(super) enum RouteState {
    Open,
    /// The game is on its way to another owner, who will be told if the connection ends meanwhile.
    Moving(Option<Departure>),
    /// A peer's game has had no known owner since then.
    Orphaned(Time),
}

pub(super) struct Routes {
    routes: Slab<Route>,
    /// A peer may ask several games for a seat, and anyone may ask in its name.
    by_game: Table<(Client, GameId), Key>,
    /// The one route that carries each client's traffic.
    seated: Table<Client, Key>,
    by_owner: BTreeSet<(ChannelId, Key)>,
    timers: Timers<Key>,
    /// The most that a Neon client, and that any host, may be allowed to send.
    pub allowances: [[Rate; 2]; 2],
    seated_timeout: Duration,
    /// Kept from one message to the next.
    pub recipients: (Vec<ConnKey>, Vec<Peer>),
}

impl Route {
    pub fn owner(&self) -> Option<ChannelId> {
        self.owner
    }

    #[inline]
    pub fn origin(&self, key: Key) -> Origin {
        match &self.client {
            Client::Conn(_) => Origin::Conn(key),
            Client::Peer(peer) => Origin::of_peer(key, peer),
        }
    }
}

impl Routes {
    pub fn new(config: &RelayConfig, random: &mut Random) -> Self {
        let allowances = config.allowances();
        Self {
            routes: Slab::default(),
            by_game: Table::new(random),
            seated: Table::new(random),
            by_owner: BTreeSet::new(),
            timers: Timers::default(),
            allowances: [1, config.max_clients_per_session].map(|it| allowances[usize::from(it)]),
            seated_timeout: UNSEATED_TIMEOUT + Duration::from_secs(config.peer_timeout_secs.into()),
            recipients: Default::default(),
        }
    }

    pub fn len(&self) -> usize {
        self.routes.len()
    }

    pub fn seated(&self) -> usize {
        self.seated.len()
    }

    pub fn entries(&self) -> usize {
        let indexes = self.by_game.len() + self.seated.len() + self.by_owner.len();
        self.routes.len() + indexes + self.timers.len()
    }

    #[inline]
    pub fn get(&mut self, key: Key) -> Option<&mut Route> {
        self.routes.get_mut(key)
    }

    /// A route, if `owner` may speak for it.
    #[inline]
    pub fn led_by(&mut self, owner: ChannelId, key: Key) -> Option<&mut Route> {
        self.get(key).filter(|route| route.owner == Some(owner))
    }

    #[inline]
    pub fn of(&self, client: &Client) -> Option<Key> {
        match self.seated.len() {
            0 => None,
            _ => self.seated.get(client).copied(),
        }
    }

    pub fn first_on(&self, owner: ChannelId) -> Option<Key> {
        let &(found, key) = self.by_owner.range((owner, Key::MIN)..).next()?;
        (found == owner).then_some(key)
    }

    /// Opens a route, or leads the one that there is to `owner`.
    pub fn open(
        &mut self,
        now: Time,
        client: Client,
        game: GameId,
        owner: Option<ChannelId>,
    ) -> Key {
        let key = *self.by_game.get_or_insert_with((client, game), || {
            self.routes.insert(Route {
                client,
                game,
                owner: None,
                state: RouteState::Open,
                used_at: now,
                timer: None,
                seat: None,
                traffic: Traffic::default(),
                in_flight: 0,
            })
        });
        self.lead(now, key, owner, RouteState::Open);
        if let Client::Conn(_) = client {
            self.seated.insert(client, key);
        }
        key
    }

    /// Changes a route's owner and state.
    pub fn lead(&mut self, now: Time, key: Key, owner: Option<ChannelId>, state: RouteState) {
        const RETRY_INTERVAL: Duration = Duration::from_millis(500);
        /// Longer than it takes to find that either owner is dead.
        const MOVE_TIMEOUT: Duration = Duration::from_secs(20);
        let Some(route) = self.routes.get_mut(key) else {
            return;
        };
        if let Some(old) = std::mem::replace(&mut route.owner, owner) {
            self.by_owner.remove(&(old, key));
        }
        self.by_owner.extend(owner.map(|owner| (owner, key)));
        route.state = state;
        let wait = match (state, route.client) {
            (RouteState::Open, Client::Conn(_)) => None,
            (RouteState::Open, Client::Peer(_)) => Some(UNSEATED_TIMEOUT),
            (RouteState::Moving(_), _) => Some(MOVE_TIMEOUT),
            (RouteState::Orphaned(_), _) => Some(RETRY_INTERVAL),
        };
        self.timers
            .set(key, &mut route.timer, wait.map(|wait| now + wait));
    }

    /// Makes this the route that carries its peer's traffic. Returns the one that did before.
    pub fn seat(&mut self, key: Key, id: u8) -> Option<Key> {
        let route = self.routes.get_mut(key)?;
        route.seat = Some(id);
        self.seated
            .insert(route.client, key)
            .filter(|&old| old != key)
    }

    pub fn unseat(&mut self, key: Key) {
        if let Some(route) = self.routes.get_mut(key) {
            route.seat = None;
            if self.seated.get(&route.client) == Some(&key) {
                self.seated.remove(&route.client);
            }
        }
    }

    pub fn close(&mut self, key: Key) {
        self.unseat(key);
        if let Some(mut route) = self.routes.remove(key) {
            self.by_game.remove(&(route.client, route.game));
            self.timers.set(key, &mut route.timer, None);
            if let Some(owner) = route.owner {
                self.by_owner.remove(&(owner, key));
            }
        }
    }

    pub fn poll_timeout(&self) -> Option<Time> {
        self.timers.next()
    }

    /// A route whose timer is due. If it is open, this has already dealt with that.
    pub fn pop_due(&mut self, now: Time) -> Option<Key> {
        let key = self.timers.pop_due(now)?;
        let route = self.routes.get_mut(key)?;
        route.timer = None;
        if let RouteState::Open = route.state {
            match route.used_at + route.seat.map_or(UNSEATED_TIMEOUT, |_| self.seated_timeout) {
                at if at <= now => self.close(key),
                at => self.timers.set(key, &mut route.timer, Some(at)),
            }
        }
        Some(key)
    }
}
