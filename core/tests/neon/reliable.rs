use lanternfish_core::neon::{Event, SendError};

use crate::net::*;

fn numbers(net: &Net, node: usize, from: u8) -> Vec<u32> {
    let theirs = net
        .heard(node)
        .into_iter()
        .filter(|&(sender, _)| sender == from);
    let mut numbers: Vec<_> = theirs
        .map(|(_, payload)| u32::from_le_bytes(payload.try_into().unwrap()))
        .collect();
    numbers.sort_unstable();
    numbers
}

#[test]
fn reliable_packets_arrive_exactly_once_through_a_storm() {
    for seed in 0..10 {
        let mut net = Net::playing(2);
        net.weather(storm(seed, 15, 50));
        for n in 0..300_u32 {
            net.say(
                0,
                if n % 3 == 0 { 2 } else { 0 },
                RELIABLE,
                &n.to_le_bytes(),
            );
            net.say(1, 3, RELIABLE, &n.to_le_bytes());
            net.run(ms(5));
        }
        net.run(secs(19));
        let all: Vec<u32> = (0..300).collect();
        assert_eq!(
            [numbers(&net, 1, 1), numbers(&net, 2, 2)],
            [all.clone(), all.clone()]
        );
        assert_eq!(
            numbers(&net, 2, 1),
            all.into_iter().filter(|n| n % 3 != 0).collect::<Vec<_>>()
        );
        assert!(
            net.nodes
                .iter()
                .all(|node| node.endpoint.unacknowledged() == 0)
        );
    }
}

#[test]
fn a_quiet_recipient_misses_no_broadcast_while_anothers_numbers_wrap() {
    let mut net = Net::playing(2);
    for n in 0..70_000_u32 {
        net.say(
            0,
            if n % 16_384 == 0 { 0 } else { 2 },
            RELIABLE,
            &n.to_le_bytes(),
        );
        if n % 100 == 0 {
            net.run(ms(110));
        }
    }
    net.run(secs(1));
    assert_eq!(numbers(&net, 1, 1), (0..70_000).collect::<Vec<_>>());
    assert_eq!(numbers(&net, 2, 1), [0, 16_384, 32_768, 49_152, 65_536]);
}

#[test]
fn the_sender_is_told_which_recipient_of_a_broadcast_never_answered() {
    let mut net = Net::playing(2);
    net.nodes[2].frozen = true;
    net.say(0, 0, RELIABLE, b"news");
    net.run(secs(21));
    let undelivered = Event::Undelivered {
        to: 3,
        packet_type: RELIABLE,
        payload: b"news".into(),
    };
    assert_eq!(net.nodes[0].events, [Event::Left { id: 3 }, undelivered]);
    assert_eq!(net.heard(1), [(1, &b"news"[..])]);
}

#[test]
fn repeats_follow_the_measured_round_trip() {
    let mut net = Net::playing(1);
    net.run(secs(5));
    assert_eq!(
        [
            net.nodes[0].endpoint.round_trip(2),
            net.nodes[1].endpoint.round_trip(1)
        ],
        [Some(ms(4)); 2]
    );
    net.lose_first(|hop| hop.bytes[3] == RELIABLE);
    net.say(1, 1, RELIABLE, b"soon");
    net.run(ms(40));
    assert_eq!(net.heard(0).len(), 1);
}

#[test]
fn reliable_packets_wait_out_a_change_of_path_within_a_bounded_backlog() {
    let mut net = Net::playing(1);
    net.nodes[1].endpoint.handle_path_lost(net.now);
    (0..4096_u32).for_each(|n| net.say(1, 1, RELIABLE, &n.to_le_bytes()));
    assert_eq!(
        net.nodes[1].endpoint.send(net.now, 1, RELIABLE, &[]),
        Err(SendError::Backlog)
    );
    net.run(secs(10));
    assert_eq!(numbers(&net, 0, 2), (0..4096).collect::<Vec<_>>());
}
