//! The server's counters as metrics. Every label comes from a closed set, so none grows with users.

use std::fmt;

use lanternfish_core::{CounterSet, Label, Server};
use lanternfish_runtime::http::{Response, StatusCode, response};
use lanternfish_runtime::server::{Count, Counters, Handle};
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric, MetricEncoder, text};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::Registry;
use serde::Serialize;

const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

type Pair = (&'static str, &'static str);

/// One name, with a value for each set of labels.
#[derive(Debug, Serialize)]
pub struct Metric {
    name: &'static str,
    samples: Vec<(Vec<Pair>, f64)>,
    #[serde(skip)]
    help: &'static str,
    #[serde(skip)]
    kind: MetricType,
}

pub fn scrape(server: &Handle) -> Response {
    let mut registry = Registry::with_prefix("lanternfish");
    for metric in read(server) {
        registry.register_collector(Box::new(metric));
    }
    let mut body = String::new();
    text::encode(&mut body, &registry).expect("a string takes any text");
    response(StatusCode::OK, CONTENT_TYPE, body.into_bytes())
}

pub fn read(server: &Handle) -> Vec<Metric> {
    let counters = server.counters();
    let is_draining = server.inspect(Server::is_draining);
    let draining = gauge("draining", "1 once a drain has begun").is(usize::from(is_draining));
    let groups = [traffic, troubles, sizes, driver, cluster].into_iter();
    let metrics = groups.flat_map(|group| group(&counters));
    metrics.chain([draining]).collect()
}

fn traffic(Counters { core, .. }: &Counters) -> Vec<Metric> {
    let (neon, rooms) = (&core.neon, &core.rooms);
    let [inward, outward] = [("direction", "in"), ("direction", "out")];
    let by_rooms = ("transport", "rooms");
    vec![
        counter("messages", "Neon packets and rooms messages")
            .each(&[inward], "transport", &neon.packets_in)
            .each(&[outward], "transport", &neon.packets_out)
            .with(&[inward, by_rooms], rooms.messages_in as f64)
            .with(&[outward, by_rooms], rooms.messages_out as f64),
        counter("bytes", "Their bytes, without framing or encryption")
            .each(&[inward], "transport", &neon.bytes_in)
            .each(&[outward], "transport", &neon.bytes_out)
            .with(&[inward, by_rooms], rooms.bytes_in as f64)
            .with(&[outward, by_rooms], rooms.bytes_out as f64),
        counter("plans", "Rounds of session plans").each(&[], "rung", &rooms.plans),
        counter("fallbacks", "Reports that a player relies on the relay")
            .with(&[], rooms.fallbacks as f64),
    ]
}

fn troubles(counters: &Counters) -> Vec<Metric> {
    let (neon, rooms) = (&counters.core.neon, &counters.core.rooms);
    let dtls = counters.dtls.clone().unwrap_or_default();
    let [in_neon, in_rooms, in_dtls] = ["neon", "rooms", "dtls"].map(|it| ("layer", it));
    let in_udp = |drops: Metric, count: Count| {
        let labels = [("layer", "udp"), ("reason", count.name())];
        drops.with(&labels, counters.driver.get(count) as f64)
    };
    let drops = counter("drops", "Packets and messages that went no further")
        .each(&[in_neon], "reason", &neon.drops)
        .each(&[in_rooms], "reason", &rooms.drops)
        .with(&[in_rooms, ("reason", "abandoned")], rooms.abandoned as f64)
        .each(&[in_dtls], "reason", &dtls.drops);
    vec![
        UDP_DROPS.into_iter().fold(drops, in_udp),
        counter("refusals", "Requests refused")
            .each(&[in_neon], "reason", &neon.refusals)
            .each(&[in_rooms], "reason", &rooms.refusals),
        counter("departures", "Seats lost and connections ended")
            .each(&[in_neon], "reason", &neon.departures)
            .each(&[in_rooms], "reason", &rooms.closes),
        counter("dtls_handshakes", "Handshakes, by how far they came").each(
            &[],
            "step",
            &dtls.handshakes,
        ),
    ]
}

