//! What is measured: each table of docs/performance.md, with its servers and loads.

use lanternfish_load::{Content, Pace, Plan, Shape};

use crate::cluster::Dial;
use crate::contender::{Contender, Setup};
use crate::measure::Metric::{self, *};
use crate::veth::Wire;

/// A title, and the server under it.
pub type Column = (&'static str, Contender);

pub struct Table {
    pub name: &'static str,
    /// Ratios are to the first.
    pub columns: Vec<Column>,
    pub rows: Vec<Row>,
}

#[derive(Clone, Copy)]
pub struct Row {
    pub name: &'static str,
    pub title: &'static str,
    pub protocol: Protocol,
    pub plan: Plan,
    pub metrics: &'static [Metric],
    pub veth: Option<Wire>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Protocol {
    Neon,
    NeonOverWebSocket,
    Rooms(Content),
}

impl Table {
    pub fn path(&self, row: &Row) -> String {
        format!("{}/{}", self.name, row.name)
    }
}

impl Row {
    pub fn is_saturated(&self) -> bool {
        matches!(self.plan.pace, Pace::Window(_))
    }

    fn named(self, name: &'static str, title: &'static str) -> Self {
        Self {
            name,
            title,
            ..self
        }
    }

    fn rooms(mut self, rooms: usize, players: usize) -> Self {
        (self.plan.rooms, self.plan.players) = (rooms, players);
        self
    }

    fn spectators(mut self, spectators: usize) -> Self {
        self.plan.spectators = spectators;
        self
    }

    fn size(mut self, size: usize) -> Self {
        self.plan.size = size;
        self
    }

    fn star(mut self) -> Self {
        self.plan.shape = Shape::Star;
        self
    }

    fn window(mut self, messages: u32) -> Self {
        self.plan.pace = Pace::Window(messages);
        self
    }

    fn rate(mut self, hertz: f64) -> Self {
        self.plan.pace = Pace::Rate(hertz);
        self.showing(&[MedianDelay, TailDelay, Cpu])
    }

    fn speaking(self, protocol: Protocol) -> Self {
        Self { protocol, ..self }
    }

    fn showing(self, metrics: &'static [Metric]) -> Self {
        Self { metrics, ..self }
    }
}

/// With one message under way in each room, no two can share a send.
const UDP: Row = Row {
    name: "",
    title: "",
    protocol: Protocol::Neon,
    plan: Plan {
        rooms: 128,
        players: 8,
        spectators: 0,
        size: 100,
        shape: Shape::Broadcast,
        pace: Pace::Window(1),
    },
    metrics: &[Cpu],
    veth: None,
};
const JSON: Row = Row {
    protocol: Protocol::Rooms(Content::Json),
    ..UDP
};

const PLAIN: Setup = Setup {
    runtime: "mio",
    workers: 1,
    encrypted: false,
    xdp: false,
};
pub const OURS: (&str, Contender) = ("Lanternfish", Contender::Lanternfish(PLAIN));

pub fn all() -> Vec<Table> {
    vec![
        udp(),
        veth(),
        rooms(),
        variants(),
        workers(),
        joins(),
        cluster(),
    ]
}

fn udp() -> Table {
    let star = UDP.star();
    Table {
        name: "udp",
        columns: vec![
            OURS,
            ("Bare loop", Contender::Bare { segment: false }),
            ("Bare loop, GSO", Contender::Bare { segment: true }),
            ("coturn", Contender::Coturn),
            ("turn-rs", Contender::TurnRs),
        ],
        rows: vec![
            star.named("star-8", "Star, rooms of 8"),
            UDP.named("rooms-8", "Rooms of 8"),
            UDP.rooms(8, 32)
                .window(32)
                .named("rooms-32", "Rooms of 32, all sending"),
            UDP.rooms(256, 2).named("rooms-2", "Rooms of 2"),
            UDP.rooms(4, 100)
                .window(25)
                .named("rooms-100", "Rooms of 100, 25 sending"),
            star.size(16).named("16-bytes", "Star, 16 B"),
            star.size(1100).named("1100-bytes", "Star, 1,100 B"),
            star.rooms(32, 8).size(32_000).named("32-kb", "Star, 32 KB"),
            star.rooms(50, 8)
                .rate(60.0)
                .named("paced", "Star, 42,000 a second"),
            star.rooms(1875, 8)
                .rate(1.0)
                .showing(&[TailDelay, Cpu, Memory])
                .named("15000", "Star, 15,000 players at 1 Hz"),
        ],
    }
}

fn veth() -> Table {
    let [udp, immediate] = [Wire::Moderated, Wire::Immediate].map(|wire| Row {
        veth: Some(wire),
        ..UDP
    });
    let xdp = Setup { xdp: true, ..PLAIN };
    // Fewer messages under way would not keep AF_XDP busy from one of its turns to the next.
    let star = |row: Row| row.star().window(6).showing(&[Cpu, TailDelay]);
    Table {
        name: "veth",
        columns: vec![
            ("AF_XDP", Contender::Lanternfish(xdp)),
            ("Sockets", OURS.1),
            ("coturn", Contender::Coturn),
        ],
        rows: vec![
            star(udp).named("star-8", "Star, rooms of 8"),
            udp.named("rooms-8", "Rooms of 8"),
            udp.rooms(32, 32).named("rooms-32", "Rooms of 32"),
            udp.rooms(8, 32)
                .window(32)
                .named("all-32", "Rooms of 32, all sending"),
            star(immediate).named("immediate", "Star, no moderation"),
            immediate
                .star()
                .rooms(25, 8)
                .rate(60.0)
                .showing(&[MedianDelay, TailDelay])
                .named("paced", "Star, 21,000 a second, no moderation"),
        ],
    }
}

fn rooms() -> Table {
    let speaking = |content| JSON.speaking(Protocol::Rooms(content));
    let crowd = JSON
        .rate(1.0)
        .showing(&[MedianDelay, TailDelay, Cpu, Memory, TotalMemory]);
    Table {
        name: "rooms",
        columns: vec![
            OURS,
            ("Bun", Contender::Bun),
            ("Signal Fish Server", Contender::SignalFish),
        ],
        rows: vec![
            JSON.named("rooms-8", "Rooms of 8"),
            JSON.rooms(8, 32)
                .window(32)
                .named("rooms-32", "Rooms of 32, all sending"),
            JSON.rooms(256, 2).named("rooms-2", "Rooms of 2"),
            JSON.rooms(4, 100)
                .window(25)
                .named("rooms-100", "Rooms of 100, 25 sending"),
            JSON.size(16).named("16-bytes", "16 B"),
            JSON.size(1100).named("1100-bytes", "1,100 B"),
            JSON.rooms(32, 8).size(32_000).named("32-kb", "32 KB"),
            speaking(Content::MessagePack).named("message-pack", "MessagePack"),
            speaking(Content::Mixed).named("mixed", "v2, v3, JSON and MessagePack mixed"),
            JSON.star()
                .size(1100)
                .named("signals", "Signals of 1,100 B"),
            JSON.rooms(64, 8)
                .spectators(16)
                .named("spectators", "16 spectators a room"),
            crowd.rooms(1000, 8).named("8000", "8,000 players at 1 Hz"),
            crowd
                .rooms(1875, 8)
                .rate(0.5)
                .showing(&[TailDelay, Cpu, Memory])
                .named("15000", "15,000 players at 0.5 Hz"),
        ],
    }
}

fn variants() -> Table {
    let star = UDP.star();
    Table {
        name: "variants",
        columns: vec![
            ("mio", OURS.1),
            (
                "tokio",
                Contender::Lanternfish(Setup {
                    runtime: "tokio",
                    ..PLAIN
                }),
            ),
            (
                "DTLS or TLS",
                Contender::Lanternfish(Setup {
                    encrypted: true,
                    ..PLAIN
                }),
            ),
        ],
        rows: vec![
            star.named("star-8", "UDP star"),
            UDP.named("udp-8", "UDP, rooms of 8"),
            star.rooms(50, 8)
                .rate(60.0)
                .named("paced", "UDP star, 42,000 a second"),
            star.speaking(Protocol::NeonOverWebSocket)
                .named("neon-ws", "Neon star over WebSocket"),
            JSON.named("json-8", "JSON, rooms of 8"),
            JSON.rooms(8, 32)
                .window(32)
                .named("json-32", "JSON, rooms of 32, all sending"),
        ],
    }
}

fn workers() -> Table {
    let [udp, json] = [UDP, JSON].map(|row| row.showing(&[Cpu, BusiestThread]));
    Table {
        name: "workers",
        columns: vec![
            ("One worker", OURS.1),
            (
                "Two workers",
                Contender::Lanternfish(Setup {
                    workers: 2,
                    ..PLAIN
                }),
            ),
        ],
        rows: vec![
            udp.star().named("star-8", "UDP star"),
            udp.named("udp-8", "UDP, rooms of 8"),
            json.named("json-8", "JSON, rooms of 8"),
        ],
    }
}

fn joins() -> Table {
    let [udp, json] = [UDP, JSON].map(|row| row.rate(1.0).showing(&[Join, Reconnect]));
    Table {
        name: "joins",
        columns: vec![
            OURS,
            (
                "With DTLS or TLS",
                Contender::Lanternfish(Setup {
                    encrypted: true,
                    ..PLAIN
                }),
            ),
            ("Signal Fish Server", Contender::SignalFish),
        ],
        rows: vec![udp.named("neon", "Neon"), json.named("rooms", "Rooms")],
    }
}

fn cluster() -> Table {
    Table {
        name: "cluster",
        columns: vec![
            ("Lone server", OURS.1),
            ("On the owner", Contender::Cluster(Dial::Owner)),
            ("Forwarded", Contender::Cluster(Dial::OtherNode)),
        ],
        rows: vec![
            UDP.star().named("star-8", "UDP star"),
            UDP.named("udp-8", "UDP, rooms of 8"),
            JSON.named("json-8", "JSON, rooms of 8"),
            (UDP.star().rooms(5, 8).rate(60.0)).named("star-paced", "UDP star, 4,200 a second"),
            (JSON.rooms(5, 8).rate(60.0)).named("json-paced", "JSON, 5 rooms of 8 at 60 Hz"),
        ],
    }
}
