//! Carries what the clients and the server send.

use std::net::SocketAddr;
use std::time::Duration;

use lanternfish_core::crossplay::{Path, Transmit};
use lanternfish_core::{Action, Closure, ConnId, Frame, Peer, Route, Server, Time, Upgrade, rooms};

use super::{DELAY, Link, Payload, Player, Socket, World};

impl World {
    pub(super) fn drain(&mut self, player: usize) {
        let Player {
            client,
            events,
            is_polling,
            stopped: None,
            ..
        } = &mut self.players[player]
        else {
            return;
        };
        let mut transmits = Vec::new();
        let socket = |path| {
            if path == Path::WebSocket {
                Socket::Neon
            } else {
                Socket::Datagram
            }
        };
        while let Some(transmit) = client.poll_transmit() {
            transmits.push(match transmit {
                Transmit::Dial(path) => (socket(path), Payload::Open),
                Transmit::Packet(path, bytes) => (socket(path), Payload::Binary(bytes.into())),
                Transmit::Abort(path) => (socket(path), Payload::End(Closure::Lost)),
            });
        }
        while let Some(transmit) = client.poll_room_transmit() {
            let payload = match transmit {
                rooms::Transmit::Dial => Payload::Open,
                rooms::Transmit::Frame(Frame::Text(text)) => Payload::Text(text.into()),
                rooms::Transmit::Frame(frame) => Payload::Binary(frame.payload().into()),
                rooms::Transmit::Close => Payload::End(Closure::Clean),
                rooms::Transmit::Abort => Payload::End(Closure::Lost),
            };
            transmits.push((Socket::Room, payload));
        }
        if *is_polling {
            events.extend(std::iter::from_fn(|| client.poll_event()));
        }
        for (socket, payload) in transmits {
            self.transmit(player, socket, payload);
        }
    }

    pub(super) fn transmit(&mut self, player: usize, socket: Socket, payload: Payload) {
        if let Payload::Open = payload {
            self.transmit(player, socket, Payload::End(Closure::Lost));
            self.players[player].sockets[socket as usize] = Some(self.links.len() as u64);
            self.links.push(Link {
                player,
                socket,
                broken: false,
            });
        }
        let slot = &mut self.players[player].sockets[socket as usize];
        let link = if let Payload::End(_) = payload {
            slot.take()
        } else {
            *slot
        };
        if let Some(link) = link {
            self.send(link, true, payload);
        }
    }

    pub(super) fn random_byte(&mut self) -> u8 {
        self.random = self
            .random
            .wrapping_mul(6364136223846793005)
            .wrapping_add(1442695040888963407);
        (self.random >> 56) as u8
    }

    pub(super) fn send(&mut self, number: u64, inbound: bool, payload: Payload) {
        let is_secret = matches!(&payload, Payload::Binary(bytes) if bytes.windows(6).any(|it| it == b"secret"));
        self.secrets[usize::from(inbound)] += usize::from(is_secret);
        let link = &mut self.links[number as usize];
        let faults = self.players[link.player].faults;
        let mut delays = Vec::new();
        if link.socket != Socket::Datagram {
            link.broken |= faults.cut || faults.tcp_cut;
            delays.extend((!link.broken).then_some(DELAY));
        } else if let Payload::Binary(bytes) = &payload {
            self.longest_datagram = self.longest_datagram.max(bytes.len());
            let blocked = if inbound {
                faults.udp_out_blocked
            } else {
                faults.udp_in_blocked
            };
            if !faults.cut && !blocked {
                delays.extend((self.random_byte() >= faults.loss).then_some(DELAY));
                let late = DELAY + Duration::from_millis(self.random_byte().into());
                delays.extend((self.random_byte() < faults.loss).then_some(late));
            }
        }
        for delay in delays {
            self.sent += 1;
            self.in_flight.insert(
                (self.now + delay, self.sent),
                (number, inbound, payload.clone()),
            );
        }
    }

    /// The server can no longer read the datagram paths that exist now.
    pub fn forget_associations(&mut self) {
        for link in &mut self.links {
            link.broken |= link.socket == Socket::Datagram;
        }
    }

