//! The engine's notices as log lines. What clients chose is quoted, so that it cannot pass for a line.

use leveret_amqp091::ReplyCode;
use leveret_engine::{Dropped, Ending, Misspelling, Notice, StrayFate, UNDELIVERED};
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
        Notice::StrayDeadLetters { vhost, queue, reason, fate } => {
            let reason = reason.name();
            match fate {
                StrayFate::KeptIn(kept_in) => {
                    warn!(
                        ?vhost,
                        ?queue,
                        ?kept_in,
                        reason,
                        "dead letters have no other place, and are kept aside"
                    );
                }
                StrayFate::Waits => {
                    warn!(
                        ?vhost,
                        ?queue,
                        reason,
                        "no queue takes this queue's dead letters; they wait until one does"
                    );
                }
                StrayFate::Dropped => {
                    warn!(
                        ?vhost,
                        ?queue,
                        reason,
                        "no queue takes this queue's dead letters; they are dropped"
                    );
                }
            }
        }
        Notice::MisspeltArgument { vhost, name, misspelling: Misspelling { given, meant } } => {
            warn!(?vhost, ?name, argument = ?given, "an unknown argument has no effect; did you mean {meant}?");
        }
        Notice::Dropped { vhost, what, name, count } => match what {
            Dropped::Kept(reason) => {
                warn!(?vhost, source = ?name, reason = reason.name(), "messages are kept in {UNDELIVERED}");
            }
            Dropped::Undelivered => {
                warn!(?vhost, count, "messages dropped from {UNDELIVERED}, for their age or for room");
            }
            Dropped::Publish => {
                warn!(?vhost, queue = ?name, count, "publishes refused: no such queue for receipts")
            }
            Dropped::DelayedMessage => {
                warn!(?vhost, exchange = ?name, count, "delayed messages dropped: no route")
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
