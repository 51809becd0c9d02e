//! How one client reaches ICE servers and the UDP port, which depends on who it is and what it
//! dialled.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hmac::{Hmac, KeyInit, Mac};
use sha1::Sha1;

use super::Connection;
use crate::rooms::wire::{IceServer, LobbyState, ServerMessage, Snapshot, Topology, Transport};
use crate::server::Context;

impl Connection {
    /// Fills in what a room leaves blank.
    pub(crate) fn add_endpoints(&self, cx: &Context<'_, '_>, message: &mut ServerMessage) {
        let has_webrtc = |topology| {
            self.profile.has_transport(Transport::Webrtc) && self.profile.has_topology(topology)
        };
        match message {
            ServerMessage::SessionPlan(plan)
                if plan.transport == Transport::Webrtc && has_webrtc(plan.topology) =>
            {
                plan.ice_servers = self.ice_servers(cx);
            }
            ServerMessage::LinkPlan(plan) if !plan.peers.is_empty() => {
                plan.ice_servers = self.ice_servers(cx);
                // A link should not depend on a TURN server that is down, or is only on TCP.
                let mut urls = plan.ice_servers.iter().flat_map(|it| &it.urls);
                if !urls.any(|url| url.starts_with("stun:")) {
                    plan.ice_servers.splice(..0, self.own_stun_server(cx));
                }
            }
            ServerMessage::RoomJoined(snapshot) | ServerMessage::Reconnected(snapshot)
                if pregathers_for(cx, snapshot).is_some_and(has_webrtc) =>
            {
                snapshot.ice_servers = self.ice_servers(cx);
            }
            ServerMessage::RelayTicket(ticket) => {
                let Some(udp) = cx.udp else { return };
                let hex = |digest: [u8; 32]| digest.map(|byte| format!("{byte:02x}")).concat();
                ticket.udp_host.clone_from(&udp.host);
                (ticket.udp_port, ticket.dtls) = (Some(udp.port), udp.dtls);
                ticket.certificate_sha256 = udp.certificate_sha256.map(hex);
                if self.profile.encrypted {
                    ticket.require_encryption();
                }
            }
            _ => {}
        }
    }

    fn ice_servers(&self, cx: &Context<'_, '_>) -> Vec<IceServer> {
        let mut servers = cx.config.session.ice_servers.clone();
        let stun_urls = &cx.config.turn.stun_urls;
        servers.extend((!stun_urls.is_empty()).then(|| stun(stun_urls.clone())));
        servers.extend(self.turn_server(cx));
        if servers.is_empty() {
            servers.extend(self.own_stun_server(cx));
        }
        servers
    }

    /// Credentials in the form of the TURN REST API, which coturn checks with `use-auth-secret`.
    fn turn_server(&self, cx: &Context<'_, '_>) -> Option<IceServer> {
        let turn = &cx.config.turn;
        let secret = turn.static_auth_secret.as_ref().filter(|_| turn.enabled)?;
        let expiry = cx
            .unix_time()
            .as_secs()
            .saturating_add(turn.credential_ttl_secs);
        let username = format!("{expiry}:{}", self.player);
        let mac = Hmac::<Sha1>::new_from_slice(secret.expose().as_bytes()).ok()?;
        let tag = mac.chain_update(&username).finalize().into_bytes();
        Some(IceServer {
            urls: turn.urls.clone(),
            credential: Some(BASE64_STANDARD.encode(tag)),
            username: Some(username),
        })
    }

    fn own_stun_server(&self, cx: &Context<'_, '_>) -> Option<IceServer> {
        let udp = cx.udp?;
        let host = udp.host.as_deref().unwrap_or(&self.dialled);
        let url = match host.parse() {
            Ok(ip) => Some(format!("stun:{}", std::net::SocketAddr::new(ip, udp.port))),
            Err(_) => (!host.is_empty()).then(|| format!("stun:{host}:{}", udp.port)),
        };
        Some(stun(vec![url?]))
    }
}

fn stun(urls: Vec<String>) -> IceServer {
    IceServer {
        urls,
        ..IceServer::default()
    }
}

/// The topology that the room's players may gather candidates for ahead of its plan.
fn pregathers_for(cx: &Context<'_, '_>, snapshot: &Snapshot) -> Option<Topology> {
    let session = &cx.config.session;
    let topology = session.topology_of(&snapshot.game_name);
    let enabled = session.enable_ice_pregather && session.enable_webrtc;
    (enabled && topology != Topology::Relay && snapshot.lobby_state != LobbyState::Finalized)
        .then_some(topology)
}
