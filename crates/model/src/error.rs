//! Why a request was refused. Each protocol maps the kind to a code of its own.

use crate::name::text;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// A permission is missing, or a name is reserved.
    AccessRefused,
    NotFound,
    /// The queue is exclusive to another connection.
    Locked,
    /// The request is invalid, or does not agree with what exists.
    PreconditionFailed,
    /// The broker closes the connection through no fault of the client's.
    Forced,
    /// The input cannot be decoded.
    Malformed,
    InvalidCommand,
    /// The session is not in a state that allows the request.
    InvalidSession,
    /// The input is well-formed, but out of order.
    UnexpectedInput,
    /// Memory is short, or an alarm is set.
    ResourceExhausted,
    /// A limit is reached, or the object is protected.
    NotAllowed,
    NotImplemented,
}

impl ErrorKind {
    #[cold]
    pub fn because(self, reason: impl Into<String>) -> Error {
        Error { kind: self, reason: reason.into() }
    }

    /// Whether the error ends the whole connection, and not only the session that caused it.
    pub fn ends_connection(self) -> bool {
        !matches!(self, Self::AccessRefused | Self::NotFound | Self::Locked | Self::PreconditionFailed)
    }
}

/// The reason uses RabbitMQ's words where RabbitMQ has the same error, because clients match on them.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{reason}")]
pub struct Error {
    pub kind: ErrorKind,
    pub reason: String,
}

impl Error {
    #[cold]
    pub fn invalid(reason: impl Into<String>) -> Self {
        ErrorKind::PreconditionFailed.because(reason)
    }

    #[cold]
    pub fn missing(kind: &str, name: &[u8]) -> Self {
        ErrorKind::NotFound.because(format!("no {kind} '{}'", text(name)))
    }
}
