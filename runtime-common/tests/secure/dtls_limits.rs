use std::time::Duration;

use allocation_counter::measure;
use lanternfish_core::Peer;
use lanternfish_runtime::secure::{DtlsDrop, DtlsLimits, DtlsOutput, HandshakeStep};

use crate::support::{Net, Pki, address, fragment};

#[test]
fn unanswered_hellos_cost_no_memory_and_amplify_nothing() {
    let mut net = Net::new();
    let hello = net.dial(address(1, 1)).dtls.poll_transmit().unwrap();
    let shortest = fragment(1, 0, 6000, 0, &[0; 36]);
    let later_piece = fragment(1, 1, 6000, 1000, &[0; 1000]);
    let flood = |net: &Net, addresses: std::ops::Range<u32>| {
        let used = measure(|| {
            for ip in addresses {
                let (from, datagram) = (address(ip, 9), [&hello, &shortest][ip as usize % 2]);
                let answers = net.answers(from, datagram);
                assert!(answers.len() == 1 && answers[0].len() < datagram.len());
                assert!(net.answers(from, &later_piece).is_empty());
            }
        });
        assert_eq!(used.bytes_current, 0);
    };
    flood(&net, 0..50_000);
    let mut caller = net.dial(address(1, 1));
    for answer in net.answers(caller.path, &net.second_hello(&mut caller)) {
        caller.open(&answer).unwrap();
    }
    flood(&net, 50_000..100_000);
    net.shake(&mut caller, |_| true).unwrap();
    net.round_trip(&mut caller);
    assert_eq!(net.answers(address(2, 2), &hello.repeat(9)).len(), 1);
}

#[test]
fn an_association_is_small_and_its_packets_allocate_nothing() {
    let mut net = Net::new();
    let (mut caller, peer) = net.connect(address(1, 0));
    let held = measure(|| (1..=100).for_each(|port| drop(net.connect(address(1, port)))));
    assert!(held.bytes_current < 100 * 1536, "{held:?}");

    let (mut up, mut down) = (caller.seal(&[1; 100]), Vec::with_capacity(200));
    let used = measure(|| {
        (net.server).open(net.now, caller.path, &mut up, |output| {
            assert_eq!(output, DtlsOutput::Packet(peer, &[1; 100]));
            assert!(net.server.seal(peer, &[1; 100], &mut down));
        });
    });
    assert_eq!(used.count_total, 0);
    assert!(!down.is_empty());
}

#[test]
fn fragments_after_the_cookie_cannot_pile_up() {
    let (net, path) = (Net::new(), address(1, 1));
    net.answers(path, &net.second_hello(&mut net.dial(path)));
    let used = measure(|| {
        for piece in 0..60 {
            net.answers(path, &fragment(16, 2, 100_000, piece * 1000, &[0; 999]));
        }
    });
    assert!(used.bytes_max < 32 << 10, "{used:?}");
    assert_eq!(net.server.counters().pending_handshakes, 0);
}

#[test]
fn idle_associations_and_abandoned_handshakes_expire() {
    let mut net = Net::new();
    let (mut seated, _) = net.connect(address(1, 1));
    net.connect(address(1, 2));
    net.answers(
        address(1, 3),
        &net.second_hello(&mut net.dial(address(1, 3))),
    );
    for _ in 0..6 {
        net.wait(Duration::from_secs(15));
        net.round_trip(&mut seated);
    }
    let counters = net.server.counters();
    assert_eq!((counters.associations, counters.pending_handshakes), (1, 0));
    assert_eq!(counters.handshakes.get(HandshakeStep::Abandoned), 1);

    net.wait(Duration::from_secs(80));
    assert_eq!(net.server.counters().associations, 0);
    assert_eq!(net.server.poll_timeout(), None);
}

#[test]
fn associations_are_bounded_for_each_address_and_in_all() {
    let limits = DtlsLimits {
        associations: 3,
        associations_per_ip: 2,
        ..DtlsLimits::default()
    };
    let mut net = Net::with(Pki::new().identity(), limits);
    let is_refused = |net: &Net, path| {
        let hello = net.second_hello(&mut net.dial(path));
        net.answers(path, &hello).is_empty()
    };
    net.connect(address(1, 1));
    net.connect(address(1, 2));
    assert!(is_refused(&net, address(1, 3)));
    net.connect(address(2, 1));
    assert!(is_refused(&net, address(3, 1)));
    assert_eq!(net.drops(DtlsDrop::Full), 2);
    // Starting again on the same port needs no more room.
    net.connect(address(1, 1));
}

/// Brings a cookie back with only the start of a hello, whose random is made of `filler`.
fn stall(net: &Net, path: Peer, filler: u8) {
    let start = [&[filler; 34][..], &[0]].concat();
    let first = fragment(1, 0, 500, 0, &[&start[..], &[0]].concat());
    let cookie = net.answers(path, &first)[0].split_off(27);
    net.answers(path, &fragment(1, 1, 500, 0, &[start, cookie].concat()));
}

#[test]
fn stalled_handshakes_are_bounded_and_keep_nobody_else_out() {
    let mut net = Net::new();
    for port in 0..600 {
        stall(&net, address(1, port), 0);
        net.wait(Duration::from_millis(10));
    }
    assert_eq!(net.server.counters().pending_handshakes, 512);
    (2..2000).for_each(|ip| stall(&net, address(ip, 1), 0));
    assert_eq!(net.server.counters().pending_handshakes, 2048);
    net.connect(address(5000, 1));
}

#[test]
fn an_address_that_keeps_starting_over_throttles_itself_alone() {
    let mut net = Net::new();
    (0..600_u16).for_each(|attempt| stall(&net, address(1, 1), (attempt % 200) as u8));
    assert_eq!(net.drops(DtlsDrop::Full), 600 - 512);
    net.connect(address(2, 1));
    assert_eq!(net.now, lanternfish_core::Time::ZERO);
    net.wait(Duration::from_secs(1));
    net.connect(address(1, 1));
}

#[test]
fn hellos_wait_in_a_bounded_queue_that_serves_each_address_in_turn() {
    let mut net = Net::new();
    let (mut seated, peer) = net.connect(address(9, 1));
    let paths = (0..300).map(|port| address(1, port)).chain([address(2, 1)]);
    let hellos = Vec::from_iter(paths.map(|it| (it, net.second_hello(&mut net.dial(it)))));
    for (path, hello) in &hellos {
        (net.server).open(net.now, *path, &mut hello.clone(), |output| {
            assert_eq!(output, DtlsOutput::HandshakeQueued);
        });
    }
    assert_eq!(net.drops(DtlsDrop::Full), 300 - 256);
    assert_eq!(net.round_trip(&mut seated), peer);

    let mut served = Vec::new();
    while net
        .server
        .advance_handshake(net.now, |to, _| served.push(to))
    {}
    served.dedup();
    assert_eq!((served.len(), served[1]), (257, address(2, 1)));
}

#[test]
fn a_waiting_handshake_holds_little_and_takes_one_place() {
    let (net, path) = (Net::new(), address(1, 1));
    let hello = net.second_hello(&mut net.dial(path));
    let held = measure(|| (0..1000).for_each(|_| drop(net.packets(path, &hello))));
    assert!(held.bytes_current < 20 << 10, "{held:?}");
    assert!(net.server.advance_handshake(net.now, |_, _| {}));
    assert!(!net.server.advance_handshake(net.now, |_, _| {}));
}
