use std::time::Duration;

use lanternfish_runtime::secure::{DtlsDrop, HandshakeStep, Trust};

use crate::support::{Net, Pki, address, fragment};

#[test]
fn handshakes_complete_at_20_percent_loss_in_datagrams_of_1200_bytes() {
    let (mut net, mut random, mut largest) = (Net::new(), 1_u64, 0);
    for port in 1..=200 {
        let (mut caller, started) = (net.dial(address(1, port)), net.now);
        let passes = |datagram: &[u8]| {
            largest = largest.max(datagram.len());
            random = random
                .wrapping_mul(6_364_136_223_846_793_005)
                .wrapping_add(1);
            (random >> 33) % 5 != 0
        };
        net.shake(&mut caller, passes).unwrap();
        assert!(net.now.since(started) < Duration::from_secs(10));
        net.round_trip(&mut caller);
    }
    assert_eq!(largest, 1200);
}

#[test]
fn a_handshake_survives_the_loss_of_any_one_datagram() {
    let mut net = Net::new();
    for lost in 1..=10 {
        let (mut caller, mut sent) = (net.dial(address(1, lost)), 0);
        let passes = |_: &[u8]| {
            sent += 1;
            sent != lost
        };
        net.shake(&mut caller, passes).unwrap();
        net.round_trip(&mut caller);
    }
}

#[test]
fn a_client_that_is_never_answered_gives_up() {
    let mut net = Net::new();
    let mut caller = net.dial(address(1, 1));
    let error = net.shake(&mut caller, |_| false).unwrap_err();
    assert_eq!(error.kind(), std::io::ErrorKind::TimedOut);
}

#[test]
fn a_new_handshake_runs_beside_the_old_association_and_then_replaces_it() {
    let (mut net, path) = (Net::new(), address(1, 1));
    let (mut old, old_peer) = net.connect(path);
    let mut new = net.dial(path);
    for answer in net.answers(path, &net.second_hello(&mut new)) {
        new.open(&answer).unwrap();
    }
    assert_eq!(net.round_trip(&mut old), old_peer);

    net.shake(&mut new, |_| true).unwrap();
    assert_ne!(net.round_trip(&mut new), old_peer);
    assert_eq!(net.open(path, &old.seal(b"stale")), None);
    assert!(!net.server.seal(old_peer, b"secret", &mut Vec::new()));
    assert_eq!(net.server.counters().associations, 1);
}

#[test]
fn replayed_handshakes_leave_a_live_association_alone() {
    let (mut net, path, mut recorded) = (Net::new(), address(1, 1), Vec::new());
    let mut callers = [net.dial(path), net.dial(path)];
    for caller in &mut callers {
        let record = |datagram: &[u8]| {
            recorded.push(datagram.to_vec());
            true
        };
        net.shake(caller, record).unwrap();
    }
    let [_, live] = &mut callers;
    let peer = net.round_trip(live);
    for datagram in recorded {
        for answer in net.answers(path, &datagram) {
            assert_eq!(live.open(&answer).unwrap(), None);
        }
        assert_eq!(net.round_trip(live), peer);
    }
}

#[test]
fn a_hello_may_come_in_fragments_in_one_datagram_or_many() {
    let mut net = Net::new();
    for (port, records_in_a_datagram) in [(1, 1), (2, 7)] {
        let mut caller = net.dial(address(1, port));
        for sequence in [0, 1] {
            let hello = caller.dtls.poll_transmit().unwrap().split_off(25);
            let piece = |at: usize, end| fragment(1, sequence, hello.len(), at, &hello[at..end]);
            let mut records = vec![piece(0, 60)];
            let rest = (60..hello.len()).step_by(10);
            records.extend(rest.map(|at| piece(at, hello.len().min(at + 12))));
            for datagram in records.chunks(records_in_a_datagram) {
                for answer in net.answers(caller.path, &datagram.concat()) {
                    caller.open(&answer).unwrap();
                }
            }
        }
        net.shake(&mut caller, |_| true).unwrap();
        net.round_trip(&mut caller);
    }
    assert_eq!(
        net.now,
        lanternfish_core::Time::ZERO,
        "nothing was repeated"
    );
}

