//! The OpenAPI description and the manual's backend.

use std::process::Command;

use lanternfish_core::crossplay::{ClientConfig, Event};
use lanternfish_tests::{Program, Serving};
use serde_json::json;
use tempfile::TempDir;

use crate::cluster::free_address;
use crate::support::*;

#[test]
fn schemathesis_finds_no_fault() {
    let (server, folder) = (Serving::start(&mut lanternfish()), TempDir::new().unwrap());
    let output = python()
        .args(["-m", "schemathesis.cli", "--config-file"])
        .arg(file("tests/api/schemathesis.toml"))
        .args(["run", &format!("http://{}/api/openapi.json", server.http)])
        .args(["--header", &format!("Authorization: Bearer {TOKEN}")])
        .args("--checks all --seed 1 --max-examples 20 --suppress-health-check all".split(' '))
        .current_dir(&folder)
        .output()
        .unwrap();
    let report = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    println!("{report}");
    assert!(output.status.success() && report.contains("Tested: 16"));
}

#[test]
fn the_manuals_backend_runs_a_match() {
    let folder = TempDir::new().unwrap();
    let keys = "openssl genpkey -algorithm ed25519 -out token.pem &&
        openssl pkey -in token.pem -pubout -outform DER | tail -c 32 | base64 > token.pub";
    let made = Command::new("sh")
        .args(["-c", keys])
        .current_dir(&folder)
        .status();
    assert!(made.unwrap().success());
    let address = free_address();
    let server = Serving::start(lanternfish().current_dir(&folder).envs([
        (
            "LANTERNFISH__SECURITY__CONNECT_TOKEN__PUBLIC_KEY_PATH",
            "token.pub",
        ),
        (
            "LANTERNFISH__WEBHOOKS__URL",
            &format!("http://{address}/webhook"),
        ),
        ("LANTERNFISH__WEBHOOKS__SECRET", SECRET),
    ]));
    let mut command = python();
    command.arg(file("../docs/backend.py")).current_dir(&folder);
    let backend = Program::start(command.envs([
        ("SERVER", &*format!("http://{}", server.http)),
        ("API_TOKEN", TOKEN),
        ("WEBHOOK_SECRET", SECRET),
        ("PORT", address.rsplit_once(':').unwrap().1),
    ]));
    backend.expect("listening");
    let post = |path: &str, body: serde_json::Value| {
        send(
            &address,
            &request(&format!("POST {path}"), "", &body.to_string()),
        )
    };

    let code = post("/match", json!({"users": ["ann"]})).body;
    let enter = |user: &str| {
        let mut config = ClientConfig::join("coop", &code, user);
        config.rooms.connect_token = Some(post("/token", json!({"user": user})).body.into());
        dial(&server, config)
    };
    assert!(closed(enter("eve")).to_string().contains("lock"));
    let mut ann = enter("ann");
    until(&mut ann, |it| matches!(it, Event::Joined { .. }));
    ann.start_game_now().unwrap();
    ann.set_properties(json!({"score": 7})).unwrap();
    ann.end_game().unwrap();
    assert_eq!(backend.expect(&format!("ended {code}")), r#"{"score": 7}"#);
    assert_eq!(post("/webhook", json!({"type": "match.ended"})).status, 401);
}
