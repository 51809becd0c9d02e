use std::ops::{Deref, DerefMut};
use std::process::{Child, Command};
use std::sync::mpsc::Receiver;

pub use lanternfish_tests::find;

pub const BINARY: &str = env!("CARGO_BIN_EXE_lanternfish");

pub fn lanternfish(args: &[&str]) -> Command {
    let mut command = Command::new(BINARY);
    command.args(args);
    command
}

/// A server's process, to which each scenario adds the methods that it needs.
pub struct Serving(lanternfish_tests::Serving);

impl Serving {
    pub fn start(command: &mut Command) -> Self {
        Self::start_on(command, "0")
    }

    pub fn start_on(command: &mut Command, udp: &str) -> Self {
        Self(lanternfish_tests::Serving::start_on(command, udp))
    }

    pub fn adopt(child: Child, log: Receiver<String>) -> Self {
        Self(lanternfish_tests::Serving::adopt(child, log))
    }
}

impl Deref for Serving {
    type Target = lanternfish_tests::Serving;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl DerefMut for Serving {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}
