//! `lanternfish serve`.

mod address;
mod banner;
mod config;
mod file;
mod logging;
mod memory;
mod stderr;
mod supervisor;
mod token;

use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;
use std::thread::JoinHandle;

use anyhow::Result;
use lanternfish_runtime::server::{Handle, MAX_WORKERS, Settings, StateFolder};
use tokio::runtime::Builder;

use address::Address;
use config::{Configuration, Runtime};
use supervisor::Signals;
use token::Token;

use crate::api::Api;
use crate::cluster;
use crate::status::{Problems, Status};
use crate::web;
use crate::webhooks::Webhooks;

/// The flags, which override the file and the environment.
#[derive(clap::Args)]
pub struct Args {
    /// Where to serve Neon, DTLS and STUN; [::] is every interface [default: 127.0.0.1:7777]
    #[arg(long, value_name = "ADDR")]
    udp: Option<Address>,
    /// Where to serve WebSockets and HTTP [default: 127.0.0.1:3536]
    #[arg(long, value_name = "ADDR")]
    http: Option<Address>,
    /// The event loop [default: mio]
    #[arg(long)]
    runtime: Option<Runtime>,
    /// Threads for I/O [default: half the processors, at most 8]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..=MAX_WORKERS as i64))]
    workers: Option<u8>,
    /// A TOML or JSON file of settings
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// A certificate chain, which turns on DTLS and TLS
    #[arg(long, value_name = "PEM", requires = "key")]
    cert: Option<PathBuf>,
    /// The certificate's private key
    #[arg(long, value_name = "PEM", requires = "cert")]
    key: Option<PathBuf>,
    /// Serve unencrypted players off loopback, and beside encrypted ones
    #[arg(long)]
    allow_plaintext: bool,
    /// Move this interface's UDP with AF_XDP, past the kernel's network stack and firewall (Linux)
    #[arg(long, value_name = "INTERFACE")]
    xdp: Option<String>,
    /// Keep games in this folder, so that they go on after a restart or a crash
    #[arg(long, value_name = "DIR")]
    state: Option<PathBuf>,
    /// Join the cluster on this NATS broker, or these with commas between
    #[arg(long, value_name = "URL")]
    nats: Option<String>,
    /// Check the settings and the files that they name, and exit
    #[arg(long, short = 'c')]
    validate_config: bool,
    /// Print the settings in force as JSON, with secrets hidden, and exit
    #[arg(long)]
    print_config: bool,
}

/// Serves until a signal says to stop.
pub fn run(args: &Args) -> Result<()> {
    let configuration = Configuration::load(args)?;
    let problems = Problems::default();
    let mut log = logging::start(&configuration.own.logging, problems.clone())?;
    configuration.warn();
    let mut settings = configuration.settings();
    configuration.own.cluster.check()?;
    let webhooks = Webhooks::new(&configuration.own.webhooks)?;
    if args.validate_config || args.print_config {
        settings.check()?;
        let report = match args.print_config {
            true => serde_json::to_string_pretty(&configuration)?,
            false => "the configuration is valid".into(),
        };
        return Ok(writeln!(std::io::stdout(), "{report}")?);
    }

    let token = Token::new(&settings.config)?;
    let sent = webhooks.as_ref().map(|it| it.counters.clone());
    let sent = move || sent.iter().flat_map(|it| it.metrics()).collect();
    settings.routes = Some(web::routes(token.secret(), sent));
    let (api, handoff) = Api::new(&settings.config, token.secret());
    settings.handoff = Some(handoff);
    if let Some(folder) = configuration.state_folder() {
        settings.store = Some(Arc::new(StateFolder::open(folder)?));
    }
    let open_files = rlimit::increase_nofile_limit(u64::MAX).ok();
    let status = Arc::new(Status::new(problems, settings.workers, open_files));
    let runtime = configuration.own.listen.runtime;
    // It has a runtime, which must not be dropped inside another should the start fail.
    let mut nats = cluster::connect(&configuration.own.cluster)?;
    // Signals and events have this thread to themselves, so formatting the log delays no packet.
    let supervisor = Builder::new_current_thread().enable_all().build()?;
    supervisor.block_on(async {
        let signals = Signals::listen()?;
        let server = start(runtime, settings.clone())?;
        let events = server.events();
        let webhooks = webhooks.map(|it| it.start(server.room_events()));
        let webhooks = webhooks.transpose()?;
        api.serve(server.clone(), status.clone())?;
        banner::show(&server, &settings, &token, runtime, open_files);
        let nats = nats
            .take()
            .zip(server.broker())
            .map(|(it, broker)| it.serve(broker, server.udp_addr()));
        let nats = nats.transpose()?;
        supervisor::supervise(&server, args, signals, events, &mut log, &status).await?;
        let _ = nats.map(JoinHandle::join);
        let _ = webhooks.map(JoinHandle::join);
        Ok(())
    })
}

fn start(runtime: Runtime, settings: Settings) -> Result<Handle> {
    match runtime {
        Runtime::Mio => Ok(lanternfish_mio::spawn(settings)?),
        Runtime::Tokio => {
            let mut builder = Builder::new_multi_thread();
            builder.worker_threads(settings.workers.clamp(1, MAX_WORKERS));
            // It lasts as long as the process.
            let runtime = Box::leak(Box::new(builder.enable_all().build()?));
            let _inside = runtime.enter();
            Ok(lanternfish_tokio::spawn(settings)?)
        }
    }
}
