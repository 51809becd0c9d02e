use lanternfish_runtime::secure::{DTLS_OVERHEAD, DtlsDrop, HandshakeStep, MAX_DTLS_PACKET};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::support::{Net, address};

#[test]
fn a_packet_of_up_to_16_kib_is_one_record_in_one_datagram() {
    let mut net = Net::new();
    let (mut caller, peer) = net.connect(address(1, 1));
    for length in [0, 1, 1200, MAX_DTLS_PACKET] {
        let (packet, mut down) = (vec![7; length], Vec::new());
        let up = caller.seal(&packet);
        assert!(net.server.seal(peer, &packet, &mut down));
        assert_eq!([up.len(), down.len()], [length + DTLS_OVERHEAD; 2]);
        assert_eq!(caller.open(&down).unwrap().unwrap(), packet);
        assert_eq!(net.open(caller.path, &up), Some((peer, packet)));
    }
    let mut out = Vec::new();
    assert!(!net.server.seal(peer, &[0; MAX_DTLS_PACKET + 1], &mut out));
    assert_eq!((out.len(), net.drops(DtlsDrop::TooLarge)), (0, 1));
}

#[test]
fn every_record_of_a_datagram_is_read() {
    let mut net = Net::new();
    let (mut caller, peer) = net.connect(address(1, 1));
    let [one, two] = [b"one", b"two"].map(|packet| caller.seal(packet));
    let packets = net.packets(caller.path, &[&one[..], &one, &two, b"junk"].concat());
    assert_eq!(packets, [(peer, b"one".into()), (peer, b"two".into())]);

    let (mut down, mut packets) = (Vec::new(), Vec::new());
    assert!(net.server.seal(peer, b"one", &mut down) && net.server.seal(peer, b"two", &mut down));
    let deliver = |packet: &[u8]| packets.push(packet.to_vec());
    caller.dtls.open(net.now, &mut down, deliver).unwrap();
    assert_eq!(packets, [b"one", b"two"]);
}

#[test]
fn a_record_counts_once_in_any_order() {
    let mut net = Net::new();
    let (mut caller, _) = net.connect(address(1, 1));
    let records: Vec<_> = (0..300).map(|_| caller.seal(b"move")).collect();
    let arrivals = [5, 3, 5, 4, 3, 299, 172, 171, 6, 172, 299];
    let counted = arrivals.map(|at| net.open(caller.path, &records[at]).map(|_| at));
    assert!(counted.into_iter().flatten().eq([5, 3, 4, 299, 172]));
    assert_eq!(net.drops(DtlsDrop::Replayed), 6);
}

#[test]
fn no_changed_cut_or_unencrypted_record_is_believed_or_does_harm() {
    let mut net = Net::new();
    let (mut caller, peer) = net.connect(address(1, 1));
    let (up, mut down) = (caller.seal(b"move"), Vec::new());
    net.server.seal(peer, b"move", &mut down);
    let spoiled = |record: &[u8]| {
        let fatal_alert = vec![21, 0xFE, 0xFD, 0, 0, 0, 0, 0, 0, 0, 99, 0, 2, 2, 40];
        let mut spoiled = vec![fatal_alert];
        for bit in 0..record.len() * 8 {
            let mut changed = record.to_vec();
            changed[bit / 8] ^= 1 << (bit % 8);
            spoiled.extend([changed, record[..bit / 8].to_vec()]);
        }
        spoiled
    };
    for datagram in spoiled(&up) {
        assert!(net.answers(caller.path, &datagram).is_empty());
    }
    for datagram in spoiled(&down) {
        assert_eq!(caller.open(&datagram).unwrap(), None);
    }
    let drops = net.server.counters().drops.total();
    assert_eq!(drops, spoiled(&up).len() as u64);
    assert_eq!(net.open(caller.path, &down), None, "a reflected record");
    assert!(net.open(caller.path, &up).is_some());
    assert!(caller.open(&down).unwrap().is_some());
}

#[test]
fn closing_frees_the_association_at_once() {
    let mut net = Net::new();
    let (mut caller, _) = net.connect(address(1, 1));
    caller.dtls.close();
    let answers = net.answers(caller.path, &caller.dtls.poll_transmit().unwrap());
    assert_eq!(answers.len(), 1);
    assert_eq!(net.server.counters().associations, 0);
}

#[test]
fn threads_that_share_an_association_never_reuse_a_record_number() {
    let mut net = Net::new();
    let (mut caller, peer) = net.connect(address(1, 1));
    let seal_many = || {
        let mut out = Vec::new();
        (0..1000).for_each(|_| assert!(net.server.seal(peer, b"move", &mut out)));
        out
    };
    let sealed = std::thread::scope(|scope| {
        let threads = [(); 4].map(|()| scope.spawn(seal_many));
        threads.map(|thread| thread.join().unwrap()).concat()
    });
    let mut records: Vec<_> = sealed.chunks(4 + DTLS_OVERHEAD).collect();
    records.sort();
    for record in records {
        assert_eq!(caller.open(record).unwrap().unwrap(), b"move");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::with_cases(128) })]

    #[test]
    fn a_damaged_handshake_panics_nothing_and_harms_nobody_else(
        victim in 0..8_usize,
        changes in prop::collection::vec((0..160_usize, any::<u8>()), 1..4),
    ) {
        let (mut net, mut sent) = (Net::new(), 0);
        let (mut seated, peer) = net.connect(address(1, 1));
        let mut caller = net.dial(seated.path);
        let mut damage = |mut datagram: Vec<u8>| {
            let length = datagram.len();
            for &(at, byte) in changes.iter().filter(|_| sent == victim) {
                datagram[at % length] = byte;
            }
            sent += 1;
            datagram
        };
        while let Some(datagram) = caller.dtls.poll_transmit() {
            for answer in net.answers(caller.path, &damage(datagram)) {
                let _ = caller.open(&damage(answer));
            }
        }
        if net.server.counters().handshakes.get(HandshakeStep::Completed) == 1 {
            prop_assert_eq!(net.round_trip(&mut seated), peer);
        }
    }
}