#[test]
fn a_hello_that_was_changed_on_the_way_fails_the_handshake() {
    let mut net = Net::new();
    let mut caller = net.dial(address(1, 1));
    let mut hello = net.second_hello(&mut caller).split_off(25);
    // A session id, the one part of a hello that the library is not shown.
    hello.splice(34..35, [2, 7, 7]);
    for answer in net.answers(caller.path, &fragment(1, 1, hello.len(), 0, &hello)) {
        caller.open(&answer).unwrap();
    }
    assert!(net.shake(&mut caller, |_| true).is_err());
    assert_eq!(net.server.counters().associations, 0);
}

#[test]
fn a_client_that_offers_only_cbc_is_refused() {
    let net = Net::new();
    let mut caller = net.dial(address(1, 1));
    let mut hello = net.second_hello(&mut caller);
    let offer = [0xC0, 0x2B, 0xC0, 0x2F];
    let at = hello.windows(4).rposition(|bytes| bytes == offer).unwrap();
    hello[at..at + 4].copy_from_slice(&[0xC0, 0x0A, 0xC0, 0x14]);
    let error = caller.open(&net.answers(caller.path, &hello)[0]);
    assert!((error.unwrap_err().to_string()).contains("InsufficientSecurity"));
    let counters = net.server.counters();
    assert_eq!(counters.handshakes.get(HandshakeStep::Failed), 1);
    assert_eq!(counters.pending_handshakes, 0);
}

#[test]
fn a_cookie_serves_only_its_own_address_and_not_for_long() {
    let mut net = Net::new();
    let hello = net.second_hello(&mut net.dial(address(1, 1)));
    let is_challenged =
        |net: &Net, path| matches!(&net.answers(path, &hello)[..], [it] if it.len() == 44);
    assert!(is_challenged(&net, address(1, 2)) && is_challenged(&net, address(2, 1)));
    net.wait(Duration::from_secs(120));
    assert!(is_challenged(&net, address(1, 1)));
    assert_eq!(net.server.counters().pending_handshakes, 0);
    assert_eq!(net.drops(DtlsDrop::BadCookie), 3);
}

#[test]
fn a_new_identity_disturbs_no_association_or_handshake() {
    let mut net = Net::new();
    let (mut seated, peer) = net.connect(address(1, 1));
    let mut shaking = net.dial(address(1, 2));
    net.answers(shaking.path, &net.second_hello(&mut shaking));

    let renewed = Pki::new().identity();
    net.trust = Trust::pin(renewed.fingerprint());
    net.server.set_identity(renewed);
    assert_eq!(net.round_trip(&mut seated), peer);
    net.shake(&mut shaking, |_| true).unwrap();
    net.connect(address(1, 3));
}

#[test]
fn a_client_whose_cookie_went_stale_completes_with_a_new_one() {
    let mut net = Net::new();
    let mut caller = net.dial(address(1, 1));
    let hello = net.second_hello(&mut caller);
    net.wait(Duration::from_secs(120));
    caller.open(&net.answers(caller.path, &hello)[0]).unwrap();
    net.shake(&mut caller, |_| true).unwrap();
    net.round_trip(&mut caller);
}

#[test]
fn a_client_ignores_what_was_meant_for_an_earlier_user_of_its_port() {
    let (mut net, path) = (Net::new(), address(1, 1));
    let deserted = net.answers(path, &net.second_hello(&mut net.dial(path)));
    let mut caller = net.dial(path);
    for datagram in deserted {
        caller.open(&datagram).unwrap();
    }
    net.shake(&mut caller, |_| true).unwrap();
    net.round_trip(&mut caller);
}

#[test]
fn a_client_that_pins_a_replaced_certificate_is_still_shown_it() {
    let mut net = Net::new();
    let renewed = Pki::new();
    for _ in 0..100 {
        net.server.set_identity(renewed.identity());
    }
    net.connect(address(1, 1));
    net.trust = Trust::ca_pem(&renewed.root).unwrap();
    net.connect(address(1, 2));
}
