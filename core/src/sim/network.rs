//! The virtual clock, and all that lies between the server and each machine.

use std::collections::{BTreeMap, VecDeque};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::rc::Rc;
use std::time::Duration;

use super::broker::{FromBroker, ToBroker};
use super::faults::{Conditions, Fault};
use super::random::Rng;
use super::trace::{Trace, describe_packet};
use crate::{Closure, ConnId, Frame, Peer, Route, Time};

const DIAL_TIMEOUT: Duration = Duration::from_secs(5);
/// What a lost segment costs a WebSocket.
const RETRANSMISSION: Duration = Duration::from_millis(200);

/// How much a WebSocket takes before it blocks, if its speed is limited.
const SEND_BUFFER: u32 = 8 << 10;

/// What travels on a WebSocket.
#[derive(Clone)]
pub(super) enum Segment {
    Open,
    Text(Rc<str>),
    Binary(Rc<[u8]>),
    Ping(Rc<[u8]>),
    Pong(Rc<[u8]>),
    End(Closure),
    /// The server's close frame.
    Close(Option<u16>, &'static str),
}

impl Segment {
    pub fn new(frame: Frame<'_>) -> Self {
        match frame {
            Frame::Text(text) => Self::Text(text.into()),
            Frame::Binary(bytes) => Self::Binary(bytes.into()),
            Frame::Ping(bytes) => Self::Ping(bytes.into()),
            Frame::Pong(bytes) => Self::Pong(bytes.into()),
        }
    }

    pub fn frame(&self) -> Option<Frame<'_>> {
        Some(match self {
            Self::Text(text) => Frame::Text(text),
            Self::Binary(bytes) => Frame::Binary(bytes),
            Self::Ping(bytes) => Frame::Ping(bytes),
            Self::Pong(bytes) => Frame::Pong(bytes),
            Self::Open | Self::End(_) | Self::Close(..) => return None,
        })
    }
}

pub(super) enum ToServer {
    Datagram(Peer, Rc<[u8]>),
    /// A datagram from another node.
    Probe(usize, Rc<[u8]>),
    Segment(ConnId, Segment),
    /// The socket's reader may have stopped or started.
    Flow(ConnId),
    /// The server reads the socket again.
    Read(ConnId),
    Broker(FromBroker),
    /// The write with this number is over.
    Written(u64),
}

pub(super) enum ToMachine {
    Datagram(Peer, Rc<[u8]>),
    Segment(ConnId, Segment),
    DialTimeout(ConnId),
    Wake,
    Poke,
}

pub(super) enum Arrival {
    Node(usize, ToServer),
    Broker(ToBroker),
    Machine(usize, ToMachine),
}

pub(super) struct Machine {
    pub name: String,
    pub rng: Rng,
    pub ip: IpAddr,
    port: u16,
    /// The node that the load balancer gives its datagrams to.
    node: Option<usize>,
    association: u64,
    /// A DTLS association does not survive a change of address.
    association_works: bool,
    /// The latest association that ended with a server.
    ended_association: u64,
    /// The latest association that has sent anything, and to which node.
    used_association: (u64, usize),
    offline_until: Time,
    udp_blocked_until: Time,
    pub unread_until: Time,
    pub frozen_until: Time,
    /// The WebSockets that it believes it has.
    pub sockets: Vec<ConnId>,
}

pub(super) struct Socket {
    pub machine: usize,
    pub node: usize,
    pub route: Route,
    pub ip: IpAddr,
    pub open_at_server: bool,
    pub open_at_machine: bool,
    pub blocked: bool,
    /// When the server's end will have sent all that it holds.
    drained_at: Time,
    /// Until then it is too full to take more.
    pub full_until: Time,
    /// Whether the server has asked for it not to be read.
    pub paused: bool,
    /// What has reached the server's end and has not been read.
    pub unread: VecDeque<Segment>,
    /// Nothing more gets through.
    severed: bool,
    /// When the latest segment in each direction arrives, so that none overtakes it.
    last_up: Time,
    last_down: Time,
}

