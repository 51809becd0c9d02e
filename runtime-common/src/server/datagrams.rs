//! Between the UDP port and the core: Neon, DTLS and STUN are told apart by their first bytes.

use lanternfish_core::Peer;

use super::Count;
use super::mailbox::Mailbox;
use super::worker::Turn;
use crate::secure::is_dtls;
use crate::stun;
use crate::udp::{Datagrams, UdpPort};

/// Calls for datagrams in one turn.
const MOST_RECEIVES: usize = 16;

/// Fills the inbox from `port`, and `replies` with what the core has no part in. Returns whether
/// the port is exhausted.
pub(super) fn receive(port: &mut UdpPort, turn: &mut Turn<'_>, replies: &mut Datagrams) -> bool {
    let (mut received, mut exhausted) = (0, false);
    for _ in 0..MOST_RECEIVES {
        exhausted = port.receive(|from, datagram| {
            received += 1;
            sort(from, datagram, turn, replies);
        });
        // A reply may have cost a handshake's signature, so do not go on to make many more.
        if exhausted || turn.inbox.is_full() || !replies.is_empty() {
            break;
        }
    }
    turn.count(Count::DatagramsReceived, received);
    exhausted
}

fn sort(from: Peer, datagram: &mut [u8], turn: &mut Turn<'_>, replies: &mut Datagrams) {
    if is_dtls(datagram) {
        let Some(dtls) = &turn.shared().dtls else {
            return turn.count(Count::UnexpectedDtls, 1);
        };
        let reply = |reply: &[u8]| replies.push([from], reply);
        if let Some((peer, packet)) = dtls.open(turn.now, from, datagram, reply) {
            turn.inbox.datagrams.push([peer], &datagram[packet]);
        }
    } else if !stun::is_stun(datagram) {
        turn.inbox.datagrams.push([from], datagram);
    } else if let Some(answer) = stun::answer(datagram, from.remote()) {
        replies.push([from], &answer);
        turn.count(Count::StunAnswered, 1);
    } else {
        turn.count(Count::StunDropped, 1);
    }
}

/// Encrypts and sends a mailbox's datagrams.
pub(super) fn send_mail(port: &mut UdpPort, turn: &Turn<'_>, mailbox: &mut Mailbox) {
    if let Some(dtls) = &turn.shared().dtls {
        for (to, packet) in mailbox.for_dtls.iter() {
            mailbox
                .plain
                .push_with(to, |out| dtls.seal(to, packet, out));
        }
        mailbox.for_dtls.clear();
    }
    send(port, turn, &mut mailbox.plain);
}

pub(super) fn send(port: &mut UdpPort, turn: &Turn<'_>, datagrams: &mut Datagrams) {
    if datagrams.is_empty() {
        return;
    }
    let (offered, refused) = (datagrams.len(), port.send(datagrams));
    turn.count(Count::DatagramsSent, offered - refused);
    turn.count(Count::SendErrors, refused);
}
