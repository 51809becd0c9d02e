//! The Neon protocol.

/// Settings.
#[derive(Clone, Debug, Default, serde::Deserialize, serde::Serialize)]
pub struct RelayConfig {}
impl RelayConfig {
    pub(crate) fn validate(&self) -> Result<(), crate::ConfigError> {
        Ok(())
    }
}
/// Events.
#[derive(Clone, Debug, PartialEq)]
pub enum RelayEvent {}
/// Counters.
#[derive(Clone, Debug, Default)]
pub struct RelayCounters {}