const UDP_DROPS: [Count; 3] = [Count::SendErrors, Count::UnexpectedDtls, Count::StunDropped];

fn sizes(counters: &Counters) -> Vec<Metric> {
    let core = &counters.core;
    let dtls = counters.dtls.clone().unwrap_or_default();
    vec![
        gauge("rooms", "Rooms, empty ones included").is(core.rooms.rooms),
        gauge("sessions", "Neon sessions, those of rooms included").is(core.neon.sessions),
        gauge("peers", "Hosts and clients seated in them").is(core.neon.peers),
        gauge("websockets", "Open WebSockets")
            .with(&[("protocol", "rooms")], core.rooms.connections as f64)
            .with(&[("protocol", "neon")], core.neon_sockets as f64),
        gauge("queued_bytes", "Input and output held for connections").is(counters.queued_bytes()),
        gauge("dtls_associations", "Established associations").is(dtls.associations),
        gauge("dtls_pending", "Handshakes under way").is(dtls.pending_handshakes),
    ]
}

fn driver(Counters { driver, .. }: &Counters) -> Vec<Metric> {
    let [turns, busy] = [Count::Turns, Count::BusyNanoseconds];
    let events = counter("io_events", "What happened on the sockets");
    let others =
        (driver.iter()).filter(|&(it, _)| it != turns && it != busy && !UDP_DROPS.contains(&it));
    vec![
        counter("loop_turns", "Turns of the workers' loops").with(&[], driver.get(turns) as f64),
        counter("loop_seconds", "Time spent in them").with(&[], driver.get(busy) as f64 / 1e9),
        others.fold(events, |events, (count, value)| {
            events.with(&[("event", count.name())], value as f64)
        }),
    ]
}

fn cluster(Counters { core, .. }: &Counters) -> Vec<Metric> {
    let Some(node) = &core.cluster else {
        return Vec::new();
    };
    vec![
        gauge("cluster_lease", "1 while the node has its lease").is(node.has_lease.into()),
        gauge("cluster_names", "Names that it holds or asks about").is(node.names),
        gauge("cluster_neighbours", "Nodes that it forwards with").is(node.neighbours),
        counter("cluster_messages", "Messages through the broker")
            .with(&[("direction", "in")], node.messages_in as f64)
            .with(&[("direction", "out")], node.messages_out as f64),
        counter("cluster_gaps", "Gaps in reliable traffic").with(&[], node.gaps as f64),
        counter("cluster_drops", "Messages dropped").each(&[], "reason", &node.drops),
    ]
}

fn counter(name: &'static str, help: &'static str) -> Metric {
    Metric {
        name,
        samples: Vec::new(),
        help,
        kind: MetricType::Counter,
    }
}

fn gauge(name: &'static str, help: &'static str) -> Metric {
    Metric {
        kind: MetricType::Gauge,
        ..counter(name, help)
    }
}

impl Metric {
    fn is(self, value: usize) -> Self {
        self.with(&[], value as f64)
    }

    fn with(mut self, labels: &[Pair], value: f64) -> Self {
        self.samples.push((labels.to_vec(), value));
        self
    }

    /// Adds a sample for each count of `tally`, with `labels` and one more, named `key`.
    fn each<L: Label>(self, labels: &[Pair], key: &'static str, tally: &CounterSet<L>) -> Self {
        tally.iter().fold(self, |metric, (label, count)| {
            metric.with(&[labels, &[(key, label.name())]].concat(), count as f64)
        })
    }
}

impl Collector for Metric {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let mut family = encoder.encode_descriptor(self.name, self.help, None, self.kind)?;
        let encode = |value: f64, sample: MetricEncoder<'_>| match self.kind {
            MetricType::Gauge => ConstGauge::new(value).encode(sample),
            _ => ConstCounter::new(value).encode(sample),
        };
        if let [(labels, value)] = &self.samples[..]
            && labels.is_empty()
        {
            return encode(*value, family);
        }
        for (labels, value) in &self.samples {
            encode(*value, family.encode_family(labels)?)?;
        }
        Ok(())
    }
}
