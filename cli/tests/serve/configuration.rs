use std::fs;
use std::path::Path;
use std::process::Command;

use lanternfish_tests::Certificate;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::process::{Serving, find, lanternfish};

const EXAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/lanternfish.toml");

/// A command that prints its settings, and a folder that lasts as long as its file is needed.
fn with_file(name: &str, contents: impl AsRef<[u8]>) -> (Command, TempDir) {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join(name), contents).unwrap();
    let mut command = lanternfish(&["--print-config", "--config", name]);
    command.current_dir(&folder);
    (command, folder)
}

/// The settings, and the log.
fn printed(command: &mut Command) -> (Value, String) {
    let output = command.output().unwrap();
    let log = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success(), "{log}");
    (serde_json::from_slice(&output.stdout).unwrap(), log)
}

#[track_caller]
fn refused(command: &mut Command, names: &[&str]) {
    let output = command.output().unwrap();
    let error = String::from_utf8(output.stderr).unwrap();
    assert!(
        !output.status.success() && error.lines().count() == 1,
        "{error}"
    );
    assert!(names.iter().all(|name| error.contains(name)), "{error}");
}

#[test]
fn the_example_holds_the_defaults_however_it_was_saved() {
    let defaults = printed(&mut lanternfish(&["--print-config"]));
    let example = fs::read_to_string(EXAMPLE).unwrap();
    let windows = format!("\u{feff}{}", example.replace('\n', "\r\n"));
    let utf16 = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for saved in [example.into_bytes(), windows.into_bytes(), utf16] {
        assert_eq!(printed(&mut with_file("a.toml", saved).0), defaults);
    }
}

#[test]
fn the_example_names_every_setting() {
    let only_refused = ["sdk_compatibility", "transport"];
    let example = fs::read_to_string(EXAMPLE).unwrap();
    let (defaults, _) = printed(&mut lanternfish(&["--print-config"]));
    let sections = defaults.as_object().unwrap().values();
    for (key, _) in sections.filter_map(Value::as_object).flatten() {
        let is_named =
            example.contains(&format!("{key} = ")) || example.contains(&format!("{key}]"));
        assert!(is_named || only_refused.contains(&key.as_str()), "{key}");
    }
}

#[test]
fn flags_beat_the_environment_which_beats_the_file() {
    let file = "listen = { udp = 1, http = 'localhost:2', workers = 3 }\nserver.max_rooms = 4";
    let (mut command, _folder) = with_file("a.toml", file);
    command
        .env("LANTERNFISH__LISTEN__UDP", "5")
        .args(["--udp", "[::1]"]);
    command.env("LANTERNFISH__LISTEN__WORKERS", "6");
    command.env("LANTERNFISH__SERVER__ROOM_CODE_PREFIX", "007");
    command.env(
        "LANTERNFISH__SECURITY__TRUSTED_PROXIES",
        r#"["10.0.0.0/8"]"#,
    );
    let (settings, _) = printed(&mut command);
    assert_eq!(settings["listen"]["udp"], "[::1]:7777");
    assert_eq!(settings["listen"]["http"], "127.0.0.1:2");
    assert_eq!(settings["listen"]["workers"], 6);
    assert_eq!(settings["server"]["max_rooms"], 4);
    assert_eq!(settings["server"]["room_code_prefix"], "007");
    assert_eq!(
        settings["security"]["trusted_proxies"],
        json!(["10.0.0.0/8"])
    );
}

#[test]
fn a_signal_fish_file_loads_with_a_warning_and_its_secrets_hidden() {
    let file = json!({
        "port": 4000,
        "server": {"max_roooms": 1, "room_code_prefix": null},
        "logging": {"level": null, "format": "json", "dir": "logs"},
        "security": {
            "require_websocket_auth": true,
            "authorized_apps": [{"app_id": "a", "app_name": "A", "app_secret": "hunter2"}],
            "metrics_auth_token": "hunter2",
        },
        "turn": {"static_auth_secret": "hunter2"},
        "coordination": {},
    });
    let (settings, log) = printed(&mut with_file("config.json", file.to_string()).0);
    assert_eq!(settings["listen"]["http"], "127.0.0.1:4000");
    assert_eq!(settings["security"]["allowed_apps"][0]["app_id"], "a");
    assert!(!format!("{settings}{log}").contains("hunter2"));
    assert_eq!(
        serde_json::from_str::<Value>(&log).unwrap()["level"],
        "WARN"
    );
    for key in ["server.max_roooms", "logging.dir", "coordination"] {
        assert!(log.contains(key), "{log}");
    }
}

