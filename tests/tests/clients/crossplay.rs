use std::sync::atomic::Ordering::SeqCst;

use lanternfish_core::Transport;
use lanternfish_core::crossplay::{ClientConfig, Event, Path, To};
use lanternfish_mio::Address;
use lanternfish_tests::{Driver, on_every_driver, wait_until};

use crate::players::{Player, on};
use crate::support::{GLANCE, Nat, address_of, server_for};

/// Players who are served in turn, each with the events that it has had.
struct Table {
    driver: Driver,
    address: Address,
    seats: Vec<(Player, Vec<Event>)>,
}

impl Table {
    fn new(driver: Driver, address: Address) -> Self {
        Self {
            driver,
            address,
            seats: Vec::new(),
        }
    }

    /// Adds a player to the first one's room, and waits until it is on `path`.
    fn seat(&mut self, udp: bool, path: Path) {
        let name = format!("player {}", self.seats.len());
        let mut config = match self.seats.first() {
            Some((first, _)) => {
                ClientConfig::join("game", on!(first, it => &it.room().unwrap().code), &name)
            }
            None => ClientConfig::create("game", &name),
        };
        config.udp = udp;
        self.seats.push((
            Player::connect(self.driver, &self.address, config),
            Vec::new(),
        ));
        self.until(self.seats.len() - 1, &Event::PathChanged(Some(path)));
    }

    /// Serves everyone until a player has had `wanted`, and forgets its events up to that one.
    #[track_caller]
    fn until(&mut self, player: usize, wanted: &Event) {
        wait_until("the event comes", || {
            for (seat, events) in &mut self.seats {
                events.extend(std::iter::from_fn(|| seat.next(GLANCE).unwrap()));
            }
            let events = &mut self.seats[player].1;
            let found = events.iter().position(|event| event == wanted);
            found.map(|index| events.drain(..=index)).is_some()
        });
    }

    #[track_caller]
    fn pass(&mut self, from: usize, to: usize, payload: &[u8]) {
        let id = on!(&self.seats[to].0, it => it.me().unwrap());
        wait_until("the sender knows the recipient", || {
            let (sender, events) = &mut self.seats[from];
            events.extend(sender.next(GLANCE).unwrap());
            on!(sender, it => it.send_reliable(To::Player(id), payload)).is_ok()
        });
        let from = on!(&self.seats[from].0, it => it.me().unwrap());
        self.until(
            to,
            &Event::Message {
                from,
                channel: 0,
                reliable: true,
                payload: payload.into(),
            },
        );
    }
}

#[test]
fn players_on_different_paths_share_a_room_that_outlives_its_host() {
    on_every_driver(|setup| {
        for (transport, path) in [(Transport::Ws, Path::Udp), (Transport::Wss, Path::Dtls)] {
            let server = server_for(setup, transport);
            let mut table = Table::new(setup.driver, address_of(&server, transport));
            table.seat(true, path);
            table.seat(false, Path::WebSocket);
            table.seat(true, path);
            table.pass(0, 1, &vec![7; 256 << 10]);
            let (mut host, _) = table.seats.remove(0);
            on!(&mut host, it => it.save_checkpoint("[3]")).unwrap();
            host.close();
            table.until(0, &Event::Checkpoint("[3]".parse().unwrap()));
            let heir = on!(&table.seats[0].0, it => it.me().unwrap());
            table.until(1, &Event::HostChanged(heir));
            table.pass(0, 1, b"play on");
        }
    });
}

#[test]
fn a_player_leaves_blocked_udp_and_returns_when_it_opens() {
    on_every_driver(|setup| {
        let nat = Nat::unconnected();
        let server =
            setup.start_with(|settings| settings.public_udp_port = Some(nat.inside.port()));
        nat.state.lose_one_in.store(1, SeqCst);
        nat.state.server.set(server.udp_addr()).unwrap();
        let mut table = Table::new(setup.driver, address_of(&server, Transport::Ws));
        table.seat(false, Path::WebSocket);
        table.seat(true, Path::WebSocket);
        table.pass(1, 0, b"over the WebSocket");
        nat.state.lose_one_in.store(0, SeqCst);
        table.until(1, &Event::PathChanged(Some(Path::Udp)));
        table.pass(1, 0, b"over UDP");
    });
}

#[test]
fn a_ticket_may_name_another_host() {
    on_every_driver(|setup| {
        let server =
            setup.start_with(|settings| settings.public_udp_host = Some("localhost".into()));
        Table::new(setup.driver, address_of(&server, Transport::Ws)).seat(true, Path::Udp);
    });
}
