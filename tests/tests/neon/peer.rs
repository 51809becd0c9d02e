//! A peer that takes commands and reports events as lines, whether it is stock or ours.

use std::cell::RefCell;
use std::io::{BufRead, BufReader, Write};
use std::net::SocketAddr;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread;
use std::time::Instant;

use lanternfish_tests::PATIENCE;

pub const SESSION: i32 = 7;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Make {
    Ours,
    Stock,
}

pub struct Peer {
    commands: Sender<String>,
    lines: Receiver<String>,
    /// Lines that have come and that no expectation has taken.
    unclaimed: RefCell<Vec<String>>,
    process: Option<Child>,
}

impl Peer {
    /// A host that has registered.
    pub fn host(make: Make, relay: SocketAddr) -> Self {
        let host = match make {
            Make::Ours => {
                Self::in_thread(move |commands, lines| crate::ours::host(relay, &commands, &lines))
            }
            Make::Stock => Self::stock(&format!("host {relay} {SESSION}")),
        };
        host.expect("connected 1");
        host
    }

    /// A client that has started to join.
    pub fn client(make: Make, relay: SocketAddr, name: &'static str) -> Self {
        match make {
            Make::Ours => Self::in_thread(move |commands, lines| {
                crate::ours::client(relay, name, &commands, &lines)
            }),
            Make::Stock => Self::stock(&format!("client {relay} {SESSION} {name}")),
        }
    }

    pub fn stock(arguments: &str) -> Self {
        let python = std::env::var("NEON_PYTHON").expect("NEON_PYTHON is unset: use tests/run");
        let mut process = Command::new(python)
            .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/stock/peer.py"))
            .args(arguments.split(' '))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let (mut input, output) = (
            process.stdin.take().unwrap(),
            process.stdout.take().unwrap(),
        );
        let mut peer = Self::in_thread(move |commands, lines| {
            thread::spawn(move || {
                commands
                    .iter()
                    .try_for_each(|command| writeln!(input, "{command}"))
            });
            let _ = BufReader::new(output)
                .lines()
                .map_while(Result::ok)
                .try_for_each(|line| lines.send(line));
        });
        peer.process = Some(process);
        peer
    }

    fn in_thread(run: impl FnOnce(Receiver<String>, Sender<String>) + Send + 'static) -> Self {
        let ((commands, their_commands), (their_lines, lines)) = (channel(), channel());
        thread::spawn(move || run(their_commands, their_lines));
        Self {
            commands,
            lines,
            unclaimed: RefCell::default(),
            process: None,
        }
    }

    pub fn command(&self, command: &str) {
        self.commands.send(command.into()).unwrap();
    }

    /// Waits for a line that is `words` or starts with them, and returns the rest of it.
    #[track_caller]
    pub fn expect(&self, words: &str) -> String {
        let (deadline, mut unclaimed) =
            (Instant::now() + PATIENCE * 2, self.unclaimed.borrow_mut());
        loop {
            let matches = |line: &mut String| format!("{line} ").starts_with(&format!("{words} "));
            if let Some(line) = unclaimed.extract_if(.., matches).next() {
                return line[words.len()..].trim().into();
            }
            match self
                .lines
                .recv_timeout(deadline.saturating_duration_since(Instant::now()))
            {
                Ok(line) => unclaimed.push(line),
                Err(_) => panic!("no {words:?} among {unclaimed:?}"),
            }
        }
    }

    /// Checks that no such line has come so far.
    #[track_caller]
    pub fn expect_no(&self, word: &str) {
        let mut unclaimed = self.unclaimed.borrow_mut();
        unclaimed.extend(self.lines.try_iter());
        assert!(
            !unclaimed.iter().any(|line| line.starts_with(word)),
            "{unclaimed:?}"
        );
    }
}

impl Drop for Peer {
    /// A stock peer dies without a goodbye.
    fn drop(&mut self) {
        if let Some(process) = &mut self.process {
            let _ = process.kill();
            let _ = process.wait();
        }
    }
}
