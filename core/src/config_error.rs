/// A setting that cannot be used.
#[derive(Clone, Debug, Eq, PartialEq, thiserror::Error)]
#[error("{key}: {problem}")]
pub struct ConfigError {
    /// The setting, such as `server.max_rooms`.
    pub key: String,
    /// What is wrong with it.
    pub problem: String,
}

impl ConfigError {
    pub(crate) fn new(key: &str, problem: &str) -> Self {
        Self {
            key: key.into(),
            problem: problem.into(),
        }
    }

    pub(crate) fn require(holds: bool, key: &str, problem: &str) -> Result<(), Self> {
        if holds {
            Ok(())
        } else {
            Err(Self::new(key, problem))
        }
    }
}
