//! The core's metrics and the driver's, as OpenMetrics text.

use std::fmt;

use lanternfish_core::metrics::{LabelPair, Metric};
use lanternfish_core::{Label, Server};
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

const UDP_DROPS: [Count; 3] = [Count::SendErrors, Count::UnexpectedDtls, Count::StunDropped];

/// A metric as the pages show it.
#[derive(Debug, Serialize)]
pub struct Family {
    pub name: &'static str,
    pub samples: Vec<(Vec<LabelPair>, f64)>,
    #[serde(skip)]
    help: &'static str,
    #[serde(skip)]
    kind: MetricType,
}

pub fn scrape(server: &Handle, more: Vec<Metric>) -> Response {
    let mut registry = Registry::with_prefix("lanternfish");
    for metric in read(server)
        .into_iter()
        .chain(more.into_iter().map(Family::from))
    {
        registry.register_collector(Box::new(metric));
    }
    let mut body = String::new();
    text::encode(&mut body, &registry).expect("a string takes any text");
    response(StatusCode::OK, CONTENT_TYPE, body.into_bytes())
}

pub fn read(server: &Handle) -> Vec<Family> {
    let counters = server.counters();
    let is_draining = server.inspect(Server::is_draining);
    let draining = Metric::gauge("draining", "1 once a drain has begun");
    let shared = (counters.core.metrics().into_iter()).map(|it| add_drivers_part(it, &counters));
    let metrics = shared.chain(drivers_own(&counters));
    let metrics = metrics.chain([draining.with(&[], ("draining", is_draining.into()))]);
    metrics.map(Family::from).collect()
}

fn add_drivers_part(metric: Metric, counters: &Counters) -> Metric {
    match metric.name {
        "drops" => {
            let dtls = counters.dtls.clone().unwrap_or_default();
            let metric = metric.each(&[("layer", "dtls")], "reason", ("dtls.drops", &dtls.drops));
            UDP_DROPS.into_iter().fold(metric, |metric, count| {
                let labels = [("layer", "udp"), ("reason", count.name())];
                metric.with(&labels, (count.name(), counters.driver.get(count)))
            })
        }
        "queued_bytes" => metric.with(&[], ("buffered_bytes", counters.buffered_bytes)),
        _ => metric,
    }
}

fn drivers_own(Counters { driver, dtls, .. }: &Counters) -> [Metric; 6] {
    let dtls = dtls.clone().unwrap_or_default();
    let number = |count: Count| (count.name(), driver.get(count));
    let [turns, busy] = [Count::Turns, Count::BusyNanoseconds];
    let events = Metric::counter("io_events", "What happened on the sockets");
    let others =
        (Count::ALL.iter()).filter(|it| ![turns, busy].contains(it) && !UDP_DROPS.contains(it));
    [
        Metric::counter("dtls_handshakes", "Handshakes, by how far they came").each(
            &[],
            "step",
            ("dtls.handshakes", &dtls.handshakes),
        ),
        Metric::gauge("dtls_associations", "Established associations")
            .with(&[], ("dtls.associations", dtls.associations as u64)),
        Metric::gauge("dtls_pending", "Handshakes under way").with(
            &[],
            ("dtls.pending_handshakes", dtls.pending_handshakes as u64),
        ),
        Metric::counter("loop_turns", "Turns of the workers' loops").with(&[], number(turns)),
        Metric::counter("loop_seconds", "Time spent in them").with(&[], number(busy)),
        others.fold(events, |events, &it| {
            events.with(&[("event", it.name())], number(it))
        }),
    ]
}

impl From<Metric> for Family {
    /// Adds up the parts that have the same labels. Time is counted in nanoseconds.
    fn from(metric: Metric) -> Self {
        let unit = if metric.name.ends_with("_seconds") {
            1e9
        } else {
            1.0
        };
        let samples = metric
            .samples
            .chunk_by(|a, b| a.labels == b.labels)
            .map(|parts| {
                let sum: u64 = parts.iter().map(|it| it.value).sum();
                (parts[0].labels.clone(), sum as f64 / unit)
            });
        Self {
            name: metric.name,
            samples: samples.collect(),
            help: metric.help,
            kind: match metric.is_gauge {
                true => MetricType::Gauge,
                false => MetricType::Counter,
            },
        }
    }
}

impl Collector for Family {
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
