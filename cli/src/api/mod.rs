//! The backend's JSON API, and the status page's data. A worker checks each request's token, and
//! this thread does the rest.

mod connection;
mod error;
mod input;
mod routes;
pub mod view;

use std::sync::Arc;
use std::thread;

use anyhow::Result;
use lanternfish_core::Config;
use lanternfish_core::config::Secret;
use lanternfish_runtime::http::{Request, Response, StatusCode, response};
use lanternfish_runtime::server::{Claim, Detached, Handle, Handoff};
use tokio::runtime::Builder;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::status::Status;
use crate::web;
use error::ApiError;

const DESCRIPTION: &str = include_str!("openapi.json");

/// The status page may be open to anyone, so only this many of its requests are taken at once.
const MAX_STATUS_REQUESTS: usize = 64;

/// The connections that the workers have let go of.
pub struct Api(flume::Receiver<(Detached, Access)>);

/// What a connection's token allows.
enum Access {
    Api,
    Status {
        has_api_token: bool,
        _permit: OwnedSemaphorePermit,
    },
}

/// What the workers need to let a request in.
struct Tokens {
    api_token: Option<Secret>,
    metrics_token: Option<Secret>,
    status_requests: Arc<Semaphore>,
    thread: flume::Sender<(Detached, Access)>,
}

impl Api {
    /// Also returns what the server must be started with. Without a `metrics_token`, anyone may
    /// see the status.
    pub fn new(config: &Config, metrics_token: Option<Secret>) -> (Self, Handoff) {
        let api_token = config.security.api_token.as_ref();
        let (thread, receiver) = flume::unbounded();
        let tokens = Tokens {
            api_token: api_token.map(|it| Secret::from(it.expose().trim().to_owned())),
            metrics_token,
            status_requests: Arc::new(Semaphore::new(MAX_STATUS_REQUESTS)),
            thread,
        };
        (
            Self(receiver),
            Arc::new(move |request| tokens.claim(request)),
        )
    }

    /// Serves them for as long as the process lasts.
    pub fn serve(self, server: Handle, status: Arc<Status>) -> Result<()> {
        let runtime = Builder::new_current_thread().enable_all().build()?;
        let accept = async move {
            while let Ok((connection, access)) = self.0.recv_async().await {
                let (server, status) = (server.clone(), status.clone());
                tokio::spawn(async move {
                    let respond = |request| routes::respond(request, &access, &server, &status);
                    connection::serve(connection, respond).await;
                });
            }
        };
        let thread = thread::Builder::new().name("api".into());
        thread.spawn(move || runtime.block_on(accept))?;
        Ok(())
    }
}

impl Tokens {
    fn claim(&self, request: &Request) -> Option<Claim> {
        let access = match request.uri().path() {
            "/status/data" if request.method() == "GET" => self.admit_to_status(request),
            path => self.admit_to_api(request, path.strip_prefix("/api/")?),
        };
        let thread = self.thread.clone();
        Some(match access {
            Ok(access) => Claim::Take(Box::new(move |it| _ = thread.send((it, access)))),
            Err(response) => Claim::Respond(*response),
        })
    }

    fn admit_to_api(&self, request: &Request, path: &str) -> Result<Access, Box<Response>> {
        let refusal = |status, advice| ApiError::new(status, advice).response();
        Err(Box::new(match &self.api_token {
            None => refusal(
                StatusCode::NOT_FOUND,
                "the API is off until security.api_token is set",
            ),
            Some(_) if path == "openapi.json" && request.method() == "GET" => {
                response(StatusCode::OK, "application/json", DESCRIPTION.as_bytes())
            }
            Some(token) if web::bears(request, token) => return Ok(Access::Api),
            Some(_) => refusal(
                StatusCode::UNAUTHORIZED,
                "send `Authorization: Bearer` with security.api_token",
            ),
        }))
    }

    fn admit_to_status(&self, request: &Request) -> Result<Access, Box<Response>> {
        let bears = |token| web::bears(request, token);
        let has_api_token = self.api_token.as_ref().is_some_and(bears);
        if !has_api_token && !self.metrics_token.as_ref().is_none_or(bears) {
            return Err(Box::new(web::ask_for_token()));
        }
        let permit = self.status_requests.clone().try_acquire_owned();
        let busy = || ApiError::new(StatusCode::SERVICE_UNAVAILABLE, "too many are watching");
        Ok(Access::Status {
            has_api_token,
            _permit: permit.map_err(|_| busy().response())?,
        })
    }
}
