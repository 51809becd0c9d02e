//! Our host and client, behind the commands and lines of `stock/peer.py`.

use std::net::SocketAddr;
use std::sync::mpsc::{Receiver, Sender, TryRecvError};
use std::time::Duration;

use lanternfish_core::neon::{
    ClientConfig, CloseReason, Endpoint, Event, HOST, HostConfig, PacketType,
};
use lanternfish_mio::{Client, Host, MioReactor, Polled};
use lanternfish_runtime::client::{NeonConnection, NeonRole};

use crate::peer::SESSION;

pub fn host(relay: SocketAddr, commands: &Receiver<String>, lines: &Sender<String>) {
    let mut config = HostConfig::new(SESSION);
    config.registry = vec![PacketType {
        id: 0x10,
        name: "move".into(),
        description: "position".into(),
    }];
    let mut host = Host::connect(&relay.to_string().parse().unwrap(), config).unwrap();
    play(&mut host, commands, lines);
}

pub fn client(relay: SocketAddr, name: &str, commands: &Receiver<String>, lines: &Sender<String>) {
    let (address, config) = (
        relay.to_string().parse().unwrap(),
        ClientConfig::new(SESSION, name),
    );
    let mut client = Client::connect(&address, config.clone()).unwrap();
    loop {
        play(&mut client, commands, lines);
        let credentials = client.request(|client| client.credentials());
        drop(client);
        if commands.recv().as_deref() != Ok("reconnect") {
            return;
        }
        client = Client::connect(&address, (config.clone(), credentials.unwrap())).unwrap();
    }
}

/// Returns when told to leave, or when the session or the test is over.
fn play<E: NeonRole>(
    peer: &mut Polled<NeonConnection<MioReactor, E>>,
    commands: &Receiver<String>,
    lines: &Sender<String>,
) {
    let mut timed = false;
    while let Ok(event) = peer.recv_timeout(Duration::from_millis(5)) {
        let measured = !timed
            && peer
                .request(|peer| Endpoint::round_trip(peer, HOST))
                .is_some();
        timed |= measured;
        for line in event
            .map(describe)
            .into_iter()
            .chain(measured.then(|| "pong".into()))
        {
            let _ = lines.send(line);
        }
        let command = match commands.try_recv() {
            Err(TryRecvError::Empty) => continue,
            command => command.unwrap_or_default(),
        };
        let ["send", to, packet_type, payload] = command.split(' ').collect::<Vec<_>>()[..] else {
            return;
        };
        let bytes = (0..payload.len())
            .step_by(2)
            .map(|at| u8::from_str_radix(&payload[at..at + 2], 16).unwrap());
        peer.send(
            to.parse().unwrap(),
            packet_type.parse().unwrap(),
            &bytes.collect::<Vec<_>>(),
        )
        .unwrap();
    }
}

fn describe(event: Event) -> String {
    match event {
        Event::Connected { id } => format!("connected {id}"),
        Event::Joined { id, name } | Event::Rejoined { id, name } => format!("joined {id} {name}"),
        Event::Left { id } => format!("left {id}"),
        Event::Closed(CloseReason::SessionEnded) => "left 1".into(),
        Event::Closed(CloseReason::Denied(_)) => "failed".into(),
        Event::Config(config) => format!("config {} {}", config.tick_rate, config.max_packet_size),
        Event::Registry(types) => types.iter().fold("registry".into(), |line, entry| {
            format!("{line} {}:{}:{}", entry.id, entry.name, entry.description)
        }),
        Event::Packet {
            from,
            packet_type,
            payload,
        } => payload
            .iter()
            .fold(format!("packet {from} {packet_type} "), |line, byte| {
                line + &format!("{byte:02x}")
            }),
        other => format!("{other:?}"),
    }
}
