//! The servers: how each is started, and who plays on it.

use std::fs;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, bail};
use lanternfish_load::{Content, NeonPlayer, NeonServer, RoomsPlayer, RoomsServer, Shape};
use lanternfish_mio::{Address, Trust};
use serde_json::json;
use tempfile::TempDir;

use crate::cluster::{self, Dial};
use crate::measure::{Sample, measure};
use crate::network::Link;
use crate::players::{BarePlayer, PASSWORD, REALM, Subscriber, TurnPlayer, TurnServer, USER};
use crate::process::{self, BOTH_CORES, Process, SERVER_CORE};
use crate::tables::{Protocol, Row};
use crate::veth;

#[derive(Clone, Copy)]
pub enum Contender {
    Lanternfish(Setup),
    Cluster(Dial),
    Bare { segment: bool },
    Coturn,
    TurnRs,
    SignalFish,
    Bun,
}

/// How Lanternfish is run and reached.
#[derive(Clone, Copy)]
pub struct Setup {
    pub runtime: &'static str,
    pub workers: u8,
    pub encrypted: bool,
    pub xdp: bool,
}

/// The servers' folder, with their files.
pub struct Fixtures {
    folder: TempDir,
    /// Each run has a new one, as the last may linger.
    port: u16,
    /// The Lanternfish binary that is started next.
    pub binary: String,
}

/// The binary of this checkout, which `tests/bench/run` puts on the path.
pub const BINARY: &str = "lanternfish";

impl Fixtures {
    pub fn new() -> Result<Self> {
        process::pin_load()?;
        let fixtures = Self {
            folder: TempDir::new()?,
            port: 10_000,
            binary: BINARY.into(),
        };
        let identity =
            rcgen::generate_simple_self_signed(["127.0.0.1", "198.18.0.1"].map(String::from))?;
        fixtures.write("cert.pem", &identity.cert.pem())?;
        fixtures.write("key.pem", &identity.signing_key.serialize_pem())?;
        fixtures.write("pubsub.js", include_str!("../pubsub.js"))?;
        Ok(fixtures)
    }

    pub fn next_port(&mut self) -> u16 {
        self.port += 2;
        self.port
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    fn write(&self, name: &str, text: &str) -> Result<()> {
        Ok(fs::write(self.folder.path().join(name), text)?)
    }
}

impl Contender {
    pub fn can_serve(self, row: &Row) -> bool {
        let (plan, is_udp) = (row.plan, row.protocol == Protocol::Neon);
        match self {
            // A DTLS record holds 16 KiB.
            Self::Lanternfish(setup) => !(setup.encrypted && is_udp && plan.size > 16_000),
            Self::Cluster(_) => true,
            Self::Bare { .. } => is_udp,
            Self::Coturn => is_udp && plan.shape == Shape::Star,
            Self::TurnRs => is_udp && plan.shape == Shape::Star && plan.size < 1400,
            Self::SignalFish => matches!(row.protocol, Protocol::Rooms(_)),
            Self::Bun => {
                row.protocol == Protocol::Rooms(Content::Json) && plan.shape == Shape::Broadcast
            }
        }
    }

    pub fn measure(self, row: &Row, length: Duration, fixtures: &mut Fixtures) -> Result<Sample> {
        if let Self::Cluster(dial) = self {
            return cluster::run(dial, row, length, fixtures);
        }
        fixtures.next_port();
        match row.veth {
            Some(wire) => veth::across(wire, |link| {
                self.measure_on(Some(link), row, length, fixtures)
            }),
            None => self.measure_on(None, row, length, fixtures),
        }
    }

    fn measure_on(
        self,
        link: Option<&Link>,
        row: &Row,
        length: Duration,
        fixtures: &Fixtures,
    ) -> Result<Sample> {
        let ip = link.map_or(Ipv4Addr::LOCALHOST, |link| link.ipv4(1));
        let address = SocketAddr::from((ip, fixtures.port));
        let command = self.command(address, row, fixtures)?;
        let cores = match self {
            Self::Lanternfish(Setup { workers: 2.., .. }) => BOTH_CORES,
            _ => SERVER_CORE,
        };
        let folder = fixtures.folder.path();
        let serve = || Process::serve(&command, folder, cores, row.is_saturated(), address.port());
        let process = link.map_or_else(serve, |link| link.inside(serve))?;
        match self {
            Self::Lanternfish(Setup {
                encrypted: true, ..
            }) => {
                let trust = Trust::ca_file(folder.join("cert.pem"))?;
                play(process, address, Some(trust), row, length)
            }
            Self::Lanternfish(_) | Self::Cluster(_) | Self::SignalFish => {
                play(process, address, None, row, length)
            }
            Self::Bare { .. } => measure::<BarePlayer>(process, &(address, row.plan), row, length),
            Self::Bun => measure::<Subscriber>(process, &address, row, length),
            Self::Coturn | Self::TurnRs => {
                let server = TurnServer {
                    address,
                    clients_allocate: matches!(self, Self::TurnRs),
                    payload_size: row.plan.size,
                };
                measure::<TurnPlayer>(process, &server, row, length)
            }
        }
    }

