//! What a person needs to know once the server is up.

use std::io::{IsTerminal, Write};
use std::net::SocketAddr;

use lanternfish_runtime::server::{Handle, Settings};

use super::config::Runtime;
use super::token::Token;

/// Prints the banner on standard output, and its facts to the log.
pub fn show(
    server: &Handle,
    settings: &Settings,
    token: &Token,
    runtime: Runtime,
    open_files: Option<u64>,
) {
    let (udp, http, workers) = (server.udp_addr(), server.http_addr(), settings.workers);
    let runtime = format!("{runtime:?}").to_lowercase();
    let (datagrams, ws, web) = match server.fingerprint() {
        Some(_) => ("dtls", "wss", "https"),
        None => ("udp", "ws", "http"),
    };
    let access = match settings.config.requires_authentication() {
        true => "players must authenticate",
        false => "open to any game",
    };
    let version = env!("CARGO_PKG_VERSION");
    let plural = if workers == 1 { "" } else { "s" };
    let mut lines = vec![
        format!("Lanternfish {version} on {runtime}, {workers} worker{plural}, {access}"),
        format!("  Neon and STUN   {datagrams}://{udp}"),
        format!("  Rooms           {ws}://{http}/v3/ws (also /v2/ws and /neon)"),
    ];
    if !settings.config.requires_authentication() {
        lines.push(format!("  Demo            {web}://{}/", browsable(http)));
    }
    let (page, key) = (browsable(http), status_key(token));
    lines.push(format!("  Status          {web}://{page}/status{key}"));
    if settings.config.security.api_token.is_some() {
        lines.push(format!("  API             {web}://{page}/api/openapi.json"));
    }
    lines.push(format!(
        "  Games           {}",
        where_games_are(server, settings)
    ));
    if let Some((interface, mode)) = settings.xdp.as_ref().zip(server.xdp_mode()) {
        let how = format!("{interface}, {mode} mode, past this machine's firewall");
        lines.push(format!("  XDP             {how}"));
    }
    let fingerprint = server.fingerprint().map(|it| it.to_string());
    lines.extend(
        fingerprint
            .iter()
            .map(|it| format!("  SHA-256 to pin  {it}")),
    );
    lines.extend(how_to_open(server, settings));
    // Nobody need be reading, and a full pipe must not keep signals from being handled.
    std::thread::spawn(move || writeln!(std::io::stdout(), "{}", lines.join("\n")));
    tracing::info!(%udp, %http, runtime, workers, open_files, fingerprint, "listening");
}

fn where_games_are(server: &Handle, settings: &Settings) -> String {
    match (&settings.store, server.counters().core.store) {
        (Some(store), _) => {
            let restored =
                server.inspect(|server| server.game_ids().filter(|id| id.0 != 0).count());
            tracing::info!(%store, restored, "keeping games");
            format!("kept in {store} ({restored} restored)")
        }
        (None, Some(_)) => "kept in the cluster's broker".into(),
        (None, None) => "end when the server stops; --state DIR keeps them".into(),
    }
}

/// Anything but a terminal may be a log that others read.
fn status_key(token: &Token) -> String {
    match token {
        Token::Generated(token) if std::io::stdout().is_terminal() => {
            format!("#token={}", token.expose())
        }
        Token::Generated(_) => " (locked until you set security.metrics_auth_token)".into(),
        Token::Configured(_) | Token::NotRequired => String::new(),
    }
}

/// Browsers refuse to dial the wildcard address.
fn browsable(address: SocketAddr) -> String {
    match address.ip().is_unspecified() {
        true => format!("localhost:{}", address.port()),
        false => address.to_string(),
    }
}

fn how_to_open(server: &Handle, settings: &Settings) -> Option<String> {
    let flag = |name, address: SocketAddr| {
        let is_local = address.ip().is_loopback();
        is_local.then(|| format!(" --{name} 0.0.0.0:{}", address.port()))
    };
    let has_proxy = !settings.config.security.trusted_proxies.is_empty();
    let udp = flag("udp", server.udp_addr());
    let http = flag("http", server.http_addr()).filter(|_| !has_proxy);
    let needs_cover = http.is_some() && server.fingerprint().is_none() && !settings.allow_plaintext;
    let cover = match needs_cover {
        true => {
            " --cert PEM --key PEM\nOn a network that you trust, --allow-plaintext can replace the certificate."
        }
        false => "",
    };
    let flags: String = [udp, http].into_iter().flatten().collect();
    let advice =
        format!("Only this machine can reach loopback. To let others in, add\n {flags}{cover}");
    (!flags.is_empty()).then_some(advice)
}
