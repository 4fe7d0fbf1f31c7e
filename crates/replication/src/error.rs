use std::io;
use std::path::{Path, PathBuf};

/// A fault after which this node cannot go on.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Store(#[from] leveret_store::Error),
    #[error("cannot {action} {path}: {cause}")]
    File { action: &'static str, path: PathBuf, cause: io::Error },
    #[error("cannot {action}: {cause}")]
    System { action: &'static str, cause: io::Error },
    #[error("this node's copy of the data is damaged: {0}")]
    Damaged(String),
    #[error("{0}")]
    Diverged(&'static str),
    #[error("{path} belongs to the node {found}, but cluster.node is {wanted}")]
    WrongNode { path: PathBuf, found: String, wanted: String },
    #[error(transparent)]
    UnsupportedLevel(#[from] crate::UnsupportedLevel),
    #[error("replication has stopped: {0}")]
    Raft(String),
}

impl Error {
    pub(crate) fn file(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::File { action, path: path.into(), cause }
    }

    pub(crate) fn system(action: &'static str) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::System { action, cause }
    }

    pub(crate) fn raft(cause: impl ToString) -> Self {
        Self::Raft(cause.to_string())
    }

    pub fn is_damage(&self) -> bool {
        matches!(self, Self::Damaged(_) | Self::Diverged(_))
            || matches!(self, Self::Store(error) if error.is_damage())
    }
}

impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        Self::other(error)
    }
}
