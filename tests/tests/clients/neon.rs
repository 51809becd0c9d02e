use std::io::ErrorKind;
use std::net::UdpSocket;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use lanternfish_core::neon::wire::{Body, Packet};
use lanternfish_core::neon::{CloseReason, Endpoint, Event, HOST, SendError};
use lanternfish_core::{Label, Transport};
use lanternfish_tests::{Certificate, Driver, PATIENCE, Setup, on_every_driver, wait_until};

use crate::support::{Client, EchoHost, Nat, address_at, address_of, either, named, server_for};

#[test]
fn peers_join_play_and_say_goodbye_on_every_transport() {
    on_every_driver(|setup| {
        for &transport in Transport::ALL {
            let server = server_for(setup, transport);
            let relay = address_of(&server, transport);
            let host = EchoHost::start(setup.driver, &relay);
            let [mut dropped, closed, mut last] =
                ["a", "b", "c"].map(|name| Client::seated(setup.driver, &relay, named(name)));
            for length in [0, 100, 16_376] {
                dropped.echo(&vec![7; length]);
            }
            drop(dropped);
            host.expect(&Event::Left { id: 2 });
            closed.close();
            host.expect(&Event::Left { id: 3 });

            last.echo(b"still here");
            drop(host);
            last.until(|event| (event == Event::Closed(CloseReason::SessionEnded)).then_some(()));
            assert_eq!(last.failure().kind(), ErrorKind::NotConnected);
        }
    });
}

#[test]
fn a_packet_that_dtls_cannot_carry_is_refused_aloud() {
    on_every_driver(|setup| {
        let server = server_for(setup, Transport::Dtls);
        let relay = address_of(&server, Transport::Dtls);
        let _host = EchoHost::start(setup.driver, &relay);
        let mut client = Client::seated(setup.driver, &relay, named("Ada"));
        let sent = either!(&mut client, client => client.send(HOST, 0x10, &[0; 16_377]));
        assert_eq!(sent, Err(SendError::TooLarge));
    });
}

#[test]
fn a_client_whose_address_changes_gets_back_in_by_itself() {
    on_every_driver(|setup| {
        for transport in [Transport::Udp, Transport::Dtls] {
            let server = server_for(setup, transport);
            let _host = EchoHost::start(setup.driver, &address_of(&server, transport));
            let (nat, mut config) = (Nat::before(server.udp_addr()), named("Ada"));
            config.timing.ping_interval = Duration::from_millis(100);
            config.timing.path_timeout = Duration::from_secs(1);
            let relay = address_at(&server, transport, nat.inside);
            let mut client = Client::seated(setup.driver, &relay, config);
            client.echo(b"before");

            nat.state.rebind.store(true, SeqCst);
            assert_eq!(client.until_connected(), 2);
            client.echo(b"after");
        }
    });
}

#[test]
fn a_client_that_restarts_on_the_same_port_gets_back_in() {
    on_every_driver(|setup| {
        let server = server_for(setup, Transport::Dtls);
        let _host = EchoHost::start(setup.driver, &address_of(&server, Transport::Dtls));
        let nat = Nat::before(server.udp_addr());
        let relay = address_at(&server, Transport::Dtls, nat.inside);
        let mut frozen = Client::seated(setup.driver, &relay, named("Ada"));
        frozen.echo(b"before");

        let seat = frozen.request(|client| client.credentials()).unwrap();
        let mut resumed = Client::seated(setup.driver, &relay, (named("Ada"), seat));
        resumed.echo(b"with its token");
        Client::seated(setup.driver, &relay, named("Bob")).echo(b"as a newcomer");
    });
}

#[test]
fn a_client_keeps_its_seat_from_transport_to_transport() {
    on_every_driver(|setup| {
        let server = server_for(setup, Transport::Dtls);
        let relay = address_of(&server, Transport::Dtls);
        let _host = EchoHost::start(setup.driver, &relay);
        let mut client = Client::seated(setup.driver, &relay, named("Ada"));
        for transport in [Transport::Wss, Transport::Dtls] {
            client.echo(b"here");
            let remote = address_of(&server, transport).resolve_neon().unwrap();
            either!(&mut client, client => {
                client.set_remote(remote);
                client.request_at(|client, now| client.handle_path_lost(now));
            });
            assert_eq!(client.until_connected(), 2);
        }
        client.echo(b"back");
        assert_eq!(server.counters().dtls.unwrap().associations, 3);
    });
}

