//! `Player` on either driver, as a game that blocks would use it.

use std::io;
use std::time::Duration;

use lanternfish_core::crossplay::{ClientConfig, Event, RoomPage, RoomQuery};
use lanternfish_core::rooms::wire::Uuid;
use lanternfish_mio::Address;
use lanternfish_tests::{Driver, PATIENCE};
use tokio::runtime::{Builder, Runtime};

/// Between two calls, tokio's runtime is blocked.
pub enum Player {
    Mio(lanternfish_mio::Player),
    Tokio(lanternfish_tokio::Player, Runtime),
}

/// Evaluates an expression on either driver's player.
macro_rules! on {
    ($player:expr, $it:ident => $body:expr) => {
        match $player {
            $crate::players::Player::Mio($it) => $body,
            $crate::players::Player::Tokio($it, _) => $body,
        }
    };
}
pub(crate) use on;

fn runtime() -> Runtime {
    Builder::new_current_thread().enable_all().build().unwrap()
}

pub fn list_rooms(driver: Driver, address: &Address, query: &RoomQuery) -> io::Result<RoomPage> {
    match driver {
        Driver::Mio => lanternfish_mio::Player::list_rooms(address, query),
        _ => runtime().block_on(lanternfish_tokio::Player::list_rooms(address, query)),
    }
}

impl Player {
    pub fn connect(driver: Driver, address: &Address, config: ClientConfig) -> Self {
        if driver == Driver::Mio {
            return Self::Mio(lanternfish_mio::Player::connect(address, config).unwrap());
        }
        let runtime = runtime();
        let player = runtime.block_on(lanternfish_tokio::Player::connect(address, config));
        Self::Tokio(player.unwrap(), runtime)
    }

    /// A player that has a seat and a path.
    #[track_caller]
    pub fn seated(driver: Driver, address: &Address, config: ClientConfig) -> Self {
        let mut player = Self::connect(driver, address, config);
        player.until(|event| matches!(event, Event::PathChanged(Some(_))));
        player
    }

    pub fn id(&self) -> Uuid {
        on!(self, it => it.me().unwrap())
    }

    /// What leads another player to this one's room.
    pub fn invitation(&self) -> ClientConfig {
        ClientConfig::join("game", on!(self, it => &it.room().unwrap().code), "Guest")
    }

    pub fn next(&mut self, timeout: Duration) -> io::Result<Option<Event>> {
        match self {
            Self::Mio(player) => player.recv_timeout(timeout),
            Self::Tokio(player, runtime) => runtime.block_on(async {
                (tokio::time::timeout(timeout, player.recv()).await.ok()).transpose()
            }),
        }
    }

    /// The events up to and with the first that is wanted.
    #[track_caller]
    pub fn until(&mut self, is_wanted: impl Fn(&Event) -> bool) -> Vec<Event> {
        let (deadline, mut events) = (std::time::Instant::now() + PATIENCE, Vec::new());
        while !events.last().is_some_and(&is_wanted) {
            match self.next(deadline - std::time::Instant::now()) {
                Ok(Some(event)) => events.push(event),
                outcome => panic!("{outcome:?} after {events:?}"),
            }
        }
        events
    }

    #[track_caller]
    pub fn expect(&mut self, wanted: &Event) -> Vec<Event> {
        self.until(|event| event == wanted)
    }

    pub fn close(self) {
        match self {
            Self::Mio(player) => player.close(),
            Self::Tokio(player, runtime) => runtime.block_on(player.close()),
        }
    }
}

pub fn is_message(event: &Event, wanted: &[u8]) -> bool {
    matches!(event, Event::Message { payload, .. } if payload == wanted)
}
