//! The routes that the binary adds to the server's own.

mod files;

use std::sync::Arc;

use lanternfish_runtime::http::{Request, Response};
use lanternfish_runtime::server::{Handle, Routes};

/// The demo and the browser client.
pub fn routes() -> Routes {
    Arc::new(route)
}

fn route(request: &Request, server: &Handle) -> Option<Response> {
    let is_open = || !server.inspect(|server| server.config().requires_authentication());
    match request.uri().path() {
        "/" if is_open() => files::serve("/demo/index.html"),
        path if path.ends_with(".html") => None,
        path => files::serve(path),
    }
}
