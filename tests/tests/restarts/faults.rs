//! Stores that are in use, damaged, newer, old or full.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use lanternfish_mio::{StateFolder, Store};
use lanternfish_tests::network::shell;
use lanternfish_tests::official::{Player, all_hear_each_other, v3};
use lanternfish_tests::{Serving, find, wait_until};
use nix::sched::{CloneFlags, unshare};
use tempfile::TempDir;

use crate::kept::{Kept, lanternfish, metric, signal};

const SAMPLE: &[u8] = include_bytes!("games.sqlite");

fn with_file(bytes: &[u8]) -> TempDir {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("games.sqlite"), bytes).unwrap();
    folder
}

/// The files that have anything in them.
fn contents(folder: &Path) -> Vec<Vec<u8>> {
    let files = ["games.sqlite", "games.sqlite-wal"].map(|name| fs::read(folder.join(name)));
    files
        .into_iter()
        .flatten()
        .filter(|it| !it.is_empty())
        .collect()
}

#[track_caller]
fn assert_refused(folder: &Path, reason: &str) {
    let before = contents(folder);
    let mut limited = Command::new("timeout");
    let server = lanternfish(folder);
    limited
        .arg("20")
        .arg(server.get_program())
        .args(server.get_args());
    let output = limited
        .args(["--udp", "0", "--http", "0"])
        .output()
        .unwrap();
    let said = String::from_utf8(output.stderr).unwrap();
    let names_it = said.contains(folder.join("games.sqlite").to_str().unwrap());
    assert!(
        names_it && said.contains(reason) && said.lines().count() == 1,
        "{said}"
    );
    assert!(!output.status.success() && contents(folder) == before);
}

#[test]
fn the_sample_of_format_1_opens_whole() {
    let folder = with_file(SAMPLE);
    let server = Serving::start(&mut lanternfish(folder.path()));
    assert!(find(&server.banner, "Games").ends_with("games.sqlite (2 restored)"));
    assert_eq!(
        [metric(&server, "rooms"), metric(&server, "sessions")],
        [1.0, 2.0]
    );
}

#[test]
fn the_folder_is_private_and_has_one_server() {
    let mut kept = Kept::start(&[]);
    assert_refused(&kept.folder, "another server is using it");
    let _player = Player::join(&kept.server, v3(), "A");
    kept.restart("KILL");
    let mode = |path: &Path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    let files = fs::read_dir(&kept.folder).unwrap();
    let modes: Vec<_> = files.map(|file| mode(&file.unwrap().path())).collect();
    assert_eq!((mode(&kept.folder), modes), (0o700, vec![0o600; 2]));
    assert!(StateFolder::open(&kept.folder).is_err());
}

#[test]
fn a_damaged_or_newer_store_stops_the_start_and_is_left_alone() {
    let edited = |at: usize, bytes: &[u8]| {
        let mut file = SAMPLE.to_vec();
        file[at..at + bytes.len()].copy_from_slice(bytes);
        with_file(&file)
    };
    assert_refused(
        with_file(b"Dear diary, this is not a store at all.").path(),
        "damaged",
    );
    assert_refused(with_file(&SAMPLE[..SAMPLE.len() - 4096]).path(), "damaged");
    // The first pages of the table and of its index.
    for page in [2, 3] {
        assert_refused(edited(page * 4096, &[0xff; 64]).path(), "damaged");
    }
    // SQLite's `user_version` and `application_id`.
    assert_refused(edited(60, &[0, 0, 0, 2]).path(), "a later version wrote it");
    assert_refused(edited(68, b"GPKG").path(), "not a store of games");

    let folder = with_file(SAMPLE);
    let records = [("game/8", &br#"{"format":2}"#[..]), ("game/9", b"damaged")];
    let records = records.map(|(key, value)| (key.into(), Some(value.into())));
    StateFolder::open(folder.path())
        .unwrap()
        .write(&records)
        .unwrap();
    assert_refused(folder.path(), "a later version wrote it");
}

#[test]
fn one_damaged_game_costs_only_that_game() {
    let mut file = SAMPLE.to_vec();
    let at = file.windows(4).position(|it| it == b"reef").unwrap();
    file[at] = b'b';
    let folder = with_file(&file);
    let server = Serving::start(&mut lanternfish(folder.path()));
    assert!(find(&server.log, "a stored game is lost").contains("game/-"));
    assert!(find(&server.banner, "Games").ends_with("(1 restored)"));
}

#[test]
fn the_file_shrinks_when_its_games_have_ended() {
    let folder = TempDir::new().unwrap();
    let store = StateFolder::open(folder.path()).unwrap();
    let size = || contents(folder.path()).concat().len();
    let set_all = |value: Option<Vec<u8>>| {
        let changes = Vec::from_iter((0..5000).map(|id| (format!("game/{id}"), value.clone())));
        changes.chunks(50).for_each(|it| store.write(it).unwrap());
    };
    set_all(Some(vec![1; 4000]));
    assert!(size() > 20_000_000);
    set_all(None);
    assert!(size() < 1_000_000, "{} bytes", size());
}

#[test]
fn games_go_on_while_the_disk_is_full_and_are_kept_once_it_is_not() {
    let folder = TempDir::new().unwrap();
    let disk = folder.path().to_str().unwrap();
    unshare(CloneFlags::CLONE_NEWNS).expect("a mount namespace needs root");
    shell(&format!(
        "mount --make-rprivate /; mount -t tmpfs -o size=1m tmpfs {disk}"
    ));
    let mut server = Serving::start(&mut lanternfish(folder.path()));
    let filler = folder.path().join("filler");
    assert!(fs::write(&filler, vec![0; 1 << 20]).is_err());

    let mut players = ["A", "B", "C"].map(|name| Player::join(&server, v3(), name));
    all_hear_each_other(&mut players.each_mut());
    find(&server.log, "games are not being kept");
    assert_eq!(metric(&server, "store_healthy"), 0.0);
    assert_eq!(metric(&server, "store_games_behind"), 1.0);

    fs::remove_file(&filler).unwrap();
    find(&server.log, "games are being kept again");
    signal(&server, "KILL");
    assert!(!server.succeeds());
    let mut server = Serving::start(&mut lanternfish(folder.path()));
    let mut players = players.map(|it| Player::reconnect(&server, v3(), &it.seat));
    all_hear_each_other(&mut players.each_mut());

    // A stop would now lose games, so the first signal drains. The second does not wait for the disk.
    assert!(fs::write(&filler, vec![0; 1 << 20]).is_err());
    let _late = ["D", "E"].map(|name| Player::join(&server, v3(), name));
    wait_until("the store fails", || {
        metric(&server, "store_healthy") == 0.0
    });
    signal(&server, "TERM");
    find(&server.log, "draining");
    signal(&server, "TERM");
    assert!(server.succeeds());
    shell(&format!("umount {disk}"));
}
