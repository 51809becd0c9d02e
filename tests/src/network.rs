//! Network namespaces and veth pairs, which need root. They have no names, so the kernel removes
//! them with their last user, however the test ends.

use std::fs::{File, read_link};
use std::net::{Ipv4Addr, Ipv6Addr};
use std::os::fd::AsRawFd;
use std::process::{Command, Stdio};
use std::thread;

use nix::sched::{CloneFlags, setns, unshare};

/// Moves this thread, and the threads and processes that it starts, to a network of their own.
pub fn isolate() {
    unshare(CloneFlags::CLONE_NEWNET).expect("a network namespace needs root");
    shell("ip link set lo up");
}

/// A veth pair from an [`isolate`]d thread's network, the players', to a new one for a server.
pub struct Link {
    namespace: File,
    number: u8,
}

impl Link {
    /// The server's end.
    pub const INTERFACE: &str = "server";
    /// The host number of the players' end. The server's has 1, 2 and 3.
    pub const PLAYERS: u8 = 100;

    /// A pair with this many queues each way.
    pub fn new(queues: usize) -> Self {
        let own = || File::open("/proc/thread-self/ns/net").unwrap();
        let [thread, process] =
            ["thread-self", "self"].map(|it| read_link(format!("/proc/{it}/ns/net")));
        assert_ne!(
            thread.unwrap(),
            process.unwrap(),
            "this thread is not isolated"
        );
        let namespace = on_another_thread(|| (isolate(), own()).1);
        let (server, process) = (Self::INTERFACE, std::process::id());
        let there = format!("/proc/{process}/fd/{}", namespace.as_raw_fd());
        let queues = format!("numrxqueues {queues} numtxqueues {queues}");
        let number = shell(&format!(
            "for n in $(seq 0 99); do
                 ip link add players$n {queues} type veth peer {server} {queues} netns {there} \
                     2>/dev/null && echo $n && exit
             done; echo 'cannot make a veth pair' >&2; false"
        ));
        let number = number.trim().parse().unwrap();
        let link = Self { namespace, number };
        link.inside(|| link.bring_up(server, &[1, 2, 3]));
        link.bring_up(&link.players_interface(), &[Self::PLAYERS]);
        // Otherwise checksums would cross the pair unfinished, as they never cross a wire.
        shell(&format!("ethtool -K {} tx off", link.players_interface()));
        link
    }

    fn bring_up(&self, interface: &str, hosts: &[u8]) {
        let add = |&host| {
            let (ipv4, ipv6) = (self.ipv4(host), self.ipv6(host));
            format!("ip a add {ipv4}/24 dev {interface}; ip a add {ipv6}/64 dev {interface} nodad;")
        };
        let addresses: String = hosts.iter().map(add).collect();
        shell(&format!("{addresses} ip link set {interface} up"));
    }

    /// The players' end.
    pub fn players_interface(&self) -> String {
        format!("players{}", self.number)
    }

    /// An address on the link, from the range that is set aside for testing.
    pub fn ipv4(&self, host: u8) -> Ipv4Addr {
        Ipv4Addr::new(198, 18, self.number, host)
    }

    /// As [`Link::ipv4`].
    pub fn ipv6(&self, host: u8) -> Ipv6Addr {
        Ipv6Addr::new(0x2001, 2, 0, self.number.into(), 0, 0, 0, host.into())
    }

    /// Runs `work` in the server's network, where the sockets and processes that it makes stay.
    pub fn inside<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        on_another_thread(|| {
            setns(&self.namespace, CloneFlags::CLONE_NEWNET).unwrap();
            work()
        })
    }
}

fn on_another_thread<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    thread::scope(|scope| scope.spawn(work).join().unwrap())
}

/// Runs commands in this thread's network, and returns their output. Each must succeed.
#[track_caller]
pub fn shell(script: &str) -> String {
    let mut command = Command::new("sh");
    command.args(["-ec", &format!("PATH=$PATH:/usr/sbin:/sbin; {script}")]);
    let output = command.stderr(Stdio::inherit()).output().unwrap();
    assert!(output.status.success(), "failed: {script}");
    String::from_utf8(output.stdout).unwrap()
}
