use std::process::Command;

pub use lanternfish_tests::{Serving, find};

pub const BINARY: &str = env!("CARGO_BIN_EXE_lanternfish");

pub fn lanternfish(args: &[&str]) -> Command {
    let mut command = Command::new(BINARY);
    command.args(args);
    command
}
