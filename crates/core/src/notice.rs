//! What the core has to tell the operator. The server turns these into log lines.

use std::net::SocketAddr;

use leveret_amqp::Exception;

use crate::name::Name;
use crate::record::DeathReason;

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
        kept: bool,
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
