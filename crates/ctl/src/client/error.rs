//! What can go wrong between a command and the broker. No message holds a password.

use std::path::PathBuf;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Configuration(String),
    #[error("{0}")]
    Request(String),
    #[error(
        "no broker is listening on {0}. Start one with `leveret serve`, give its data directory with \
         --data-dir or LEVERET_DATA_DIR, or set LEVERET_URL=http://USER:PASSWORD@HOST:15672"
    )]
    NoSocket(PathBuf),
    #[error(
        "only the broker's owner may open {0}. Run this as that user, or set \
         LEVERET_URL=http://USER:PASSWORD@HOST:15672"
    )]
    NotOwner(PathBuf),
    #[error("cannot reach the broker at {place}: {cause}")]
    Unreachable { place: String, cause: String },
    #[error("the broker at {0} did not answer in time; it may still carry out the request")]
    Timeout(String),
    #[error("{reason}")]
    Refused { status: u16, reason: String },
    #[error("the answer is not that of a management API: {0}")]
    Answer(String),
}

impl Error {
    /// Whether nothing answered, as before a broker has started and after it has ended.
    pub fn is_absent(&self) -> bool {
        matches!(self, Self::NoSocket(_) | Self::Unreachable { .. })
    }

    /// Whether the error may pass, as those of a starting broker or a forming cluster do.
    pub fn is_temporary(&self) -> bool {
        self.is_absent() || matches!(self, Self::Refused { status: 503, .. })
    }
}
