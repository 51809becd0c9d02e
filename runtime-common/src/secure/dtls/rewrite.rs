//! The differences between a server's handshake as `rtc-dtls` sees it and as the client does.
//!
//! The library insists on exactly one cookie exchange of its own, misreads a session id, and puts
//! extensions in its ServerHello that the client never offered. So it is shown another ClientHello,
//! its ServerHello is corrected, and message numbers are shifted past any extra cookie exchange.
//! Both sides still sign what crossed the network, since the provider hashes [`Rewrite::transcript`].

use super::hello::{self, Extensions, Hello, MESSAGE_HEADER, SERVER_HELLO};

const SUPPORTED_GROUPS: u16 = 10;
/// Version, random, the library's empty session id, suite and compression.
const SERVER_HELLO_FIXED: usize = 38;

pub struct Rewrite {
    /// The client's hello as it crossed the network.
    hello: Vec<u8>,
    /// The extensions that the ServerHello may hold (RFC 5246, 7.4.1.4).
    allowed: Vec<u16>,
    /// How much higher message numbers are on the network than in the library.
    shift: u16,
}

impl Rewrite {
    /// For a hello that brought its cookie back as message number `sequence`, which is at least 1.
    pub fn new(hello: &Hello<'_>, sequence: u16) -> Self {
        Self {
            hello: hello.as_sent(sequence),
            allowed: (hello.offered_extensions())
                .filter(|&kind| kind != SUPPORTED_GROUPS)
                .collect(),
            shift: sequence - 1,
        }
    }

    /// Renumbers the client's messages, or fragments of them, for the library.
    pub fn incoming(&self, messages: &mut [u8]) {
        renumber(messages, self.shift.wrapping_neg());
    }

    /// Renumbers the library's messages for the client.
    pub fn outgoing(&self, messages: &mut [u8]) {
        renumber(messages, self.shift);
    }

    /// One of the library's unencrypted messages, or a fragment of one, as it is sent.
    pub fn as_sent(&self, message: &[u8]) -> Vec<u8> {
        let mut sent = match message.split_at_checked(MESSAGE_HEADER + SERVER_HELLO_FIXED) {
            Some((start @ [SERVER_HELLO, ..], extensions)) => hello::message(
                SERVER_HELLO,
                1,
                &[&start[MESSAGE_HEADER..], &self.keep(extensions)],
            ),
            _ => message.to_vec(),
        };
        self.outgoing(&mut sent);
        sent
    }

    fn keep(&self, extensions: &[u8]) -> Vec<u8> {
        let with_length = |bytes: &[u8]| [&(bytes.len() as u16).to_be_bytes(), bytes].concat();
        let kept = Extensions::new(extensions).filter(|(kind, _)| self.allowed.contains(kind));
        let kept = kept.flat_map(|(kind, body)| [kind.to_be_bytes().to_vec(), with_length(body)]);
        match kept.flatten().collect::<Vec<u8>>() {
            none if none.is_empty() => none,
            list => with_length(&list),
        }
    }

    /// The library's transcript, which starts with the hello that it was shown, as the client has it.
    pub fn transcript(&self, mut messages: &[u8]) -> Vec<u8> {
        let mut take = || messages.split_off(..first_length(messages)?);
        let mut transcript = self.hello.clone();
        for message in std::iter::from_fn(&mut take).skip(1) {
            transcript.extend(self.as_sent(message));
        }
        transcript
    }
}

/// The length of the first message or fragment, with its header.
fn first_length(messages: &[u8]) -> Option<usize> {
    let &[.., a, b, c] = messages.first_chunk::<MESSAGE_HEADER>()?;
    Some(MESSAGE_HEADER + u32::from_be_bytes([0, a, b, c]) as usize)
}

fn renumber(mut messages: &mut [u8], by: u16) {
    while let Some(message) = first_length(messages).and_then(|len| messages.split_off_mut(..len)) {
        let number = u16::from_be_bytes([message[4], message[5]]).wrapping_add(by);
        message[4..6].copy_from_slice(&number.to_be_bytes());
    }
}
