use std::{io, mem};

use rustls::client::UnbufferedClientConnection;
use rustls::server::UnbufferedServerConnection;
use rustls::unbuffered::{
    ConnectionState, EncodeError, EncryptError, UnbufferedStatus, WriteTraffic,
};

use super::trust::{explain, server_name};
use super::{Identity, Trust};

/// Twice the largest handshake message that rustls takes.
const MAX_UNFINISHED: usize = 128 << 10;

/// One end of a TLS connection. It works in the caller's buffers, and holds none while idle.
pub struct Tls {
    side: Side,
    /// The start of a record or handshake message whose end has not come.
    unfinished: Vec<u8>,
    /// Plaintext that waits for the handshake.
    waiting: Vec<u8>,
    peer_closed: bool,
}

enum Side {
    Client(UnbufferedClientConnection),
    Server(UnbufferedServerConnection),
}

/// What one call brings to rustls and takes from it.
struct Exchange<'a> {
    write: Write<'a>,
    plain: &'a mut Vec<u8>,
    wire: &'a mut Vec<u8>,
}

#[derive(Clone, Copy)]
enum Write<'a> {
    Data(&'a [u8]),
    Close,
}

enum Step {
    Continue,
    PeerClosed,
    Written,
    Blocked,
}

impl Tls {
    /// The server's end of a connection just accepted.
    pub fn server(identity: &Identity) -> io::Result<Self> {
        let connection = UnbufferedServerConnection::new(identity.tls.clone()).map_err(explain)?;
        Ok(Self::new(Side::Server(connection)))
    }

    /// The client's end of a connection to `host`. Its first [`Tls::send`] starts the handshake.
    pub fn client(trust: &Trust, host: &str) -> io::Result<Self> {
        let connection =
            UnbufferedClientConnection::new(trust.tls(), server_name(host)?).map_err(explain)?;
        Ok(Self::new(Side::Client(connection)))
    }

    fn new(side: Side) -> Self {
        Self {
            side,
            unfinished: Vec::new(),
            waiting: Vec::new(),
            peer_closed: false,
        }
    }

    /// Consumes all of `wire`, appending what it says to `plain` and what must be written back to
    /// `reply`. After an error, write `reply`, which may hold an alert, and drop the connection.
    pub fn receive(
        &mut self,
        wire: &mut [u8],
        plain: &mut Vec<u8>,
        reply: &mut Vec<u8>,
    ) -> io::Result<()> {
        self.exchange(wire, Write::Data(&[]), plain, reply)
    }

    /// Appends `plain` to `wire`, encrypted. Before the handshake has ended, it is kept until then.
    pub fn send(&mut self, plain: &[u8], wire: &mut Vec<u8>) -> io::Result<()> {
        self.exchange(&mut [], Write::Data(plain), &mut Vec::new(), wire)
    }

    /// Appends the notice that nothing more will be sent, if the connection is fit to carry one.
    pub fn close(&mut self, wire: &mut Vec<u8>) {
        let _ = self.exchange(&mut [], Write::Close, &mut Vec::new(), wire);
    }

    /// Whether [`Tls::receive`] may still have public-key cryptography to do.
    pub fn is_handshaking(&self) -> bool {
        match &self.side {
            Side::Client(connection) => connection.is_handshaking(),
            Side::Server(connection) => connection.is_handshaking(),
        }
    }

    /// The memory that half-received records take.
    pub fn buffered_bytes(&self) -> usize {
        self.unfinished.capacity()
    }

    /// Whether the other end has said that it will send nothing more.
    pub fn peer_closed(&self) -> bool {
        self.peer_closed
    }

    fn exchange(
        &mut self,
        input: &mut [u8],
        write: Write<'_>,
        plain: &mut Vec<u8>,
        wire: &mut Vec<u8>,
    ) -> io::Result<()> {
        let mut unfinished = mem::take(&mut self.unfinished);
        let input = if unfinished.is_empty() {
            input
        } else {
            unfinished.extend_from_slice(input);
            &mut unfinished
        };
        let mut waiting = mem::take(&mut self.waiting);
        let write = match write {
            Write::Data(data) if !waiting.is_empty() => {
                waiting.extend_from_slice(data);
                Write::Data(&waiting)
            }
            write => write,
        };
        let used = self.run(input, &mut Exchange { write, plain, wire })?;
        let left = input.len() - used;
        if left > MAX_UNFINISHED {
            return Err(io::Error::other("a TLS message is too long"));
        } else if left > 0 && !self.peer_closed {
            self.unfinished = input[used..].to_vec();
        }
        Ok(())
    }

