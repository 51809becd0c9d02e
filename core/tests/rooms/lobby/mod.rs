//! Users, properties, lists, matches and rematches.

mod backend;
mod host;
mod lists;
mod matching;
mod moving;
mod operator;
mod properties;
mod users;

use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use lanternfish_core::ConnId;
use serde_json::{Value, json};

use crate::world::{Player, World, with};

fn member() -> Value {
    json!({"app_id": "app", "protocol_version": 3, "requested_capabilities": ["crossplay"]})
}

/// A `JoinRoom` with these `member_options`, and no code.
fn create(options: Value) -> Value {
    json!({"game_name": "coop-1.2.0", "player_name": "P", "member_options": options})
}

fn by_code(code: &str, options: Value) -> Value {
    with(create(options), json!({ "room_code": code }))
}

fn sized(seats: u8, options: Value) -> Value {
    with(create(options), json!({ "max_players": seats }))
}

/// The code and the text of a refusal.
#[derive(Debug, PartialEq)]
struct Refused(String, String);

impl Refused {
    fn of(data: &Value) -> Self {
        let text = |key: &str| data[key].as_str().unwrap().to_owned();
        Self(text("error_code"), text("reason"))
    }
}

#[track_caller]
fn assert_refused<T>(outcome: Result<T, Refused>, code: &str, words: &str) {
    let Err(refused) = outcome else {
        panic!("not refused with {code}")
    };
    assert!(
        refused.0 == code && refused.1.contains(words),
        "{refused:?}"
    );
}

/// The steps of these tests.
trait Lobby {
    fn enter_as(&mut self, hello: Value, join: Value) -> Result<Player, Refused>;
    fn request_of(&mut self, player: &Player, request: Value) -> Result<(), Refused>;
    fn page(&mut self, request: Value) -> Result<Value, Refused>;
    /// Lets time pass while these members' games run.
    fn play(&mut self, secs: u64, players: &[&Player]);
    /// The `data` of each message of this kind in the inbox.
    fn all(&self, conn: ConnId, kind: &str) -> Vec<Value>;

    fn try_enter(&mut self, join: Value) -> Result<Player, Refused> {
        self.enter_as(member(), join)
    }

    #[track_caller]
    fn enter(&mut self, join: Value) -> Player {
        self.try_enter(join).unwrap()
    }

    /// The codes on the first page.
    fn codes(&mut self, request: Value) -> Vec<String> {
        let page = self.page(request).unwrap();
        let rooms = page["rooms"].as_array().unwrap().iter();
        rooms
            .map(|room| room["code"].as_str().unwrap().into())
            .collect()
    }
}

impl Lobby for World {
    fn enter_as(&mut self, hello: Value, join: Value) -> Result<Player, Refused> {
        let conn = self.connect(hello);
        self.send(conn, "JoinRoom", join);
        let mut answer = self.sockets[conn.0 as usize].inbox[0].json();
        match answer["type"] == "RoomJoined" {
            true => Ok(Player {
                conn,
                snapshot: answer["data"].take(),
            }),
            false => Err(Refused::of(&answer["data"])),
        }
    }

    fn request_of(&mut self, player: &Player, request: Value) -> Result<(), Refused> {
        // Ids need only rise.
        static NEXT: AtomicU32 = AtomicU32::new(1);
        let id = NEXT.fetch_add(1, Ordering::Relaxed);
        self.send(
            player.conn,
            "Request",
            json!({"id": id, "request": request}),
        );
        let response = self.all(player.conn, "Response").pop().unwrap();
        assert_eq!(response["id"], id);
        response
            .get("error_code")
            .map_or(Ok(()), |_| Err(Refused::of(&response)))
    }

    fn page(&mut self, request: Value) -> Result<Value, Refused> {
        let conn = self.connect(member());
        self.send(
            conn,
            "ListRooms",
            with(json!({"id": 7, "game_name": "coop-1.2.0"}), request),
        );
        let mut answer = self.take(conn)[0].json();
        self.close(conn, lanternfish_core::Closure::Clean);
        assert_eq!(answer["data"]["id"], 7, "{answer}");
        match answer["type"] == "RoomList" {
            true => Ok(answer["data"].take()),
            false => Err(Refused::of(&answer["data"])),
        }
    }

    fn play(&mut self, secs: u64, players: &[&Player]) {
        for id in 0..secs {
            self.advance(Duration::from_secs(1));
            for player in players {
                self.send(player.conn, "Heartbeat", json!({ "id": id }));
            }
        }
    }

    fn all(&self, conn: ConnId, kind: &str) -> Vec<Value> {
        let inbox = self.sockets[conn.0 as usize].inbox.iter();
        let texts = inbox.filter(|sent| sent.kind().split(' ').next() == Some(kind));
        texts.map(|sent| sent.json()["data"].take()).collect()
    }
}

/// Asserts that these kinds are among those in the inbox, in this order. It empties the inbox.
#[track_caller]
fn assert_order(world: &mut World, player: &Player, expected: &[&str]) {
    let mut kinds = world.kinds(player.conn);
    kinds.retain(|kind| expected.contains(&kind.as_str()));
    assert_eq!(kinds, expected);
}
