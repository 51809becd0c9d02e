//! The protocol's six invariants, over random capabilities, joins, departures and reconnects. The
//! checks use only what clients sent and were sent.

use std::collections::BTreeSet;

use lanternfish_core::{Closure, ConnId, Frame, Route};
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::round_trip::seeded;
use crate::world::{Player, Sent, World, seat};

const PLAN_KINDS: [[&str; 2]; 4] = [
    ["mesh", "webrtc"],
    ["host", "webrtc"],
    ["host", "direct"],
    ["relay", "relay"],
];
const SIGNAL: &str = r#"{"z": 1.50, "Offer": "\u0041"}"#;

#[derive(Clone, Debug)]
struct Abilities {
    v3: bool,
    names: Vec<&'static str>,
    crossplay: bool,
    listens: bool,
}

impl Abilities {
    fn support(&self, kind: [&str; 2]) -> bool {
        kind.iter()
            .all(|name| *name == "relay" || self.v3 && self.names.contains(name))
    }
}

#[derive(Clone, Debug)]
enum Step {
    Join(Abilities, bool),
    Return(usize, Abilities),
    Leave(usize),
    Lose(usize),
    Start(usize),
    Data(usize),
    Signal(usize, usize),
    Wait(u64),
    Intrude,
}

fn step() -> impl Strategy<Value = Step> {
    let often = || prop::bool::weighted(0.88);
    let abilities = || {
        (
            often(),
            [prop::bool::weighted(0.7), often(), often(), often()],
            any::<(bool, bool)>(),
        )
            .prop_map(|(v3, has, (crossplay, listens))| {
                let names = ["mesh", "host", "webrtc", "direct"].into_iter().zip(has);
                Abilities {
                    v3,
                    names: names
                        .filter_map(|(name, has)| has.then_some(name))
                        .collect(),
                    crossplay,
                    listens,
                }
            })
    };
    let who = || 0..60_usize;
    prop_oneof![
        6 => (abilities(), often()).prop_map(|(abilities, room)| Step::Join(abilities, room)),
        3 => (who(), abilities()).prop_map(|(who, abilities)| Step::Return(who, abilities)),
        1 => who().prop_map(Step::Leave),
        2 => who().prop_map(Step::Lose),
        1 => who().prop_map(Step::Start),
        1 => who().prop_map(Step::Data),
        2 => (who(), who()).prop_map(|(from, to)| Step::Signal(from, to)),
        1 => (0..100_u64).prop_map(Step::Wait),
        1 => Just(Step::Intrude),
    ]
}

/// A player as it sees itself.
struct Seen {
    player: Player,
    abilities: Abilities,
    seated: bool,
    roster: BTreeSet<String>,
    plan: Option<Value>,
    /// What the latest step brought it.
    inbox: Vec<Sent>,
}

struct Run {
    world: World,
    seen: Vec<Seen>,
    started: BTreeSet<String>,
}

impl Run {
    fn enter(&mut self, abilities: Abilities, kind: &str, request: Value) -> Option<usize> {
        let conn = self.world.connect(json!({
            "app_id": "app",
            "protocol_version": 2 + u8::from(abilities.v3),
            "supported_transports": abilities.names,
            "supported_topologies": abilities.names,
            "requested_capabilities": Vec::from_iter(abilities.crossplay.then_some("crossplay")),
        }));
        self.world.send(conn, kind, request);
        let snapshot = self.world.sockets[conn.0 as usize].inbox[0].json()["data"].take();
        snapshot.get("player_id")?;
        if abilities.listens {
            self.world.send(
                conn,
                "ProvideConnectionInfo",
                json!({"connection_info": {"type": "direct", "host": "192.0.2.9", "port": 1}}),
            );
        }
        self.seen
            .retain(|old| old.player.id() != &snapshot["player_id"]);
        self.seen.push(Seen {
            player: Player { conn, snapshot },
            abilities,
            seated: true,
            roster: BTreeSet::new(),
            plan: None,
            inbox: Vec::new(),
        });
        self.observe();
        Some(self.seen.len() - 1)
    }

    fn seated(&self, who: usize) -> Option<usize> {
        let seated: Vec<_> = (0..self.seen.len())
            .filter(|&index| self.seen[index].seated)
            .collect();
        seated.get(who % seated.len().max(1)).copied()
    }

    fn room_of(&self, index: usize) -> Vec<&Seen> {
        let room = &self.seen[index].player.snapshot["room_id"];
        self.seen
            .iter()
            .filter(|seen| seen.seated && seen.player.snapshot["room_id"] == *room)
            .collect()
    }

    fn conn(&self, index: usize) -> ConnId {
        self.seen[index].player.conn
    }

