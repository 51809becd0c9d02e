//! Packets over UDP or DTLS, to whichever of a server's addresses answers.

use std::io::{self, Read};
use std::net::SocketAddr;
use std::time::Duration;

use lanternfish_core::Time;
use socket2::{Domain, Socket, Type};

use super::{Context, Remote};
use crate::reactor::{Direction, Progress, Reactor, Source, Token};
use crate::secure::DtlsClient;

/// How long the first address may be silent while others wait for their turn. It then doubles.
const FIRST_TURN: Duration = Duration::from_secs(1);

/// Holds what a full session sends while a game is busy with one slow frame.
pub(super) const RECEIVE_BUFFER: usize = 2 << 20;

/// Holds the largest datagram twice.
const MIN_SEND_BUFFER: usize = 128 << 10;

/// How often a DTLS handshake that fails is started again. A new socket escapes whatever was meant
/// for an earlier user of the old one's port.
const HANDSHAKE_RETRIES: u8 = 2;

pub(super) const READS_IN_A_TURN: usize = 64;
const MAX_EARLY_PACKETS: usize = 16;

pub struct DatagramLink<R: Reactor> {
    path: Path<R>,
    search: Option<Box<Search>>,
    /// Packets to send when the handshake ends, or again on the next path.
    early: Vec<Vec<u8>>,
}

/// A connected socket, on which the kernel admits only the relay's datagrams.
struct Path<R: Reactor> {
    socket: R::Socket,
    dtls: Option<DtlsClient>,
}

/// The state of a link that has heard nothing yet, or whose handshake has not ended.
struct Search {
    remote: Remote,
    token: Token,
    trying: SocketAddr,
    /// A stack. An address that is silent goes to its bottom, and one that refuses is dropped.
    others: Vec<SocketAddr>,
    turn: Duration,
    turn_ends: Time,
    is_answered: bool,
    retries_left: u8,
}

impl Search {
    /// A path to the next address that has one, or the last error.
    fn next<R: Reactor>(
        &mut self,
        cx: &mut Context<R>,
        mut error: io::Error,
    ) -> io::Result<Path<R>> {
        while let Some(address) = self.others.pop() {
            (self.trying, self.turn_ends) = (address, cx.now + self.turn);
            match Path::open(cx, self) {
                Ok(path) => return Ok(path),
                Err(refusal) => error = refusal,
            }
        }
        Err(error)
    }
}

impl<R: Reactor> Path<R> {
    fn open(cx: &mut Context<R>, search: &Search) -> io::Result<Self> {
        let socket = Socket::new(Domain::for_address(search.trying), Type::DGRAM, None)?;
        socket.set_nonblocking(true)?;
        // Some systems refuse a size that others would lower. The default one still works.
        let _ = socket.set_recv_buffer_size(RECEIVE_BUFFER);
        // On macOS the send buffer also limits a datagram, by default to 9,216 bytes.
        if socket.send_buffer_size()? < MIN_SEND_BUFFER {
            socket.set_send_buffer_size(MIN_SEND_BUFFER)?;
        }
        socket.connect(&search.trying.into())?;
        let remote = &search.remote;
        let dtls = (remote.trust()).map(|trust| DtlsClient::new(cx.now, trust, remote.host()));
        let mut path = Self {
            dtls: dtls.transpose()?,
            socket: (cx.reactor).register(Source::Udp(socket.into()), search.token)?,
        };
        path.send_handshake()?;
        path.check_refusal()?;
        Ok(path)
    }

    fn is_ready(&self) -> bool {
        self.dtls.as_ref().is_none_or(DtlsClient::is_ready)
    }

    fn send(&mut self, cx: &mut Context<R>, packet: &[u8]) -> io::Result<()> {
        cx.scratch.clear();
        match (self.dtls.as_mut()).map(|dtls| dtls.seal(packet, &mut cx.scratch)) {
            None => self.transmit(packet),
            Some(true) => self.transmit(&cx.scratch),
            Some(false) => Ok(()),
        }
    }

    fn send_handshake(&mut self) -> io::Result<()> {
        while let Some(datagram) = self.dtls.as_mut().and_then(DtlsClient::poll_transmit) {
            self.transmit(&datagram)?;
        }
        Ok(())
    }

    /// A full socket drops the datagram, as a network would.
    fn transmit(&self, datagram: &[u8]) -> io::Result<()> {
        match R::socket(&self.socket).send(datagram) {
            Err(error) if error.kind() != io::ErrorKind::WouldBlock => Err(error),
            _ => Ok(()),
        }
    }

    /// Not every reactor reports an ICMP error, so it is asked for.
    fn check_refusal(&self) -> io::Result<()> {
        R::socket(&self.socket).take_error()?.map_or(Ok(()), Err)
    }

    fn receive(&mut self, cx: &mut Context<R>) -> io::Result<usize> {
        (cx.reactor).try_io(&mut self.socket, Direction::Read, |socket| {
            let (value, exhausted) = ((&*socket).read(&mut cx.input)?, false);
            Ok(Progress { value, exhausted })
        })
    }
}

