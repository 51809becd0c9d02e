use std::cell::RefCell;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread;
use std::time::Instant;

use crate::{PATIENCE, wait_until};

/// A process or a thread that takes commands and reports events as lines.
pub struct Program {
    commands: Sender<String>,
    lines: Receiver<String>,
    /// Lines that have come and that no expectation has taken.
    unclaimed: RefCell<Vec<String>>,
    process: Option<Child>,
}

impl Program {
    /// A relay, host or client of the stock Neon library: see `stock/peer.py`.
    pub fn stock(arguments: &str) -> Self {
        let python = std::env::var("NEON_PYTHON").expect("NEON_PYTHON is unset: use tests/run");
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/stock/peer.py");
        Self::start(Command::new(python).arg(script).args(arguments.split(' ')))
    }

    /// Starts a process.
    pub fn start(command: &mut Command) -> Self {
        let piped = command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut process = piped.spawn().unwrap();
        let (mut input, output) = (
            process.stdin.take().unwrap(),
            process.stdout.take().unwrap(),
        );
        let mut program = Self::in_thread(move |commands, lines| {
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
        program.process = Some(process);
        program
    }

    /// Runs a stand-in, which takes commands and gives lines.
    pub fn in_thread(run: impl FnOnce(Receiver<String>, Sender<String>) + Send + 'static) -> Self {
        let ((commands, their_commands), (their_lines, lines)) = (channel(), channel());
        thread::spawn(move || run(their_commands, their_lines));
        Self {
            commands,
            lines,
            unclaimed: RefCell::default(),
            process: None,
        }
    }

    /// Sends a line.
    pub fn command(&self, command: &str) {
        self.commands.send(command.into()).unwrap();
    }

    /// Lets another thread send lines.
    pub fn commands(&self) -> Sender<String> {
        self.commands.clone()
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

    /// Waits for the process to end, and returns whether it succeeded.
    #[track_caller]
    pub fn succeeds(mut self) -> bool {
        let process = self.process.as_mut().unwrap();
        wait_until("it exits", || process.try_wait().unwrap().is_some());
        process.wait().unwrap().success()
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

impl Drop for Program {
    /// A process dies without a goodbye.
    fn drop(&mut self) {
        if let Some(process) = &mut self.process {
            let _ = process.kill();
            let _ = process.wait();
        }
    }
}
