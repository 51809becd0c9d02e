//! `lanternfish check`: plays a short game over each transport, and says what is broken and why.

mod game;
mod stun;
mod upgrade;

use std::fmt::Display;
use std::io::{self, Write};
use std::time::Duration;

use anyhow::{Result, ensure};
use lanternfish_core::rooms::wire::RelayTicket;
use lanternfish_mio::{Address, Trust};
use lanternfish_runtime::client::Remote;
use lanternfish_runtime::http::HeaderValue;

use crate::peer::TrustArgs;
use game::Game;

/// What to check, and as whom.
#[derive(clap::Args)]
pub struct Args {
    /// The server as players dial it, with any path prefix
    #[arg(default_value = "127.0.0.1:3536")]
    url: Address,
    /// The origin of your game's page, such as https://game.example
    #[arg(long)]
    origin: Option<HeaderValue>,
    /// The app id, if the server lists its apps
    #[arg(long, value_name = "ID", default_value = "default")]
    app: String,
    /// Two connect tokens, one for each player, if the server requires them
    #[arg(long, value_name = "TOKEN", num_args = 2)]
    connect_tokens: Vec<String>,
    /// How long each step may take
    #[arg(long, value_name = "SECONDS", default_value_t = 5, value_parser = clap::value_parser!(u64).range(1..=600))]
    timeout: u64,
    #[command(flatten)]
    trust: TrustArgs,
}

/// What went wrong, and what most likely explains it.
struct Fault {
    symptom: String,
    cause: String,
}

type Verdict<T> = Result<T, Fault>;

impl Fault {
    fn new(symptom: impl Display, cause: impl Display) -> Self {
        let (symptom, cause) = (symptom.to_string(), cause.to_string());
        Self { symptom, cause }
    }
}

/// Fails if any step does.
pub fn run(args: &Args) -> Result<()> {
    let address = args.trust.apply(args.url.clone())?;
    let mut report = Report::default();
    check(args, &address, &mut report);
    ensure!(
        report.failed.is_empty(),
        "failed: {}",
        report.failed.join(", ")
    );
    Ok(())
}

/// Stops at a step that the others need.
fn check(args: &Args, address: &Address, report: &mut Report) {
    let timeout = Duration::from_secs(args.timeout);
    let remote = address.resolve_rooms().map_err(upgrade::diagnose);
    let opened = remote.and_then(|remote| upgrade::open(&remote, None, timeout).map(|()| remote));
    let Some(remote) = report.step("WebSocket", opened, Remote::to_string) else {
        return;
    };
    check_origin(args, &remote, timeout, report);

    let started = Game::start(address, &args.app, &args.connect_tokens, timeout);
    let Some((mut game, _)) = report.step("Rooms", started, |(_, time)| round_trip(time)) else {
        return;
    };
    report.step("/neon", play_on_websocket(&mut game, &remote), round_trip);
    check_datagrams(&mut game, &remote, report);
}

/// A game may have no use for the server's own pages, so their refusal is only remarked on.
fn check_origin(args: &Args, remote: &Remote, timeout: Duration, report: &mut Report) {
    let scheme = remote.trust().map_or("http", |_| "https");
    let given = args.origin.as_ref().and_then(|origin| origin.to_str().ok());
    // People paste the page's whole address.
    let origin = given.map_or(format!("{scheme}://{}", remote.authority()), |page| {
        Vec::from_iter(page.trim().split('/').take(3)).join("/")
    });
    match upgrade::open(remote, Some(&origin), timeout) {
        Err(_) if given.is_none() => {
            let remark = format!(
                "the server's own pages, at {origin}, are refused: the proxy does not send \
                 X-Forwarded-Host. Give --origin to try your game's"
            );
            line("note", "Origin", &remark);
        }
        verdict => _ = report.step("Origin", verdict, |()| origin.clone()),
    }
}

fn play_on_websocket(game: &mut Game, remote: &Remote) -> Verdict<Duration> {
    // The scheme is spelt out, since an address without one means UDP to a Neon client.
    let (scheme, authority, target) = (remote.transport(), remote.authority(), remote.target());
    let played = trusted(
        &format!("{scheme}://{authority}{target}"),
        remote.trust().cloned(),
    );
    let played = played.and_then(|address| game.play_neon(&address));
    played.map_err(|error| {
        let cause = match error.to_string().contains("Encryption") {
            true => {
                "the proxy does not send `X-Forwarded-Proto: https`, which /neon needs beside DTLS"
            }
            false => "the proxy passes on WebSockets for /v3/ws, but not for /neon",
        };
        Fault::new(error, cause)
    })
}

fn check_datagrams(game: &mut Game, remote: &Remote, report: &mut Report) {
    let mut ticket = game.ticket();
    if remote.transport().is_encrypted() {
        ticket.require_encryption();
    }
    let host = ticket.udp_host.as_deref().unwrap_or(remote.host());
    let (host, Some(port)) = (host.trim_matches(['[', ']']), ticket.udp_port) else {
        return;
    };
    let blocked = format!(
        "UDP to {host} port {port} is blocked or not forwarded, or the server's --udp is loopback. \
         An HTTP proxy carries no UDP: see listen.public_udp_host and listen.public_udp_port. \
         Cross-play falls back to WebSocket meanwhile"
    );
    let answer = stun::ask(game, (host, port)).map_err(|error| Fault::new(error, &blocked));
    let is_reached = report.step("STUN", answer, round_trip).is_some();

    let address = datagram_address(host, port, &ticket);
    let played = address.and_then(|address| game.play_neon(&address));
    let played = played.map_err(|error| {
        let symptom = error.to_string();
        let cause = match is_reached {
            false => "as for STUN",
            true if symptom.contains("certificate") || symptom.contains("not valid") => {
                "the UDP port belongs to another server: see listen.public_udp_port"
            }
            true => {
                "small datagrams arrive, so something drops large ones, or all that are not STUN"
            }
        };
        Fault::new(symptom, cause)
    });
    report.step(if ticket.dtls { "DTLS" } else { "UDP" }, played, round_trip);
}

fn datagram_address(host: &str, port: u16, ticket: &RelayTicket) -> Result<Address> {
    let scheme = if ticket.dtls { "dtls" } else { "udp" };
    let pin = ticket.certificate_sha256.as_deref().filter(|_| ticket.dtls);
    let pin = pin.map(str::parse).transpose()?;
    trusted(&format!("{scheme}://[{host}]:{port}"), pin.map(Trust::pin))
}

fn trusted(url: &str, trust: Option<Trust>) -> Result<Address> {
    Ok(trust.into_iter().fold(url.parse()?, Address::trusting))
}

fn round_trip(time: &Duration) -> String {
    format!("round trip {:.1} ms", time.as_secs_f64() * 1e3)
}

#[derive(Default)]
struct Report {
    failed: Vec<&'static str>,
}

impl Report {
    fn step<T>(
        &mut self,
        name: &'static str,
        verdict: Verdict<T>,
        describe: impl FnOnce(&T) -> String,
    ) -> Option<T> {
        match &verdict {
            Ok(value) => line("ok", name, &describe(value)),
            Err(Fault { symptom, cause }) => {
                self.failed.push(name);
                line("FAIL", name, symptom);
                line("", "", &format!("Likely cause: {cause}."));
            }
        }
        verdict.ok()
    }
}

/// Some of the text is the server's, and must not steer the terminal.
fn line(mark: &str, name: &str, text: &str) {
    let text = text.replace(char::is_control, " ");
    let _ = writeln!(io::stdout(), "{mark:<6}{name:<11}{text}");
}