    pub(super) fn reach_server(&mut self, link: u64, payload: Payload) {
        let (conn, socket, dtls) = (ConnId(link), self.links[link as usize].socket, self.dtls);
        let address = SocketAddr::from((
            [10, 0, 0, self.links[link as usize].player as u8],
            link as u16,
        ));
        if socket == Socket::Datagram && self.links[link as usize].broken {
            return;
        }
        if let Payload::Open = payload {
            self.send(link, false, Payload::Open);
        }
        self.serve(|server, now, actions| match payload {
            Payload::Open => {
                let route = if socket == Socket::Room {
                    Route::RoomsV3
                } else {
                    Route::Neon
                };
                let upgrade = Upgrade {
                    route,
                    remote: address.ip(),
                    host: "server",
                    encrypted: dtls && !server.config().neon.allow_plaintext,
                };
                server.handle_open(now, conn, upgrade, actions);
            }
            Payload::Binary(bytes) if socket == Socket::Datagram => {
                let peer = if dtls {
                    Peer::udp(address).with_dtls(link)
                } else {
                    address.into()
                };
                server.handle_datagram(now, peer, &bytes, actions);
            }
            Payload::Binary(bytes) => {
                server.handle_frame(now, conn, Frame::Binary(&bytes), actions)
            }
            Payload::Text(text) => server.handle_frame(now, conn, Frame::Text(&text), actions),
            Payload::Pong(bytes) => server.handle_frame(now, conn, Frame::Pong(&bytes), actions),
            Payload::End(_) if socket == Socket::Datagram => {}
            Payload::End(closure) => server.handle_close(now, conn, closure, actions),
            Payload::Ping(_) | Payload::CloseFrame(..) => unreachable!(),
        });
    }

    pub fn serve(&mut self, call: impl FnOnce(&mut Server, Time, &mut dyn FnMut(Action<'_>))) {
        let mut out = Vec::new();
        call(&mut self.server, self.now, &mut |action| match action {
            Action::Datagram { to, bytes } => {
                let links = to.iter().map(|peer| u64::from(peer.remote().port()));
                out.extend(links.map(|link| (link, Payload::Binary(bytes.into()))));
            }
            Action::Frame { to, frame } => {
                let payload = match frame {
                    Frame::Text(text) => Payload::Text(text.into()),
                    Frame::Ping(bytes) => Payload::Ping(bytes.into()),
                    _ => Payload::Binary(frame.payload().into()),
                };
                out.extend(to.iter().map(|conn| (conn.0, payload.clone())));
            }
            Action::Close { conn, code, reason } => {
                out.push((conn.0, Payload::CloseFrame(code, reason.into())));
            }
            _ => {}
        });
        for (link, payload) in out {
            self.send(link, false, payload);
        }
    }

    pub(super) fn reach_player(&mut self, link: u64, payload: Payload) {
        let Link { player, socket, .. } = self.links[link as usize];
        if let Some(arrived) = &mut self.players[player].stopped {
            return arrived.push((link, payload));
        }
        let (
            now,
            Player {
                client, sockets, ..
            },
        ) = (self.now, &mut self.players[player]);
        if sockets[socket as usize] != Some(link) {
            return;
        }
        sockets[socket as usize]
            .take_if(|_| matches!(payload, Payload::End(_) | Payload::CloseFrame(..)));
        let path = match socket {
            Socket::Datagram if self.dtls => Path::Dtls,
            Socket::Datagram => Path::Udp,
            _ => Path::WebSocket,
        };
        match (socket, payload) {
            (Socket::Room, Payload::Open) => client.handle_room_open(now),
            (Socket::Room, Payload::End(_)) => client.handle_room_close(now),
            (_, Payload::Text(text)) => client.handle_room_frame(now, Frame::Text(&text)),
            (_, Payload::Open) => client.handle_path_open(now, path),
            (_, Payload::Binary(bytes)) => client.handle_packet(now, path, &bytes),
            (Socket::Room, Payload::CloseFrame(code, reason)) => {
                client.handle_room_close_frame(now, code, &reason)
            }
            (_, Payload::End(_) | Payload::CloseFrame(..)) => client.handle_path_lost(now, path),
            (_, Payload::Ping(bytes) | Payload::Pong(bytes)) => {
                self.send(link, true, Payload::Pong(bytes))
            }
        }
    }
}
