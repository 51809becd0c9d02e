//! An [`aeronet_io`] layer for a Bevy game in a Lanternfish room.
//!
//! Add [`LanternfishPlugin`], and insert a [`LocalPlayer`]. The room's host gets a [`RoomServer`] with
//! one child [`Session`](aeronet_io::Session) for each peer, and each other player gets a
//! [`HostSession`]. When the host changes, those are closed and made anew. The example `replicate`
//! runs `bevy_replicon` on them.

mod sessions;

use std::ops::{Deref, DerefMut};

use aeronet_io::{AeronetIoPlugin, IoSystems};
use bevy_app::prelude::*;
use bevy_ecs::prelude::*;
pub use lanternfish_mio::rooms::wire::Uuid;
pub use lanternfish_mio::{Address, Player, Trust, crossplay};

/// The channel of the sessions' packets. The game may use the others.
pub const CHANNEL: u8 = 15;

/// Polls the [`LocalPlayer`] in `PreUpdate`, and sends its sessions' packets in `PostUpdate`.
pub struct LanternfishPlugin;

impl Plugin for LanternfishPlugin {
    fn build(&self, app: &mut App) {
        if !app.is_plugin_added::<AeronetIoPlugin>() {
            app.add_plugins(AeronetIoPlugin);
        }
        app.init_resource::<sessions::Sessions>()
            .add_message::<RoomEvent>()
            .add_message::<RoomError>()
            .add_systems(PreUpdate, sessions::poll.in_set(IoSystems::Poll))
            .add_systems(PostUpdate, sessions::flush.in_set(IoSystems::Flush))
            .add_observer(sessions::on_disconnected)
            .add_observer(sessions::on_despawn);
    }
}

/// This app's [`Player`], for the lobby and the game's own messages. Read [`RoomEvent`]s in place of
/// polling it. Remove it to leave the room; the plugin does so once the player has stopped.
#[derive(Resource)]
pub struct LocalPlayer {
    player: Player,
    /// Until its first poll, any sessions are those of the player that it replaced.
    is_new: bool,
}

impl LocalPlayer {
    /// Takes a player that has not been polled yet.
    pub fn new(player: Player) -> Self {
        let is_new = true;
        Self { player, is_new }
    }
}

impl Deref for LocalPlayer {
    type Target = Player;

    fn deref(&self) -> &Player {
        &self.player
    }
}

impl DerefMut for LocalPlayer {
    fn deref_mut(&mut self) -> &mut Player {
        &mut self.player
    }
}

/// Each of the player's events, except for the sessions' packets.
#[derive(Debug, Message)]
pub struct RoomEvent(pub crossplay::Event);

/// Why the server cannot be reached. It ends the player, as [`crossplay::Event::Closed`] does.
#[derive(Debug, Message)]
pub struct RoomError(pub std::io::Error);

/// Marks the [`Server`](aeronet_io::server::Server) that is open while this player is the host.
#[derive(Component, Debug)]
pub struct RoomServer;

/// Marks the session with the host, while another player is the host.
#[derive(Component, Debug)]
pub struct HostSession;

/// The player at the other end of a session.
#[derive(Clone, Component, Copy, Debug, Eq, PartialEq)]
pub struct PeerId(pub Uuid);
