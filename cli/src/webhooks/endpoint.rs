//! One signed attempt to deliver a message.

use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD};
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Bytes;
use hyper::{Request, Uri, header};
use hyper_rustls::{ConfigBuilderExt, HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use lanternfish_core::config::Secret;
use ring::hmac;
use rustls::{ClientConfig, RootCertStore};
use tokio::time::timeout;

use super::message::Message;

const TIMEOUT: Duration = Duration::from_secs(15);
/// A response is read only so that its connection can be used again.
const MAX_RESPONSE: usize = 64 << 10;
const USER_AGENT: &str = concat!("lanternfish/", env!("CARGO_PKG_VERSION"));

pub struct Endpoint {
    url: Uri,
    key: hmac::Key,
    client: Client<HttpsConnector<HttpConnector>, Full<Bytes>>,
}

impl Endpoint {
    pub fn new(url: &str, secret: &Secret) -> Result<Self> {
        let is_usable = |url: &Uri| {
            let has_password = url.authority().is_some_and(|it| it.as_str().contains('@'));
            matches!(url.scheme_str(), Some("http" | "https")) && !has_password
        };
        let url: Uri = (url.trim().parse().ok().filter(is_usable)).context(
            "webhooks.url: must be an http:// or https:// URL, with no user or password",
        )?;
        let secret = secret.expose().trim().trim_end_matches('=');
        let key = BASE64_STANDARD_NO_PAD.decode(secret.strip_prefix("whsec_").unwrap_or(secret));
        let key = key.ok().filter(|key| key.len() >= 24).context(
            "webhooks.secret: must be whsec_ and then at least 24 bytes in base64; \
             `echo whsec_$(openssl rand -base64 32)` makes one",
        )?;
        #[expect(
            deprecated,
            reason = "the server's own TLS lacks post-quantum groups too"
        )]
        let provider = rustls::crypto::ring::default_provider();
        let tls = ClientConfig::builder_with_provider(provider.into());
        let tls = tls.with_safe_default_protocol_versions()?;
        let tls = match url.scheme_str() {
            Some("https") => (tls.with_native_roots())
                .context("webhooks.url: this system has no trusted certificates")?,
            _ => tls.with_root_certificates(RootCertStore::empty()),
        };
        let connector = HttpsConnectorBuilder::new().with_tls_config(tls.with_no_client_auth());
        let connector = connector.https_or_http().enable_http1().build();
        Ok(Self {
            url,
            key: hmac::Key::new(hmac::HMAC_SHA256, &key),
            client: Client::builder(TokioExecutor::new()).build(connector),
        })
    }

    pub async fn send(&self, Message { id, body, .. }: &Message) -> Result<()> {
        let now = SystemTime::UNIX_EPOCH.elapsed()?.as_secs();
        let signed = [format!("{id}.{now}.").as_bytes(), body].concat();
        let signature = BASE64_STANDARD.encode(hmac::sign(&self.key, &signed));
        let request = Request::post(&self.url)
            .header(header::CONTENT_TYPE, "application/json")
            .header(header::USER_AGENT, USER_AGENT)
            .header("webhook-id", id)
            .header("webhook-timestamp", now)
            .header("webhook-signature", format!("v1,{signature}"))
            .body(Full::new(body.clone()))?;
        let response = timeout(TIMEOUT, self.client.request(request)).await;
        let (head, body) = response.context("no answer in 15 s")??.into_parts();
        let _ = timeout(TIMEOUT / 15, Limited::new(body, MAX_RESPONSE).collect()).await;
        ensure!(head.status.is_success(), "it answered {}", head.status);
        Ok(())
    }
}
