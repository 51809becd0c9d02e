//! An embedder's own store.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::{fmt, io};

use lanternfish_mio::{Change, Store};
use lanternfish_tests::official::{Player, all_hear_each_other, v3};
use lanternfish_tests::{Setup, TestServer, on_every_driver, wait_until};

#[derive(Default)]
struct Memory {
    records: Mutex<BTreeMap<String, Vec<u8>>>,
    fails: AtomicBool,
}

impl fmt::Display for Memory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("in memory")
    }
}

impl Store for Memory {
    fn load(&self, found: &mut dyn FnMut(&str, &[u8])) -> io::Result<()> {
        (self.records.lock().unwrap().iter()).for_each(|(key, value)| found(key, value));
        Ok(())
    }

    fn write(&self, changes: &[Change]) -> io::Result<()> {
        let mut records = self.records.lock().unwrap();
        if self.fails.load(SeqCst) {
            return Err(io::ErrorKind::StorageFull.into());
        }
        for (key, value) in changes.iter().cloned() {
            match value {
                Some(value) => records.insert(key, value),
                None => records.remove(&key),
            };
        }
        Ok(())
    }
}

fn start(setup: Setup, store: &Arc<Memory>) -> TestServer {
    setup.start_with(|settings| settings.store = Some(store.clone()))
}

fn stop(server: &TestServer) {
    server.shut_down();
    server.wait().unwrap();
}

#[test]
fn a_store_that_hangs_stops_neither_games_nor_a_shutdown() {
    on_every_driver(|setup| {
        let store = Arc::default();
        let server = start(setup, &store);
        let is_healthy = || server.counters().core.store.unwrap().is_healthy;
        let hang = store.records.lock().unwrap();
        let mut players = ["A", "B"].map(|name| Player::join(&server, v3(), name));
        all_hear_each_other(&mut players.each_mut());
        assert!(!is_healthy());
        drop(hang);
        wait_until("the store has caught up", is_healthy);
        stop(&server);

        let server = start(setup, &store);
        let mut players = players.map(|it| Player::reconnect(&server, v3(), &it.seat));
        let _hang = store.records.lock().unwrap();
        let _late = Player::join(&server, v3(), "C");
        all_hear_each_other(&mut players.each_mut());
        stop(&server);
    });
}

#[test]
fn a_spent_connect_token_stays_spent_and_an_expired_one_is_deleted() {
    use base64::prelude::*;
    use ring::signature::{Ed25519KeyPair, KeyPair};
    use serde_json::json;

    let key = Ed25519KeyPair::from_seed_unchecked(&[1; 32]).unwrap();
    let exp = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs() + 300;
    let answer = |server: &TestServer, nonce: &str| {
        let claims = json!({"app_id": "app", "exp": exp, "nonce": nonce}).to_string();
        let signed = format!("sfct_v1.{}", BASE64_URL_SAFE_NO_PAD.encode(claims));
        let signature = BASE64_URL_SAFE_NO_PAD.encode(key.sign(signed.as_bytes()));
        let data = json!({"app_id": "app", "connect_token": format!("{signed}.{signature}")});
        let mut socket = server.websocket("/v2/ws");
        let hello = json!({"type": "Authenticate", "data": data}).to_string();
        socket.send(hello.into()).unwrap();
        socket.read().unwrap().to_string()
    };
    on_every_driver(|setup| {
        let store = Arc::<Memory>::default();
        let start = || {
            setup.start_with(|settings| {
                let public_key = BASE64_STANDARD.encode(key.public_key());
                settings.config.security.connect_token.public_key = Some(public_key);
                settings.store = Some(store.clone());
            })
        };
        let expired = format!("token/{}", "00".repeat(32));
        store
            .write(&[(expired.clone(), Some(b"1".into()))])
            .unwrap();
        store.fails.store(true, SeqCst);
        let server = start();
        assert!(answer(&server, "first").contains("Authenticated"));
        store.fails.store(false, SeqCst);
        wait_until("the spent token has replaced the expired one", || {
            let records = store.records.lock().unwrap();
            records.len() == 1 && !records.contains_key(&expired)
        });
        stop(&server);
        let server = start();
        assert!(answer(&server, "first").contains("used already"));
        assert!(answer(&server, "second").contains("Authenticated"));
    });
}
