use std::io::{BufRead, BufReader, Read};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::thread;

use crate::{PATIENCE, wait_until};

/// A server on free ports, which is killed when dropped.
pub struct Serving {
    /// The process.
    pub child: Child,
    /// Its standard output.
    pub banner: Receiver<String>,
    /// Its standard error.
    pub log: Receiver<String>,
    /// The address of its UDP port.
    pub udp: String,
    /// The address of its TCP port.
    pub http: String,
}

impl Serving {
    /// Runs `command`, and waits for its banner.
    pub fn start(command: &mut Command) -> Self {
        Self::start_on(command, "0")
    }

    /// The same, on a given UDP address.
    pub fn start_on(command: &mut Command, udp: &str) -> Self {
        Self::start_at(command, udp, "0")
    }

    /// The same, on two given addresses.
    pub fn start_at(command: &mut Command, udp: &str, http: &str) -> Self {
        command
            .args(["--udp", udp, "--http", http])
            .stdin(Stdio::null());
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let log = lines(child.stderr.take().unwrap());
        Self::adopt(child, log)
    }

    /// Waits for the banner of a server that has been started with its standard output on a pipe.
    pub fn adopt(mut child: Child, log: Receiver<String>) -> Self {
        let mut serving = Self {
            banner: lines(child.stdout.take().unwrap()),
            log,
            child,
            udp: String::new(),
            http: String::new(),
        };
        let address = |name| {
            find(&serving.banner, name)
                .split('/')
                .nth(2)
                .unwrap()
                .to_owned()
        };
        (serving.udp, serving.http) = (address("Neon"), address("Rooms"));
        serving
    }

    /// Waits for it to exit.
    pub fn succeeds(&mut self) -> bool {
        wait_until("it exits", || self.child.try_wait().unwrap().is_some());
        self.child.wait().unwrap().success()
    }
}

impl Drop for Serving {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if thread::panicking() {
            (self.log.iter()).for_each(|line| eprintln!("{}: {line}", self.http));
        }
    }
}

/// A process's output, as it comes.
pub fn lines(output: impl Read + Send + 'static) -> Receiver<String> {
    let (sender, receiver) = mpsc::channel();
    let mut lines = BufReader::new(output).lines().map_while(Result::ok);
    thread::spawn(move || lines.try_for_each(|line| sender.send(line)));
    receiver
}

/// The next line that has `text` in it.
#[track_caller]
pub fn find(lines: &Receiver<String>, text: &str) -> String {
    let mut lines = std::iter::from_fn(|| lines.recv_timeout(PATIENCE).ok());
    lines.find(|line| line.contains(text)).expect(text)
}
