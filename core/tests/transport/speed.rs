//! Delay and traffic. `tests/race` sets the same loads beside other libraries.

use std::time::Duration;

use lanternfish_core::Time;
use lanternfish_core::crossplay::transport::SendOptions;

use crate::network::{Network, ms};

const RELIABLE: SendOptions = SendOptions::RELIABLE;

/// Each of the first `senders` broadcasts a 100-byte message, stamped with the time, every frame.
fn play(net: &mut Network, senders: usize, options: SendOptions, frames: usize) {
    for _ in 0..frames {
        let mut message = [0; 100];
        message[..8].copy_from_slice(&net.now.as_nanos().to_le_bytes());
        (0..senders).for_each(|sender| net.broadcast(sender, options, &message));
        net.run(ms(16));
    }
}

/// The 99th percentile of how late those messages were.
fn late(net: &Network, member: usize) -> Duration {
    let mut delays = Vec::from_iter(net.timed(member, |on, _| on == 0).iter().map(
        |(at, message)| {
            at.since(Time::from_nanos(u64::from_le_bytes(
                *message.first_chunk().unwrap(),
            )))
        },
    ));
    delays.sort();
    delays[delays.len() * 99 / 100] - net.delay
}

fn transfer_time(net: &Network, member: usize) -> Duration {
    net.timed(member, |on, _| on == 1)[0]
        .0
        .since(ms(1000).into())
}

#[test]
fn a_loss_costs_frames_and_not_a_round_trip() {
    for (loss, limit, kilobytes) in [(0, 1, 145), (2, 20, 290), (5, 36, 290), (10, 52, 290)] {
        let mut net = Network::new(2, 1);
        net.loss_percent = loss;
        play(&mut net, 1, RELIABLE, 3000);
        net.run(ms(500));
        assert_eq!(net.received(1).len(), 3000);
        assert!(late(&net, 1) < ms(limit), "{loss}%: {:?}", late(&net, 1));
        let bytes = (net.members[0].bytes + net.members[1].bytes) / 4;
        assert!(bytes < kilobytes * 1000, "{loss}%: {bytes}");
    }
}

#[test]
fn a_full_room_sends_one_datagram_a_frame_with_its_acks() {
    let mut net = Network::new(32, 1);
    net.delay = ms(1);
    play(&mut net, 32, RELIABLE, 100);
    assert_eq!(net.received(5).len(), 3100);
    assert!(late(&net, 5) < ms(1));
    assert!(
        net.members[5].datagrams < 110,
        "{}",
        net.members[5].datagrams
    );
}

#[test]
fn a_large_broadcast_leaves_its_sender_once() {
    let mut net = Network::new(8, 1);
    net.members[0].bits_per_second = Some(10_000_000);
    net.send(
        0,
        &[3],
        RELIABLE.on_channel(1),
        b"so that the offsets differ",
    );
    net.broadcast(0, RELIABLE.on_channel(1), &vec![1; 1 << 20]);
    net.run(ms(2000));
    assert!((1..8).all(|member| net.received(member).last().unwrap().len() == 1 << 20));
    assert!(net.members[0].bytes < 1_300_000, "{}", net.members[0].bytes);
}

#[test]
fn a_transfer_fills_the_link_but_not_its_buffer() {
    for (rate, time, limit) in [(10_000_000, 2400, 39), (2_000_000, 10_500, 47)] {
        let mut net = Network::new(2, 1);
        net.members[0].bits_per_second = Some(rate);
        net.broadcast(0, RELIABLE.on_channel(1), &vec![1; 2 << 20]);
        play(&mut net, 1, SendOptions::UNRELIABLE, time as usize / 16);
        assert!(transfer_time(&net, 1) < ms(time));
        assert!(late(&net, 1) < ms(limit), "{rate}: {:?}", late(&net, 1));
    }
}

#[test]
fn a_transfer_on_a_long_path_soon_fills_the_link_and_not_its_buffer() {
    let mut net = Network::new(2, 1);
    (net.delay, net.members[0].bits_per_second) = (ms(200), Some(10_000_000));
    play(&mut net, 1, SendOptions::UNRELIABLE, 500);
    let began = net.now.since(ms(1000).into());
    net.broadcast(0, RELIABLE.on_channel(1), &vec![1; 2 << 20]);
    play(&mut net, 1, SendOptions::UNRELIABLE, 300);
    let took = transfer_time(&net, 1) - began;
    assert!(took < ms(4000), "{took:?}");
    assert!(late(&net, 1) < ms(40), "{:?}", late(&net, 1));
}

#[test]
fn a_steady_load_needs_no_datagrams_for_acks() {
    let mut net = Network::new(8, 1);
    // A newcomer is in the roster before it has a path, which is no sign of loss.
    (net.delay, net.members[0].is_cut) = (ms(1), true);
    net.run(ms(50));
    net.members[0].is_cut = false;
    let mut datagrams_in = |frames: usize| {
        let before = net.members[5].datagrams;
        for sender in (0..8).cycle().take(8 * frames) {
            net.broadcast(sender, RELIABLE, &[0; 600]);
            net.run(ms(2));
        }
        net.members[5].datagrams - before
    };
    // A new path repeats its messages.
    datagrams_in(200);
    assert_eq!(datagrams_in(100), 100);
}

#[test]
fn a_peer_that_answers_but_takes_nothing_does_not_hold_a_broadcast_up() {
    let mut net = Network::new(3, 1);
    (net.delay, net.members[2].loses_large) = (ms(1), true);
    net.broadcast(0, RELIABLE.on_channel(1), &vec![1; 1 << 20]);
    play(&mut net, 1, SendOptions::UNRELIABLE, 200);
    assert!(transfer_time(&net, 1) < ms(3000));
    assert!(late(&net, 1) < ms(2));
}

#[test]
fn a_transfer_to_one_peer_shares_the_link_with_a_transfer_to_another() {
    let mut net = Network::new(3, 1);
    net.members[0].bits_per_second = Some(4_000_000);
    for to in [1, 2] {
        net.send(0, &[to], RELIABLE.on_channel(1), &vec![to as u8; 1 << 20]);
    }
    play(&mut net, 1, SendOptions::UNRELIABLE, 350);
    assert!((1..3).all(|to| (ms(3500)..ms(5500)).contains(&transfer_time(&net, to))));
}
