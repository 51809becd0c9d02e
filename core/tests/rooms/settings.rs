use lanternfish_core::Config;
use serde_json::json;

use crate::world::config;

#[test]
fn a_setting_that_cannot_be_used_is_named() {
    for (key, settings) in [
        (
            "server.default_max_players",
            json!({"protocol": {"max_players_limit": 4}}),
        ),
        (
            "server.room_code_prefix",
            json!({"server": {"room_code_prefix": "ABCDEF"}}),
        ),
        (
            "websocket.auth_timeout_secs",
            json!({"websocket": {"auth_timeout_secs": 1}}),
        ),
        (
            "turn.static_auth_secret",
            json!({"turn": {"enabled": true, "urls": ["turn:t"]}}),
        ),
        (
            "turn.stun_urls",
            json!({"turn": {"stun_urls": ["stun.example:3478"]}}),
        ),
        (
            "security.connect_token.public_key",
            json!({"security": {"connect_token": {"required": true}}}),
        ),
        (
            "security.connect_token.public_key",
            json!({"security": {"connect_token": {"public_key": "AAAA"}}}),
        ),
        (
            "security.allowed_apps",
            json!({"security": {"allowed_apps": [{"app_id": "a"}, {"app_id": "a"}]}}),
        ),
        (
            "security.transport.token_binding",
            json!({"security": {"transport": {"token_binding": {"enabled": true}}}}),
        ),
        (
            "security.transport.tls.client_auth",
            json!({"security": {"transport": {"tls": {"client_auth": "require"}}}}),
        ),
        (
            "protocol.sdk_compatibility.enforce",
            json!({"protocol": {"sdk_compatibility": {"enforce": true}}}),
        ),
    ] {
        assert_eq!(config(settings).validate().unwrap_err().key, key);
    }
}

#[test]
fn unknown_keys_are_listed_or_under_security_refused() {
    let given = json!({
        "logging": {"level": "info"},
        "server": {"max_rooms": 5, "max_romos": 5},
        "session": {"game_topology_mappings": {"demo": "host"}},
        "websocket": {"enable_batching": true},
        "security": {"require_websocket_auth": true, "authorized_apps": [{"app_id": "a", "app_secret": "s"}]},
    });
    let loaded = config(given.clone());
    assert_eq!(
        loaded.keys_without_effect(&given),
        ["logging", "server.max_romos", "websocket.enable_batching"]
    );
    assert!(loaded.requires_authentication());
    assert!(serde_json::from_value::<Config>(json!({"security": {"alowed_apps": []}})).is_err());
}

#[test]
fn secrets_are_neither_printed_nor_serialised() {
    let loaded = config(json!({
        "security": {"metrics_auth_token": "hunter2", "allowed_apps": [{"app_id": "a", "app_secret": "hunter2"}]},
        "turn": {"static_auth_secret": "hunter2"},
        "session": {"ice_servers": [{"urls": ["turn:t"], "username": "u", "credential": "hunter2"}]},
    }));
    assert!(!format!("{loaded:?} {}", json!(loaded)).contains("hunter2"));
}

#[test]
fn trusted_proxies_are_addresses_or_networks() {
    let proxies = config(json!({"security": {"trusted_proxies": ["10.0.0.0/8", "::1"]}}))
        .security
        .trusted_proxies;
    let trusts = |ip: &str| {
        proxies
            .iter()
            .any(|proxy| proxy.contains(ip.parse().unwrap()))
    };
    assert_eq!(
        ["10.1.2.3", "::ffff:10.1.2.3", "::1", "11.0.0.1"].map(trusts),
        [true, true, true, false]
    );
}

#[test]
fn a_reload_never_opens_a_closed_server() {
    let mut running = config(json!({"security": {"allowed_apps": [{"app_id": "a"}]}}));
    running.reload_from(config(json!({"server": {"max_rooms": 1}})));
    assert!(running.security.allowed_apps.is_empty() && running.requires_authentication());
    assert_eq!(running.server.max_rooms, 100_000);
}
