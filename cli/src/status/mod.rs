//! The status page's data. It is put together on the API's thread.

mod history;
mod problems;
mod view;

use std::sync::Mutex;
use std::time::{Duration, SystemTime};

use lanternfish_core::backend::{GameKind, Query};
use lanternfish_runtime::server::{Count, Counters, Handle};
use serde_json::{Value, json};
use tokio::time::timeout;

use crate::web::metrics;
use history::History;
pub use problems::{Problems, REPORTED, client_of};

/// How many games the page shows at a time.
const PAGE: usize = 20;
/// The rest of the page must not wait for a node that does not answer.
const LIST_TIMEOUT: Duration = Duration::from_secs(2);

/// What the server keeps for the page, and what only its start knows.
pub struct Status {
    pub problems: Problems,
    history: Mutex<History>,
    workers: usize,
    open_files: Option<u64>,
    started: u64,
}

/// What the page asks for.
pub struct Wanted {
    /// Searches every node for games, and narrows the problems.
    pub find: String,
    /// Which of this node's games to list otherwise, and from where.
    pub games: Query,
    /// Leaves out the history up to this time.
    pub since: u64,
}

impl Status {
    pub fn new(problems: Problems, workers: usize, open_files: Option<u64>) -> Self {
        Self {
            problems,
            history: Mutex::default(),
            workers,
            open_files,
            started: unix_millis(),
        }
    }

    /// Adds to the history. Call it once a second.
    pub fn sample(&self, server: &Handle) {
        let metrics = metrics::read(server);
        lock(&self.history).add(unix_millis(), &metrics);
    }

    pub async fn report(&self, server: &Handle, wanted: Wanted) -> Value {
        let Wanted { find, games, since } = wanted;
        let mut report = list(server, &find, games).await;
        report["version"] = env!("CARGO_PKG_VERSION").into();
        report["now"] = unix_millis().into();
        report["started"] = self.started.into();
        report["workers"] = self.workers.into();
        report["limits"] = self.limits(server);
        report["metrics"] = json!(metrics::read(server));
        report["history"] = lock(&self.history).since(since);
        report["problems"] = self.problems.find(&find);
        report
    }

    /// Each limit on the whole server, by its setting.
    fn limits(&self, server: &Handle) -> Value {
        let counters = server.counters();
        let Counters { core, driver, .. } = &counters;
        let sockets = (driver.get(Count::Accepted)).saturating_sub(driver.get(Count::Closed));
        // The two kinds of WebSocket each have this limit.
        let websockets = core.rooms.connections.max(core.neon_sockets);
        let (rooms, connections, queued, sessions, peers) = server.inspect(|server| {
            let config = server.config();
            (
                config.server.max_rooms,
                config.security.max_connections,
                config.websocket.max_total_queue_bytes,
                config.neon.max_sessions,
                config.neon.max_peers,
            )
        });
        json!({
            "server.max_rooms": [core.rooms.rooms, rooms],
            "security.max_connections": [websockets, connections],
            "neon.max_sessions": [core.neon.hosted_sessions, sessions],
            "neon.max_peers": [core.neon.peers, peers],
            "websocket.max_total_queue_bytes": [core.rooms.queued_bytes, queued],
            "ulimit -n": self.open_files.map(|limit| [sockets, limit]),
        })
    }
}

async fn list(server: &Handle, find: &str, mut query: Query) -> Value {
    (query.limit, query.ping, query.this_node) = (Some(PAGE), true, find.is_empty());
    if !find.is_empty() {
        (query.search, query.kind, query.occupied) = (Some(find.into()), None, None);
    }
    let failed = |why: &str| json!({"rooms": [], "sessions": [], "list_error": why});
    match timeout(LIST_TIMEOUT, server.list(query)).await {
        Ok(Ok(page)) => json!({
            "rooms": Value::from_iter(page.rooms.iter().map(view::room)),
            "sessions": Value::from_iter(page.sessions.iter().map(view::session)),
            "next": page.next.map(|it| it.to_string()),
        }),
        Ok(Err(error)) => failed(&error.reason),
        Err(_) => failed("it took too long"),
    }
}

/// The query for one of the page's lists, by its name.
pub fn games(list: Option<&str>) -> Option<Query> {
    let mut query = Query::default();
    (query.kind, query.occupied) = match list {
        None => (None, None),
        Some("rooms") => (Some(GameKind::Room), Some(true)),
        Some("empty") => (Some(GameKind::Room), Some(false)),
        Some("sessions") => (Some(GameKind::Session), None),
        Some(_) => return None,
    };
    Some(query)
}

fn unix_millis() -> u64 {
    let time = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    time.as_millis() as u64
}

fn lock<T>(mutex: &Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(|error| error.into_inner())
}
