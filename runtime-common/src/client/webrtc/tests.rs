use std::net::SocketAddr;
use std::time::Duration;

use lanternfish_core::Time;

use super::probes::Probes;
use super::sdp::Description;
use super::server::parse_url;
use crate::secure::{DtlsClient, Identity};

fn binding(class: u8, id: u8) -> Vec<u8> {
    [&[class, 1, 0, 0, 0x21, 0x12, 0xA4, 0x42][..], &[id; 12]].concat()
}

fn allowed(probes: &mut Probes, seconds: u64, to: SocketAddr) -> usize {
    let now = Duration::from_secs(seconds).into();
    (0..100)
        .filter(|_| probes.allow(now, to, &binding(0, 7)))
        .count()
}

#[test]
fn only_an_answer_to_our_own_check_lifts_the_limit_and_only_for_a_while() {
    let (mut probes, to) = (Probes::default(), "192.0.2.1:5000".parse().unwrap());
    let record = [23, 0xFE, 0xFD, 0, 1, 0, 0, 0, 0, 0, 1, 0, 1, 0];
    assert!(!probes.allow(Time::ZERO, to, &record));
    assert_eq!(allowed(&mut probes, 0, to), 8);
    assert_eq!(allowed(&mut probes, 10, to), 2);
    let now = Time::from(Duration::from_secs(10));
    probes.on_accepted(now, to, &binding(1, 8));
    assert_eq!(allowed(&mut probes, 10, to), 0);
    probes.on_accepted(now, to, &binding(0, 8));
    assert_eq!(allowed(&mut probes, 10, to), 2);
    probes.on_accepted(now, to, &binding(1, 7));
    assert!(probes.allow(now, to, &record));
    assert_eq!(allowed(&mut probes, 24, to), 100);
    assert_eq!(allowed(&mut probes, 25, to), 8);
}

#[test]
fn more_ports_and_more_hosts_gain_little() {
    let total = |address: fn(u8) -> SocketAddr| {
        let mut probes = Probes::default();
        (0..=255)
            .map(|it| allowed(&mut probes, 0, address(it)))
            .sum::<usize>()
    };
    assert_eq!(
        total(|it| ([192, 0, 2, 1], 2000 + u16::from(it)).into()),
        4 * 8
    );
    assert_eq!(total(|it| ([192, 0, 2, it], 2000).into()), 32 * 8);
}

#[test]
fn a_description_is_one_data_channel_with_plain_words() {
    let sdp = format!(
        "v=0\na=fingerprint:sha-256 {}\nm=application 9 UDP/DTLS/SCTP webrtc-datachannel\n\
         a=ice-ufrag:abcd\na=ice-pwd:efgh\na=mid:data\na=setup:actpass\n",
        ["AB"; 32].join(":")
    );
    let written = Description::parse(&sdp).unwrap().write();
    assert_eq!(Description::parse(&written).unwrap().write(), written);
    for (old, new) in [
        ("v=0", "m=audio 9 UDP/TLS/RTP/SAVPF 0"),
        ("sha-256", "sha-1"),
        ("mid:data", "mid:data\ra=setup:active"),
        ("abcd", &"a".repeat(257)),
        ("actpass", "holdconn"),
    ] {
        assert!(
            Description::parse(&sdp.replace(old, new)).is_none(),
            "{new}"
        );
    }
}

#[test]
fn only_servers_on_udp_are_used() {
    for (url, place) in [
        ("stun:example.com", Some(("example.com", 3478))),
        ("stun:[2001:db8::1]", Some(("2001:db8::1", 3478))),
        (
            "turn:[2001:db8::1]:80?transport=udp",
            Some(("2001:db8::1", 80)),
        ),
        ("turn:example.com?transport=tcp", None),
        ("turn:example.com:443?transport=tcp", None),
        ("turns:example.com", None),
    ] {
        assert_eq!(parse_url(url), place, "{url}");
    }
}

/// Whether each end is ready, when the server's last flight is lost once.
fn shake_hands(mut ends: [DtlsClient; 2]) -> [bool; 2] {
    let mut has_lost = false;
    for second in 0..8 {
        let now = Time::from(Duration::from_secs(second));
        for from in [0, 1] {
            let _ = ends[from].handle_timeout(now);
            let flight = Vec::from_iter(std::iter::from_fn(|| ends[from].poll_transmit()));
            if from == 0 || !ends[1].is_ready() || std::mem::replace(&mut has_lost, true) {
                for mut datagram in flight {
                    let _ = ends[1 - from].open(now, &mut datagram, |_| ());
                }
            }
        }
    }
    ends.map(|it| it.is_ready())
}

#[test]
fn each_end_accepts_only_the_certificate_that_was_signalled() {
    let [client, server, other] = [(); 3].map(|()| Identity::generate().unwrap());
    let end = |own, peer: &Identity, is_client| {
        DtlsClient::with_peer(Time::ZERO, own, peer.fingerprint(), is_client).unwrap()
    };
    for (shown, is_ready) in [
        ([&client, &server], true),
        ([&other, &server], false),
        ([&client, &other], false),
    ] {
        let ends = [end(shown[0], &server, true), end(shown[1], &client, false)];
        assert_eq!(shake_hands(ends), [is_ready; 2]);
    }
}
