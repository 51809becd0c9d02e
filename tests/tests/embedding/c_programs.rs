//! The C and C++ examples, built by CMake with the address and undefined-behaviour sanitizers.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use lanternfish_core::rooms::wire::{Delivery, JoinRoom};
use lanternfish_core::rooms::{ClientConfig, ClientEvent};
use lanternfish_mio::{RoomsClient, RoomsEvent};
use lanternfish_tests::{Driver, PATIENCE, Program, Setup};

const FLAGS: &str =
    "-Wall -Wextra -Werror -pedantic -g -fsanitize=address,undefined -fno-sanitize-recover=all";

static BUILT: LazyLock<PathBuf> = LazyLock::new(|| {
    let build = Path::new(env!("CARGO_TARGET_TMPDIR")).join("c");
    // Cargo leaves the libraries of a test's dependencies beside it.
    let test = std::env::current_exe().unwrap();
    let libraries = format!(
        "-DLANTERNFISH_LIBRARIES={}",
        test.parent().unwrap().display()
    );
    let flags = ["C", "CXX"].map(|language| format!("-DCMAKE_{language}_FLAGS={FLAGS}"));
    let sources = concat!(env!("CARGO_MANIFEST_DIR"), "/../ffi/examples");
    cmake(
        Command::new("cmake")
            .args(flags)
            .args([&libraries, "-S", sources, "-B"])
            .arg(&build),
    );
    cmake(Command::new("cmake").arg("--build").arg(&build));
    build
});

fn cmake(command: &mut Command) {
    let output = command.output().unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
}

fn run(name: &str, arguments: &[&str]) -> Program {
    Program::start(Command::new(BUILT.join(name)).args(arguments))
}

#[test]
fn the_stock_client_plays_with_a_c_host_through_a_c_relay() {
    let relay = run("relay", &[]);
    let address = relay.expect("relaying on");
    let host = run("host", &[&address]);
    host.expect("hosting");
    Program::stock(&format!("client {address} 1 admin")).expect("failed");
    let client = Program::stock(&format!("client {address} 1 Ada"));
    client.expect("connected 2");
    client.expect("config 30 1200");
    client.expect("registry 16:echo:anything");
    client.command(&format!("send 1 16 {}", "00".repeat(1201)));
    client.command("send 1 16 c0ffee");
    client.expect("packet 1 16 c0ffee");
    client.command("leave");
    assert!(host.succeeds());
    relay.command("");
    assert_eq!(relay.expect("neon.drops.filtered"), "1");
    assert!(relay.succeeds());
}

#[test]
fn a_cpp_program_joins_a_room_by_its_code() {
    LazyLock::force(&BUILT);
    let server = Setup::new(Driver::Mio, 1).start();
    let url = server.url("");
    assert!(!run("join", &[&url, "chess", "AAAAAA"]).succeeds());

    let mut ada = RoomsClient::connect(&url.parse().unwrap(), ClientConfig::default()).unwrap();
    ada.request(|ada| ada.join(JoinRoom::create("chess", "Ada")))
        .unwrap();
    while ada.room().is_none() {
        ada.recv_timeout(PATIENCE).unwrap().unwrap();
    }
    let room = ada.room().unwrap().clone();
    let program = run("join", &[&url, "chess", &room.code]);
    program.expect(&format!("in {} with 2 players", room.code));
    let greeting = loop {
        match ada.recv_timeout(PATIENCE).unwrap().unwrap() {
            RoomsEvent::GameData(data) => break data,
            RoomsEvent::Control(event) => assert_ne!(event, ClientEvent::Reconnecting),
        }
    };
    assert_eq!(greeting.payload.as_bytes(), br#""hello""#);
    ada.request(|ada| ada.send_json(r#"{"move":"e2e4","clock":300}"#, Delivery::Reliable))
        .unwrap();
    program.expect(&format!(
        r#"{} says {{"move":"e2e4","clock":300}}"#,
        room.me
    ));
    assert!(program.succeeds());
}
