//! The cross-play client: its handle, its events and its messages.

mod events;
mod members;
mod requests;
mod sockets;
mod state;

use std::ffi::c_char;
use std::mem::MaybeUninit;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Waker;
use std::time::{Duration, Instant};

use lanternfish_core::Time;
use lanternfish_core::crossplay::{Client, Direct, Event, Reliability, RoomView, SendOptions, To};
use lanternfish_mio::Player;

use self::members::Members;
pub use self::members::{LF_TO_EVERYONE, LF_TO_HOST, LfMemberHandle};
pub use self::requests::*;
pub use self::sockets::*;
pub use self::state::*;
use crate::arguments::{self, choice, optional_text, player_id, required, slice, text};
use crate::driven::{LfRemote, address, millis};
use crate::event::LfEvent;
use crate::handle::{Handle, create, enter, free};
use crate::join::{LfApp, LfJoin, player_config};
use crate::output::{LfBuffer, LfTransmit, Pending};
use crate::room;
use crate::status::{Lf, Outcome, call, find, invalid};

/// A player in a room that browsers and native builds share. It finds and keeps the best path.
pub struct LfPlayer {
    state: Mutex<PlayerState>,
    waker: Option<Waker>,
    is_woken: AtomicBool,
}

pub(crate) struct PlayerState {
    driver: Driver,
    members: Members,
    last_request: u32,
    event: Pending<LfEvent>,
    transmit: Pending<(LfPath, LfTransmit)>,
}

impl Handle for LfPlayer {
    type State = PlayerState;

    fn state(&self) -> &Mutex<PlayerState> {
        &self.state
    }
}

impl LfPlayer {
    fn new(driver: Driver, waker: Option<Waker>) -> Self {
        let state = Mutex::new(PlayerState {
            driver,
            members: Members::default(),
            last_request: 0,
            event: Pending::default(),
            transmit: Pending::default(),
        });
        let is_woken = AtomicBool::new(false);
        Self {
            state,
            waker,
            is_woken,
        }
    }
}

enum Driver {
    /// With the latest time that the engine gave.
    ByEngine(Box<Client>, Time),
    ByUs(Player),
}

impl Driver {
    fn request<T>(&mut self, request: impl FnOnce(&mut Client, Time) -> T) -> T {
        match self {
            Self::ByEngine(client, now) => request(client, *now),
            Self::ByUs(player) => player.request_at(request),
        }
    }

    fn room(&self) -> Option<&RoomView> {
        match self {
            Self::ByEngine(client, _) => client.room(),
            Self::ByUs(player) => player.room(),
        }
    }

    fn next_event(
        &mut self,
        wait: Duration,
        is_woken: &AtomicBool,
    ) -> std::io::Result<Option<Event>> {
        let player = match self {
            Self::ByEngine(client, _) => return Ok(client.poll_event()),
            Self::ByUs(player) if wait.is_zero() => return player.poll(),
            Self::ByUs(player) => player,
        };
        let start = Instant::now();
        while !is_woken.swap(false, Ordering::AcqRel) {
            let event = player.wait(wait.saturating_sub(start.elapsed()))?;
            if event.is_some() || start.elapsed() >= wait {
                return Ok(event);
            }
        }
        player.poll()
    }
}

/// What is promised of a message.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub enum LfReliability {
    /// It arrives once, and in order within its sender's channel. It may have 16 MiB.
    Reliable,
    /// It arrives whole or not at all, and never twice. It may have 16 KiB.
    Unreliable,
    /// As unreliable, and never after a newer one of this kind on its sender's channel.
    Latest,
}

/// Starts to enter a room. `app` may be NULL. It blocks only to look up a name. Call
/// `lf_player_poll_event` every frame; while the game is blocked, a thread keeps it in the room.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lf_player_connect(
    app: Option<&LfApp>,
    join: Option<&LfJoin>,
    remote: Option<&LfRemote>,
    player: Option<&mut MaybeUninit<*mut LfPlayer>>,
) -> Lf {
    create(player, || {
        let config = player_config(app, join)?;
        let player = Player::connect(&address(remote)?, config)?;
        let waker = Some(player.waker());
        Ok(LfPlayer::new(Driver::ByUs(player), waker))
    })
}

/// Starts to enter a room on sockets of yours, which it will ask you to dial. `app` may be NULL. Set
/// `is_encrypted` if the room's socket will be `wss`. After any call on it, drain
/// `lf_player_poll_transmit` and then `lf_player_poll_event`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lf_player_new(
    app: Option<&LfApp>,
    join: Option<&LfJoin>,
    is_encrypted: bool,
    seed: *const u8,
    now: u64,
    player: Option<&mut MaybeUninit<*mut LfPlayer>>,
) -> Lf {
    create(player, || {
        let (config, now) = (player_config(app, join)?, Time::from_nanos(now));
        if config.direct != Direct::Never {
            return Err(invalid("direct links need lf_player_connect"));
        }
        let mut client = Client::new(config, arguments::seed(seed)?, now)?;
        if is_encrypted {
            client.require_encryption();
        }
        Ok(LfPlayer::new(Driver::ByEngine(client.into(), now), None))
    })
}

