//! WebSocket frames, against tungstenite. The first byte gives the role, and the size of the
//! pieces in which the rest arrives.

use std::io::{self, Read, Write};

use lanternfish_core::Frame;
use lanternfish_runtime::websocket::{self, Decoder, Message, Role};
use tungstenite::protocol::{self, CloseFrame, WebSocket, WebSocketConfig};

const LIMIT: usize = 1000;

/// Both decoders must find the same messages, and tungstenite must read ours when written again.
pub fn run(input: &[u8]) {
    let Some((&choice, stream)) = input.split_first() else {
        return;
    };
    let (role, their_role, mask) = match choice & 1 {
        0 => (
            Role::Server,
            protocol::Role::Server,
            Some([choice, 1, 2, 3]),
        ),
        _ => (Role::Client, protocol::Role::Client, None),
    };
    let (mut ours, mut written) = (Vec::new(), Vec::new());
    let mut decoder = Decoder::new(role, LIMIT);
    for piece in stream.to_vec().chunks_mut(usize::from(choice) / 2 + 1) {
        let outcome = decoder.decode(piece, |message| {
            websocket::encode(message, mask, &mut written);
            ours.push(translate(message));
        });
        if outcome.is_err() || ours.last().is_some_and(tungstenite::Message::is_close) {
            break;
        }
    }
    for stream in [stream, &written] {
        let (mut theirs, end) = read_all(stream, their_role);
        // Close code 1014 is newer than tungstenite, which rewrites those that it does not allow.
        let rewritten = theirs.pop_if(|last| is_rewritten_close(last)).is_some();
        // And it takes a control frame whose length is padded, which RFC 6455 forbids.
        if stream
            .windows(2)
            .any(|start| start[0] & 0x08 != 0 && start[1] & 0x7E == 0x7E)
            && theirs
                .get(ours.len())
                .is_some_and(|next| !next.is_text() && !next.is_binary())
        {
            theirs.truncate(ours.len());
        }
        let rest = ours.strip_prefix(&theirs[..]).expect("the same messages");
        // It also refuses bad text at the first fragment, and we at the last.
        let refused_sooner = matches!(end, tungstenite::Error::Utf8(_));
        let is_excused = |extra: &tungstenite::Message| match extra.is_close() {
            true => rewritten || refused_sooner,
            false => refused_sooner && (extra.is_ping() || extra.is_pong()),
        };
        assert!(rest.iter().all(is_excused), "only we read {rest:?}");
    }
}

fn is_rewritten_close(message: &tungstenite::Message) -> bool {
    matches!(message, tungstenite::Message::Close(Some(frame)) if frame.reason == "Protocol violation")
}

fn translate(message: Message<'_>) -> tungstenite::Message {
    match message {
        Message::Frame(Frame::Text(text)) => tungstenite::Message::text(text),
        Message::Frame(Frame::Binary(bytes)) => tungstenite::Message::binary(bytes.to_vec()),
        Message::Frame(Frame::Ping(bytes)) => tungstenite::Message::Ping(bytes.to_vec().into()),
        Message::Frame(Frame::Pong(bytes)) => tungstenite::Message::Pong(bytes.to_vec().into()),
        Message::Close { code, reason } => {
            tungstenite::Message::Close(code.map(|code| CloseFrame {
                code: code.into(),
                reason: reason.into(),
            }))
        }
    }
}

fn read_all(
    stream: &[u8],
    role: protocol::Role,
) -> (Vec<tungstenite::Message>, tungstenite::Error) {
    let config = WebSocketConfig::default()
        .read_buffer_size(1024)
        .max_frame_size(Some(LIMIT))
        .max_message_size(Some(LIMIT));
    let mut socket = WebSocket::from_raw_socket(Recording(stream), role, Some(config));
    let mut messages = Vec::new();
    loop {
        match socket.read() {
            Ok(message) => messages.push(message),
            Err(end) => return (messages, end),
        }
    }
}

/// A stream that plays back bytes, and discards what is written to it.
struct Recording<'a>(&'a [u8]);

impl Read for Recording<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer)
    }
}

impl Write for Recording<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
