//! Keeping games in a store: reading them at the start, and a thread that writes their changes.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fmt, io, mem, thread};

use flume::RecvTimeoutError;
use lanternfish_core::{Game, GameError, GameId, Server, SpentToken};

use super::hub::{Hub, unix_time};
use super::{Error, Shared};

const GAME_PREFIX: &str = "game/";
const TOKEN_PREFIX: &str = "token/";
/// How often spent tokens are written, and expired ones deleted, while no game changes.
const TOKEN_INTERVAL: Duration = Duration::from_secs(1);
/// Spent tokens beyond this many are not queued for a store that hangs.
const MAX_QUEUED: usize = 1 << 20;
/// How many games are read, or confirmed, for each time that the core is locked.
const CHUNK: usize = 64;

/// A key, with its new value or `None` to delete it.
pub type Change = (String, Option<Vec<u8>>);

/// Where a server keeps its games: a map from short ASCII keys to bytes, which one server uses at a
/// time. It displays as its name in the log. Its calls may block, since no worker makes them.
pub trait Store: fmt::Display + Send + Sync {
    /// Passes `found` every key and its value, or no bytes for a value that is damaged. It is called
    /// once, at the start, which an error stops.
    fn load(&self, found: &mut dyn FnMut(&str, &[u8])) -> io::Result<()>;

    /// Makes these changes in order, and returns once they would survive a crash. Each must be made
    /// whole or not at all. After an error they are asked for again.
    fn write(&self, changes: &[Change]) -> io::Result<()>;
}

enum Write {
    Game(GameId, Option<Vec<u8>>),
    Token(SpentToken),
}

/// The core's end of the writer's queue. The core bounds the games that are in it.
pub(super) struct WriteQueue(flume::Sender<Write>);

impl WriteQueue {
    pub fn save_game(&self, id: GameId, game: Option<&[u8]>) {
        let _ = self.0.send(Write::Game(id, game.map(Vec::from)));
    }

    pub fn save_token(&self, token: SpentToken) {
        if self.0.len() < MAX_QUEUED {
            let _ = self.0.send(Write::Token(token));
        }
    }
}

/// Gives the server what is in the store, and from then on writes its changes there. After an error
/// nothing has been written.
pub(super) fn start(store: Arc<dyn Store>, shared: &Arc<Shared>) -> Result<(), Error> {
    shared.hub.with_server(Server::keep_games);
    let mut loaded = load(&*store, &shared.hub).map_err(|cause| Error::Store {
        name: store.to_string(),
        cause,
    })?;
    loaded.tokens.sort_by_key(|token| token.expires);
    let tokens = loaded.tokens.iter().copied();
    (shared.hub).command(|server, now, _| server.keep_spent_tokens(now, tokens));
    let (sender, queue) = flume::unbounded();
    let writer = Writer {
        store,
        games: Vec::new(),
        changes: loaded.damaged.into_iter().map(|key| (key, None)).collect(),
        tokens: loaded.tokens.into(),
        unsaved_tokens: 0,
        last_error: None,
    };
    let for_writer = shared.clone();
    let thread = thread::Builder::new().name("store".into());
    thread.spawn(move || writer.run(&queue, &for_writer.hub))?;
    shared.hub.set_write_queue(WriteQueue(sender));
    Ok(())
}

#[derive(Default)]
struct Loaded {
    tokens: Vec<SpentToken>,
    /// The keys of records that cannot be used.
    damaged: Vec<String>,
}

