//! The embedded store: one SQLite file in a folder.

use std::fs::{self, DirBuilder, OpenOptions};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fmt, io};

use parking_lot::Mutex;
use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode, OpenFlags};

use super::Error;
use super::store::{Change, Store};

const FILE: &str = "games.sqlite";
/// "LNTF", in the file's header.
const APPLICATION_ID: i32 = 0x4c4e_5446;
/// The version of the table and its keys. Each game has a version of its own too.
const VERSION: i32 = 1;
/// How long a server that is exiting may keep the folder from the next.
const LOCK_WAIT: Duration = Duration::from_secs(1);
/// The write-ahead log is copied into the file, and starts again, at about this size.
const LOG_BYTES: u32 = 16 << 20;
/// A room of eight with a small checkpoint fits one page, and each page costs system calls.
const PAGE_BYTES: u32 = 16 << 10;

/// A [`Store`] in a folder, which needs no set-up. It locks the folder until it is dropped.
pub struct StateFolder {
    path: PathBuf,
    database: Mutex<Connection>,
}

impl StateFolder {
    /// Opens the store in `folder`, and makes both if need be, for this user alone. A store that is
    /// in use, damaged or from a later version is refused and left as it is.
    pub fn open(folder: impl AsRef<Path>) -> Result<Self, Error> {
        let path = folder.as_ref().join(FILE);
        match create(folder.as_ref(), &path).and_then(|()| connect(&path)) {
            Ok(database) => Ok(Self {
                path,
                database: Mutex::new(database),
            }),
            Err(cause) => Err(Error::Store {
                name: path.display().to_string(),
                cause,
            }),
        }
    }
}

/// SQLite gives its log the permissions of the file.
fn create(folder: &Path, file: &Path) -> io::Result<()> {
    let (mut builder, mut options) = (DirBuilder::new(), OpenOptions::new());
    #[cfg(unix)]
    {
        use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
        builder.mode(0o700);
        options.mode(0o600);
    }
    builder.recursive(true).create(folder)?;
    // Closing a file that exists would release the lock of a store that this process has open.
    match options.write(true).create_new(true).open(file) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error),
        _ => Ok(()),
    }
}

fn connect(path: &Path) -> io::Result<Connection> {
    // An absolute path is never taken for a `file:` URI.
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let database =
        Connection::open_with_flags(std::path::absolute(path)?, flags).map_err(explain)?;
    if database.is_readonly("main").map_err(explain)? {
        return Err(io::Error::other("this user may not write to it"));
    }
    match read_header(&database).map_err(explain)? {
        (0, 0, 0) => initialise(&database).map_err(explain)?,
        (APPLICATION_ID, VERSION, _) => {}
        (APPLICATION_ID, version, _) if version > VERSION => {
            return Err(io::Error::other(format!(
                "a later version wrote it: it is in format {version}, and this version reads up to {VERSION}"
            )));
        }
        _ => return Err(damaged("it is not a store of games")),
    }
    let settings = format!(
        "PRAGMA synchronous = FULL; PRAGMA journal_size_limit = {LOG_BYTES};
         PRAGMA wal_autocheckpoint = {}; PRAGMA temp_store = MEMORY;",
        LOG_BYTES / PAGE_BYTES
    );
    database.execute_batch(&settings).map_err(explain)?;
    Ok(database)
}

/// Takes the lock, and returns the file's application, its version and how many tables it has.
fn read_header(database: &Connection) -> rusqlite::Result<(i32, i32, i32)> {
    database.busy_timeout(LOCK_WAIT)?;
    // Closing then writes nothing, so a stop is quick and a refused store stays as it is.
    database.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    database.execute_batch("PRAGMA locking_mode = EXCLUSIVE")?;
    let query = "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
                 FROM pragma_application_id, pragma_user_version";
    database.query_row(query, [], |row| row.try_into())
}

fn initialise(database: &Connection) -> rusqlite::Result<()> {
    database.execute_batch(&format!(
        "PRAGMA page_size = {PAGE_BYTES}; PRAGMA auto_vacuum = FULL; PRAGMA journal_mode = WAL;
         BEGIN;
         PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {VERSION};
         CREATE TABLE records (key TEXT NOT NULL UNIQUE, crc32 INTEGER NOT NULL, value BLOB NOT NULL);
         COMMIT;
         PRAGMA wal_checkpoint(TRUNCATE);"
    ))
}

impl Store for StateFolder {
    fn load(&self, found: &mut dyn FnMut(&str, &[u8])) -> io::Result<()> {
        let database = self.database.lock();
        read_records(&database, found).map_err(explain)?;
        let verdict =
            database.query_row("PRAGMA quick_check(1)", [], |row| row.get::<_, String>(0));
        match verdict.map_err(explain)?.as_str() {
            "ok" => Ok(()),
            fault => Err(damaged(fault.lines().last().unwrap_or_default())),
        }
    }

    fn write(&self, changes: &[Change]) -> io::Result<()> {
        let mut database = self.database.lock();
        let outcome = write_records(&mut database, changes);
        // Emptying the log frees space on a full disk, and is when the file shrinks.
        let has_deleted = changes.iter().any(|(_, value)| value.is_none());
        if outcome.is_err() || has_deleted && self.is_mostly_unused(&database) {
            let _ = database.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)");
        }
        outcome.map_err(explain)
    }
}

impl StateFolder {
    fn is_mostly_unused(&self, database: &Connection) -> bool {
        let query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size";
        let used = database.query_row(query, [], |row| row.get::<_, i64>(0));
        let size = |path: &Path| fs::metadata(path).map_or(0, |it| it.len());
        // The log counts for less, since a busy server soon fills it again.
        let on_disk = size(&self.path) + size(&self.path.with_extension("sqlite-wal")) / 16;
        used.is_ok_and(|used| used.unsigned_abs() < on_disk / 2)
    }
}

impl fmt::Display for StateFolder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.path.display().fmt(f)
    }
}

fn read_records(database: &Connection, found: &mut dyn FnMut(&str, &[u8])) -> rusqlite::Result<()> {
    let mut select = database.prepare("SELECT key, crc32, value FROM records")?;
    let mut rows = select.query([])?;
    while let Some(row) = rows.next()? {
        let key = String::from_utf8_lossy(row.get_ref(0)?.as_bytes().unwrap_or_default());
        let value = row.get_ref(2)?.as_bytes().unwrap_or_default();
        let is_whole = row.get::<_, u32>(1).ok() == Some(crc32fast::hash(value));
        found(&key, if is_whole { value } else { &[] });
    }
    Ok(())
}

fn write_records(database: &mut Connection, changes: &[Change]) -> rusqlite::Result<()> {
    let transaction = database.transaction()?;
    let mut put = transaction.prepare_cached(
        "INSERT INTO records VALUES (?1, ?2, ?3) ON CONFLICT (key) DO UPDATE SET crc32 = ?2, value = ?3",
    )?;
    let mut delete = transaction.prepare_cached("DELETE FROM records WHERE key = ?1")?;
    for (key, value) in changes {
        match value {
            Some(value) => put.execute((key, crc32fast::hash(value), value))?,
            None => delete.execute([key])?,
        };
    }
    drop((put, delete));
    transaction.commit()
}

fn explain(error: rusqlite::Error) -> io::Error {
    match error.sqlite_error_code() {
        Some(ErrorCode::DatabaseBusy) => io::Error::other("another server is using it"),
        Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => damaged(error),
        _ => io::Error::other(error),
    }
}

fn damaged(cause: impl fmt::Display) -> io::Error {
    io::Error::other(format!(
        "it is damaged ({cause}); move its folder away to start without its games"
    ))
}
