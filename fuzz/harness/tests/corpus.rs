//! Replays the corpus, so that each target and each past finding is tested without a fuzzer.

use std::fs;
use std::path::Path;

macro_rules! replay {
    ($($target:ident),+) => {$(
        #[test]
        fn $target() {
            let corpus = Path::new(env!("CARGO_MANIFEST_DIR")).join("../corpus");
            let files: Vec<_> = fs::read_dir(corpus.join(stringify!($target))).unwrap().collect();
            assert!(!files.is_empty());
            for path in files.into_iter().map(|file| file.unwrap().path()) {
                println!("{}", path.display());
                lanternfish_fuzz_harness::$target::run(&fs::read(path).unwrap());
            }
        }
    )+};
}

replay!(
    dtls,
    http,
    message_pack,
    neon,
    rooms_json,
    scenario,
    stored_game,
    transport,
    websocket,
    xdp_frame
);
