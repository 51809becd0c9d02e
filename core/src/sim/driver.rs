//! The server's driver. Each input and each action passes the checks on its way.

use std::hash::{DefaultHasher, Hash};
use std::rc::Rc;
use std::time::Duration;

use super::check::{Checks, Violation};
use super::network::{Arrival, Network, Segment, ToServer};
use super::trace::{describe_frame, describe_packet};
use crate::{
    Action, Actions, Closure, Config, ConfigError, ConnId, Event, Seed, Server, Time, UdpEndpoint,
    Upgrade,
};

/// The wall clock when a simulation starts.
const UNIX_TIME: Duration = Duration::from_secs(1_800_000_000);

pub(super) struct Driver {
    pub server: Server,
    pub checks: Checks,
    pub wake_at: Option<Time>,
    /// Of all that the server has sent, and when.
    pub digest: DefaultHasher,
    pub sent: u64,
}

impl Driver {
    pub fn new(config: Config, dtls: bool, seed: Seed, now: Time) -> Result<Self, ConfigError> {
        let checks = Checks::new(&config, dtls);
        let mut server = Server::new(config, seed, now, UNIX_TIME + now.since(Time::ZERO))?;
        server.set_udp_endpoint(UdpEndpoint {
            port: 7777,
            dtls,
            ..UdpEndpoint::default()
        });
        Ok(Self {
            server,
            checks,
            wake_at: None,
            digest: DefaultHasher::new(),
            sent: 0,
        })
    }

    pub fn handle_timeout(&mut self, net: &mut Network) -> Result<(), Violation> {
        self.call(net, Server::handle_timeout)
    }

    pub fn handle(&mut self, net: &mut Network, arrival: ToServer) -> Result<(), Violation> {
        match arrival {
            ToServer::Datagram(from, bytes) => {
                let name = &net.machines[net.machine_at(from)].name;
                let line = || format!("{name} -> server  {}  from {from}", describe_packet(&bytes));
                net.trace.note(net.now, line);
                self.checks.datagram_in(net.now, from, &bytes);
                self.call(net, |server, now, out| {
                    server.handle_datagram(now, from, &bytes, out);
                })
            }
            ToServer::Segment(conn, Segment::Open) => self.open(net, conn),
            ToServer::Segment(conn, segment) => {
                net.socket(conn).unread.push_back(segment);
                self.read(net, conn)
            }
            ToServer::Read(conn) => self.read(net, conn),
            ToServer::Flow(conn) if net.socket(conn).open_at_server => self.update_flow(net, conn),
            ToServer::Flow(_) => Ok(()),
        }
    }

    fn read(&mut self, net: &mut Network, conn: ConnId) -> Result<(), Violation> {
        while let socket = net.socket(conn)
            && socket.open_at_server
            && !socket.paused
            && let Some(segment) = socket.unread.pop_front()
        {
            if let Some(frame) = segment.frame() {
                note_in(net, conn, || describe_frame(frame));
                self.checks.frame_in(net.now, conn, frame);
                self.call(net, |server, now, out| {
                    server.handle_frame(now, conn, frame, out)
                })?;
            } else if let Segment::End(closure) = segment {
                socket.open_at_server = false;
                note_in(net, conn, || format!("closes: {closure:?}"));
                self.checks.closed(conn);
                self.call(net, |server, now, out| {
                    server.handle_close(now, conn, closure, out)
                })?;
            }
        }
        Ok(())
    }

    fn open(&mut self, net: &mut Network, conn: ConnId) -> Result<(), Violation> {
        let socket = net.socket(conn);
        socket.open_at_server = true;
        let upgrade = Upgrade {
            route: socket.route,
            remote: socket.ip,
            host: "relay.test",
            encrypted: true,
        };
        note_in(net, conn, || format!("opens {:?}", upgrade.route));
        net.segment_down(conn, Segment::Open);
        self.checks.opened(conn, upgrade);
        self.call(net, |server, now, out| {
            server.handle_open(now, conn, upgrade, out)
        })?;
        self.handle(net, ToServer::Flow(conn))
    }

