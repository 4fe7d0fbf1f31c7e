//! The core's notices as log lines. What clients chose is quoted, so that it cannot pass for a line.

use leveret_amqp::ReplyCode;
use leveret_core::{Dropped, Ending, Notice};
use tracing::{debug, error, info, warn};

pub(crate) fn log(notice: Notice) {
    match notice {
        Notice::Opened { peer, user, vhost, client_name } => {
            info!(%peer, ?user, ?vhost, name = client_name.map(tracing::field::debug), "connection opened");
        }
        Notice::Closed { peer, user, ending } => match ending {
            Ending::Probe => debug!(%peer, "socket closed before a protocol header"),
            Ending::ByClient => info!(%peer, ?user, "connection closed by the client"),
            Ending::ByBroker(exception) if exception.code == ReplyCode::ConnectionForced => {
                info!(%peer, ?user, reason = exception.reason, "connection closed by the broker");
            }
            Ending::ByBroker(exception) => {
                let (code, reason) = (exception.code as u16, exception.to_string());
                warn!(%peer, ?user, code, reason, "connection closed for an error");
            }
            Ending::Dropped(reason) => warn!(%peer, ?user, reason, "connection lost"),
        },
        Notice::LoginRefused { peer, user, reason } => warn!(%peer, ?user, reason, "login refused"),
        Notice::ChannelClosed { peer, user, channel, exception } => {
            let (code, reason) = (exception.code as u16, exception.to_string());
            warn!(%peer, ?user, channel, code, reason, "channel closed for an error");
        }
        Notice::StrayDeadLetters { vhost, queue, reason, kept } => {
            let fate = if kept { "they wait until one does" } else { "they are dropped" };
            warn!(?vhost, ?queue, reason = reason.name(), "no queue takes this queue's dead letters; {fate}");
        }
        Notice::SentToRefuge { vhost, queue, refuge, reason } => {
            warn!(
                ?vhost,
                ?queue,
                ?refuge,
                reason = reason.name(),
                "dead letters have no other place, and are kept aside"
            );
        }
        Notice::Dropped { vhost, what, name, count } => match what {
            Dropped::Receipt => warn!(?vhost, queue = ?name, count, "receipts dropped: their queue is gone"),
            Dropped::Publish => {
                warn!(?vhost, queue = ?name, count, "publishes refused: no such queue for receipts")
            }
            Dropped::DelayedMessage => {
                warn!(?vhost, exchange = ?name, count, "delayed messages dropped: no route")
            }
            Dropped::WaitingMessage => {
                warn!(?vhost, exchange = ?name, count, "delayed messages deleted with their exchange")
            }
        },
        Notice::MessageLost { vhost, queue, sequence, cause } => {
            error!(
                ?vhost,
                ?queue,
                sequence,
                cause,
                "a message cannot be read from disk, and has left its queue"
            );
        }
    }
}
