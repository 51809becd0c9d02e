//! The driver of each node. Each input and each action passes the checks on its way.

use std::hash::Hash;
use std::rc::Rc;

use super::broker::{FromBroker, ToBroker};
use super::check::Verdict;
use super::network::{Network, Segment, ToServer};
use super::service::{Service, node_address, node_at, unix_time};
use super::trace::{describe_frame, describe_packet};
use crate::{Action, Actions, ConnId, Event, Route, Server, Time, Upgrade};

impl Service {
    /// Gives a running node what has arrived for it.
    pub fn handle(&mut self, net: &mut Network, node: usize, arrival: ToServer) -> Verdict {
        let id = self.broker.links[node].id;
        match arrival {
            ToServer::Datagram(from, _) if !net.can_decrypt(from) => Ok(()),
            ToServer::Datagram(from, bytes) => {
                if net.trace.0.is_some() {
                    let (name, to) = (
                        &net.machines[net.machine_at(from)].name,
                        &self.nodes[node].name,
                    );
                    let line =
                        || format!("{name} -> {to}  {}  from {from}", describe_packet(&bytes));
                    net.trace.note(net.now, line);
                }
                self.checks
                    .datagram_in(self.nodes[node].check_time(net.now), from, &bytes);
                self.call(net, node, |server, now, out| {
                    server.handle_datagram(now, from, &bytes, out);
                })
            }
            ToServer::Probe(from, bytes) => self.call(net, node, |server, now, out| {
                server.handle_datagram(now, node_address(from).into(), &bytes, out);
            }),
            ToServer::Segment(conn, Segment::Open) => self.open(net, conn),
            ToServer::Segment(conn, segment) => {
                net.socket(conn).unread.push_back(segment);
                self.read(net, conn)
            }
            ToServer::Read(conn) => self.read(net, conn),
            ToServer::Flow(conn) if net.socket(conn).open_at_server => self.update_flow(net, conn),
            ToServer::Broker(FromBroker::Message(to, bytes)) if Some(to) == id => {
                self.call(net, node, |server, now, out| {
                    server.handle_message(now, &bytes, out)
                })
            }
            ToServer::Broker(FromBroker::Response(to, request, response)) if Some(to) == id => self
                .call(net, node, |server, now, out| {
                    server.handle_store_response(now, request, response, out)
                }),
            ToServer::Written(number) => match self.disk.finish_write(net.now, number) {
                Some((id, succeeded)) => {
                    net.trace
                        .note(net.now, || format!("disk: {id:?} is written: {succeeded}"));
                    self.call(net, node, |server, now, out| {
                        server.handle_saved(now, id, succeeded, out)
                    })
                }
                None => Ok(()),
            },
            ToServer::Flow(_) | ToServer::Broker(_) => Ok(()),
        }
    }

    fn read(&mut self, net: &mut Network, conn: ConnId) -> Verdict {
        let node = net.socket(conn).node;
        while let socket = net.socket(conn)
            && socket.open_at_server
            && !socket.paused
            && let Some(segment) = socket.unread.pop_front()
        {
            if let Some(frame) = segment.frame() {
                self.note_in(net, conn, || describe_frame(frame));
                self.checks
                    .frame_in(self.nodes[node].check_time(net.now), conn, frame);
                self.call(net, node, |server, now, out| {
                    server.handle_frame(now, conn, frame, out)
                })?;
            } else if let Segment::End(closure) = segment {
                socket.open_at_server = false;
                self.note_in(net, conn, || format!("closes: {closure:?}"));
                self.checks
                    .closed(self.nodes[node].check_time(net.now), conn, closure);
                self.call(net, node, |server, now, out| {
                    server.handle_close(now, conn, closure, out)
                })?;
            }
        }
        Ok(())
    }

    fn open(&mut self, net: &mut Network, conn: ConnId) -> Verdict {
        let node = net.socket(conn).node;
        let socket = net.socket(conn);
        socket.open_at_server = true;
        let upgrade = Upgrade {
            route: socket.route,
            remote: socket.ip,
            host: "relay.test",
            // Without DTLS, a player on an encrypted rooms socket would be given no UDP port.
            encrypted: self.deployment.dtls || socket.route == Route::Neon,
        };
        self.note_in(net, conn, || format!("opens {:?}", upgrade.route));
        net.segment_down(conn, Segment::Open);
        self.checks.opened(conn, upgrade);
        self.call(net, node, |server, now, out| {
            server.handle_open(now, conn, upgrade, out)
        })?;
        self.handle(net, node, ToServer::Flow(conn))
    }

    fn update_flow(&mut self, net: &mut Network, conn: ConnId) -> Verdict {
        let node = net.socket(conn).node;
        let machine = net.socket(conn).machine;
        let unread_until = net.machines[machine].unread_until;
        if net.now < unread_until {
            self.checks.stalled(conn);
        }
        let writable_at = unread_until.max(net.socket(conn).full_until);
        let blocked = net.now < writable_at;
        if blocked {
            net.schedule_socket(writable_at, conn, ToServer::Flow(conn));
        }
        if std::mem::replace(&mut net.socket(conn).blocked, blocked) == blocked {
            return Ok(());
        }
        self.note_in(net, conn, || {
            (if blocked { "is blocked" } else { "is writable" }).into()
        });
        self.checks.set_blocked(conn, blocked);
        self.call(net, node, |server, now, out| match blocked {
            true => server.handle_blocked(now, conn, out),
            false => server.handle_writable(now, conn, out),
        })
    }

