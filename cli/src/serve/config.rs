//! The layers of settings: defaults, the file, the environment, then flags.

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use figment::Figment;
use figment::error::Kind;
use figment::providers::{Env, Serialized};
use lanternfish_core::Config;
use lanternfish_runtime::server::Settings;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Args;
use super::address::Address;
use super::file::File;
use super::logging::Logging;

const PREFIX: &str = "LANTERNFISH__";

/// Everything that the layers say.
#[derive(Serialize)]
pub struct Configuration {
    #[serde(flatten)]
    pub own: Own,
    #[serde(flatten)]
    pub core: Config,
    #[serde(skip)]
    keys_without_effect: Vec<String>,
}

/// The sections that only the binary reads.
#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Own {
    pub listen: Listen,
    pub logging: Logging,
    state: State,
    pub cluster: crate::cluster::Settings,
    pub webhooks: crate::webhooks::Settings,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Listen {
    udp: Option<Address>,
    http: Option<Address>,
    pub runtime: Runtime,
    workers: Option<usize>,
    allow_plaintext: bool,
    proxy_protocol: bool,
    public_udp_host: Option<String>,
    public_udp_port: Option<u16>,
    xdp: Option<String>,
    xdp_generic: bool,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
struct State {
    dir: Option<PathBuf>,
}

/// An event loop.
#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Runtime {
    #[default]
    Mio,
    Tokio,
}

impl Configuration {
    pub fn load(args: &Args) -> Result<Self> {
        let mut layers = Figment::new();
        if let Some(path) = &args.config {
            // Read alone first, the file's mistakes are found where their lines are still known.
            let file = File::read(path)?;
            file.parse::<Config>()?;
            file.parse::<Own>()?;
            layers = layers.merge(Serialized::defaults(file.parse::<Value>()?));
        }
        let layers = with_flags(layers.merge(environment()), args);
        let (own, core): (Own, Config) = (extract(&layers)?, extract(&layers)?);
        let mut configuration = Self {
            keys_without_effect: keys_without_effect(extract(&layers)?, &own, &core)?,
            own,
            core,
        };
        let Settings {
            udp, http, workers, ..
        } = configuration.settings();
        let listen = &mut configuration.own.listen;
        (listen.udp, listen.http) = (Some(Address::Whole(udp)), Some(Address::Whole(http)));
        listen.workers = Some(workers);
        Ok(configuration)
    }

    pub fn settings(&self) -> Settings {
        let (listen, mut settings) = (&self.own.listen, Settings::default());
        settings.config = self.core.clone();
        settings.http.set_port(self.core.port);
        settings.http = listen
            .http
            .map_or(settings.http, |it| it.over(settings.http));
        settings.udp = listen.udp.map_or(settings.udp, |it| it.over(settings.udp));
        settings.workers = listen.workers.unwrap_or(settings.workers);
        settings.cluster = self.own.cluster.is_on();
        settings.allow_plaintext = listen.allow_plaintext;
        settings.proxy_protocol = listen.proxy_protocol;
        settings.public_udp_host = listen.public_udp_host.clone();
        settings.public_udp_port = listen.public_udp_port;
        settings.xdp = listen.xdp.clone();
        settings.xdp_generic = listen.xdp_generic;
        settings
    }

    /// Where games are kept. An empty name turns that off, and a cluster keeps them in its broker.
    pub fn state_folder(&self) -> Option<&Path> {
        let folder = self.own.state.dir.as_deref();
        folder.filter(|it| !it.as_os_str().is_empty() && !self.own.cluster.is_on())
    }

    /// Logs what is allowed but probably not meant.
    pub fn warn(&self) {
        if !self.keys_without_effect.is_empty() {
            let keys = self.keys_without_effect.join(", ");
            tracing::warn!(keys, "these settings are misspelt or have no effect here");
        }
        for variable in self.variables_short_of_underscores() {
            tracing::warn!(
                variable,
                "ignored: variables are named {PREFIX}SECTION__KEY"
            );
        }
        if self.core.turn.enabled && !self.core.requires_authentication() {
            tracing::warn!("anyone can get TURN credentials: no apps or connect tokens are set");
        }
    }

    /// Only those that name a section: Kubernetes sets others, such as `LANTERNFISH_PORT`.
    fn variables_short_of_underscores(&self) -> Vec<String> {
        let settings = serde_json::to_value(self).unwrap_or_default();
        let names_section = |rest: &str| {
            let mut ends = rest.match_indices('_');
            ends.any(|(end, _)| settings[&rest[..end]].is_object())
        };
        let variables = Env::prefixed("LANTERNFISH_");
        let rests = variables.iter().map(|(rest, _)| rest.to_string());
        let rests = rests.filter(|rest| names_section(rest));
        rests
            .map(|rest| format!("LANTERNFISH_{}", rest.to_uppercase()))
            .collect()
    }
}

fn environment() -> Env {
    Env::prefixed(PREFIX).split("__")
}

fn with_flags(layers: Figment, args: &Args) -> Figment {
    fn set(layers: Figment, key: &str, value: Option<impl Serialize>) -> Figment {
        let values = value.into_iter();
        values.fold(layers, |it, value| {
            it.merge(Serialized::default(key, value))
        })
    }
    let layers = set(layers, "listen.udp", args.udp);
    let layers = set(layers, "listen.http", args.http);
    let layers = set(layers, "listen.runtime", args.runtime);
    let layers = set(layers, "listen.workers", args.workers);
    let layers = set(layers, "listen.xdp", args.xdp.as_ref());
    let allow_plaintext = args.allow_plaintext.then_some(true);
    let layers = set(layers, "listen.allow_plaintext", allow_plaintext);
    let layers = set(layers, "cluster.nats", args.nats.as_ref());
    let layers = set(layers, "state.dir", args.state.as_ref());
    let tls = |key| format!("security.transport.tls.{key}");
    let layers = set(layers, &tls("enabled"), args.cert.as_ref().map(|_| true));
    let layers = set(layers, &tls("certificate_path"), args.cert.as_ref());
    set(layers, &tls("private_key_path"), args.key.as_ref())
}

/// The file and the flags have been checked alone, so a mistake here is the environment's.
fn extract<T: DeserializeOwned>(layers: &Figment) -> Result<T> {
    let error = match layers.extract_lossy() {
        Ok(value) => return Ok(value),
        Err(error) => error,
    };
    let key = error.path.join(".");
    // A secret or a prefix that happens to look like a number is text all the same.
    if let Kind::InvalidType(..) = error.kind
        && let Some((_, text)) = environment().iter().find(|(name, _)| name == key.as_str())
        && layers
            .find_value(&key)
            .is_ok_and(|it| it.as_str().is_none())
    {
        return extract(&layers.clone().merge(Serialized::default(&key, text)));
    }
    let variable = error.path.join("__").to_uppercase();
    Err(anyhow!("{PREFIX}{variable}: {}", error.kind))
}

fn keys_without_effect(mut given: Value, own: &Own, core: &Config) -> Result<Vec<String>> {
    let (own, mut keys) = (serde_json::to_value(own)?, Vec::new());
    for (name, known) in own.as_object().into_iter().flatten() {
        let section = given.as_object_mut().and_then(|given| given.remove(name));
        let given = section.iter().filter_map(Value::as_object).flatten();
        let unknown = given.filter(|(key, _)| known.get(key).is_none());
        keys.extend(unknown.map(|(key, _)| format!("{name}.{key}")));
    }
    keys.extend(core.keys_without_effect(&given));
    Ok(keys)
}
