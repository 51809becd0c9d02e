//! This workspace builds Lanternfish with none of its features.

use std::process::Command;

use lanternfish_engine_tests::{Server, run_until};
use lanternfish_mio::crossplay::{ClientConfig, Event, Path, To};
use lanternfish_mio::{Address, Client, Player, Trust, neon};

#[test]
fn an_encrypted_game_is_played_over_websockets() {
    let pem = concat!(env!("CARGO_TARGET_TMPDIR"), "/without_dtls.pem");
    let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test \
                   -addext subjectAltName=IP:127.0.0.1 -keyout /dev/stdout";
    let made = Command::new("openssl").args(request.split(' ')).output();
    std::fs::write(pem, made.unwrap().stdout).unwrap();
    let server = Server::with(&[
        ("SECURITY__TRANSPORT__TLS__ENABLED", "true"),
        ("SECURITY__TRANSPORT__TLS__CERTIFICATE_PATH", pem),
        ("SECURITY__TRANSPORT__TLS__PRIVATE_KEY_PATH", pem),
    ]);
    let address = server.url.parse::<Address>().unwrap();
    let address = address.trusting(Trust::ca_file(pem).unwrap());
    let config = ClientConfig::join_or_create("chess", "ROOM", "Ada");
    let mut players = [(); 2].map(|()| Player::connect(&address, config.clone()).unwrap());
    let mut heard = 0;
    run_until("each has heard the other", || {
        for player in &mut players {
            match player.poll().unwrap() {
                Some(Event::PeerJoined(id)) => player.send_reliable(To::Player(id), b"e4").unwrap(),
                Some(Event::Message { .. }) => heard += 1,
                _ => {}
            }
        }
        heard == 2
    });
    assert_eq!(players[0].path(), Some(Path::WebSocket));

    let client = Client::connect(&address, neon::ClientConfig::new(1, "Ada"));
    let error = client.and_then(|mut client| client.recv()).unwrap_err();
    assert!(error.to_string().contains("feature `dtls`"), "{error}");
}
