//! What each request gets.

use std::net::IpAddr;

use ::http::{HeaderName, HeaderValue, Method, StatusCode, Version, header};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use lanternfish_core::config::TrustedProxy;
use lanternfish_core::{Config, Route, Upgrade};

use super::client::is_trusted;
use super::origin::Origins;
use super::{Client, ProxyHeader, Request, Response, items, response, text};
use crate::websocket::accept_key;

const METHODS: &str = "GET, HEAD, OPTIONS";

/// The settings that decide requests.
#[derive(Debug)]
pub(crate) struct Site {
    origins: Origins,
    proxies: Vec<TrustedProxy>,
    has_certificate: bool,
    allow_plaintext: bool,
    max_outbound_message_size: usize,
}

/// What a connection shows of who sent a request.
#[derive(Clone, Copy)]
pub(crate) struct Sender {
    /// The other end, or the client that its PROXY header names.
    pub peer: IpAddr,
    pub is_tls: bool,
    pub proxy_header: Option<ProxyHeader>,
}

pub(crate) enum Outcome {
    Respond(Response),
    Upgrade(Opening),
}

/// An accepted upgrade.
#[derive(Debug)]
pub(crate) struct Opening {
    pub route: Route,
    client: Client,
    /// The 101 response.
    pub response: String,
}

impl Opening {
    pub fn upgrade(&self) -> Upgrade<'_> {
        Upgrade {
            route: self.route,
            remote: self.client.address,
            host: self.client.dialled.as_ref().map_or("", |it| it.host()),
            encrypted: self.client.encrypted,
        }
    }
}

impl Site {
    pub fn new(config: &Config, has_certificate: bool, allow_plaintext: bool) -> Self {
        let security = &config.security;
        Self {
            origins: Origins::new(security.cors_origins.as_deref()),
            proxies: security.trusted_proxies.clone(),
            has_certificate,
            allow_plaintext,
            max_outbound_message_size: security.max_outbound_message_size,
        }
    }

    pub fn trusts(&self, peer: IpAddr) -> bool {
        is_trusted(&self.proxies, peer)
    }

    /// Who sent a request, and whether its connection is secure enough to be served.
    fn identify(&self, request: &Request, sender: Sender) -> (Client, bool) {
        let Sender { peer, is_tls, .. } = sender;
        let Some(header) = sender.proxy_header else {
            let is_local = peer.is_loopback() && !self.has_certificate;
            let is_served = is_tls || self.allow_plaintext || self.trusts(peer) || is_local;
            return (Client::of(request, peer, is_tls, &self.proxies), is_served);
        };
        // Many balancers that end TLS do not say so. With no certificate here and no consent to
        // plaintext, nothing else can be meant.
        let is_tls = is_tls || header.is_tls || !(self.has_certificate || self.allow_plaintext);
        // A TCP balancer passes on whatever headers the client wrote, so none is believed.
        let client = Client::of(request, peer, is_tls, &[]);
        (client, is_tls || self.allow_plaintext)
    }

    /// The response to a request whose connection is not secure enough to be served.
    pub fn refuse_insecure(&self, request: &Request, sender: Sender) -> Option<Response> {
        let (_, is_served) = self.identify(request, sender);
        (!is_served).then(|| self.refuse_plaintext(sender.peer))
    }

