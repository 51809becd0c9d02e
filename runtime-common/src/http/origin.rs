//! Which web pages may use the server.

use ::http::uri::Authority;
use ::http::{Uri, header};

use super::Request;

/// The meaning of `security.cors_origins`. The server's own origin is always allowed.
#[derive(Debug)]
pub(crate) enum Origins {
    /// The pages of a developer's machine.
    Local,
    Any,
    Listed(Vec<String>),
}

impl Origins {
    pub fn new(setting: Option<&str>) -> Self {
        let Some(setting) = setting else {
            return Self::Local;
        };
        let origins = setting.split(',').map(|origin| normalize(origin.trim()));
        match origins.collect::<Vec<_>>() {
            origins if origins.iter().any(|origin| origin == "*") => Self::Any,
            origins => Self::Listed(origins),
        }
    }

    /// A listed entry that no browser would send, and that would therefore admit nobody.
    pub fn impossible(&self) -> Option<&str> {
        let Self::Listed(listed) = self else {
            return None;
        };
        let is_origin = |entry: &str| match entry.split_once("://") {
            Some((_, host)) => !host.contains('*') && host.parse::<Authority>().is_ok(),
            None => matches!(entry, "" | "null" | "file:"),
        };
        listed.iter().map(String::as_str).find(|it| !is_origin(it))
    }

    /// A request with no origin is not a page's, and passes.
    pub fn allow(&self, request: &Request, dialled: Option<&Authority>) -> bool {
        let mut origins = request.headers().get_all(header::ORIGIN).iter();
        let Some(origin) = origins.next() else {
            return true;
        };
        let origin = origin.to_str().ok().filter(|_| origins.next().is_none());
        match self {
            Self::Any => true,
            // Native WebSocket libraries send this one, and the server's pages do.
            _ if origin.is_some_and(|origin| is_own(origin, dialled)) => true,
            Self::Listed(listed) => origin.is_some_and(|it| listed.contains(&normalize(it))),
            Self::Local => origin.is_some_and(is_local),
        }
    }
}

/// An origin as browsers write it. People copy theirs from the address bar.
fn normalize(origin: &str) -> String {
    let origin = origin.trim_end_matches('/').to_ascii_lowercase();
    let default_port = if origin.starts_with("https:") {
        ":443"
    } else {
        ":80"
    };
    origin.trim_end_matches(default_port).to_owned()
}

fn is_own(origin: &str, dialled: Option<&Authority>) -> bool {
    let (Ok(origin), Some(dialled)) = (origin.parse::<Uri>(), dialled) else {
        return false;
    };
    let is_secure = matches!(origin.scheme_str(), Some("https" | "wss"));
    let port = (origin.port_u16()).unwrap_or(if is_secure { 443 } else { 80 });
    // Proxies often forward the host without its port.
    dialled.port_u16().is_none_or(|it| it == port)
        && (origin.host()).is_some_and(|host| dialled.host().eq_ignore_ascii_case(host))
}

fn is_local(origin: &str) -> bool {
    let origin = origin.parse::<Uri>().unwrap_or_default();
    matches!(origin.host(), Some("localhost" | "127.0.0.1" | "[::1]"))
}
