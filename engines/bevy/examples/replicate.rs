//! A headless world that `bevy_replicon` replicates. Start it a few times: the copies meet by quick
//! match, and the host flies a fleet that all can see. Stop the host, and another flies it on.
//!
//! `cargo run --manifest-path engines/Cargo.toml --example replicate -- [SERVER]`

use std::time::Duration;

use aeronet_replicon::client::{AeronetRepliconClient, AeronetRepliconClientPlugin};
use aeronet_replicon::server::{AeronetRepliconServer, AeronetRepliconServerPlugin};
use bevy::app::ScheduleRunnerPlugin;
use bevy::prelude::*;
use bevy::state::app::StatesPlugin;
use bevy::time::common_conditions::on_timer;
use bevy_replicon::prelude::*;
use lanternfish_bevy::crossplay::{ClientConfig, Event};
use lanternfish_bevy::{HostSession, LanternfishPlugin, LocalPlayer, Player};
use lanternfish_bevy::{RoomError, RoomEvent, RoomServer};
use serde::{Deserialize, Serialize};

#[derive(Component, Deserialize, Serialize)]
#[require(Replicated)]
struct Ship {
    distance: u32,
}

fn main() -> Result<AppExit> {
    let server = std::env::args().nth(1).unwrap_or("localhost".into());
    let player = Player::connect(&server.parse()?, ClientConfig::quick_match("fleet", "Ada"))?;
    let frames = ScheduleRunnerPlugin::run_loop(Duration::from_secs(1) / 60);
    Ok(App::new()
        .add_plugins((MinimalPlugins.set(frames), StatesPlugin, RepliconPlugins))
        .add_plugins((AeronetRepliconServerPlugin, AeronetRepliconClientPlugin))
        .add_plugins(LanternfishPlugin)
        .register_required_components::<RoomServer, AeronetRepliconServer>()
        .register_required_components::<HostSession, AeronetRepliconClient>()
        .insert_resource(LocalPlayer::new(player))
        .replicate::<Ship>()
        .add_systems(OnEnter(ServerState::Running), launch)
        .add_systems(OnEnter(ClientState::Connected), forget)
        .add_systems(FixedUpdate, fly.run_if(in_state(ServerState::Running)))
        .add_systems(Update, report.run_if(on_timer(Duration::from_secs(1))))
        .add_systems(Update, exit_at_the_end)
        .run())
}

/// The first host makes the fleet. A later one already has it.
fn launch(ships: Query<(), With<Ship>>, mut commands: Commands) {
    if ships.is_empty() {
        commands.spawn_batch((0..3).map(|_| Ship { distance: 0 }));
    }
}

/// Each host sends its whole world, so what came from the last must go.
fn forget(ships: Query<Entity, With<Ship>>, mut commands: Commands) {
    for ship in ships {
        commands.entity(ship).despawn();
    }
}

fn fly(ships: Query<&mut Ship>) {
    for mut ship in ships {
        ship.distance += 1;
    }
}

fn report(ships: Query<&Ship>, player: If<Res<LocalPlayer>>) {
    let role = if player.is_host() { "host" } else { "client" };
    if let Some(distance) = ships.iter().map(|ship| ship.distance).min() {
        println!("the {role} sees {} ships at {distance}", ships.count());
    }
}

fn exit_at_the_end(
    mut events: MessageReader<RoomEvent>,
    mut errors: MessageReader<RoomError>,
    mut exit: MessageWriter<AppExit>,
) {
    let closes = events.read().filter_map(|event| match &event.0 {
        Event::Closed(reason) => Some(reason.to_string()),
        _ => None,
    });
    for cause in closes.chain(errors.read().map(|error| error.0.to_string())) {
        eprintln!("{cause}");
        exit.write(AppExit::error());
    }
}
