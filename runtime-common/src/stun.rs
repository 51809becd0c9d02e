//! STUN Binding (RFC 8489): tells a WebRTC peer its public address.

use std::net::SocketAddr;

use stun_types::attribute::{Fingerprint, XorMappedAddress};
use stun_types::message::{
    BINDING, MAGIC_COOKIE, Message, MessageClass, MessageWrite, MessageWriteExt, MessageWriteVec,
};
use tracing::Dispatch;

/// A Binding request is a few dozen bytes, and must fit any path.
const LARGEST_REQUEST: usize = 1280;
/// A sender's address is unproved, so it gets at most this many times what it sent.
const AMPLIFICATION: usize = 3;

/// Whether a datagram is STUN rather than Neon or DTLS (RFC 7983).
pub fn is_stun(datagram: &[u8]) -> bool {
    matches!(datagram, [0..=3, ..]) && datagram.get(4..8) == Some(&MAGIC_COOKIE.to_be_bytes())
}

/// The answer to a datagram, if it is a Binding request.
pub fn answer(datagram: &[u8], from: SocketAddr) -> Option<Vec<u8>> {
    if datagram.len() > LARGEST_REQUEST {
        return None;
    }
    // The codec logs a warning for each bad message, with which anyone could fill the log.
    tracing::dispatcher::with_default(&Dispatch::none(), || respond(datagram, from))
        .filter(|answer| answer.len() <= AMPLIFICATION * datagram.len())
}

fn respond(datagram: &[u8], from: SocketAddr) -> Option<Vec<u8>> {
    let request = Message::from_bytes(datagram).ok()?;
    if !request.has_class(MessageClass::Request) || !request.has_method(BINDING) {
        return None;
    }
    if let Some(refusal) =
        Message::check_attribute_types(&request, &[], &[], MessageWriteVec::new())
    {
        return Some(refusal.finish());
    }
    let mut answer = Message::builder_success(&request, MessageWriteVec::new());
    let address = XorMappedAddress::new(from, request.transaction_id());
    answer.add_attribute(&address).ok()?;
    if request.attribute::<Fingerprint>().is_ok() {
        answer.add_fingerprint().ok()?;
    }
    Some(answer.finish())
}
