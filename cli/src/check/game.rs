//! Two players in a room, who play ping-pong on each transport in turn.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use lanternfish_core::crossplay::transport::MAX_DATAGRAM_LEN;
use lanternfish_core::neon::{self, Credentials, EVERYONE, FIRST_GAME_TYPE};
use lanternfish_core::rooms::wire::{Delivery, ErrorCode, JoinRoom, RelayTicket};
use lanternfish_core::rooms::{ClientCloseReason, ClientConfig, ClientEvent, RoomView};
use lanternfish_mio::{Address, Client, RoomsClient, RoomsEvent};

use super::{Fault, Verdict};

const GAME: &str = "lanternfish-check";
const POLL_INTERVAL: Duration = Duration::from_micros(200);
/// When to send again a datagram that may have been lost.
pub const REPEAT_AFTER: Duration = Duration::from_secs(1);

pub struct Game {
    players: Vec<RoomsClient>,
    /// With each player's latest token.
    tickets: Vec<RelayTicket>,
    /// How many messages each player has had through the room.
    heard: [usize; 2],
    timeout: Duration,
}

#[derive(Debug)]
struct Refused(ErrorCode);

impl std::fmt::Display for Refused {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "the server refused with {}", self.0)
    }
}

impl Game {
    /// Seats two players and starts their game. Also returns the round trip between them.
    pub fn start(
        address: &Address,
        app: &str,
        tokens: &[String],
        timeout: Duration,
    ) -> Verdict<(Self, Duration)> {
        let mut game = Self {
            players: Vec::new(),
            tickets: Vec::new(),
            heard: [0; 2],
            timeout,
        };
        let seated = (0..2).try_for_each(|index| {
            let mut config = ClientConfig::new(app);
            config.crossplay = true;
            config.connect_token = tokens.get(index).cloned().map(Into::into);
            game.seat(RoomsClient::connect(address, config)?)
        });
        match seated.and_then(|()| game.play_in_room()) {
            Ok(round_trip) => Ok((game, round_trip)),
            Err(error) => Err(Fault::new(&error, likely_cause(&error))),
        }
    }

    /// Says where the room's session is.
    pub fn ticket(&self) -> RelayTicket {
        self.tickets[0].clone()
    }

    /// Plays in the room's session through `relay`, and returns the round trip.
    pub fn play_neon(&mut self, relay: &Address) -> Result<Duration> {
        let connect = |ticket: &RelayTicket| {
            let mut config = neon::ClientConfig::new(ticket.session_id, GAME);
            config.timing.connect_timeout = self.timeout;
            let (id, token) = (ticket.client_id, ticket.token);
            Client::connect(relay, (config, Credentials { id, token }))
        };
        let peers: Result<Vec<_>, _> = self.tickets.iter().map(connect).collect();
        let mut peers = peers?;
        let played = self.rally(&mut peers);
        for (ticket, peer) in self.tickets.iter_mut().zip(&peers) {
            ticket.token = peer.credentials().map_or(ticket.token, |it| it.token);
        }
        played
    }

    /// Calls `step` until it has a result, and keeps the players in their room meanwhile.
    pub fn wait_for<T>(&mut self, mut step: impl FnMut(&Self) -> Result<Option<T>>) -> Result<T> {
        let deadline = Instant::now() + self.timeout;
        loop {
            self.poll()?;
            if let Some(result) = step(self)? {
                return Ok(result);
            }
            ensure!(Instant::now() < deadline, "no answer in {:?}", self.timeout);
            thread::sleep(POLL_INTERVAL);
        }
    }

    fn poll(&mut self) -> Result<()> {
        for (player, heard) in self.players.iter_mut().zip(&mut self.heard) {
            while let Some(event) = player.poll()? {
                match event {
                    RoomsEvent::GameData(_) => *heard += 1,
                    RoomsEvent::Control(ClientEvent::Message(message)) => {
                        if let Some(code) = message.error_code() {
                            bail!(Refused(code));
                        }
                    }
                    RoomsEvent::Control(ClientEvent::Closed(ClientCloseReason::Refused(code))) => {
                        bail!(Refused(code))
                    }
                    RoomsEvent::Control(ClientEvent::Reconnecting) => {
                        bail!("the WebSocket was closed")
                    }
                    RoomsEvent::Control(_) => {}
                }
            }
        }
        Ok(())
    }

