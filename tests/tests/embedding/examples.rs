use std::io::read_to_string;
use std::net::TcpStream;
use std::process::Command;
use std::time::Duration;

use lanternfish_core::crossplay::{self, To};
use lanternfish_core::neon::{ClientConfig, Event, HostConfig};
use lanternfish_mio::{Client, Host, Player};
use lanternfish_tests::{Driver, PATIENCE, Program, Setup, wait_until};

fn run(path: &str, arguments: &[&str]) -> Program {
    Program::start(Command::new(path).args(arguments))
}

#[test]
fn the_fixed_tick_game_is_played_through_the_small_relay() {
    assert!(
        include_str!("../../../core/examples/relay.rs")
            .lines()
            .count()
            < 60
    );
    let relay = run(env!("CARGO_BIN_EXE_example-relay"), &["127.0.0.1:0"]);
    let game = run(
        env!("CARGO_BIN_EXE_example-fixed-tick"),
        &[&relay.expect("relaying on")],
    );
    for name in ["Ada", "Grace", "Edsger"] {
        game.expect(&format!("Grace won, says {name}"));
    }
    assert!(game.succeeds());
}

#[test]
fn the_listen_server_greets_a_client() {
    let server = run(
        env!("CARGO_BIN_EXE_example-listen-server"),
        &["127.0.0.1:0"],
    );
    let address = server.expect("hosting on").parse().unwrap();
    let mut client = Client::connect(&address, ClientConfig::new(1, "Ada")).unwrap();
    let mut events = std::iter::from_fn(|| client.recv_timeout(PATIENCE).unwrap());
    assert!(
        events.any(
            |event| matches!(event, Event::Packet { payload, .. } if payload == b"Welcome, Ada")
        )
    );
}

#[test]
fn the_tokio_application_counts_its_servers_players() {
    let application = run(env!("CARGO_BIN_EXE_example-inside-an-application"), &[]);
    let address = application.expect("relaying on").parse().unwrap();
    let mut host = Host::connect(&address, HostConfig::new(1)).unwrap();
    assert_eq!(
        host.recv_timeout(PATIENCE).unwrap(),
        Some(Event::Connected { id: 1 })
    );
    let count = TcpStream::connect(application.expect("counting on")).unwrap();
    assert_eq!(read_to_string(count).unwrap(), "1 playing\n");
}

#[test]
fn the_demo_bot_eats_and_then_hosts_from_the_checkpoint() {
    let server = Setup::new(Driver::Mio, 1).start();
    let address = server.url("").parse().unwrap();
    let config = crossplay::ClientConfig::create("lanternfish-demo", "Ada").version("1");
    let mut host = Player::connect(&address, config).unwrap();
    let Some(crossplay::Event::Joined { code, .. }) = host.recv_timeout(PATIENCE).unwrap() else {
        panic!("not joined");
    };
    let sea = r#"{"t":"sea","match":0,"motes":[[7,800,450]],"scores":{},"next":1000}"#;
    host.save_checkpoint(sea).unwrap();
    let _bot = run(
        env!("CARGO_BIN_EXE_example-demo-bot"),
        &[&code, &server.url("")],
    );
    let hears = |player: &mut Player, text: &str| {
        wait_until(text, || {
            match player.recv_timeout(Duration::from_millis(50)).unwrap() {
                Some(crossplay::Event::Message { payload, .. }) => {
                    String::from_utf8_lossy(&payload).contains(text)
                }
                _ if player.is_host() => {
                    player
                        .send_unreliable(To::Everyone, sea.as_bytes())
                        .unwrap();
                    false
                }
                _ => false,
            }
        });
    };
    hears(&mut host, r#"{"t":"eat","id":7}"#);
    host.close();
    let config = crossplay::ClientConfig::join("lanternfish-demo", &code, "Grace").version("1");
    hears(&mut Player::connect(&address, config).unwrap(), "[1012,");
}
