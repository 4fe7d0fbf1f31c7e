use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;

/// A fault of the machine, after which the broker cannot run.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Store(#[from] leveret_store::Error),
    #[error(transparent)]
    Cluster(#[from] leveret_replication::Error),
    #[error(
        "{0} belongs to a cluster, and the configuration has none. Add the cluster's settings; or, if the other \
         nodes are lost for good, run `leveret detach --data-dir {0}`"
    )]
    BelongsToCluster(PathBuf),
    #[error(transparent)]
    Tls(#[from] leveret_tls::FileError),
    #[error("cannot listen on {address}: {cause}. Stop what uses that port, or choose another")]
    Listen { address: SocketAddr, cause: io::Error },
    #[error("{key}: {cause}")]
    Setting { key: &'static str, cause: String },
    #[error("cannot {action}: {cause}")]
    System { action: &'static str, cause: io::Error },
}

impl Error {
    pub(crate) fn is_damage(&self) -> bool {
        match self {
            Self::Store(error) => error.is_damage(),
            Self::Cluster(error) => error.is_damage(),
            _ => false,
        }
    }

    pub(crate) fn system(action: &'static str) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::System { action, cause }
    }
}
