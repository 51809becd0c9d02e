//! `--xdp`, on a veth pair between network namespaces of the test's own.

use std::process::Command;

use lanternfish_tests::network::{Link, isolate, shell};
use lanternfish_tests::wait_until;

use crate::process::{BINARY, Serving, find, lanternfish};

const SERVE: [&str; 4] = ["--udp", "[::]:7777", "--xdp", Link::INTERFACE];

fn serve(link: &Link, mut command: Command) -> Serving {
    command.args(["--xdp", Link::INTERFACE]);
    let serving = link.inside(|| Serving::start_on(&mut command, "[::]:7777"));
    assert!(find(&serving.banner, "XDP").contains("server, native mode"));
    serving
}

/// The binary, with no more of root's privileges than these.
fn with_only(capabilities: &str) -> Command {
    let mut command = Command::new("prlimit");
    let set = format!("--bounding-set=-all{capabilities}");
    command.args(["--memlock=65536", "setpriv", &set, BINARY]);
    command
}

#[test]
#[ignore = "needs root: tests/xdp/run"]
fn kill_9_detaches_the_program_and_a_successor_starts_at_once() {
    isolate();
    let link = Link::new(2);
    let is_attached = || link.inside(|| shell("ip link")).contains("xdp");
    for _ in 0..2 {
        let mut serving = serve(
            &link,
            with_only(",+bpf,+perfmon,+net_admin,+net_raw,+ipc_lock"),
        );
        assert!(is_attached());
        serving.child.kill().unwrap();
        assert!(!serving.succeeds());
    }
    // The kernel may finish with a dead process's descriptors after its parent has been told.
    wait_until("the program is detached", || !is_attached());
}

#[test]
#[ignore = "needs root: tests/xdp/run"]
fn a_start_that_fails_says_what_is_missing() {
    isolate();
    let link = Link::new(2);
    let refuses = |command: &mut Command, cause: &str| {
        let output = link.inside(|| command.output().unwrap());
        let message = String::from_utf8(output.stderr).unwrap();
        assert!(
            !output.status.success() && message.contains(cause),
            "{message}"
        );
    };
    refuses(
        &mut lanternfish(&["--xdp", "eth9"]),
        "eth9: no Ethernet interface",
    );
    refuses(
        &mut lanternfish(&["--xdp", Link::INTERFACE]),
        "give --udp one of them",
    );
    refuses(with_only("").args(SERVE), "needs root, or CAP_BPF");
    refuses(
        with_only(",+bpf,+perfmon,+net_admin").args(SERVE),
        "CAP_NET_RAW",
    );
    refuses(
        with_only(",+bpf,+perfmon,+net_admin,+net_raw").args(SERVE),
        "lock 24 MiB",
    );
    let _first = serve(&link, lanternfish(&[]));
    let second = ["--udp", "[::]:7778", "--xdp", Link::INTERFACE];
    refuses(&mut lanternfish(&second), "another XDP program");
}