    /// Turns rustls until it needs more input, and returns how much of `input` it is done with.
    fn run(&mut self, input: &mut [u8], exchange: &mut Exchange<'_>) -> io::Result<usize> {
        let mut used = 0;
        loop {
            let (discard, step) = self.step(&mut input[used..], exchange);
            used += discard;
            match (step, exchange.write) {
                (Ok(Step::Continue), _) => {}
                (Ok(Step::PeerClosed), _) => self.peer_closed = true,
                (Ok(Step::Blocked), Write::Data(data)) => {
                    self.waiting = data.to_vec();
                    return Ok(used);
                }
                (Ok(Step::Blocked | Step::Written), _) => return Ok(used),
                (Err(error), _) => {
                    // The alert that tells the other end why comes with the next step.
                    exchange.write = Write::Data(&[]);
                    let _ = self.step(&mut input[used..], exchange);
                    return Err(error);
                }
            }
        }
    }

    fn step(&mut self, input: &mut [u8], exchange: &mut Exchange<'_>) -> (usize, io::Result<Step>) {
        match &mut self.side {
            Side::Client(connection) => exchange.serve(connection.process_tls_records(input)),
            Side::Server(connection) => exchange.serve(connection.process_tls_records(input)),
        }
    }
}

impl Exchange<'_> {
    fn serve<D>(&mut self, status: UnbufferedStatus<'_, '_, D>) -> (usize, io::Result<Step>) {
        let state = status.state.map_err(explain);
        (status.discard, state.and_then(|state| self.act(state)))
    }

    fn act<D>(&mut self, state: ConnectionState<'_, '_, D>) -> io::Result<Step> {
        match state {
            ConnectionState::ReadTraffic(mut traffic) => {
                while let Some(record) = traffic.next_record() {
                    (self.plain).extend_from_slice(record.map_err(explain)?.payload);
                }
            }
            ConnectionState::EncodeTlsData(mut data) => append(self.wire, 0, |room| {
                data.encode(room).map_err(|error| match error {
                    EncodeError::InsufficientSize(short) => Some(short.required_size),
                    EncodeError::AlreadyEncoded => None,
                })
            })?,
            ConnectionState::TransmitTlsData(data) => data.done(),
            ConnectionState::PeerClosed => return Ok(Step::PeerClosed),
            ConnectionState::WriteTraffic(traffic) => return self.encrypt(traffic),
            _ => return Ok(Step::Blocked),
        }
        Ok(Step::Continue)
    }

    fn encrypt<D>(&mut self, mut traffic: WriteTraffic<'_, D>) -> io::Result<Step> {
        let needed = |error| match error {
            EncryptError::InsufficientSize(short) => Some(short.required_size),
            EncryptError::EncryptExhausted => None,
        };
        match self.write {
            Write::Data([]) => {}
            Write::Data(data) => append(self.wire, data.len() + 32, |room| {
                traffic.encrypt(data, room).map_err(needed)
            })?,
            Write::Close => append(self.wire, 0, |room| {
                traffic.queue_close_notify(room).map_err(needed)
            })?,
        }
        Ok(Step::Written)
    }
}

/// Lets `write` fill new room at the end of `wire`. It may fail with the size that it needs.
fn append(
    wire: &mut Vec<u8>,
    mut room: usize,
    mut write: impl FnMut(&mut [u8]) -> Result<usize, Option<usize>>,
) -> io::Result<()> {
    let start = wire.len();
    loop {
        wire.resize(start + room, 0);
        let written = write(&mut wire[start..]);
        wire.truncate(start + written.unwrap_or(0));
        match written {
            Ok(_) => return Ok(()),
            Err(Some(needed)) => room = needed,
            Err(None) => return Err(io::Error::other("TLS can encrypt no more")),
        }
    }
}