    fn update_flow(&mut self, net: &mut Network, conn: ConnId) -> Result<(), Violation> {
        let machine = net.socket(conn).machine;
        let unread_until = net.machines[machine].unread_until;
        let blocked = net.now < unread_until;
        if blocked {
            net.schedule(unread_until, Arrival::Server(ToServer::Flow(conn)));
        }
        if std::mem::replace(&mut net.socket(conn).blocked, blocked) == blocked {
            return Ok(());
        }
        note_in(net, conn, || {
            (if blocked { "is blocked" } else { "is writable" }).into()
        });
        self.checks.set_blocked(conn, blocked);
        self.call(net, |server, now, out| match blocked {
            true => server.handle_blocked(now, conn, out),
            false => server.handle_writable(now, conn, out),
        })
    }

    fn call(
        &mut self,
        net: &mut Network,
        call: impl FnOnce(&mut Server, Time, &mut Actions<'_>),
    ) -> Result<(), Violation> {
        let (now, mut verdict) = (net.now, Ok(()));
        call(&mut self.server, now, &mut |action| {
            if let Some((recipients, bytes)) = carry_out(net, &action) {
                (now, recipients, bytes).hash(&mut self.digest);
                self.sent += recipients as u64;
            }
            if verdict.is_ok() {
                verdict = self.checks.action(now, &action);
            }
        });
        self.wake_at = self.server.poll_timeout();
        verdict?;
        self.checks.call_ended(now, &self.server)
    }
}

/// Returns how many were sent something, and what.
fn carry_out<'a>(net: &mut Network, action: &Action<'a>) -> Option<(usize, &'a [u8])> {
    match *action {
        Action::Datagram { to, bytes } => {
            let shared = Rc::from(bytes);
            for &peer in to {
                if net.trace.0.is_some() {
                    let name = &net.machines[net.machine_at(peer)].name;
                    let line =
                        || format!("server -> {name}  {}  to {peer}", describe_packet(bytes));
                    net.trace.note(net.now, line);
                }
                net.datagram_down(peer, &shared);
            }
            return Some((to.len(), bytes));
        }
        Action::Frame { to, frame } => {
            let segment = Segment::new(frame);
            for &conn in to {
                note_out(net, conn, || describe_frame(frame));
                net.segment_down(conn, segment.clone());
            }
            return Some((to.len(), frame.payload()));
        }
        Action::Close { conn, reason, .. } => {
            note_out(net, conn, || format!("closes: {reason}"));
            net.socket(conn).open_at_server = false;
            net.segment_down(conn, Segment::End(Closure::Clean));
        }
        Action::PauseReading { conn } => {
            note_out(net, conn, || "is not read for now".into());
            net.socket(conn).paused = true;
        }
        Action::ResumeReading { conn } => {
            note_out(net, conn, || "is read again".into());
            net.socket(conn).paused = false;
            net.schedule(net.now, Arrival::Server(ToServer::Read(conn)));
        }
        Action::Event(Event::Neon(ref event)) => {
            net.trace.note(net.now, || format!("server: {event}"))
        }
        Action::Event(Event::Rooms(ref event)) => {
            net.trace.note(net.now, || format!("server: {event}"))
        }
        Action::Event(Event::Cluster(_)) | Action::Publish { .. } | Action::Ask(_) => {}
    }
    None
}

fn note_in(net: &mut Network, ConnId(conn): ConnId, what: impl FnOnce() -> String) {
    let name = &net.machines[net.sockets[conn as usize].machine].name;
    net.trace.note(net.now, || {
        format!("{name} -> server  socket {conn} {}", what())
    });
}

fn note_out(net: &mut Network, ConnId(conn): ConnId, what: impl FnOnce() -> String) {
    let name = &net.machines[net.sockets[conn as usize].machine].name;
    net.trace.note(net.now, || {
        format!("server -> {name}  socket {conn} {}", what())
    });
}
