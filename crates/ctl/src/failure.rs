//! Why a command failed, with the exit code from `sysexits.h` that `rabbitmqctl` would give.

use std::fmt::Display;
use std::io;

use crate::Error;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Exit {
    /// The reader of the output has seen enough, as `head` does.
    OutputClosed = 0,
    Usage = 64,
    Data = 65,
    Unavailable = 69,
    Software = 70,
    Io = 74,
    Timeout = 75,
    NoPermission = 77,
    Configuration = 78,
}

#[derive(Debug)]
pub(crate) struct Failure {
    pub exit: Exit,
    pub message: String,
}

pub(crate) type Outcome = Result<(), Failure>;

impl Failure {
    pub fn new(exit: Exit, message: impl Display) -> Self {
        Self { exit, message: message.to_string() }
    }

    pub fn usage(message: impl Display) -> Self {
        Self::new(Exit::Usage, message)
    }

    pub fn of_output(error: io::Error) -> Self {
        let exit = if error.kind() == io::ErrorKind::BrokenPipe { Exit::OutputClosed } else { Exit::Io };
        Self::new(exit, format!("cannot write the output: {error}"))
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let exit = match &error {
            Error::Request(_) => Exit::Usage,
            Error::Configuration(_) => Exit::Configuration,
            Error::Timeout(_) => Exit::Timeout,
            Error::NotOwner(_) | Error::Refused { status: 401 | 403, .. } => Exit::NoPermission,
            Error::Refused { status: 404, .. } => Exit::Data,
            Error::Refused { status: 409 | 500, .. } | Error::Answer(_) => Exit::Software,
            Error::NoSocket(_) | Error::Unreachable { .. } | Error::Refused { .. } => Exit::Unavailable,
        };
        Self::new(exit, error)
    }
}

/// The API says only "Not Found". The command knows what it asked for.
pub(crate) trait IfMissing<T> {
    fn if_missing(self, exit: Exit, message: impl Display) -> Result<T, Failure>;
    fn allow_missing(self) -> Result<Option<T>, Failure>;
}

impl<T> IfMissing<T> for Result<T, Error> {
    fn if_missing(self, exit: Exit, message: impl Display) -> Result<T, Failure> {
        self.allow_missing()?.ok_or_else(|| Failure::new(exit, message))
    }

    fn allow_missing(self) -> Result<Option<T>, Failure> {
        match self {
            Err(Error::Refused { status: 404, .. }) => Ok(None),
            other => Ok(Some(other?)),
        }
    }
}
