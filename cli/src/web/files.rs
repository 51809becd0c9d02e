//! The files of `web/`, built into the binary. They refer to each other by relative paths, so they
//! work under any prefix.

use lanternfish_runtime::http::{Response, StatusCode, header, response};

use super::with_header;

/// Only the server's own files run, and no string can become markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

macro_rules! files {
    ($($path:literal,)+) => {
        &[$(($path, include_bytes!(concat!("../../web", $path))),)+]
    };
}

const FILES: &[(&str, &[u8])] = files![
    "/client/basics.js",
    "/client/checkpoints.js",
    "/client/clock.js",
    "/client/events.js",
    "/client/heartbeat.js",
    "/client/lanternfish.js",
    "/client/lease.js",
    "/client/link.js",
    "/client/lobby.js",
    "/client/member.js",
    "/client/monitor.js",
    "/client/options.js",
    "/client/packet.js",
    "/client/page.js",
    "/client/relay.js",
    "/client/requests.js",
    "/client/room.js",
    "/client/roster.js",
    "/client/session.js",
    "/client/signaling.js",
    "/client/socket.js",
    "/client/storage.js",
    "/client/transport/packer.js",
    "/client/transport/path.js",
    "/client/transport/queue.js",
    "/client/transport/receiver.js",
    "/client/transport/schedule.js",
    "/client/transport/sender.js",
    "/client/transport/staging.js",
    "/client/transport/transport.js",
    "/client/transport/wire.js",
    "/demo/chat.js",
    "/demo/controls.js",
    "/demo/fish.js",
    "/demo/game.js",
    "/demo/home.css",
    "/demo/home.js",
    "/demo/hud.css",
    "/demo/hud.js",
    "/demo/index.html",
    "/demo/main.js",
    "/demo/round.js",
    "/demo/scene.js",
    "/demo/sea.js",
    "/dom.js",
    "/icon.svg",
    "/status/actions.js",
    "/status/chart.js",
    "/status/games.js",
    "/status/health.js",
    "/status/index.html",
    "/status/lists.css",
    "/status/main.js",
    "/status/problems.js",
    "/status/reasons.js",
    "/status/render.js",
    "/status/server.js",
    "/status/style.css",
    "/theme.css",
];

pub fn serve(path: &str) -> Option<Response> {
    let &(_, bytes) = FILES.iter().find(|(name, _)| *name == path)?;
    let content_type = match path.rsplit_once('.')?.1 {
        "css" => "text/css; charset=utf-8",
        "html" => "text/html; charset=utf-8",
        "svg" => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    };
    let file = response(StatusCode::OK, content_type, bytes);
    Some(with_header(file, header::CONTENT_SECURITY_POLICY, POLICY))
}
