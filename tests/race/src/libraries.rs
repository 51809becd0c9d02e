//! Each library behind one interface, with the settings that its makers advise for games.

use std::cell::{Cell, RefCell};
use std::convert::Infallible;
use std::io::{self, Write};
use std::net::SocketAddr;
use std::rc::Rc;
use std::time::Duration;

use lanternfish_core::Time;
use lanternfish_core::crossplay::transport::{Event, Recipients, Route, SendOptions, Transport};
use lanternfish_core::rooms::wire::{RelayPeer, Uuid};
use rusty_enet as enet;

use crate::run::FRAME_MS;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Reliable,
    Unreliable,
    /// Reliable, on a channel of its own.
    Transfer,
}

#[derive(Default)]
pub struct Output {
    pub datagrams: Vec<Vec<u8>>,
    pub messages: Vec<Vec<u8>>,
    /// Bytes of a transfer.
    pub transferred: usize,
}

impl Output {
    fn deliver(&mut self, is_transfer: bool, message: &[u8]) {
        match is_transfer {
            true => self.transferred += message.len(),
            false => self.messages.push(message.into()),
        }
    }
}

/// One end of a connection. Times are in milliseconds.
pub trait End {
    fn send(&mut self, now: u64, kind: Kind, message: &[u8]);
    fn receive(&mut self, now: u64, datagram: &[u8]);
    /// Called every millisecond, after that millisecond's sends and arrivals.
    fn pump(&mut self, now: u64, output: &mut Output);
}

#[derive(Clone, Copy)]
pub enum Library {
    Lanternfish,
    Kcp,
    Enet,
    Renet,
    Quinn,
}

impl Library {
    pub const ALL: [Self; 5] = [
        Self::Lanternfish,
        Self::Kcp,
        Self::Enet,
        Self::Renet,
        Self::Quinn,
    ];

    pub fn name(self) -> &'static str {
        ["Lanternfish", "KCP", "ENet", "renet", "quinn"][self as usize]
    }

    pub fn connect(self) -> [Box<dyn End>; 2] {
        match self {
            Self::Lanternfish => [0, 1].map(|side| Box::new(lanternfish(side)) as _),
            Self::Kcp => [0, 1].map(|_| Box::new(Kcp::new()) as _),
            Self::Enet => [0, 1].map(|side| Box::new(Enet::new(side == 0)) as _),
            Self::Renet => [0, 1].map(|_| Box::new(renet()) as _),
            Self::Quinn => crate::quic::connect().map(|end| Box::new(end) as _),
        }
    }
}

fn time(ms: u64) -> Time {
    Duration::from_millis(ms).into()
}

fn lanternfish(side: usize) -> Transport {
    let roster = [2, 3].map(|client_id| RelayPeer {
        player_id: Uuid::from_u128(client_id.into()),
        client_id,
        epoch: 0,
        away: false,
    });
    let mut transport = Transport::default();
    transport.set_roster(Time::ZERO, roster[side].player_id, &roster);
    transport.set_relay(Time::ZERO, true);
    transport
}

impl End for Transport {
    fn send(&mut self, now: u64, kind: Kind, message: &[u8]) {
        let options = match kind {
            Kind::Reliable => SendOptions::RELIABLE,
            Kind::Unreliable => SendOptions::UNRELIABLE,
            Kind::Transfer => SendOptions::RELIABLE.on_channel(1),
        };
        Transport::send(self, time(now), Recipients::Everyone, options, message).unwrap();
    }

    fn receive(&mut self, now: u64, datagram: &[u8]) {
        self.handle_datagram(time(now), Route::Relay, datagram);
    }

    fn pump(&mut self, now: u64, output: &mut Output) {
        self.flush(time(now));
        self.handle_timeout(time(now));
        while let Some((_, datagram)) = self.poll_transmit() {
            output.datagrams.push(datagram.into());
        }
        while let Some(Event::Message {
            channel, payload, ..
        }) = self.poll_event()
        {
            output.deliver(channel == 1, &payload);
        }
    }
}

#[derive(Clone, Default)]
struct Datagrams(Rc<RefCell<Vec<Vec<u8>>>>);

