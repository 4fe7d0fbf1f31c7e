//! Why a request was refused. Each protocol maps the kind to a code of its own.

use minicbor::{Decode, Encode};

use crate::name::text;

/// What clients are told when their node stops, in RabbitMQ's words.
pub const SHUTDOWN_REASON: &str = "broker forced connection closure with reason 'shutdown'";
/// Why a connection is closed when its token expires.
pub const EXPIRY_REASON: &str = "credential expired";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
#[cbor(index_only)]
pub enum ErrorKind {
    /// A permission is missing, or a name is reserved.
    #[n(0)]
    AccessRefused,
    #[n(1)]
    NotFound,
    /// The queue is exclusive to another connection.
    #[n(2)]
    Locked,
    /// The request is invalid, or does not agree with what exists.
    #[n(3)]
    PreconditionFailed,
    /// The broker closes the connection through no fault of the client's.
    #[n(4)]
    Forced,
    /// The input cannot be decoded.
    #[n(5)]
    Malformed,
    #[n(6)]
    InvalidCommand,
    /// The session is not in a state that allows the request.
    #[n(7)]
    InvalidSession,
    /// The input is well-formed, but out of order.
    #[n(8)]
    UnexpectedInput,
    /// Memory is short, or an alarm is set.
    #[n(9)]
    ResourceExhausted,
    /// A limit is reached, or the object is protected.
    #[n(10)]
    NotAllowed,
    #[n(11)]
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
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode, thiserror::Error)]
#[error("{reason}")]
pub struct Error {
    #[n(0)]
    pub kind: ErrorKind,
    #[n(1)]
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
