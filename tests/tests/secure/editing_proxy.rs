use std::net::{SocketAddr, UdpSocket};
use std::thread;

use lanternfish_tests::PATIENCE;

/// Forwards datagrams between `server` and whichever client sent last, and lets `edit` change those
/// for the client. It ends once both have been silent for a long time.
pub fn editing_proxy(
    server: SocketAddr,
    mut edit: impl FnMut(SocketAddr, &mut Vec<u8>) + Send + 'static,
) -> SocketAddr {
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    let address = socket.local_addr().unwrap();
    thread::spawn(move || {
        let (mut buffer, mut client) = ([0; 2048], address);
        while let Ok((length, from)) = socket.recv_from(&mut buffer) {
            let mut datagram = buffer[..length].to_vec();
            if from == server {
                edit(client, &mut datagram);
                socket.send_to(&datagram, client).unwrap();
            } else {
                client = from;
                socket.send_to(&datagram, server).unwrap();
            }
        }
    });
    address
}