    fn seat(&mut self, mut player: RoomsClient) -> Result<()> {
        let request = match self.room() {
            Some(room) => JoinRoom::with_code(GAME, &room.code, "Pong"),
            None => JoinRoom::create(GAME, "Ping"),
        };
        player.request(|player| player.join(request))?;
        let index = self.players.len();
        self.players.push(player);
        let ticket = self.wait_for(|game| {
            let (protocol, room) = (game.players[index].protocol(), game.players[index].room());
            let lacks_crossplay =
                protocol.is_some_and(|it| !it.capabilities.iter().any(|it| it == "crossplay"));
            ensure!(
                !lacks_crossplay,
                Refused(ErrorCode::UnsupportedProtocolVersion)
            );
            Ok(room.and_then(|room| room.ticket.clone()))
        })?;
        self.tickets.push(ticket);
        Ok(())
    }

    fn room(&self) -> Option<&RoomView> {
        self.players.first()?.room()
    }

    fn play_in_room(&mut self) -> Result<Duration> {
        for player in &mut self.players {
            player.request(|player| player.set_ready(true))?;
        }
        let is_ready = |room: &&RoomView| room.players.iter().filter(|it| it.is_ready).count() == 2;
        self.wait_for(|game| Ok(game.room().filter(is_ready).map(drop)))?;
        self.players[0].request(|host| host.start_game())?;
        self.wait_for(|game| Ok(game.room().filter(|room| room.started).map(drop)))?;
        let began = Instant::now();
        for (from, to) in [(0, 1), (1, 0)] {
            self.players[from].request(|player| player.send_json("0", Delivery::Reliable))?;
            self.wait_for(|game| Ok((game.heard[to] > 0).then_some(())))?;
        }
        Ok(began.elapsed())
    }

    /// The first peer serves a packet as large as a game's, and the second returns it.
    fn rally(&mut self, peers: &mut [Client]) -> Result<Duration> {
        let (ball, mut served_at) = (
            [0x55; MAX_DATAGRAM_LEN - neon::wire::HEADER_LEN],
            None::<Instant>,
        );
        let mut seated = 0;
        self.wait_for(|_| {
            for (index, peer) in peers.iter_mut().enumerate() {
                while let Some(event) = peer.poll()? {
                    match event {
                        neon::Event::Connected { .. } => seated += 1,
                        neon::Event::Closed(reason) => bail!(reason),
                        neon::Event::Packet { payload, .. } if index == 0 => {
                            ensure!(payload == ball, "a packet came back changed");
                            return Ok(served_at.map(|at| at.elapsed()));
                        }
                        neon::Event::Packet { from, payload, .. } => {
                            peer.send(from, FIRST_GAME_TYPE, &payload)?
                        }
                        _ => {}
                    }
                }
            }
            if seated >= 2 && served_at.is_none_or(|at| at.elapsed() > REPEAT_AFTER) {
                served_at = Some(Instant::now());
                peers[0].send(EVERYONE, FIRST_GAME_TYPE, &ball)?;
            }
            Ok(None)
        })
    }
}

impl Drop for Game {
    /// A player who only closed its socket would keep the room alive for its return.
    fn drop(&mut self) {
        for mut player in self.players.drain(..) {
            let _ = player.request(|player| player.leave());
            player.close();
        }
    }
}

fn likely_cause(error: &anyhow::Error) -> &'static str {
    let Some(Refused(code)) = error.downcast_ref() else {
        return "a proxy accepts the upgrade, but holds back or cuts off what follows";
    };
    match code {
        ErrorCode::InvalidAppId => "the server lists its apps: give --app",
        ErrorCode::ConnectTokenRequired | ErrorCode::ConnectTokenInvalid => {
            "the server requires two fresh --connect-tokens for this --app"
        }
        ErrorCode::RoomNotFound => {
            "a load balancer spreads players over servers that are not one cluster"
        }
        ErrorCode::UnsupportedProtocolVersion => {
            "this server is limited to protocol 2, or is not Lanternfish"
        }
        ErrorCode::ServerDraining => "the server is draining",
        ErrorCode::RateLimitExceeded | ErrorCode::TooManyConnections => {
            "a limit by address; behind a proxy, all players share one unless \
             security.trusted_proxies names it"
        }
        _ => "a limit or a rule in the server's settings",
    }
}
