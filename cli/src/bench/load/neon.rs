use std::time::Duration;

use anyhow::{Result, bail};
use lanternfish_core::neon::{
    Client, ClientConfig, EVERYONE, Endpoint, Event, FIRST_GAME_TYPE, Host, HostConfig, Timing,
};
use lanternfish_mio::MioReactor;
use lanternfish_runtime::client::{Connection, NeonConnection, Remote};
use lanternfish_runtime::reactor::Ready;

use crate::{Context, Payload, Player, Seat};

/// A Neon relay.
pub struct NeonServer {
    /// Where it is, on which transport.
    pub remote: Remote,
    /// The first room's session. The rest follow it.
    pub first_session: i32,
}

/// A Neon host or client.
pub struct NeonPlayer {
    role: Role,
    id: Option<u8>,
}

enum Role {
    Host(Box<NeonConnection<MioReactor, Host>>),
    Client(Box<NeonConnection<MioReactor, Client>>),
}

macro_rules! either {
    ($player:expr, $connection:ident => $call:expr) => {
        match &mut $player.role {
            Role::Host($connection) => $call,
            Role::Client($connection) => $call,
        }
    };
}

impl NeonPlayer {
    fn take_events(&mut self, mut deliver: impl FnMut(&[u8])) -> Result<()> {
        while let Some(event) = either!(self, it => it.poll_event())? {
            match event {
                Event::Packet { payload, .. } => deliver(&payload),
                Event::Connected { id } => self.id = Some(id),
                Event::Interrupted => self.id = None,
                Event::Closed(reason) => bail!(reason),
                _ => {}
            }
        }
        Ok(())
    }
}

impl Player for NeonPlayer {
    type Server = NeonServer;
    type Id = u8;

    fn connect(
        cx: &mut Context,
        server: &NeonServer,
        seat: Seat,
        _: Option<&Self>,
    ) -> Result<Self> {
        let (remote, session) = (
            server.remote.clone(),
            server.first_session + seat.room as i32,
        );
        // Pings are not counted as deliveries, and overload is not a dead path.
        let timing = Timing {
            ping_interval: Duration::from_secs(20),
            path_timeout: Duration::from_secs(20),
            ..Timing::default()
        };
        let role = if seat.position == 0 {
            let mut config = HostConfig::new(session);
            config.timing = timing;
            Role::Host(Box::new(Connection::open(cx, remote, seat.token, config)?))
        } else {
            let mut config = ClientConfig::new(session, format!("player-{}", seat.position));
            config.timing = timing;
            Role::Client(Box::new(Connection::open(
                cx,
                remote,
                seat.token,
                config.into(),
            )?))
        };
        Ok(Self { role, id: None })
    }

    fn id(&self) -> Option<u8> {
        self.id
    }

    fn send(&mut self, cx: &mut Context, to: Option<u8>, payload: &Payload) -> Result<()> {
        let (to, payload) = (to.unwrap_or(EVERYONE), payload.json().as_bytes());
        either!(self, it => it.send(cx.now(), to, FIRST_GAME_TYPE, payload))?;
        either!(self, it => it.flush(cx));
        Ok(())
    }

    fn handle_ready(
        &mut self,
        cx: &mut Context,
        ready: Ready,
        deliver: impl FnMut(&[u8]),
    ) -> Result<()> {
        either!(self, it => it.handle_ready(cx, ready));
        self.take_events(deliver)
    }

    fn handle_timeout(&mut self, cx: &mut Context) -> Result<()> {
        either!(self, it => it.handle_timeout(cx));
        self.take_events(|_| {})
    }

    fn reconnect(&mut self, cx: &mut Context) {
        either!(self, it => it.core_mut().handle_path_lost(cx.now()));
        either!(self, it => it.handle_timeout(cx));
        self.id = None;
    }

    fn leave(&mut self, cx: &mut Context) {
        either!(self, it => it.close(cx));
    }
}
