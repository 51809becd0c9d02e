//! The latest refusals, lost players and warnings, whatever the log's level. A repeat is counted,
//! and each address has its own share, so a noisy client pushes out only its own entries.

use std::cmp::Reverse;
use std::collections::VecDeque;
use std::fmt::{Debug, Write};
use std::net::IpAddr;
use std::sync::{Arc, Mutex};

use lanternfish_core::neon::{Departure, RelayEvent};
use lanternfish_core::rooms::{ServerCloseReason, ServerEvent};
use lanternfish_core::{Event, Label, Network, Transport};
use serde::Serialize;
use serde_json::{Value, json};
use tracing::field::Field;
use tracing::{Level, Subscriber};
use tracing_subscriber::layer::{Context, Layer};

use super::{lock, unix_millis};

/// The target of log lines that would add nothing to what [`Problems`] has.
pub const REPORTED: &str = "lanternfish::reported";

/// Of each [`Group`].
const ADDRESSES: usize = 256;
const FOR_EACH_ADDRESS: usize = 16;
const SHOWN: usize = 100;
const MAX_TEXT_BYTES: usize = 500;

/// Entries of one group never push out another's.
#[derive(Clone, Copy)]
enum Group {
    /// Refusals of addresses that have made a handshake.
    Refused,
    /// Refusals of plain datagrams, whose addresses anyone can forge.
    Unproved,
    Lost,
    /// The server's own warnings.
    Server,
}

/// What makes an entry differ from another.
#[derive(Clone, Default, PartialEq, Serialize)]
struct Problem {
    /// `refused`, `lost` or `warning`.
    kind: &'static str,
    /// A label of the metrics.
    reason: Option<&'static str>,
    text: Option<String>,
    address: Option<IpAddr>,
    /// `game/CODE`, or a session and perhaps a seat.
    place: Option<String>,
    name: Option<String>,
}

#[derive(Clone, Serialize)]
struct Entry {
    #[serde(flatten)]
    problem: Problem,
    count: u64,
    /// In milliseconds since the Unix epoch.
    first: u64,
    last: u64,
}

/// The entries of one IPv4 address or IPv6 /64, or those that have none. The latest comes first.
struct Share {
    network: Option<Network>,
    entries: VecDeque<Arc<Entry>>,
}

/// As a layer of the log, it takes every warning and error.
#[derive(Clone, Default)]
pub struct Problems(Arc<Mutex<[VecDeque<Share>; 4]>>);

impl Problems {
    /// Keeps an event, if it tells of a refusal or of a player that was lost.
    pub fn note(&self, event: &Event) {
        let problem = |kind, reason, address| Problem {
            kind,
            reason: Some(reason),
            address,
            ..Problem::default()
        };
        match event {
            Event::Neon(RelayEvent::Refused {
                session,
                peer,
                cause,
            }) => {
                let mut problem = problem("refused", cause.name(), Some(peer.remote().ip()));
                problem.place = Some(format!("session {session}"));
                match peer.transport() {
                    Transport::Udp => self.add(Group::Unproved, problem),
                    _ => self.add(Group::Refused, problem),
                }
            }
            // A room's member outlasts its seat.
            Event::Neon(RelayEvent::Unseated {
                session: session @ 1..,
                id,
                cause: cause @ Departure::Evicted,
            }) => {
                let mut problem = problem("lost", cause.name(), None);
                problem.place = Some(format!("session {session}, seat {id}"));
                self.add(Group::Lost, problem);
            }
            Event::Rooms(ServerEvent::HandshakeRefused { remote, code }) => {
                let problem = problem("refused", code.name(), Some(*remote));
                self.add(Group::Refused, problem);
            }
            Event::Rooms(ServerEvent::Refused {
                remote,
                code,
                reason,
                join,
            }) => {
                let mut problem = problem("refused", code.name(), Some(*remote));
                problem.text = Some(reason.clone());
                problem.name = join.as_ref().map(|it| it.name.clone());
                problem.place = join.as_ref().map(|it| match &it.code {
                    Some(code) => format!("{}/{code}", it.game),
                    None => it.game.clone(),
                });
                self.add(Group::Refused, problem);
            }
            Event::Rooms(ServerEvent::ConnectionClosed { remote, reason, .. })
                if is_loss(*reason) =>
            {
                self.add(Group::Lost, problem("lost", reason.name(), Some(*remote)));
            }
            _ => {}
        }
    }

