//! How far the charted counters rose in each second of the last quarter of an hour.

use std::collections::{BTreeMap, VecDeque};
use std::time::Instant;

use serde::Serialize;
use serde_json::{Value, json};

use crate::web::metrics::Family;

const SAMPLES: usize = 900;
/// Each metric that is kept, and the label by which its values are summed.
const SERIES: [(&str, &str); 6] = [
    ("messages", "transport"),
    ("bytes", "direction"),
    ("drops", "reason"),
    ("refusals", "reason"),
    ("departures", "reason"),
    ("loop_seconds", ""),
];

/// A metric, and a value of its label.
type Series = (&'static str, &'static str);

#[derive(Default)]
pub struct History {
    samples: VecDeque<Sample>,
    latest: Option<(Instant, BTreeMap<Series, f64>)>,
}

#[derive(Serialize)]
struct Sample {
    /// When it ended, in milliseconds since the Unix epoch.
    at: u64,
    /// Far over 1 if the process did not run.
    seconds: f32,
    /// Only of the series that rose.
    rises: Box<[(Series, f32)]>,
}

impl History {
    pub fn add(&mut self, at: u64, metrics: &[Family]) {
        let (now, totals) = (Instant::now(), totals(metrics));
        if let Some((then, before)) = &self.latest {
            let rises = totals.iter().filter_map(|(series, total)| {
                let rise = total - before.get(series)?;
                (rise > 0.0).then_some((*series, rise as f32))
            });
            if self.samples.len() == SAMPLES {
                self.samples.pop_front();
            }
            self.samples.push_back(Sample {
                at,
                seconds: (now - *then).as_secs_f32(),
                rises: rises.collect(),
            });
        }
        self.latest = Some((now, totals));
    }

    pub fn since(&self, time: u64) -> Value {
        json!(Vec::from_iter(
            self.samples.iter().filter(|it| it.at > time)
        ))
    }
}

fn totals(metrics: &[Family]) -> BTreeMap<Series, f64> {
    let mut totals = BTreeMap::new();
    for (name, key) in SERIES {
        let metric = metrics.iter().filter(|it| it.name == name);
        for (labels, value) in metric.flat_map(|it| &it.samples) {
            let label = labels.iter().find(|it| it.0 == key).map_or("", |it| it.1);
            *totals.entry((name, label)).or_default() += value;
        }
    }
    totals
}