    /// Writes the server's settings, and returns its command line.
    pub fn command(
        self,
        address: SocketAddr,
        row: &Row,
        fixtures: &Fixtures,
    ) -> Result<Vec<String>> {
        let (ip, port) = (address.ip(), address.port());
        let line = match self {
            Self::Lanternfish(Setup {
                runtime,
                workers,
                encrypted,
                xdp,
            }) => {
                let mut settings = without_limits(port);
                settings["neon"] = json!({
                    "max_clients_per_session": 253,
                    "max_sessions_per_ip": PLENTY,
                    "max_peers_per_ip": PLENTY,
                    "packets_per_second": PLENTY,
                    "bytes_per_second": u32::MAX,
                });
                settings["rate_limit"]["max_room_creations_per_ip"] = PLENTY.into();
                settings["rate_limit"]["max_join_attempts_per_ip"] = PLENTY.into();
                // In native mode a veth would run the program on the sender's core.
                let interface = xdp.then_some(Link::INTERFACE);
                settings["listen"] = json!({ "xdp": interface, "xdp_generic": true });
                fixtures.write("lanternfish.json", &settings.to_string())?;
                let identity = if encrypted {
                    "--cert cert.pem --key key.pem"
                } else {
                    ""
                };
                format!(
                    "{} --udp {address} --http {port} --config lanternfish.json \
                     --runtime {runtime} --workers {workers} {identity}",
                    fixtures.binary
                )
            }
            Self::Bare { segment } => {
                let members = row.plan.players + row.plan.spectators;
                format!(
                    "compare bare {address} {members} {}",
                    if segment { "--segment" } else { "" }
                )
            }
            // With no relay threads it does everything on one, which is its cheapest on one core.
            Self::Coturn => format!(
                "turnserver -n --listening-ip {ip} --listening-port {port} --relay-ip {ip} \
                 --min-port 20000 --max-port 30000 --relay-threads 0 --lt-cred-mech \
                 --user {USER}:{PASSWORD} --realm {REALM} --allow-loopback-peers --no-cli --no-tcp \
                 --no-tls --no-dtls --no-tcp-relay --no-rfc5780 --userdb turndb --pidfile turn.pid \
                 --log-file stdout"
            ),
            Self::TurnRs => {
                let settings = format!(
                    "[server]\nrealm = '{REALM}'\nmax-threads = 1\n\
                     [[server.interfaces]]\ntransport = 'udp'\n\
                     listen = '{address}'\nexternal = '{address}'\n\
                     [log]\nlevel = 'warn'\n\
                     [auth.static-credentials]\n{USER} = '{PASSWORD}'\n"
                );
                fixtures.write("turn-rs.toml", &settings)?;
                "turn-server --config turn-rs.toml".into()
            }
            Self::SignalFish => {
                let mut settings = without_limits(port);
                settings["logging"]["enable_file_logging"] = false.into();
                fixtures.write("config.json", &settings.to_string())?;
                "signal-fish-server".into()
            }
            Self::Cluster(_) => bail!("a cluster has a command for each node"),
            Self::Bun => format!("bun pubsub.js {port}"),
        };
        Ok(line.split_whitespace().map(String::from).collect())
    }
}

const PLENTY: u32 = 1_000_000;

/// The settings that both rooms servers read. Every limit is still checked, but none is reached.
fn without_limits(port: u16) -> serde_json::Value {
    json!({
        "port": port,
        "logging": { "level": "warn" },
        "server": { "max_rooms": 100_000, "max_rooms_per_game": 100_000 },
        "rate_limit": {
            "max_signals": PLENTY,
            "max_relay_bytes": 1_u64 << 38,
            "max_room_relay_bytes": 1_u64 << 38,
        },
        "security": {
            "enforce_app_id_allowlist": false,
            "require_metrics_auth": false,
            "max_connections": 100_000,
            "max_connections_per_ip": 100_000,
        },
        "turn": { "stun_urls": [] },
    })
}

/// Runs the load of `lanternfish bench`.
fn play(
    process: Process,
    at: SocketAddr,
    trust: Option<Trust>,
    row: &Row,
    length: Duration,
) -> Result<Sample> {
    let address = match (row.protocol, &trust) {
        (Protocol::NeonOverWebSocket, None) => format!("ws://{at}").parse()?,
        (Protocol::NeonOverWebSocket, Some(_)) => format!("wss://{at}").parse()?,
        _ => Address::from(at),
    };
    let address = trust.into_iter().fold(address, Address::trusting);
    if let Protocol::Rooms(content) = row.protocol {
        let (remote, app) = (address.resolve_rooms()?, "bench".into());
        return measure::<RoomsPlayer>(
            process,
            &RoomsServer {
                remote,
                app,
                content,
            },
            row,
            length,
        );
    }
    let server = NeonServer {
        remote: address.resolve_neon()?,
        first_session: 1,
    };
    measure::<NeonPlayer>(process, &server, row, length)
}
