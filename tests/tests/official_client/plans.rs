use lanternfish_tests::on_every_driver;
use serde_json::json;
use signal_fish_client::{
    ConnectionInfo, PlayerId, SessionPeer, SignalFishConfig, SignalFishEvent as Event, Topology,
    TransportKind,
};

use lanternfish_tests::official::{Player, all_hear_each_other, start, v2, v3};
use lanternfish_tests::wait_for;

fn mesh() -> SignalFishConfig {
    v2().enable_mesh()
}

fn star(transport: TransportKind) -> SignalFishConfig {
    v3().with_topologies([Topology::Host, Topology::Relay])
        .with_transports([transport, TransportKind::Relay])
}

fn next_plan(player: &mut Player, wanted: Topology) -> (Option<PlayerId>, Vec<SessionPeer>) {
    let (topology, host, peers) = wait_for!(player, Event::SessionPlan { topology, host, peers, .. } => (topology, host, peers));
    assert_eq!(topology, wanted);
    (host, peers)
}

/// Takes everyone's next plan and makes each offer that it calls for. Returns how many there were.
fn negotiate(players: &mut [&mut Player], topology: Topology) -> usize {
    let plans: Vec<_> = players
        .iter_mut()
        .map(|player| next_plan(player, topology).1)
        .collect();
    let offers = plans.iter().enumerate().flat_map(|(offerer, peers)| {
        peers
            .iter()
            .filter(|peer| peer.initiate)
            .map(move |peer| (offerer, peer.player_id))
    });
    for (offerer, peer) in offers.clone() {
        let id = players[offerer].seat.id;
        players[offerer].client.send_offer(peer, "offer").unwrap();
        let answerer = players
            .iter_mut()
            .find(|player| player.seat.id == peer)
            .unwrap();
        wait_for!(answerer, Event::SignalReceived { from, signal, .. } if from == id && signal == json!({"Offer": "offer"}));
        answerer.client.send_answer(id, "answer").unwrap();
        wait_for!(players[offerer], Event::SignalReceived { from, .. } if from == peer);
    }
    offers.count()
}

#[test]
fn a_mesh_takes_a_late_joiner() {
    on_every_driver(|setup| {
        let server = setup.start();
        let [mut a, mut b, mut c] = ["A", "B", "C"].map(|name| Player::join(&server, mesh(), name));
        start(&mut [&mut a, &mut b, &mut c]);
        assert_eq!(negotiate(&mut [&mut a, &mut b, &mut c], Topology::Mesh), 3);
        a.client
            .report_transport_status(TransportKind::WebRtc, false)
            .unwrap();
        wait_for!(
            b,
            Event::PeerTransportStatus {
                connected: false,
                ..
            }
        );
        let mut d = Player::join(&server, mesh(), "D");
        assert_eq!(
            negotiate(&mut [&mut a, &mut b, &mut c, &mut d], Topology::Mesh),
            6
        );
        all_hear_each_other(&mut [&mut a, &mut b, &mut c, &mut d]);
    });
}

#[test]
fn a_star_survives_its_host_who_returns_as_a_client() {
    on_every_driver(|setup| {
        let server = setup.start();
        let config = || star(TransportKind::WebRtc);
        let [mut a, mut b, mut c] =
            ["A", "B", "C"].map(|name| Player::join(&server, config(), name));
        start(&mut [&mut a, &mut b, &mut c]);
        assert_eq!(negotiate(&mut [&mut a, &mut b, &mut c], Topology::Host), 2);
        let seat = a.vanish();
        assert_eq!(negotiate(&mut [&mut b, &mut c], Topology::Host), 1);
        let mut a = Player::reconnect(&server, config(), &seat);
        assert_eq!(next_plan(&mut a, Topology::Host).0, Some(b.seat.id));
        wait_for!(
            a,
            Event::AuthorityChanged {
                you_are_authority: true,
                ..
            }
        );
        all_hear_each_other(&mut [&mut a, &mut b, &mut c]);

        // Without WebRTC it still gets a plan that it accepts.
        let mut a = Player::reconnect(&server, v3(), &a.vanish());
        assert!(next_plan(&mut a, Topology::Host).1.is_empty());
        all_hear_each_other(&mut [&mut a, &mut b, &mut c]);
    });
}

#[test]
fn a_direct_star_falls_to_the_relay_when_nobody_can_host() {
    on_every_driver(|setup| {
        let server = setup.start();
        let [mut a, mut b, mut c] =
            ["A", "B", "C"].map(|name| Player::join(&server, star(TransportKind::Direct), name));
        b.client
            .provide_connection_info(ConnectionInfo::Direct {
                host: "192.0.2.1".into(),
                port: 7000,
            })
            .unwrap();
        start(&mut [&mut a, &mut b, &mut c]);
        assert_eq!(next_plan(&mut a, Topology::Host).0, Some(b.seat.id));
        b.vanish();
        next_plan(&mut a, Topology::Relay);
        all_hear_each_other(&mut [&mut a, &mut c]);
    });
}

#[test]
fn a_player_reconnects_in_mid_game_whether_or_not_its_loss_was_noticed() {
    on_every_driver(|setup| {
        let server = setup.start();
        let [mut a, mut b, mut c] = ["A", "B", "C"].map(|name| Player::join(&server, mesh(), name));
        start(&mut [&mut a, &mut b, &mut c]);
        all_hear_each_other(&mut [&mut a, &mut b, &mut c]);
        let seat = a.vanish();
        wait_for!(
            b,
            Event::PlayerLeft {
                final_seq: Some(1),
                ..
            }
        );
        all_hear_each_other(&mut [&mut b, &mut c]);
        let mut old = Player::reconnect(&server, mesh(), &seat);
        assert_eq!(
            negotiate(&mut [&mut old, &mut b, &mut c], Topology::Mesh),
            3
        );
        all_hear_each_other(&mut [&mut old, &mut b, &mut c]);

        let mut a = Player::reconnect(&server, mesh(), &old.seat);
        wait_for!(old, Event::Disconnected { .. });
        assert_eq!(negotiate(&mut [&mut a, &mut b, &mut c], Topology::Mesh), 3);
        all_hear_each_other(&mut [&mut a, &mut b, &mut c]);
    });
}
