//! Credentials and TLS between the nodes and the broker.

use std::fs;
use std::process::Command;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use lanternfish_tests::{Certificate, Program, Serving, find};
use nkeys::KeyPair;
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::cluster::{Nats, is_ready, lanternfish, room, wait_until_ready};

fn assert_forms_a_cluster(node: impl Fn() -> Command) {
    let nodes = [(); 2].map(|()| Serving::start(&mut node()));
    wait_until_ready(&nodes);
    room(nodes.each_ref());
}

/// Returns the one line with which it refuses to start.
fn refusal(command: &mut Command) -> String {
    let log = NamedTempFile::new().unwrap();
    command.args(["--udp", "0", "--http", "0"]);
    assert!(!Program::start(command.stderr(log.reopen().unwrap())).succeeds());
    fs::read_to_string(log).unwrap()
}

#[test]
fn a_password_or_a_token_in_the_url_is_used_and_never_shown() {
    let cases = [
        (r#"user: ada, password: "s3cret@/""#, "ada:s3cret%40%2F"),
        (r#"token: "s3cret""#, "s3cret"),
    ];
    for (settings, login) in cases {
        let nats = Nats::start(&format!("authorization {{ {settings} }}"));
        let url = format!("nats://{login}@127.0.0.1:{}", nats.port);
        assert_forms_a_cluster(|| lanternfish(&url));
        let error = refusal(&mut lanternfish(&url.replace("s3cret", "s3cret2")));
        assert!(
            error.contains("authorization") && !error.contains("s3cret"),
            "{error}"
        );
        let printed = lanternfish(&url).arg("--print-config").output().unwrap();
        let printed = String::from_utf8(printed.stdout).unwrap();
        assert!(printed.contains("nats") && !printed.contains("s3cret"));
    }
}

/// A NATS token: `claims` about `subject`, signed by `issuer`.
fn jwt(issuer: &KeyPair, subject: &KeyPair, mut claims: Value) -> String {
    claims["version"] = 2.into();
    let body = json!({"iss": issuer.public_key(), "sub": subject.public_key(), "nats": claims});
    let parts = [json!({"typ": "JWT", "alg": "ed25519-nkey"}), body];
    let signed = parts.map(|it| BASE64.encode(it.to_string())).join(".");
    let signature = BASE64.encode(issuer.sign(signed.as_bytes()).unwrap());
    format!("{signed}.{signature}")
}

#[test]
fn a_credentials_file_admits_to_an_operators_account() {
    let (operator, user) = (KeyPair::new_operator(), KeyPair::new_user());
    let [system, games] = [(); 2].map(|()| KeyPair::new_account());
    let unlimited = json!({"subs": -1, "data": -1, "payload": -1});
    let mut limits = unlimited.clone();
    for limit in ["conn", "disk_storage", "streams"] {
        limits[limit] = (-1).into();
    }
    let nats = Nats::start(&format!(
        "operator: {}\nsystem_account: {1}\nresolver: MEMORY\nresolver_preload {{ {1}: {2}, {3}: {4} }}",
        jwt(&operator, &operator, json!({"type": "operator"})),
        system.public_key(),
        jwt(&operator, &system, json!({"type": "account"})),
        games.public_key(),
        jwt(
            &operator,
            &games,
            json!({"type": "account", "limits": limits})
        ),
    ));
    let mut claims = unlimited;
    claims["type"] = "user".into();
    let blocks = [
        ("NATS USER JWT", jwt(&games, &user, claims)),
        ("USER NKEY SEED", user.seed().unwrap()),
    ];
    let block =
        |(name, text)| format!("-----BEGIN {name}-----\n{text}\n------END {name}------\n\n");
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, blocks.map(block).concat()).unwrap();
    assert_forms_a_cluster(|| {
        let mut command = lanternfish(&nats.url());
        command.env("LANTERNFISH__CLUSTER__CREDENTIALS_PATH", file.path());
        command
    });
    assert!(refusal(&mut lanternfish(&nats.url())).contains("authorization"));
}

#[test]
fn tls_checks_both_ends() {
    let [broker, node, stranger] = [(); 3].map(|()| Certificate::generate());
    let nats = Nats::start(&format!(
        "tls {{ cert_file: {:?}, key_file: {:?}, ca_file: {:?}, verify: true, timeout: 20 }}",
        broker.chain_path(),
        broker.key_path(),
        node.chain_path(),
    ));
    let trusting = |ca: &Certificate| {
        let mut command = lanternfish(&format!("tls://localhost:{}", nats.port));
        command.env("LANTERNFISH__CLUSTER__CA_PATH", ca.chain_path());
        command.env("LANTERNFISH__CLUSTER__CERTIFICATE_PATH", node.chain_path());
        command.env("LANTERNFISH__CLUSTER__PRIVATE_KEY_PATH", node.key_path());
        command
    };
    assert_forms_a_cluster(|| trusting(&broker));
    let error = refusal(&mut trusting(&stranger));
    assert!(error.contains("certificate"), "{error}");
}

#[test]
fn a_node_waits_for_a_broker_that_starts_after_it() {
    let mut nats = Nats::start("");
    nats.kill();
    let node = [Serving::start(&mut lanternfish(&nats.url()))];
    find(&node[0].log, "cannot reach NATS");
    assert!(!is_ready(&node[0]));
    nats.restart();
    wait_until_ready(&node);
}
