//! What is believed of a proxy.

use std::sync::Arc;

use lanternfish_runtime::http::{self, Client, StatusCode};
use lanternfish_runtime::server::Settings;
use lanternfish_tests::on_every_driver;

use crate::peers::{opened_with, upgrade};

fn trust(settings: &mut Settings, proxies: &[&str]) {
    let proxies = proxies.iter().map(|it| it.to_string().try_into().unwrap());
    settings.config.security.trusted_proxies = proxies.collect();
}

#[test]
fn forwarded_headers_count_only_as_far_as_proxies_are_trusted() {
    let all = "X-Forwarded-For: 192.0.2.1\r\nX-Forwarded-Proto: HTTPS\r\nX-Forwarded-Host: a:1\r\n";
    let chain = "X-Forwarded-For: 192.0.2.66, [2001:db8::1]:443\r\nx-forwarded-for: 10.1.1.1\r\n";
    let trusted = &["127.0.0.1", "10.0.0.0/8"][..];
    let cases = [
        (&["10.0.0.0/8"][..], all, "127.0.0.1 game.example false"),
        (trusted, all, "192.0.2.1 a:1 true"),
        (trusted, chain, "2001:db8::1 game.example false"),
        (
            trusted,
            "X-Forwarded-For: 192.0.2.66, unknown\r\n",
            "127.0.0.1 game.example false",
        ),
    ];
    on_every_driver(|setup| {
        for (proxies, headers, expected) in cases {
            let server = setup.start_with(|settings| {
                trust(settings, proxies);
                settings.routes = Some(Arc::new(|request, _| {
                    let client = request.extensions().get::<Client>()?;
                    let dialled = client.dialled.as_ref()?;
                    let seen = format!("{} {dialled} {}", client.address, client.encrypted);
                    Some(http::text(StatusCode::OK, seen))
                }));
            });
            assert_eq!(server.request(&upgrade("/who", headers)).body, expected);
        }
    });
}

#[test]
fn limits_apply_to_the_forwarded_address() {
    on_every_driver(|setup| {
        let server = setup.start_with(|settings| {
            trust(settings, &["127.0.0.1"]);
            settings.config.security.max_connections_per_ip = 1;
        });
        let from = |ip| {
            opened_with(
                &server,
                upgrade("/v3/ws", &format!("X-Forwarded-For: {ip}\r\n")),
            )
        };
        let _seated = [from("192.0.2.1"), from("192.0.2.2")];
        let refusal = from("192.0.2.1").expect("Error");
        assert_eq!(refusal["error_code"], "TOO_MANY_CONNECTIONS");
        assert_eq!(server.counters().core.rooms.connections, 2);
    });
}
