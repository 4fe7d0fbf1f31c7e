//! What can go wrong, in words for the operator.

use std::fmt;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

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
        "cannot open {path}: it has format {found}, and this version of Leveret knows only formats up to \
         {known}; run a newer Leveret"
    )]
    NewerFormat { path: PathBuf, found: u32, known: u32 },

    #[error(
        "cannot recover {path}: {}{problem}; restore a backup, or run `leveret check --data-dir {} --repair` to \
         save the rest",
        place_of(*offset),
        directory_of(path).display()
    )]
    Damaged { path: PathBuf, offset: u64, problem: String },

    #[error("the journal in {path} ends in an unfinished write")]
    TornTail { path: PathBuf },

    #[error("a message cannot be read: {0}")]
    DamagedBody(String),

    #[error(
        "cannot replay {path} at offset {offset}: {problem}; run the version of Leveret that wrote it; if that \
         is this one, try `leveret check --data-dir {} --repair`",
        directory_of(path).display()
    )]
    Replay { path: PathBuf, offset: u64, problem: String },

    #[error("cannot write to {path}: an entry is over 4 GiB; send smaller messages or transactions")]
    TooLarge { path: PathBuf },

    #[error(
        "cannot write to {path}: an earlier write or sync failed; remove its cause and start Leveret again"
    )]
    Failed { path: PathBuf },

    #[error("{path} is not a Leveret data directory; name the one that the broker uses")]
    NoData { path: PathBuf },

    #[error("{path} is a backup that was never finished; delete it, and take or use another")]
    UnfinishedBackup { path: PathBuf },

    #[error("cannot back up to {path}: it holds {example:?}; choose a new or empty directory")]
    NotEmpty { path: PathBuf, example: String },

    #[error("cannot back up {path}: its files never stop changing for long enough to list them; try again")]
    KeepsChanging { path: PathBuf },
}

/// Damage to one place in a file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Corruption {
    pub path: PathBuf,
    /// The offset in the file, or 0 if the whole file is affected.
    pub offset: u64,
    pub problem: String,
}

impl fmt::Display for Corruption {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self.path.file_name().unwrap_or_default().display();
        match self.offset {
            0 => write!(formatter, "{name}: {}", self.problem),
            offset => write!(formatter, "{name} at offset {offset}: {}", self.problem),
        }
    }
}

impl From<Corruption> for Error {
    fn from(Corruption { path, offset, problem }: Corruption) -> Self {
        Self::Damaged { path, offset, problem }
    }
}

impl Error {
    pub fn is_damage(&self) -> bool {
        matches!(self, Self::Damaged { .. } | Self::DamagedBody(_))
    }

    /// Whether freeing space, or raising a quota, would help.
    pub fn is_disk_full(&self) -> bool {
        matches!(self, Self::Io { cause, .. } if is_full(cause))
    }

    /// Separates damage, which an inspection notes, from the errors that must end it.
    pub(crate) fn into_corruption(self) -> Result<Corruption, Self> {
        match self {
            Self::Damaged { path, offset, problem } => Ok(Corruption { path, offset, problem }),
            other => Err(other),
        }
    }

    pub(crate) fn is_not_found(&self) -> bool {
        matches!(self, Self::Io { cause, .. } if cause.kind() == ErrorKind::NotFound)
    }
}

fn place_of(offset: u64) -> String {
    if offset == 0 { String::new() } else { format!("damage at offset {offset}: ") }
}

fn directory_of(file: &Path) -> &Path {
    file.parent().unwrap_or(file)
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
