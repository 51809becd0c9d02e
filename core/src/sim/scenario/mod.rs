//! A whole run as data: who plays, and what happens to them when.

mod expect;
mod generate;
mod run;
mod script;
mod shrink;

use std::fmt;
use std::time::Duration;

pub use run::Report;

use super::actors::{Command, Role};
use super::faults::NodeFault;
use super::service::Deployment;
use super::trace::Clock;
use super::{Conditions, Fault};
use crate::Time;

/// Peers of every kind, and a script of faults and play.
///
/// Once the script ends the network heals, and every peer must get back into its game. Then all
/// leave, and the server must forget them.
///
/// ```
/// use lanternfish_core::sim::Scenario;
///
/// let scenario = Scenario::from_seed(42);
/// if scenario.run().violation.is_some() {
///     let smallest = scenario.shrink();
///     panic!("{smallest}\n{}", smallest.run_traced().trace);
/// }
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Scenario {
    /// Decides the server's secrets and which packets are lost or delayed.
    seed: u64,
    server: Setup,
    actors: Vec<ActorSpec>,
    /// In order of time.
    script: Vec<Step>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct Setup {
    deployment: Deployment,
    limits: Limits,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Limits {
    Default,
    /// Tables and queues have little more room than the actors need.
    Tight,
    /// Rates and WebSockets are so slow that a short loop exceeds them.
    Slow,
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct ActorSpec {
    /// Its number, which it keeps when others are removed.
    actor: usize,
    /// The members of a group play together.
    group: usize,
    role: Role,
    starts_at: Time,
    /// Whether it shares its IP address with the others that do.
    behind_nat: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct Step {
    at: Time,
    kind: StepKind,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum StepKind {
    Network(Conditions),
    Node(usize, NodeFault),
    Fault(usize, Fault),
    Command(usize, Command),
}

impl StepKind {
    fn actor(self) -> Option<usize> {
        match self {
            Self::Fault(actor, _) | Self::Command(actor, _) => Some(actor),
            Self::Network(_) | Self::Node(..) => None,
        }
    }
}

impl ActorSpec {
    fn hosts(&self) -> bool {
        matches!(self.role, Role::Host(_) | Role::StockHost)
    }
}

fn millis(millis: usize) -> Time {
    Duration::from_millis(millis as u64).into()
}

impl fmt::Display for Scenario {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let limits = match self.server.limits {
            Limits::Default => "default",
            Limits::Tight => "tight",
            Limits::Slow => "slow",
        };
        let dtls = if self.server.deployment.dtls {
            ", DTLS beside plain UDP"
        } else {
            ""
        };
        match self.server.deployment.nodes {
            1 if self.server.deployment.has_disk => {
                writeln!(f, "server with a disk: {limits} limits{dtls}")
            }
            1 => writeln!(f, "server: {limits} limits{dtls}"),
            nodes => writeln!(f, "cluster of {nodes}: {limits} limits{dtls}"),
        }?;
        for ActorSpec {
            actor,
            group,
            role,
            starts_at,
            behind_nat,
        } in &self.actors
        {
            let nat = if *behind_nat {
                ", behind the shared NAT"
            } else {
                ""
            };
            writeln!(
                f,
                "p{actor}: {role:?} in group {group}, from {}{nat}",
                Clock(*starts_at)
            )?;
        }
        for Step { at, kind } in &self.script {
            write!(f, "{:>10}  ", Clock(*at).to_string())?;
            match kind {
                StepKind::Network(conditions) => writeln!(f, "the network has {conditions:?}"),
                StepKind::Node(node, fault) => writeln!(f, "node{node} suffers {fault:?}"),
                StepKind::Fault(actor, fault) => writeln!(f, "p{actor} suffers {fault:?}"),
                StepKind::Command(actor, command) => writeln!(f, "p{actor}: {command:?}"),
            }?;
        }
        Ok(())
    }
}
