//! Why a run, or the transfer of one queue, cannot go on. No message holds a password.

pub(crate) const LENGTH_LIMIT_STATUS: u16 = 409;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("RabbitMQ: {0}")]
    Management(leveret_ctl::Error),
    #[error("RabbitMQ: {0}")]
    Amqp(#[from] leveret_client::Error),
    #[error("Leveret: {0}")]
    Leveret(leveret_ctl::Error),
    #[error(
        "another `leveret migrate` is reading this virtual host, or RabbitMQ has not yet noticed its end"
    )]
    Locked,
    /// The operator has to change something.
    #[error("{0}")]
    Refused(String),
}

impl Error {
    /// Whether it may pass, as when either broker restarts.
    pub fn is_temporary(&self) -> bool {
        match self {
            Self::Management(leveret_ctl::Error::Refused { status: 500.., .. }) | Self::Locked => true,
            Self::Management(error) | Self::Leveret(error) => {
                error.is_temporary()
                    || matches!(
                        error,
                        leveret_ctl::Error::Timeout(_)
                            | leveret_ctl::Error::Refused { status: 502 | 504, .. }
                    )
            }
            Self::Amqp(error) => error.channel_code() != Some(leveret_client::Error::ACCESS_REFUSED),
            Self::Refused(_) => false,
        }
    }

    /// Whether Leveret's queue is at its length limit.
    pub fn is_full(&self) -> bool {
        matches!(self, Self::Leveret(_)) && self.status() == Some(LENGTH_LIMIT_STATUS)
    }

    /// The HTTP status with which either broker has refused a request.
    pub fn status(&self) -> Option<u16> {
        match self {
            Self::Management(leveret_ctl::Error::Refused { status, .. })
            | Self::Leveret(leveret_ctl::Error::Refused { status, .. }) => Some(*status),
            _ => None,
        }
    }
}
