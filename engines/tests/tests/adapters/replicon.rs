use std::process::Command;
use std::sync::atomic::Ordering::Relaxed;

use aeronet_io::connection::{Disconnect, DisconnectReason, Disconnected};
use aeronet_replicon::client::{AeronetRepliconClient, AeronetRepliconClientPlugin};
use aeronet_replicon::server::{AeronetRepliconServer, AeronetRepliconServerPlugin};
use bevy::prelude::*;
use bevy::state::app::StatesPlugin;
use bevy_replicon::prelude::*;
use lanternfish_bevy::crossplay::{ClientConfig, Path};
use lanternfish_bevy::{HostSession, LanternfishPlugin, LocalPlayer, PeerId, RoomServer, Uuid};
use lanternfish_engine_tests::{Program, Server, run_until};
use serde::{Deserialize, Serialize};

#[derive(Component, Deserialize, Serialize)]
#[require(Replicated)]
struct Cell(u32);

#[derive(Deserialize, Event, Serialize)]
struct Add(u32);

/// Why the other end closed each session.
#[derive(Default, Resource)]
struct Reasons(Vec<String>);

fn app(server: &Server, config: ClientConfig) -> App {
    let mut app = App::new();
    app.add_plugins((MinimalPlugins, StatesPlugin, RepliconPlugins))
        .add_plugins((AeronetRepliconServerPlugin, AeronetRepliconClientPlugin))
        .add_plugins(LanternfishPlugin)
        .register_required_components::<RoomServer, AeronetRepliconServer>()
        .register_required_components::<HostSession, AeronetRepliconClient>()
        .insert_resource(LocalPlayer::new(server.player(config)))
        .init_resource::<Reasons>()
        .replicate::<Cell>()
        .add_client_event::<Add>(Channel::Ordered)
        .add_observer(|add: On<FromClient<Add>>, cells: Query<&mut Cell>| {
            cells.into_iter().for_each(|mut cell| cell.0 += add.0);
        })
        .add_observer(|event: On<Disconnected>, mut reasons: ResMut<Reasons>| {
            if let DisconnectReason::ByPeer(reason) = &event.reason {
                reasons.0.push(reason.clone());
            }
        })
        .add_systems(OnEnter(ClientState::Connected), forget)
        .finish();
    app
}

fn forget(cells: Query<Entity, With<Cell>>, mut commands: Commands) {
    for cell in cells {
        commands.entity(cell).despawn();
    }
}

fn player(app: &mut App) -> Mut<'_, LocalPlayer> {
    app.world_mut().resource_mut()
}

fn sessions(app: &mut App) -> Vec<(Entity, Uuid)> {
    let mut sessions = app.world_mut().query::<(Entity, &PeerId)>();
    (sessions.iter(app.world()).map(|it| (it.0, it.1.0))).collect()
}

#[track_caller]
fn run(apps: &mut [App], until: &str, holds: impl Fn(&mut App) -> bool) {
    run_until(until, || {
        apps.iter_mut().for_each(App::update);
        apps.iter_mut().all(&holds)
    });
}

/// Waits until every world has just the cells from `first` up.
#[track_caller]
fn agree(apps: &mut [App], first: u32, count: u32) {
    run(apps, "the worlds agree", |app| {
        let mut cells = app.world_mut().query::<&Cell>();
        let mut values = Vec::from_iter(cells.iter(app.world()).map(|cell| cell.0));
        values.sort();
        values.into_iter().eq(first..first + count)
    });
}

/// A host with this many cells, and two clients that have them.
fn room(server: &Server, cells: u32) -> [App; 3] {
    let config = ClientConfig::join_or_create("cells", "ROOM", "Ada");
    let mut host = [app(server, config.clone())];
    run(&mut host, "it hosts", |app| player(app).is_host());
    let [mut host] = host;
    host.world_mut().spawn_batch((0..cells).map(Cell));
    let mut apps = [host, app(server, config.clone()), app(server, config)];
    agree(&mut apps, 0, cells);
    apps
}

#[test]
fn a_world_reaches_two_clients_at_5_percent_loss_and_through_a_path_change() {
    let (server, loss) = Server::losing(5);
    let mut apps = room(&server, 2000);
    apps[1].world_mut().client_trigger(Add(10));
    agree(&mut apps, 10, 2000);
    loss.store(100, Relaxed);
    apps[2].world_mut().client_trigger(Add(5));
    agree(&mut apps, 15, 2000);
    for app in &mut apps {
        assert_eq!(player(app).path(), Some(Path::WebSocket));
        assert!(app.world().resource::<Reasons>().0.is_empty());
    }
}