/// This thread reads, and one for each processor parses.
fn load(store: &dyn Store, hub: &Hub) -> io::Result<Loaded> {
    let threads = thread::available_parallelism()
        .map_or(1, usize::from)
        .min(8);
    let (sender, chunks) = flume::bounded(4 * threads);
    let mut loaded = Loaded::default();
    let refused = thread::scope(|scope| {
        let import_all = |chunks: flume::Receiver<_>| -> Vec<_> {
            chunks.iter().flat_map(|chunk| import(hub, chunk)).collect()
        };
        let importers = std::iter::repeat_n(chunks, threads);
        let importers: Vec<_> = (importers.map(|it| scope.spawn(move || import_all(it)))).collect();
        let mut chunk = Vec::new();
        let outcome = store.load(&mut |key, value| {
            if key.starts_with(GAME_PREFIX) {
                chunk.push((key.to_owned(), value.to_vec()));
                if chunk.len() == CHUNK {
                    let _ = sender.send(mem::take(&mut chunk));
                }
            } else if let Some(digest) = key.strip_prefix(TOKEN_PREFIX) {
                match read_token(digest, value) {
                    Some(token) => loaded.tokens.push(token),
                    None => loaded.damaged.push(key.into()),
                }
            }
        });
        let _ = sender.send(chunk);
        drop(sender);
        let joined = importers.into_iter().map(|it| it.join());
        let refused =
            joined.flat_map(|it| it.unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        outcome.map(|()| refused.collect::<Vec<_>>())
    })?;
    if let Some((_, error)) = (refused.iter()).find(|(_, it)| matches!(it, GameError::Newer(_))) {
        return Err(io::Error::other(format!(
            "a later version wrote it: {error}"
        )));
    }
    for (key, error) in refused {
        tracing::warn!(%store, key, %error, "a stored game is lost");
        loaded.damaged.push(key);
    }
    Ok(loaded)
}

/// Returns the records that the server did not take.
fn import(hub: &Hub, records: Vec<(String, Vec<u8>)>) -> Vec<(String, GameError)> {
    let read = |(key, value): (String, Vec<u8>)| match Game::from_bytes(&value) {
        Ok(game) if game_key(game.id()) != key => (
            key,
            Err(GameError::Damaged("it is under another game's key".into())),
        ),
        game => (key, game),
    };
    let games: Vec<_> = records.into_iter().map(read).collect();
    let mut refused = Vec::new();
    hub.command(|server, now, actions| {
        for (key, game) in games {
            let outcome = game.and_then(|game| server.import_game(now, game, actions));
            refused.extend(outcome.err().map(|error| (key, error)));
        }
    });
    refused
}

fn game_key(GameId(id): GameId) -> String {
    format!("{GAME_PREFIX}{id}")
}

fn token_key(token: &SpentToken) -> String {
    format!("{TOKEN_PREFIX}{}", hex::encode(token.digest))
}

fn read_token(digest: &str, value: &[u8]) -> Option<SpentToken> {
    Some(SpentToken {
        digest: hex::FromHex::from_hex(digest).ok()?,
        expires: str::from_utf8(value).ok()?.parse().ok()?,
    })
}

/// Writes together all that was queued during its last write.
struct Writer {
    store: Arc<dyn Store>,
    /// The games that are in `changes`.
    games: Vec<GameId>,
    changes: Vec<Change>,
    /// The spent tokens that are still to be deleted, the first to expire first.
    tokens: VecDeque<SpentToken>,
    /// How many of the last of those the store does not have.
    unsaved_tokens: usize,
    last_error: Option<String>,
}

impl Writer {
    fn run(mut self, queue: &flume::Receiver<Write>, hub: &Hub) {
        let mut deadline = Instant::now() + TOKEN_INTERVAL;
        loop {
            match queue.recv_deadline(deadline) {
                Ok(write) => self.add(write),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return self.write(hub),
            }
            queue.drain().for_each(|write| self.add(write));
            if !self.games.is_empty() || deadline <= Instant::now() {
                self.write(hub);
                deadline = Instant::now() + TOKEN_INTERVAL;
            }
        }
    }

    fn add(&mut self, write: Write) {
        match write {
            Write::Game(id, game) => {
                self.games.push(id);
                self.changes.push((game_key(id), game));
            }
            Write::Token(token) => {
                self.tokens.push_back(token);
                self.unsaved_tokens += 1;
            }
        }
    }

    /// Tokens go first, so the store has a token before any seat that was taken with it.
    fn write(&mut self, hub: &Hub) {
        let (now, saved) = (
            unix_time().as_secs(),
            self.tokens.len() - self.unsaved_tokens,
        );
        let expired = self.tokens.partition_point(|token| token.expires < now);
        let deleted = self
            .tokens
            .range(..expired.min(saved))
            .map(|it| (token_key(it), None));
        let added = (self.tokens.range(expired.max(saved)..))
            .map(|it| (token_key(it), Some(it.expires.to_string().into_bytes())));
        let changes: Vec<_> = deleted.chain(added).chain(self.changes.drain(..)).collect();
        if changes.is_empty() {
            return;
        }
        let error = self.store.write(&changes).err().map(|it| it.to_string());
        for games in self.games.chunks(CHUNK) {
            hub.command(|server, now, actions| {
                (games.iter())
                    .for_each(|&id| server.handle_saved(now, id, error.is_none(), actions));
            });
        }
        self.games.clear();
        match &error {
            None => drop((
                self.tokens.drain(..expired),
                mem::take(&mut self.unsaved_tokens),
            )),
            Some(_) => {
                // Those that expired before they were written need no deleting.
                self.unsaved_tokens -= self.tokens.drain(saved..expired.max(saved)).len();
            }
        }
        if error.is_some() && error != self.last_error {
            tracing::warn!(store = %self.store, error, "cannot write to the store");
        }
        self.last_error = error;
    }
}