    /// Decides a request. `fallback` is asked about paths that are not ours.
    pub fn route(
        &self,
        request: &mut Request,
        sender: Sender,
        (is_ready, is_draining): (bool, bool),
        fallback: impl FnOnce(&Request) -> Option<Response>,
    ) -> Outcome {
        let (client, is_served) = self.identify(request, sender);
        request.extensions_mut().insert(client.clone());
        let origin_allowed = self.origins.allow(request, client.dialled.as_ref());
        let path = request.uri().path();
        let is_health = matches!(path, "/health" | "/v2/health");
        let is_readiness = matches!(path, "/readyz" | "/v2/readyz");
        let mut response = match (request.method(), path) {
            // HAProxy's health check is an OPTIONS request too.
            (&Method::OPTIONS, _) if is_readiness && !is_ready && !is_preflight(request) => {
                not_ready(is_draining)
            }
            (&Method::OPTIONS, _) => preflight(),
            (method, _) if method != Method::GET && method != Method::HEAD => {
                let refusal = text(StatusCode::METHOD_NOT_ALLOWED, "use GET");
                with_header(refusal, header::ALLOW, METHODS)
            }
            _ if is_health => text(StatusCode::OK, "OK"),
            _ if is_readiness && !is_ready => not_ready(is_draining),
            _ if is_readiness => text(StatusCode::OK, ""),
            _ if !is_served => self.refuse_plaintext(sender.peer),
            (_, "/v2/client-config" | "/v3/client-config") => self.client_config(),
            _ => match route(path) {
                Some(_) if !origin_allowed => refuse_origin(request, &client),
                Some(route) if is_draining && !may_be_resuming(request, route) => {
                    let refusal = text(StatusCode::SERVICE_UNAVAILABLE, "the server is draining");
                    log_refusal(client.address, refusal)
                }
                Some(route) => match (client.address, upgrade(request, route, client)) {
                    (address, Outcome::Respond(refusal)) => log_refusal(address, refusal),
                    (_, accepted) => return accepted,
                },
                None => fallback(request).unwrap_or_else(not_found),
            },
        };
        let headers = response.headers_mut();
        headers.append(header::VARY, HeaderValue::from_static("origin"));
        if is_health || is_readiness {
            // A page that is refused its WebSocket can then tell that from a server that is down.
            let any = HeaderValue::from_static("*");
            headers.insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, any);
        } else if let Some(origin) = request.headers().get(header::ORIGIN)
            && origin_allowed
        {
            headers.insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin.clone());
        }
        Outcome::Respond(response)
    }

    fn client_config(&self) -> Response {
        let size = self.max_outbound_message_size;
        let body = format!(r#"{{"max_outbound_message_size":{size}}}"#);
        response(StatusCode::OK, "application/json", body.into_bytes())
    }

    fn refuse_plaintext(&self, peer: IpAddr) -> Response {
        tracing::warn!(
            client = %peer,
            "refused plaintext HTTP; see security.trusted_proxies and --allow-plaintext"
        );
        let advice = if self.has_certificate {
            "this port is encrypted: use https:// or wss://"
        } else {
            "this port serves only the server's trusted proxies"
        };
        text(StatusCode::FORBIDDEN, advice)
    }
}

fn route(path: &str) -> Option<Route> {
    match path.strip_suffix('/').unwrap_or(path) {
        "/v2/ws" => Some(Route::RoomsV2),
        "/v3/ws" => Some(Route::RoomsV3),
        "/neon" => Some(Route::Neon),
        _ => None,
    }
}

/// Our own clients get past a drain, so that the core can let them resume or tell them why not.
fn may_be_resuming(request: &Request, route: Route) -> bool {
    let mut parameters = request.uri().query().unwrap_or_default().split('&');
    let is_member = parameters.any(|it| it.split('=').next() == Some("crossplay"));
    route == Route::Neon || (route == Route::RoomsV3 && is_member)
}

/// The header line that selects a subprotocol. `/neon` is the same under any name, and a browser
/// fails a handshake in which it offered one and none was selected. Emscripten offers `binary`.
fn subprotocol_line(request: &Request, route: Route) -> String {
    let is_token = |name: &&str| HeaderName::from_bytes(name.as_bytes()).is_ok();
    let offered = items(request, header::SEC_WEBSOCKET_PROTOCOL).filter(is_token);
    match offered.min_by_key(|&name| name != "binary") {
        Some(name) if route == Route::Neon => format!("Sec-WebSocket-Protocol: {name}\r\n"),
        _ => String::new(),
    }
}