pub(super) struct Network {
    pub now: Time,
    pub conditions: Conditions,
    /// How long a WebSocket takes to send a byte to its peer.
    pub byte_time: Duration,
    pub machines: Vec<Machine>,
    pub sockets: Vec<Socket>,
    pub trace: Trace,
    /// The nodes that the load balancer takes to be running, and those of them that are ready.
    pub running: Vec<usize>,
    pub ready: Vec<usize>,
    /// No two machines have the same port, so it names the one that a datagram is for.
    ports: BTreeMap<u16, usize>,
    serial: u64,
    in_flight: BTreeMap<(Time, u64), Arrival>,
    scheduled: u64,
}

impl Machine {
    pub fn peer(&self, dtls: bool) -> Peer {
        let peer = Peer::udp((self.ip, self.port).into());
        if dtls {
            peer.with_dtls(self.association)
        } else {
            peer
        }
    }

    pub fn receives(&self, now: Time, to: Peer) -> bool {
        self.has_udp(now) && self.peer(to.association().is_some()) == to
    }

    fn has_udp(&self, now: Time) -> bool {
        self.offline_until.max(self.udp_blocked_until) <= now
    }
}

impl Network {
    pub fn new() -> Self {
        Self {
            now: Time::ZERO,
            conditions: Conditions::default(),
            byte_time: Duration::ZERO,
            machines: Vec::new(),
            sockets: Vec::new(),
            trace: Trace::default(),
            running: Vec::new(),
            ready: Vec::new(),
            ports: BTreeMap::new(),
            serial: 0,
            in_flight: BTreeMap::new(),
            scheduled: 0,
        }
    }

    pub fn add_machine(&mut self, name: String, rng: Rng) -> usize {
        let ip = self.new_ip();
        self.machines.push(Machine {
            name,
            rng,
            ip,
            port: 0,
            node: None,
            association: 0,
            association_works: false,
            ended_association: 0,
            used_association: (0, 0),
            offline_until: Time::ZERO,
            udp_blocked_until: Time::ZERO,
            unread_until: Time::ZERO,
            frozen_until: Time::ZERO,
            sockets: Vec::new(),
        });
        self.new_udp_socket(self.machines.len() - 1);
        self.machines.len() - 1
    }

    pub fn schedule(&mut self, at: Time, arrival: Arrival) {
        self.scheduled += 1;
        self.in_flight.insert((at, self.scheduled), arrival);
    }

    /// Schedules something for the node that a socket dialled.
    pub fn schedule_socket(&mut self, at: Time, conn: ConnId, arrival: ToServer) {
        let node = self.socket(conn).node;
        self.schedule(at, Arrival::Node(node, arrival));
    }

    pub fn next_arrival(&self) -> Option<Time> {
        self.in_flight.first_key_value().map(|(&(at, _), _)| at)
    }

    pub fn take_arrival(&mut self) -> Option<Arrival> {
        self.in_flight.pop_first().map(|(_, arrival)| arrival)
    }

    pub fn socket(&mut self, conn: ConnId) -> &mut Socket {
        &mut self.sockets[conn.0 as usize]
    }

    pub fn machine_at(&self, peer: Peer) -> usize {
        self.ports[&peer.remote().port()]
    }

    pub fn new_udp_socket(&mut self, machine: usize) {
        self.new_port(machine);
        self.start_dtls(machine);
    }

    /// Starts a DTLS association. The handshake is the drivers' business, and takes no time here.
    pub fn start_dtls(&mut self, machine: usize) {
        let machine = &mut self.machines[machine];
        machine.association += 1;
        machine.association_works = true;
    }

    /// A node's DTLS associations end with its process.
    pub fn end_dtls(&mut self, node: usize) {
        for machine in self
            .machines
            .iter_mut()
            .filter(|it| it.used_association.1 == node)
        {
            machine.ended_association = machine.used_association.0;
        }
    }

