use lanternfish_runtime::client::Address;
use lanternfish_runtime::secure::{Fingerprint, Trust};

fn address(text: &str) -> Address {
    text.parse().unwrap()
}

#[test]
fn addresses_mean_what_people_expect() {
    for (typed, relay) in [
        ("127.0.0.1", "udp://127.0.0.1:7777"),
        (" LocalHost:9\n", "udp://localhost:9"),
        ("::1", "udp://[::1]:7777"),
        ("[::1]", "udp://[::1]:7777"),
        ("DTLS://[::1]:9/", "dtls://[::1]:9"),
        ("ws://localhost", "ws://localhost:80/neon"),
        ("https://localhost/game/", "wss://localhost:443/game/neon"),
        ("ws://localhost:9/neon?key=1#top", "ws://localhost:9/neon"),
        ("ws://localhost:9/game/v3/ws", "ws://localhost:9/game/neon"),
    ] {
        assert_eq!(address(typed).resolve_neon().unwrap().to_string(), relay);
    }
    for (typed, rooms) in [
        ("localhost", "ws://localhost:3536/v3/ws"),
        ("http://localhost:9/", "ws://localhost:9/v3/ws"),
        ("wss://localhost/a/v2/ws", "wss://localhost:443/a/v2/ws"),
    ] {
        assert_eq!(address(typed).resolve_rooms().unwrap().to_string(), rooms);
    }
}

#[test]
fn a_bad_address_names_its_fault() {
    for (typed, fault) in [
        ("", "the host"),
        (":7777", "the host"),
        ("ws://ada@localhost", "the host"),
        ("[::1", "the host"),
        ("localhost:", "the port"),
        ("localhost:0", "the port"),
        ("localhost:70000", "the port"),
        ("tcp://localhost", "the scheme"),
        ("ws://localhost/a\r\nCookie:1", "no spaces"),
    ] {
        let error = typed.parse::<Address>().unwrap_err().to_string();
        assert!(error.contains(fault), "{error}");
    }
    assert!(address("udp://localhost").resolve_rooms().is_err());
    assert!(address("localhost/neon").resolve_neon().is_err());
}

#[test]
fn giving_a_trust_never_leaves_a_connection_unencrypted() {
    let trusting = |text| address(text).trusting(Trust::pin(Fingerprint::of(b"")));
    let relay = trusting("localhost").resolve_neon().unwrap();
    let rooms = trusting("localhost").resolve_rooms().unwrap();
    assert!(relay.transport().is_encrypted() && rooms.transport().is_encrypted());
    assert!(trusting("udp://localhost").resolve_neon().is_err());
    assert!(trusting("ws://localhost").resolve_rooms().is_err());
}
