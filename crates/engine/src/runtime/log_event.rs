//! What the engine has to tell the operator. The node turns these into log lines.

use std::net::SocketAddr;

use leveret_model::{DeathReason, Error, MessageHolder, Name, UndeliveredReason};

use crate::catalog::arguments::misspelling::Misspelling;

#[derive(Debug)]
pub enum LogEvent {
    Opened {
        peer: SocketAddr,
        user: Name,
        vhost: Name,
        client_name: Option<Name>,
    },
    Closed {
        peer: SocketAddr,
        user: Name,
        cause: CloseCause,
    },
    LoginRefused {
        peer: SocketAddr,
        user: Name,
        reason: String,
    },
    SessionClosed {
        peer: SocketAddr,
        user: Name,
        session: u16,
        error: Error,
    },
    /// Logged once, until a dead letter of that queue is taken again.
    UnroutableDeadLetters {
        vhost: Name,
        queue: Name,
        reason: DeathReason,
        fallback: DeadLetterFallback,
    },
    /// Logged when the queue or exchange is declared.
    MisspeltArgument {
        vhost: Name,
        name: Name,
        misspelling: Misspelling,
    },
    /// Logged at most once a second for each kind. `count` includes those since the last line.
    Dropped {
        vhost: Name,
        what: Dropped,
        name: Name,
        count: u64,
    },
    /// Logged however a repair has ended, since what it has done cannot be undone.
    Repaired {
        user: Name,
        vhost: String,
        holder: MessageHolder,
        /// Such as `moved`.
        action: &'static str,
        done: u64,
        duplicates: u64,
        skipped: u64,
    },
    MessageLost {
        vhost: Name,
        queue: Name,
        sequence: u64,
        cause: String,
    },
    /// Logged once for each chunk that the disk cannot give back.
    ChunkUnreadable {
        vhost: Name,
        stream: Name,
        first_offset: u64,
        last_offset: u64,
        cause: String,
    },
}

/// Why a connection ended.
#[derive(Debug)]
pub enum CloseCause {
    ByClient,
    ByBroker(Error),
    /// The socket closed, failed or fell silent.
    Dropped(String),
    /// It closed before it had sent anything, as a load balancer's probe does.
    Probe,
}

/// What becomes of dead letters that their dead-letter exchange has no place for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum DeadLetterFallback {
    /// They wait until it has.
    Waits,
    KeptIn(Name),
    Dropped,
}

/// What the broker could not deliver. The name beside it is that of a queue or an exchange.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dropped {
    /// The first message of its source in `amq.leveret.undelivered`.
    Kept(UndeliveredReason),
    /// It was in that queue, and was dropped for its age or for room.
    Undelivered,
    /// The queue that it names for its receipt does not exist.
    Publish,
    /// The exchange has no route for it, and it is not kept.
    DelayedMessage,
    /// An entry of the audit trail, which is at its size.
    AuditEntry,
    /// An event for `amq.rabbitmq.event`, behind too many others.
    Event,
    /// An offset that a stream client has asked to store. The protocol has no way to tell it.
    StoredOffset,
    /// A stream's message that was gone or unreadable when a consumer came to it.
    Missed,
    /// An MQTT client's will that its user may no longer publish, or that had no room among the retained messages.
    Will,
    /// What a consumer would add to a message, beyond the limit for the message or for its queue.
    Annotations,
    /// A message that an `x-recent-history` exchange had no room for, or no time to give to a new binding.
    History,
}