    pub fn can_decrypt(&self, from: Peer) -> bool {
        from.association()
            .is_none_or(|it| it > self.machines[self.machine_at(from)].ended_association)
    }

    pub fn datagram_up(&mut self, index: usize, dtls: bool, bytes: &[u8]) {
        let machine = &self.machines[index];
        if machine.has_udp(self.now) && (machine.association_works || !dtls) {
            let (from, bytes) = (machine.peer(dtls), Rc::from(bytes));
            let node = machine.node.filter(|node| self.running.contains(node));
            let node = node.unwrap_or_else(|| self.pick_node(index));
            let machine = &mut self.machines[index];
            machine.node = Some(node);
            machine.used_association = (machine.association, node);
            let arrival = |bytes| Arrival::Node(node, ToServer::Datagram(from, bytes));
            self.carry(index, "from", &bytes, arrival);
        }
    }

    pub fn datagram_down(&mut self, to: Peer, bytes: &Rc<[u8]>) {
        let index = self.machine_at(to);
        let arrival = |bytes| Arrival::Machine(index, ToMachine::Datagram(to, bytes));
        self.carry(index, "for", bytes, arrival);
    }

    pub fn dial(&mut self, machine: usize, route: Route) -> ConnId {
        let conn = ConnId(self.sockets.len() as u64);
        let node = self.pick_node(machine);
        self.sockets.push(Socket {
            machine,
            node,
            route,
            ip: self.machines[machine].ip,
            open_at_server: false,
            open_at_machine: false,
            blocked: false,
            drained_at: self.now,
            full_until: self.now,
            paused: false,
            unread: VecDeque::new(),
            severed: false,
            last_up: self.now,
            last_down: self.now,
        });
        self.machines[machine].sockets.push(conn);
        self.segment_up(conn, Segment::Open);
        let timeout = Arrival::Machine(machine, ToMachine::DialTimeout(conn));
        self.schedule(self.now + DIAL_TIMEOUT, timeout);
        conn
    }

    /// The machine lets go of a socket, and hears no more of it.
    pub fn hang_up(&mut self, conn: ConnId, closure: Closure) {
        self.segment_up(conn, Segment::End(closure));
        let machine = self.socket(conn).machine;
        self.machines[machine].sockets.retain(|&held| held != conn);
    }

    pub fn hang_up_all(&mut self, machine: usize, closure: Closure) {
        for conn in std::mem::take(&mut self.machines[machine].sockets) {
            self.segment_up(conn, Segment::End(closure));
        }
    }

    pub fn segment_up(&mut self, conn: ConnId, segment: Segment) {
        if let Some(earliest) = self.stream_arrival(conn) {
            let socket = self.socket(conn);
            socket.last_up = socket.last_up.max(earliest);
            let at = socket.last_up;
            self.schedule_socket(at, conn, ToServer::Segment(conn, segment));
        }
    }

    pub fn segment_down(&mut self, conn: ConnId, segment: Segment) {
        if let Some(earliest) = self.stream_arrival(conn) {
            let earliest = earliest + self.fill_buffer(conn, &segment);
            let socket = &mut self.sockets[conn.0 as usize];
            let read_at = earliest.max(self.machines[socket.machine].unread_until);
            socket.last_down = socket.last_down.max(read_at);
            let (at, machine) = (socket.last_down, socket.machine);
            self.schedule(
                at,
                Arrival::Machine(machine, ToMachine::Segment(conn, segment)),
            );
        }
    }

