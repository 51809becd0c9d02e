use std::num::NonZeroU16;

use lanternfish_core::neon::wire::{Body, Packet, PacketType, Registry, SessionConfig, WireError};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

#[test]
fn packets_are_laid_out_as_stock_peers_send_them() {
    let cases: [(Body<'_>, &[u8]); 6] = [
        (
            Body::ConnectRequest {
                version: 1,
                name: "z",
                session: 7,
                game: 0,
            },
            b"\x01\x01\x01\0z\x07\0\0\0\0\0\0\0",
        ),
        (
            Body::ConnectAccept {
                client: 2,
                session: 7,
                token: 99,
                tag: None,
            },
            b"\x02\x02\x07\0\0\0c\0\0\0\0\0\0\0",
        ),
        (
            Body::ConnectDeny {
                reason: "no",
                tag: None,
            },
            b"\x03\x02\0no",
        ),
        (
            Body::SessionConfig(SessionConfig::default()),
            b"\x04\x01<\0\xb0\x04",
        ),
        (Body::Ack(&[[5, 0]]), b"\x0e\x01\0\x05\0"),
        (
            Body::ReconnectRequest {
                token: 99,
                session: 7,
                client: 2,
            },
            b"\x0fc\0\0\0\0\0\0\0\x07\0\0\0\x02",
        ),
    ];
    for (body, type_and_payload) in cases {
        let header = [0x45, 0x4E, 1, type_and_payload[0], 0x34, 0x12, 2, 1];
        let packet = Packet {
            sequence: 0x1234,
            sender: 2,
            destination: 1,
            body,
        };
        assert_eq!(packet.to_vec(), [&header, &type_and_payload[1..]].concat());
    }
}

#[test]
fn fields_past_their_limits_are_refused() {
    let (long, acks) = ("x".repeat(65_537), [[0; 2]; 101]);
    let request = |name| Body::ConnectRequest {
        version: 1,
        name,
        session: 1,
        game: 0,
    };
    let denial = |reason| Body::ConnectDeny { reason, tag: None };
    for body in [
        request(""),
        request(&long[..65]),
        request(&long),
        denial(""),
        denial(&long[..257]),
        Body::Ack(&acks),
    ] {
        assert_eq!(
            Packet::parse(&Packet::new(0, 1, body).to_vec()),
            Err(WireError::BadField)
        );
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn every_packet_round_trips_and_no_cut_of_a_control_packet_parses(
        (sequence, sender, destination, client) in any::<(u16, u8, u8, u8)>(),
        (session, token, tag, rate) in any::<(i32, u64, u16, i16)>(),
        text in ".{1,16}",
        acks in vec(any::<[u8; 2]>(), 0..=100),
        types in vec((any::<u8>(), ".{0,16}", ".{0,20}"), 0..4),
        (packet_type, payload) in (0x10_u8.., vec(any::<u8>(), 0..200)),
    ) {
        let types: Vec<_> = types.into_iter().map(|(id, name, description)| PacketType { id, name, description }).collect();
        let mut buffer = Vec::new();
        let registry = Registry::encode(&types, &mut buffer).unwrap();
        prop_assert_eq!(registry.to_vec(), types);
        let control = [
            Body::ConnectRequest { version: client, name: &text, session, game: !session },
            Body::ConnectAccept { client, session, token, tag: None },
            Body::ConnectDeny { reason: &text, tag: None },
            Body::SessionConfig(SessionConfig { version: client, tick_rate: rate, max_packet_size: !rate }),
            Body::Registry(registry),
            Body::HostRegister { session, token },
            Body::Ping(token),
            Body::Pong(token),
            Body::DisconnectNotice,
            Body::Ack(&acks),
            Body::ReconnectRequest { token, session, client },
        ];
        let tag = NonZeroU16::new(tag);
        let open_ended = [
            Body::ConnectAccept { client, session, token, tag },
            Body::ConnectDeny { reason: &text, tag },
            Body::Game { packet_type, payload: &payload },
        ];
        for body in control.into_iter().chain(open_ended) {
            let packet = Packet { sequence, sender, destination, body };
            let bytes = packet.to_vec();
            prop_assert_eq!(Packet::parse(&bytes), Ok(packet));
        }
        for packet in control.map(|body| Packet::new(sender, destination, body)) {
            let mut bytes = packet.to_vec();
            prop_assert!((0..bytes.len()).all(|len| Packet::parse(&bytes[..len]).is_err()));
            bytes.extend(b"ignored");
            prop_assert_eq!(Packet::parse(&bytes), Ok(packet));
        }
    }
}
