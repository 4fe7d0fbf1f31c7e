//! The engine's log events as log lines. What clients chose is quoted, so that it cannot pass for a line.

use leveret_amqp091::Exception;
use leveret_engine::{CloseCause, DeadLetterFallback, Dropped, LogEvent, Misspelling};
use leveret_model::{ErrorKind, UNDELIVERED};
use tracing::{debug, error, info, warn};

pub(crate) fn log(event: LogEvent) {
    match event {
        LogEvent::Opened { peer, user, vhost, client_name } => {
            info!(%peer, ?user, ?vhost, name = client_name.map(tracing::field::debug), "connection opened");
        }
        LogEvent::Closed { peer, user, cause } => match cause {
            CloseCause::Probe => debug!(%peer, "socket closed before a protocol header"),
            CloseCause::ByClient => info!(%peer, ?user, "connection closed by the client"),
            CloseCause::ByBroker(error) if error.kind == ErrorKind::Forced => {
                info!(%peer, ?user, reason = error.reason, "connection closed by the broker");
            }
            CloseCause::ByBroker(error) => {
                let exception = Exception::from(error);
                let (code, reason) = (exception.code as u16, exception.to_string());
                warn!(%peer, ?user, code, reason, "connection closed for an error");
            }
            CloseCause::Dropped(reason) => warn!(%peer, ?user, reason, "connection lost"),
        },
        LogEvent::LoginRefused { peer, user, reason } => warn!(%peer, ?user, reason, "login refused"),
        LogEvent::SessionClosed { peer, user, session: channel, error } => {
            let exception = Exception::from(error);
            let (code, reason) = (exception.code as u16, exception.to_string());
            warn!(%peer, ?user, channel, code, reason, "channel closed for an error");
        }
        LogEvent::UnroutableDeadLetters { vhost, queue, reason, fallback } => {
            let reason = reason.name();
            match fallback {
                DeadLetterFallback::KeptIn(kept_in) => {
                    warn!(
                        ?vhost,
                        ?queue,
                        ?kept_in,
                        reason,
                        "dead letters have no other place, and are kept aside"
                    );
                }
                DeadLetterFallback::Waits => {
                    warn!(
                        ?vhost,
                        ?queue,
                        reason,
                        "no queue takes this queue's dead letters; they wait until one does"
                    );
                }
                DeadLetterFallback::Dropped => {
                    warn!(
                        ?vhost,
                        ?queue,
                        reason,
                        "no queue takes this queue's dead letters; they are dropped"
                    );
                }
            }
        }
        LogEvent::MisspeltArgument { vhost, name, misspelling: Misspelling { given, meant } } => {
            warn!(?vhost, ?name, argument = ?given, "an unknown argument has no effect; did you mean {meant}?");
        }
        LogEvent::Dropped { vhost, what, name, count } => match what {
            Dropped::Kept(reason) => {
                warn!(?vhost, source = ?name, reason = reason.name(), "messages are kept in {UNDELIVERED}");
            }
            Dropped::Undelivered => {
                warn!(?vhost, count, "messages dropped from {UNDELIVERED}, for their age or for room");
            }
            Dropped::AuditEntry => {
                warn!(count, "entries dropped from the audit trail, which is at audit.max_size")
            }
            Dropped::History => warn!(
                ?vhost, exchange = ?name, count,
                "messages left out of a recent history: they are too large, or take too long to route again"
            ),
            Dropped::Event => warn!(count, "events dropped: too many wait for amq.rabbitmq.event"),
            Dropped::StoredOffset => warn!(
                ?vhost, stream = ?name, count,
                "offsets not stored: the stream is missing or has too many names, the name is empty or too long, \
                 or the user may not read it"
            ),
            Dropped::Will => {
                warn!(%vhost, count, "MQTT wills not published or not retained: a permission, the exchange or room is lacking")
            }
            Dropped::Annotations => {
                warn!(?vhost, queue = ?name, count, "consumers' annotations not added: they are over their limit")
            }
            Dropped::Missed => {
                warn!(?vhost, stream = ?name, count, "consumers have missed messages that are dropped or unreadable")
            }
            Dropped::Publish => {
                warn!(?vhost, queue = ?name, count, "publishes refused: no such queue for receipts")
            }
            Dropped::DelayedMessage => {
                warn!(?vhost, exchange = ?name, count, "delayed messages dropped: no route")
            }
        },
        LogEvent::Repaired { user, vhost, holder, action, done, duplicates, skipped } => {
            let (kind, name) = (holder.kind(), holder.name());
            info!(?user, vhost, kind, name, count = done, duplicates, skipped, "messages {action}");
        }
        LogEvent::ChunkUnreadable { vhost, stream, first_offset, last_offset, cause } => error!(
            ?vhost,
            ?stream,
            first_offset,
            last_offset,
            cause,
            "messages of a stream cannot be read from disk; consumers pass over them until the next start"
        ),
        LogEvent::MessageLost { vhost, queue, sequence, cause } => {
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