    pub fn inject(&mut self, index: usize, fault: Fault) {
        let (now, machine) = (self.now, &mut self.machines[index]);
        self.trace
            .note(now, || format!("{} suffers {fault:?}", machine.name));
        let extend = |until: &mut Time, by: Duration| *until = (*until).max(now + by);
        let sockets = machine.sockets.clone();
        match fault {
            Fault::Partition(time) => extend(&mut machine.offline_until, time),
            Fault::BlockUdp(time) => extend(&mut machine.udp_blocked_until, time),
            Fault::Freeze(time) => extend(&mut machine.frozen_until, time),
            Fault::BlockSockets(time) => {
                extend(&mut machine.unread_until, time);
                for conn in sockets {
                    self.schedule_socket(now, conn, ToServer::Flow(conn));
                }
            }
            Fault::Rebind => self.new_port(index),
            Fault::Roam => {
                self.machines[index].ip = self.new_ip();
                self.new_port(index);
                sockets
                    .into_iter()
                    .for_each(|conn| self.socket(conn).severed = true);
            }
            Fault::CutSockets => {
                for conn in sockets {
                    self.segment_up(conn, Segment::End(Closure::Lost));
                    self.segment_down(conn, Segment::End(Closure::Lost));
                    self.socket(conn).severed = true;
                }
            }
            Fault::Crash => machine.sockets.clear(),
            Fault::Kill => self.hang_up_all(index, Closure::Lost),
        }
    }

    /// Returns how long the segment waits in the server's send buffer.
    fn fill_buffer(&mut self, conn: ConnId, segment: &Segment) -> Duration {
        let (now, socket) = (self.now, &mut self.sockets[conn.0 as usize]);
        let len = segment.frame().map_or(0, |frame| frame.payload().len());
        socket.drained_at = socket.drained_at.max(now) + self.byte_time * len as u32;
        let wait = socket.drained_at.since(now);
        if wait > self.byte_time * SEND_BUFFER
            && std::mem::replace(&mut socket.full_until, socket.drained_at) <= now
        {
            self.schedule_socket(now, conn, ToServer::Flow(conn));
        }
        wait
    }

    fn pick_node(&mut self, machine: usize) -> usize {
        match (&self.ready[..], &self.running[..]) {
            ([], []) => 0,
            (&[node], _) | ([], &[node]) => node,
            ([], nodes) | (nodes, _) => self.machines[machine].rng.pick(nodes),
        }
    }

    /// Every third address is IPv6, each in a /64 of its own.
    fn new_ip(&mut self) -> IpAddr {
        self.serial += 1;
        match self.serial % 3 {
            0 => Ipv6Addr::from_bits(0xfd << 120 | u128::from(self.serial) << 64 | 1).into(),
            _ => Ipv4Addr::from_bits(10 << 24 | self.serial as u32).into(),
        }
    }

    fn new_port(&mut self, index: usize) {
        self.serial += 1;
        let machine = &mut self.machines[index];
        (machine.port, machine.association_works) = ((self.serial % 60_000) as u16 + 1024, false);
        machine.node = None;
        self.ports.insert(machine.port, index);
    }

    fn carry(
        &mut self,
        index: usize,
        way: &str,
        bytes: &Rc<[u8]>,
        arrival: impl Fn(Rc<[u8]>) -> Arrival,
    ) {
        let machine = &mut self.machines[index];
        if machine.rng.happens(self.conditions.loss) {
            let line = || format!("lost {way} {}: {}", machine.name, describe_packet(bytes));
            return self.trace.note(self.now, line);
        }
        for _ in 0..=u8::from(machine.rng.happens(self.conditions.duplication)) {
            let at = self.now + self.delay(index);
            self.schedule(at, arrival(Rc::clone(bytes)));
        }
    }

    fn stream_arrival(&mut self, conn: ConnId) -> Option<Time> {
        let socket = self.socket(conn);
        let index = Some(socket.machine).filter(|_| !socket.severed)?;
        let machine = &mut self.machines[index];
        let repeats = u32::from(machine.rng.happens(self.conditions.loss));
        Some(self.now.max(machine.offline_until) + RETRANSMISSION * repeats + self.delay(index))
    }

    fn delay(&mut self, index: usize) -> Duration {
        let Conditions {
            latency, jitter, ..
        } = self.conditions;
        let extra = jitter.as_nanos() as f64 * self.machines[index].rng.fraction();
        latency + Duration::from_nanos(extra as u64)
    }
}
