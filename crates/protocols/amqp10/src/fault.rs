//! An error as AMQP 1.0 reports it: a condition and a description.

use leveret_convert::DecodeError;
use leveret_convert::amqp10::Malformed;
use leveret_model::{Error, ErrorKind};

pub(crate) const INTERNAL_ERROR: &str = "amqp:internal-error";
pub(crate) const NOT_FOUND: &str = "amqp:not-found";
pub(crate) const UNAUTHORIZED_ACCESS: &str = "amqp:unauthorized-access";
pub(crate) const DECODE_ERROR: &str = "amqp:decode-error";
pub(crate) const RESOURCE_LIMIT_EXCEEDED: &str = "amqp:resource-limit-exceeded";
pub(crate) const NOT_ALLOWED: &str = "amqp:not-allowed";
pub(crate) const INVALID_FIELD: &str = "amqp:invalid-field";
pub(crate) const NOT_IMPLEMENTED: &str = "amqp:not-implemented";
pub(crate) const RESOURCE_LOCKED: &str = "amqp:resource-locked";
pub(crate) const PRECONDITION_FAILED: &str = "amqp:precondition-failed";
pub(crate) const RESOURCE_DELETED: &str = "amqp:resource-deleted";
pub(crate) const ILLEGAL_STATE: &str = "amqp:illegal-state";
pub(crate) const FRAME_SIZE_TOO_SMALL: &str = "amqp:frame-size-too-small";
pub(crate) const FRAMING_ERROR: &str = "amqp:connection:framing-error";
pub(crate) const WINDOW_VIOLATION: &str = "amqp:session:window-violation";
pub(crate) const HANDLE_IN_USE: &str = "amqp:session:handle-in-use";
pub(crate) const UNATTACHED_HANDLE: &str = "amqp:session:unattached-handle";
pub(crate) const TRANSFER_LIMIT_EXCEEDED: &str = "amqp:link:transfer-limit-exceeded";
pub(crate) const MESSAGE_SIZE_EXCEEDED: &str = "amqp:link:message-size-exceeded";
pub(crate) const UNKNOWN_TRANSACTION: &str = "amqp:transaction:unknown-id";
pub(crate) const ROLLED_BACK: &str = "amqp:transaction:rollback";

/// A description can quote a client's input, and is cut to this.
const MAX_DESCRIPTION_BYTES: usize = 2000;

/// It is boxed to keep the results of the usual path small.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Fault(Box<Details>);

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Details {
    pub condition: &'static str,
    pub description: String,
    /// Names a message that was sent settled, and so has no outcome to carry the error.
    pub delivery_tag: Option<Vec<u8>>,
}

impl std::ops::Deref for Fault {
    type Target = Details;

    fn deref(&self) -> &Details {
        &self.0
    }
}

impl Fault {
    #[cold]
    pub fn new(condition: &'static str, description: impl Into<String>) -> Self {
        let mut description = description.into();
        description.truncate(description.floor_char_boundary(MAX_DESCRIPTION_BYTES));
        description.shrink_to_fit();
        Self(Details { condition, description, delivery_tag: None }.into())
    }

    pub fn about_delivery(mut self, tag: &[u8]) -> Self {
        self.0.delivery_tag = Some(tag.into());
        self
    }

    pub fn message_too_large(bytes: usize, max_bytes: u64) -> Self {
        let description = format!("message size ({bytes} bytes) > maximum message size ({max_bytes} bytes)");
        Self::new(MESSAGE_SIZE_EXCEEDED, description)
    }
}

impl From<&Error> for Fault {
    fn from(error: &Error) -> Self {
        let condition = match error.kind {
            ErrorKind::Forced => return Self::new(INTERNAL_ERROR, format!("Connection forced: \"{error}\"")),
            _ if is_limit(error) => RESOURCE_LIMIT_EXCEEDED,
            ErrorKind::AccessRefused => UNAUTHORIZED_ACCESS,
            ErrorKind::PreconditionFailed if error.reason.starts_with("user_id ") => UNAUTHORIZED_ACCESS,
            ErrorKind::NotFound => NOT_FOUND,
            ErrorKind::Locked => RESOURCE_LOCKED,
            ErrorKind::PreconditionFailed => PRECONDITION_FAILED,
            ErrorKind::Malformed => DECODE_ERROR,
            ErrorKind::InvalidCommand | ErrorKind::NotAllowed => NOT_ALLOWED,
            ErrorKind::InvalidSession | ErrorKind::UnexpectedInput => ILLEGAL_STATE,
            ErrorKind::ResourceExhausted => RESOURCE_LIMIT_EXCEEDED,
            ErrorKind::NotImplemented => NOT_IMPLEMENTED,
        };
        Self::new(condition, error.reason.as_str())
    }
}

/// The engine's kinds are those of AMQP 0-9-1, which has none for a limit on queues, connections and the like.
pub(crate) fn is_limit(error: &Error) -> bool {
    matches!(error.kind, ErrorKind::NotAllowed | ErrorKind::PreconditionFailed)
        && (error.reason.ends_with(") is reached") || error.reason.contains("reached the maximum"))
}

impl From<Malformed> for Fault {
    fn from(cause: Malformed) -> Self {
        Self::new(DECODE_ERROR, cause.to_string())
    }
}

impl From<DecodeError> for Fault {
    fn from(cause: DecodeError) -> Self {
        Self::new(cause.condition(), cause.to_string())
    }
}
