//! Reason codes, and how the broker's errors become them.

use leveret_convert::mqtt::PropertiesTooLarge;
use leveret_convert::mqtt::wire::Malformed;
use leveret_model::{EXPIRY_REASON, Error, ErrorKind, SHUTDOWN_REASON};

/// A reason code of MQTT 5. Earlier versions are told as much of it as they can be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Reason(pub u8);

impl Reason {
    pub const SUCCESS: Self = Self(0);
    pub const NO_MATCHING_SUBSCRIBERS: Self = Self(0x10);
    pub const NO_SUBSCRIPTION_EXISTED: Self = Self(0x11);
    pub const UNSPECIFIED_ERROR: Self = Self(0x80);
    pub const MALFORMED_PACKET: Self = Self(0x81);
    pub const PROTOCOL_ERROR: Self = Self(0x82);
    pub const IMPLEMENTATION_SPECIFIC_ERROR: Self = Self(0x83);
    pub const UNSUPPORTED_VERSION: Self = Self(0x84);
    pub const CLIENT_ID_NOT_VALID: Self = Self(0x85);
    pub const BAD_USER_OR_PASSWORD: Self = Self(0x86);
    pub const NOT_AUTHORIZED: Self = Self(0x87);
    pub const SERVER_UNAVAILABLE: Self = Self(0x88);
    pub const SERVER_SHUTTING_DOWN: Self = Self(0x8b);
    pub const BAD_AUTHENTICATION_METHOD: Self = Self(0x8c);
    pub const KEEP_ALIVE_TIMEOUT: Self = Self(0x8d);
    pub const SESSION_TAKEN_OVER: Self = Self(0x8e);
    pub const TOPIC_FILTER_INVALID: Self = Self(0x8f);
    pub const TOPIC_NAME_INVALID: Self = Self(0x90);
    pub const PACKET_ID_NOT_FOUND: Self = Self(0x92);
    pub const RECEIVE_MAXIMUM_EXCEEDED: Self = Self(0x93);
    pub const TOPIC_ALIAS_INVALID: Self = Self(0x94);
    pub const PACKET_TOO_LARGE: Self = Self(0x95);
    pub const QUOTA_EXCEEDED: Self = Self(0x97);
    pub const ADMINISTRATIVE_ACTION: Self = Self(0x98);
    pub const MAXIMUM_CONNECT_TIME: Self = Self(0xa0);

    pub fn is_failure(self) -> bool {
        self.0 >= 0x80
    }

    /// For a publish or a subscription that the engine has refused.
    pub fn of_refusal(error: &Error) -> Self {
        match error.kind {
            ErrorKind::AccessRefused => Self::NOT_AUTHORIZED,
            ErrorKind::ResourceExhausted | ErrorKind::NotAllowed => Self::QUOTA_EXCEEDED,
            _ if is_about_limit(error) => Self::QUOTA_EXCEEDED,
            _ => Self::IMPLEMENTATION_SPECIFIC_ERROR,
        }
    }

    /// For a connection that the engine ends after its CONNACK.
    pub fn of_close(error: &Error) -> Self {
        match error.kind {
            ErrorKind::Locked => Self::SESSION_TAKEN_OVER,
            ErrorKind::Forced if error.reason == SHUTDOWN_REASON => Self::SERVER_SHUTTING_DOWN,
            ErrorKind::Forced => Self::ADMINISTRATIVE_ACTION,
            _ if error.reason == EXPIRY_REASON => Self::MAXIMUM_CONNECT_TIME,
            _ => Self::of_refusal(error),
        }
    }

    /// For a connection that the engine does not open. As in RabbitMQ, a missing virtual host is a bad login.
    pub fn of_failed_connect(error: &Error) -> Self {
        match error.kind {
            ErrorKind::AccessRefused => Self::NOT_AUTHORIZED,
            _ if is_about_limit(error) => Self::QUOTA_EXCEEDED,
            ErrorKind::NotAllowed if error.reason.starts_with("vhost ") => Self::BAD_USER_OR_PASSWORD,
            ErrorKind::NotAllowed if error.reason.starts_with("access to ") => Self::NOT_AUTHORIZED,
            ErrorKind::PreconditionFailed => Self::QUOTA_EXCEEDED,
            _ => Self::SERVER_UNAVAILABLE,
        }
    }

    /// The return code in a CONNACK before MQTT 5. A CONNECT that breaks the protocol gets none.
    pub fn return_code(self) -> Option<u8> {
        Some(match self {
            Self::SUCCESS => 0,
            Self::UNSUPPORTED_VERSION => 1,
            Self::CLIENT_ID_NOT_VALID => 2,
            Self::BAD_USER_OR_PASSWORD => 4,
            Self::NOT_AUTHORIZED | Self::QUOTA_EXCEEDED => 5,
            Self::MALFORMED_PACKET | Self::PROTOCOL_ERROR | Self::TOPIC_NAME_INVALID => return None,
            _ => 3,
        })
    }
}

/// The engine's kinds are those of AMQP 0-9-1, which has none for limits.
fn is_about_limit(error: &Error) -> bool {
    error.reason.ends_with(" is reached") || error.reason.starts_with("reached maximum")
}

/// Why the protocol closes a connection.
#[derive(Debug)]
pub(crate) struct Fault {
    pub reason: Reason,
    pub text: String,
}

impl Fault {
    #[cold]
    pub fn new(reason: Reason, text: impl Into<String>) -> Self {
        Self { reason, text: text.into() }
    }

    pub fn malformed(text: impl Into<String>) -> Self {
        Self::new(Reason::MALFORMED_PACKET, text)
    }

    pub fn protocol(text: impl Into<String>) -> Self {
        Self::new(Reason::PROTOCOL_ERROR, text)
    }
}

impl From<Malformed> for Fault {
    fn from(malformed: Malformed) -> Self {
        Self::malformed(malformed.to_string())
    }
}

impl From<PropertiesTooLarge> for Fault {
    fn from(too_large: PropertiesTooLarge) -> Self {
        Self::new(Reason::PACKET_TOO_LARGE, too_large.to_string())
    }
}
