//! What the core has to tell the operator. The server turns these into log lines.

use std::net::SocketAddr;

use leveret_amqp091::Exception;

use crate::fate::DeathReason;
use crate::misspelling::Misspelling;
use crate::name::Name;
use crate::undelivered::Reason;

#[derive(Debug)]
pub enum Notice {
    Opened {
        peer: SocketAddr,
        user: Name,
        vhost: Name,
        client_name: Option<Name>,
    },
    Closed {
        peer: SocketAddr,
        user: Name,
        ending: Ending,
    },
    LoginRefused {
        peer: SocketAddr,
        user: Name,
        reason: &'static str,
    },
    ChannelClosed {
        peer: SocketAddr,
        user: Name,
        channel: u16,
        exception: Exception,
    },
    /// Said once, until a dead letter of that queue is taken again.
    StrayDeadLetters {
        vhost: Name,
        queue: Name,
        reason: DeathReason,
        fate: StrayFate,
    },
    /// Said when the queue or exchange is declared.
    MisspeltArgument {
        vhost: Name,
        name: Name,
        misspelling: Misspelling,
    },
    /// Said at most once a second for each kind. `count` includes those since it was last said.
    Dropped {
        vhost: Name,
        what: Dropped,
        name: Name,
        count: u64,
    },
    MessageLost {
        vhost: Name,
        queue: Name,
        sequence: u64,
        cause: String,
    },
}

/// Why a connection ended.
#[derive(Debug)]
pub enum Ending {
    ByClient,
    ByBroker(Exception),
    /// The socket closed, failed or fell silent.
    Dropped(String),
    /// It closed before it had sent anything, as a load balancer's probe does.
    Probe,
}

/// What becomes of dead letters that their dead-letter exchange has no place for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum StrayFate {
    /// They wait until it has.
    Waits,
    KeptIn(Name),
    Dropped,
}

/// What the broker could not deliver. The name beside it is that of a queue or an exchange.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dropped {
    /// The first message of its source in `amq.leveret.undelivered`.
    Kept(Reason),
    /// It was in that queue, and was dropped for its age or for room.
    Undelivered,
    /// The queue that it names for its receipt does not exist.
    Publish,
    /// The exchange has no route for it, and it is not kept.
    DelayedMessage,
}