    fn run(&mut self, step: Step) -> Option<()> {
        match step {
            Step::Join(abilities, first) => {
                let name = format!("P{}", self.world.sockets.len());
                let index = self.enter(
                    abilities,
                    "JoinRoom",
                    seat(if first { "ROOM01" } else { "ROOM02" }, &name),
                )?;
                self.check_everyone_is_replanned(index);
            }
            Step::Return(who, abilities) => {
                let credentials = self
                    .seen
                    .get(who % self.seen.len().max(1))?
                    .player
                    .credentials();
                let index = self.enter(abilities, "Reconnect", credentials)?;
                self.check_everyone_is_replanned(index);
            }
            Step::Leave(who) | Step::Lose(who) => {
                let index = self.seated(who)?;
                self.seen[index].seated = false;
                match step {
                    Step::Leave(_) => self.world.send(self.conn(index), "LeaveRoom", Value::Null),
                    // A member that loses its socket is still in the room.
                    _ if self.seen[index].abilities.crossplay => {
                        self.world.close(self.conn(index), Closure::Clean)
                    }
                    _ => self.world.close(self.conn(index), Closure::Lost),
                }
                self.observe();
            }
            Step::Start(who) => self.start(self.seated(who)?),
            Step::Data(who) => self.relay(self.seated(who)?),
            Step::Signal(from, to) => self.signal(self.seated(from)?, self.seated(to)?),
            Step::Wait(secs) => {
                for _ in 0..secs.div_ceil(20) {
                    self.world.wait(secs.min(20));
                    for seen in self.seen.iter().filter(|seen| seen.seated) {
                        self.world.send(seen.player.conn, "Ping", Value::Null);
                    }
                }
                self.observe();
            }
            Step::Intrude => {
                // Integrity: nothing is done for a connection that has not authenticated.
                let conn = self.world.open(Route::RoomsV3);
                assert_eq!(
                    self.world.ask(conn, "JoinRoom", seat("ROOM01", "X")),
                    ["Error MISSING_APP_ID", "close 1008"]
                );
                self.observe();
                assert!(self.seen.iter().all(|seen| seen.inbox.is_empty()));
            }
        }
        Some(())
    }

    /// Two axes: the plan is the first kind that all players advertised.
    fn start(&mut self, index: usize) {
        if !self
            .started
            .insert(self.seen[index].player.snapshot["room_id"].to_string())
        {
            return;
        }
        let conns: Vec<_> = self
            .room_of(index)
            .iter()
            .map(|seen| seen.player.conn)
            .collect();
        for kind in ["PlayerReady", "StartGame"] {
            conns
                .iter()
                .for_each(|&conn| self.world.send(conn, kind, Value::Null));
        }
        self.observe();
        let room = self.room_of(index);
        let fits = |kind: &[&str; 2]| {
            room.iter().all(|seen| seen.abilities.support(*kind))
                && (kind[1] != "direct" || room.iter().any(|seen| seen.abilities.listens))
        };
        let expected = PLAN_KINDS.into_iter().find(fits).unwrap();
        for seen in &room {
            assert_eq!(
                seen.plan.as_ref().map(kind_of),
                seen.abilities.v3.then_some(expected)
            );
        }
    }

    /// The relay is the floor: under any plan, data reaches the room and nobody else.
    fn relay(&mut self, from: usize) {
        self.world
            .send(self.conn(from), "GameData", json!({"data": "move"}));
        self.observe();
        let room: Vec<_> = self
            .room_of(from)
            .iter()
            .map(|seen| seen.player.conn)
            .collect();
        for (index, seen) in self.seen.iter().enumerate() {
            let senders: Vec<_> = seen
                .inbox
                .iter()
                .map(|sent| sent.json()["data"]["from_player"].take())
                .collect();
            let hears = index != from && room.contains(&seen.player.conn);
            assert_eq!(
                senders,
                Vec::from_iter(hears.then(|| self.seen[from].player.id().clone()))
            );
        }
    }

