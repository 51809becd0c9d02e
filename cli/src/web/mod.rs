//! The routes that the binary adds to the server's own: pages and metrics.

mod files;
pub mod metrics;

use std::sync::Arc;

use lanternfish_core::config::Secret;
use lanternfish_core::metrics::Metric;
use lanternfish_runtime::http::{HeaderValue, Request, Response, StatusCode, header, text};
use lanternfish_runtime::server::{Handle, Routes};

struct Site {
    token: Option<Secret>,
    more_metrics: Box<dyn Fn() -> Vec<Metric> + Send + Sync>,
}

/// The routes. With a `token`, metrics and status are only for those who bear it.
pub fn routes(
    token: Option<Secret>,
    more_metrics: impl Fn() -> Vec<Metric> + Send + Sync + 'static,
) -> Routes {
    let site = Site {
        token,
        more_metrics: Box::new(more_metrics),
    };
    Arc::new(move |request, server| site.route(request, server))
}

impl Site {
    fn route(&self, request: &Request, server: &Handle) -> Option<Response> {
        let is_open = || !server.inspect(|server| server.config().requires_authentication());
        match request.uri().path() {
            "/" if is_open() => files::serve("/demo/index.html"),
            "/metrics" | "/metrics/prom" if !self.admits(request) => Some(ask_for_token()),
            "/metrics" | "/metrics/prom" => Some(metrics::scrape(server, (self.more_metrics)())),
            // The page holds no data. A browser shows it even with a 401, and it asks for the token.
            "/status" if !self.admits(request) => files::serve("/status/index.html").map(challenge),
            "/status" => files::serve("/status/index.html"),
            "/status/" => {
                let redirect = text(StatusCode::PERMANENT_REDIRECT, "");
                Some(with_header(redirect, header::LOCATION, "../status"))
            }
            path if path.ends_with(".html") => None,
            path => files::serve(path),
        }
    }

    fn admits(&self, request: &Request) -> bool {
        self.token
            .as_ref()
            .is_none_or(|token| bears(request, token))
    }
}

/// Whether a request has this bearer token.
pub fn bears(request: &Request, token: &Secret) -> bool {
    let given = request.headers().get(header::AUTHORIZATION);
    let given = given.and_then(|value| value.as_bytes().split_at_checked("bearer ".len()));
    given.is_some_and(|(scheme, guess)| {
        scheme.eq_ignore_ascii_case(b"bearer ") && token.matches(guess.trim_ascii())
    })
}

pub fn ask_for_token() -> Response {
    let advice = "send `Authorization: Bearer` with security.metrics_auth_token";
    challenge(text(StatusCode::OK, advice))
}

fn challenge(mut response: Response) -> Response {
    *response.status_mut() = StatusCode::UNAUTHORIZED;
    with_header(response, header::WWW_AUTHENTICATE, "Bearer")
}

fn with_header(mut response: Response, name: header::HeaderName, value: &'static str) -> Response {
    let value = HeaderValue::from_static(value);
    response.headers_mut().insert(name, value);
    response
}
