use std::{io, mem};

use lanternfish_runtime::secure::{Identity, Tls, Trust};

use crate::support::{NAME, Pki};

pub struct Pair {
    client: Tls,
    server: Tls,
}

impl Pair {
    pub fn new(identity: &Identity, client: Tls) -> Self {
        let server = Tls::server(identity).unwrap();
        Self { client, server }
    }

    fn trusting() -> Self {
        let identity = Pki::new().identity();
        let client = Tls::client(&Trust::pin(identity.fingerprint()), NAME).unwrap();
        Self::new(&identity, client)
    }

    /// What the server reads, when both directions arrive in pieces of `piece` bytes.
    pub fn send_up(&mut self, data: &[u8], piece: usize) -> io::Result<Vec<u8>> {
        let (mut up, mut down, mut read) = (Vec::new(), Vec::new(), Vec::new());
        self.client.send(data, &mut up)?;
        while !up.is_empty() {
            for piece in mem::take(&mut up).chunks_mut(piece) {
                self.server.receive(piece, &mut read, &mut down)?;
            }
            for piece in mem::take(&mut down).chunks_mut(piece) {
                self.client.receive(piece, &mut Vec::new(), &mut up)?;
            }
        }
        Ok(read)
    }
}

#[test]
fn data_arrives_however_the_stream_is_split() {
    let data: Vec<u8> = (0..70_000).map(|n| n as u8).collect();
    for piece in [1, 7, 1400, usize::MAX] {
        let mut pair = Pair::trusting();
        assert_eq!(pair.send_up(b"early", piece).unwrap(), b"early");
        assert_eq!(pair.send_up(&data, piece).unwrap(), data);
    }
}

#[test]
fn an_end_can_send_while_it_holds_half_a_record() {
    let mut pair = Pair::trusting();
    pair.send_up(b"hello", usize::MAX).unwrap();
    let [mut up, mut down, mut read, mut none] = [const { Vec::new() }; 4];
    pair.client.send(b"up", &mut up).unwrap();
    let (first, second) = up.split_at_mut(9);
    pair.server.receive(first, &mut read, &mut none).unwrap();
    pair.server.send(b"down", &mut down).unwrap();
    pair.server.close(&mut down);
    pair.server.receive(second, &mut read, &mut none).unwrap();
    (pair.client.receive(&mut down, &mut read, &mut none)).unwrap();
    assert_eq!(read, b"updown");
    assert!(pair.client.peer_closed() && !pair.server.peer_closed());
}

#[test]
fn plain_http_is_an_error_and_draws_an_alert() {
    let (mut request, mut reply) = (*b"GET / HTTP/1.1\r\n\r\n", Vec::new());
    let outcome = (Pair::trusting().server).receive(&mut request, &mut Vec::new(), &mut reply);
    assert!(outcome.is_err());
    assert_eq!(reply[0], 21);
}

#[test]
fn an_idle_connection_holds_no_buffer() {
    let identity = Pki::new().identity();
    let (trust, mut server) = (Trust::pin(identity.fingerprint()), None);
    let held = allocation_counter::measure(|| {
        let mut pair = Pair::new(&identity, Tls::client(&trust, NAME).unwrap());
        pair.send_up(&[7; 70_000], 1400).unwrap();
        pair.server.send(&[7; 70_000], &mut Vec::new()).unwrap();
        server = Some(Box::new(pair.server));
    });
    assert!(held.bytes_current < 4096, "{held:?}");
}
