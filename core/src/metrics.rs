//! The one list of counters, by name. The metrics page, the status page and the C API all read it.
//! Every label comes from a closed set, so the list does not grow with users.

use crate::{CounterSet, Counters, Label};

/// A label's key and value.
pub type LabelPair = (&'static str, &'static str);

/// One name, with a value for each set of labels.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Metric {
    /// In snake case, with no prefix or suffix.
    pub name: &'static str,
    /// What it counts.
    pub help: &'static str,
    /// Whether it says how many there are now. Otherwise it only rises.
    pub is_gauge: bool,
    /// Its values.
    pub samples: Vec<Sample>,
}

/// One value of a [`Metric`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Sample {
    /// Where it is in the counters, as in `neon.drops.filtered`.
    pub path: String,
    /// What sets it apart from the metric's other values.
    pub labels: Vec<LabelPair>,
    /// The count.
    pub value: u64,
}

impl Metric {
    /// A total with no samples yet.
    pub fn counter(name: &'static str, help: &'static str) -> Self {
        Self {
            name,
            help,
            is_gauge: false,
            samples: Vec::new(),
        }
    }

    /// A present amount with no samples yet.
    pub fn gauge(name: &'static str, help: &'static str) -> Self {
        Self {
            is_gauge: true,
            ..Self::counter(name, help)
        }
    }

    /// Adds a sample.
    pub fn with(mut self, labels: &[LabelPair], (path, value): (&str, u64)) -> Self {
        let (path, labels) = (path.into(), labels.into());
        self.samples.push(Sample {
            path,
            labels,
            value,
        });
        self
    }

    /// Adds a sample for each count of a set, with `labels` and one more, named `key`.
    pub fn each<L: Label>(
        self,
        labels: &[LabelPair],
        key: &'static str,
        (path, set): (&str, &CounterSet<L>),
    ) -> Self {
        set.iter().fold(self, |metric, (label, count)| {
            let labels = [labels, &[(key, label.name())]].concat();
            metric.with(&labels, (&format!("{path}.{}", label.name()), count))
        })
    }
}

/// A number with its path.
macro_rules! number {
    ($first:ident $(. $field:ident)*) => {
        (concat!(stringify!($first) $(, ".", stringify!($field))*), $first$(.$field)*.to_owned() as u64)
    };
}

/// A [`CounterSet`] with its path.
macro_rules! set {
    ($part:ident . $field:ident) => {
        (
            concat!(stringify!($part), ".", stringify!($field)),
            &$part.$field,
        )
    };
}

const IN: LabelPair = ("direction", "in");
const OUT: LabelPair = ("direction", "out");

impl Counters {
    /// Every counter, with its names.
    pub fn metrics(&self) -> Vec<Metric> {
        [
            self.traffic(),
            self.failures(),
            self.sizes(),
            self.keeping(),
            self.node(),
        ]
        .concat()
    }

    fn traffic(&self) -> Vec<Metric> {
        let Self { neon, rooms, .. } = self;
        let by_rooms = ("transport", "rooms");
        vec![
            Metric::counter("messages", "Neon packets and rooms messages")
                .each(&[IN], "transport", set!(neon.packets_in))
                .each(&[OUT], "transport", set!(neon.packets_out))
                .with(&[IN, by_rooms], number!(rooms.messages_in))
                .with(&[OUT, by_rooms], number!(rooms.messages_out)),
            Metric::counter("bytes", "Their bytes, without framing or encryption")
                .each(&[IN], "transport", set!(neon.bytes_in))
                .each(&[OUT], "transport", set!(neon.bytes_out))
                .with(&[IN, by_rooms], number!(rooms.bytes_in))
                .with(&[OUT, by_rooms], number!(rooms.bytes_out)),
            Metric::counter("plans", "Rounds of session plans").each(
                &[],
                "rung",
                set!(rooms.plans),
            ),
            Metric::counter("fallbacks", "Reports that a player relies on the relay")
                .with(&[], number!(rooms.fallbacks)),
        ]
    }

