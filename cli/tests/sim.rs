//! `lanternfish sim`.

use std::process::Command;

fn sim(args: &str) -> String {
    let mut command = Command::new(env!("CARGO_BIN_EXE_lanternfish"));
    let output = command.arg("sim").args(args.split(' ')).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn a_seed_prints_the_same_trace_in_every_process() {
    let trace = sim("--seed 3 --trace");
    assert!(trace.contains("server -> p1") && trace.contains("Seed 3 passed"));
    assert_eq!(trace, sim("--seed 3 --trace"));
}

#[test]
fn many_seeds_add_up_the_same_on_any_number_of_threads() {
    let summary = sim("--seed 5 --seeds 10 --jobs 1");
    assert!(summary.starts_with("Seeds 5 to 14 passed"));
    assert_eq!(summary, sim("--seed 5 --seeds 10 --jobs 3"));
}
