//! What is promised of each kind of message.

use lanternfish_core::crossplay::transport::*;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::network::{Member, Network, ms};

const RELIABLE: SendOptions = SendOptions::RELIABLE;

fn numbered(number: usize, len: usize) -> Vec<u8> {
    let filler = (0..len).map(|at| (at % 251 + number) as u8);
    (number as u16)
        .to_be_bytes()
        .into_iter()
        .chain(filler)
        .collect()
}

#[test]
fn the_largest_messages_arrive_and_larger_are_refused() {
    let mut net = Network::new(2, 0);
    let large = numbered(0, MAX_RELIABLE_LEN - 1);
    let mut send = |options, len| {
        (net.members[0].transport).send(net.now, Recipients::Everyone, options, &large[..len])
    };
    assert_eq!(
        send(RELIABLE, MAX_RELIABLE_LEN + 1),
        Err(SendError::TooLarge)
    );
    assert_eq!(
        send(SendOptions::LATEST, MAX_UNRELIABLE_LEN + 1),
        Err(SendError::TooLarge)
    );
    assert_eq!(
        send(RELIABLE.on_channel(16), 1),
        Err(SendError::NoSuchChannel)
    );
    send(RELIABLE, 0).unwrap();
    send(SendOptions::UNRELIABLE, MAX_UNRELIABLE_LEN).unwrap();
    send(RELIABLE, MAX_RELIABLE_LEN).unwrap();
    assert_eq!(send(RELIABLE, MAX_RELIABLE_LEN), Err(SendError::Backlog));

    net.run(ms(5000));
    let [sender, receiver] = [0, 1].map(|it| net.members[it].transport.peers().next().unwrap());
    let (sending, receiving) = (sender.sending.unwrap(), receiver.receiving.unwrap());
    assert_eq!([sending.total, receiving.total], [MAX_RELIABLE_LEN; 2]);
    assert!(0 < sending.done && sending.done <= receiving.done);
    assert_eq!(sender.unacknowledged, sending.total - sending.done);
    assert!(sender.round_trip.unwrap().abs_diff(ms(60)) < ms(1));
    net.run(ms(15_000));
    let lens = [0, MAX_UNRELIABLE_LEN, MAX_RELIABLE_LEN];
    assert!(net.received(1) == lens.map(|len| &large[..len]));
    // The relay allows a thousand packets a second.
    let seconds = net.members[1].events[2]
        .0
        .since(ms(1000).into())
        .as_secs_f64();
    assert!((net.members[0].datagrams as f64) < 1000.0 * seconds);
}

#[test]
fn an_away_member_never_blocks_a_broadcast_and_alone_gets_a_gap() {
    let mut net = Network::new(3, 0);
    (net.members[2].is_cut, net.roster[2].away) = (true, true);
    net.announce();
    net.members[0].transport.set_relay_limits(100_000, u32::MAX);
    for number in 0..5 {
        net.broadcast(0, RELIABLE, &numbered(number, 7 << 20));
        let mark = net.members[0].transport.mark(net.now);
        assert!(!net.members[0].transport.is_acknowledged(mark, None));
        net.run(ms(4000));
        assert!(net.members[0].transport.is_acknowledged(mark, None));
    }
    (net.members[2].is_cut, net.roster[2].away) = (false, false);
    net.announce();
    net.run(ms(4000));
    assert_eq!([net.gaps(1), net.received(1).len()], [0, 5]);
    assert!(matches!(net.members[2].events[0].1, Event::Gap { .. }));
    assert!(net.received(2) == [numbered(4, 7 << 20)]);
}

#[test]
fn a_new_process_gets_a_gap_and_then_what_was_not_acknowledged() {
    let mut net = Network::new(2, 0);
    net.broadcast(0, RELIABLE, b"old");
    net.broadcast(1, RELIABLE, b"before");
    net.run(ms(200));
    net.broadcast(0, RELIABLE, b"on its way");
    net.run(ms(10));
    net.members[1] = Member::default();
    net.members[1].transport.set_relay(net.now, true);
    net.roster[1].epoch += 1;
    net.announce();
    net.broadcast(1, RELIABLE, b"after");
    net.run(ms(500));
    assert_eq!([net.gaps(0), net.gaps(1)], [1, 1]);
    assert_eq!(net.received(0), [&b"before"[..], b"after"]);
    assert_eq!(net.received(1), [b"on its way"]);
}

