//! As much HTTP/1.1 as upgrades, health checks and a few pages need, with no I/O. Each connection
//! carries one request.

mod client;
mod origin;
mod proxy;
mod routes;

#[doc(no_inline)]
pub use ::http::{HeaderValue, StatusCode, header};
pub use client::Client;
pub(crate) use origin::Origins;
pub(crate) use proxy::{ProxyHeader, ProxyReader};
pub(crate) use routes::{Opening, Outcome, Sender, Site, refuse_missing_proxy_header};

use std::borrow::Cow;
use std::io::Write;

use ::http::{HeaderName, Version};

/// A request's head. The server adds a [`Client`] to its extensions.
pub type Request = ::http::Request<()>;
/// A whole response.
pub type Response = ::http::Response<Cow<'static, [u8]>>;

/// Bytes in a request's head: room for a browser's cookies.
const LONGEST_HEAD: usize = 32 * 1024;
const MOST_HEADERS: usize = 128;

/// A response with a body of this content type, which no cache will keep.
pub fn response(
    status: StatusCode,
    content_type: &'static str,
    body: impl Into<Cow<'static, [u8]>>,
) -> Response {
    let mut response = Response::new(body.into());
    *response.status_mut() = status;
    for (name, value) in [
        (header::CONTENT_TYPE, content_type),
        (header::CACHE_CONTROL, "no-store"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ] {
        let value = HeaderValue::from_static(value);
        response.headers_mut().insert(name, value);
    }
    response
}

/// A response in plain text.
pub fn text(status: StatusCode, body: impl Into<String>) -> Response {
    let body = body.into().into_bytes();
    response(status, "text/plain; charset=utf-8", body)
}

/// Why bytes are not a request.
#[derive(Clone, Copy, Debug, Eq, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum BadRequest {
    /// They break HTTP's grammar.
    #[error("this is not an HTTP/1.1 request")]
    Malformed,
    /// The head is too long, or has too many headers.
    #[error("the request has over {MOST_HEADERS} headers or {LONGEST_HEAD} bytes")]
    TooLarge,
    /// They start with a PROXY protocol header, which was not expected.
    #[error(
        "to take the PROXY protocol, set listen.proxy_protocol, and put the balancer in \
         security.trusted_proxies"
    )]
    ProxyHeader,
}

impl BadRequest {
    pub(crate) fn response(self) -> Response {
        let status = match self {
            Self::Malformed => StatusCode::BAD_REQUEST,
            Self::ProxyHeader => {
                tracing::warn!("refused a connection: {self}");
                StatusCode::BAD_REQUEST
            }
            Self::TooLarge => StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE,
        };
        text(status, self.to_string())
    }
}

/// Collects one request's head, however it is split.
#[derive(Debug, Default)]
pub struct RequestReader {
    head: Vec<u8>,
}

impl RequestReader {
    /// Takes the next bytes. Once the head is whole, returns it and how much of `input` it used.
    pub fn read(&mut self, input: &[u8]) -> Result<Option<(Request, usize)>, BadRequest> {
        let before = self.head.len();
        let input = &input[..input.len().min(LONGEST_HEAD - before)];
        self.head.extend_from_slice(input);
        // Parsing after every piece would take quadratic time over a head sent byte by byte.
        let may_be_whole = before == 0 || (input.contains(&b'\n') && self.has_blank_line(before));
        match may_be_whole.then(|| parse(&self.head)).transpose()? {
            Some(Some((request, len))) => {
                self.head.truncate(len);
                Ok(Some((request, len - before)))
            }
            _ if self.head.len() == LONGEST_HEAD => Err(BadRequest::TooLarge),
            _ => Ok(None),
        }
    }

    /// The bytes of the head that was returned.
    pub(crate) fn into_head(self) -> Vec<u8> {
        self.head
    }

    pub(crate) fn buffered_bytes(&self) -> usize {
        self.head.capacity()
    }

    /// Whether a line of text is followed by an empty line that ends after `from`.
    fn has_blank_line(&self, from: usize) -> bool {
        (from + 1..=self.head.len()).any(|end| {
            let lines = strip_line_end(&self.head[..end]).and_then(strip_line_end);
            lines.is_some_and(|lines| lines.last().is_some_and(|&last| last != b'\n'))
        })
    }
}

fn strip_line_end(bytes: &[u8]) -> Option<&[u8]> {
    bytes.strip_suffix(b"\r\n").or(bytes.strip_suffix(b"\n"))
}

fn parse(head: &[u8]) -> Result<Option<(Request, usize)>, BadRequest> {
    let mut headers = [httparse::EMPTY_HEADER; MOST_HEADERS];
    let mut parsed = httparse::Request::new(&mut headers);
    let len = match parsed.parse(head) {
        Ok(httparse::Status::Complete(len)) => len,
        Ok(httparse::Status::Partial) => return Ok(None),
        Err(httparse::Error::TooManyHeaders) => return Err(BadRequest::TooLarge),
        Err(_) if proxy::is_proxy_header(head) => return Err(BadRequest::ProxyHeader),
        Err(_) => return Err(BadRequest::Malformed),
    };
    let mut request = ::http::Request::builder()
        .method(parsed.method.unwrap_or_default())
        .uri(parsed.path.unwrap_or_default())
        .version(match parsed.version {
            Some(0) => Version::HTTP_10,
            _ => Version::HTTP_11,
        });
    for header in parsed.headers {
        request = request.header(header.name, header.value);
    }
    let request = request.body(()).map_err(|_| BadRequest::Malformed)?;
    Ok(Some((request, len)))
}

/// The items of a header that is a comma-separated list, over all of its lines.
fn items(request: &Request, name: HeaderName) -> impl DoubleEndedIterator<Item = &str> {
    let lines = request.headers().get_all(name).into_iter();
    let items = lines.flat_map(|line| line.as_bytes().split(|&byte| byte == b','));
    items.map(|item| str::from_utf8(item).unwrap_or_default().trim())
}

/// The response as bytes, saying that the connection ends with it.
pub(crate) fn serialize(response: &Response, with_body: bool) -> Vec<u8> {
    let (status, body) = (response.status(), response.body());
    let mut out = format!("HTTP/1.1 {status}\r\nconnection: close\r\n").into_bytes();
    for (name, value) in response.headers() {
        out.extend([name.as_str().as_bytes(), b": ", value.as_bytes(), b"\r\n"].concat());
    }
    let _ = write!(out, "content-length: {}\r\n\r\n", body.len());
    if with_body {
        out.extend_from_slice(body);
    }
    out
}