impl Write for Datagrams {
    fn write(&mut self, datagram: &[u8]) -> io::Result<usize> {
        self.0.borrow_mut().push(datagram.into());
        Ok(datagram.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Fast mode with a window of 128, flushed at once. KCP has only reliable messages, so an
/// unreliable one is a bare datagram behind a zero, which no conversation's number starts with.
struct Kcp {
    kcp: kcp::Kcp<Datagrams>,
    out: Datagrams,
    unreliable: Vec<Vec<u8>>,
}

const KCP_PIECE_LEN: usize = 64 << 10;

impl Kcp {
    fn new() -> Self {
        let out = Datagrams::default();
        let mut kcp = kcp::Kcp::new(1, out.clone());
        kcp.set_nodelay(true, 10, 2, true);
        kcp.set_wndsize(128, 128);
        kcp.set_mtu(1200).unwrap();
        let unreliable = Vec::new();
        Self {
            kcp,
            out,
            unreliable,
        }
    }
}

impl End for Kcp {
    fn send(&mut self, _: u64, kind: Kind, message: &[u8]) {
        if kind == Kind::Unreliable {
            return self.out.0.borrow_mut().push([&[0], message].concat());
        }
        // A message may have at most 128 segments.
        for piece in message.chunks(KCP_PIECE_LEN) {
            self.kcp.send(piece).unwrap();
        }
    }

    fn receive(&mut self, _: u64, datagram: &[u8]) {
        match datagram {
            [0, message @ ..] => self.unreliable.push(message.into()),
            _ => _ = self.kcp.input(datagram).unwrap(),
        }
    }

    fn pump(&mut self, now: u64, output: &mut Output) {
        self.kcp.update(now as u32).unwrap();
        self.kcp.flush().unwrap();
        output.datagrams = self.out.0.take();
        output.messages.append(&mut self.unreliable);
        while let Ok(len) = self.kcp.peeksize() {
            let mut message = vec![0; len];
            self.kcp.recv(&mut message).unwrap();
            output.deliver(len == KCP_PIECE_LEN, &message);
        }
    }
}

struct Enet {
    host: enet::Host<enet::ReadWrite<SocketAddr, Infallible>>,
    clock: Rc<Cell<u64>>,
}

pub const ADDRESS: SocketAddr =
    SocketAddr::new(std::net::IpAddr::V4(std::net::Ipv4Addr::LOCALHOST), 1);

impl Enet {
    fn new(dials: bool) -> Self {
        let clock = Rc::new(Cell::new(0));
        let reader = clock.clone();
        let settings = enet::HostSettings {
            peer_limit: 1,
            time: Box::new(move || Duration::from_millis(reader.get())),
            seed: Some(1),
            ..Default::default()
        };
        let mut host = enet::Host::new(enet::ReadWrite::new(), settings).unwrap();
        if dials {
            host.connect(ADDRESS, 3, 0).unwrap();
        }
        Self { host, clock }
    }
}

impl End for Enet {
    fn send(&mut self, _: u64, kind: Kind, message: &[u8]) {
        let packet = match kind {
            Kind::Unreliable => enet::Packet::unreliable(message),
            Kind::Reliable | Kind::Transfer => enet::Packet::reliable(message),
        };
        self.host.broadcast(kind as u8, &packet);
    }

    fn receive(&mut self, _: u64, datagram: &[u8]) {
        self.host.socket_mut().write(ADDRESS, datagram.into());
    }

    fn pump(&mut self, now: u64, output: &mut Output) {
        self.clock.set(now);
        while let Some(event) = self.host.service().unwrap() {
            if let enet::Event::Receive {
                channel_id, packet, ..
            } = event
            {
                output.deliver(channel_id == Kind::Transfer as u8, packet.data());
            }
        }
        while let Some((_, datagram)) = self.host.socket_mut().read() {
            output.datagrams.push(datagram);
        }
    }
}

/// It resends after 90 ms, where the default is 300.
fn renet() -> renet::RenetClient {
    let channel = |kind| renet::ChannelConfig {
        channel_id: kind as u8,
        max_memory_usage_bytes: 8 << 20,
        send_type: match kind {
            Kind::Unreliable => renet::SendType::Unreliable,
            Kind::Reliable | Kind::Transfer => renet::SendType::ReliableOrdered {
                resend_time: Duration::from_millis(90),
            },
        },
    };
    let channels = Vec::from([Kind::Reliable, Kind::Unreliable, Kind::Transfer].map(channel));
    let mut client = renet::RenetClient::new(renet::ConnectionConfig {
        server_channels_config: channels.clone(),
        client_channels_config: channels,
        ..Default::default()
    });
    client.set_connected();
    client
}

impl End for renet::RenetClient {
    fn send(&mut self, _: u64, kind: Kind, message: &[u8]) {
        self.send_message(kind as u8, message.to_vec());
    }

    fn receive(&mut self, _: u64, datagram: &[u8]) {
        self.process_packet(datagram);
    }

    fn pump(&mut self, now: u64, output: &mut Output) {
        self.update(Duration::from_millis(1));
        // Each call sends an ack and a tick's worth of bytes, so it is made once a frame.
        if now.is_multiple_of(FRAME_MS) {
            output.datagrams = self.get_packets_to_send();
        }
        for kind in [Kind::Reliable, Kind::Unreliable, Kind::Transfer] {
            while let Some(message) = self.receive_message(kind as u8) {
                output.deliver(kind == Kind::Transfer, &message);
            }
        }
    }
}
