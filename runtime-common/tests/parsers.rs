//! The WebSocket codec against tungstenite, and every parser against any split of any input.

use std::io::Cursor;

use lanternfish_core::Frame;
use lanternfish_runtime::http::RequestReader;
use lanternfish_runtime::stun;
use lanternfish_runtime::websocket::{Decoder, Message, Role, Violation, encode};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tungstenite::protocol::Role as Their;
use tungstenite::{Message as Theirs, WebSocket};

fn decode(role: Role, bytes: &[u8], piece: usize) -> (Vec<String>, Result<(), Violation>) {
    let (mut decoder, mut messages) = (Decoder::new(role, 70_000), Vec::<String>::new());
    let outcome = bytes.to_vec().chunks_mut(piece).try_for_each(|piece| {
        match messages
            .last()
            .is_some_and(|last| last.starts_with("Close"))
        {
            true => Ok(()),
            false => decoder.decode(piece, |message| messages.push(format!("{message:?}"))),
        }
    });
    (messages, outcome)
}

fn message() -> impl Strategy<Value = Theirs> {
    let edges = prop::sample::select(vec![0, 125, 126, 65_535, 65_536]);
    prop_oneof![
        8 => ".{0,80}".prop_map(Theirs::text),
        2 => vec(any::<u8>(), 0..=125).prop_map(|bytes| Theirs::Ping(bytes.into())),
        1 => edges.prop_map(|len| Theirs::binary(vec![7; len])),
    ]
}

fn ours(message: &Theirs) -> Message<'_> {
    Message::Frame(match message {
        Theirs::Text(text) => Frame::Text(text),
        Theirs::Binary(bytes) => Frame::Binary(bytes),
        Theirs::Ping(bytes) => Frame::Ping(bytes),
        _ => unreachable!(),
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::with_cases(100) })]

    #[test]
    fn we_read_what_tungstenite_writes(messages in vec(message(), 0..6), piece in 1..300_usize) {
        for (their, our) in [(Their::Client, Role::Server), (Their::Server, Role::Client)] {
            let mut socket = WebSocket::from_raw_socket(Cursor::new(Vec::new()), their, None);
            messages.iter().for_each(|message| socket.send(message.clone()).unwrap());
            let expected = messages.iter().map(|it| format!("{:?}", ours(it))).collect();
            prop_assert_eq!(decode(our, socket.get_ref().get_ref(), piece), (expected, Ok(())));
        }
    }

    #[test]
    fn tungstenite_reads_what_we_write(message in message(), mask: Option<[u8; 4]>) {
        let mut bytes = Vec::new();
        encode(ours(&message), mask, &mut bytes);
        let role = mask.map_or(Their::Client, |_| Their::Server);
        let mut socket = WebSocket::from_raw_socket(Cursor::new(bytes), role, None);
        prop_assert_eq!(socket.read().unwrap(), message);
    }

    #[test]
    fn frames_mean_the_same_however_they_are_split(
        bytes in vec(prop::sample::select(vec![0, 0, 0, 1, 1, 2, 3, 0x80, 0x81, 0x88, 0x89]), 0..40),
        piece in 1..9_usize,
    ) {
        prop_assert_eq!(decode(Role::Client, &bytes, piece), decode(Role::Client, &bytes, 99));
    }

    #[test]
    fn a_request_ends_at_the_same_byte_however_it_is_split(
        head in "(\r?\n){0,2}GET /[a-z]{0,4} HTTP/1\\.1\r?\n([a-z]{1,3}: [a-z]{0,3}\r?\n){0,3}\r?\n",
        piece in 1..9_usize,
    ) {
        let (mut reader, bytes) = (RequestReader::default(), format!("{head}\r\nafter"));
        let end = bytes.as_bytes().chunks(piece).enumerate().find_map(|(index, bytes)| {
            reader.read(bytes).unwrap().map(|(_, used)| index * piece + used)
        });
        prop_assert_eq!(end, Some(head.len()));
    }

    #[test]
    fn no_stun_answer_is_over_three_times_its_request(words in vec([0..2_u8, 0..40, 0..1, 0..9], 0..9)) {
        let header = [0, 1, 0, 4 * words.len() as u8, 0x21, 0x12, 0xa4, 0x42];
        let request = [&header[..], &[0; 12], words.as_flattened()].concat();
        let answer = stun::answer(&request, "[2001:db8::1]:9".parse().unwrap());
        prop_assert!(answer.is_none_or(|answer| answer.len() <= 3 * request.len()));
    }
}