#[test]
fn a_direct_link_is_preferred_and_its_loss_costs_no_message() {
    let mut net = Network::new(2, 0);
    let link = |net: &mut Network, is_up| {
        for (member, peer) in [(0, net.id(1)), (1, net.id(0))] {
            net.members[member]
                .transport
                .set_direct(net.now, peer, is_up);
        }
    };
    link(&mut net, true);
    net.broadcast(0, RELIABLE, b"direct");
    net.run(ms(100));
    net.members[1].is_cut = true;
    net.broadcast(0, RELIABLE, b"lost");
    net.run(ms(3000));
    assert_eq!(net.members[0].datagrams, 0);
    net.members[1].is_cut = false;
    link(&mut net, false);
    net.run(ms(31));
    assert_eq!(net.received(1), [&b"direct"[..], b"lost"]);
}

#[test]
fn latest_messages_to_different_recipients_do_not_displace_each_other() {
    let mut net = Network::new(3, 0);
    net.broadcast(0, SendOptions::LATEST, b"a");
    net.send(0, &[1], SendOptions::LATEST, b"b");
    net.broadcast(0, SendOptions::LATEST, b"c");
    net.run(ms(40));
    assert_eq!(net.received(1).concat(), b"abc");
    assert_eq!(net.received(2).concat(), b"ac");
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn every_promise_holds_through_loss_duplicates_reordering_and_cuts(
        seed: u64,
        loss in 0..30u32,
        jitter in 0..80u64,
        steps in prop::collection::vec(
            (1..8usize, 0..3u8, 0..3usize, prop_oneof![0..60usize, 0..3000usize, 0..40_000usize], 0..40u8, prop_oneof![Just(0), 0..200u64]),
            1..120,
        ),
    ) {
        let mut net = Network::new(4, seed);
        (net.loss_percent, net.duplicate_percent, net.jitter) = (loss, 10, ms(jitter));
        let mut sent = Vec::new();
        for (number, (mask, channel, kind, len, fault, pause)) in steps.into_iter().enumerate() {
            let to = Vec::from_iter((1..4).filter(|member| mask >> (member - 1) & 1 == 1));
            let options = [RELIABLE, SendOptions::UNRELIABLE, SendOptions::LATEST][kind].on_channel(channel);
            let message = numbered(number, if kind == 0 { len } else { len % (MAX_UNRELIABLE_LEN - 1) });
            net.send(0, &to, options, &message);
            sent.push((to, options, message));
            match usize::from(fault) {
                member @ 0..4 => net.members[member].is_cut ^= true,
                4 => net.members[0].transport.set_relay(net.now, true),
                _ => {}
            }
            net.run(ms(pause));
        }
        net.members.iter_mut().for_each(|member| member.is_cut = false);
        net.run(ms(60_000));
        let mark = net.members[0].transport.mark(net.now);
        prop_assert!(net.members[0].transport.is_acknowledged(mark, None));
        for (member, channel) in (1..4).flat_map(|member| (0..3).map(move |channel| (member, channel))) {
            let numbers = |reliable| {
                let messages = net.timed(member, |on, is| (on, is) == (channel, reliable));
                Vec::from_iter(messages.into_iter().map(|(_, message)| {
                    let number = usize::from(u16::from_be_bytes([message[0], message[1]]));
                    assert!(sent[number].2 == message && sent[number].0.contains(&member));
                    number
                }))
            };
            let is_owed = |&n: &usize| sent[n].0.contains(&member) && sent[n].1 == RELIABLE.on_channel(channel);
            prop_assert_eq!(numbers(true), Vec::from_iter((0..sent.len()).filter(is_owed)));
            let mut unreliable = numbers(false);
            let latest = unreliable.iter().filter(|&&n| sent[n].1.reliability == Reliability::Latest);
            prop_assert!(latest.is_sorted());
            unreliable.sort();
            prop_assert!(unreliable.windows(2).all(|pair| pair[0] != pair[1]));
            prop_assert_eq!(net.gaps(member), 0);
        }
    }
}