/// Frees the handle, which may be NULL. On our sockets it leaves the room, and blocks while reliable
/// messages are being delivered; to avoid that, first close it and poll to the end.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lf_player_free(player: *mut LfPlayer) -> Lf {
    free(player)
}

/// Leaves the room, once the reliable messages are acknowledged or 2 s pass with no progress.
#[unsafe(no_mangle)]
pub extern "C" fn lf_player_close(player: Option<&LfPlayer>) -> Lf {
    call(|| enter(player).map(|mut state| state.driver.request(Client::close)))
}

/// Takes the next event. On our sockets it does the I/O, and waits up to `wait_ms` for an event.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lf_player_poll_event(
    player: Option<&LfPlayer>,
    wait_ms: u32,
    event: Option<&mut MaybeUninit<LfEvent>>,
    buffer: Option<&mut LfBuffer>,
) -> Lf {
    find(|| {
        let is_woken = &required(player, "the handle")?.is_woken;
        let state = &mut *enter(player)?;
        let next = || match state.driver.next_event(millis(wait_ms), is_woken) {
            Ok(event) => {
                let describe = |it| events::describe(it, state.driver.room(), &mut state.members);
                Ok(event.map(describe))
            }
            Err(error) => events::describe_failure(error, &mut state.driver).map(Some),
        };
        state.event.poll_event(event, buffer, next, |it| it)
    })
}

/// Ends the current or the next wait of `lf_player_poll_event`. Any thread may call it at any time.
#[unsafe(no_mangle)]
pub extern "C" fn lf_player_wake(player: Option<&LfPlayer>) -> Lf {
    call(|| {
        let player = required(player, "the handle")?;
        player.is_woken.store(true, Ordering::Release);
        player.waker.iter().for_each(Waker::wake_by_ref);
        Ok(())
    })
}

/// Sends to a member, `LF_TO_EVERYONE` or `LF_TO_HOST`. `reliability` is an `LfReliability`, and no
/// `channel`, from 0 to 15, holds up another. A burst shares datagrams, which leave at the next poll
/// or flush, or else within a millisecond.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lf_player_send_to(
    player: Option<&LfPlayer>,
    to: LfMemberHandle,
    reliability: u32,
    channel: u8,
    data: *const u8,
    length: usize,
) -> Lf {
    call(|| {
        let (options, message) = (options(reliability, channel)?, slice(data, length, "data")?);
        let state = &mut *enter(player)?;
        let to = state.members.destination(to)?;
        Ok((state.driver).request(|client, now| client.send(now, to, options, message))?)
    })
}

/// As `lf_player_send_to`, to each of these members. The message leaves this player once.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lf_player_send_to_members(
    player: Option<&LfPlayer>,
    to: *const LfMemberHandle,
    count: usize,
    reliability: u32,
    channel: u8,
    data: *const u8,
    length: usize,
) -> Lf {
    call(|| {
        let (options, message) = (options(reliability, channel)?, slice(data, length, "data")?);
        let state = &mut *enter(player)?;
        let ids = slice(to, count, "to")?.iter();
        let ids = Result::<Vec<_>, _>::from_iter(ids.map(|&it| state.members.id(it)))?;
        let send = |client: &mut Client, now| client.send_to_players(now, &ids, options, message);
        Ok(state.driver.request(send)?)
    })
}

/// Sends on channel 0, to the player whose id is `to` or with NULL to everyone else.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lf_player_send(
    player: Option<&LfPlayer>,
    to: *const c_char,
    reliable: bool,
    data: *const u8,
    length: usize,
) -> Lf {
    call(|| {
        let to = match optional_text(to, "to")? {
            Some(_) => To::Player(player_id(to, "to")?),
            None => To::Everyone,
        };
        let (options, message) = (
            options((!reliable).into(), 0)?,
            slice(data, length, "data")?,
        );
        let send = |client: &mut Client, now| client.send(now, to, options, message);
        Ok(enter(player)?.driver.request(send)?)
    })
}

/// Sends the messages that are waiting for the rest of their burst.
#[unsafe(no_mangle)]
pub extern "C" fn lf_player_flush(player: Option<&LfPlayer>) -> Lf {
    call(|| enter(player).map(|mut state| state.driver.request(Client::flush)))
}

/// Relays a JSON value to the rest of the room, spectators and players without cross-play included.
/// `delivery` is an `LfDelivery`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lf_player_send_json(
    player: Option<&LfPlayer>,
    json: *const c_char,
    delivery: u32,
    key: u32,
) -> Lf {
    call(|| {
        let (json, delivery) = (text(json, "json")?, room::delivery(delivery, key)?);
        Ok((enter(player)?.driver).request(|client, _| client.send_data(json, delivery))?)
    })
}

fn options(reliability: u32, channel: u8) -> Outcome<SendOptions> {
    use Reliability::*;
    Ok(SendOptions {
        reliability: choice(reliability, [Reliable, Unreliable, Latest], "reliability")?,
        channel,
    })
}
