//! The errors that a broker reports to a client by closing its channel or connection.

use std::fmt;

use leveret_model::{Error, ErrorKind};

use crate::method::MethodId;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u16)]
pub enum ReplyCode {
    NoRoute = 312,
    ConnectionForced = 320,
    AccessRefused = 403,
    NotFound = 404,
    ResourceLocked = 405,
    PreconditionFailed = 406,
    FrameError = 501,
    CommandInvalid = 503,
    ChannelError = 504,
    UnexpectedFrame = 505,
    ResourceError = 506,
    NotAllowed = 530,
    NotImplemented = 540,
}

const CODES: [(ErrorKind, ReplyCode); 12] = [
    (ErrorKind::Forced, ReplyCode::ConnectionForced),
    (ErrorKind::AccessRefused, ReplyCode::AccessRefused),
    (ErrorKind::NotFound, ReplyCode::NotFound),
    (ErrorKind::Locked, ReplyCode::ResourceLocked),
    (ErrorKind::PreconditionFailed, ReplyCode::PreconditionFailed),
    (ErrorKind::Malformed, ReplyCode::FrameError),
    (ErrorKind::InvalidCommand, ReplyCode::CommandInvalid),
    (ErrorKind::InvalidSession, ReplyCode::ChannelError),
    (ErrorKind::UnexpectedInput, ReplyCode::UnexpectedFrame),
    (ErrorKind::ResourceExhausted, ReplyCode::ResourceError),
    (ErrorKind::NotAllowed, ReplyCode::NotAllowed),
    (ErrorKind::NotImplemented, ReplyCode::NotImplemented),
];

impl From<Error> for Exception {
    fn from(Error { kind, reason }: Error) -> Self {
        CODES.iter().find(|(known, _)| *known == kind).expect("each kind has a code").1.because(reason)
    }
}

impl From<Exception> for Error {
    fn from(Exception { code, reason, .. }: Exception) -> Self {
        CODES
            .iter()
            .find(|(_, known)| *known == code)
            .map_or(ErrorKind::NotFound, |(kind, _)| *kind)
            .because(reason)
    }
}

impl ReplyCode {
    pub fn name(self) -> &'static str {
        match self {
            Self::NoRoute => "NO_ROUTE",
            Self::ConnectionForced => "CONNECTION_FORCED",
            Self::AccessRefused => "ACCESS_REFUSED",
            Self::NotFound => "NOT_FOUND",
            Self::ResourceLocked => "RESOURCE_LOCKED",
            Self::PreconditionFailed => "PRECONDITION_FAILED",
            Self::FrameError => "FRAME_ERROR",
            Self::CommandInvalid => "COMMAND_INVALID",
            Self::ChannelError => "CHANNEL_ERROR",
            Self::UnexpectedFrame => "UNEXPECTED_FRAME",
            Self::ResourceError => "RESOURCE_ERROR",
            Self::NotAllowed => "NOT_ALLOWED",
            Self::NotImplemented => "NOT_IMPLEMENTED",
        }
    }

    /// Whether the error ends the whole connection, rather than one channel.
    pub fn closes_connection(self) -> bool {
        self == Self::ConnectionForced || self as u16 >= 500
    }

    #[cold]
    pub fn because(self, reason: impl Into<String>) -> Exception {
        Exception { code: self, reason: reason.into(), blames: MethodId::default() }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Exception {
    pub code: ReplyCode,
    pub reason: String,
    pub blames: MethodId,
}

impl Exception {
    #[must_use]
    pub fn blaming(self, blames: MethodId) -> Self {
        Self { blames, ..self }
    }

    /// The text for the close method, cut between characters to fit a short string.
    pub fn reply_text(&self) -> String {
        const LONGEST: usize = 255;
        const ELLIPSIS: &str = "...";
        let mut text = self.to_string();
        if text.len() > LONGEST {
            text.truncate(text.floor_char_boundary(LONGEST - ELLIPSIS.len()));
            text.push_str(ELLIPSIS);
        }
        text
    }
}

impl fmt::Display for Exception {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} - {}", self.code.name(), self.reason)
    }
}

impl std::error::Error for Exception {}