impl<R: Reactor> DatagramLink<R> {
    pub fn dial(cx: &mut Context<R>, remote: &Remote, token: Token) -> io::Result<Self> {
        let others = remote.candidates();
        let mut search = Box::new(Search {
            remote: remote.clone(),
            token,
            trying: others[0],
            others,
            turn: FIRST_TURN,
            turn_ends: cx.now,
            is_answered: false,
            retries_left: HANDSHAKE_RETRIES,
        });
        Ok(Self {
            path: search.next(cx, io::ErrorKind::NotFound.into())?,
            search: Some(search),
            early: Vec::new(),
        })
    }

    pub fn is_ready(&self) -> bool {
        self.path.is_ready()
    }

    pub fn send(&mut self, cx: &mut Context<R>, packet: &[u8]) -> io::Result<()> {
        let mut sent = self.path.send(cx, packet);
        if self.search.is_some() {
            if self.early.len() < MAX_EARLY_PACKETS {
                self.early.push(packet.to_vec());
            }
            sent = sent.and_then(|()| self.path.check_refusal());
        }
        self.survive(cx, sent)
    }

    /// Before the relay has been heard, a socket's error moves the search on. After, it is only a
    /// loss: anyone can forge ICMP, and silence will show a path that is really dead.
    fn survive(&mut self, cx: &mut Context<R>, mut outcome: io::Result<()>) -> io::Result<()> {
        while let (Err(error), Some(search)) = (outcome, &mut self.search)
            && !search.is_answered
        {
            self.path = search.next(cx, error)?;
            outcome = (self.early.iter())
                .try_for_each(|packet| self.path.send(cx, packet))
                .and_then(|()| self.path.check_refusal());
        }
        Ok(())
    }

    pub fn read(&mut self, cx: &mut Context<R>, mut deliver: impl FnMut(&[u8])) -> io::Result<()> {
        for _ in 0..READS_IN_A_TURN {
            let length = match self.path.receive(cx) {
                Ok(length) => length,
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => break,
                Err(error) => return self.survive(cx, Err(error)),
            };
            if let Some(search) = &mut self.search {
                search.remote.answered_at(search.trying);
                search.is_answered = true;
            }
            let datagram = &mut cx.input[..length];
            let Some(dtls) = &mut self.path.dtls else {
                self.search = None;
                self.early.clear();
                deliver(datagram);
                continue;
            };
            let step = dtls.open(cx.now, datagram, &mut deliver);
            self.after_handshake_step(cx, step)?;
        }
        Ok(())
    }

    fn after_handshake_step(
        &mut self,
        cx: &mut Context<R>,
        step: io::Result<()>,
    ) -> io::Result<()> {
        let sent = self.path.send_handshake();
        if let Err(error) = step {
            return self.retry_handshake(cx, error);
        }
        if self.is_ready() && self.search.take().is_some() {
            for packet in std::mem::take(&mut self.early) {
                self.send(cx, &packet)?;
            }
        }
        self.survive(cx, sent)
    }

    /// A refused certificate would be refused again, and a timeout has taken a minute already.
    fn retry_handshake(&mut self, cx: &mut Context<R>, error: io::Error) -> io::Result<()> {
        use io::ErrorKind::{PermissionDenied, TimedOut};
        let is_final = matches!(error.kind(), PermissionDenied | TimedOut);
        let Some(search) = (self.search.as_mut()).filter(|it| it.retries_left > 0 && !is_final)
        else {
            return Err(error);
        };
        search.retries_left -= 1;
        search.is_answered = false;
        search.others.push(search.trying);
        self.survive(cx, Err(error))
    }

    pub fn poll_timeout(&self) -> Option<Time> {
        let handshake = self.path.dtls.as_ref().and_then(DtlsClient::poll_timeout);
        Time::earliest([handshake, self.turn_ends()])
    }

    fn turn_ends(&self) -> Option<Time> {
        let search = self.search.as_ref()?;
        (!search.others.is_empty() && !search.is_answered).then_some(search.turn_ends)
    }

    pub fn handle_timeout(&mut self, cx: &mut Context<R>) -> io::Result<()> {
        if self.turn_ends().is_some_and(|at| at <= cx.now)
            && let Some(search) = &mut self.search
        {
            search.others.insert(0, search.trying);
            search.turn = search.turn.saturating_mul(2);
            return self.survive(cx, Err(io::ErrorKind::TimedOut.into()));
        }
        match (self.path.dtls.as_mut()).map(|dtls| dtls.handle_timeout(cx.now)) {
            Some(step) => self.after_handshake_step(cx, step),
            None => Ok(()),
        }
    }

    pub fn close(&mut self) {
        self.path.dtls.iter_mut().for_each(DtlsClient::close);
        let _ = self.path.send_handshake();
    }
}