fn upgrade(request: &Request, route: Route, client: Client) -> Outcome {
    let lists = |name, item| items(request, name).any(|it: &str| it.eq_ignore_ascii_case(item));
    let key = items(request, header::SEC_WEBSOCKET_KEY).next();
    let key = key.filter(|key| BASE64_STANDARD.decode(key).is_ok_and(|key| key.len() == 16));
    let refuse = |problem| Outcome::Respond(text(StatusCode::BAD_REQUEST, problem));
    if !lists(header::UPGRADE, "websocket") || !lists(header::CONNECTION, "upgrade") {
        return refuse(
            "this is a WebSocket route, but the request has no `Upgrade: websocket` with \
             `Connection: Upgrade`; a proxy must pass both on",
        );
    }
    if request.method() != Method::GET || request.version() != Version::HTTP_11 {
        return refuse("a WebSocket needs GET over HTTP/1.1");
    }
    if !lists(header::SEC_WEBSOCKET_VERSION, "13") {
        let refusal = text(StatusCode::UPGRADE_REQUIRED, "use WebSocket version 13");
        return Outcome::Respond(with_header(refusal, header::SEC_WEBSOCKET_VERSION, "13"));
    }
    let Some(key) = key else {
        return refuse("Sec-WebSocket-Key must be 16 bytes in base64");
    };
    if client.dialled.is_none() {
        return refuse("the Host header is missing or malformed");
    }
    let response = format!(
        "HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n\
         Sec-WebSocket-Accept: {}\r\n{}\r\n",
        accept_key(key.as_bytes()),
        subprotocol_line(request, route)
    );
    Outcome::Upgrade(Opening {
        route,
        client,
        response,
    })
}

fn log_refusal(client: IpAddr, refusal: Response) -> Response {
    let reason = String::from_utf8_lossy(refusal.body());
    tracing::warn!(%client, "refused a WebSocket: {}", reason.trim());
    refusal
}

fn refuse_origin(request: &Request, client: &Client) -> Response {
    let origin = items(request, header::ORIGIN).next().unwrap_or_default();
    tracing::warn!(
        origin = ?&origin[..origin.floor_char_boundary(200)],
        client = %client.address,
        "refused a page's WebSocket; to allow it, add its origin to security.cors_origins"
    );
    let advice = "this page's origin is not in the server's security.cors_origins";
    text(StatusCode::FORBIDDEN, advice)
}

pub(crate) fn refuse_missing_proxy_header(peer: IpAddr) -> Response {
    let advice = "with listen.proxy_protocol, a trusted proxy must send a PROXY header first";
    tracing::warn!(client = %peer, "refused a connection: {advice}");
    text(StatusCode::BAD_REQUEST, advice)
}

/// The body tells a client that this is the server's own answer, and not a load balancer's.
fn not_ready(is_draining: bool) -> Response {
    let cause = if is_draining { "draining" } else { "no lease" };
    text(StatusCode::SERVICE_UNAVAILABLE, cause)
}

fn is_preflight(request: &Request) -> bool {
    (request.headers()).contains_key(header::ACCESS_CONTROL_REQUEST_METHOD)
}

fn preflight() -> Response {
    let response = text(StatusCode::OK, "");
    let response = with_header(response, header::ACCESS_CONTROL_ALLOW_METHODS, METHODS);
    with_header(
        response,
        header::ACCESS_CONTROL_ALLOW_HEADERS,
        "authorization, *",
    )
}

fn not_found() -> Response {
    let advice = "no such route; WebSockets are at /v2/ws, /v3/ws and /neon";
    text(StatusCode::NOT_FOUND, advice)
}

fn with_header(mut response: Response, name: HeaderName, value: &'static str) -> Response {
    let value = HeaderValue::from_static(value);
    response.headers_mut().insert(name, value);
    response
}
