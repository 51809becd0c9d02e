//! Who may call, over what, and what bad input gets.

use std::io::{Read, Write};
use std::net::TcpStream;

use lanternfish_tests::{Certificate, Reply, Serving};
use serde_json::{Value, json};

use crate::support::*;

#[test]
fn the_api_is_off_without_a_token_and_takes_no_other() {
    let off = Serving::start(lanternfish().env_remove("LANTERNFISH__SECURITY__API_TOKEN"));
    let reply = send(&off.http, &request("GET /api/rooms", TOKEN, ""));
    assert!(reply.status == 404 && reply.body.contains("security.api_token"));

    let variable = "LANTERNFISH__SECURITY__METRICS_AUTH_TOKEN";
    let server = Serving::start(lanternfish().env(variable, "metrics"));
    for token in ["metrics", "", &TOKEN[1..]] {
        let create = request("POST /api/rooms", token, r#"{"game": "coop"}"#);
        assert_eq!(send(&server.http, &create).status, 401);
    }
    assert_eq!(get(&server, "rooms"), json!({"rooms": [], "next": null}));
}

#[test]
fn bad_settings_are_named() {
    let url = ("WEBHOOKS__URL", "http://127.0.0.1:1/");
    for (variables, key) in [
        (
            &[("SECURITY__API_TOKEN", "short")][..],
            "security.api_token",
        ),
        (
            &[("SECURITY__METRICS_AUTH_TOKEN", TOKEN)],
            "security.api_token",
        ),
        (&[url], "webhooks.secret"),
        (&[url, ("WEBHOOKS__SECRET", "hunter2")], "webhooks.secret"),
        (
            &[
                ("WEBHOOKS__URL", "localhost/hook"),
                ("WEBHOOKS__SECRET", SECRET),
            ],
            "webhooks.url",
        ),
    ] {
        let variables = variables
            .iter()
            .map(|(key, value)| (format!("LANTERNFISH__{key}"), value));
        let output = lanternfish()
            .arg("--validate-config")
            .envs(variables)
            .output()
            .unwrap();
        assert!(
            String::from_utf8(output.stderr).unwrap().contains(key),
            "{key}"
        );
        assert!(!output.status.success());
    }
}

#[test]
fn with_a_certificate_only_https_is_served() {
    const CLIENT: &str = r#"
import json, ssl, sys, urllib.request
body = json.dumps({"game": "coop", "properties": {"map": "x" * 16000}}) + " " * 200000
request = urllib.request.Request(sys.argv[1], body.encode(), {"Authorization": "Bearer " + sys.argv[2]})
context = ssl.create_default_context(cafile=sys.argv[3])
context.verify_flags = 0
assert len(json.load(urllib.request.urlopen(request, context=context))["properties"]["map"]) == 16000
"#;
    let certificate = Certificate::generate();
    for runtime in ["mio", "tokio"] {
        let mut command = lanternfish();
        command
            .args(["--runtime", runtime, "--cert"])
            .arg(certificate.chain_path());
        let server = Serving::start(command.arg("--key").arg(certificate.key_path()));
        for line in ["POST /api/rooms", "GET /api/openapi.json"] {
            assert_eq!(send(&server.http, &request(line, TOKEN, "{}")).status, 403);
        }
        let url = format!("https://{}/api/rooms", server.http);
        let mut client = python();
        client
            .args(["-c", CLIENT, &url, TOKEN])
            .arg(certificate.chain_path());
        assert!(client.status().unwrap().success());
    }
}

#[test]
fn bad_input_names_its_field() {
    let server = Serving::start(&mut lanternfish());
    api(
        &server,
        "POST /api/rooms",
        json!({"game": "coop", "code": "A"}),
        201,
    );
    let long = "x".repeat(20_000);
    for (field, value, status) in [
        ("game", Value::Null, 400),
        ("game", json!("a/b"), 422),
        ("code", json!("?"), 422),
        ("maxPlayers", json!("4"), 400),
        ("maxPlayers", json!(0), 422),
        ("max_players", json!(4), 400),
        ("users", json!([""]), 422),
        ("properties", json!({"map": long}), 422),
        ("emptyTimeout", json!(0), 422),
    ] {
        let mut body = json!({"game": "coop"});
        body[field] = value;
        assert_eq!(
            api(&server, "POST /api/rooms", body, status)["field"],
            field
        );
    }
    for (line, body, status, field) in [
        ("GET /api/rooms?limit=0", Value::Null, 422, "limit"),
        ("GET /api/rooms?cursor=next", Value::Null, 400, "cursor"),
        (
            "GET /api/rooms?match=%7B%22a%22:null%7D",
            Value::Null,
            422,
            "match",
        ),
        ("GET /api/sessions/seven", Value::Null, 400, "id"),
        (
            "PUT /api/bans/addresses/example",
            Value::Null,
            400,
            "address",
        ),
        (
            "PUT /api/bans/users/eve",
            json!({"reason": long}),
            422,
            "reason",
        ),
        (
            "POST /api/rooms/coop/A/kick",
            json!({"player": "Ann"}),
            400,
            "player",
        ),
        (
            "PATCH /api/rooms/coop/A",
            json!({"listed": [""]}),
            422,
            "listed",
        ),
    ] {
        assert_eq!(api(&server, line, body, status)["field"], field);
    }
    for (body, status) in [
        ("{".into(), 400),
        ("[".repeat(9999), 400),
        (" ".repeat(2 << 20), 413),
    ] {
        assert_eq!(
            send(&server.http, &request("POST /api/rooms", TOKEN, &body)).status,
            status
        );
    }
}

#[test]
fn a_body_may_be_chunked_awaited_and_start_with_a_byte_order_mark() {
    let server = Serving::start(&mut lanternfish());
    let mut stream = TcpStream::connect(&server.http).unwrap();
    let headers = "Transfer-Encoding: chunked\r\nExpect: 100-continue";
    let head = request("POST /api/rooms/", TOKEN, "").replace("Content-Length: 0", headers);
    stream.write_all(head.as_bytes()).unwrap();
    let mut interim = [0; 25];
    stream.read_exact(&mut interim).unwrap();
    assert_eq!(&interim, b"HTTP/1.1 100 Continue\r\n\r\n");
    for chunk in ["\u{feff}{\"game\":", "\"coop\"}", ""] {
        write!(stream, "{:x}\r\n{chunk}\r\n", chunk.len()).unwrap();
    }
    assert_eq!(Reply::read(&mut stream).status, 201);
}
