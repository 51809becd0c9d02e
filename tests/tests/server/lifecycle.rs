//! Starting, reloading, draining and stopping.

use std::fs;
use std::net::Ipv4Addr;

use lanternfish_core::Event;
use lanternfish_runtime::server::{Error, Settings};
use lanternfish_tests::{Certificate, PATIENCE, TestServer, on_every_driver};
use serde_json::json;

use crate::peers::{GAME, Neon, Player, upgrade};

#[test]
fn a_port_that_another_server_holds_stops_the_start() {
    on_every_driver(|setup| {
        let first = setup.start();
        let udp = setup.try_start(|settings| settings.udp = first.udp_addr());
        let tcp = setup.try_start(|settings| settings.http = first.http_addr());
        for (outcome, port) in [
            (udp, format!("UDP {}", first.udp_addr())),
            (tcp, format!("TCP {}", first.http_addr())),
        ] {
            assert!(outcome.err().unwrap().to_string().contains(&port));
        }
    });
}

#[test]
fn http_off_loopback_needs_a_certificate_a_proxy_or_consent() {
    let mut open = Settings::default();
    open.http.set_ip(Ipv4Addr::UNSPECIFIED.into());
    assert!(matches!(open.check(), Err(Error::Plaintext(_))));
    let mut covered = [open.clone(), open.clone(), open];
    covered[0].identity = Some(Certificate::generate().identity());
    covered[1].config.security.trusted_proxies = vec!["10.0.0.1".to_owned().try_into().unwrap()];
    covered[2].allow_plaintext = true;
    covered
        .iter()
        .for_each(|settings| settings.check().unwrap());
}

fn authenticate(server: &TestServer, app: &str) -> (Player, bool) {
    let mut player = Player(server.websocket("/v3/ws"));
    player.send("Authenticate", json!({"app_id": app}));
    let accepted = player.next()["type"] == "Authenticated";
    (player, accepted)
}

#[test]
fn a_reload_changes_everything_or_nothing_and_drops_nobody() {
    on_every_driver(|setup| {
        let (certificate, apps) = (
            Certificate::generate(),
            tempfile::NamedTempFile::new().unwrap(),
        );
        let allow = |app| {
            let file = json!({"apps": [{"app_id": app, "app_name": app}]});
            fs::write(&apps, format!("\u{feff}{file}")).unwrap();
        };
        allow("old");
        let mut config = Default::default();
        let server = setup.start_with(|settings| {
            certificate.install(settings);
            settings.allow_plaintext = true;
            settings.config.security.app_auth_path = Some(apps.path().into());
            config = settings.config.clone();
        });
        let (before, (mut player, _)) = (server.fingerprint(), authenticate(&server, "old"));

        allow("new");
        fs::write(certificate.key_path(), "not a key").unwrap();
        let error = server.reload(config.clone()).unwrap_err();
        assert!(error.to_string().contains("key.pem"), "{error}");
        assert!(!authenticate(&server, "new").1 && server.fingerprint() == before);

        certificate.renew();
        server.reload(config).unwrap();
        assert!(authenticate(&server, "new").1 && !authenticate(&server, "old").1);
        assert_eq!(
            server.fingerprint(),
            Some(certificate.identity().fingerprint())
        );
        player.send("Ping", json!(null));
        player.expect("Pong");
    });
}

#[test]
fn a_drain_lets_games_finish_and_admits_only_those_who_may_be_resuming() {
    on_every_driver(|setup| {
        let server = setup.start_with(|settings| settings.config.server.drain_grace_secs = 3600);
        let [mut a, mut b] = ["a", "b"].map(|name| Player::join(&server, name));
        let mut host = Neon::host(server.udp_addr());
        server.drain();
        assert_eq!(server.get("/readyz").body, "draining");
        assert_eq!(server.get("/health").status, 200);
        for (path, status) in [
            ("/v3/ws", 503),
            ("/v3/ws?not=crossplay", 503),
            ("/v2/ws?crossplay", 503),
            ("/v3/ws?a=b&crossplay=1", 101),
            ("/neon", 101),
        ] {
            assert_eq!(server.request(&upgrade(path, "")).status, status, "{path}");
        }
        assert_eq!(
            server.request("OPTIONS /readyz HTTP/1.0\r\n\r\n").status,
            503
        );
        let origin = "http://localhost:5173";
        let probe = server.request(&upgrade("/readyz", &format!("Origin: {origin}\r\n")));
        let granted = probe.header("access-control-allow-origin");
        assert_eq!((probe.status, granted), (503, Some("*")));
        b.expect("GoingAway");
        a.play(json!("on"));
        assert_eq!(b.expect("GameData")["data"], "on");
        drop((a, b));
        host.send(GAME, 1, b"on");
        assert_eq!(host.receive(), b"on");
        host.send(0x0d, 0, b"");
        server.wait().unwrap();
    });
}

#[test]
fn at_the_end_of_a_drain_or_on_shutdown_everyone_is_told() {
    on_every_driver(|setup| {
        for stop in [
            lanternfish_mio::Handle::drain,
            lanternfish_mio::Handle::shut_down,
        ] {
            let server = setup.start_with(|settings| settings.config.server.drain_grace_secs = 1);
            let players = ["a", "b", "c"].map(|name| Player::join(&server, name));
            let mut host = Neon::host(server.udp_addr());
            let mut client = host.admit(server.udp_addr(), 2);
            stop(&server);
            client.expect(0x0d);
            for mut player in players {
                assert_eq!(player.close_code(), Some(4000));
            }
            server.wait().unwrap();
        }
    });
}

#[test]
fn events_arrive_in_order_and_end_with_the_server() {
    on_every_driver(|setup| {
        let server = setup.start();
        let mut events = server.events();
        let _host = Neon::host(server.udp_addr());
        drop(Player::join(&server, "p"));
        assert!(matches!(events.poll(PATIENCE), Some(Event::Neon(_))));
        assert!(matches!(events.next(), Some(Event::Rooms(_))));
        server.shut_down();
        assert!(events.count() > 0);
    });
}

#[test]
fn a_server_whose_runtime_is_dropped_says_so() {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let mut settings = Settings::default();
    settings.udp.set_port(0);
    settings.http.set_port(0);
    let server = runtime.block_on(async { lanternfish_tokio::spawn(settings).unwrap() });
    drop(runtime);
    assert!(matches!(server.wait(), Err(Error::Aborted)));
}