#[test]
fn a_bad_file_is_named_with_its_line_or_key() {
    let cases: [(&str, &[u8], &[&str]); 10] = [
        ("a.toml", b"\n[server\n", &["a.toml", "line 2"]),
        (
            "a.toml",
            b"[server]\n\nmax_rooms = 'many'",
            &["line 3", "server.max_rooms"],
        ),
        ("a.toml", b"\n\n# caf\xe9", &["line 3", "UTF-8"]),
        (
            "a.toml",
            b"[security]\nalowed_apps = []",
            &["line 2", "alowed_apps"],
        ),
        (
            "a.toml",
            b"security.app_auth_path = ''",
            &["security.app_auth_path"],
        ),
        ("a.toml", b"server.max_rooms = 0", &["server.max_rooms"]),
        ("a.toml", b"logging.level = 'loud'", &["logging.level"]),
        (
            "a.toml",
            b"security.app_auth_path = 'apps.json'",
            &["apps.json"],
        ),
        (
            "a.conf",
            b"{\n\"listen\": {\"udp\": \"here\"}}",
            &["a.conf", "line 2", "listen.udp"],
        ),
        (
            "a.json",
            b"{\"port\": 1,\n\"port\": 2}",
            &["line 2", "duplicate"],
        ),
    ];
    for (name, contents, names) in cases {
        refused(&mut with_file(name, contents).0, names);
    }
}

#[test]
fn a_bad_flag_or_variable_is_named() {
    let cases: [(&[&str], &[&str]); 7] = [
        (&["--udp", "nowhere"], &["--udp", "nowhere"]),
        (&["--workers", "0"], &["--workers"]),
        (&["--runtime", "smol"], &["--runtime", "tokio"]),
        (&["--cert", "c.pem"], &["--key"]),
        (&["--cert", "c.pem", "--key", "k.pem"], &["c.pem"]),
        (&["--config", "missing.toml"], &["missing.toml"]),
        (
            &["--http", "0.0.0.0"],
            &["--cert", "trusted_proxies", "--allow-plaintext"],
        ),
    ];
    let check = || lanternfish(&["serve", "--validate-config"]);
    for (args, names) in cases {
        refused(check().args(args), names);
    }
    let variable = "LANTERNFISH__SERVER__MAX_ROOMS";
    refused(check().env(variable, "many"), &[variable]);
}

#[test]
fn a_variable_with_single_underscores_is_named() {
    let mut command = lanternfish(&["--print-config"]);
    let mistaken = "LANTERNFISH_RATE_LIMIT_MAX_SIGNALS";
    for variable in [
        mistaken,
        "LANTERNFISH__SERVER__MAX_ROOMS",
        "LANTERNFISH_PORT_3536_TCP",
    ] {
        command.env(variable, "9");
    }
    let (_, log) = printed(&mut command);
    assert!(log.contains(mistaken) && log.lines().count() == 1, "{log}");
}

#[test]
fn validation_finds_what_a_node_of_a_cluster_would_refuse() {
    let check = |settings: &[(&str, &Path)]| {
        let mut command = lanternfish(&["--validate-config", "--nats", "nats://127.0.0.1:9"]);
        for (key, path) in settings {
            command.env(format!("LANTERNFISH__CLUSTER__{key}_PATH"), path);
        }
        command
    };
    let [ours, other] = [(); 2].map(|()| Certificate::generate());
    let (chain, key) = (&*ours.chain_path(), &*ours.key_path());
    refused(&mut check(&[("CREDENTIALS", chain)]), &["cert.pem"]);
    refused(&mut check(&[("CA", key)]), &["key.pem"]);
    let pair = |key| check(&[("CA", chain), ("CERTIFICATE", chain), ("PRIVATE_KEY", key)]);
    let other_key = other.key_path();
    refused(&mut pair(&other_key), &["key.pem"]);
    assert!(pair(key).output().unwrap().status.success());
}

#[test]
fn a_file_given_without_its_flag_is_recognised() {
    for args in [&[EXAMPLE][..], &["-c", EXAMPLE]] {
        refused(&mut lanternfish(args), &["--config", EXAMPLE]);
    }
}

#[test]
fn origins_and_public_addresses_that_could_never_work_are_refused() {
    let cases: [(&str, &[&str], &[&str]); 3] = [
        (
            "security.cors_origins",
            &[
                "'*'",
                "''",
                "'https://A.example:443/, capacitor://localhost, null,'",
            ],
            &[
                "'game.example'",
                "'https://*.example'",
                "'https://a.example/play/'",
                "'https://a.example https://b.example'",
            ],
        ),
        (
            "listen.public_udp_host",
            &["'udp.example'", "'::1'", "'[::1]'"],
            &["''", "'udp.example:7777'", "'udp://udp.example'"],
        ),
        ("listen.public_udp_port", &["1"], &["0"]),
    ];
    for (key, good, bad) in cases {
        let with = |value| with_file("a.toml", format!("{key} = {value}"));
        for value in good {
            printed(&mut with(value).0);
        }
        for value in bad {
            refused(&mut with(value).0, &[key.trim_start_matches("listen.")]);
        }
    }
}

#[test]
fn the_banner_says_how_to_let_others_in_and_a_port_in_use_is_named() {
    let mut first = Serving::start(&mut lanternfish(&[]));
    find(&first.banner, "--udp 0.0.0.0:");
    find(&first.log, "listening");
    for (udp, http) in [(&*first.udp, "0"), ("0", &*first.http)] {
        let taken = if udp == "0" { http } else { udp };
        refused(
            &mut lanternfish(&["--workers", "2", "--udp", udp, "--http", http]),
            &[taken],
        );
    }
    first.child.kill().unwrap();
    assert!(!first.succeeds());
}
