//! What can go wrong, in words for the operator.

use std::io::{self, ErrorKind};
use std::path::PathBuf;

use rustix::io::Errno;

/// A failure of the store. Its text names the operation, the path and what the operator can do.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot {operation} {path}: {cause}; {}", advice(cause))]
    Io { operation: &'static str, path: PathBuf, cause: io::Error },

    #[error(
        "cannot lock {path}: another process is using it; stop that one, or choose another data directory"
    )]
    Locked { path: PathBuf },

    #[error(
        "cannot open {path}: it holds {example:?} and is not a Leveret data directory; choose an empty directory"
    )]
    Foreign { path: PathBuf, example: String },

    #[error(
        "cannot open {path}: it has format {found}, and this version of Leveret knows only format {known}; \
         run a newer Leveret"
    )]
    NewerFormat { path: PathBuf, found: u32, known: u32 },

    #[error(
        "cannot recover {path}: damage at offset {offset}: {problem}; restore the file from a backup, or keep \
         the directory for inspection"
    )]
    Damaged { path: PathBuf, offset: u64, problem: String },

    #[error(
        "cannot replay {path} at offset {offset}: {problem}; run the version of Leveret that wrote it, or keep \
         the directory for inspection"
    )]
    Replay { path: PathBuf, offset: u64, problem: String },

    #[error("cannot write to {path}: an entry is over 4 GiB; send smaller messages or transactions")]
    TooLarge { path: PathBuf },

    #[error(
        "cannot write to {path}: an earlier write or sync failed; remove its cause and start Leveret again"
    )]
    Failed { path: PathBuf },
}

impl Error {
    /// Whether freeing space, or raising a quota, would help.
    pub fn is_disk_full(&self) -> bool {
        matches!(self, Self::Io { cause, .. } if is_full(cause))
    }

    pub(crate) fn is_not_found(&self) -> bool {
        matches!(self, Self::Io { cause, .. } if cause.kind() == ErrorKind::NotFound)
    }
}

fn is_full(cause: &io::Error) -> bool {
    matches!(cause.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded)
}

fn advice(cause: &io::Error) -> &'static str {
    match cause.kind() {
        _ if is_full(cause) => "free some space on that file system",
        _ if Errno::from_io_error(cause) == Some(Errno::MFILE) => "raise the limit on open files",
        ErrorKind::PermissionDenied => "let the user that runs Leveret read and write there",
        ErrorKind::ReadOnlyFilesystem => "mount the file system for writing",
        ErrorKind::NotFound | ErrorKind::NotADirectory | ErrorKind::AlreadyExists => {
            "check the path of the data directory, and that nothing else changes it"
        }
        _ => "check the disk and the kernel's log",
    }
}
