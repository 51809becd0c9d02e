use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpListener, UdpSocket};
use std::thread;

use lanternfish_core::neon::wire::{Body, Packet};
use lanternfish_core::{Frame, Label, Transport};
use lanternfish_mio::{Address, MioReactor};
use lanternfish_runtime::client::{Context, NeonLink, Remote, WebSocketLink};
use lanternfish_runtime::reactor::{Ready, Token};
use lanternfish_tests::{Driver, Setup, wait_until};
use socket2::{Domain, Socket, Type};
use tungstenite::Message;

use crate::support::{GLANCE, address_of, server_for};

/// A port that is ours and refuses connections.
pub fn closed_tcp_port() -> (Socket, SocketAddr) {
    let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
    (socket.bind(&SocketAddr::from(([127, 0, 0, 1], 0)).into())).unwrap();
    let address = socket.local_addr().unwrap().as_socket().unwrap();
    (socket, address)
}

fn context() -> Context<MioReactor> {
    Context::new(MioReactor::new().unwrap()).unwrap()
}

fn wait(cx: &mut Context<MioReactor>) -> Vec<Ready> {
    let mut ready = Vec::new();
    cx.reactor.wait(Some(GLANCE), &mut ready).unwrap();
    cx.tick();
    ready
}

/// Registers a session over each of `count` links on one reactor.
fn register_many(remote: &Remote, count: usize) {
    let mut cx = context();
    let dial = |index| {
        let mut link = NeonLink::dial(&mut cx, remote, Token(index)).unwrap();
        let (session, token) = (index as i32 + 1, 7);
        let request = Packet::new(1, 0, Body::HostRegister { session, token });
        link.send(&mut cx, &request.to_vec()).unwrap();
        link
    };
    let (mut links, mut accepted): (Vec<_>, _) = ((0..count).map(dial).collect(), 0);
    wait_until("every link has its own accept", || {
        for ready in wait(&mut cx) {
            let deliver = |packet: &[u8]| {
                if let Body::ConnectAccept { session, .. } = Packet::parse(packet).unwrap().body {
                    assert_eq!(session, ready.token.0 as i32 + 1);
                    accepted += 1;
                }
            };
            (links[ready.token.0].handle_ready(&mut cx, ready, deliver)).unwrap();
        }
        (links.iter_mut()).for_each(|link| link.handle_timeout(&mut cx).unwrap());
        accepted == count
    });
}

#[test]
fn many_links_share_one_reactor() {
    for &transport in Transport::ALL {
        let server = server_for(Setup::new(Driver::Mio, 1), transport);
        register_many(&address_of(&server, transport).resolve_neon().unwrap(), 50);
    }
}

#[test]
fn a_name_with_several_addresses_reaches_the_one_that_answers() {
    let [silent, refusing] = [(); 2].map(|()| UdpSocket::bind("127.0.0.1:0").unwrap());
    refusing.connect(silent.local_addr().unwrap()).unwrap();
    let [silent_port, refusing_port] = [&silent, &refusing].map(|it| it.local_addr().unwrap());
    let (_closed, closed_port) = closed_tcp_port();
    for &transport in Transport::ALL {
        let server = server_for(Setup::new(Driver::Mio, 1), transport);
        let candidates = match transport {
            Transport::Ws | Transport::Wss => [closed_port, closed_port, server.http_addr()],
            _ => [refusing_port, silent_port, server.udp_addr()],
        };
        let remote = address_of(&server, transport).resolve_neon().unwrap();
        register_many(&remote.at(&candidates).unwrap(), 1);
    }
}

/// Dials `listener`, sends `frames`, and returns the text that arrives and the error that ends it.
fn converse(listener: &TcpListener, path: &str, frames: &[Frame<'_>]) -> (String, io::Error) {
    let address = format!("ws://{}{path}", listener.local_addr().unwrap());
    let remote = address.parse::<Address>().unwrap().resolve_rooms().unwrap();
    let (mut cx, mut heard, mut end) = (context(), String::new(), None);
    let mut link = WebSocketLink::dial(&mut cx, &remote, Token(0)).unwrap();
    frames.iter().for_each(|&frame| link.queue(&mut cx, frame));
    wait_until("the link ends", || {
        let mut deliver = |frame: Frame<'_>| {
            if let Frame::Text(text) = frame {
                heard += text;
            }
        };
        let mut reports = wait(&mut cx).into_iter();
        end = reports.find_map(|ready| link.handle_ready(&mut cx, ready, &mut deliver).err());
        end.is_some()
    });
    (heard, end.unwrap())
}

#[test]
fn a_websocket_link_talks_to_tungstenite() {
    let (listener, large) = (
        TcpListener::bind("127.0.0.1:0").unwrap(),
        "é".repeat(4 << 20),
    );
    thread::scope(|scope| {
        scope.spawn(|| {
            let (stream, mut line) = (listener.accept().unwrap().0, [0; 22]);
            stream.peek(&mut line).unwrap();
            assert_eq!(&line, b"GET /game/v3/ws?key=1 ");
            let mut socket = tungstenite::accept(stream).unwrap();
            let message = socket.read().unwrap();
            socket.send(Message::Ping("there?".into())).unwrap();
            assert_eq!(socket.read().unwrap(), Message::Pong("there?".into()));
            socket.send(message).unwrap();
            socket.close(None).unwrap();
            assert!(socket.read().unwrap().is_close());
        });
        let (heard, end) = converse(&listener, "/game?key=1", &[Frame::Text(&large)]);
        assert!(heard == large);
        assert_eq!(end.kind(), io::ErrorKind::ConnectionAborted);
    });
}

#[test]
fn an_answer_that_is_no_upgrade_is_explained() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    for (answer, cause) in [
        ("HTTP/1.1 404 Not Found\r\n\r\n", "HTTP 404 Not Found"),
        (
            "HTTP/1.1 101 Switching Protocols\r\n\r\n",
            "our WebSocket key",
        ),
        ("\x15\x03\x03\x00\x02\x02\x32", "should this be wss://"),
    ] {
        thread::scope(|scope| {
            scope.spawn(|| {
                let mut stream = listener.accept().unwrap().0;
                stream.write_all(answer.as_bytes()).unwrap();
                let _ = stream.read_to_end(&mut Vec::new());
            });
            let error = converse(&listener, "", &[]).1.to_string();
            assert!(error.contains(cause), "{error}");
        });
    }
}
