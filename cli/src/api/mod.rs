//! The backend's JSON API. A worker checks each request's token, and this thread does the rest.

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
use lanternfish_runtime::http::{Request, StatusCode, response};
use lanternfish_runtime::server::{Claim, Detached, Handle, Handoff};
use tokio::runtime::Builder;

use crate::web;
use error::ApiError;

const DESCRIPTION: &str = include_str!("openapi.json");

/// The connections that the workers have let go of.
pub struct Api(flume::Receiver<Detached>);

impl Api {
    /// Also returns what the server must be started with.
    pub fn new(config: &Config) -> (Self, Handoff) {
        let token = config.security.api_token.as_ref();
        let token = token.map(|it| Secret::from(it.expose().trim().to_owned()));
        let (sender, receiver) = flume::unbounded();
        let handoff = move |request: &Request| claim(request, token.as_ref(), &sender);
        (Self(receiver), Arc::new(handoff))
    }

    /// Serves them for as long as the process lasts.
    pub fn serve(self, server: Handle) -> Result<()> {
        let runtime = Builder::new_current_thread().enable_all().build()?;
        let accept = async move {
            while let Ok(connection) = self.0.recv_async().await {
                tokio::spawn(connection::serve(connection, server.clone()));
            }
        };
        let thread = thread::Builder::new().name("api".into());
        thread.spawn(move || runtime.block_on(accept))?;
        Ok(())
    }
}

fn claim(
    request: &Request,
    token: Option<&Secret>,
    thread: &flume::Sender<Detached>,
) -> Option<Claim> {
    let path = request.uri().path().strip_prefix("/api/")?;
    let refuse = |status, advice| Some(Claim::Respond(ApiError::new(status, advice).response()));
    let Some(token) = token else {
        let advice = "the API is off until security.api_token is set";
        return refuse(StatusCode::NOT_FOUND, advice);
    };
    if path == "openapi.json" && request.method() == "GET" {
        let description = response(StatusCode::OK, "application/json", DESCRIPTION.as_bytes());
        return Some(Claim::Respond(description));
    } else if !web::bears(request, token) {
        let advice = "send `Authorization: Bearer` with security.api_token";
        return refuse(StatusCode::UNAUTHORIZED, advice);
    }
    let thread = thread.clone();
    Some(Claim::Take(Box::new(move |it| _ = thread.send(it))))
}
