//! Just enough of a TURN client (RFC 8656) to send over channels.

use std::net::{SocketAddr, UdpSocket};
use std::time::Duration;

use anyhow::{Context as _, Result, anyhow, ensure};
use bytecodec::{DecodeExt, EncodeExt};
use lanternfish_load::{Context, Payload, Player, Seat};
use lanternfish_mio::MioReactor;
use lanternfish_runtime::reactor::{Reactor, Ready};
use stun_codec::rfc5389::attributes::{ErrorCode, MessageIntegrity, Nonce, Realm, Username};
use stun_codec::rfc5766::attributes::{
    ChannelNumber, RequestedTransport, XorPeerAddress, XorRelayAddress,
};
use stun_codec::rfc5766::methods::{ALLOCATE, CHANNEL_BIND};
use stun_codec::{Message, MessageClass, MessageDecoder, MessageEncoder, Method, TransactionId};

use super::Datagrams;

pub const USER: &str = "player";
pub const PASSWORD: &str = "only-on-loopback";
pub const REALM: &str = "localhost";

const HEADER: usize = 4;
const FIRST_CHANNEL: u16 = 0x4000;
const UDP: u8 = 17;

stun_codec::define_attribute_enums!(
    Attribute,
    AttributeDecoder,
    AttributeEncoder,
    [
        ChannelNumber,
        ErrorCode,
        MessageIntegrity,
        Nonce,
        Realm,
        RequestedTransport,
        Username,
        XorPeerAddress,
        XorRelayAddress
    ]
);

pub struct TurnServer {
    pub address: SocketAddr,
    /// turn-rs relays only between allocations. coturn is cheapest when only the host has one, and
    /// the clients are its peers. Either way a message is received once and sent once.
    pub clients_allocate: bool,
    pub payload_size: usize,
}

/// A player in a star.
pub struct TurnPlayer {
    link: Datagrams,
    /// Present if it has an allocation.
    nonce: Option<Nonce>,
    id: Peer,
}

#[derive(Clone, Copy)]
pub struct Peer {
    address: SocketAddr,
    channel: u16,
}

impl Player for TurnPlayer {
    type Server = TurnServer;
    type Id = Peer;

    fn connect(
        cx: &mut Context,
        server: &TurnServer,
        seat: Seat,
        host: Option<&Self>,
    ) -> Result<Self> {
        let host = host.filter(|_| !server.clients_allocate);
        let socket = Datagrams::dial(host.map_or(server.address, |host| host.id.address))?;
        let (address, nonce) = match host {
            Some(_) => (socket.local_addr()?, None),
            None => allocate(&socket).map(|(address, nonce)| (address, Some(nonce)))?,
        };
        let channel = FIRST_CHANNEL + seat.position as u16;
        Ok(Self {
            link: Datagrams::watch(cx, socket, seat.token, 2 * HEADER + server.payload_size)?,
            nonce,
            id: Peer { address, channel },
        })
    }

    fn id(&self) -> Option<Peer> {
        Some(self.id)
    }

    fn meet(&mut self, other: Peer) -> Result<()> {
        if let Some(nonce) = &self.nonce {
            let socket = MioReactor::socket(&self.link.socket).try_clone()?.into();
            let channel = ChannelNumber::new(other.channel)?.into();
            let peer = XorPeerAddress::new(other.address).into();
            ask(&socket, CHANNEL_BIND, vec![channel, peer], Some(nonce))?;
        }
        Ok(())
    }

    fn send(&mut self, _: &mut Context, to: Option<Peer>, payload: &Payload) -> Result<()> {
        let (to, payload) = (
            to.context("TURN cannot broadcast")?,
            payload.json().as_bytes(),
        );
        let [channel, len] = [to.channel, payload.len() as u16].map(u16::to_be_bytes);
        match self.nonce {
            Some(_) => self.link.send(&[&channel, &len, payload]),
            None => self.link.send(&[payload]),
        }
    }

    fn handle_ready(
        &mut self,
        cx: &mut Context,
        _: Ready,
        mut deliver: impl FnMut(&[u8]),
    ) -> Result<()> {
        let header = self.nonce.as_ref().map_or(0, |_| HEADER);
        self.link.read(cx, |packet| deliver(&packet[header..]))
    }
}

fn allocate(socket: &UdpSocket) -> Result<(SocketAddr, Nonce)> {
    let transport = || vec![RequestedTransport::new(UDP).into()];
    let challenge = ask(socket, ALLOCATE, transport(), None)?;
    let nonce = challenge.get_attribute::<Nonce>().context("no nonce")?;
    let granted = ask(socket, ALLOCATE, transport(), Some(nonce))?;
    let relay = granted.get_attribute::<XorRelayAddress>();
    Ok((relay.context("no relay address")?.address(), nonce.clone()))
}

/// Waits for the answer. With a nonce the request is signed, and must succeed.
fn ask(
    socket: &UdpSocket,
    method: Method,
    attributes: Vec<Attribute>,
    nonce: Option<&Nonce>,
) -> Result<Message<Attribute>> {
    let id = std::time::UNIX_EPOCH.elapsed()?.as_nanos().to_le_bytes();
    let mut request = Message::new(
        MessageClass::Request,
        method,
        TransactionId::new(id[..12].try_into()?),
    );
    attributes
        .into_iter()
        .for_each(|it| request.add_attribute(it));
    if let Some(nonce) = nonce {
        let (user, realm) = (Username::new(USER.into())?, Realm::new(REALM.into())?);
        request.add_attribute(user.clone());
        request.add_attribute(realm.clone());
        request.add_attribute(nonce.clone());
        let signature =
            MessageIntegrity::new_long_term_credential(&request, &user, &realm, PASSWORD)?;
        request.add_attribute(signature);
    }
    socket.set_nonblocking(false)?;
    socket.set_read_timeout(Some(Duration::from_secs(5)))?;
    socket.send(&MessageEncoder::<Attribute>::new().encode_into_bytes(request)?)?;
    let mut buffer = [0; 1500];
    let len = socket.recv(&mut buffer).context("no answer")?;
    socket.set_nonblocking(true)?;
    let answer = MessageDecoder::<Attribute>::new().decode_from_bytes(&buffer[..len])?;
    let answer = answer.map_err(|broken| anyhow!("{broken:?}"))?;
    let refusal = answer
        .get_attribute::<ErrorCode>()
        .filter(|_| nonce.is_some());
    ensure!(refusal.is_none(), "refused: {refusal:?}");
    Ok(answer)
}
