//! Between the UDP port and the core: Neon, DTLS and STUN are told apart by their first bytes.

use lanternfish_core::Peer;

use super::Count;
use super::mailbox::Mailbox;
use super::worker::Context;
use crate::secure::{DtlsOutput, is_dtls};
use crate::stun;
use crate::udp::{Datagrams, UdpPort};

/// Calls for datagrams in one turn.
const MOST_RECEIVES: usize = 16;

/// Fills the inbox from one of `port`'s AF_XDP queues or else its socket, and `replies` with what
/// the core has no part in. Returns whether that source is exhausted.
pub(super) fn receive(
    port: &mut UdpPort,
    queue: Option<usize>,
    cx: &mut Context<'_>,
    replies: &mut Datagrams,
) -> bool {
    let (mut received, mut malformed, mut exhausted) = (0, 0, false);
    let has_xdp = port.xdp.is_some();
    for _ in 0..MOST_RECEIVES {
        let mut deliver = |from, via, datagram: &mut [u8]| {
            received += 1;
            sort(from, datagram, cx, replies);
            if has_xdp {
                let inbox = &mut *cx.inbox;
                inbox.arrivals.via.resize(inbox.datagrams.len(), via);
            }
        };
        exhausted = match port.xdp.as_mut().zip(queue) {
            Some((xdp, queue)) => xdp.receive(queue, &mut malformed, deliver),
            None => port.receive(|from, datagram| deliver(from, None, datagram)),
        };
        // Replies count toward no limit, so they are sent before more are made.
        if exhausted || cx.inbox.is_full() || !replies.is_empty() {
            break;
        }
    }
    cx.count(Count::DatagramsReceived, received);
    if queue.is_some() {
        cx.count(Count::XdpReceived, received);
        cx.count(Count::XdpMalformed, malformed);
    }
    exhausted
}

fn sort(from: Peer, datagram: &mut [u8], cx: &mut Context<'_>, replies: &mut Datagrams) {
    if is_dtls(datagram) {
        let Some(dtls) = &cx.shared().dtls else {
            return cx.count(Count::UnexpectedDtls, 1);
        };
        dtls.open(cx.now, from, datagram, |output| match output {
            DtlsOutput::Packet(peer, packet) => cx.inbox.datagrams.push([peer], packet),
            DtlsOutput::Reply(reply) => replies.push([from], reply),
            DtlsOutput::HandshakeQueued => cx.shared().handshakes.wake(),
        });
    } else if !stun::is_stun(datagram) {
        cx.inbox.datagrams.push([from], datagram);
    } else if let Some(answer) = stun::answer(datagram, from.remote()) {
        replies.push([from], &answer);
        cx.count(Count::StunAnswered, 1);
    } else {
        cx.count(Count::StunDropped, 1);
    }
}

/// Encrypts and sends a mailbox's datagrams.
pub(super) fn send_mail(port: &mut UdpPort, cx: &Context<'_>, mailbox: &mut Mailbox) {
    mailbox.plain.join_member_packets();
    if let Some(dtls) = &cx.shared().dtls {
        mailbox.for_dtls.join_member_packets();
        for (to, packet) in mailbox.for_dtls.iter() {
            mailbox
                .plain
                .push_with(to, |out| dtls.seal(to, packet, out));
        }
        mailbox.for_dtls.clear();
    }
    send(port, cx, &mut mailbox.plain);
}

pub(super) fn send(port: &mut UdpPort, cx: &Context<'_>, datagrams: &mut Datagrams) {
    if datagrams.is_empty() {
        return;
    }
    let (offered, can_segment) = (datagrams.len(), port.can_segment());
    let mut refused = 0;
    if let Some(xdp) = &mut port.xdp {
        let sent;
        (sent, refused) = xdp.send(datagrams, can_segment);
        cx.count(Count::XdpSent, sent);
    }
    refused += port.send(datagrams);
    cx.count(Count::DatagramsSent, offered - refused);
    cx.count(Count::SendErrors, refused);
}