    fn add(&self, group: Group, mut problem: Problem) {
        if let Some(text) = &mut problem.text {
            text.truncate(text.floor_char_boundary(MAX_TEXT_BYTES));
        }
        problem.address = problem.address.map(|it| it.to_canonical());
        let (network, now) = (problem.address.map(Network::from), unix_millis());
        let shares = &mut lock(&self.0)[group as usize];
        let mut entries =
            take(shares, |it| it.network == network).map_or_else(VecDeque::new, |it| it.entries);
        let earlier = take(&mut entries, |it| it.problem == problem);
        entries.truncate(FOR_EACH_ADDRESS - 1);
        entries.push_front(Arc::new(Entry {
            problem,
            count: earlier.as_ref().map_or(1, |it| it.count + 1),
            first: earlier.map_or(now, |it| it.first),
            last: now,
        }));
        shares.truncate(ADDRESSES - 1);
        shares.push_front(Share { network, entries });
    }

    /// The latest entries that mention `text`. Each address has one before any has two.
    pub(super) fn find(&self, text: &str) -> Value {
        // A worker may be waiting for the lock, so only pointers are copied under it.
        let shares: Vec<_> = (lock(&self.0).iter().flatten())
            .map(|share| share.entries.clone())
            .collect();
        let wanted = simplify(text.rsplit(['#', '=']).next().unwrap_or(text));
        let mut found = Vec::new();
        for entries in &shares {
            let entries = entries.iter().filter(|it| it.problem.mentions(&wanted));
            found.extend(entries.enumerate());
        }
        found.sort_by_key(|&(rank, it)| (it.problem.address.map(|_| rank), Reverse(it.last)));
        found.truncate(SHOWN);
        found.sort_by_key(|(_, it)| Reverse(it.last));
        Value::from_iter(found.iter().map(|(_, entry)| json!(***entry)))
    }
}

impl Problem {
    fn mentions(&self, wanted: &str) -> bool {
        let texts = [&self.place, &self.name].into_iter().flatten();
        match wanted.parse::<IpAddr>() {
            Ok(address) => self.address.map(Network::from) == Some(address.into()),
            Err(_) => {
                wanted.is_empty() || texts.into_iter().any(|it| simplify(it).contains(wanted))
            }
        }
    }
}

impl<S: Subscriber> Layer<S> for Problems {
    fn on_event(&self, event: &tracing::Event<'_>, _: Context<'_, S>) {
        if *event.metadata().level() > Level::WARN || event.metadata().target() == REPORTED {
            return;
        }
        let mut text = String::new();
        event.record(&mut |field: &Field, value: &dyn Debug| match field.name() {
            "message" => text.insert_str(0, &format!("{value:?}")),
            "client" => {}
            name => _ = write!(text, "; {name}: {value:?}"),
        });
        let address = client_of(event);
        let (group, kind) = match address {
            Some(_) => (Group::Refused, "refused"),
            None => (Group::Server, "warning"),
        };
        let problem = Problem {
            kind,
            text: Some(text),
            address,
            ..Problem::default()
        };
        self.add(group, problem);
    }
}

/// The address in a log line's `client` field.
pub fn client_of(event: &tracing::Event<'_>) -> Option<IpAddr> {
    let mut client = None;
    event.record(&mut |field: &Field, value: &dyn Debug| {
        if field.name() == "client" {
            client = format!("{value:?}").parse().ok();
        }
    });
    client
}

/// Whether the server gave up on a player that did not ask to leave.
fn is_loss(reason: ServerCloseReason) -> bool {
    use ServerCloseReason::*;
    matches!(
        reason,
        SlowConsumer
            | ActivityTimeout
            | IdleTimeout
            | RateLimited
            | InboundTooLarge
            | OutboundTooLarge
    )
}

/// People type codes in any case, and with dashes or spaces.
fn simplify(text: &str) -> String {
    text.to_lowercase().replace(['-', ' '], "")
}

fn take<T>(items: &mut VecDeque<T>, is_it: impl FnMut(&T) -> bool) -> Option<T> {
    items.remove(items.iter().position(is_it)?)
}

#[cfg(test)]
mod tests {
    use lanternfish_core::Peer;
    use lanternfish_core::neon::Refusal;
    use lanternfish_core::rooms::wire::ErrorCode;

    use super::*;

    #[test]
    fn a_flood_from_forged_addresses_is_bounded_and_pushes_out_no_proved_one() {
        let problems = Problems::default();
        problems.note(&Event::Rooms(ServerEvent::HandshakeRefused {
            remote: [192, 0, 2, 1].into(),
            code: ErrorCode::InvalidAppId,
        }));
        for session in 0..10_000 {
            let address = (session / 32_i32).to_be_bytes();
            problems.note(&Event::Neon(RelayEvent::Refused {
                session,
                peer: Peer::udp((address, 1).into()),
                cause: Refusal::NoSession,
            }));
        }
        let kept: usize = (lock(&problems.0).iter().flatten())
            .map(|it| it.entries.len())
            .sum();
        assert_eq!(kept, 1 + ADDRESSES * FOR_EACH_ADDRESS);
        assert_eq!(problems.find("").as_array().unwrap().len(), SHOWN);
        assert_eq!(problems.find("192.0.2.1")[0]["reason"], "invalid_app_id");
    }
}
