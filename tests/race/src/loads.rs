//! The rows of the race.

use crate::libraries::Kind;
use crate::link::{Conditions, Loss};

#[derive(Clone, Copy)]
pub enum Figure {
    Late,
    Kilobytes,
    Datagrams,
    Arrived,
    FirstDone,
    LastDone,
}

impl Figure {
    pub fn label(self) -> &'static str {
        match self {
            Self::Late => "late, ms",
            Self::Kilobytes => "kB",
            Self::Datagrams => "datagrams",
            Self::Arrived => "arrived, %",
            Self::FirstDone => "seconds, the first",
            Self::LastDone => "seconds",
        }
    }
}

/// `count` messages of `len` bytes, every `interval_ms`.
#[derive(Clone, Copy)]
pub struct Messages {
    pub kind: Kind,
    pub count: usize,
    pub len: usize,
    pub interval_ms: u64,
}

#[derive(Clone, Copy)]
pub struct Load {
    pub name: &'static str,
    pub figures: &'static [Figure],
    pub seconds: u64,
    pub conditions: Conditions,
    pub messages: Messages,
    /// Whether the receiver sends the same messages back.
    pub both_ways: bool,
    /// How many connections on the link each send 2 MiB, starting a second apart.
    pub transfers: usize,
    /// Whether an endless Cubic flow, as TCP's would be, shares the link.
    pub beside_cubic: bool,
}

const fn messages(kind: Kind, count: usize, len: usize, interval_ms: u64) -> Messages {
    Messages {
        kind,
        count,
        len,
        interval_ms,
    }
}

const STEADY: Load = Load {
    name: "A reliable 100 B each frame, no loss",
    figures: &[Figure::Late, Figure::Kilobytes],
    seconds: 12,
    conditions: Conditions {
        delay_ms: 30,
        jitter_ms: 0,
        loss: Loss::Random(0.0),
        uplink: None,
    },
    messages: messages(Kind::Reliable, 1, 100, 16),
    both_ways: false,
    transfers: 0,
    beside_cubic: false,
};

impl Load {
    fn row(mut self, name: &'static str, loss: Loss) -> Self {
        (self.name, self.conditions.loss) = (name, loss);
        self
    }

    fn sending(mut self, kind: Kind, count: usize, len: usize, interval_ms: u64) -> Self {
        self.messages = messages(kind, count, len, interval_ms);
        self
    }

    fn path(mut self, delay_ms: u64, jitter_ms: u64) -> Self {
        (self.conditions.delay_ms, self.conditions.jitter_ms) = (delay_ms, jitter_ms);
        self
    }

    fn uplink(mut self, megabits: f64, buffer_ms: u64) -> Self {
        self.conditions.uplink = Some((megabits, buffer_ms));
        self
    }

    fn showing(self, figures: &'static [Figure]) -> Self {
        Self { figures, ..self }
    }
}

#[rustfmt::skip]
pub fn all() -> Vec<Load> {
    use Figure::*;
    use Kind::*;
    use Loss::*;
    let transfer = Load { transfers: 1, seconds: 30, ..STEADY }
        .sending(Unreliable, 1, 100, 16).uplink(10.0, 200).showing(&[LastDone, Late]);
    vec![
        STEADY,
        STEADY.row("2% loss", Random(0.02)),
        STEADY.row("5% loss", Random(0.05)),
        STEADY.row("10% loss", Random(0.10)),
        STEADY.row("5% loss in runs of 4 datagrams", Runs(0.05, 4.0)),
        STEADY.row("5% loss in outages of 50 ms", Outages(0.05, 50.0)),
        STEADY.row("2% loss, 30 ms of jitter with reordering", Random(0.02)).path(30, 30),
        STEADY.row("5% loss on a 200 ms path", Random(0.05)).path(200, 0),
        Load { both_ways: true, ..STEADY }.row("Both ways, 5% loss", Random(0.05)),
        STEADY.row("Three reliable 40 B at 20 Hz, 5% loss", Random(0.05)).sending(Reliable, 3, 40, 48),
        STEADY.row("A reliable 900 B at 30 Hz, 3% loss", Random(0.03)).sending(Reliable, 1, 900, 32),
        Load { seconds: 60, ..STEADY }.row("A reliable 60 B twice a second, 5% loss", Random(0.05)).sending(Reliable, 1, 60, 496),
        STEADY.row("Eight unreliable 24 B each frame", Random(0.0)).sending(Unreliable, 8, 24, 16).showing(&[Datagrams, Kilobytes]),
        STEADY.row("200 reliable 32 B at once, twice a second, 1% loss", Random(0.01)).sending(Reliable, 200, 32, 496),
        transfer.row("2 MiB beside an unreliable 100 B each frame; 10 Mbit/s, 200 ms buffer, 0.5% loss", Random(0.005)),
        transfer.row("2 MiB at 2 Mbit/s", Random(0.005)).uplink(2.0, 200),
        transfer.row("2 MiB at 5 Mbit/s with a 10 ms buffer", Random(0.0)).uplink(5.0, 10).showing(&[LastDone, Arrived]),
        transfer.row("2 MiB at 10 Mbit/s, 5% loss", Random(0.05)),
        transfer.row("2 MiB at 10 Mbit/s, 30 ms of jitter", Random(0.005)).path(30, 30),
        transfer.row("2 MiB at 10 Mbit/s on a 200 ms path", Random(0.005)).path(200, 0),
        Load { transfers: 2, ..transfer }.row("2 MiB twice, a second apart, on one 4 Mbit/s link", Random(0.005)).uplink(4.0, 200).showing(&[FirstDone, LastDone, Late]),
        Load { beside_cubic: true, seconds: 60, ..transfer }.row("2 MiB beside a Cubic flow at 4 Mbit/s", Random(0.0)).uplink(4.0, 200).showing(&[LastDone]),
        // The sender is not tuned to the rows from here on.
        STEADY.row("A reliable 250 B each frame; 75 ms path, 10 ms of jitter, 1% loss", Random(0.01)).sending(Reliable, 1, 250, 16).path(75, 10),
        Load { both_ways: true, ..STEADY }.row("Five reliable 20 B each frame, both ways, 20% loss", Random(0.2)).sending(Reliable, 5, 20, 16),
        STEADY.row("A reliable 4,000 B at 10 Hz, 2% loss", Random(0.02)).sending(Reliable, 1, 4000, 96),
        STEADY.row("3% loss on a 5 ms path", Random(0.03)).path(5, 0),
        STEADY.row("2% loss in runs of 2 on a 120 ms path", Runs(0.02, 2.0)).path(120, 0),
        transfer.row("2 MiB at 4 Mbit/s on a 90 ms path, 2% loss in runs of 3", Runs(0.02, 3.0)).uplink(4.0, 100).path(90, 0),
        transfer.row("2 MiB at 100 Mbit/s on a 10 ms path", Random(0.0)).uplink(100.0, 50).path(10, 0),
    ]
}