    /// Signals are opaque, and reach only their target, in the same room and over a planned link.
    fn signal(&mut self, from: usize, to: usize) {
        let target = self.seen[to].player.id().clone();
        let text = format!(r#"{{"type":"Signal","data":{{"to":{target},"signal":{SIGNAL}}}}}"#);
        self.world.frame(self.conn(from), Frame::Text(&text));
        self.observe();
        let [sender, receiver] = [from, to].map(|index| &self.seen[index]);
        let is_allowed = from != to
            && sender.roster.contains(&target.to_string())
            && [sender, receiver]
                .iter()
                .all(|seen| seen.abilities.support(["relay", "webrtc"]))
            && sender.plan.as_ref().is_none_or(|plan| {
                plan["transport"] == "webrtc" && link_to(plan, &target).is_some()
            });
        for (index, seen) in self.seen.iter().enumerate() {
            let got = seen
                .inbox
                .iter()
                .any(|sent| matches!(sent, Sent::Text(text) if text.contains(SIGNAL)));
            assert_eq!(got, is_allowed && index == to);
        }
        assert_eq!(sender.inbox.is_empty(), is_allowed);
    }

    fn check_everyone_is_replanned(&self, newcomer: usize) {
        let running = self
            .started
            .contains(&self.seen[newcomer].player.snapshot["room_id"].to_string());
        for seen in self.room_of(newcomer) {
            assert_eq!(
                seen.inbox.iter().any(|sent| sent.kind() == "SessionPlan"),
                running && seen.abilities.v3
            );
        }
    }

    fn observe(&mut self) {
        for seen in &mut self.seen {
            seen.inbox = self.world.take(seen.player.conn);
            for sent in seen.inbox.clone() {
                seen.take(&sent);
            }
        }
        for (index, seen) in self.seen.iter().enumerate().filter(|(_, seen)| seen.seated) {
            let room = self.room_of(index);
            assert_eq!(
                seen.roster,
                room.iter()
                    .map(|seen| seen.player.id().to_string())
                    .collect()
            );
            room.iter()
                .filter(|other| other.player.conn != seen.player.conn)
                .for_each(|other| check_pair(seen, other));
        }
    }
}

impl Seen {
    fn take(&mut self, sent: &Sent) {
        let message = sent.json();
        let data = &message["data"];
        if !self.abilities.v3 {
            check_is_v2(&message);
        }
        match sent.kind().as_str() {
            "RoomJoined" | "Reconnected" => {
                self.roster = data["current_players"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .map(|player| player["id"].to_string())
                    .collect()
            }
            "PlayerJoined" => assert!(self.roster.insert(data["player"]["id"].to_string())),
            "PlayerLeft" => assert!(self.roster.remove(&data["player_id"].to_string())),
            "RelayTicket" | "RelayRoster" => assert!(self.abilities.crossplay),
            "SessionPlan" => {
                assert_eq!(data["fallback"], "relay");
                assert!(
                    data["peers"]
                        .as_array()
                        .unwrap()
                        .iter()
                        .all(|peer| self.roster.contains(&peer["player_id"].to_string()))
                );
                // Integrity: credentials are minted for this player, and only for WebRTC.
                let is_mine = data["ice_servers"][0]["username"]
                    .as_str()
                    .map(|name| name.ends_with(self.player.id().as_str().unwrap()));
                assert_eq!(
                    is_mine,
                    (data["transport"] == "webrtc" && self.abilities.support(kind_of(data)))
                        .then_some(true)
                );
                if let Some(old) = self.plan.replace(data.clone()) {
                    assert_ne!(old["generation"], data["generation"]);
                    assert!([kind_of(&old), PLAN_KINDS[3]].contains(&kind_of(data)));
                }
            }
            _ => {}
        }
    }
}

fn kind_of(plan: &Value) -> [&str; 2] {
    ["topology", "transport"].map(|axis| plan[axis].as_str().unwrap())
}

fn link_to<'a>(plan: &'a Value, id: &Value) -> Option<&'a Value> {
    plan["peers"]
        .as_array()
        .unwrap()
        .iter()
        .find(|peer| peer["player_id"] == *id)
}

/// One offerer for each pair: the lower id in a mesh, and the client in a star.
fn check_pair(me: &Seen, other: &Seen) {
    let Some(plan) = &me.plan else { return };
    let (my_id, other_id, kind) = (me.player.id(), other.player.id(), kind_of(plan));
    assert!(other.plan.iter().all(|theirs| {
        ["generation", "host"]
            .iter()
            .all(|key| theirs[key] == plan[key])
    }));
    let offers = match kind[0] {
        _ if !(me.abilities.support(kind) && other.abilities.support(kind)) => None,
        "mesh" => Some(my_id.as_str() < other_id.as_str()),
        "host" => [my_id, other_id]
            .contains(&&plan["host"])
            .then_some(plan["host"] == *other_id),
        _ => None,
    };
    assert_eq!(
        link_to(plan, other_id).map(|peer| peer["initiate"] == true),
        offers
    );
    assert!(kind[0] != "host" || me.roster.contains(&plan["host"].to_string()));
}

/// v2 is frozen: it is sent no type and no field that its goldens lack.
fn check_is_v2(value: &Value) {
    const GOLDEN: &str = include_str!("golden/v2_server.txt");
    for (key, member) in value.as_object().into_iter().flatten() {
        let text = if key == "type" {
            format!("\"type\":{member}")
        } else {
            format!("\"{key}\":")
        };
        assert!(GOLDEN.contains(&text), "{text} reached v2");
        check_is_v2(member);
    }
    value.as_array().into_iter().flatten().for_each(check_is_v2);
}

proptest! {
    #![proptest_config(seeded(150))]

    #[test]
    fn the_invariants_hold_and_nothing_is_left_behind(steps in prop::collection::vec(step(), 0..50)) {
        let world = World::new(json!({
            "server": {"default_max_players": 5},
            "security": {"allowed_apps": [{"app_id": "app", "rate_limit_per_minute": 1000}]},
            "turn": {"enabled": true, "static_auth_secret": "secret", "urls": ["turn:turn.example"]},
        }));
        let mut run = Run { world, seen: Vec::new(), started: BTreeSet::new() };
        for step in steps {
            run.run(step);
        }
        let mut world = run.world;
        (0..world.sockets.len()).for_each(|conn| world.close(ConnId(conn as u64), Closure::Lost));
        world.wait(490);
        prop_assert_eq!((world.server.entries(), world.server.poll_timeout()), (0, None));
    }
}
