//! Why a connection or a request has failed.

use std::io;
use std::sync::Arc;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// The broker has closed the channel. `Connection::reopen_channel` makes the connection usable again.
    #[error("{text} ({code})")]
    ChannelClosed { code: u16, text: String },
    #[error("{text} ({code})")]
    ConnectionClosed { code: u16, text: String },
    #[error("the broker has closed the socket")]
    SocketClosed,
    #[error("{0}")]
    Io(Arc<io::Error>),
    #[error("{0}")]
    Tls(String),
    #[error("no answer within {0} seconds")]
    TimedOut(u64),
    #[error("the other side does not speak AMQP 0-9-1: {0}")]
    Protocol(String),
    #[error("{0}")]
    Amqp10(String),
    #[error("{0}")]
    Unsupported(String),
}

impl Error {
    pub const ACCESS_REFUSED: u16 = 403;
    pub const NOT_FOUND: u16 = 404;
    pub const LOCKED: u16 = 405;
    pub const PRECONDITION_FAILED: u16 = 406;

    /// The reply code, if only the channel is closed.
    pub fn channel_code(&self) -> Option<u16> {
        if let Self::ChannelClosed { code, .. } = self { Some(*code) } else { None }
    }

    pub(crate) fn protocol(cause: impl ToString) -> Self {
        Self::Protocol(cause.to_string())
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        // TLS reports a socket that ends without its own farewell in this way.
        if error.kind() == io::ErrorKind::UnexpectedEof { Self::SocketClosed } else { Self::Io(error.into()) }
    }
}