    pub fn call(
        &mut self,
        net: &mut Network,
        index: usize,
        call: impl FnOnce(&mut Server, Time, &mut Actions<'_>),
    ) -> Verdict {
        let (mut verdict, node) = (Ok(()), &mut self.nodes[index]);
        let (now, check_time) = (node.read_clock(net.now), node.check_time(net.now));
        node.server.set_wall_clock(now, unix_time(net.now));
        call(&mut node.server, now, &mut |action| {
            match action {
                Action::Publish { to, message } => {
                    self.broker
                        .send(net, index, ToBroker::Publish(to, message.into()));
                }
                Action::Datagram { to: [to], bytes } if let Some(to) = node_at(to.remote()) => {
                    return self.broker.send_probe(net, index, to, bytes);
                }
                Action::Save { id, game } => self.disk.start_write(net, id, game),
                Action::Ask(request) => {
                    let from = self.broker.links[index]
                        .id
                        .expect("only a node of a cluster asks");
                    self.broker
                        .send(net, index, ToBroker::Request(from, request.clone()));
                }
                _ => {}
            }
            if let Some((recipients, bytes)) = carry_out(net, &node.name, &action) {
                (net.now, recipients, bytes).hash(&mut self.digest);
                self.sent += recipients as u64;
            }
            if verdict.is_ok() {
                verdict = self.checks.action(check_time, &action);
            }
        });
        let timeout = node.server.poll_timeout();
        let wake_up = node.clock.plan_wake_up(timeout);
        node.wake_at = wake_up.map(|at| node.started_at + node.clock.elapsed_at(at));
        match (node.server.is_ready(), net.ready.contains(&index)) {
            (true, false) => net.ready.push(index),
            (false, true) => net.ready.retain(|&it| it != index),
            _ => {}
        }
        verdict?;
        let has_caught_up = timeout.is_none_or(|at| at > now);
        self.checks
            .call_ended(check_time, &node.server, has_caught_up)
    }

    fn note_in(&self, net: &mut Network, ConnId(conn): ConnId, what: impl FnOnce() -> String) {
        let socket = &net.sockets[conn as usize];
        let (from, to) = (
            &net.machines[socket.machine].name,
            &self.nodes[socket.node].name,
        );
        net.trace.note(net.now, || {
            format!("{from} -> {to}  socket {conn} {}", what())
        });
    }
}

/// Returns how many were sent something, and what.
fn carry_out<'a>(net: &mut Network, name: &str, action: &Action<'a>) -> Option<(usize, &'a [u8])> {
    match *action {
        Action::Datagram { to, bytes } => {
            let shared = Rc::from(bytes);
            for &peer in to {
                if net.trace.0.is_some() {
                    let to = &net.machines[net.machine_at(peer)].name;
                    let line = || format!("{name} -> {to}  {}  to {peer}", describe_packet(bytes));
                    net.trace.note(net.now, line);
                }
                net.datagram_down(peer, &shared);
            }
            return Some((to.len(), bytes));
        }
        Action::Frame { to, frame } => {
            let segment = Segment::new(frame);
            for &conn in to {
                note_out(net, name, conn, || describe_frame(frame));
                net.segment_down(conn, segment.clone());
            }
            return Some((to.len(), frame.payload()));
        }
        Action::Close { conn, code, reason } => {
            note_out(net, name, conn, || format!("closes: {reason}"));
            net.socket(conn).open_at_server = false;
            net.segment_down(conn, Segment::Close(code, reason));
        }
        Action::PauseReading { conn } => {
            note_out(net, name, conn, || "is not read for now".into());
            net.socket(conn).paused = true;
        }
        Action::ResumeReading { conn } => {
            note_out(net, name, conn, || "is read again".into());
            net.socket(conn).paused = false;
            net.schedule_socket(net.now, conn, ToServer::Read(conn));
        }
        Action::Event(Event::Neon(ref event)) => {
            net.trace.note(net.now, || format!("{name}: {event}"))
        }
        Action::Event(Event::Rooms(ref event)) => {
            net.trace.note(net.now, || format!("{name}: {event}"))
        }
        Action::Event(Event::Cluster(ref event)) => {
            net.trace.note(net.now, || format!("{name}: {event}"))
        }
        Action::Event(Event::Store { .. })
        | Action::Save { .. }
        | Action::SaveToken(_)
        | Action::Publish { .. }
        | Action::Event(Event::Room(_))
        | Action::Answer { .. }
        | Action::Ask(_) => {}
    }
    None
}

fn note_out(net: &mut Network, from: &str, ConnId(conn): ConnId, what: impl FnOnce() -> String) {
    let to = &net.machines[net.sockets[conn as usize].machine].name;
    net.trace.note(net.now, || {
        format!("{from} -> {to}  socket {conn} {}", what())
    });
}
