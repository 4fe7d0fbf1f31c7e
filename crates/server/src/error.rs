use std::io;
use std::net::SocketAddr;

/// A fault of the machine, after which the broker cannot run.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Store(#[from] leveret_store::Error),
    #[error(transparent)]
    Tls(#[from] crate::TlsFileError),
    #[error("cannot listen on {address}: {cause}. Stop what uses that port, or choose another")]
    Listen { address: SocketAddr, cause: io::Error },
    #[error("{key}: {cause}")]
    Setting { key: &'static str, cause: String },
    #[error("cannot {action}: {cause}")]
    System { action: &'static str, cause: io::Error },
}

impl Error {
    pub(crate) fn system(action: &'static str) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::System { action, cause }
    }
}
