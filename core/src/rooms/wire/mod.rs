//! The messages of the rooms protocol.

use serde::{Deserialize, Serialize};

/// Who talks to whom.
#[derive(Clone, Copy, Debug, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum Topology {
    Relay,
    Host,
    Mesh,
}
/// The format of game data.
#[derive(Clone, Copy, Debug, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum Encoding {
    Json,
    MessagePack,
    Rkyv,
    Protobuf,
}
/// An ICE server.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[allow(missing_docs)]
pub struct IceServer {
    pub urls: Vec<String>,
}
/// What a name may hold.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct NameRules {}