#[test]
fn sessions_outlive_a_restart_of_the_server() {
    let (mut server, _) = Server::losing(0);
    let mut apps = room(&server, 20);
    let before = apps.each_mut().map(sessions);
    server.restart(|| apps.iter_mut().for_each(App::update));
    apps[1].world_mut().client_trigger(Add(1));
    agree(&mut apps, 1, 20);
    assert_eq!(apps.each_mut().map(sessions), before);
}

#[test]
fn the_world_follows_the_host() {
    let (server, _) = Server::losing(5);
    let mut apps = room(&server, 20);
    for (round, (from, to)) in (1..).zip([(0, 1), (1, 2), (2, 0)]) {
        let heir = player(&mut apps[to]).me().unwrap();
        player(&mut apps[from]).transfer_host(heir).unwrap();
        run(&mut apps, "the sessions lead to the heir", |app| {
            let sessions = sessions(app);
            match player(app).me() == Some(heir) {
                true => sessions.len() == 2,
                false => matches!(sessions[..], [(_, peer)] if peer == heir),
            }
        });
        apps[to].world_mut().client_trigger(Add(1));
        agree(&mut apps, round, 20);
    }
}

#[test]
fn a_late_close_from_the_last_host_spares_the_session_with_the_next() {
    let (server, _) = Server::losing(0);
    let [mut old, mut heir, _] = room(&server, 1);
    let id = player(&mut heir).me().unwrap();
    player(&mut old).transfer_host(id).unwrap();
    // The old host reads the news, and so closes its sessions, only after the heir has opened its own.
    run(std::slice::from_mut(&mut heir), "it hosts", |app| {
        player(app).is_host() && !sessions(app).is_empty()
    });
    heir.world_mut().client_trigger(Add(1));
    agree(&mut [old, heir], 1, 1);
}

#[test]
fn a_client_that_resumes_in_a_new_app_gets_the_world_again() {
    let (server, _) = Server::losing(0);
    let [host, mut old, other] = room(&server, 20);
    let credentials = player(&mut old).credentials().unwrap();
    let resumed = app(&server, ClientConfig::resume(credentials));
    agree(&mut [host, resumed, other], 0, 20);
    run(&mut [old], "the old app has nothing left", |app| {
        !app.world().contains_resource::<LocalPlayer>() && sessions(app).is_empty()
    });
}

#[test]
fn the_other_end_hears_of_a_disconnect_a_despawn_and_a_leave() {
    let (server, _) = Server::losing(0);
    let mut apps = room(&server, 1);
    let ids = apps.each_mut().map(|app| player(app).me().unwrap());
    for (entity, peer) in sessions(&mut apps[0]) {
        match peer == ids[1] {
            true => (apps[0].world_mut()).trigger(Disconnect::new(entity, "too slow")),
            false => _ = apps[0].world_mut().despawn(entity),
        }
    }
    run(&mut apps, "none is left", |app| sessions(app).is_empty());
    assert_eq!(apps[1].world().resource::<Reasons>().0, ["too slow"]);
    assert_eq!(apps[2].world().resource::<Reasons>().0, ["(dropped)"]);

    let again = server.player(ClientConfig::join_or_create("cells", "ROOM", "Grace"));
    let [host, _, _] = apps;
    let mut apps = [host, app(&server, ClientConfig::create("other", "Grace"))];
    run(&mut apps, "both host", |app| player(app).is_host());
    apps[1].insert_resource(LocalPlayer::new(again));
    agree(&mut apps, 0, 1);
    apps[1].world_mut().remove_resource::<LocalPlayer>();
    run(&mut apps, "it has left", |app| sessions(app).is_empty());
}

#[test]
fn the_examples_fleet_flies_on_after_its_host_is_killed() {
    let (server, _) = Server::losing(5);
    let example = env!("CARGO_BIN_EXE_example-replicate");
    let start = || Program::start(Command::new(example).arg(&server.url));
    let distance = |it: &Program, role| -> u32 {
        let word = it.word_after(&format!("the {role} sees 3 ships at "));
        word.parse().unwrap()
    };
    let host = start();
    distance(&host, "host");
    let heir = start();
    distance(&heir, "client");
    let other = start();
    let before = distance(&other, "client");
    drop(host);
    let after = distance(&heir, "host");
    assert!(after >= before);
    run_until("the other sees it fly on", || {
        distance(&other, "client") > after
    });
}