#[test]
fn only_the_relays_packets_count() {
    for driver in [Driver::Mio, Driver::Tokio] {
        let [relay, stranger] = [(); 2].map(|()| UdpSocket::bind("127.0.0.1:0").unwrap());
        relay.set_read_timeout(Some(PATIENCE)).unwrap();
        let mut client = Client::connect(driver, &relay.local_addr().unwrap().into(), named("a"));
        let (_, to) = relay.recv_from(&mut [0; 99]).unwrap();
        for (socket, reason) in [(stranger, "a stranger"), (relay, "the relay")] {
            let denial = Packet::new(0, 0, Body::ConnectDeny { reason, tag: None });
            socket.send_to(&denial.to_vec(), to).unwrap();
        }
        let denied = Event::Closed(CloseReason::Denied("the relay".into()));
        assert_eq!(client.next(PATIENCE).unwrap(), Some(denied));
    }
}

#[test]
fn a_relay_that_is_not_there_is_named() {
    // A connected socket holds the port and takes nobody else's datagrams.
    let udp = UdpSocket::bind("127.0.0.1:0").unwrap();
    udp.connect(udp.local_addr().unwrap()).unwrap();
    let (_tcp, tcp_port) = crate::links::closed_tcp_port();
    for driver in [Driver::Mio, Driver::Tokio] {
        let ports = [udp.local_addr().unwrap(), tcp_port];
        for (index, transport) in Transport::ALL.iter().enumerate() {
            let text = format!("{transport}://{}", ports[index / 2]);
            let error = Client::connect(driver, &text.parse().unwrap(), named("a")).failure();
            assert_eq!(error.kind(), ErrorKind::ConnectionRefused, "{error}");
            assert!(error.to_string().starts_with(&text), "{error}");
        }
    }
}

#[test]
fn a_scheme_that_does_not_suit_the_server_is_explained() {
    let setup = Setup::new(Driver::Mio, 1);
    let [plain, encrypted] = [Transport::Udp, Transport::Wss].map(|it| server_for(setup, it));
    let mut hasty = named("a");
    hasty.timing.connect_timeout = Duration::from_millis(100);
    for (address, config, cause) in [
        (format!("dtls://{}", plain.udp_addr()), hasty, "certificate"),
        (
            format!("ws://{}", encrypted.http_addr()),
            named("a"),
            "wss://",
        ),
    ] {
        let error = Client::connect(setup.driver, &address.parse().unwrap(), config).failure();
        assert!(error.to_string().contains(cause), "{error}");
    }
}

#[test]
fn polling_never_waits_and_misses_nothing() {
    let server = Setup::new(Driver::Mio, 1).start();
    let relay = address_of(&server, Transport::Udp);
    let _host = EchoHost::start(Driver::Mio, &relay);
    let mut client = lanternfish_mio::Client::connect(&relay, named("Ada")).unwrap();
    let connected = Some(Event::Connected { id: 2 });
    wait_until("it is seated", || client.poll().unwrap() == connected);
    (0..200).for_each(|n| client.send(HOST, 0x10, &[n]).unwrap());
    let mut echoed = Vec::new();
    wait_until("all come back", || {
        while let Some(event) = client.poll().unwrap() {
            if let Event::Packet { payload, .. } = event {
                echoed.extend(payload);
            }
        }
        echoed.len() == 200
    });
    assert!(echoed.into_iter().eq(0..200));
}

#[test]
fn a_cancelled_receive_loses_nothing() {
    let server = Setup::new(Driver::Tokio, 1).start_with(|settings| {
        settings.identity = Some(Certificate::generate().identity());
    });
    let _host = EchoHost::start(Driver::Tokio, &address_of(&server, Transport::Dtls));
    let play = async |transport: Transport| {
        let (relay, config) = (address_of(&server, transport), named(transport.name()));
        let mut client = (lanternfish_tokio::Client::connect(&relay, config).await).unwrap();
        let (mut echoed, mut cancelled) = (Vec::new(), 0);
        while echoed.len() < 200 {
            tokio::select! {
                event = client.recv() => match event.unwrap() {
                    Event::Connected { .. } => {
                        (0..200).for_each(|n| client.send(HOST, 0x10, &[n]).unwrap());
                    }
                    Event::Packet { payload, .. } => echoed.extend(payload),
                    _ => {}
                },
                () = tokio::task::yield_now() => cancelled += 1,
            }
        }
        assert!(cancelled > 0 && echoed.into_iter().eq(0..200));
    };
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        for transport in [Transport::Dtls, Transport::Wss] {
            (tokio::time::timeout(PATIENCE, play(transport)).await).unwrap();
        }
    });
}