    fn failures(&self) -> Vec<Metric> {
        let Self { neon, rooms, .. } = self;
        let [in_neon, in_rooms] = ["neon", "rooms"].map(|it| ("layer", it));
        vec![
            Metric::counter("drops", "Packets and messages that went no further")
                .each(&[in_neon], "reason", set!(neon.drops))
                .each(&[in_rooms], "reason", set!(rooms.drops))
                .with(
                    &[in_rooms, ("reason", "abandoned")],
                    number!(rooms.abandoned),
                ),
            Metric::counter("refusals", "Requests refused")
                .each(&[in_neon], "reason", set!(neon.refusals))
                .each(&[in_rooms], "reason", set!(rooms.refusals)),
            Metric::counter("departures", "Seats lost and connections ended")
                .each(&[in_neon], "reason", set!(neon.departures))
                .each(&[in_rooms], "reason", set!(rooms.closes)),
        ]
    }

    fn sizes(&self) -> Vec<Metric> {
        let Self {
            neon,
            rooms,
            neon_sockets,
            neon_queued_bytes,
            ..
        } = self;
        vec![
            Metric::gauge("rooms", "Rooms, empty ones included").with(&[], number!(rooms.rooms)),
            Metric::gauge("sessions", "Neon sessions, those of rooms included")
                .with(&[], number!(neon.sessions)),
            Metric::gauge("hosted_sessions", "Neon sessions that hosts registered")
                .with(&[], number!(neon.hosted_sessions)),
            Metric::gauge("peers", "Hosts and clients seated in them")
                .with(&[], number!(neon.peers)),
            Metric::gauge("websockets", "Open WebSockets")
                .with(&[("protocol", "rooms")], number!(rooms.connections))
                .with(&[("protocol", "neon")], number!(neon_sockets)),
            // With no labels, its parts are shown as their sum.
            Metric::gauge("queued_bytes", "Input and output held for connections")
                .with(&[], number!(rooms.queued_bytes))
                .with(&[], number!(neon_queued_bytes)),
        ]
    }

    fn keeping(&self) -> Vec<Metric> {
        let Some(store) = &self.store else {
            return Vec::new();
        };
        vec![
            Metric::gauge(
                "store_healthy",
                "1 while every change reaches the store in time",
            )
            .with(&[], number!(store.is_healthy)),
            Metric::gauge("store_games_behind", "Games whose changes are overdue")
                .with(&[], number!(store.games_behind)),
            Metric::counter("store_writes", "Writes of a game")
                .with(&[("outcome", "saved")], number!(store.writes))
                .with(&[("outcome", "failed")], number!(store.failures)),
            Metric::counter("store_bytes", "Bytes of the games that were saved")
                .with(&[], number!(store.bytes)),
        ]
    }

    fn node(&self) -> Vec<Metric> {
        let Some(cluster) = &self.cluster else {
            return Vec::new();
        };
        vec![
            Metric::gauge("cluster_lease", "1 while the node has its lease")
                .with(&[], number!(cluster.has_lease)),
            Metric::gauge("cluster_names", "Games that it owns").with(&[], number!(cluster.names)),
            Metric::gauge("cluster_neighbours", "Other nodes that are alive")
                .with(&[], number!(cluster.neighbours)),
            Metric::gauge("cluster_witnesses", "Those that it has reached directly")
                .with(&[], number!(cluster.witnesses)),
            Metric::counter("cluster_messages", "Messages through the broker")
                .with(&[IN], number!(cluster.messages_in))
                .with(&[OUT], number!(cluster.messages_out)),
            Metric::gauge("cluster_queued_bytes", "Held for other nodes")
                .with(&[], number!(cluster.queued_bytes)),
            Metric::counter(
                "cluster_games",
                "Games loaded from the store, and handed over",
            )
            .with(&[IN], number!(cluster.games_taken))
            .with(&[OUT], number!(cluster.games_moved)),
            Metric::counter("cluster_gaps", "Losses that were sent again")
                .with(&[], number!(cluster.gaps)),
            Metric::counter("cluster_drops", "Messages dropped").each(
                &[],
                "reason",
                set!(cluster.drops),
            ),
        ]
    }
}
